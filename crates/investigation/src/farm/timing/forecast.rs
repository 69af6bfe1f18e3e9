//! When each level will be reached and what takes that time, from what tasks have cost so far.

use std::time::Duration;

use perfsect_model::{
    Forecast, Work,
    finding::{Stopped, Warning},
    spec::Level,
};
use perfsect_search::{Block, Phase, Search};

use super::Timing;

/// The budget is checked against the first runs of the ends, and against the first block.
pub const BUDGET_CHECKS: u32 = 2;

/// About what a large function takes to compile apart from its file.
const ISOLATED_SECONDS: f64 = 3.0;

/// What a level usually takes after the one above it.
#[derive(Clone, Copy)]
pub struct Stage {
    pub level: Level,
    /// Each with as many pairs as the ends need.
    pub comparisons: f64,
    /// Of the culprit's file.
    pub compiles: f64,
    /// Of the same, or of the function alone where that is compiled apart from a large file.
    pub variants: f64,
}

/// The seconds that a pair takes.
#[derive(Clone, Copy)]
pub struct PairPrice {
    pub running: f64,
    /// Its share of making the two variants.
    pub making: f64,
}

impl Timing<'_> {
    pub(super) fn learn_cost(&self, block: &Block, search: &impl Search) {
        let pairs = (2 * block.log_ratios.len() + block.between.len()) as f64 / 2.0;
        let (running, making) = (block.run_seconds / pairs, block.build_seconds / pairs);
        self.price.set(Some(PairPrice { running, making }));
        self.check_budget(search);
    }

    /// Tells the lab when the levels are expected, after so many pairs of a search.
    pub(super) fn forecast(&self, pairs_done: usize, search: &impl Search) {
        let (level, cores) = (self.lab.deepest_level(), self.lab.capacity() as f64);
        let Some((PairPrice { running, making }, needed)) =
            self.price.get().zip(self.pairs_needed.get()).filter(|_| pairs_done > 0)
        else {
            return;
        };
        if level.is_none() {
            self.pairs_of_ends.set(pairs_done as f64 + needed as f64);
        }
        // Until a guess is being proven, the pairs of the ends do not count what that will add.
        let is_early = level.is_none() && search.progress().phase == Phase::Comparing;
        let pairs = if is_early {
            self.pairs_of_ends.get() * self.depth - pairs_done as f64
        } else {
            needed as f64
        };
        let (mut pairs, mut compiling, mut levels) = (pairs, 0.0, Vec::new());
        let compile = self.lab.compile_seconds();
        let variant = if self.can_isolate { compile.min(ISOLATED_SECONDS) } else { compile };
        let seconds = |pairs: f64, compiling: f64| {
            [
                (Work::Runs, pairs * running),
                (self.making, pairs * making),
                (Work::Compiles, compiling),
            ]
        };
        for stage in self.ahead.iter().filter(|stage| Some(stage.level) > level) {
            pairs += stage.comparisons * self.pairs_of_ends.get();
            compiling += stage.compiles * compile + stage.variants * variant;
            let total: f64 = seconds(pairs, compiling).iter().map(|(_, seconds)| seconds).sum();
            levels.push((stage.level, self.lab.cost().seconds + total / cores));
        }
        let parts = seconds(pairs, compiling).into_iter();
        let mostly = parts.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(Work::Runs, |(work, _)| work);
        if !levels.is_empty() {
            self.lab.forecast(Forecast { levels, mostly });
        }
    }

    /// Warns early if the budget cannot reach an answer.
    pub(super) fn check_budget(&self, search: &impl Search) {
        if self.budget_checks.replace(self.budget_checks.get().saturating_sub(1)) > 0
            && let Some(PairPrice { running, making }) = self.price.get()
            && let Some(pairs) = search.progress().pairs_needed
            && let Some(needs) = self.time_for(pairs as f64 * self.depth)
            && needs > self.lab.time_left()
        {
            self.budget_checks.set(0);
            let mostly = if making > running { self.making } else { Work::Runs };
            let (pair, left) = (Duration::from_secs_f64(running.max(making)), self.lab.time_left());
            self.lab.warn_of_budget(Warning::BudgetTooSmall { pair, mostly, needs, left });
        }
    }

    pub(super) fn time_for(&self, pairs: f64) -> Option<Duration> {
        let PairPrice { running, making } = self.price.get()?;
        Duration::try_from_secs_f64(pairs * (running + making) / self.lab.capacity() as f64).ok()
    }

    /// Why the latest search is unfinished, if the lab halted, and what going on would cost.
    pub fn why_halted(&self) -> Option<Stopped> {
        let needs = self.pairs_needed.get().and_then(|pairs| self.time_for(pairs as f64));
        Some(Stopped::Halted { halt: self.lab.halt()?, needs })
    }
}
