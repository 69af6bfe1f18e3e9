//! Quick verdicts on pairs of variants. They steer the search and prove nothing.
//!
//! Dozens of variants each need one answer: does it move the metric by a good part of the gap
//! between good and bad? Wald's sequential test gives that in a few pairs, because the gap is known
//! and all the variants together show how large the noise is.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
};

use futures::future;
use perfsect_model::{
    Digest, Sides,
    task::{Layout, Measure},
};
use perfsect_search::{Layouts, Noise};

use crate::{
    farm::{linking::Variant, timing::warn_of_chance},
    program::bench::Bench,
};

/// The natural logarithm of the odds against a wrong verdict.
const EVIDENCE: f64 = 6.0;
/// A stall can spoil one sample. A false yes costs more than a false no, which is far more common.
const LEAST_FOR_NO: usize = 2;
const LEAST_FOR_YES: usize = 4;
/// A variant that stays undecided lies near the threshold, where either answer will do.
const LEAST_PATIENCE: f64 = 12.0;
const MOST_PAIRS: f64 = 9.0;

/// A variant, and the identity of its code.
#[derive(Clone)]
pub struct Trial {
    pub variant: Variant,
    pub code: Digest,
}

/// The variant that should be faster, and the one that should be slower.
pub type Pair<'t> = Sides<&'t Trial>;

#[derive(Default)]
struct Series {
    values: Vec<f64>,
    drawn: u64,
    broken: bool,
}

pub struct Triage<'a> {
    bench: &'a Bench<'a>,
    /// The log ratio between the ends.
    pub gap: f64,
    seed: u64,
    series: RefCell<BTreeMap<(Digest, Digest), Series>>,
    pairs: Cell<u32>,
}

impl<'a> Triage<'a> {
    pub fn new(bench: &'a Bench<'a>, gap: f64) -> Self {
        let seed = bench.timing.settings(bench.layouts, crate::farm::timing::Stake::Steering).seed;
        Self { bench, gap, seed, series: RefCell::default(), pairs: Cell::new(1) }
    }

    /// Whether the pair's log ratio is above `threshold`. None if a variant is broken.
    pub async fn exceeds(&self, pair: Pair<'_>, threshold: f64) -> Option<bool> {
        let mut wanted = LEAST_FOR_NO;
        loop {
            let values = self.fill(pair, wanted).await?;
            let offsets: Vec<f64> =
                values.iter().map(|value| (value - threshold).clamp(-self.gap, self.gap)).collect();
            let sum: f64 = offsets.iter().sum();
            if self.is_exact(pair) {
                return Some(sum > 0.0);
            }
            let pooled = self.pooled_variance();
            let barrier = |variance: f64| EVIDENCE * variance / self.gap;
            let patience = LEAST_PATIENCE.max(10.0 * barrier(pooled) / self.gap);
            let own = squares(&offsets) / (offsets.len() - 1) as f64;
            let is_clear = sum.abs() >= barrier(pooled.max(own))
                && (sum < 0.0 || values.len() >= LEAST_FOR_YES);
            if is_clear || values.len() as f64 >= patience {
                return Some(sum > 0.0);
            }
            wanted = values.len() + 2;
        }
    }

    /// The pair's log ratio, from at least this many samples.
    pub async fn estimate(&self, pair: Pair<'_>, samples: usize) -> Option<f64> {
        Some(self.centre(self.fill(pair, samples).await?))
    }

    /// The same from new samples only, which no earlier verdict has selected.
    pub async fn estimate_afresh(&self, pair: Pair<'_>, samples: usize) -> Option<f64> {
        let old = self.reading(pair).filter(|_| !self.is_exact(pair)).map_or(0, |(_, old)| old);
        let values = self.fill(pair, old + samples).await?;
        Some(self.centre(values[old..].to_vec()))
    }

    /// What is known without timing more: the log ratio, and the number of samples.
    pub fn reading(&self, pair: Pair<'_>) -> Option<(f64, usize)> {
        let series = self.series.borrow();
        let series = series.get(&key(pair)).filter(|s| !s.broken && !s.values.is_empty())?;
        Some((self.centre(series.values.clone()), series.values.len()))
    }

    /// Drops a pair's samples, so that the next verdict on it is independent of the last.
    pub fn forget(&self, pair: Pair<'_>) {
        self.series.borrow_mut().entry(key(pair)).or_default().values.clear();
    }

    pub fn is_broken(&self, pair: Pair<'_>) -> bool {
        self.series.borrow().get(&key(pair)).is_some_and(|series| series.broken)
    }

    fn is_exact(&self, pair: Pair<'_>) -> bool {
        self.bench.timing.noise == Noise::Exact || pair.good.code == pair.bad.code
    }

    /// Failures are rare events and not outliers, so they are never trimmed.
    fn centre(&self, mut values: Vec<f64>) -> f64 {
        values.sort_by(f64::total_cmp);
        let is_continuous = self.bench.timing.noise == Noise::Continuous;
        let trim = if is_continuous { (values.len() + 1) / 4 } else { 0 };
        let kept = &values[trim..values.len() - trim];
        kept.iter().sum::<f64>() / kept.len() as f64
    }

    /// The variance of one sample. Until there is data, it is taken to be large.
    fn pooled_variance(&self) -> f64 {
        let (mut sum, mut freedom) = (4.0 * (self.gap / 3.0).powi(2), 4.0);
        for series in self.series.borrow().values().filter(|series| series.values.len() > 1) {
            let centre = self.centre(series.values.clone());
            let near = |value: &f64| (value - centre).clamp(-self.gap, self.gap);
            sum += squares(&series.values.iter().map(near).collect::<Vec<_>>());
            freedom += (series.values.len() - 1) as f64;
        }
        sum / freedom
    }

    async fn fill(&self, pair: Pair<'_>, wanted: usize) -> Option<Vec<f64>> {
        if pair.good.code == pair.bad.code {
            return Some(vec![0.0]);
        }
        let wanted = if self.is_exact(pair) { 1 } else { wanted };
        let indices = {
            let mut all = self.series.borrow_mut();
            let series = all.entry(key(pair)).or_default();
            let more = if series.broken { 0 } else { wanted.saturating_sub(series.values.len()) };
            series.drawn += more as u64;
            series.drawn - more as u64..series.drawn
        };
        let drawn = future::join_all(indices.map(|index| self.sample(pair, index))).await;
        let mut all = self.series.borrow_mut();
        let series = all.entry(key(pair)).or_default();
        series.broken |= drawn.contains(&None);
        series.values.extend(drawn.into_iter().flatten());
        (!series.broken).then(|| series.values.clone())
    }

    /// Each sample has a layout of its own, whose programs are deleted once they are timed.
    async fn sample(&self, pair: Pair<'_>, index: u64) -> Option<f64> {
        let Bench { lab, linker, timing, layouts, .. } = self.bench;
        let seed = Digest::of_value(&(self.seed, index, key(pair))).seed();
        let layout = match layouts {
            Layouts::AsBuilt => Layout::AS_BUILT,
            _ => Layout(seed.max(1)),
        };
        let link = async |trial: &Trial| linker.link(&trial.variant, layout).await;
        let (good, bad) = future::try_join(link(pair.good), link(pair.bad)).await.ok()?;
        let build_seconds = good.build_seconds + bad.build_seconds;
        let measure = Measure {
            setup: timing.setup.clone(),
            programs: Sides { good: good.program, bad: bad.program },
            layout,
            pairs: if timing.noise == Noise::Continuous { self.pairs.get() } else { 1 },
            coin: seed.rotate_left(32),
        };
        let done = lab.run_timed(measure).await.ok()?;
        done.reply.failures.iter().for_each(|failure| warn_of_chance(lab, None, failure));
        // Where links are dear and runs cheap, more pairs come almost free.
        let affordable = build_seconds * done.reply.pairs.len() as f64 / done.seconds / 2.0;
        if affordable.is_normal() {
            self.pairs.set((affordable.clamp(1.0, MOST_PAIRS) as u32 - 1) | 1);
        }
        let ratios = done.reply.pairs.iter().map(|pair| timing.log_ratio(pair).clamp(-50.0, 50.0));
        let ratios: Vec<f64> = ratios.filter(|ratio| !ratio.is_nan()).collect();
        (!ratios.is_empty()).then(|| self.centre(ratios))
    }
}

fn key(pair: Pair<'_>) -> (Digest, Digest) {
    (pair.good.code, pair.bad.code)
}

/// The sum of squared deviations from the mean.
fn squares(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| (value - mean).powi(2)).sum()
}
