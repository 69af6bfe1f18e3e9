//! Tries a known cause on another slow benchmark.
//!
//! A quick look comes first, since each proof that fails makes all later ones take more runs.

use perfsect_model::{Side, Sides, history::History, task::Layout};
use perfsect_search::{Comparison, Interval, Search};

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

/// A cause is tried for this part of what is left of a slowdown, and for this part of the whole. Ruling
/// out less would take more runs than the benchmark's own search, which finds it anyway.
const LEAST_SHARE: (f64, f64) = (0.4, 0.2);

/// Options must be proven for this part of the whole. Any option changes other code too, which can win back
/// a smaller part by luck.
const BY_OPTIONS: f64 = 0.5;

/// A control agrees if it is on the expected side of this part of the cause's effect.
const CONTROL: f64 = 0.5;

/// A pass that the bad compiler misses has less than this part of its effect there, in either direction. If
/// the bad compiler gains by losing it, it runs there and sets off some harm.
const MISSED: f64 = 0.25;

/// A quick look takes at most as many blocks as the ends did, or so many if that is more.
const LOOK: usize = 12;

pub enum Outcome {
    /// By the cause's test at that position.
    Proven {
        test: usize,
        slowdown: Slowdown,
    },
    /// Its options clearly do nothing for this benchmark.
    Unaffected,
    Unknown,
}

/// What a few pairs of two variants show.
enum Look {
    /// This log ratio, which is zero for the same code. It is fairly clear on which side of the threshold
    /// the truth lies.
    Clear(f64),
    /// That is still open, and this is the best guess.
    Unclear(f64),
    Failed,
}

impl Look {
    fn above(&self, threshold: f64) -> Option<f64> {
        let (Self::Clear(effect) | Self::Unclear(effect)) = *self else { return None };
        (effect > threshold).then_some(effect)
    }

    fn is_clearly_below(&self, threshold: f64) -> bool {
        matches!(self, Self::Clear(effect) if *effect <= threshold)
    }
}

pub async fn of_cause<'a, L: SuiteLevels<'a>>(
    case: &Case<'a, L>,
    cause: &KnownCause,
    history: Option<&History>,
) -> Outcome {
    let (ends, mut outcome) = (&case.ends, Outcome::Unknown);
    let Some(whole) = case.slowdown().map(|own| own.interval.estimate) else { return outcome };
    let least = (LEAST_SHARE.0 * case.rest().unwrap_or(whole)).max(LEAST_SHARE.1 * whole);
    for (position, test) in cause.tests.iter().enumerate() {
        let proven = match test {
            Test::Commit(states) => {
                let Some(history) = history else { continue };
                let level = CommitLevel { ends, bisect: &case.member.asked, history };
                let Ok(built) = level.build(states).await else { continue };
                let build = async |side, layout| ends.variant_of(&built[side], layout, 0.0).await;
                let Some(_) = look(case, &build, least).await.above(least) else { continue };
                prove(case, &build, least).await
            }
            Test::Code { proof, control, function, .. } => {
                let Some(pair) = ends.import(proof, function.as_deref()).await else { continue };
                let build = maker(ends, &pair);
                let Some(effect) = look(case, &build, least).await.above(least) else { continue };
                if let Some(control) = control {
                    let Some(pair) = ends.import(control, None).await else { continue };
                    let bound = CONTROL * effect.min(whole);
                    let Some(_) = look(case, &maker(ends, &pair), bound).await.above(bound) else {
                        continue;
                    };
                }
                prove(case, &build, least).await
            }
            Test::Flags { side, flags, .. } => {
                let Ok(pair) = with_and_without(case, *side, *side, flags).await else { continue };
                let (build, least) = (maker(ends, &pair), LEAST_SHARE.0 * whole);
                let seen = look(case, &build, least).await;
                if seen.is_clearly_below(least / 2.0) && case.applied[*side].is_empty() {
                    outcome = Outcome::Unaffected;
                }
                let Some(effect) = seen.above(least) else { continue };
                // A compiler that refuses the options has nothing that they could undo.
                if let Ok(pair) = with_and_without(case, side.other(), *side, flags).await {
                    let [floor, bound] = match side {
                        Side::Bad => [f64::NEG_INFINITY, CONTROL],
                        Side::Good => [-MISSED, MISSED],
                    }
                    .map(|part| part * effect.min(whole));
                    let control = look_at(case, &maker(ends, &pair), &[floor, bound]).await;
                    if !control.is_clearly_below(bound) || control.above(floor).is_none() {
                        continue;
                    }
                }
                let proven = prove(case, &build, least).await;
                proven.filter(|own| own.interval.estimate >= BY_OPTIONS * whole)
            }
        };
        if let Some(slowdown) = proven {
            return Outcome::Proven { test: position, slowdown };
        }
    }
    outcome
}

/// One side with some more options and without. The version that is expected to be faster is the good
/// one, if the options act as they do on the side `blamed`.
async fn with_and_without<'a, L: SuiteLevels<'a>>(
    Case { ends, applied, .. }: &Case<'a, L>,
    side: Side,
    blamed: Side,
    flags: &[String],
) -> Result<Sides<L::Version>, Trouble> {
    let with = ends.with_flags(side, &[&applied[side], flags].concat()).await?;
    let without = match &applied[side][..] {
        [] => ends.version(side),
        applied => ends.with_flags(side, applied).await?,
    };
    Ok(match blamed {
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

/// The proof that the bad one of two variants is worse. It is given up below that log ratio.
async fn prove<'a, L: SuiteLevels<'a>>(
    case: &Case<'a, L>,
    build: &impl AsyncFn(Side, Layout) -> Result<L::Variant, Trouble>,
    least: f64,
) -> Option<Slowdown> {
    let estimate = least / VANISHED;
    let expected = Interval { estimate, low: estimate, high: estimate };
    match case.ends.timing().compare(case.ends.layouts(), build, expected, Stake::Claim).await {
        Compared::Worse(slowdown) => Some(slowdown),
        _ => None,
    }
}

/// Goes on until it is fairly clear on which side of the threshold the log ratio lies.
async fn look<'a, L: SuiteLevels<'a>>(
    case: &Case<'a, L>,
    build: &impl AsyncFn(Side, Layout) -> Result<L::Variant, Trouble>,
    threshold: f64,
) -> Look {
    look_at(case, build, &[threshold]).await
}

/// The same for each of several thresholds.
async fn look_at<'a, L: SuiteLevels<'a>>(
    case: &Case<'a, L>,
    build: &impl AsyncFn(Side, Layout) -> Result<L::Variant, Trouble>,
    thresholds: &[f64],
) -> Look {
    let is_clear = |own: &Comparison| thresholds.iter().all(|bound| own.seems_clear_of(*bound));
    match differ(build).await {
        Ok(true) => {}
        Ok(false) => return Look::Clear(0.0),
        Err(_) => return Look::Failed,
    }
    let (mut comparing, most) =
        (case.comparison(1.0 - case.member.spec.confidence), case.compared.seen.blocks);
    let is_enough = |own: &Comparison, seen: &Seen| is_clear(own) || seen.blocks >= most.max(LOOK);
    comparing.run_until(case.ends.timing(), build, is_enough).await;
    let own = &comparing.comparison;
    match is_clear(own) || own.is_finished() {
        _ if comparing.is_broken() || case.member.lab.halt().is_some() => Look::Failed,
        true => Look::Clear(own.effect()),
        false => Look::Unclear(own.effect()),
    }
}
