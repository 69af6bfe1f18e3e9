//! Searches the largest slowdown that no cause explains, and tries what it finds on all the others.

mod history;
mod joining;

use std::time::Duration;

use perfsect_model::{Activity, finding::Findings, history::History, spec::Level};

use super::{
    case::{Case, OwnSearch},
    causes::KnownCause,
    roster::Store,
    trial::{self, Outcome},
};
use crate::{farm::lab::Lab, levels::SuiteLevels};

/// A search gets as large a part of the time that is left as it has of all slowdowns, within these bounds.
/// So one that leads nowhere leaves time for the others, and for the smaller slowdowns and the workarounds.
const TURN: (f64, f64) = (0.2, 0.6);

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
            let slowdowns = self.benchmarks().iter().filter_map(Case::slowdown);
            let part = rest / slowdowns.map(|own| own.interval.estimate).sum::<f64>().max(rest);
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
        let is_shallow = depth < Some(member.asked.until.min(Level::Pass));
        self.cases[index].search = match was_halted && self.lab.halt().is_none() && is_shallow {
            true => OwnSearch::CutShort(stopped),
            false => OwnSearch::Ended(stopped),
        };
        self.take_in(index, causes);
    }
}
