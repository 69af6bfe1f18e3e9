//! What an answer will cost in time, against what is left of the budget.

use std::time::Duration;

use perfsect_model::finding::{Stopped, Warning};
use perfsect_search::{Block, Search};

use super::Timing;

/// The budget is checked against the first runs of the ends, and against the first block.
pub const FORECASTS: u32 = 2;

impl Timing<'_> {
    pub(super) fn learn_cost(&self, block: &Block, search: &impl Search) {
        let seconds = (block.build_seconds + block.run_seconds) / block.log_ratios.len() as f64;
        self.pair_seconds.set(Some(seconds));
        self.forecast(search);
    }

    /// Warns early if the budget cannot reach an answer.
    pub(super) fn forecast(&self, search: &impl Search) {
        if self.forecasts.replace(self.forecasts.get().saturating_sub(1)) > 0
            && let Some(seconds) = self.pair_seconds.get()
            && let Some(pairs) = search.progress().pairs_needed
            && let Some(needed) = self.time_for(pairs as f64 * self.depth)
            && needed > self.lab.time_left()
        {
            self.forecasts.set(0);
            let (pair, left) = (Duration::from_secs_f64(seconds), self.lab.time_left());
            self.lab.warn_of_budget(Warning::BudgetTooSmall { pair, needs: needed, left });
        }
    }

    pub(super) fn time_for(&self, pairs: f64) -> Option<Duration> {
        let seconds = pairs * self.pair_seconds.get()? / self.lab.capacity() as f64;
        Duration::try_from_secs_f64(seconds).ok()
    }

    /// Why the latest search is unfinished, if the lab halted, and what going on would cost.
    pub fn why_halted(&self) -> Option<Stopped> {
        let needs = self.pairs_needed.get().and_then(|pairs| self.time_for(pairs as f64));
        Some(Stopped::Halted { halt: self.lab.halt()?, needs })
    }
}
