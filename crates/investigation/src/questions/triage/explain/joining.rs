//! Puts benchmarks under causes, after a trial or after their own searches.

use perfsect_model::{
    Event, Side,
    finding::{Culprit, Estimate},
    suite::{JoinedBy, SlowedBenchmark},
};

use super::Explaining;
use crate::{
    farm::timing::Slowdown,
    history::Step,
    levels::SuiteLevels,
    questions::triage::causes::{KnownCause, Mark, Test},
    shared::findings,
};

impl<'a, L: SuiteLevels<'a>> Explaining<'a, L> {
    /// `test` is the position of the cause's test that proved it.
    pub(super) async fn join(
        &mut self,
        index: usize,
        cause: usize,
        test: usize,
        slowdown: Slowdown,
    ) {
        let (case, known) = (&mut self.cases[index], &self.causes[cause]);
        let Some(whole) = case.slowdown() else { return };
        let share = (slowdown.interval.estimate / whole.interval.estimate).min(1.0);
        let (proven_by, function) = match &known.tests[test] {
            Test::Commit(_) => (JoinedBy::SameCommit, None),
            Test::Code { function, joins_by, .. } => (*joins_by, function.clone()),
            Test::Flags { side, flags, joins_by } => {
                if *side == Side::Bad && case.applied.bad.is_empty() {
                    case.gains.insert(flags.clone(), slowdown.interval.estimate);
                }
                case.applied[*side].extend_from_slice(flags);
                (*joins_by, None)
            }
        };
        let (name, effect) = (case.member.name.clone(), Some(findings::effect(slowdown.interval)));
        if let Mark::Commit(states) = &known.mark {
            let (proof, experiments) = (slowdown.proof(), Vec::new());
            let culprit = Culprit { share, proof, experiments, ..known.culprits[0].clone() };
            self.look_inside(index, Step { states: states.clone(), slowdown }, culprit).await;
        }
        let slowed = SlowedBenchmark { name, proven_by, effect, share, function };
        self.record(index, cause, slowed, slowdown.interval.rough().error);
    }

    /// `error` is that of the log ratio which the cause explains.
    fn record(&mut self, index: usize, position: usize, slowed: SlowedBenchmark, error: f64) {
        let (case, first) = (&mut self.cases[index], self.causes[position].first);
        let whole = case.slowdown().map_or(0.0, |own| own.interval.estimate);
        case.explained.insert(position, Estimate { value: slowed.share * whole, error });
        for earlier in self.causes.iter_mut().filter(|own| own.is_superseded && own.first == first)
        {
            earlier.slowed.remove(&index);
        }
        let (cause, benchmark) = (&mut self.causes[position], slowed.name.clone());
        if let Some(flags) = &cause.workaround
            && !flags.iter().all(|flag| case.applied.bad.contains(flag))
        {
            case.applied.bad.extend_from_slice(flags);
        }
        let (level, name) = (cause.culprit().level(), cause.culprit().name.clone());
        self.lab.emit(Event::Explained { benchmark, level, name });
        cause.slowed.insert(index, slowed);
    }

    /// Takes what a case's own search found, unless an earlier one got as far.
    pub(super) fn take_in(&mut self, index: usize, found: Vec<KnownCause>) {
        let is_earlier = |own: &KnownCause| own.first == index && own.slowed.contains_key(&index);
        let earlier = self.causes.iter().filter(|own| is_earlier(own));
        if found.iter().map(KnownCause::depth).max() <= earlier.map(KnownCause::depth).max() {
            return;
        }
        let earlier = self.causes.iter_mut().enumerate().filter(|(_, own)| is_earlier(own));
        for (position, cause) in earlier {
            for slowed in cause.slowed.keys() {
                self.cases[*slowed].explained.remove(&position);
            }
            cause.is_superseded = true;
            cause.slowed.remove(&index);
        }
        for cause in found {
            let releases = self.cases[index].releases().cloned();
            self.adopt(index, KnownCause { releases, ..cause });
        }
    }

    /// The cause may be one that is known.
    fn adopt(&mut self, index: usize, cause: KnownCause) {
        let is_same = |known: &KnownCause| {
            known.mark.agrees_with(&cause.mark)
                && known.releases == cause.releases
                && !known.unaffected.contains(&index)
                && !known.is_superseded
                && known.is_proven()
                && cause.is_proven()
        };
        let (known, name) = (self.causes.iter().position(is_same), &self.cases[index].member.name);
        let slowed =
            cause.in_first_case(name, known.map_or(JoinedBy::Search, |_| cause.mark.joins_by()));
        self.causes.extend(known.is_none().then_some(cause));
        self.record(index, known.unwrap_or(self.causes.len() - 1), slowed, 0.0);
    }
}
