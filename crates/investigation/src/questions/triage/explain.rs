//! Searches the largest slowdown that no cause explains, and tries what it finds on all the others.

use std::time::Duration;

use perfsect_model::{
    Activity, Event, Side,
    finding::{Culprit, Estimate, Findings, Stopped},
    history::History,
    spec::Level,
    suite::{JoinedBy, SlowedBenchmark},
};

use super::{
    case::{Case, CaseSides, OwnSearch},
    causes::{KnownCause, Mark, Test},
    roster::Store,
    trial::{self, Outcome},
};
use crate::{
    farm::{ends, lab::Lab, timing::Slowdown},
    history::{CommitLevel, Step},
    levels::SuiteLevels,
    shared::findings,
};

/// A search gets its slowdown's part of the time that is left, within these bounds. So one that leads
/// nowhere leaves time for the others, and for the smaller slowdowns and the workarounds.
const TURN: (f64, f64) = (0.3, 0.6);

pub struct Explaining<'a, L> {
    pub lab: &'a Lab,
    store: &'a Store,
    history: Option<&'a History>,
    /// First those of the suite's ends, and then those between two releases.
    pub cases: Vec<Case<'a, L>>,
    benchmarks: usize,
    pub causes: Vec<KnownCause>,
}

impl<'a, L: SuiteLevels<'a>> Explaining<'a, L> {
    pub fn new(
        lab: &'a Lab,
        store: &'a Store,
        history: Option<&'a History>,
        cases: Vec<Case<'a, L>>,
    ) -> Self {
        Self { lab, store, history, benchmarks: cases.len(), cases, causes: Vec::new() }
    }

    /// The cases of the suite's ends.
    pub fn benchmarks(&self) -> &[Case<'a, L>] {
        &self.cases[..self.benchmarks]
    }

    pub fn benchmarks_mut(&mut self) -> &mut [Case<'a, L>] {
        &mut self.cases[..self.benchmarks]
    }

    /// Goes on until each proven slowdown is explained or has had its own search, or for that long.
    pub async fn explain(&mut self, length: Duration) {
        let (lab, end) = (self.lab, self.lab.cost().seconds + length.as_secs_f64());
        let time_left = || Duration::from_secs_f64((end - lab.cost().seconds).max(0.0));
        while lab.halt().is_none() && !time_left().is_zero() {
            if self.try_causes(|| time_left().is_zero()).await {
                continue;
            }
            let rests = self.rests(|search| matches!(search, OwnSearch::NotBegun));
            let Some(&(index, rest)) = rests.first() else { return };
            let part = rest / rests.iter().map(|(_, rest)| rest).sum::<f64>();
            let turn = lab.time_left().mul_f64(part.clamp(TURN.0, TURN.1));
            Box::pin(self.search(index, turn)).await;
        }
    }

    /// Gives all the time that is left to the largest slowdown whose search was cut short or has not
    /// begun. False if there is none.
    pub async fn go_on(&mut self) -> bool {
        while self.lab.halt().is_none() && self.try_causes(|| false).await {}
        let slowdown =
            |index: &usize| self.cases[*index].slowdown().map(|own| own.interval.estimate);
        let is_cut_short =
            |index: &usize| matches!(self.cases[*index].search, OwnSearch::CutShort(_));
        let cut_short = (0..self.cases.len()).filter(is_cut_short);
        let mut due = self.rests(|search| matches!(search, OwnSearch::NotBegun));
        due.extend(cut_short.filter_map(|index| Some((index, slowdown(&index)?))));
        let largest = due.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((index, _)) = largest.filter(|_| self.lab.halt().is_none()) else { return false };
        // Only the budget ends this turn, so `resume` goes on with it.
        Box::pin(self.search(index, Duration::MAX / 4)).await;
        true
    }

    /// The cases with a large rest and such a search, each with its rest, the largest first.
    fn rests(&self, is_wanted: impl Fn(&OwnSearch) -> bool) -> Vec<(usize, f64)> {
        let cases = self.cases.iter().enumerate().filter(|(_, case)| is_wanted(&case.search));
        let mut rests =
            Vec::from_iter(cases.filter_map(|(index, case)| Some((index, case.rest()?))));
        rests.sort_by(|a, b| b.1.total_cmp(&a.1));
        rests
    }

    /// Tries the next cause on each case that needs one. False if none was left to try.
    async fn try_causes(&mut self, is_late: impl Fn() -> bool) -> bool {
        let mut due = Vec::from_iter(self.rests(|_| true).into_iter().map(|(index, _)| index));
        due.retain(|index| self.cases[*index].causes_tried < self.causes.len());
        let trial = async |index: usize| {
            let (case, cause) = (&self.cases[index], &self.causes[self.cases[index].causes_tried]);
            let is_new = !cause.is_superseded && !cause.slowed.contains_key(&index);
            match is_new && cause.releases.as_ref() == case.releases() {
                true if is_late() => None,
                true => Some(Box::pin(trial::of_cause(case, cause, self.history)).await),
                false => Some(Outcome::Unknown),
            }
        };
        let outcomes = self.lab.share_out(Activity::TryingCauses, due.clone(), trial).await;
        for (&index, outcome) in due.iter().zip(outcomes) {
            let (Some(outcome), cause) = (outcome, self.cases[index].causes_tried) else {
                continue;
            };
            self.cases[index].causes_tried += 1;
            match outcome {
                Outcome::Proven { test, slowdown } => self.join(index, cause, test, slowdown).await,
                Outcome::Unaffected => _ = self.causes[cause].unaffected.insert(index),
                Outcome::Unknown => {}
            }
        }
        !due.is_empty()
    }

    /// `test` is the position of the cause's test that proved it.
    async fn join(&mut self, index: usize, cause: usize, test: usize, slowdown: Slowdown) {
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

    async fn search(&mut self, index: usize, turn: Duration) {
        let Some(slowdown) = self.cases[index].slowdown() else { return };
        let (member, history) = (self.cases[index].member, self.history);
        let search = async {
            let found = match history.filter(|_| self.cases[index].releases().is_none()) {
                Some(history) => self.search_history(index, history, slowdown).await,
                None => {
                    let Case { ends, compared, .. } = &mut self.cases[index];
                    let Findings { culprits, stopped, .. } = ends.search(slowdown, compared).await;
                    (stopped, KnownCause::among(ends, index, &culprits, member.asked.until))
                }
            };
            (found, member.lab.halt().is_some())
        };
        let ((stopped, causes), was_halted) = member.lab.take_turn(turn, search).await;
        let depth = causes.iter().map(KnownCause::depth).max();
        let is_earlier =
            |cause: &KnownCause| cause.slowed.contains_key(&index) && cause.first == index;
        let earlier = self.causes.iter().filter(|own| is_earlier(own)).map(KnownCause::depth).max();
        self.cases[index].search = match was_halted
            && self.lab.halt().is_none()
            && depth < Some(member.asked.until.min(Level::Pass))
        {
            true => OwnSearch::CutShort(stopped),
            false => OwnSearch::Ended(stopped),
        };
        if depth <= earlier {
            return;
        }
        for (position, cause) in
            self.causes.iter_mut().enumerate().filter(|(_, own)| is_earlier(own))
        {
            cause.is_superseded = true;
            cause
                .slowed
                .keys()
                .for_each(|other| _ = self.cases[*other].explained.remove(&position));
            cause.slowed.remove(&index);
        }
        for cause in causes {
            let releases = self.cases[index].releases().cloned();
            self.adopt(index, KnownCause { releases, ..cause });
        }
    }

    /// A commit is one cause. A release holds many, so each benchmark that it slows becomes a new case.
    async fn search_history(
        &mut self,
        index: usize,
        history: &'a History,
        slowdown: Slowdown,
    ) -> (Option<Stopped>, Vec<KnownCause>) {
        let bisect = &self.cases[index].member.asked;
        let (findings, steps) =
            CommitLevel { ends: &self.cases[index].ends, bisect, history }.locate(slowdown).await;
        let mut causes = Vec::new();
        for (step, mut culprit) in steps.into_iter().zip(findings.culprits) {
            let mark = Mark::Commit(step.states.clone());
            if matches!(history, History::Git(_))
                && self.causes.iter().all(|cause| cause.mark != mark || cause.first == index)
            {
                CommitLevel { ends: &self.cases[index].ends, bisect, history }
                    .descend(&step, &mut culprit)
                    .await;
            }
            self.look_inside(index, step.clone(), culprit.clone()).await;
            causes.push(KnownCause::of_commit(index, step.states, culprit));
        }
        (findings.stopped, causes)
    }

    /// Adds the case of a benchmark between two releases, unless it is there or cannot be measured.
    async fn look_inside(&mut self, benchmark: usize, step: Step, culprit: Culprit) {
        let Case { member, ends, .. } = &self.cases[benchmark];
        let (member, Some(history @ History::Releases(_))) = (*member, self.history) else {
            return;
        };
        let is_there = |case: &Case<'a, L>| {
            case.member.name == member.name && case.releases() == Some(&step.states)
        };
        if member.asked.until == Level::Commit || self.cases.iter().any(is_there) {
            return;
        }
        let open = async {
            let (settings, between) =
                CommitLevel { ends, bisect: &member.asked, history }.sides(&step).await?;
            let between = &*self.store.bisections.alloc(between);
            let builds = ends::build_both(&member.lab, between, &settings).await?;
            L::open(
                &member.lab,
                &member.spec,
                between,
                builds,
                settings.map(|setting| setting.name),
            )
            .await
        };
        if let Ok(mut inside) = Box::pin(open).await {
            inside.learn_noise(&self.cases[benchmark].compared);
            let sides = CaseSides::Releases { benchmark, step, culprit: Box::new(culprit) };
            self.cases.push(Case::new(member, inside, sides, 1.0 - member.spec.confidence));
        }
    }

    /// Takes in a cause that a case's own search found, which may be one that is known.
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
