//! How a level asks the farm for work: builds, links and timed runs.

pub mod advice;
pub mod ends;
pub mod lab;
pub mod linking;
pub mod making;
pub mod protocol;
pub mod timing;
pub mod trace;

/// Why an investigation ended before it had a verdict.
pub enum Stop {
    /// By a halt, which the lab has.
    Halted,
    /// The user must fix something, and this says what.
    Failed(String),
}
