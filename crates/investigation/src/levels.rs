//! What the commit level and a bisection need of the levels below them.

use perfsect_model::{
    Side, Sides, experiment::Experiment, finding::Findings, spec::Bisect, task::Layout,
};
use perfsect_search::Layouts;

use crate::{
    farm::{
        Stop,
        ends::{End, Setting},
        lab::Trouble,
        timing::{Measurable, Slowdown, Timing},
    },
    shared::answer::Answered,
};

/// Two ends that have been built, and the stack of levels below the commit. `program` implements
/// it for a metric of the program, and `additive` for a metric of the compile.
pub trait Levels {
    /// What is kept of the build of a state of a history.
    type Built;
    type Variant: Measurable;

    fn timing(&self) -> &Timing<'_>;

    fn layouts(&self) -> Layouts;

    /// As messages refer to the ends.
    fn names(&self) -> &Sides<String>;

    async fn end(&self, side: Side, layout: Layout) -> Result<Self::Variant, Trouble>;

    /// Compares the ends. Gives the answer so far, and the slowdown if there is one.
    async fn compare(&mut self) -> Result<(Answered, Option<Slowdown>), Stop>;

    /// Whether that slowdown shows only in the build's own layout.
    fn is_only_layout(&self) -> bool {
        false
    }

    /// Finds the culprits behind that slowdown, and goes on below each of them.
    async fn descend(&mut self, slowdown: Slowdown) -> Findings;

    /// Has the last word on an answer, whatever its verdict.
    async fn conclude(&mut self, answer: Answered) -> Answered;

    /// Takes in the build of a state between the ends.
    async fn adopt(&self, state: End) -> Result<Self::Built, Trouble>;

    /// `seconds` were spent on building the state for this variant.
    async fn variant_of(
        &self,
        state: &Self::Built,
        layout: Layout,
        seconds: f64,
    ) -> Result<Self::Variant, Trouble>;

    /// What a replay needs to compare two states again. Without it, a replay is the whole search.
    fn experiment(&self, _states: Sides<&Self::Built>) -> Option<Experiment> {
        None
    }

    /// Descends from a slowdown that is proven between two other sides.
    async fn between(
        &self,
        bisect: &Bisect,
        settings: Sides<Setting>,
        slowdown: Slowdown,
    ) -> Result<Findings, Stop>;
}
