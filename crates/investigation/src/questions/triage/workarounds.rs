//! Measures each cause's options on every benchmark, and then those that help all together.

use std::collections::{BTreeMap, BTreeSet};

use perfsect_model::{
    Activity, Side, Sides,
    suite::HarmedBenchmark,
};
use perfsect_search::{Answer, Comparison};

use super::{
    case::Case,
    explain::Explaining,
    survey::Depth,
    trial::{differ, maker},
};
use crate::{
    farm::{
        lab::Trouble,
        timing::{Seen, Stake},
    },
    levels::SuiteLevels,
    shared::findings,
};

/// A benchmark gets at most this many blocks to show harm, or twice what its ends took if that is more.
const PATIENCE: usize = 30;

/// What some options do to the suite.
#[derive(Clone, Default)]
pub struct Measured {
    /// The sum over the benchmarks of the log ratio with them against without.
    pub change: f64,
    pub harmed: Vec<HarmedBenchmark>,
    pub broken: Vec<String>,
    pub unmeasured: usize,
}

/// By the options.
pub type Tried = BTreeMap<Vec<String>, Measured>;

enum Change {
    /// An estimated log ratio, and the harm if that is proven.
    Seen(f64, Option<HarmedBenchmark>),
    Broken,
    Unmeasured,
}

/// Adds the options that have not been measured yet.
pub async fn measure<'a, L: SuiteLevels<'a>>(suite: &Explaining<'a, L>, tried: &mut Tried) {
    let all = BTreeSet::from_iter(suite.causes.iter().filter_map(|cause| cause.workaround.as_ref()));
    let sets = Vec::from_iter(all.iter().filter(|flags| !tried.contains_key(**flags)));
    for (done, flags) in sets.iter().enumerate() {
        let sets_left = sets.len() - done + usize::from(all.len() > 1);
        tried.insert(flags.to_vec(), on_suite(suite, flags, sets_left).await);
    }
    let helpful = all.iter().filter(|flags| tried[**flags].helps());
    let together = Vec::from_iter(helpful.flat_map(|flags| flags.iter().cloned()));
    if !together.is_empty() && !tried.contains_key(&together) {
        let measured = on_suite(suite, &together, 1).await;
        tried.insert(together, measured);
    }
}

impl Measured {
    pub fn helps(&self) -> bool {
        self.change < 0.0 && self.broken.is_empty()
    }
}

async fn on_suite<'a, L: SuiteLevels<'a>>(
    suite: &Explaining<'a, L>,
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
    let one = async |case: &Case<'a, L>| match case.gains.get(flags) {
        Some(gain) => Change::Seen(-gain, None),
        None if is_late() || lab.halt().is_some() => Change::Unmeasured,
        // One stall says nothing about the options.
        None => match on_benchmark(case, flags, alpha, &is_late).await {
            Change::Broken => on_benchmark(case, flags, alpha, &is_late).await,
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
            return Ok(None);
        }
        let (mut comparing, most) =
            (case.comparison(alpha), PATIENCE.max(2 * case.compared.seen.blocks));
        // A gain needs only an estimate, and harm needs a proof.
        let is_enough = |own: &Comparison, seen: &Seen| {
            let is_gain = own.effect() < 0.0 && own.seems_clear_of(0.0);
            is_gain
                || !Depth::Moderate.leaves_open(own, case.member.spec.min_effect)
                || seen.blocks >= most
                || is_late()
        };
        comparing.run_until(ends.timing(), &build, is_enough).await;
        Ok(Some(comparing))
    };
    match compare.await {
        Ok(None) => Change::Seen(0.0, None),
        Ok(Some(comparing)) if comparing.is_broken() => {
            match comparing.seen.breakage.and_then(|breakage| breakage.side) {
                Some(Side::Good) => Change::Unmeasured,
                _ => Change::Broken,
            }
        }
        Ok(Some(comparing)) if comparing.seen.blocks > 0 => {
            let harm =
                comparing.comparison.interval().filter(|_| comparing.answer() == Answer::Worse);
            let harmed = |harm| HarmedBenchmark {
                name: case.member.name.clone(),
                effect: findings::effect(harm),
            };
            Change::Seen(comparing.comparison.effect(), harm.map(harmed))
        }
        Err(Trouble::Broken(_)) => Change::Broken,
        Ok(Some(_)) | Err(Trouble::Halted) => Change::Unmeasured,
    }
}
