//! Measures each cause's options on every benchmark, and then those that help all together.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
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

/// What is known of each benchmark, by its name.
#[derive(Default)]
struct Changes {
    by_options: RefCell<BTreeMap<(String, Vec<String>), Change>>,
    by_code: RefCell<BTreeMap<(String, Digest), Change>>,
}

#[derive(Clone)]
enum Change {
    /// An estimated log ratio, and the harm if that is proven.
    Seen(f64, Option<HarmedBenchmark>),
    Broken,
    Unmeasured,
}

/// Measures the options that have not been yet, or not on every benchmark, for at most about that long.
pub async fn measure<'a, L: SuiteLevels<'a>>(
    suite: &Explaining<'a, L>,
    tried: &mut Tried,
    length: Duration,
) {
    let end = suite.lab.cost().seconds + length.as_secs_f64();
    let all =
        BTreeSet::from_iter(suite.causes.iter().filter_map(|cause| cause.workaround.as_ref()));
    let sets = Vec::from_iter(all.iter().filter(|flags| tried.lacks(flags)));
    for (done, flags) in sets.iter().enumerate() {
        let sets_left = sets.len() - done + usize::from(all.len() > 1);
        let now = suite.lab.cost().seconds;
        let own_end = now + (end - now) / sets_left as f64;
        tried.sets.insert(flags.to_vec(), on_suite(suite, &tried.changes, flags, own_end).await);
    }
    let helpful = all.iter().filter(|flags| tried.sets[**flags].helps());
    let together = Vec::from_iter(helpful.flat_map(|flags| flags.iter().cloned()));
    if !together.is_empty() && tried.lacks(&together) {
        let measured = on_suite(suite, &tried.changes, &together, end).await;
        tried.sets.insert(together, measured);
    }
}

impl Tried {
    fn lacks(&self, flags: &[String]) -> bool {
        self.sets.get(flags).is_none_or(|measured| measured.unmeasured > 0)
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
    end: f64,
) -> Measured {
    let cases = suite.benchmarks().iter().filter(|case| case.failure().is_none());
    let mut cases = Vec::from_iter(cases);
    // Where time is short, the slow benchmarks matter most.
    cases.sort_by_key(|case| case.slowdown().is_none());
    let (lab, mut measured) = (suite.lab, Measured::default());
    let Some(first) = cases.first() else { return measured };
    let alpha =
        first.ends.timing().settings(first.ends.layouts(), Stake::Claim).alpha / cases.len() as f64;
    let is_late = || lab.cost().seconds >= end;
    let one = async |case: &Case<'a, L>| {
        let key = (case.member.name.clone(), flags.to_vec());
        let gain = case.gains.get(flags).map(|gain| Change::Seen(-gain, None));
        let earlier = known.by_options.borrow().get(&key).cloned();
        let change = match earlier {
            Some(earlier) => earlier,
            None if is_late() || lab.halt().is_some() => gain.unwrap_or(Change::Unmeasured),
            // One stall says nothing about the options.
            None => match on_benchmark(case, known, flags, alpha, &is_late).await {
                Change::Broken => on_benchmark(case, known, flags, alpha, &is_late).await,
                change => change,
            },
        };
        if !matches!(change, Change::Unmeasured) {
            known.by_options.borrow_mut().insert(key, change.clone());
        }
        change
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
        let known = gain.or_else(|| changes.by_code.borrow().get(&code).cloned());
        if let Some(known) = known {
            changes.by_code.borrow_mut().insert(code, known.clone());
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
        changes.by_code.borrow_mut().insert(code, change.clone());
        Ok(change)
    };
    compare.await.unwrap_or_else(|trouble| match trouble {
        Trouble::Broken(_) => Change::Broken,
        Trouble::Halted => Change::Unmeasured,
    })
}
