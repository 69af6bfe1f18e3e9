//! Quick timings of pairs of variants. They steer the search and prove nothing.

use perfsect_model::{Digest, Sides, finding::Estimate, task::Layout};
use perfsect_search::{
    Care, Coverage, Goal, Screened, Screening, Subset,
    turns::{Trial, TurnPlan},
};

use crate::{
    farm::{
        linking::Variant,
        timing::{Seen, Stake},
    },
    program::{
        bench::Bench,
        turns::{Contender, Turns},
    },
};

/// A variant, and the identity of its code.
#[derive(Clone)]
pub struct CodeVariant {
    pub program: Variant,
    pub code: Digest,
}

impl CodeVariant {
    /// With the code of the whole program. None if it does not link.
    pub async fn linked(bench: &Bench<'_>, program: Variant) -> Option<Self> {
        let code = bench.linker.link(&program, Layout::AS_BUILT).await.ok()?.code;
        Some(Self { program, code })
    }
}

/// The variant that should be faster, and the one that should be slower.
pub type Pair<'v> = Sides<&'v CodeVariant>;

/// Every size here is a part of the gap between the two sides.
pub struct Screener<'a> {
    bench: &'a Bench<'a>,
    screening: Screening<Digest>,
    /// None if it times whole runs.
    turns: Option<(Turns<'a>, TurnPlan)>,
}

impl<'a> Screener<'a> {
    /// `gap` is a log ratio.
    pub fn new(bench: &'a Bench<'a>, gap: Estimate) -> Self {
        let settings = bench.timing.settings(bench.layouts, Stake::Steering);
        let screening = Screening::new(settings, Coverage::OneQuarter, gap, &bench.deviations);
        Self { bench, screening, turns: None }
    }

    /// For variants of one function, if their turns show the `gap` that whole runs of `ends` have.
    pub async fn by_turns(turns: Turns<'a>, ends: Pair<'_>, gap: f64) -> Option<Self> {
        let (bench, Trial { plan, gap, deviations }) = (turns.bench, turns.plan(ends, gap).await?);
        let settings = bench.timing.settings(bench.layouts, Stake::Steering);
        let screening = Screening::new(settings, Coverage::AllQuarters, gap, &deviations);
        Some(Self { bench, screening, turns: Some((turns, plan)) })
    }

    pub fn takes_turns(&self) -> bool {
        self.turns.is_some()
    }

    pub fn gap(&self) -> f64 {
        self.screening.gap()
    }

    /// Measures the gap again, and the noise with it, unless both are known well.
    pub async fn calibrate(&self, ends: Pair<'_>) {
        self.time(&[ends], Goal::Gap).await;
        self.screening.calibrate(codes(ends));
    }

    /// Whether each pair differs by more than `part`. None where a variant is broken.
    pub async fn each_exceeds(
        &self,
        pairs: &[Pair<'_>],
        part: f64,
        care: Care,
    ) -> Vec<Option<bool>> {
        self.time(pairs, Goal::Exceeds(part, care)).await;
        pairs.iter().map(|pair| self.screening.exceeds(codes(*pair), part)).collect()
    }

    pub async fn exceeds(&self, pair: Pair<'_>, part: f64, care: Care) -> Option<bool> {
        self.each_exceeds(&[pair], part, care).await[0]
    }

    /// By how much a pair differs.
    pub async fn size(&self, pair: Pair<'_>) -> Option<f64> {
        self.time(&[pair], Goal::Size).await;
        Some(self.estimate(pair)?.value)
    }

    /// The same from the samples that it has had so far.
    pub fn estimate(&self, pair: Pair<'_>) -> Option<Estimate> {
        let Screened::Timed { effect, .. } = self.seen(pair) else { return None };
        Some(effect)
    }

    pub fn seen(&self, pair: Pair<'_>) -> Screened {
        self.screening.seen(codes(pair))
    }

    async fn time(&self, pairs: &[Pair<'_>], goal: Goal) {
        let mut search =
            self.screening.search(pairs.iter().map(|pair| codes(*pair)).collect(), goal);
        let variants = Vec::from_iter(pairs.iter().flat_map(|pair| [pair.good, pair.bad]));
        let variant = |subset: &Subset| variants[subset.iter().next().expect("it holds one")];
        let (Bench { timing, linker, .. }, seen) = (self.bench, &mut Seen::default());
        match &self.turns {
            None => {
                let link = async |subset: &Subset, layout| {
                    linker.link(&variant(subset).program, layout).await
                };
                timing.drive(&mut search, seen, &link, |_, _| false).await;
            }
            Some((turns, plan)) => {
                let enter = async |subset: &Subset, _| {
                    Ok(Contender { turns, plan: *plan, variant: variant(subset) })
                };
                timing.drive(&mut search, seen, &enter, |_, _| false).await;
            }
        }
    }
}

pub fn codes(pair: Pair<'_>) -> [Digest; 2] {
    [pair.good.code, pair.bad.code]
}
