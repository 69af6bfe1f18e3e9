//! Follows a branch: measures its new commits, has each slowdown investigated, and tells the
//! receivers. What to measure next is decided by `perfsect_search::watch`. All state is in the tracks
//! on the farm, so a round can be killed at any moment and run again.

mod branch;
mod notices;
mod round;
mod settings;
mod site;

pub use round::{Round, run_round};
pub use settings::{CommitPair, WatchSettings, WatchedBenchmark};
