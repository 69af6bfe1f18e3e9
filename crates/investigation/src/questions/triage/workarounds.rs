//! Measures each cause's options on every benchmark, and then those that help all together.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use perfsect_model::{Activity, Digest, Side, Sides, suite::HarmedBenchmark, task::Layout};
use perfsect_search::{Answer, Comparison};

use super::{
    case::Case,
    explain::Explaining,
    trial::{differ, maker},
};
use crate::{
    farm::{
        lab::Trouble,
        timing::{Measurable, Seen, Stake},
    },
    levels::SuiteLevels,
    shared::findings,
};

/// A benchmark gets at most this many blocks to show harm, or twice what its ends took if that is more.
const PATIENCE: usize = 30;

/// Harm is looked for down to this many times `--min-effect`.
const LEAST_HARM: f64 = 5.0;

/// What some options do to the suite.
#[derive(Clone, Default)]
pub struct Measured {
    /// The sum over the benchmarks of the log ratio with them against without.
    pub change: f64,
    pub harmed: Vec<HarmedBenchmark>,
    pub broken: Vec<String>,
    pub unmeasured: usize,
}

#[derive(Default)]
pub struct Tried {
    /// By the options.
    pub sets: BTreeMap<Vec<String>, Measured>,
    changes: Changes,
}

/// By a benchmark's name and the code that it had.
type Changes = RefCell<BTreeMap<(String, Digest), Change>>;

#[derive(Clone)]
enum Change {
    /// An estimated log ratio, and the harm if that is proven.
    Seen(f64, Option<HarmedBenchmark>),
    Broken,
    Unmeasured,
}

/// Adds the options that have not been measured yet.
pub async fn measure<'a, L: SuiteLevels<'a>>(suite: &Explaining<'a, L>, tried: &mut Tried) {
    let all =
        BTreeSet::from_iter(suite.causes.iter().filter_map(|cause| cause.workaround.as_ref()));
    let sets = Vec::from_iter(all.iter().filter(|flags| !tried.sets.contains_key(**flags)));
    for (done, flags) in sets.iter().enumerate() {
        let sets_left = sets.len() - done + usize::from(all.len() > 1);
        tried.sets.insert(flags.to_vec(), on_suite(suite, &tried.changes, flags, sets_left).await);
    }
    let helpful = all.iter().filter(|flags| tried.sets[**flags].helps());
    let together = Vec::from_iter(helpful.flat_map(|flags| flags.iter().cloned()));
    if !together.is_empty() && !tried.sets.contains_key(&together) {
        let measured = on_suite(suite, &tried.changes, &together, 1).await;
        tried.sets.insert(together, measured);
    }
}

impl Measured {
    pub fn helps(&self) -> bool {
        self.change < 0.0 && self.broken.is_empty()
    }
}

async fn on_suite<'a, L: SuiteLevels<'a>>(
    suite: &Explaining<'a, L>,
    known: &Changes,
    flags: &[String],
    sets_left: usize,
) -> Measured {
    let cases = suite.benchmarks().iter().filter(|case| case.failure().is_none());
    let mut cases = Vec::from_iter(cases);
    // Where time is short, the slow benchmarks matter most.
    cases.sort_by_key(|case| case.slowdown().is_none());
    let (lab, mut measured) = (suite.lab, Measured::default());
    let Some(first) = cases.first() else { return measured };
    let alpha =
        first.ends.timing().settings(first.ends.layouts(), Stake::Claim).alpha / cases.len() as f64;
    let end = lab.cost().seconds + lab.time_left().as_secs_f64() / (sets_left as f64 + 0.1);
    let is_late = || lab.cost().seconds >= end;
    let one = async |case: &Case<'a, L>| match is_late() || lab.halt().is_some() {
        true => case.gains.get(flags).map_or(Change::Unmeasured, |gain| Change::Seen(-gain, None)),
        // One stall says nothing about the options.
        false => match on_benchmark(case, known, flags, alpha, &is_late).await {
            Change::Broken => on_benchmark(case, known, flags, alpha, &is_late).await,
            change => change,
        },
    };
    let changes = lab.share_out(Activity::TryingWorkarounds, cases.clone(), one).await;
    for (case, change) in cases.iter().zip(changes) {
        match change {
            Change::Seen(change, harmed) => {
                measured.change += change;
                measured.harmed.extend(harmed);
            }
            Change::Broken => measured.broken.push(case.member.name.clone()),
            Change::Unmeasured => measured.unmeasured += 1,
        }
    }
    measured.harmed.sort_by(|a, b| b.effect.ratio.total_cmp(&a.effect.ratio));
    measured
}

async fn on_benchmark<'a, L: SuiteLevels<'a>>(
    case: &Case<'a, L>,
    changes: &Changes,
    flags: &[String],
    alpha: f64,
    is_late: &impl Fn() -> bool,
) -> Change {
    let ends = &case.ends;
    let compare = async {
        let pair =
            Sides { good: ends.version(Side::Bad), bad: ends.with_flags(Side::Bad, flags).await? };
        let build = maker(ends, &pair);
        if !differ(&build).await? {
            return Ok(Change::Seen(0.0, None));
        }
        // Where only one of several options acts, all together give its code.
        let code = (case.member.name.clone(), build(Side::Bad, Layout::AS_BUILT).await?.identity());
        let gain = case.gains.get(flags).map(|gain| Change::Seen(-gain, None));
        let known = gain.or_else(|| changes.borrow().get(&code).cloned());
        if let Some(known) = known {
            changes.borrow_mut().insert(code, known.clone());
            return Ok(known);
        }
        let (mut comparing, most) =
            (case.comparison(alpha), PATIENCE.max(2 * case.compared.seen.blocks));
        // A gain needs only an estimate, and harm needs a proof.
        let is_enough = |own: &Comparison, seen: &Seen| {
            let is_gain = own.effect() < 0.0 && own.seems_clear_of(0.0);
            is_gain
                || own.at_stake() <= (LEAST_HARM * case.member.spec.min_effect).ln_1p()
                || seen.blocks >= most
                || is_late()
        };
        comparing.run_until(ends.timing(), &build, is_enough).await;
        if comparing.is_broken() {
            return Ok(match comparing.seen.breakage.and_then(|breakage| breakage.side) {
                Some(Side::Good) => Change::Unmeasured,
                _ => Change::Broken,
            });
        }
        if comparing.seen.blocks == 0 {
            return Ok(Change::Unmeasured);
        }
        let harm = comparing.comparison.interval().filter(|_| comparing.answer() == Answer::Worse);
        let harmed = |harm| HarmedBenchmark {
            name: case.member.name.clone(),
            effect: findings::effect(harm),
        };
        let change = Change::Seen(comparing.comparison.effect(), harm.map(harmed));
        changes.borrow_mut().insert(code, change.clone());
        Ok(change)
    };
    compare.await.unwrap_or_else(|trouble| match trouble {
        Trouble::Broken(_) => Change::Broken,
        Trouble::Halted => Change::Unmeasured,
    })
}
