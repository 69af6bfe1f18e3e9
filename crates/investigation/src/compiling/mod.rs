//! The levels for a metric of the compile itself: file, function and pass.
//!
//! Such a metric adds up over files, and within a file over parts and passes. So nothing is linked,
//! run or searched for: a survey nominates the parts that grew, and fresh pairs prove each. Files
//! with identical code are looked at like any other, since they may have cost more to make.
//!
//! A metric takes part by implementing [`CompileMetric`], and by a line in `bisect::run`.

mod files;
mod inside;
mod named;
mod proof;
mod remainder;
mod suspects;

use std::{cell::Cell, collections::BTreeSet, marker::PhantomData, rc::Rc};

pub use files::warn_of_unmade;
use files::{Compiles, Files, Spare, Weights};
use futures::future;
use perfsect_model::{
    Activity, Side, Sides,
    breakdown::Breakdown,
    build::{Form, Unit},
    finding::{Culprit, Report, Verdict},
    spec::{Bisect, Level, Spec, Start},
    task::{Compile, Layout},
};
use perfsect_search::{Answer, Comparison, Interval, Layouts, Noise, Subset};
pub use proof::{Whole, prove};
use remainder::Remainder;
pub use suspects::{MOST_NAMED, Suspect};

use crate::{
    Stop, advice,
    bench::{Compared, Slowdown},
    commit::{self, Levels},
    compare,
    ends::{self, End, Setting, Tried},
    findings::{self, listed},
    gauge,
    lab::{Done, Lab, Trouble},
    timing::{Seen, Stake, Timing},
};

/// The passes behind a slowdown of every file are looked for in this many of them.
const SAMPLED_FILES: usize = 3;

/// One file's compile on each side. None where a side has no such file.
pub type Pair<'a> = Sides<Option<&'a Compile>>;

/// A culprit, and the compiles that it was proven in.
type Case<'a> = (Vec<Pair<'a>>, Culprit);

/// A cost of compiling, of which more is worse.
pub trait CompileMetric: Sized {
    /// One look tells the truth. Then every part that grew is a culprit, however the others did.
    const IS_EXACT: bool;
    /// Added to both sides of a ratio, so that it is finite for a metric that can be zero.
    const FLOOR: f64;

    /// Whether a compile has this metric at all.
    fn covers(_unit: &Unit) -> bool {
        true
    }

    /// The metric of one file on each side; zero where there is no compile. `coin` is fresh for
    /// each pair, and decides the order where that matters.
    async fn totals(lab: &Lab, pair: Pair<'_>, coin: u64) -> Result<Done<Sides<f64>>, Trouble>;

    /// The same for two states of a history, where the metric is relative to the file's `ends`.
    async fn totals_between(
        lab: &Lab,
        pair: Pair<'_>,
        _ends: Pair<'_>,
        coin: u64,
    ) -> Result<Done<Sides<f64>>, Trouble> {
        Self::totals(lab, pair, coin).await
    }

    /// The same, divided. A compiler that cannot divide it is [`Trouble::Broken`], with the reason.
    /// The parts that answer to `named` are listed however small, and others may then be left out.
    async fn breakdowns(
        lab: &Lab,
        pair: Pair<'_>,
        named: Option<&str>,
        coin: u64,
    ) -> Result<Done<Sides<Breakdown>>, Trouble>;

    /// Adds to a culprit at the pass level, once all levels are proven. `files` are the compiles
    /// that it was proven in, and `function` is the symbol of the culprit above it, if it has one.
    async fn elaborate(
        _ends: &Ends<'_, Self>,
        _files: &[Pair<'_>],
        _function: Option<&str>,
        _pass: &mut Culprit,
    ) {
    }

    /// Adds to a culprit function after its passes, or where it has none.
    async fn trace_back(_ends: &Ends<'_, Self>, _file: Pair<'_>, _function: &mut Culprit) {}

    /// Adds to the report last of all, whatever its verdict. These are the outermost ends.
    async fn conclude(_ends: &Ends<'_, Self>, _report: &mut Report) {}
}

pub async fn run<M: CompileMetric>(
    lab: &Lab,
    spec: &Spec,
    bisect: &Bisect,
    report: &mut Report,
) -> Result<(), Stop> {
    let (settings, between) = commit::outset(lab, spec, bisect).await?;
    let ends = Ends::<M>::prepare(lab, spec, &between, settings).await?;
    if let Some(gauge) = bisect.gauge {
        let end = async |side, _| Ok(ends.compiles(&ends.files[side]));
        return gauge::run(gauge, (&ends.timing, Layouts::AsBuilt), &ends.names, end, report).await;
    }
    if let Some(whole) = ends.slowdown(report).await? {
        match &bisect.history {
            Some(history) => commit::run(&ends, bisect, history, whole, report).await,
            None => ends.descend(whole, report).await,
        }
        if report.spread || !report.culprits.is_empty() {
            report.verdict = Verdict::Found;
        }
    }
    if let Some(typical) = report.typical {
        report.typical = Some(typical.map(|value| value - M::FLOOR));
    }
    M::conclude(&ends, report).await;
    Ok(())
}

/// A good and a bad build, whose files have each been looked at.
pub struct Ends<'a, M> {
    pub bisect: &'a Bisect,
    /// It has the lab and the spec.
    pub timing: Timing<'a>,
    pub builds: Sides<End>,
    names: Sides<String>,
    files: Sides<Rc<Files>>,
    /// The names of the files that are assembly on either side.
    assembled: BTreeSet<String>,
    weights: Rc<Weights>,
    spare: Rc<Spare>,
    /// Between the whole builds, once that is proven. The survey's is only a glance.
    ratio: Cell<Option<f64>>,
    metric: PhantomData<M>,
}

impl<'a, M: CompileMetric> Ends<'a, M> {
    async fn prepare(
        lab: &'a Lab,
        spec: &'a Spec,
        bisect: &'a Bisect,
        settings: Sides<Setting>,
    ) -> Result<Self, Stop> {
        let names = settings.as_ref().map(|setting| setting.name.clone());
        let builds = ends::build_both(lab, bisect, &settings).await?;
        let files = builds.as_ref().map(|end| Rc::new(Files::of::<M>(end, bisect.from.as_ref())));
        files::check(lab, &builds, &files, bisect.from.as_ref())?;
        lab.report(Activity::Checking, None);
        let timing =
            Timing::new(lab, spec, &Tried { exact: M::IS_EXACT, ..Tried::not_run(spec) }, 1.0);
        let weights = Weights::survey::<M>(&timing, files.as_ref().map(|files| &**files)).await;
        let weights = Rc::new(weights.map_err(|trouble| {
            let side = if let Trouble::Broken(broken) = &trouble { broken.side } else { None };
            advice::explain(side.map_or("one of the compilers", |side| &names[side]), trouble)
        })?);
        let units = builds.good.build.units.iter().chain(&builds.bad.build.units);
        let assembled = units.filter(|unit| unit.form == Form::Assembled);
        let assembled = assembled.map(|unit| unit.name.clone()).collect();
        Ok(Self {
            bisect,
            timing,
            builds,
            names,
            files,
            assembled,
            weights,
            spare: Rc::default(),
            ratio: Cell::default(),
            metric: PhantomData,
        })
    }

    /// The slowdown of all compiles together. If there is none, the report says what there is.
    async fn slowdown(&self, report: &mut Report) -> Result<Option<Slowdown>, Stop> {
        let build = async |subset: &Subset, _: Layout| {
            let side = if subset.is_empty() { Side::Good } else { Side::Bad };
            let mut compiles = self.compiles(&self.files[side]);
            compiles.spare = Some(self.spare.clone());
            Ok(compiles)
        };
        let mut comparison = Comparison::new(self.timing.settings(Layouts::AsBuilt, Stake::Claim));
        let mut seen = Seen::default();
        self.timing.drive(&mut comparison, &mut seen, &build, |_, _| false).await;
        let answer = compare::judge(&self.timing, &comparison, seen, &self.names, report)?;
        let interval = comparison.interval().filter(|_| answer == Answer::Worse);
        Ok(interval.map(|interval| Slowdown { interval, layout_range: None }))
    }

    fn compiles(&self, files: &Rc<Files>) -> Compiles<M> {
        Compiles::new(files.clone(), self.files.clone(), self.weights.clone(), 0.0)
    }

    /// The metric of each whole build, with the floor.
    pub fn whole(&self) -> Whole {
        let sum = |side| self.weights.values().map(|amounts| amounts[side]).sum::<f64>();
        let Sides { good, bad } = Sides::from_fn(|side| sum(side) + M::FLOOR);
        Whole(Sides { good, bad: self.ratio.get().map_or(bad, |ratio| good * ratio) })
    }

    /// Each compile of one side, with the name of its file.
    pub fn files(&self, side: Side) -> impl Iterator<Item = (&str, &Compile)> {
        self.files[side].iter().map(|(key, compile)| (key.name.as_str(), compile))
    }

    /// What the survey saw of a file.
    pub fn amounts_of(&self, pair: Pair) -> Sides<f64> {
        let is_it = |key| self.files.as_ref().map(|files| files.get(key)) == pair;
        self.weights.iter().find(|(key, _)| is_it(key)).map(|(_, seen)| *seen).unwrap_or_default()
    }

    /// The bad build against itself with the compiles that `change` replaces, if that is proven to
    /// win a good part of `share` of the slowdown.
    pub async fn gain(
        &self,
        change: impl Fn(&Compile) -> Option<Compile>,
        share: f64,
    ) -> Option<Interval> {
        let (fixed, whole) = (Rc::new(self.files.bad.changed(change)), self.whole());
        let build = async |subset: &Subset, _: Layout| {
            Ok(self.compiles(if subset.is_empty() { &fixed } else { &self.files.bad }))
        };
        let estimate = -(1.0 - share * whole.added() / whole.0.bad).ln();
        let expected = Interval { estimate, low: estimate, high: estimate };
        match self.timing.compare(Layouts::AsBuilt, &build, expected, Stake::Claim).await {
            Compared::Worse(gain) => Some(gain.interval),
            _ => None,
        }
    }

    fn shares_passes(&self) -> bool {
        !self.builds.as_ref().map(|end| end.build.family).differ()
    }

    fn has_parts(&self, file: &str) -> bool {
        !self.assembled.contains(file)
    }

    pub fn reaches(&self, level: Level) -> bool {
        self.bisect.until >= level
    }

    /// The function that `--from` gives.
    fn named(&self) -> Option<&str> {
        match &self.bisect.from {
            Some(Start::Function(name)) => Some(name),
            _ => None,
        }
    }

    /// Finds the files behind `slowdown`, and goes on below each of them.
    async fn descend(&self, slowdown: Slowdown, report: &mut Report) {
        self.timing.lab.enter(Level::Object);
        // An exact survey needs no correcting.
        self.ratio.set((!M::IS_EXACT).then(|| slowdown.interval.estimate.exp()));
        let cases = match self.named() {
            Some(name) => named::cases(self, name, report).await,
            None => self.cases(report).await,
        };
        let cases = match cases {
            Ok(cases) => cases,
            Err(trouble) => return report.stopped = Some(self.timing.why_no_reply(trouble)),
        };
        // All are proven before any is taken further, so that the budget cannot cost a culprit.
        for (pairs, mut culprit) in cases {
            self.elaborate(&pairs, None, &mut culprit).await;
            report.culprits.push(culprit);
        }
        findings::fit(&mut report.culprits, 1.0);
        findings::rank(&mut report.culprits);
        report.unexplained = (1.0 - report.culprits.iter().map(|c| c.share).sum::<f64>()).max(0.0);
    }

    /// The files that stand out, and the passes behind what all the others add.
    async fn cases(&self, report: &mut Report) -> Result<Vec<Case<'_>>, Trouble> {
        let (lab, whole) = (self.timing.lab, self.whole());
        let (keys, amounts): (Vec<_>, Vec<_>) = self.weights.iter().map(|(k, a)| (k, *a)).unzip();
        let pair = |index: usize| self.files.as_ref().map(|files| files.get(keys[index]));
        let suspects = suspects::among(&amounts, whole.added(), M::IS_EXACT);
        let look = async |coin: u64| {
            let one = async |&Suspect { index, .. }: &Suspect| match self.spare.take(keys[index]) {
                Some(spare) => Ok(spare),
                None => M::totals(lab, pair(index), files::fresh_coin(coin, index)).await,
            };
            future::try_join_all(suspects.iter().map(one)).await.map(files::gathered)
        };
        let proofs = proof::prove(&self.timing, &suspects, look).await?;
        let mut found = Vec::new();
        for (suspect, proof) in suspects.iter().zip(proofs) {
            let Some(proof) = proof else { continue };
            let name = keys[suspect.index].name.clone();
            lab.confirmed(Level::Object, &name);
            found.push((suspect.index, whole.culprit(Level::Object, name, &proof)));
        }
        let mut rest: Vec<usize> =
            (0..keys.len()).filter(|index| found.iter().all(|(i, _)| i != index)).collect();
        let explained: f64 = found.iter().map(|(_, file)| file.share).sum();

        let mut cases = Vec::new();
        for (index, mut file) in found {
            if self.reaches(Level::Function) && !self.has_parts(&file.name) {
                file.stopped = Some("It is assembly, on which no pass runs.".into());
            } else if self.reaches(Level::Function) {
                let within = inside::Within::new(self, whole, vec![pair(index)]);
                within.parts(&mut file).await;
            }
            cases.push((vec![pair(index)], file));
        }
        if !M::IS_EXACT {
            let amounts: Vec<_> = rest.iter().map(|index| amounts[*index]).collect();
            let least = 1.0 + self.timing.spec.min_effect;
            report.uniform = suspects::uniform(&amounts).filter(|ratio| *ratio > least);
        }
        let added = |index: &usize| amounts[*index].bad - amounts[*index].good;
        let unproven = suspects.iter().map(|suspect| suspect.index).filter(|i| rest.contains(i));
        let unproven = unproven.map(|i| (keys[i].name.clone(), added(&i) / whole.added()));
        let remainder = match Remainder::of(1.0, explained, unproven.collect()) {
            Some(Remainder::Spread) if rest.iter().filter(|i| added(i) > 0.0).count() < 2 => {
                Some(Remainder::Unseen)
            }
            remainder => remainder,
        };
        let what = if cases.is_empty() { "The slowdown" } else { "The rest" };
        report.stopped = remainder.as_ref().map(|remainder| remainder.words(what, "files"));
        if matches!(remainder, Some(Remainder::Spread)) {
            report.spread = true;
            rest.sort_by(|a, b| added(b).total_cmp(&added(a)));
            rest.retain(|index| self.has_parts(&keys[*index].name));
            rest.truncate(SAMPLED_FILES);
            if self.reaches(Level::Pass) && !rest.is_empty() {
                let pairs: Vec<Pair> = rest.iter().map(|index| pair(*index)).collect();
                let within = inside::Within::new(self, whole, pairs.clone());
                let names: Vec<&str> = rest.iter().map(|index| &*keys[*index].name).collect();
                let passes = within.passes_everywhere(1.0 - explained).await;
                let passes = passes.unwrap_or_else(|trouble| {
                    let why = self.timing.why_no_reply(trouble);
                    report.stopped.iter_mut().for_each(|stopped| stopped.extend([" ", &why]));
                    Vec::new()
                });
                for mut pass in passes {
                    pass.notes.push(format!(
                        "It is proven in {}, and taken to be the same part of the other files' \
                         slowdown.",
                        listed(&names)
                    ));
                    cases.push((pairs.clone(), pass));
                }
            }
        }
        Ok(cases)
    }

    async fn elaborate(&self, files: &[Pair<'_>], function: Option<&str>, culprit: &mut Culprit) {
        if culprit.level == Level::Pass {
            return M::elaborate(self, files, function, culprit).await;
        }
        for below in &mut culprit.culprits {
            Box::pin(self.elaborate(files, culprit.symbol.as_deref(), below)).await;
        }
        if culprit.level == Level::Function && self.reaches(Level::Pass) && self.shares_passes() {
            M::trace_back(self, files[0], culprit).await;
        }
    }
}

impl<M: CompileMetric> Levels for Ends<'_, M> {
    type Built = Rc<Files>;
    type Variant = Compiles<M>;

    fn timing(&self) -> &Timing<'_> {
        &self.timing
    }

    fn layouts(&self) -> Layouts {
        Layouts::AsBuilt
    }

    async fn adopt(&self, end: End) -> Result<Rc<Files>, Trouble> {
        Ok(Rc::new(Files::of::<M>(&end, self.bisect.from.as_ref())))
    }

    async fn variant(
        &self,
        files: &Rc<Files>,
        _: Layout,
        seconds: f64,
    ) -> Result<Compiles<M>, Trouble> {
        Ok(Compiles::new(files.clone(), self.files.clone(), self.weights.clone(), seconds))
    }

    async fn between(
        &self,
        (settings, bisect): (Sides<Setting>, &Bisect),
        slowdown: Slowdown,
        report: &mut Report,
    ) -> Result<(), Stop> {
        let Timing { lab, spec, .. } = self.timing;
        Ends::<M>::prepare(lab, spec, bisect, settings).await?.descend(slowdown, report).await;
        Ok(())
    }
}

fn is_exact(timing: &Timing) -> bool {
    timing.noise == Noise::Exact
}
