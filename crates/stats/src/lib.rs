//! Estimates, tests and intervals for the log ratios of paired runs.
//!
//! A [`Series`] may be looked at after every sample, and the caller may stop whenever it likes:
//! tests and intervals keep their stated error. Nothing here assumes a size or a shape for the
//! noise beyond what [`Noise`] says.

mod betting;
mod estimate;
mod noise;
mod series;

pub use betting::fewest_samples;
pub use estimate::{centre, median};
pub use noise::Noise;
pub use series::{Interval, Series};
