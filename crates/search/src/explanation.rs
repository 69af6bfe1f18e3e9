//! One account of how a half compares with its complement: some change has an effect of this
//! size, and all else is noise.
//!
//! Other culprits land on either side at random, so they count as noise too.

use crate::Noise;
use crate::scales::{PerScale, Scales, dot};

/// The chance that a sample points the wrong way for no reason. It bounds what one can prove.
const FLUKE: f64 = 0.01;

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
    scales: Scales,
}

impl Explanation {
    /// `gap` is the slowdown being searched for, which sets the range of noise worth telling apart.
    pub(crate) fn new(noise: Noise, gap: f64, effect: f64, ties: f64) -> Self {
        Self { effect, ties, scales: Scales::new(noise, 0.12 * gap, gap) }
    }

    /// Weighs a sample, then learns the noise from it. `in_candidate` is the probability, before
    /// the sample, that the change was on that side.
    pub(crate) fn observe(&mut self, worker: u64, value: f64, in_candidate: f64) -> Likelihood {
        let [ahead, behind, tied] =
            [self.effect, -self.effect, 0.0].map(|mean| self.scales.densities(value, mean, 0.0));
        let densities = |right: &PerScale, wrong: &PerScale| -> PerScale {
            std::array::from_fn(|i| {
                let showing = (1.0 - FLUKE) * right[i] + FLUKE * wrong[i];
                (1.0 - self.ties) * showing + self.ties * tied[i]
            })
        };
        let (candidate, baseline) = (densities(&ahead, &behind), densities(&behind, &ahead));
        let expected = self.scales.expected(worker);
        let either = std::array::from_fn(|i| {
            in_candidate * candidate[i] + (1.0 - in_candidate) * baseline[i]
        });
        self.scales.learn(worker, &either);
        Likelihood { candidate: dot(&expected, &candidate), baseline: dot(&expected, &baseline) }
    }
}
