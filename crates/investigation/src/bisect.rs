//! A whole bisection: build the ends, show that they differ, and go down the levels.

use perfsect_model::{
    Digest, Side, Sides,
    experiment::Experiment,
    finding::{Effect, Report, Verdict},
    spec::{Bisect, Metric, Spec},
    task::{Layout, Program},
};
use perfsect_search::{Answer, Comparison, Layouts, Noise, Settings, Subset};

use crate::{
    Stop, advice,
    bench::{Bench, Slowdown},
    commit::{self, Levels},
    compare,
    compile_time::CompileTime,
    compiling,
    debuglocs::Debuglocs,
    decoys,
    ends::{self, End, Outputs, Setting, Tried},
    gauge,
    lab::{Lab, Trouble},
    linking::{Linker, Variant},
    object::Objects,
    timing::{Runnable, Seen, Stake, Timing},
};

/// The ends, the search and both confirmations each take about a comparison's pairs.
const COMPARISONS_TO_A_CULPRIT: f64 = 4.0;

/// After this many layouts with no slowdown proven, the user's own layout gets a look.
const LAYOUTS_BEFORE_DOUBT: usize = 60;

/// Any two binaries differ a little by luck of layout. The smallest effect asked of one layout is
/// this, which makes about 5% the least that is reported.
const LAYOUT_MIN_EFFECT: f64 = 0.08;

/// A printed number that never varies at either end, in this many layouts, is a count and exact.
const LAYOUTS_THAT_AGREE: usize = 10;

/// A slowdown is only layout if across layouts it is proven below this part of itself.
const ONLY_LAYOUT: f64 = 0.35;

pub async fn run(lab: &Lab, spec: &Spec, bisect: &Bisect, report: &mut Report) -> Result<(), Stop> {
    match spec.benchmark.metric {
        Metric::CompileTime => compiling::run::<CompileTime>(lab, spec, bisect, report).await,
        Metric::Debuglocs => {
            let min_effect = Metric::Debuglocs.min_effect(spec.min_effect);
            let spec = Spec { min_effect, ..spec.clone() };
            compiling::run::<Debuglocs>(lab, &spec, bisect, report).await
        }
        _ => of_the_program(lab, spec, bisect, report).await,
    }
}

async fn of_the_program(
    lab: &Lab,
    spec: &Spec,
    bisect: &Bisect,
    report: &mut Report,
) -> Result<(), Stop> {
    let (settings, between) = commit::outset(lab, spec, bisect).await?;
    let mut ends = Ends::prepare(lab, spec, &between, settings).await?;
    if let Some(gauge) = bisect.gauge.filter(|_| !ends.objects.is_empty()) {
        let Bench { timing, linker, layouts, .. } = &ends.bench;
        let end = async |side, layout| linker.link(&Variant::end(side), layout).await;
        return gauge::run(gauge, (timing, *layouts), &ends.names, end, report).await;
    }
    if let Some(history) = &bisect.history {
        if let Some(whole) = ends.slowdown(report).await? {
            commit::run(&ends, bisect, history, whole, report).await;
        }
        return Ok(());
    }
    let known = ends.objects.named_by_user(&ends.bench).await?;
    if let Some(whole) = ends.slowdown(report).await? {
        ends.objects.descend(&ends.bench, whole, known, report).await;
        if report.spread || !report.culprits.is_empty() || report.layout {
            report.verdict = Verdict::Found;
        }
    }
    Ok(())
}

/// A good and a bad side that have been built and run, and what differs between them.
pub struct Ends<'a> {
    pub bench: Bench<'a>,
    pub objects: Objects,
    pub tried: Tried,
    names: Sides<String>,
}

impl<'a> Ends<'a> {
    /// `bisect` must have the compilers of `settings`.
    pub async fn prepare(
        lab: &'a Lab,
        spec: &'a Spec,
        bisect: &'a Bisect,
        settings: Sides<Setting>,
    ) -> Result<Self, Stop> {
        let names = settings.as_ref().map(|setting| setting.name.clone());
        let ends = ends::build_both(lab, bisect, &settings).await?;
        let command = bisect.run.clone().unwrap_or_default();
        let tried = match &bisect.run {
            None => Tried::not_run(spec),
            Some(_) => {
                let programs = ends.as_ref().map(|end| Program {
                    tree: end.build.tree,
                    products: Default::default(),
                    command: command.clone(),
                    sized: Vec::new(),
                });
                ends::try_out(lab, spec, &names, programs, Outputs::MustAgree).await?
            }
        };
        decoys::check(lab, &ends, &tried, &names)?;
        let broken = |trouble| advice::explain("a variant of the build", trouble);
        let linker = Linker::new(lab, ends, command, &tried).await.map_err(broken)?;
        let timing = Timing::new(lab, spec, &tried, COMPARISONS_TO_A_CULPRIT);
        // A wrong answer does not depend on alignment, and may well depend on the order of memory.
        let layouts =
            if timing.noise == Noise::Continuous { Layouts::Varied } else { Layouts::AsBuilt };
        let bench = Bench { lab, bisect, timing, linker, layouts };
        let objects = Objects::list(&bench).await.map_err(broken)?;
        Ok(Self { bench, objects, tried, names })
    }

    /// The slowdown between them. If there is none, the report says what there is instead.
    pub async fn slowdown(&mut self, report: &mut Report) -> Result<Option<Slowdown>, Stop> {
        if self.objects.is_empty() {
            self.bench.lab.warn("Both sides give identical code, so nothing was timed.".into());
            report.verdict = Verdict::NoChange;
            report.effect = Some(Effect { ratio: 1.0, low: 1.0, high: 1.0 });
            return Ok(None);
        }
        let slowdown = compare_ends(&mut self.bench, &self.names, report).await?;
        report.experiment = Some(self.bench.experiment_on(Sides::from_fn(Variant::end).as_ref()));
        Ok(slowdown)
    }
}

impl<'a> Levels for Ends<'a> {
    /// The state as the bad side against the good end, which is how its links get replayed.
    type Built = Linker<'a>;
    type Variant = Runnable;

    fn timing(&self) -> &Timing<'_> {
        &self.bench.timing
    }

    fn layouts(&self) -> Layouts {
        self.bench.layouts
    }

    async fn adopt(&self, bad: End) -> Result<Linker<'a>, Trouble> {
        let Bench { lab, bisect, linker, .. } = &self.bench;
        let ends = Sides { good: linker.ends.good.clone(), bad };
        Linker::new(lab, ends, bisect.run.clone().unwrap_or_default(), &self.tried).await
    }

    async fn variant(
        &self,
        linker: &Linker<'a>,
        layout: Layout,
        seconds: f64,
    ) -> Result<Runnable, Trouble> {
        let mut runnable = linker.link(&Variant::end(Side::Bad), layout).await?;
        runnable.build_seconds += seconds;
        // Which other files the benchmark reads at this state is not known, so any may matter.
        let End { capture, build, .. } = &linker.ends.bad;
        let generated = (!self.bench.linker.fixed_differences.is_empty()).then_some(build.tree);
        runnable.code = Digest::of_value(&(runnable.code, capture.source.tree, generated));
        Ok(runnable)
    }

    fn experiment(&self, states: Sides<&Linker<'a>>) -> Option<Experiment> {
        Some(self.bench.experiment(states.map(|state| state.blueprint(&Variant::end(Side::Bad)))))
    }

    async fn between(
        &self,
        (settings, bisect): (Sides<Setting>, &Bisect),
        slowdown: Slowdown,
        report: &mut Report,
    ) -> Result<(), Stop> {
        let Timing { lab, spec, .. } = self.bench.timing;
        let mut ends = Ends::prepare(lab, spec, bisect, settings).await?;
        (ends.bench.layouts, ends.bench.timing.noise) =
            (self.bench.layouts, self.bench.timing.noise);
        if ends.objects.is_empty() {
            return Err(Stop::Failed("Its code is the same as its parent's.".into()));
        }
        let known = ends.objects.named_by_user(&ends.bench).await?;
        ends.objects.descend(&ends.bench, slowdown, known, report).await;
        Ok(())
    }
}

/// The slowdown between the ends, if there is one. Settles which layouts the levels will use.
async fn compare_ends(
    bench: &mut Bench<'_>,
    names: &Sides<String>,
    report: &mut Report,
) -> Result<Option<Slowdown>, Stop> {
    let Bench { lab, timing, linker, layouts, .. } = bench;
    let build = async |subset: &Subset, layout: Layout| {
        let side = if subset.is_empty() { Side::Good } else { Side::Bad };
        linker.link(&Variant::end(side), layout).await
    };
    let varied = *layouts == Layouts::Varied;
    let mut ends = Comparison::new(timing.settings(*layouts, Stake::Claim));
    let mut seen = Seen::default();
    let in_doubt = |ends: &Comparison, seen: &Seen| {
        varied && seen.blocks >= LAYOUTS_BEFORE_DOUBT && ends.answer() != Answer::Worse
    };
    timing.drive(&mut ends, &mut seen, &build, in_doubt).await;

    if varied && ends.answer() != Answer::Worse {
        let cannot_vary = matches!(ends.answer(), Answer::Broken(_));
        let mut settings = timing.settings(Layouts::AsBuilt, Stake::Claim);
        if !cannot_vary {
            settings =
                Settings { min_effect: settings.min_effect.max(LAYOUT_MIN_EFFECT), ..settings };
        }
        let (mut as_built, mut seen_as_built) = (Comparison::new(settings), Seen::default());
        timing.drive(&mut as_built, &mut seen_as_built, &build, |_, _| false).await;
        let as_built_slowdown = as_built.interval().filter(|_| as_built.answer() == Answer::Worse);
        let is_only_layout = |ends: &Comparison, _: &Seen| {
            let both = ends.interval().zip(as_built_slowdown);
            both.is_some_and(|(across, own)| across.high < ONLY_LAYOUT * own.estimate)
        };
        timing.drive(&mut ends, &mut seen, &build, is_only_layout).await;
        report.layout = is_only_layout(&ends, &seen);
        if cannot_vary {
            lab.warn(
                "The program breaks when its code is moved, so only its own layout was timed. A \
                 culprit may be no more than unlucky alignment."
                    .into(),
            );
        }
        if report.layout || cannot_vary {
            (ends, seen, *layouts) = (as_built, seen_as_built, Layouts::AsBuilt);
        }
    }
    let is_a_count = *layouts == Layouts::Varied
        && matches!(timing.setup.benchmark.metric, Metric::Output(_))
        && seen.blocks >= LAYOUTS_THAT_AGREE
        && seen.values.windows(2).all(|pairs| pairs[0] == pairs[1]);
    if is_a_count {
        (timing.noise, *layouts) = (Noise::Exact, Layouts::AsBuilt);
    }
    let is_worse = compare::judge(timing, &ends, seen, names, report)? == Answer::Worse;
    let slowdown = |interval| Slowdown { interval, layout_range: ends.layout_range() };
    Ok(ends.interval().filter(|_| is_worse).map(slowdown))
}
