//! What the levels of a program's metric and of a compile's have in common.

pub mod checkpoint;
pub mod findings;
