//! Searches the largest slowdown that no cause explains, and tries what it finds on all the others.

use std::{mem, time::Duration};

use perfsect_model::{
    Activity, Event,
    finding::{Culprit, Findings},
    history::History,
    spec::Level,
    suite::{JoinedBy, SlowedBenchmark},
};

use super::{
    case::{Case, CaseSides},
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

    /// Goes on until each proven slowdown is explained or has had its own search.
    pub async fn explain(&mut self) {
        while self.lab.halt().is_none() {
            if self.try_causes().await {
                continue;
            }
            let rests = self
                .cases
                .iter()
                .enumerate()
                .filter_map(|(index, case)| Some((index, case.rest()?)));
            let rests = Vec::from_iter(rests);
            let Some(&(index, rest)) = rests.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else {
                return;
            };
            let part = rest / rests.iter().map(|(_, rest)| rest).sum::<f64>();
            Box::pin(self.search(index, self.lab.time_left().mul_f64(part.clamp(TURN.0, TURN.1))))
                .await;
        }
    }

    /// Tries the next cause on each case that needs one. False if none was left to try.
    async fn try_causes(&mut self) -> bool {
        let is_due = |index: &usize| {
            self.cases[*index].causes_tried < self.causes.len()
                && self.cases[*index].rest().is_some()
        };
        let due = Vec::from_iter((0..self.cases.len()).filter(is_due));
        let trial = async |index: usize| {
            let (case, cause) = (&self.cases[index], &self.causes[self.cases[index].causes_tried]);
            match cause.releases.as_ref() == case.releases() {
                true => Box::pin(trial::of_cause(case, cause, self.history)).await,
                false => Outcome::Unknown,
            }
        };
        let outcomes = self.lab.share_out(Activity::TryingCauses, due.clone(), trial).await;
        for (&index, outcome) in due.iter().zip(outcomes) {
            let cause = self.cases[index].causes_tried;
            self.cases[index].causes_tried += 1;
            match outcome {
                Outcome::Proven(proven_by, slowdown) => {
                    self.join(index, cause, proven_by, slowdown).await
                }
                Outcome::Unaffected => _ = self.causes[cause].unaffected.insert(index),
                Outcome::Unknown => {}
            }
        }
        !due.is_empty()
    }

    async fn join(&mut self, index: usize, cause: usize, proven_by: JoinedBy, slowdown: Slowdown) {
        let (case, known) = (&mut self.cases[index], &self.causes[cause]);
        let Some(whole) = case.slowdown() else { return };
        let share = (slowdown.interval.estimate / whole.interval.estimate).min(1.0);
        case.explained.0 += share;
        case.explained.1 += slowdown.interval.rough().error.powi(2);
        let function = match known.tests.first() {
            Some(Test::Code { function, .. }) if proven_by == JoinedBy::SameCode => {
                function.clone()
            }
            _ => None,
        };
        let (name, effect) = (case.member.name.clone(), Some(findings::effect(slowdown.interval)));
        if let Mark::Commit(states) = &known.mark {
            let (proof, experiments) = (slowdown.proof(), Vec::new());
            let culprit = Culprit { share, proof, experiments, ..known.culprits[0].clone() };
            self.look_inside(index, Step { states: states.clone(), slowdown }, culprit).await;
        }
        self.record(index, cause, SlowedBenchmark { name, proven_by, effect, share, function });
    }

    fn record(&mut self, index: usize, cause: usize, slowed: SlowedBenchmark) {
        let (cause, benchmark) = (&mut self.causes[cause], slowed.name.clone());
        let (level, name) = (cause.culprit().level(), cause.culprit().name.clone());
        self.lab.emit(Event::Explained { benchmark, level, name });
        // A trial says more about what the two have in common than a culprit's name does.
        let earlier = cause.slowed.get(&index).map(|earlier| earlier.proven_by);
        cause.slowed.insert(
            index,
            SlowedBenchmark { proven_by: earlier.unwrap_or(slowed.proven_by), ..slowed },
        );
    }

    async fn search(&mut self, index: usize, turn: Duration) {
        let (member, slowdown) =
            (self.cases[index].member, self.cases[index].slowdown().expect("it has a rest"));
        let (mut findings, causes) =
            match self.history.filter(|_| self.cases[index].releases().is_none()) {
                Some(history) => {
                    member.lab.take_turn(turn, self.search_history(index, history, slowdown)).await
                }
                None => {
                    let Case { ends, compared, .. } = &mut self.cases[index];
                    let findings =
                        member.lab.take_turn(turn, ends.search(slowdown, compared)).await;
                    let causes = KnownCause::among(ends, index, &findings.culprits);
                    (findings, causes)
                }
            };
        for cause in causes {
            self.adopt(
                index,
                KnownCause { releases: self.cases[index].releases().cloned(), ..cause },
            );
        }
        findings.culprits.clear();
        self.cases[index].searched = Some(findings);
    }

    /// A commit is one cause. A release holds many, so each benchmark that it slows becomes a new case.
    async fn search_history(
        &mut self,
        index: usize,
        history: &'a History,
        slowdown: Slowdown,
    ) -> (Findings, Vec<KnownCause>) {
        let bisect = &self.cases[index].member.asked;
        let (mut findings, steps) =
            CommitLevel { ends: &self.cases[index].ends, bisect, history }.locate(slowdown).await;
        let mut causes = Vec::new();
        for (step, mut culprit) in steps.into_iter().zip(mem::take(&mut findings.culprits)) {
            let mark = Mark::Commit(step.states.clone());
            if matches!(history, History::Git(_))
                && self.causes.iter().all(|cause| cause.mark != mark)
            {
                CommitLevel { ends: &self.cases[index].ends, bisect, history }
                    .descend(&step, &mut culprit)
                    .await;
            }
            self.look_inside(index, step.clone(), culprit.clone()).await;
            causes.push(KnownCause::of_commit(index, step.states, culprit));
        }
        (findings, causes)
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
            (&known.mark, &known.releases) == (&cause.mark, &cause.releases)
                && !known.unaffected.contains(&index)
        };
        let (known, name) = (self.causes.iter().position(is_same), &self.cases[index].member.name);
        let slowed =
            cause.in_first_case(name, known.map_or(JoinedBy::Search, |_| cause.mark.joins_by()));
        self.causes.extend(known.is_none().then_some(cause));
        self.record(index, known.unwrap_or(self.causes.len() - 1), slowed);
    }
}
