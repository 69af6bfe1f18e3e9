//! Proves by fresh pairs that suspects add what a survey says, and makes culprits of them.

use futures::{StreamExt, stream};
use perfsect_model::{
    Activity, Sides,
    finding::{Amount, Culprit, Detail, Effect, Intervals, Proof},
};
use perfsect_search::{Interval, Layouts, Noise};
use perfsect_stats::Series;

use super::{fresh_coin, suspects::GrownPart};
use crate::{
    farm::{
        lab::{Done, Trouble},
        timing::{Stake, Timing},
    },
    shared::findings,
};

/// A suspect that is not proven by then is let go.
const MAX_PAIRS: u32 = 60;

/// From this many pairs on, one whose estimate is too low is let go.
const FEWEST_PAIRS: usize = 5;

/// The part of its threshold that a suspect must be proven to add. Between the two, either answer
/// is right.
const PROVEN_PART: f64 = 0.5;

/// What a suspect is proven to add.
#[derive(Clone, Copy)]
pub struct Added {
    /// In the metric's own unit, beyond what is usual.
    pub added: Interval,
    pub amounts: Sides<f64>,
}

/// A proof or None for each suspect. `look` gives the amounts of all of them in one fresh pair.
pub async fn prove(
    timing: &Timing<'_>,
    suspects: &[GrownPart],
    look: impl AsyncFn(u64) -> Result<Done<Vec<Sides<f64>>>, Trouble>,
) -> Result<Vec<Option<Added>>, Trouble> {
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let settings = timing.settings(Layouts::AsBuilt, Stake::Claim);
    let alpha = settings.alpha / suspects.len() as f64;
    let count = if timing.noise == Noise::Exact { 1 } else { MAX_PAIRS };
    let mut looks = stream::iter(0..count)
        .map(|number| look(fresh_coin(settings.seed, number)))
        .buffered(timing.lab.capacity());
    let (mut seen, mut series) = (Vec::new(), vec![Series::new(settings.noise); suspects.len()]);
    let mut proofs = vec![None; suspects.len()];
    let mut open: Vec<usize> = (0..suspects.len()).collect();
    while !open.is_empty() {
        timing.lab.report(Activity::Confirming, Some(open.len()));
        let Some(Done { reply, worker, .. }) = looks.next().await.transpose()? else { break };
        seen.push(reply);
        open.retain(|&index| {
            let (suspect, series) = (&suspects[index], &mut series[index]);
            series.push(worker, suspect.added(seen[seen.len() - 1][index]));
            let least = PROVEN_PART * suspect.threshold;
            let added = series.is_above(least, alpha).then(|| series.interval(alpha)).flatten();
            let amounts = findings::medians(seen.iter().map(|amounts| amounts[index]));
            proofs[index] = added.map(|added| Added { added, amounts });
            let is_low = series.estimate().is_some_and(|estimate| estimate.value <= least);
            added.is_none() && !(is_low && series.len() >= FEWEST_PAIRS)
        });
    }
    Ok(proofs)
}

/// The metric of the two whole builds.
#[derive(Clone, Copy)]
pub struct Whole(pub Sides<f64>);

impl Whole {
    pub fn added(self) -> f64 {
        self.0.bad - self.0.good
    }

    /// Its effects are on the whole build, as for any other metric.
    pub fn culprit(self, detail: impl Into<Detail>, name: String, proof: &Added) -> Culprit {
        let (Sides { good, bad }, Interval { estimate, low, high }) = (self.0, proof.added);
        let effect = |ratio: &dyn Fn(f64) -> f64| Effect {
            ratio: ratio(estimate),
            low: ratio(low),
            high: ratio(high),
        };
        let with = effect(&|added| (good + added) / good);
        let without = effect(&|added| bad / (bad - added).max(good));
        let intervals = Intervals { effect: with, removed: without, layout_range: None };
        let amount = Some(Amount { sides: proof.amounts, added: estimate });
        Culprit {
            amount,
            ..Culprit::new(detail, name, estimate / self.added(), Proof::Proven(intervals))
        }
    }
}
