//! What a search over a history has proven.

use crate::{Interval, Rest};

#[derive(Clone, Debug, PartialEq)]
pub struct HistoryConclusion {
    /// The interval that the search was started with.
    pub whole: Interval,
    /// Confirmed regressions whose slowdown lasts to the bad end, largest share first.
    pub culprits: Vec<SpanRegression>,
    /// Confirmed regressions that a later position was then seen to have undone. They have no share.
    pub undone: Vec<SpanRegression>,
    /// One minus the culprits' shares.
    pub unexplained: f64,
    pub rest: Rest,
    /// Where an unfinished search would have looked next, if one span is likelier than not.
    pub suspect: Option<Span>,
}

/// Two positions. The changes between them are those at `good..bad` in the level's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub good: usize,
    pub bad: usize,
}

/// A slowdown that fresh pairs have confirmed.
#[derive(Clone, Debug, PartialEq)]
pub struct SpanRegression {
    /// A commit's parent and the commit, or a wider span where broken positions hide it.
    pub span: Span,
    /// The span's bad position against its good one.
    pub effect: Interval,
    /// Between zero and one, even where other changes win some of the slowdown back.
    pub share: f64,
    /// The lowest and highest log ratio of any one layout, timing noise included.
    pub layout_range: Option<(f64, f64)>,
}
