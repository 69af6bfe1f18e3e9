//! Compares the ends of all benchmarks a few layouts at a time, for as long as each has enough at stake.

use std::time::Duration;

use perfsect_model::{Activity, Event, finding::Warning, suite::BenchmarkVerdict, task::Breakage};
use perfsect_search::{Answer, Comparison};

use super::case::Case;
use crate::{
    farm::{lab::Lab, timing::Seen},
    levels::SuiteLevels,
    shared::findings,
};

/// In one round, a comparison gets this part of the blocks that it has had, or so many if that is more.
const STEP: (usize, usize) = (3, 6);

/// A slowdown's interval is narrowed with up to this many more samples.
const NARROWING: usize = 12;

/// How small a difference a benchmark must be able to hide to get more runs.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    Large,
    Moderate,
    /// As small as `--min-effect`.
    Smallest,
    /// It goes on until it has a verdict.
    Proof,
}

impl Depth {
    pub fn leaves_open(self, comparison: &Comparison, min_effect: f64) -> bool {
        let least = match self {
            Self::Large => (3.0 * min_effect).max(0.1),
            Self::Moderate => 3.0 * min_effect,
            Self::Smallest => min_effect,
            Self::Proof => return true,
        };
        comparison.at_stake() > least.ln_1p()
    }
}

/// The number of blocks at which a comparison's next round ends.
pub fn end_of_step(seen: &Seen) -> usize {
    seen.blocks + (seen.blocks / STEP.0).max(STEP.1)
}

/// Goes on for at most that long, and until `is_over` holds after some round.
pub async fn ends<'a, L: SuiteLevels<'a>>(
    lab: &Lab,
    cases: &mut [Case<'a, L>],
    depth: Depth,
    length: Duration,
    is_over: impl Fn(&[Case<'a, L>]) -> bool,
) {
    let end = lab.cost().seconds + length.as_secs_f64();
    let is_late = || lab.halt().is_some() || lab.cost().seconds >= end;
    let is_wanted = |comparison: &Comparison, min_effect| {
        // Whatever its verdict, each benchmark is to have an interval.
        depth.leaves_open(comparison, min_effect)
            || depth > Depth::Large && !comparison.may_have_interval()
    };
    while !is_late() && !is_over(cases) {
        let is_due = |case: &&mut Case<'a, L>| {
            case.is_open() && is_wanted(&case.compared.comparison, case.member.spec.min_effect)
        };
        let mut due = Vec::from_iter(cases.iter_mut().filter(is_due));
        if due.is_empty() {
            return;
        }
        due.sort_by(|a, b| {
            b.compared.comparison.at_stake().total_cmp(&a.compared.comparison.at_stake())
        });
        let step = async |case: &mut Case<'a, L>| {
            let (last, min_effect) =
                (end_of_step(&case.compared.seen), case.member.spec.min_effect);
            let is_enough = |own: &Comparison, seen: &Seen| {
                seen.blocks >= last || is_late() || !is_wanted(own, min_effect)
            };
            case.advance(is_enough).await;
            case.review();
        };
        lab.share_out(Activity::Surveying, due, step).await;
    }
}

/// Narrows the intervals of the proven differences, where a few more runs will do.
pub async fn narrow<'a, L: SuiteLevels<'a>>(lab: &Lab, cases: &mut [Case<'a, L>]) {
    let differs =
        |case: &&mut Case<'a, L>| matches!(case.compared.answer(), Answer::Worse | Answer::Better);
    // An answer that is complete must not run out of budget.
    let end = lab.cost().seconds + lab.time_left().as_secs_f64() / 4.0;
    let step = async |case: &mut Case<'a, L>| {
        case.compared.comparison.narrow(NARROWING);
        case.advance(|_, _| lab.cost().seconds >= end).await;
    };
    lab.share_out(Activity::Surveying, cases.iter_mut().filter(differs).collect(), step).await;
}

impl<'a, L: SuiteLevels<'a>> Case<'a, L> {
    async fn advance(&mut self, is_enough: impl Fn(&Comparison, &Seen) -> bool) {
        let Self { ends, compared, .. } = self;
        let build = async |side, layout| ends.end(side, layout).await;
        compared.run_until(ends.timing(), &build, is_enough).await;
    }

    /// Starts a broken comparison afresh where that may help, and tells of one that has ended.
    fn review(&mut self) {
        let (lab, seen) = (&self.member.lab, &self.compared.seen);
        let is_steady = seen.check_failures(self.ends.names()).is_ok();
        let breakage = seen.breakage.clone().filter(|_| self.compared.is_broken() && is_steady);
        match (breakage, self.restarts) {
            // One stall, or one layout that breaks, says nothing about the others.
            (Some(_), 0) => {
                self.compared.warn_of_breakage(self.ends.timing(), self.ends.names());
                return self.restart();
            }
            (Some(Breakage { what, .. }), 1) if self.ends.keep_layout() => {
                lab.warn(Warning::BreaksWhenMoved(what));
                return self.restart();
            }
            _ if self.is_open() => return,
            _ => self.ends.learn_noise(&self.compared),
        }
        let verdict = match self.compared.answer() {
            _ if self.failure().is_some() => BenchmarkVerdict::Broken,
            Answer::Worse => BenchmarkVerdict::Found,
            Answer::Better => BenchmarkVerdict::Improved,
            _ => return,
        };
        let effect = self.compared.comparison.interval().map(findings::effect);
        lab.emit(Event::Judged { benchmark: self.member.name.clone(), verdict, effect });
    }
}
