//! A result in the forms that CI systems show.

mod junit;
mod markdown;

pub use junit::junit;
pub use markdown::markdown;
use perfsect_model::{finding::Report, watch::Track};

/// How a command ended.
#[derive(Clone, Copy)]
pub enum Outcome<'a> {
    Report(&'a Report),
    /// One round of a watch.
    Tracks(&'a [Track]),
    /// Why there is no result.
    Failure(&'a str),
}
