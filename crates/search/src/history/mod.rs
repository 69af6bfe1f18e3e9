//! Finds the commits behind a slowdown in an ordered history.
//!
//! # Contract
//!
//! 1. A history of n changes has positions 0 to n. Position k has the first k changes applied, so
//!    the change at index i of the level's list takes position i to position i + 1.
//! 2. Build positions 0 and n and compare them with a [`Comparison`](crate::Comparison). If n is
//!    worse, start a [`HistorySearch`] with the interval.
//! 3. Keep up to the capacity of requests outstanding, and ask again after every outcome.
//!    [`Request::positions`] names the two positions to time. Build each position once and keep
//!    it. A request needs at most one new build, and until that is answered no other request
//!    needs the same one. The layout seed applies to the benchmark's link, not to that build.
//! 4. Count the build in the `build_seconds` of the block that waited for it. That is how builds
//!    are priced against runs.
//! 5. Answer [`Outcome::Broken`], with the side, for a position that does not build, crashes or
//!    gives wrong output. The search goes around it. Where broken positions hide the culprit, its
//!    [`Span`] is wider than one change.
//! 6. After each outcome, cancel the requests that [`Search::wants`] no longer.
//! 7. Optionally, give spare builders [`HistorySearch::likely_builds`], and report every build
//!    that no block accounts for, such as one found in a cache, to
//!    [`HistorySearch::record_build`].
//! 8. [`HistorySearch::conclusion`] may be read at any time. It names only regressions that fresh
//!    pairs have confirmed, each against its parent.
//!
//! A slowdown may arrive in several regressions, and each is named with its share. Where it comes,
//! goes and returns, the return is the culprit, provided that a built position shows the recovery.
//! The search builds one in any recovery that lasts over a third of the history. A shorter one may
//! be missed, and then the first arrival is named.

mod agenda;
mod conclusion;
mod confirmation;
mod heights;
mod link;
mod positions;
mod prices;
mod profile;
mod search;

pub use conclusion::{HistoryConclusion, Span, SpanRegression};
pub use search::{Build, HistorySearch};

#[cfg(doc)]
use crate::{Outcome, Request, Search};
