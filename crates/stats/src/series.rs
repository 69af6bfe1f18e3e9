//! The samples of one comparison, in order of arrival, and what they prove.

use std::collections::{BTreeMap, VecDeque};
use std::f64::consts::LN_2;

use perfsect_model::finding::Estimate;

use crate::betting::{self, Bet, Direction};
use crate::estimate::trimmed_mean;
use crate::noise::Noise;

/// Noise comes in spells, so a worker is judged by this many of its latest samples.
const MEMORY: usize = 16;

/// Each of those counts this much of the one after it.
const FADING: f64 = 0.8;

/// This part of the pooled scale is added to each deviation, since a sample may hit the median.
const MIN_DEVIATION: f64 = 0.1;

/// An interval reaches about this many standard errors each way when its test has just ended.
const REACH: f64 = 5.0;

/// Bounds on a log ratio that hold whenever they are looked at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// Its estimate, with the standard error that its width suggests.
    pub fn rough(self) -> Estimate {
        Estimate { value: self.estimate, error: (self.high - self.low) / (2.0 * REACH) }
    }
}

/// Independent samples of one log ratio. Each query takes time linear in their number.
#[derive(Clone, Debug)]
pub struct Series {
    noise: Noise,
    bets: Vec<Bet>,
    sorted: Vec<f64>,
    latest: BTreeMap<u64, VecDeque<f64>>,
    estimate: Option<Estimate>,
}

impl Series {
    pub fn new(noise: Noise) -> Self {
        Self {
            noise,
            bets: Vec::new(),
            sorted: Vec::new(),
            latest: BTreeMap::new(),
            estimate: None,
        }
    }

    /// Adds a finite sample that `worker` measured.
    pub fn push(&mut self, worker: u64, value: f64) {
        let (scale, trust) = self.expected_noise(worker);
        self.bets.push(Bet::new(value, scale, trust));
        self.sorted.insert(self.sorted.partition_point(|&x| x < value), value);
        let latest = self.latest.entry(worker).or_default();
        latest.push_front(value);
        latest.truncate(MEMORY);
        self.estimate = Some(trimmed_mean(self.noise, &self.sorted));
    }

    pub fn len(&self) -> usize {
        self.bets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bets.is_empty()
    }

    /// Its error is infinite while one noisy sample is all there is.
    pub fn estimate(&self) -> Option<Estimate> {
        self.estimate
    }

    /// How far each worker's latest samples are from the estimate, oldest first.
    pub fn deviations(&self) -> Vec<(u64, f64)> {
        let centre = self.estimate.map_or(0.0, |estimate| estimate.value);
        let latest = self.latest.iter();
        latest.flat_map(|(id, own)| own.iter().rev().map(move |x| (*id, x - centre))).collect()
    }

    /// Whether the truth is proven to be above `threshold`. If it is not above, the chance that
    /// this ever says so is at most `alpha`.
    pub fn is_above(&self, threshold: f64, alpha: f64) -> bool {
        self.proves(Direction::Above, threshold, alpha)
    }

    /// The mirror image of [`Series::is_above`].
    pub fn is_below(&self, threshold: f64, alpha: f64) -> bool {
        self.proves(Direction::Below, threshold, alpha)
    }

    /// The values that neither test rules out, so *each end* is wrong with probability at most
    /// `alpha`. `None` while there are too few samples to rule out anything.
    pub fn interval(&self, alpha: f64) -> Option<Interval> {
        let estimate = self.estimate?.value;
        let low = self.bound(Direction::Above, estimate, alpha)?;
        let high = self.bound(Direction::Below, estimate, alpha)?;
        Some(Interval { estimate, low, high })
    }

    fn proves(&self, side: Direction, threshold: f64, alpha: f64) -> bool {
        // Asking the estimate first keeps it inside the interval, and saves most of the work.
        self.estimate.is_some_and(|estimate| side.sign() * (estimate.value - threshold) > 0.0)
            && match self.noise {
                Noise::Exact => true,
                Noise::Continuous => betting::on_centre(&self.bets, side, threshold) * alpha >= 1.0,
                Noise::PassFail => betting::on_mean(&self.bets, side, threshold) * alpha >= 1.0,
            }
    }

    /// The nearest threshold that the truth is proven to be on `side` of. Wealth is monotone in
    /// the threshold, so bisection finds it.
    fn bound(&self, side: Direction, estimate: f64, alpha: f64) -> Option<f64> {
        let range = self.sorted.last()? - self.sorted.first()?;
        let mut proven = match self.noise {
            Noise::Exact => return Some(estimate),
            Noise::Continuous => estimate - side.sign() * (2.0 * range + 1e-12),
            Noise::PassFail => -side.sign() * LN_2,
        };
        if self.noise == Noise::Continuous && !self.proves(side, proven, alpha) {
            return None;
        }
        let mut open = estimate;
        for _ in 0..32 {
            let middle = proven.midpoint(open);
            if self.proves(side, middle, alpha) {
                proven = middle;
            } else {
                open = middle;
            }
        }
        Some(proven)
    }

    /// The median deviation expected of the worker's next sample, and how many times smaller that
    /// is than the pool's.
    fn expected_noise(&self, worker: u64) -> (f64, f64) {
        let count = self.sorted.len();
        if count < 4 {
            return (0.0, 1.0);
        }
        let pooled = (self.sorted[count - 1 - count / 4] - self.sorted[count / 4]) / 2.0;
        let Some(latest) = self.latest.get(&worker).filter(|_| pooled > 0.0) else {
            return (pooled, 1.0);
        };
        let median = self.sorted[count / 2];
        // A geometric mean, which one outlier hardly moves. The pool counts as one fresh sample.
        let (mut weight, mut total, mut sum) = (1.0, 1.0, 0.0);
        for value in latest {
            sum += weight * ((value - median).abs() / pooled + MIN_DEVIATION).ln();
            total += weight;
            weight *= FADING;
        }
        let trust = (-sum / total).exp().max(1.0 / 32.0);
        (pooled / trust, trust)
    }
}
