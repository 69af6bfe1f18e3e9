//! A whole bisection: build the ends, show that they differ, and go down the levels.

use perfsect_model::{
    Side, Sides,
    experiment::Experiment,
    finding::{Report, Verdict},
    spec::{Bisect, Gauge, Metric, Spec},
    task::Layout,
};
use perfsect_search::{Answer, Layouts};

use crate::{
    Stop,
    additive::{self, compile_time::CompileTime, debuglocs::Debuglocs},
    farm::{
        ends::{End, Setting},
        lab::{Lab, Trouble},
        timing::{Comparing, Measurable, Slowdown, Stake, Timing},
    },
    history, program,
};

/// Two ends that have been built, and the levels below the commit, which differ with the kind of
/// metric.
pub trait Levels {
    /// What is kept of the build of a state of a history.
    type Built;
    type Variant: Measurable;

    fn timing(&self) -> &Timing<'_>;

    fn layouts(&self) -> Layouts;

    /// As messages refer to the ends.
    fn names(&self) -> &Sides<String>;

    async fn end(&self, side: Side, layout: Layout) -> Result<Self::Variant, Trouble>;

    /// The slowdown between the ends. If there is none, the report says what there is instead.
    async fn slowdown(&mut self, report: &mut Report) -> Result<Option<Slowdown>, Stop>;

    /// Finds the culprits behind that slowdown, and goes on below each of them.
    async fn descend(&self, slowdown: Slowdown, report: &mut Report);

    /// Adds to the report last of all, whatever its verdict.
    async fn conclude(&self, _report: &mut Report) {}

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
        report: &mut Report,
    ) -> Result<(), Stop>;
}

pub async fn run(lab: &Lab, spec: &Spec, bisect: &Bisect, report: &mut Report) -> Result<(), Stop> {
    let metric = &spec.benchmark.metric;
    let spec = &Spec { min_effect: metric.min_effect(spec.min_effect), ..spec.clone() };
    let (settings, between) = history::outset(lab, spec, bisect).await?;
    match metric {
        Metric::CompileTime => {
            let ends = additive::Ends::<CompileTime>::prepare(lab, spec, &between, settings);
            answer(ends.await?, bisect, report).await
        }
        Metric::Debuglocs => {
            let ends = additive::Ends::<Debuglocs>::prepare(lab, spec, &between, settings);
            answer(ends.await?, bisect, report).await
        }
        _ => {
            let mut ends = program::Ends::prepare(lab, spec, &between, settings).await?;
            if bisect.history.is_none() {
                ends.find_start().await?;
            }
            if ends.are_identical() {
                program::report_identical(lab, report);
                return Ok(());
            }
            answer(ends, bisect, report).await
        }
    }
}

async fn answer(mut ends: impl Levels, bisect: &Bisect, report: &mut Report) -> Result<(), Stop> {
    if let Some(extent) = bisect.gauge {
        return gauge(&ends, extent, report).await;
    }
    if let Some(whole) = ends.slowdown(report).await? {
        match &bisect.history {
            Some(history) => history::run(&ends, bisect, history, whole, report).await,
            None => ends.descend(whole, report).await,
        }
        // In a history, even bad luck of layout came with some commit.
        let is_layout = report.layout && bisect.history.is_none();
        if report.spread || is_layout || !report.culprits.is_empty() {
            report.verdict = Verdict::Found;
        }
    }
    ends.conclude(report).await;
    Ok(())
}

/// Compares the ends and looks for no culprit, as a watch does for each commit.
///
/// The build's own layout gets no look of its own here: over many commits, luck of layout would
/// raise one alarm after another.
async fn gauge(ends: &impl Levels, extent: Gauge, report: &mut Report) -> Result<(), Stop> {
    let (timing, build) = (ends.timing(), async |side, layout| ends.end(side, layout).await);
    let mut comparing =
        Comparing::of_ends(timing.settings(ends.layouts(), Stake::Claim), ends.names());
    let is_enough = |blocks| matches!(extent, Gauge::Glance(most) if blocks >= most);
    comparing.run_until(timing, &build, |_, seen| is_enough(seen.blocks)).await;
    report.estimate = comparing.comparison.estimate();
    if comparing.judge(timing, ends.names(), report)? == Answer::Worse {
        report.verdict = Verdict::Found;
    }
    Ok(())
}
