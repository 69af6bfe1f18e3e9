//! Compares two variants. The good side is the baseline, and the bad side the candidate.

use perfsect_model::{
    Side, Sides,
    finding::{ComparedEnds, Intervals, Proof, Verdict},
    task::{Breakage, Layout},
};
use perfsect_search::{Answer, Comparison, Interval, Layouts, Settings, Subset};

use super::{Measurable, Seen, Stake, Timing, warn_of_chance};
use crate::{
    farm::{Stop, advice, lab::Trouble, trace},
    shared::{answer::Answered, findings},
};

/// A level looks for its parent's slowdown again, and under this part of it counts it as gone.
pub const VANISHED: f64 = 0.3;

/// The interval of the ends is narrowed for this part of the time so far, or for so many seconds if
/// that is more.
const NARROWING: (f64, f64) = (0.25, 5.0);
const MAX_NARROWING_PAIRS: usize = 10_000;

/// How a candidate compares with a baseline.
pub enum Compared {
    Worse(Slowdown),
    NotWorse,
    /// Far more pairs than should do have shown neither.
    Unsettled,
    Broken(Breakage),
    Halted,
}

#[derive(Clone, Copy)]
pub struct Slowdown {
    pub interval: Interval,
    pub layout_range: Option<(f64, f64)>,
}

impl Slowdown {
    /// What adding a culprit of a report was proven to do.
    pub fn of(Intervals { effect, layout_range, .. }: &Intervals) -> Self {
        let [estimate, low, high] = [effect.ratio, effect.low, effect.high].map(f64::ln);
        let layout_range = layout_range.map(|[low, high]| (low.ln(), high.ln()));
        Self { interval: Interval { estimate, low, high }, layout_range }
    }

    /// For a culprit whose adding and removing are one and the same comparison.
    pub fn proof(&self) -> Proof {
        findings::proven(self.interval, self.interval, self.layout_range)
    }

    /// The part of `parent` that this is. Ratios drift, so only a proven shortfall counts.
    pub fn part_of(&self, parent: Interval) -> f64 {
        match self.interval.high < parent.estimate {
            true => self.interval.estimate / parent.estimate,
            false => 1.0,
        }
    }
}

/// A comparison, which can be taken further for as long as it is not finished.
pub struct Comparing {
    pub comparison: Comparison,
    pub seen: Seen,
}

impl Comparing {
    pub fn new(settings: Settings) -> Self {
        Self { comparison: Comparison::new(settings), seen: Seen::default() }
    }

    /// Of the ends, which warnings then name.
    pub fn of_ends(settings: Settings, names: &Sides<String>) -> Self {
        let seen = Seen { names: Some(names.clone()), ..Seen::default() };
        Self { seen, ..Self::new(settings) }
    }

    /// Runs it until it is finished or the lab halts.
    pub async fn finish<V: Measurable>(
        mut self,
        timing: &Timing<'_>,
        build: &impl AsyncFn(Side, Layout) -> Result<V, Trouble>,
    ) -> Self {
        self.run_until(timing, build, |_, _| false).await;
        self
    }

    pub async fn run_until<V: Measurable>(
        &mut self,
        timing: &Timing<'_>,
        build: &impl AsyncFn(Side, Layout) -> Result<V, Trouble>,
        enough: impl Fn(&Comparison, &Seen) -> bool,
    ) {
        let build = async |subset: &Subset, layout| {
            build(if subset.is_empty() { Side::Good } else { Side::Bad }, layout).await
        };
        timing.drive(&mut self.comparison, &mut self.seen, &build, enough).await;
    }

    /// Narrows the interval of a proven difference, with a small part of the time.
    pub async fn narrow<V: Measurable>(
        &mut self,
        timing: &Timing<'_>,
        build: &impl AsyncFn(Side, Layout) -> Result<V, Trouble>,
    ) {
        let Some(pair) = timing.time_for(1.0).filter(|_| timing.lab.halt().is_none()) else {
            return;
        };
        let seconds = (NARROWING.0 * timing.lab.cost().seconds).max(NARROWING.1);
        // An answer that is complete must not run out of budget.
        let seconds = seconds.min(timing.lab.time_left().as_secs_f64() / 4.0);
        let pairs = ((seconds / pair.as_secs_f64()) as usize).min(MAX_NARROWING_PAIRS);
        let (last, end) = (self.seen.values.len() + pairs, timing.lab.cost().seconds + seconds);
        let is_enough = |_: &Comparison, seen: &Seen| {
            seen.values.len() >= last || timing.lab.cost().seconds >= end
        };
        self.comparison.narrow(pairs);
        self.run_until(timing, build, is_enough).await;
    }

    pub fn answer(&self) -> Answer {
        self.comparison.answer()
    }

    pub fn is_broken(&self) -> bool {
        matches!(self.answer(), Answer::Broken(_))
    }

    /// For a block that broke, where others did not.
    pub fn warn_of_breakage(&self, timing: &Timing, names: &Sides<String>) {
        if let Some(breakage) = &self.seen.breakage {
            warn_of_chance(timing.lab, Some(&names[breakage.side.unwrap_or(Side::Good)]), breakage);
        }
    }

    /// None unless the bad side is proven worse.
    pub fn slowdown(&self) -> Option<Slowdown> {
        let interval = self.comparison.interval().filter(|_| self.answer() == Answer::Worse)?;
        Some(Slowdown { interval, layout_range: self.comparison.layout_range() })
    }

    /// What a report says and plots of a comparison of the ends.
    pub fn figures(&self, timing: &Timing) -> ComparedEnds {
        let Self { comparison, seen } = self;
        let pairs = trace::pairs(&seen.values, timing.setup.benchmark.higher_is_better);
        timing.lab.trace(|trace| trace.pairs = pairs);
        ComparedEnds {
            effect: comparison.interval().map(findings::effect),
            layout_range: (self.slowdown().and_then(|_| comparison.wide_layout_range()))
                .map(|(low, high)| [low.exp(), high.exp()]),
            typical: findings::typical(&timing.spec.benchmark.metric, &seen.values),
            ..ComparedEnds::default()
        }
    }

    /// Refuses ends that have failed too often to be compared.
    pub fn check_working(&self, names: &Sides<String>) -> Result<(), Stop> {
        self.seen.check_failures(names)?;
        let Some(breakage) = self.seen.breakage.clone().filter(|_| self.is_broken()) else {
            return Ok(());
        };
        let name = &names[breakage.side.unwrap_or(Side::Good)];
        Err(advice::explain(name, Trouble::Broken(breakage)))
    }

    /// The answer that a comparison of the ends gives by itself. If the bad end is worse, that is
    /// inconclusive, and all of the slowdown is unexplained.
    pub fn judge(&self, timing: &Timing, names: &Sides<String>) -> Result<Answered, Stop> {
        let ends = self.figures(timing);
        self.check_working(names)?;
        if !self.is_broken() {
            self.warn_of_breakage(timing, names);
        }
        let open = Answered::inconclusive(None);
        Ok(match self.answer() {
            Answer::Worse => Answered { ends, unexplained: 1.0, ..open },
            Answer::Better => Answered { ends, verdict: Verdict::Improved, ..open },
            Answer::Same => Answered::no_change(ends, timing.doubt.clone()),
            Answer::Undecided | Answer::Broken(_) => {
                Answered { ends, ..Answered::inconclusive(timing.why_halted()) }
            }
        })
    }
}

impl Timing<'_> {
    /// Whether the bad side shows a good part of a slowdown that was seen before.
    pub async fn compare<V: Measurable>(
        &self,
        layouts: Layouts,
        build: &impl AsyncFn(Side, Layout) -> Result<V, Trouble>,
        expected: Interval,
        stake: Stake,
    ) -> Compared {
        let settings = self.settings(layouts, stake);
        let min_effect = settings.min_effect.max((VANISHED * expected.estimate).exp_m1());
        // Whether it is the same or better does not matter, so all of the error goes to one side.
        let alpha = 2.0 * settings.alpha;
        let mut comparing = Comparing::new(Settings { min_effect, alpha, ..settings });
        let is_gone = |c: &Comparison| c.is_below(min_effect.ln_1p());
        let patience = self.patience();
        comparing.run_until(self, build, |c, seen| is_gone(c) || seen.blocks >= patience).await;
        match (comparing.slowdown(), comparing.answer(), comparing.seen.breakage) {
            (Some(slowdown), ..) => {
                self.lab.refund_claim(settings.seed);
                Compared::Worse(slowdown)
            }
            (_, Answer::Broken(_), Some(breakage)) => Compared::Broken(breakage),
            (_, Answer::Same | Answer::Better, _) => Compared::NotWorse,
            _ if is_gone(&comparing.comparison) => Compared::NotWorse,
            _ if self.lab.halt().is_none() => Compared::Unsettled,
            _ => Compared::Halted,
        }
    }
}
