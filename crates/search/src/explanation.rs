//! One account of how a half compares with its complement: some change has an effect of this
//! size, and all else is noise. It learns the size of that noise for each worker as it goes.
//!
//! Other culprits land on either side at random, so they count as noise too.

use std::collections::HashMap;
use std::f64::consts::LN_2;

use crate::Noise;

const LEVELS: usize = 14;

/// The chance that the noise has changed since the last sample.
const DRIFT: f64 = 0.02;

/// The chance that a sample points the wrong way for no reason. It bounds what one can prove.
const FLUKE: f64 = 0.01;

/// A probability for each level of noise.
type Belief = [f64; LEVELS];

/// How likely a sample is if the change is in the candidate, and if it is in the baseline.
#[derive(Clone, Copy)]
pub(crate) struct Likelihood {
    pub(crate) candidate: f64,
    pub(crate) baseline: f64,
}

pub(crate) struct Explanation {
    pub(crate) effect: f64,
    /// How often the change makes no difference, because its partners are on the other side.
    pub(crate) ties: f64,
    noise: Noise,
    /// Scales of the noise. For pass or fail, the failure rates without the change.
    levels: [f64; LEVELS],
    pooled: Belief,
    workers: HashMap<u64, (f64, Belief)>,
}

impl Explanation {
    /// `gap` is the slowdown being searched for, which sets the range of noise worth telling apart.
    pub(crate) fn new(noise: Noise, gap: f64, effect: f64, ties: f64) -> Self {
        let (lowest, highest) = match noise {
            Noise::PassFail => (0.002, 0.9),
            // Effects come from a coarse grid, so a scale must cover the distance to the next.
            Noise::Exact | Noise::Continuous => (0.12 * gap, (8.0 * gap).max(0.3)),
        };
        let step = |level| (highest / lowest).powf(level as f64 / (LEVELS - 1) as f64);
        let levels = std::array::from_fn(|level| lowest * step(level));
        let pooled = [1.0 / LEVELS as f64; LEVELS];
        Self { effect, ties, noise, levels, pooled, workers: HashMap::new() }
    }

    /// Weighs a sample, then learns the noise from it by assumed-density filtering. `in_candidate`
    /// is the probability, before the sample, that the change was on that side.
    pub(crate) fn observe(&mut self, worker: u64, value: f64, in_candidate: f64) -> Likelihood {
        let candidate = self.levels.map(|level| self.density(value, level));
        let baseline = self.levels.map(|level| self.density(-value, level));
        let (seen, own) = self.workers.entry(worker).or_insert((0.0, self.pooled));
        let trust = *seen / (*seen + 3.0);
        let expect = |densities: &[f64; LEVELS]| -> f64 {
            (0..LEVELS)
                .map(|i| (trust * own[i] + (1.0 - trust) * self.pooled[i]) * densities[i])
                .sum()
        };
        let likelihood = Likelihood { candidate: expect(&candidate), baseline: expect(&baseline) };

        let either = std::array::from_fn(|i| {
            in_candidate * candidate[i] + (1.0 - in_candidate) * baseline[i]
        });
        update(own, &either);
        update(&mut self.pooled, &either);
        *seen += 1.0;
        likelihood
    }

    /// The density of `value` when the change is in the candidate.
    fn density(&self, value: f64, level: f64) -> f64 {
        let shifted = |effect: f64| match self.noise {
            Noise::PassFail => pass_fail(value, effect, level),
            Noise::Exact | Noise::Continuous => student((value - effect) / level) / level,
        };
        let showing = (1.0 - FLUKE) * shifted(self.effect) + FLUKE * shifted(-self.effect);
        (1.0 - self.ties) * showing + self.ties * shifted(0.0)
    }
}

fn update(belief: &mut Belief, densities: &[f64; LEVELS]) {
    let total: f64 = belief.iter().zip(densities).map(|(p, density)| p * density).sum();
    for (p, density) in belief.iter_mut().zip(densities) {
        *p = (1.0 - DRIFT) * *p * density / total + DRIFT / LEVELS as f64;
    }
}

/// Student's t with two degrees of freedom, up to a constant: tails as heavy as real timings'.
fn student(z: f64) -> f64 {
    let base = 1.0 + z * z / 2.0;
    1.0 / (base * base.sqrt())
}

/// The probability of one pair's result when both sides fail at `rate`, and one more often.
fn pass_fail(value: f64, effect: f64, rate: f64) -> f64 {
    let failing = |extra: f64| (rate + extra.max(0.0) / LN_2).min(0.995);
    let (candidate, baseline) = (failing(effect), failing(-effect));
    let (worse, better) = (candidate * (1.0 - baseline), baseline * (1.0 - candidate));
    if value > 0.0 {
        worse
    } else if value < 0.0 {
        better
    } else {
        1.0 - worse - better
    }
}
