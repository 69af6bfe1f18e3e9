//! Measures variants of any kind for a search, and shares out the error that `--confidence` allows.

mod checkpoint;
mod comparing;
mod driver;
mod failures;
mod forecast;
mod reasons;

use std::cell::Cell;

pub use comparing::{Compared, Comparing, Slowdown, VANISHED};
pub use driver::Seen;
pub use failures::warn_of_chance;
use forecast::PairPrice;
pub use forecast::Stage;
use perfsect_model::{
    Digest, Sides, Work,
    finding::Doubt,
    spec::{Metric, Spec},
    task::{Layout, Measure, Measured, Program, Setup},
};
use perfsect_search::{FIRST_VERDICT, Layouts, Noise, Request, Settings};

use crate::farm::{
    ends::Tried,
    lab::{Done, Lab, Trouble},
};

/// No comparison is given up before sixteen times this many blocks.
const LEAST_EXPERIENCE: usize = 20;

/// A variant that is ready to run.
pub struct Runnable {
    pub program: Program,
    /// Equal for two variants that need not be timed against each other.
    pub code: Digest,
    pub build_seconds: f64,
}

/// A variant of any kind: a program to run, or the compiles of a build.
pub trait Measurable: Sized {
    /// If not, what its pairs cost says nothing about those of a proof.
    const TAKES_WHOLE_RUNS: bool = true;

    /// Equal for two variants that need not be measured against each other.
    fn identity(&self) -> Digest;

    fn build_seconds(&self) -> f64;

    /// The pairs that `request` asks for, each in an order that follows from `coin`. Only programs
    /// are given a third variant.
    async fn measure(
        pair: Sides<Self>,
        between: Option<Self>,
        timing: &Timing<'_>,
        request: &Request,
        coin: u64,
    ) -> Result<Done<Measured>, Trouble>;
}

impl Measurable for Runnable {
    fn identity(&self) -> Digest {
        self.code
    }

    fn build_seconds(&self) -> f64 {
        self.build_seconds
    }

    async fn measure(
        pair: Sides<Self>,
        between: Option<Self>,
        timing: &Timing<'_>,
        request: &Request,
        coin: u64,
    ) -> Result<Done<Measured>, Trouble> {
        let (setup, programs) = (timing.setup.clone(), pair.map(|variant| variant.program));
        let (layout, pairs) = (Layout(request.layout), request.pairs);
        let between = between.map(|variant| variant.program);
        timing.lab.run_timed(Measure { setup, programs, between, layout, pairs, coin }).await
    }
}

pub struct Timing<'a> {
    pub lab: &'a Lab,
    pub spec: &'a Spec,
    pub setup: Setup,
    pub noise: Noise,
    /// Why the verdict cannot be `no-change`, whatever is measured.
    pub doubt: Option<Doubt>,
    /// How many comparisons' worth of pairs a whole answer takes, at the least.
    depth: f64,
    /// The levels that follow the comparison of the ends, as far as their cost can be foreseen.
    pub ahead: Vec<Stage>,
    /// Whether all files are C, whose functions can be compiled apart.
    pub can_isolate: bool,
    /// What it takes to make a variant.
    pub making: Work,
    /// The number of the latest search.
    search: Cell<u64>,
    /// Of the latest block, or else of the first runs.
    price: Cell<Option<PairPrice>>,
    pairs_needed: Cell<Option<u64>>,
    /// How many the comparison of the ends is expected to take in all.
    pairs_of_ends: Cell<f64>,
    /// How many more times to check the budget.
    budget_checks: Cell<u32>,
    /// The most blocks that a finished search has taken.
    experience: Cell<usize>,
}

/// What depends on a search's answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Stake {
    /// It says whether the ends differ. Nothing is named unless they do, so these searches have
    /// all that `--confidence` allows to themselves.
    Verdict,
    /// It names something, so its error comes out of what `--confidence` allows the whole investigation.
    Claim,
    /// It only decides where to look next.
    Steering,
}

impl<'a> Timing<'a> {
    pub fn new(lab: &'a Lab, spec: &'a Spec, tried: &Tried, depth: f64) -> Self {
        let setup = tried.setup.clone();
        let noise = match setup.benchmark.metric {
            Metric::PassFail => Noise::PassFail,
            _ if tried.exact => Noise::Exact,
            _ => Noise::Continuous,
        };
        let price = tried.pair.map(|pair| PairPrice { running: pair.as_secs_f64(), making: 0.0 });
        Self {
            lab,
            spec,
            setup,
            noise,
            doubt: tried.doubt.clone(),
            depth,
            ahead: Vec::new(),
            can_isolate: false,
            making: Work::Builds,
            search: Cell::default(),
            price: Cell::new(price),
            pairs_needed: Cell::default(),
            pairs_of_ends: Cell::default(),
            budget_checks: Cell::new(forecast::BUDGET_CHECKS),
            experience: Cell::new(LEAST_EXPERIENCE),
        }
    }

    /// After how many blocks to give up looking again for a slowdown that was proven before. One
    /// that shows in just half of the layouts would otherwise take all the budget.
    pub fn patience(&self) -> usize {
        16 * self.experience.get()
    }

    /// Settings for one more search. The kth claim may err with probability α / k(k+1), and those
    /// add up to α however many there are.
    pub fn settings(&self, layouts: Layouts, stake: Stake) -> Settings {
        self.search.set(self.lab.count_search());
        let seed = Digest::of_value(&(self.spec.seed, self.search.get())).seed();
        let part = |k: u32| 1.0 / f64::from(k * (k + 1));
        let alpha = (1.0 - self.spec.confidence)
            * match stake {
                Stake::Verdict => match self.lab.count_verdict() {
                    1 => FIRST_VERDICT,
                    later => (1.0 - FIRST_VERDICT) * part(later - 1),
                },
                Stake::Claim => part(self.lab.count_claim(seed)),
                Stake::Steering => 1.0,
            };
        Settings { min_effect: self.spec.min_effect, alpha, noise: self.noise, layouts, seed }
    }

    /// Above zero, the second variant is worse.
    pub fn log_ratio(&self, pair: &Sides<f64>) -> f64 {
        self.direction() * (pair.bad / pair.good).ln()
    }

    /// A pair that has this log ratio.
    pub fn pair_with(&self, log_ratio: f64) -> Sides<f64> {
        Sides { good: 1.0, bad: (self.direction() * log_ratio).exp() }
    }

    fn direction(&self) -> f64 {
        if self.setup.benchmark.higher_is_better { -1.0 } else { 1.0 }
    }
}
