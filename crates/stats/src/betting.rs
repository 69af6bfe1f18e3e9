//! Testing by betting. Gamblers stake a fraction of their wealth on each sample falling beyond a
//! threshold. If the true centre is not beyond it, no bet is favourable, and by Ville's
//! inequality their joint wealth ever reaches 1/α with probability at most α.
//!
//! See Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting" (2024).
//! For timings the payoff is an odd, bounded function of the distance from the threshold, which is
//! a fair bet on any symmetric noise, however heavy its tails.

use std::f64::consts::LN_2;

const GAMBLERS: usize = 12;

/// The best stake depends on the effect, which is unknown, so there is a gambler for each size.
const STAKES: [f64; GAMBLERS] =
    [1.0, 0.93, 0.75, 0.5, 0.3, 0.17, 0.09, 0.045, 0.02, 0.008, 0.003, 0.001];

/// Their starting wealth, which sums to one. The bold get most, because a short test feels the
/// cost of sharing and a long one does not.
const PURSES: [f64; GAMBLERS] =
    [0.24, 0.18, 0.16, 0.15, 0.12, 0.07, 0.04, 0.02, 0.01, 0.005, 0.003, 0.002];

/// The boldest graded payoff is whole at about this many median deviations from the threshold.
const WIDTH: f64 = 1.3;

/// This many bets cannot overflow a product.
const CHUNK: usize = 256;

/// The side of a threshold that is bet on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Direction {
    Above,
    Below,
}

impl Direction {
    pub(crate) fn sign(self) -> f64 {
        match self {
            Direction::Above => 1.0,
            Direction::Below => -1.0,
        }
    }
}

/// A sample with the terms of the bets on it, which must be fixed without seeing it.
#[derive(Clone, Debug)]
pub(crate) struct Bet {
    pub(crate) value: f64,
    stakes: [f64; GAMBLERS],
    /// A payoff grows with the distance from the threshold at this slope, up to the whole stake.
    slopes: [f64; GAMBLERS],
}

impl Bet {
    /// `scale` is the noise expected of this sample, and `trust` how much quieter than usual that
    /// is. Timid gamblers look for small effects, where with heavy tails the sign says most. The
    /// boldest uses the sign alone too, which gives the earliest possible verdict.
    pub(crate) fn new(value: f64, scale: f64, trust: f64) -> Self {
        let stakes = STAKES.map(|stake| stake * trust / (1.0 - stake + stake * trust));
        let widths =
            STAKES.map(|stake| if stake < 1.0 { WIDTH * stake.sqrt() * scale } else { 0.0 });
        Self { value, stakes, slopes: widths.map(|width| 1.0 / width.max(1e-15)) }
    }
}

/// How many samples a proof at `alpha` takes if every bet is won in full.
pub fn fewest_samples(alpha: f64) -> usize {
    let wealth = |samples: i32| -> f64 {
        STAKES.iter().zip(PURSES).map(|(stake, purse)| purse * (1.0 + stake).powi(samples)).sum()
    };
    (1..).take_while(|samples| wealth(*samples) * alpha < 1.0).count() + 1
}

/// The wealth from betting that symmetric samples are centred on `side` of `threshold`.
pub(crate) fn on_centre(bets: &[Bet], side: Direction, threshold: f64) -> f64 {
    wealth(bets, |bet| {
        let distance = side.sign() * (bet.value - threshold);
        std::array::from_fn(|i| bet.stakes[i] * (distance * bet.slopes[i]).clamp(-1.0, 1.0))
    })
}

/// The wealth from betting that samples within ±ln 2 have their mean on `side` of `threshold`.
pub(crate) fn on_mean(bets: &[Bet], side: Direction, threshold: f64) -> f64 {
    let worst_loss = LN_2 + side.sign() * threshold;
    if worst_loss <= 0.0 {
        return f64::INFINITY;
    }
    wealth(bets, |bet| {
        let payoff = (side.sign() * (bet.value - threshold) / worst_loss).max(-1.0);
        STAKES.map(|stake| stake * payoff.min(8.0))
    })
}

fn wealth(bets: &[Bet], gains: impl Fn(&Bet) -> [f64; GAMBLERS]) -> f64 {
    let mut logs = [0.0; GAMBLERS];
    for chunk in bets.chunks(CHUNK) {
        let mut products = [1.0; GAMBLERS];
        for bet in chunk {
            for (product, gain) in products.iter_mut().zip(gains(bet)) {
                *product *= (1.0 + gain).max(0.0);
            }
        }
        for (log, product) in logs.iter_mut().zip(products) {
            *log += product.ln();
        }
    }
    logs.iter().zip(PURSES).map(|(log, purse)| purse * log.exp()).sum()
}
