//! Schedules for two variants of a function that take turns in one run, and what their times show.
//!
//! A turn lasts from one call to a later one, so it includes the callees and all else that the program
//! does meanwhile. Two turns in a row are a pair. They meet the same noise, and all code but the
//! function is the very same. This steers a search and proves nothing.

use perfsect_model::{
    Side, Sides,
    finding::Estimate,
    task::{Schedule, Turn},
};
use perfsect_stats::{Noise, centre, median};

use crate::random::Random;

/// The early part of a run is about a fifth of a second long, from the first call on.
const EARLY_TICKS: u64 = 500_000_000;

/// A round has a turn for each copy.
const ROUND: u64 = 2 * Turn::QUARTERS as u64;
const FEWEST_ROUNDS: u64 = 3;
const MOST_ROUNDS: u64 = 64;

/// Calls are counted in turns that grow by this factor, which reaches 10^12 calls.
const GROWTH: f64 = 1.05;
const COUNTING_TURNS: i32 = 512;

/// Turns must show this part of the slowdown of whole runs. They usually show more, because they leave
/// out the phases of a run that do not call the function.
const LEAST_GAP: f64 = 0.5;

/// Samples whose median deviation is this part of the gap are as clear as screening needs.
const CLEAR: f64 = 0.2;

/// The part of a run in which the variants take turns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    Early,
    Whole,
}

/// Whether each run is repeated with the variants exchanged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Design {
    Single,
    /// This cancels the differences between calls, in a program that makes the same calls each time.
    Crossover,
}

/// How many calls a window has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counted {
    /// None if they are too few to share out.
    pub calls: Option<u64>,
    /// Whether the program had more.
    pub was_cut_short: bool,
}

impl Window {
    /// A schedule that counts the calls.
    pub fn counting(self) -> Schedule {
        let turn =
            |number| Turn { side: Side::Good, quarter: 0, calls: GROWTH.powi(number) as u64 };
        let limit = (self == Self::Early).then_some(EARLY_TICKS);
        Schedule { turns: (0..COUNTING_TURNS).map(turn).collect(), limit }
    }

    /// From how long each turn of that schedule took.
    pub fn count(self, ticks: &[u64]) -> Counted {
        let Schedule { turns, limit } = self.counting();
        let calls: u64 = turns.iter().take(ticks.len()).map(|turn| turn.calls).sum();
        let was_cut_short = limit.is_some_and(|limit| ticks.iter().sum::<u64>() > limit);
        // Long calls make for a longer window.
        let calls = if was_cut_short { calls.max(FEWEST_ROUNDS * ROUND) } else { calls };
        Counted { calls: (calls >= FEWEST_ROUNDS * ROUND).then_some(calls), was_cut_short }
    }
}

/// How a block shares out the first calls of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TurnPlan {
    pub calls: u64,
    pub design: Design,
}

impl TurnPlan {
    /// One for each run of a block. A seeded coin says who goes first in each pair.
    pub fn schedules(&self, seed: u64) -> Vec<Schedule> {
        let calls = self.calls.div_ceil(MOST_ROUNDS * ROUND).max(1);
        let pairs = (self.calls / calls / ROUND) as usize * Turn::QUARTERS;
        let mut coin = Random::new(seed);
        let firsts = Vec::from_iter((0..pairs).map(|_| Side::BOTH[(coin.next() % 2) as usize]));
        let schedule = |order: fn(Side) -> [Side; 2]| {
            let pair = |(number, first): (usize, &Side)| {
                order(*first).map(|side| Turn { side, quarter: number % Turn::QUARTERS, calls })
            };
            Schedule { turns: firsts.iter().enumerate().flat_map(pair).collect(), limit: None }
        };
        let mut schedules = vec![schedule(|first| [first, first.other()])];
        if self.design == Design::Crossover {
            schedules.push(schedule(|first| [first.other(), first]));
        }
        schedules
    }
}

/// The log ratio of the bad variant to the good one in each quarter of a cache line, from a block's
/// schedules and the times of their turns. None if a run ended before half of its turns.
pub fn log_ratios(schedules: &[Schedule], ticks: &[Vec<u64>]) -> Option<Vec<f64>> {
    let taken = ticks.iter().map(Vec::len).min()?.min(schedules[0].turns.len());
    let log_ratio = |first: usize| {
        let of_run = |(schedule, ticks): (&Schedule, &Vec<u64>)| {
            let of = |side| ticks[first + usize::from(schedule.turns[first].side != side)].max(1);
            let Sides { good, bad } = Sides::from_fn(of);
            (bad as f64 / good as f64).ln()
        };
        schedules.iter().zip(ticks).map(of_run).sum::<f64>() / schedules.len() as f64
    };
    let of_quarter = |quarter: usize| {
        let pairs = (quarter..taken / 2).step_by(Turn::QUARTERS);
        centre(Noise::Continuous, &Vec::from_iter(pairs.map(|pair| log_ratio(2 * pair))))
    };
    let quarters = (0..Turn::QUARTERS).map(of_quarter).collect::<Option<_>>();
    quarters.filter(|_| 2 * taken >= schedules[0].turns.len())
}

/// What some blocks of a plan showed of the two sides' own variants.
#[derive(Clone, Debug)]
pub struct Trial {
    pub plan: TurnPlan,
    pub gap: Estimate,
    /// Of each sample from the gap, with its worker.
    pub deviations: Vec<(u64, f64)>,
}

impl Trial {
    /// Each sample is a log ratio, with its worker.
    pub fn new(plan: TurnPlan, samples: &[(u64, f64)]) -> Option<Self> {
        let value = centre(Noise::Continuous, &Vec::from_iter(samples.iter().map(|s| s.1)))?;
        let deviations = Vec::from_iter(samples.iter().map(|(worker, x)| (*worker, x - value)));
        // A median deviation is two thirds of a standard one.
        let error = 1.5 * median_deviation(&deviations) / (samples.len() as f64).sqrt();
        Some(Self { plan, gap: Estimate { value, error }, deviations })
    }

    /// The median deviation as a part of the gap.
    pub fn noise(&self) -> f64 {
        median_deviation(&self.deviations) / self.gap.value.max(f64::MIN_POSITIVE)
    }

    /// Whether a second run for each block would be wasted.
    pub fn is_clear(&self) -> bool {
        self.noise() <= CLEAR
    }

    /// Whether turns show the slowdown that whole runs have, and about as clearly as those do.
    pub fn can_steer(&self, whole_gap: f64, whole_deviations: &[(u64, f64)]) -> bool {
        let Estimate { value, error } = self.gap;
        // A block has four samples for the price of at most one pair.
        let is_clearer = self.noise() <= 2.0 * median_deviation(whole_deviations) / whole_gap;
        value >= LEAST_GAP * whole_gap && value > 3.0 * error && (self.is_clear() || is_clearer)
    }
}

pub(crate) fn median_deviation(deviations: &[(u64, f64)]) -> f64 {
    median(deviations.iter().map(|(_, deviation)| deviation.abs())).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use perfsect_testing::noise::uniform;

    use super::*;

    /// The estimates for a variant that is 10% slower, where `work` gives what each turn has to do.
    fn errors(design: Design, work: impl Fn(usize, usize) -> f64) -> f64 {
        let schedules = TurnPlan { calls: 10_000, design }.schedules(1);
        let run = |(run, schedule): (usize, &Schedule)| {
            let slowness = |turn: &Turn| if turn.side == Side::Bad { 1.1 } else { 1.0 };
            let turns = schedule.turns.iter().enumerate();
            turns.map(|(at, turn)| (1e6 * work(run, at) * slowness(turn)) as u64).collect()
        };
        let ticks = Vec::from_iter(schedules.iter().enumerate().map(run));
        let ratios = log_ratios(&schedules, &ticks).unwrap();
        ratios.iter().map(|ratio| (ratio - 1.1f64.ln()).abs()).fold(0.0, f64::max)
    }

    #[test]
    fn drift_and_stalls_cancel_and_a_crossover_also_cancels_unequal_calls() {
        let machine = |run: usize, at: usize| {
            let stall = if uniform((run, at)) < 0.05 { 20.0 } else { 1.0 };
            stall * if (at / 100 + run).is_multiple_of(2) { 1.0 } else { 1.7 }
        };
        assert!(errors(Design::Single, machine) < 0.001);
        let unequal = |run, at| machine(run, at) * (4.0 * uniform(at)).exp();
        assert!(
            errors(Design::Single, unequal) > 0.1 && errors(Design::Crossover, unequal) < 0.001
        );
    }

    #[test]
    fn a_function_that_is_called_once_or_a_run_that_ends_early_gives_nothing() {
        assert_eq!(Window::Early.count(&[]), Counted { calls: None, was_cut_short: false });
        let long_calls = Window::Early.count(&[EARLY_TICKS / 2 + 1; 2]);
        assert_eq!(long_calls, Counted { calls: Some(24), was_cut_short: true });
        let schedules = TurnPlan { calls: 80, design: Design::Single }.schedules(1);
        assert_eq!(log_ratios(&schedules, &[vec![5; 39]]), None);
        assert_eq!(log_ratios(&schedules, &[vec![5; 40]]), Some(vec![0.0; 4]));
    }
}
