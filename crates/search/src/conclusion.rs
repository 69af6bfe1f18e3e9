//! What a search over subsets has proven.

use crate::Interval;

#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    /// The interval that the search was started with.
    pub whole: Interval,
    /// Confirmed culprits only, largest share first.
    pub culprits: Vec<Culprit>,
    /// One minus their shares.
    pub unexplained: f64,
    pub rest: Rest,
    /// Unproven leaders, if any.
    pub suspects: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Culprit {
    /// In ascending order. `bond` says why there may be several.
    pub changes: Vec<usize>,
    pub bond: Bond,
    /// Good with these changes, against good.
    pub added: Interval,
    /// Bad, against bad without these changes.
    pub removed: Interval,
    /// Between zero and one, even where other changes win some of the slowdown back.
    pub share: f64,
    /// The lowest and highest log ratio of any one layout, timing noise included.
    pub layout_range: Option<(f64, f64)>,
}

/// Why a culprit's changes are named together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bond {
    Alone,
    /// Removing any one of them cures the slowdown.
    SlowOnlyTogether,
    /// Adding any one of them causes the slowdown, and only removing all of them cures it.
    Redundant,
    /// Splitting them breaks the program.
    Inseparable,
}

/// What is known about the part of the slowdown that no culprit explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    Negligible,
    /// It lies thinly over many changes, none worth naming.
    Spread,
    /// Broken variants hide it.
    Unbuildable,
    /// The search was stopped, or gave up on suspects that it could not confirm.
    Unfinished,
}
