//! The least runs that the noise allows, for a search that is told the effect and the distribution
//! of the noise in each stretch of the trace.
//!
//! A pair whose mean is +s or -s carries at most J(s) = E ln(2f(d) / (f(d) + f(d + 2s))) nats about
//! the sign, where f is the density of the noise d. That is the capacity of the channel, and also
//! the fastest that any test can gather evidence for +s if it assumes only symmetric noise.

use crate::CANDIDATES;
use crate::ranks::{mean, quantile};

/// The runs in a stretch. Its density is fitted to the very pairs that it then scores, which
/// overstates their information and so lowers the bound.
const STRETCH: usize = 500;

/// The kernel's width, in median deviations.
const BANDWIDTH: f64 = 0.25;

/// The ends must be proven further apart than this: a quarter of the smallest effect.
const TINY: f64 = 0.0025;

/// The chance of a wrong culprit that is allowed.
const WRONG: f64 = 0.01;

pub struct Least {
    pub locate: f64,
    /// With the comparison of the ends, and confirmation on fresh pairs.
    pub all: f64,
}

pub struct Bounds {
    pub history: Least,
    pub subsets: Least,
}

impl Bounds {
    pub fn new(trace: &[f64], effect: f64, alpha: f64) -> Self {
        let [half, ends, whole] = [effect / 2.0, effect - TINY, effect].map(|s| rates(trace, s));
        // Fano's inequality.
        let identity =
            (1.0 - WRONG) * ((CANDIDATES as f64).ln() + (1.0 - WRONG).ln()) + WRONG * WRONG.ln();
        let (ends, way) = (runs(&ends, (2.0 / alpha).ln()), runs(&whole, -alpha.ln()));
        // A prefix differs from good by 0 or the effect, and a half from its complement by ± it.
        let least = |locate, ways: f64| Least { locate, all: ends + locate + ways * way };
        Self {
            history: least(runs(&half, identity), 1.0),
            subsets: least(runs(&whole, identity), 2.0),
        }
    }
}

/// J(`shift`) for each stretch.
fn rates(trace: &[f64], shift: f64) -> Vec<f64> {
    let rate = |stretch: &[f64]| {
        let noise: Vec<f64> = stretch.windows(2).flat_map(|w| [w[1] - w[0], w[0] - w[1]]).collect();
        let width = BANDWIDTH * quantile(&noise, 0.75);
        let density =
            |x: f64| noise.iter().map(|d| (-((x - d) / width).powi(2) / 2.0).exp()).sum::<f64>();
        let nats = |&d: &f64| (2.0 / (1.0 + density(d + 2.0 * shift) / density(d))).ln();
        mean(&Vec::from_iter(noise.iter().map(nats)))
    };
    trace.chunks(STRETCH).map(rate).collect()
}

/// The runs that gather `nats`, averaged over every start in the trace.
fn runs(rates: &[f64], nats: f64) -> f64 {
    let from = |start: usize| {
        let (mut left, mut runs) = (nats, 0);
        loop {
            let rate = rates[(start + runs) / STRETCH % rates.len()];
            if rate >= left {
                return runs as f64 + 2.0 * left / rate;
            }
            (left, runs) = (left - rate, runs + 2);
        }
    };
    mean(&Vec::from_iter((0..rates.len() * STRETCH).map(from)))
}
