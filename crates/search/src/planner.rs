//! Turns two variants into a request: a new id, a fresh layout, and as many pairs as the costs
//! seen so far make worthwhile.

use crate::random::Random;
use crate::{Block, Layouts, Noise, Request, RequestId, Settings, Subset};

/// Where no build has to be paid off, a block lasts at most about this many seconds.
const BATCH_SECONDS: f64 = 0.5;

const MAX_PAIRS: f64 = 255.0;

/// What counts as one independent sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SampleUnit {
    /// Each block has binaries of its own, with their own bias and their own cost.
    Block,
    Pair,
}

impl SampleUnit {
    /// The unit for two fixed variants that are timed again and again.
    pub(crate) fn of(settings: &Settings) -> Self {
        if settings.layouts == Layouts::Varied { SampleUnit::Block } else { SampleUnit::Pair }
    }
}

pub(crate) struct Planner {
    pub(crate) settings: Settings,
    pub(crate) random: Random,
    issued: u64,
    build_seconds: Option<f64>,
    pair_seconds: Option<f64>,
}

impl Planner {
    /// Searches that share a seed must differ in `stream`, or they would share their layouts.
    pub(crate) fn new(settings: Settings, stream: u64) -> Self {
        let random = Random::new(Random::new(settings.seed).next() ^ Random::new(!stream).next());
        Self { settings, random, issued: 0, build_seconds: None, pair_seconds: None }
    }

    /// `samples` is how many the question has had so far, which tells how hard it is.
    pub(crate) fn request(
        &mut self,
        baseline: Subset,
        candidate: Subset,
        unit: SampleUnit,
        samples: usize,
    ) -> Request {
        self.issued += 1;
        let fixed =
            self.settings.noise == Noise::Exact || self.settings.layouts == Layouts::AsBuilt;
        let layout = if fixed { 0 } else { self.random.next().max(1) };
        let pairs = self.pairs(unit, samples);
        Request { id: RequestId(self.issued), baseline, candidate, between: None, layout, pairs }
    }

    /// Learns the block's costs and returns the log ratios that are numbers. A metric that
    /// reached zero gives an infinite one, which is kept as a very large one.
    pub(crate) fn accept(&mut self, block: &Block) -> Vec<f64> {
        if !block.log_ratios.is_empty() {
            blend(&mut self.pair_seconds, block.run_seconds / block.log_ratios.len() as f64);
            blend(&mut self.build_seconds, block.build_seconds);
        }
        block.log_ratios.iter().filter(|x| !x.is_nan()).map(|x| x.clamp(-50.0, 50.0)).collect()
    }

    pub(crate) fn pairs(&self, unit: SampleUnit, samples: usize) -> u32 {
        let Some(pair_seconds) = self.pair_seconds else { return 1 };
        let patience = samples as f64 / 8.0;
        let pairs = match (self.settings.noise, unit) {
            // A bet on a block's failure rate wins hardly more than a bet on one pair.
            (Noise::Exact, _) | (Noise::PassFail, SampleUnit::Block) => 1.0,
            (_, SampleUnit::Pair) => patience.min(BATCH_SECONDS / pair_seconds),
            // The best size in two-stage sampling grows as the root of the cost ratio (Cochran,
            // "Sampling Techniques", ch. 10). Harder questions get more, until the runs cost as
            // much as the builds.
            (Noise::Continuous, SampleUnit::Block) => {
                let ratio = self.build_seconds.unwrap_or(0.0) / pair_seconds;
                (ratio.sqrt() / 2.0 * patience.max(1.0)).min(ratio)
            }
        };
        // An odd number, because two pairs cannot outvote an outlier.
        (pairs.clamp(1.0, MAX_PAIRS) as u32 - 1) | 1
    }
}

/// A moving average. Zero is a cache hit, which says nothing about the next build.
fn blend(average: &mut Option<f64>, seconds: f64) {
    if seconds > 0.0 && seconds.is_finite() {
        *average = Some(average.map_or(seconds, |old| old + (seconds - old) / 3.0));
    }
}
