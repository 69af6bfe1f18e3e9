//! Tries a known cause on another slow benchmark.
//!
//! A quick look comes first, since each proof that fails makes all later ones take more runs.

use perfsect_model::{Side, Sides, history::History, suite::JoinedBy, task::Layout};
use perfsect_search::{Comparison, Interval};

use super::{
    case::Case,
    causes::{KnownCause, Test},
};
use crate::{
    farm::{
        lab::{Trouble, on_both},
        timing::{Compared, Measurable, Seen, Slowdown, Stake, VANISHED},
    },
    history::CommitLevel,
    levels::SuiteLevels,
};

/// A cause with less than this part of a benchmark's slowdown is not proven for it.
const LEAST_SHARE: f64 = 0.25;

/// A control agrees if it is on the expected side of this part of the cause's effect.
const CONTROL: f64 = 0.5;

/// A quick look takes at most as many blocks as the ends did, or so many if that is more.
const LOOK: usize = 12;

pub enum Outcome {
    Proven(JoinedBy, Slowdown),
    /// Its options were tried, and are not what this benchmark needs.
    Unaffected,
    Unknown,
}

pub async fn of_cause<'a, L: SuiteLevels<'a>>(
    case: &Case<'a, L>,
    cause: &KnownCause,
    history: Option<&History>,
) -> Outcome {
    let (ends, mut outcome) = (&case.ends, Outcome::Unknown);
    for test in &cause.tests {
        let (joins_by, proven) = match test {
            Test::Commit(states) => {
                let Some(history) = history else { continue };
                let level = CommitLevel { ends, bisect: &case.member.asked, history };
                let Ok(built) = level.build(states).await else { continue };
                let build = async |side, layout| ends.variant_of(&built[side], layout, 0.0).await;
                (JoinedBy::SameCommit, prove(case, &build, async |_| true).await)
            }
            Test::Code { proof, control, function } => {
                let Some(pair) = ends.import(proof, function.as_deref()).await else { continue };
                let agrees = async |effect| {
                    let Some(control) = control else { return true };
                    let Some(pair) = ends.import(control, None).await else { return false };
                    look(case, &maker(ends, &pair), CONTROL * effect).await.is_some()
                };
                (JoinedBy::SameCode, prove(case, &maker(ends, &pair), agrees).await)
            }
            Test::Flags { side, flags, joins_by } => {
                let Some(pair) = with_and_without(ends, *side, *side, flags).await else {
                    continue;
                };
                // A compiler that refuses the options has nothing that they could undo.
                let agrees = async |effect| match with_and_without(ends, side.other(), *side, flags)
                    .await
                {
                    Some(pair) => look(case, &maker(ends, &pair), CONTROL * effect).await.is_none(),
                    None => true,
                };
                outcome = Outcome::Unaffected;
                (*joins_by, prove(case, &maker(ends, &pair), agrees).await)
            }
        };
        if let Some(slowdown) = proven {
            return Outcome::Proven(joins_by, slowdown);
        }
    }
    outcome
}

/// One side with some options and without. The version that is expected to be faster is the good one,
/// if the options act as they do on the side `blamed`.
async fn with_and_without<'a, L: SuiteLevels<'a>>(
    ends: &L,
    side: Side,
    blamed: Side,
    flags: &[String],
) -> Option<Sides<L::Version>> {
    let (with, without) = (ends.with_flags(side, flags).await.ok()?, ends.version(side));
    Some(match blamed {
        Side::Bad => Sides { good: with, bad: without },
        Side::Good => Sides { good: without, bad: with },
    })
}

pub fn maker<'a, 'v, L: SuiteLevels<'a>>(
    ends: &'v L,
    pair: &'v Sides<L::Version>,
) -> impl AsyncFn(Side, Layout) -> Result<L::Variant, Trouble> + use<'a, 'v, L> {
    async move |side, layout| ends.make(&pair[side], layout).await
}

/// False for two variants that have the same code.
pub async fn differ<V: Measurable>(
    build: &impl AsyncFn(Side, Layout) -> Result<V, Trouble>,
) -> Result<bool, Trouble> {
    Ok(on_both(async |side| Ok(build(side, Layout::AS_BUILT).await?.identity())).await?.differ())
}

/// The proof that the bad one of two variants has a good part of the case's slowdown. `agrees` is asked
/// first, with the log ratio that it seems to have.
async fn prove<'a, L: SuiteLevels<'a>>(
    case: &Case<'a, L>,
    build: &impl AsyncFn(Side, Layout) -> Result<L::Variant, Trouble>,
    agrees: impl AsyncFn(f64) -> bool,
) -> Option<Slowdown> {
    let whole = case.slowdown()?.interval.estimate;
    let effect = look(case, build, LEAST_SHARE * whole).await?;
    agrees(effect.min(whole)).await.then_some(())?;
    let estimate = LEAST_SHARE * whole / VANISHED;
    let expected = Interval { estimate, low: estimate, high: estimate };
    match case.ends.timing().compare(case.ends.layouts(), build, expected, Stake::Claim).await {
        Compared::Worse(slowdown) => Some(slowdown),
        _ => None,
    }
}

/// The log ratio that two variants seem to have, if that is above the threshold.
async fn look<'a, L: SuiteLevels<'a>>(
    case: &Case<'a, L>,
    build: &impl AsyncFn(Side, Layout) -> Result<L::Variant, Trouble>,
    threshold: f64,
) -> Option<f64> {
    differ(build).await.ok()?.then_some(())?;
    let (mut comparing, most) =
        (case.comparison(1.0 - case.member.spec.confidence), case.compared.seen.blocks);
    let is_enough = |own: &Comparison, seen: &Seen| {
        own.seems_clear_of(threshold) || seen.blocks >= most.max(LOOK)
    };
    comparing.run_until(case.ends.timing(), build, is_enough).await;
    Some(comparing.comparison.effect())
        .filter(|effect| *effect > threshold && !comparing.is_broken())
}
