//! Is one variant worse than another, better, or the same to within the smallest effect?

use perfsect_model::finding::Estimate;
use perfsect_stats::fewest_samples;

use crate::contrast::Contrast;
use crate::planner::Planner;
use crate::{
    Block, Broken, Interval, Outcome, Phase, Progress, Request, RequestId, Search, Settings, Subset,
};

/// The part of the allowed error that an investigation's first comparison of its ends gets. Few are
/// followed by another.
pub const FIRST_VERDICT: f64 = 0.8;

/// A difference must be proven larger than this fraction of the smallest effect. Between here and
/// the smallest effect either answer is right, which is what makes every comparison end.
const TINY: f64 = 0.25;

/// Within that zone, the estimate picks the answer.
const WATERSHED: f64 = (TINY + 1.0) / 2.0;

/// An interval is narrow if each end is within this part of the difference from the estimate.
const NARROW: f64 = 0.25;

/// An interval of many samples reaches about this many standard errors each way.
const REACH: f64 = 4.0;

/// With fewer samples, the standard error says too little about how far narrowing can go.
const SAMPLES_TO_FORECAST_WIDTH: usize = 16;

/// If every sample so far is above this log ratio, the candidate is probably worse.
const OBVIOUS: f64 = 0.1;

/// One broken block is forgiven for this many timed ones: a machine may stall into a time-out.
const TIMED_PER_BROKEN: usize = 10;

/// Whether a pair of variants has broken too often to go on with.
pub(crate) fn is_broken(broken: usize, timed: usize) -> bool {
    broken * TIMED_PER_BROKEN > timed
}

/// How many times too wide an interval is to be narrow.
fn excess_width(Interval { estimate, low, high }: Interval) -> f64 {
    let [ratio, low, high] = [estimate, low, high].map(f64::exp);
    (ratio - low).max(high - ratio) / (NARROW * (ratio - 1.0).abs())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Worse,
    Better,
    /// Within the smallest effect of equal.
    Same,
    Broken(Broken),
    Undecided,
}

/// Times [`Subset::none`], the baseline, against `Subset::all(1)`, the candidate.
pub struct Comparison {
    planner: Planner,
    ends: Contrast,
    timed: usize,
    broken: usize,
    /// The two halves of being the same. A bound that was proven once stays proven.
    not_worse: bool,
    not_better: bool,
    answer: Answer,
    /// What was proven of a difference when the comparison first finished. It stays proven.
    proven: Option<Interval>,
    /// Up to how many samples that is narrowed.
    narrow_until: usize,
    finished: bool,
}

impl Comparison {
    pub fn new(settings: Settings) -> Self {
        Self {
            planner: Planner::new(settings, 0),
            ends: Contrast::new(&settings, Subset::none(), Subset::all(1)),
            timed: 0,
            broken: 0,
            not_worse: false,
            not_better: false,
            answer: Answer::Undecided,
            proven: None,
            narrow_until: 0,
            finished: false,
        }
    }

    /// What is proven so far. It may be known a few pairs before the comparison finishes.
    pub fn answer(&self) -> Answer {
        self.answer
    }

    /// `None` until it is finite.
    pub fn interval(&self) -> Option<Interval> {
        let interval = self.ends.series.interval(self.alpha_each_side());
        if let Some(proven) = self.proven {
            let now = interval.unwrap_or(proven);
            // Two intervals that disagree cannot both be right, and the later one has more samples.
            let (low, high) = (now.low.max(proven.low), now.high.min(proven.high));
            let agree = (low..=high).contains(&now.estimate);
            return Some(if agree { Interval { low, high, ..now } } else { now });
        }
        if self.answer != Answer::Same {
            return interval;
        }
        // Being the same is proven in fewer pairs than a two-sided interval takes to be finite.
        let (low, high) = (-self.margin(), self.margin());
        let own = interval.unwrap_or(Interval { estimate: self.ends.effect(), low, high });
        Some(Interval { low: own.low.max(low), high: own.high.min(high), ..own })
    }

    /// Whether the upper end of that interval is below a log ratio. This is far cheaper to find out.
    pub fn is_below(&self, log_ratio: f64) -> bool {
        self.ends.series.is_below(log_ratio, self.alpha_each_side())
    }

    /// What the samples so far suggest, once there are enough for an error.
    pub fn estimate(&self) -> Option<Estimate> {
        self.ends.rough()
    }

    /// Whether it is worth looking for a cause, though nothing may be proven yet.
    pub fn seems_worse(&self) -> bool {
        let is_clear = |rough: Estimate| rough.value - 3.0 * rough.error > self.margin();
        self.answer == Answer::Worse
            || self.layout_range().is_some_and(|(lowest, _)| lowest > OBVIOUS.max(self.margin()))
            || self.estimate().is_some_and(is_clear)
    }

    pub fn samples(&self) -> usize {
        self.ends.series.len()
    }

    /// Whether it has as many samples as an interval takes at the least.
    pub fn may_have_interval(&self) -> bool {
        self.finished || self.samples() >= fewest_samples(self.alpha_each_side())
    }

    /// The point estimate, or zero before the first sample.
    pub fn effect(&self) -> f64 {
        self.ends.effect()
    }

    /// The noise of each worker's latest samples.
    pub fn deviations(&self) -> Vec<(u64, f64)> {
        self.ends.series.deviations()
    }

    /// Goes on with a proven difference until its interval is narrow, if so many more samples may
    /// bring that about.
    pub fn narrow(&mut self, samples: usize) {
        if self.proven.is_some() {
            self.narrow_until = self.ends.series.len() + samples;
            self.finished = !self.can_narrow();
        }
    }

    /// The range of single layouts, if both that and the interval reach further than a quarter of the
    /// difference from the estimate.
    pub fn wide_layout_range(&self) -> Option<(f64, f64)> {
        let (interval, (low, high)) = self.interval().zip(self.layout_range())?;
        let is_wide = |interval| excess_width(interval) > 1.0;
        (is_wide(interval) && is_wide(Interval { low, high, ..interval })).then_some((low, high))
    }

    fn can_narrow(&self) -> bool {
        let Some(interval @ Interval { estimate, .. }) = self.interval() else { return false };
        // A few outliers can make the interval wide, and soon cease to. The standard error shows better
        // where it is heading.
        let reach = REACH * self.estimate().map_or(0.0, |estimate| estimate.error);
        let excess =
            excess_width(Interval { estimate, low: estimate - reach, high: estimate + reach });
        let samples = self.ends.series.len();
        let is_in_reach = samples < SAMPLES_TO_FORECAST_WIDTH
            || samples as f64 * excess.powi(2) < 2.0 * self.narrow_until as f64;
        excess_width(interval) > 1.0 && samples < self.narrow_until && is_in_reach
    }

    /// Takes a block of the same two variants, whoever asked for it.
    pub(crate) fn adopt(&mut self, block: &Block) {
        self.timed += 1;
        self.ends.add(&mut self.planner, block);
        if self.proven.is_some() {
            self.finished = !self.can_narrow();
        } else if !self.finished {
            self.answer = self.judge();
            let differs = matches!(self.answer, Answer::Worse | Answer::Better);
            if differs && self.ends.is_polished(self.alpha_each_side()) {
                self.proven = self.interval();
            }
            self.finished = self.proven.is_some() || self.answer == Answer::Same;
        }
    }

    /// The lowest and highest log ratio of any one layout, timing noise included. `None` unless
    /// layouts are varied and the metric is continuous.
    pub fn layout_range(&self) -> Option<(f64, f64)> {
        self.ends.layout_range()
    }

    /// Never quite zero, so that identical results are the same at any setting.
    fn margin(&self) -> f64 {
        self.planner.settings.margin().max(1e-12)
    }

    fn alpha_each_side(&self) -> f64 {
        self.planner.settings.alpha / 2.0
    }

    fn judge(&mut self) -> Answer {
        let (margin, alpha) = (self.margin(), self.alpha_each_side());
        let (series, effect) = (&self.ends.series, self.ends.effect());
        // Only one of these can be false, and a wrong answer of the opposite direction implies
        // that same error, so neither has to share alpha.
        self.not_worse = self.not_worse || series.is_below(margin, 2.0 * alpha);
        self.not_better = self.not_better || series.is_above(-margin, 2.0 * alpha);
        if self.not_worse && self.not_better && effect.abs() < margin {
            Answer::Same
        } else if effect > WATERSHED * margin && series.is_above(TINY * margin, alpha) {
            Answer::Worse
        } else if effect < -WATERSHED * margin && series.is_below(-TINY * margin, alpha) {
            Answer::Better
        } else {
            Answer::Undecided
        }
    }
}

impl Search for Comparison {
    fn request(&mut self) -> Option<Request> {
        let fewest = fewest_samples(self.alpha_each_side());
        // The samples on their way may well be the last.
        let waits = self.ends.series.len() < fewest && self.ends.load() == fewest;
        if self.finished || waits { None } else { self.ends.request(&mut self.planner) }
    }

    fn record(&mut self, id: RequestId, outcome: Outcome) {
        if self.finished || !self.ends.claim(id) {
            return;
        }
        match outcome {
            Outcome::Timed(block) => self.adopt(&block),
            Outcome::Broken(side) => {
                self.broken += 1;
                if is_broken(self.broken, self.timed) {
                    self.finished = true;
                    if self.proven.is_none() {
                        self.answer = Answer::Broken(side);
                    }
                }
            }
        }
    }

    fn wants(&self, id: RequestId) -> bool {
        !self.finished && self.ends.wants(id)
    }

    fn withdraws_requests(&self) -> bool {
        false
    }

    fn is_finished(&self) -> bool {
        self.finished
    }

    fn progress(&self) -> Progress {
        let (margin, effect) = (self.margin(), self.ends.effect().abs());
        // An early estimate that falls between the two answers is mostly noise.
        let error = self.estimate().map_or(0.0, |estimate| estimate.error);
        let distance = (effect - TINY * margin).max(margin - effect).hypot(error);
        let pairs = match self.finished {
            true => 0,
            false => self.ends.forecast(&self.planner, distance, self.alpha_each_side()),
        };
        Progress { candidates_left: 1, phase: Phase::Comparing, pairs_needed: Some(pairs) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Layouts, Noise};

    /// A comparison whose layouts give these ratios in turn, narrowed with up to a hundred more.
    fn narrowed(ratios: &[f64]) -> Comparison {
        let (noise, layouts) = (Noise::Continuous, Layouts::Varied);
        let settings = Settings { min_effect: 0.01, alpha: 0.01, noise, layouts, seed: 1 };
        let (mut comparison, mut ratios) = (Comparison::new(settings), ratios.iter().cycle());
        for _ in 0..2 {
            while !comparison.is_finished() {
                let log_ratios = vec![ratios.next().unwrap().ln()];
                comparison.adopt(&Block { log_ratios, ..Block::default() });
            }
            comparison.narrow(100);
        }
        comparison
    }

    #[test]
    fn an_interval_is_narrowed_past_outliers_and_layouts_that_keep_it_wide_are_reported() {
        let steady = narrowed(&[1.05, 1.48, 1.5, 1.52, 1.49, 1.51, 1.5, 1.47, 1.53, 1.5]);
        let Interval { low, high, .. } = steady.interval().unwrap();
        assert!(low.exp() > 1.375 && high.exp() < 1.625 && steady.wide_layout_range().is_none());
        let uneven = narrowed(&[1.05, 1.9]);
        assert_eq!(uneven.wide_layout_range(), Some((1.05f64.ln(), 1.9f64.ln())));
    }
}
