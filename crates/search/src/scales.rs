//! Learns how loud each worker's noise is, by assumed-density filtering over a grid of scales.

use std::collections::HashMap;
use std::f64::consts::LN_2;

use crate::Noise;

const SCALES: usize = 14;

/// The chances that the noise has moved to a neighbouring scale since the last sample, and further.
const WANDER: f64 = 0.05;
const FLARE: f64 = 0.01;

/// A number for each scale of noise.
pub(crate) type PerScale = [f64; SCALES];

pub(crate) struct Scales {
    noise: Noise,
    /// For pass or fail, the failure rates of the better variant.
    scales: PerScale,
    pooled: PerScale,
    workers: HashMap<u64, (f64, PerScale)>,
}

impl Scales {
    /// Effects come from a grid, so the `finest` scale must cover the distance between two of
    /// them. `gap` is the slowdown being searched for.
    pub(crate) fn new(noise: Noise, finest: f64, gap: f64) -> Self {
        let (lowest, highest) = match noise {
            Noise::PassFail => (0.002, 0.9),
            Noise::Exact | Noise::Continuous => (finest, (8.0 * gap).max(0.3)),
        };
        let factor = |index| (highest / lowest).powf(index as f64 / (SCALES - 1) as f64);
        let scales = std::array::from_fn(|index| lowest * factor(index));
        Self { noise, scales, pooled: [1.0 / SCALES as f64; SCALES], workers: HashMap::new() }
    }

    /// A pair's results are the same whether failures or passes are the rare event. Where the size
    /// of an effect is wanted, and not just its sign, rates over a half only give it a second
    /// reading.
    pub(crate) fn with_rare_failures(mut self) -> Self {
        if self.noise == Noise::PassFail {
            self.scales = self.scales.map(|rate| rate.min(0.5));
        }
        self
    }

    /// The density of `value` about `effect` at each scale, none taken to be under `blur`.
    pub(crate) fn densities(&self, value: f64, effect: f64, blur: f64) -> PerScale {
        match self.noise {
            Noise::PassFail => self.scales.map(|rate| pass_fail(value, effect, rate)),
            Noise::Exact | Noise::Continuous => {
                self.scales.map(|scale| student(value - effect, scale.max(blur)))
            }
        }
    }

    /// The probability of each scale for the worker's next sample.
    pub(crate) fn expected(&self, worker: u64) -> PerScale {
        let Some((seen, own)) = self.workers.get(&worker) else { return self.pooled };
        let trust = seen / (seen + 3.0);
        std::array::from_fn(|i| trust * own[i] + (1.0 - trust) * self.pooled[i])
    }

    /// Takes the density of the worker's latest sample at each scale.
    pub(crate) fn learn(&mut self, worker: u64, densities: &PerScale) {
        let (seen, own) = self.workers.entry(worker).or_insert((0.0, self.pooled));
        *seen += 1.0;
        for belief in [own, &mut self.pooled] {
            let total = dot(belief, densities);
            *belief = drifted(std::array::from_fn(|i| belief[i] * densities[i] / total));
        }
    }
}

/// The belief one sample later. Noise may flare up at once but is only trusted to die down by
/// degrees: if a quiet scale were always possible, every sample would favour the nearest effect.
fn drifted(belief: PerScale) -> PerScale {
    let mut drifted = belief.map(|p| (1.0 - WANDER - FLARE) * p);
    for (scale, p) in belief.into_iter().enumerate() {
        drifted[scale.saturating_sub(1)] += WANDER / 2.0 * p;
        drifted[(scale + 1).min(SCALES - 1)] += WANDER / 2.0 * p;
        let reach = &mut drifted[scale.saturating_sub(2)..];
        let part = FLARE * p / reach.len() as f64;
        reach.iter_mut().for_each(|p| *p += part);
    }
    drifted
}

pub(crate) fn dot<const N: usize>(a: &[f64; N], b: &[f64; N]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Student's t with two degrees of freedom, up to a constant: tails as heavy as real timings'.
fn student(distance: f64, scale: f64) -> f64 {
    let base = scale * scale + distance * distance / 2.0;
    scale * scale / (base * base.sqrt())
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
