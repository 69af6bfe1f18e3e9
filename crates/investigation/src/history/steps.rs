//! Finds the steps that last to the bad end: along a line, past reverts, and into merges.

use perfsect_model::{Side, Sides, finding::Report};
use perfsect_search::{HistoryConclusion, Rest, Span, Step};

use super::{
    line::Builder,
    states::{State, States},
};
use crate::{
    farm::timing::{Compared, Slowdown, Timing},
    questions::bisect::Levels,
    shared::checkpoint,
};

/// A revert undoes a step if it wins back this much of it.
const UNDONE: f64 = 0.7;

/// This many possible reverts of a step are timed, at two builds each.
const MOST_REVERTS: usize = 2;

/// This many broken commits at the ends of a branch are gone around.
const MOST_TRIMMED: usize = 4;

const HARMLESS_BRANCH: &str = "The merged branch is not slow by itself; the merge is.";
const BROKEN_BRANCH: &str =
    "The merged branch could not be measured, so the cause may lie inside it.";
const UNSOLVED_BRANCH: &str = "The merged branch is slow, but no commit of its own was proven so.";

/// A proven slowdown between two states.
pub struct Found<'a> {
    /// From the fast state to the slow one. In a step, those between could not be built or run.
    pub states: Vec<State<'a>>,
    pub slowdown: Slowdown,
    pub share: f64,
    pub notes: Vec<String>,
}

impl<'a> Found<'a> {
    pub fn whole(states: Vec<State<'a>>, slowdown: Slowdown) -> Self {
        Self { states, slowdown, share: 1.0, notes: Vec::new() }
    }

    pub fn span(&self) -> Sides<State<'a>> {
        Sides { good: self.states[0], bad: self.states[self.states.len() - 1] }
    }

    fn part(&self, step: &Step) -> Self {
        let slowdown = Slowdown { interval: step.effect, layout_range: step.layout_range };
        let states = self.states[step.span.good..=step.span.bad].to_vec();
        Self { states, slowdown, share: self.share * step.share, notes: Vec::new() }
    }

    /// Shares this slowdown among steps that were found on more than one line.
    fn apportion(&self, steps: &mut [Self]) {
        let part = |step: &Self| step.slowdown.part_of(self.slowdown.interval);
        let total = steps.iter().map(part).sum::<f64>().max(1.0);
        steps.iter_mut().for_each(|step| step.share = self.share * part(step) / total);
    }
}

pub struct Steps<'a, 'r, L: Levels> {
    pub states: &'a States<'a>,
    pub builder: Builder<'a, L>,
    pub timing: &'a Timing<'a>,
    pub report: &'r mut Report,
}

impl<'a, L: Levels> Steps<'a, '_, L> {
    /// The steps of a range. `mainlines` are the states that it was merged into, if it is a branch.
    pub async fn of(&mut self, range: Found<'a>, mainlines: &[State<'a>]) -> Vec<Found<'a>> {
        let mut found = Vec::new();
        for step in self.along(range).await {
            // What a branch took from its mainline is not what it brought there.
            if !self.states.is_inherited(step.span(), mainlines) {
                found.extend(Box::pin(self.within(step, mainlines)).await);
            }
        }
        found
    }

    async fn along(&mut self, range: Found<'a>) -> Vec<Found<'a>> {
        if range.states.len() == 2 {
            return vec![range];
        }
        let (line, whole) = (&range.states[..], range.slowdown.interval);
        let search = self.builder.search(line, whole);
        let mut conclusion = checkpoint::steps(self.timing, (line, whole), search).await;
        conclusion.culprits.sort_by_key(|step| step.span);
        conclusion.undone.iter().for_each(|step| self.warn_of_undone(&range, step));
        let (mut steps, mut revert) = (Vec::new(), None);
        for step in &conclusion.culprits {
            if revert.is_some_and(|revert| step.span.good >= revert) {
                break;
            }
            match self.revert(&range, step).await {
                Some(position) => {
                    self.warn_of_undone(&range, step);
                    revert = Some(position.min(revert.unwrap_or(position)));
                }
                None => steps.push(range.part(step)),
            }
        }
        let Some(revert) = revert else {
            self.report.spread |= conclusion.rest == Rest::Spread;
            self.stop(self.why_unexplained(&range, &conclusion));
            return steps;
        };
        steps.extend(Box::pin(self.after_revert(&range, revert)).await);
        range.apportion(&mut steps);
        steps
    }

    /// The position of a later commit that takes a step back. Bisection may never have looked there.
    async fn revert(&self, range: &Found<'a>, step: &Step) -> Option<usize> {
        let reverts = self.states.reverts(&range.states, step.span);
        for position in reverts.into_iter().take(MOST_REVERTS) {
            let backwards = [range.states[position], range.states[position - 1]];
            if let Compared::Worse(won) = self.builder.compare(&backwards, step.effect).await
                && won.part_of(step.effect) > UNDONE
            {
                return Some(position);
            }
        }
        None
    }

    async fn after_revert(&mut self, range: &Found<'a>, revert: usize) -> Vec<Found<'a>> {
        let rest = range.states[revert..].to_vec();
        if rest.len() > 1
            && let Compared::Worse(slowdown) =
                self.builder.compare(&rest, range.slowdown.interval).await
        {
            return self.along(Found::whole(rest, slowdown)).await;
        }
        self.stop(self.timing.why_rest(Rest::Unfinished, "The rest", "commits", &[]));
        Vec::new()
    }

    /// For a merge, the steps of its branches if they have any. Otherwise the step itself.
    async fn within(&mut self, mut step: Found<'a>, mainlines: &[State<'a>]) -> Vec<Found<'a>> {
        if step.states.len() > 2 {
            return vec![step];
        }
        let span = step.span();
        let mainlines = [mainlines, &[self.states.older(span)]].concat();
        let (mut found, mut note) = (Vec::<Found>::new(), None);
        for branch in self.states.branches(span) {
            match self.slow_branch(branch, &step).await {
                Ok(branch) => {
                    note = Some(UNSOLVED_BRANCH);
                    let mut steps = self.of(branch, &mainlines).await;
                    // The branches of an octopus may have commits in common.
                    steps.retain(|step| found.iter().all(|other| other.states != step.states));
                    found.extend(steps);
                }
                Err(why) => note = note.filter(|note| *note != HARMLESS_BRANCH).or(Some(why)),
            }
        }
        if found.is_empty() {
            step.notes.extend(note.map(str::to_owned));
            return vec![step];
        }
        step.apportion(&mut found);
        let merge = self.states.short(self.states.change(span));
        for step in &mut found {
            step.notes.push(format!("It came with the merge {merge}."));
        }
        found
    }

    /// The part of a branch that works, if that is slow. Otherwise a note for the merge.
    async fn slow_branch(
        &self,
        mut branch: Vec<State<'a>>,
        merge: &Found<'a>,
    ) -> Result<Found<'a>, &'static str> {
        for trimmed in 0..=MOST_TRIMMED.min(branch.len() - 2) {
            match self.builder.compare(&branch, merge.slowdown.interval).await {
                Compared::Worse(slowdown) => return Ok(Found::whole(branch, slowdown)),
                Compared::NotWorse if trimmed == 0 => return Err(HARMLESS_BRANCH),
                Compared::NotWorse | Compared::Unsettled | Compared::Halted => break,
                Compared::Broken(broken) if broken.side == Some(Side::Good) => _ = branch.remove(0),
                Compared::Broken(_) => _ = branch.pop(),
            }
        }
        Err(BROKEN_BRANCH)
    }

    fn stop(&mut self, why: Option<String>) {
        self.report.stopped = self.report.stopped.take().or(why);
    }

    fn name(&self, range: &Found<'a>, span: Span) -> String {
        let states = self.states;
        let step = Sides { good: range.states[span.good], bad: range.states[span.bad] };
        match span.bad - span.good {
            1 => states.short(states.change(step)),
            _ => format!("{}..{}", states.short(step.good), states.short(step.bad)),
        }
    }

    fn warn_of_undone(&self, range: &Found<'a>, step: &Step) {
        let (name, ratio) = (self.name(range, step.span), step.effect.estimate.exp());
        self.states.lab.warn(format!(
            "{name} also made it worse ({ratio:.2}×), but a later change undid that."
        ));
    }

    fn why_unexplained(&self, range: &Found<'a>, conclusion: &HistoryConclusion) -> Option<String> {
        let suspects: Vec<String> =
            conclusion.suspect.iter().map(|span| self.name(range, *span)).collect();
        let what = if conclusion.culprits.is_empty() { "The slowdown" } else { "The rest" };
        self.timing.why_rest(conclusion.rest, what, "commits", &suspects)
    }
}
