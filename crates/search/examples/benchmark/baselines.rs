//! The usual ways to bisect a slowdown, on one core that replays the same noise.

use crate::CANDIDATES;
use perfsect_testing::noise::uniform;

use crate::farm::Farm;
use crate::ranks::{mean, quantile};
use crate::shipped::pick;
use crate::tally::Trial;

/// Runs or pairs behind each decision.
const REPEATS: usize = 10;

pub struct Machine {
    trace: &'static [f64],
    seed: u64,
    start: usize,
    culprit: usize,
    ratio: f64,
    pub runs: u64,
}

impl Machine {
    pub fn new(farm: &Farm, ratio: f64) -> Self {
        let (trace, seed, [culprit]) = (farm.trace, farm.settings.seed, pick(farm, CANDIDATES));
        let start = (uniform((seed, "start")) * trace.len() as f64) as usize;
        Self { trace, seed, start, culprit, ratio, runs: 0 }
    }

    fn run(&mut self, position: usize) -> f64 {
        self.runs += 1;
        let noise = self.trace[(self.start + self.runs as usize) % self.trace.len()].exp();
        if position > self.culprit { noise * self.ratio } else { noise }
    }

    /// The times of consecutive runs.
    pub fn times(&mut self, position: usize, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.run(position)).collect()
    }

    /// The two times of each pair, which a coin orders.
    pub fn pairs(&mut self, good: usize, bad: usize, count: usize) -> Vec<(f64, f64)> {
        let pair = |_| {
            if uniform((self.seed, self.runs)) < 0.5 {
                (self.run(good), self.run(bad))
            } else {
                let bad = self.run(bad);
                (self.run(good), bad)
            }
        };
        (0..count).map(pair).collect()
    }

    pub fn score(&self, named: &[usize]) -> Trial {
        let truth: &[usize] = if self.ratio > 1.0 { &[self.culprit] } else { &[] };
        let wrong = named.iter().any(|change| !truth.contains(change));
        Trial { right: named == truth, wrong, runs: self.runs, ..Trial::default() }
    }
}

/// A commit is bad if its mean time is over the midpoint of the ends'.
pub fn git_bisect(mut machine: Machine) -> Trial {
    let mut time = |position| mean(&machine.times(position, REPEATS));
    let threshold = time(0).midpoint(time(CANDIDATES));
    let culprit = first_bad(|position| time(position) > threshold);
    machine.score(&[culprit])
}

/// A prefix of the objects is bad if its median ratio over good passes a fixed threshold. It is
/// granted the best one, half of the true slowdown, or 1% where there is none.
pub fn prefixes(mut machine: Machine) -> Trial {
    let threshold = if machine.ratio > 1.0 { machine.ratio.sqrt() } else { 1.01 };
    let mut is_bad = |position| {
        let pairs = machine.pairs(0, position, REPEATS);
        quantile(&Vec::from_iter(pairs.iter().map(|(good, bad)| bad / good)), 0.5) > threshold
    };
    let culprit = is_bad(CANDIDATES).then(|| first_bad(is_bad));
    machine.score(culprit.as_slice())
}

fn first_bad(mut is_bad: impl FnMut(usize) -> bool) -> usize {
    let (mut good, mut bad) = (0, CANDIDATES);
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        *(if is_bad(middle) { &mut bad } else { &mut good }) = middle;
    }
    good
}
