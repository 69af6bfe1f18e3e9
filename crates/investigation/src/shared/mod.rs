//! What the levels have in common, whichever kind of metric they search. None of it needs the farm.

pub mod answer;
pub mod checkpoint;
pub mod findings;
pub mod rest;
pub mod units;
pub mod workaround;
