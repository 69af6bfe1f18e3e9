//! Times two variants of a function by letting them take turns within one run, which ends early.
//!
//! That costs only the part of a run before the function's first calls, and sees a small slowdown of
//! the program as a large one of the function. It is used only where it shows the slowdown that whole
//! runs have proven, and it only steers.

use futures::future;
use perfsect_model::{
    Digest, Sides,
    spec::Metric,
    task::{Breakage, Interleave, Layout, Measured, Schedule, Sharing, Spread, TakeTurns},
};
use perfsect_search::{
    Layouts, Noise, Request,
    turns::{Design, Trial, TurnPlan, Window, log_ratios},
};

use super::{bench::Bench, screener::CodeVariant};
use crate::farm::{
    lab::{Done, Trouble},
    linking::UnitId,
    timing::{Measurable, Timing},
};

/// A plan is tried in so many blocks.
const TRIAL_BLOCKS: u64 = 2;

/// A function whose variants can take turns.
#[derive(Clone)]
pub struct Turns<'a> {
    pub bench: &'a Bench<'a>,
    pub unit: UnitId,
    /// The symbol through which all calls come.
    pub entry: &'a str,
    /// The other functions that may differ between variants.
    pub helpers: &'a [String],
}

/// One of the two variants of a block.
pub struct Contender<'c> {
    pub turns: &'c Turns<'c>,
    pub plan: TurnPlan,
    pub variant: &'c CodeVariant,
}

impl Turns<'_> {
    /// The cheapest plan that shows what whole runs do. `gap` is their log ratio of `ends`.
    pub async fn plan(&self, ends: Sides<&CodeVariant>, gap: f64) -> Option<Trial> {
        for window in [Window::Early, Window::Whole].into_iter().filter(|_| self.is_possible()) {
            let counting = self.run(ends, Layout::AS_BUILT, vec![window.counting()]).await.ok()?;
            let counted = window.count(counting.reply.first()?);
            let trial =
                async |design| self.trial(ends, TurnPlan { calls: counted.calls?, design }).await;
            let mut best = trial(Design::Single).await;
            if let Some(single) = best.as_ref().filter(|single| !single.is_clear()) {
                let crossover = trial(Design::Crossover).await;
                best = crossover.filter(|crossover| crossover.noise() < single.noise()).or(best);
            }
            best = best.filter(|best| best.can_steer(gap, &self.bench.deviations));
            if best.is_some() || !counted.was_cut_short {
                return best;
            }
        }
        None
    }

    /// Threads would share their turns, and a run that ends early cannot clean up outside its sandbox.
    fn is_possible(&self) -> bool {
        let Bench { timing: Timing { setup, noise, .. }, layouts, .. } = self.bench;
        matches!(setup.benchmark.metric, Metric::Wall | Metric::Cpu | Metric::Output(_))
            && (*noise, *layouts) == (Noise::Continuous, Layouts::Varied)
            && (setup.benchmark.cores, setup.spread) == (Some(1), Spread::Nowhere)
            && setup.sharing == Sharing::Nothing
    }

    async fn trial(&self, ends: Sides<&CodeVariant>, plan: TurnPlan) -> Option<Trial> {
        let block = async |number| {
            let seed = Digest::of_value(&(self.bench.timing.spec.seed, "turns", number)).seed();
            let Done { reply, worker, .. } = self.block(ends, plan, Layout(seed), seed).await?;
            Ok::<_, Trouble>(Vec::from_iter(reply.into_iter().map(|ratio| (worker, ratio))))
        };
        Trial::new(plan, &future::try_join_all((0..TRIAL_BLOCKS).map(block)).await.ok()?.concat())
    }

    /// A log ratio for each quarter of a cache line.
    async fn block(
        &self,
        pair: Sides<&CodeVariant>,
        plan: TurnPlan,
        layout: Layout,
        coin: u64,
    ) -> Result<Done<Vec<f64>>, Trouble> {
        let schedules = plan.schedules(coin);
        let Done { reply, worker, seconds } = self.run(pair, layout, schedules.clone()).await?;
        let ended = || Breakage::unbuildable("the benchmark ended before its last turn".into());
        let reply = log_ratios(&schedules, &reply).ok_or_else(|| Trouble::Broken(ended()))?;
        Ok(Done { reply, worker, seconds })
    }

    async fn run(
        &self,
        pair: Sides<&CodeVariant>,
        layout: Layout,
        schedules: Vec<Schedule>,
    ) -> Result<Done<Vec<Vec<u64>>>, Trouble> {
        let Bench { lab, linker, timing, .. } = self.bench;
        let objects = pair.map(|variant| variant.program.objects[&self.unit]);
        let (entry, helpers) = (self.entry.to_owned(), self.helpers.to_vec());
        let object = lab.run(Interleave { objects, entry, helpers }).await?;
        let program = linker.link(&pair.good.program.with([(self.unit, object)]), layout).await?;
        let task = TakeTurns { setup: timing.setup.clone(), program: program.program, schedules };
        lab.run_timed(task).await
    }
}

impl Measurable for Contender<'_> {
    const TAKES_WHOLE_RUNS: bool = false;

    fn identity(&self) -> Digest {
        self.variant.code
    }

    fn build_seconds(&self) -> f64 {
        0.0
    }

    async fn measure(
        pair: Sides<Self>,
        _: Option<Self>,
        timing: &Timing<'_>,
        request: &Request,
        coin: u64,
    ) -> Result<Done<Measured>, Trouble> {
        let (&Self { turns, plan, .. }, layout) = (&pair.good, Layout(request.layout));
        let Done { reply, worker, seconds } =
            turns.block(pair.as_ref().map(|own| own.variant), plan, layout, coin).await?;
        let reply = reply.into_iter().map(|ratio| timing.pair_with(ratio)).collect();
        Ok(Done { reply, worker, seconds })
    }
}
