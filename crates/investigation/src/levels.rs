//! What the commit level, a bisection and a suite need of the levels below them.

use perfsect_model::{
    Digest, Side, Sides,
    experiment::Experiment,
    finding::Findings,
    spec::{Bisect, Spec},
    task::Layout,
};
use perfsect_search::Layouts;

use crate::{
    farm::{
        Stop,
        ends::{End, Setting},
        lab::{Lab, Trouble},
        linking::PortableVariant,
        timing::{Comparing, Measurable, Slowdown, Timing},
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

/// What a suite needs of each benchmark's levels, to compare its ends and to try on it what was found
/// in another.
pub trait SuiteLevels<'a>: Levels + Sized {
    /// One way to build the benchmark, in any layout.
    type Version;

    /// For ends that have been built.
    async fn open(
        lab: &'a Lab,
        spec: &'a Spec,
        bisect: &'a Bisect,
        builds: Sides<End>,
        names: Sides<String>,
    ) -> Result<Self, Stop>;

    fn version(&self, side: Side) -> Self::Version;

    /// A side whose compiler gets these options for every file.
    async fn with_flags(&self, side: Side, flags: &[String]) -> Result<Self::Version, Trouble>;

    async fn make(&self, version: &Self::Version, layout: Layout)
    -> Result<Self::Variant, Trouble>;

    /// Readies it for [`Levels::descend`], and lends it the comparison of the ends to add to.
    async fn search(&mut self, slowdown: Slowdown, ends: &mut Comparing) -> Findings;

    /// Equal for two benchmarks whose objects of this name are the same on each side.
    fn identity(&self, object: &str) -> Digest;

    /// Whether the benchmark executes the same code on both sides.
    async fn runs_same_code(&self) -> bool {
        false
    }

    /// Gives up varying the layout. False if it was not varied.
    fn keep_layout(&mut self) -> bool {
        false
    }

    /// Learns from the finished comparison of the ends whether the metric is exact.
    fn learn_noise(&mut self, _ends: &Comparing) {}

    fn export(&self, _experiment: &Experiment) -> Option<Sides<PortableVariant>> {
        None
    }

    /// None if the benchmark spends no time in `function`, as far as that can be seen.
    async fn import(
        &self,
        _variants: &Sides<PortableVariant>,
        _function: Option<&str>,
    ) -> Option<Sides<Self::Version>> {
        None
    }
}
