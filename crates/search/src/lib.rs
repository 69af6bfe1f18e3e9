//! Decides what to measure next, and when to stop.
//!
//! A [`Comparison`] says whether two variants differ. A [`SubsetSearch`] finds the changes behind
//! a difference where any subset can be built, and a [`HistorySearch`] where only prefixes can.
//! An [`attribution`] proves a suspect that was guessed, with no search.
//! A [`Screening`] sorts many variants by whether they cross a gap that is already known, and
//! [`turns`] give it cheaper samples than whole runs do.
//! All are synchronous state machines behind the [`Search`] trait: they hand out requests and take
//! outcomes in any order. The same seed and the same calls give the same requests.
//! `docs/internals/statistics.md` says what their answers promise.

pub mod attribution;
mod clusters;
mod comparison;
mod conclusion;
mod contrast;
mod explanation;
mod forecast;
pub mod history;
mod hunt;
mod planner;
mod posterior;
mod protocol;
mod random;
mod scales;
mod screening;
mod subset;
mod subset_search;
pub mod suite;
mod suspect_test;
pub mod turns;
pub mod watch;

pub use comparison::{Answer, Comparison, FIRST_VERDICT};
pub use conclusion::{Bond, Conclusion, Culprit, Rest};
pub use forecast::pairs_to_decide;
pub use history::{Build, HistoryConclusion, HistorySearch, Span, SpanRegression};
pub use perfsect_stats::{Interval, Noise};
pub use protocol::{
    Block, Broken, Layouts, Outcome, Phase, Progress, Request, RequestId, Search, Settings,
};
pub use screening::{Care, Coverage, Goal, Screened, Screening, ScreeningSearch};
pub use subset::Subset;
pub use subset_search::SubsetSearch;
