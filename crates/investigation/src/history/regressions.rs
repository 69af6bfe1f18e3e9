//! Finds the regressions that last to the bad end: along a line, past reverts, and into merges.

use perfsect_model::{
    Side, Sides,
    finding::{Note, Stopped, Warning},
    spec::Level,
};
use perfsect_search::{HistoryConclusion, Rest, Span, SpanRegression};

use super::{
    checkpoint,
    line::Builder,
    states::{StateName, States},
};
use crate::{
    farm::{
        lab::Trouble,
        timing::{Compared, Slowdown, Timing},
    },
    levels::Levels,
    shared::rest,
};

/// A revert undoes a regression if it wins back this much of it.
const UNDONE: f64 = 0.7;

/// This many possible reverts of a regression are timed, at two builds each.
const MAX_REVERTS: usize = 2;

/// This many broken commits at the ends of a branch are gone around.
const MAX_TRIMMED: usize = 4;

/// A proven slowdown between two states.
pub struct Regression<'a> {
    /// From the fast state to the slow one. In a regression, those between could not be built or
    /// run.
    pub states: Vec<StateName<'a>>,
    pub slowdown: Slowdown,
    pub share: f64,
    pub notes: Vec<Note>,
}

impl<'a> Regression<'a> {
    pub fn whole(states: Vec<StateName<'a>>, slowdown: Slowdown) -> Self {
        Self { states, slowdown, share: 1.0, notes: Vec::new() }
    }

    pub fn span(&self) -> Sides<StateName<'a>> {
        Sides { good: self.states[0], bad: self.states[self.states.len() - 1] }
    }

    fn part(&self, regression: &SpanRegression) -> Self {
        let slowdown =
            Slowdown { interval: regression.effect, layout_range: regression.layout_range };
        let states = self.states[regression.span.good..=regression.span.bad].to_vec();
        Self { states, slowdown, share: self.share * regression.share, notes: Vec::new() }
    }

    /// Shares this slowdown among regressions that were found on more than one line.
    fn apportion(&self, regressions: &mut [Self]) {
        let part = |regression: &Self| regression.slowdown.part_of(self.slowdown.interval);
        let total = regressions.iter().map(part).sum::<f64>().max(1.0);
        regressions
            .iter_mut()
            .for_each(|regression| regression.share = self.share * part(regression) / total);
    }
}

pub struct Regressions<'a, L: Levels> {
    pub states: &'a States<'a>,
    pub builder: Builder<'a, L>,
    pub timing: &'a Timing<'a>,
    /// Why the first line that left a rest did so.
    pub stopped: Option<Stopped>,
    /// Whether any line's rest is spread over many commits.
    pub spread: bool,
}

impl<'a, L: Levels> Regressions<'a, L> {
    /// The regressions of a range. `mainlines` are the states that it was merged into, if it is a
    /// branch.
    pub async fn of(
        &mut self,
        range: Regression<'a>,
        mainlines: &[StateName<'a>],
    ) -> Vec<Regression<'a>> {
        let mut found = Vec::new();
        for regression in self.along(range).await {
            // What a branch took from its mainline is not what it brought there.
            if !self.states.is_inherited(regression.span(), mainlines) {
                found.extend(Box::pin(self.within(regression, mainlines)).await);
            }
        }
        found
    }

    async fn along(&mut self, range: Regression<'a>) -> Vec<Regression<'a>> {
        if range.states.len() == 2 {
            return vec![range];
        }
        let (line, whole) = (&range.states[..], range.slowdown.interval);
        let search = self.builder.search(line, whole);
        let mut conclusion = checkpoint::regressions(self.timing, (line, whole), search).await;
        conclusion.culprits.sort_by_key(|regression| regression.span);
        conclusion.undone.iter().for_each(|regression| self.warn_of_undone(&range, regression));
        let (mut regressions, mut revert) = (Vec::new(), None);
        for regression in &conclusion.culprits {
            if revert.is_some_and(|revert| regression.span.good >= revert) {
                break;
            }
            match self.revert(&range, regression).await {
                Some(position) => {
                    self.warn_of_undone(&range, regression);
                    revert = Some(position.min(revert.unwrap_or(position)));
                }
                None => regressions.push(range.part(regression)),
            }
        }
        let Some(revert) = revert else {
            let HistoryConclusion { rest, suspect, culprits, .. } = &conclusion;
            let suspects = suspect.iter().map(|span| self.name(&range, *span)).collect();
            self.stop(*rest, !culprits.is_empty(), suspects);
            return regressions;
        };
        regressions.extend(Box::pin(self.after_revert(&range, revert)).await);
        range.apportion(&mut regressions);
        regressions
    }

    /// The position of a later commit that takes a regression back. Bisection may never have looked
    /// there.
    async fn revert(&self, range: &Regression<'a>, regression: &SpanRegression) -> Option<usize> {
        let reverts = self.states.reverts(&range.states, regression.span);
        for position in reverts.into_iter().take(MAX_REVERTS) {
            let backwards = [range.states[position], range.states[position - 1]];
            if let Compared::Worse(won) = self.builder.compare(&backwards, regression.effect).await
                && won.part_of(regression.effect) > UNDONE
            {
                return Some(position);
            }
        }
        None
    }

    async fn after_revert(&mut self, range: &Regression<'a>, revert: usize) -> Vec<Regression<'a>> {
        let rest = range.states[revert..].to_vec();
        if rest.len() > 1
            && let Compared::Worse(slowdown) =
                self.builder.compare(&rest, range.slowdown.interval).await
        {
            return self.along(Regression::whole(rest, slowdown)).await;
        }
        self.stop(Rest::Unfinished, true, Vec::new());
        Vec::new()
    }

    /// For a merge or a release, the regressions inside it if there are any. Otherwise the regression
    /// itself.
    async fn within(
        &mut self,
        mut regression: Regression<'a>,
        mainlines: &[StateName<'a>],
    ) -> Vec<Regression<'a>> {
        match self.states.builds_between(regression.span()).await {
            Ok(builds) if builds.len() > 1 => return self.among(builds, regression).await,
            Err(Trouble::Broken(why)) => regression.notes.push(Note::NotNarrowed(why.what)),
            Ok(_) | Err(Trouble::Halted) => {}
        }
        if regression.states.len() > 2 {
            return vec![regression];
        }
        let span = regression.span();
        let mainlines = [mainlines, &[self.states.older(span)]].concat();
        let (mut found, mut note) = (Vec::<Regression>::new(), None);
        for branch in self.states.branches(span) {
            match self.slow_branch(branch, &regression).await {
                Ok(branch) => {
                    note = Some(Note::BranchHasNoCulprit);
                    let mut regressions = self.of(branch, &mainlines).await;
                    // The branches of an octopus may have commits in common.
                    regressions.retain(|regression| {
                        found.iter().all(|other| other.states != regression.states)
                    });
                    found.extend(regressions);
                }
                Err(why) => {
                    note = note.filter(|note| *note != Note::BranchIsHarmless).or(Some(why))
                }
            }
        }
        if found.is_empty() {
            regression.notes.extend(note);
            return vec![regression];
        }
        regression.apportion(&mut found);
        let merge = self.states.short(self.states.change(span));
        for regression in &mut found {
            regression.notes.push(Note::CameWithMerge(merge.clone()));
        }
        found
    }

    /// The regressions among the finer builds of a release, if they have any. Otherwise the release's.
    async fn among(
        &mut self,
        builds: Vec<StateName<'a>>,
        mut release: Regression<'a>,
    ) -> Vec<Regression<'a>> {
        let (mut found, otherwise) = match self.slow_branch(builds, &release).await {
            Ok(range) => (self.of(range, &[]).await, Note::BuildsBetweenHaveNoCulprit),
            Err(Note::BranchIsHarmless) => (Vec::new(), Note::BuildsBetweenDoNotShowIt),
            Err(_) => (Vec::new(), Note::BuildsBetweenHaveNoCulprit),
        };
        if found.is_empty() {
            release.notes.push(otherwise);
            return vec![release];
        }
        release.apportion(&mut found);
        let note = Note::CameWithRelease(release.span().bad.into());
        found.iter_mut().for_each(|regression| regression.notes.push(note.clone()));
        found
    }

    /// The part of a branch that works, if that is slow. Otherwise a note for the merge.
    async fn slow_branch(
        &self,
        mut branch: Vec<StateName<'a>>,
        merge: &Regression<'a>,
    ) -> Result<Regression<'a>, Note> {
        for trimmed in 0..=MAX_TRIMMED.min(branch.len() - 2) {
            match self.builder.compare(&branch, merge.slowdown.interval).await {
                Compared::Worse(slowdown) => return Ok(Regression::whole(branch, slowdown)),
                Compared::NotWorse if trimmed == 0 => return Err(Note::BranchIsHarmless),
                Compared::NotWorse | Compared::Unsettled | Compared::Halted => break,
                Compared::Broken(broken) if broken.side == Some(Side::Good) => _ = branch.remove(0),
                Compared::Broken(_) => _ = branch.pop(),
            }
        }
        Err(Note::BranchNotMeasured)
    }

    fn stop(&mut self, rest: Rest, has_culprits: bool, suspects: Vec<String>) {
        let why =
            rest::of_search(Level::Commit, rest, has_culprits, suspects, self.timing.why_halted());
        self.stopped = self.stopped.take().or(why);
        self.spread |= rest == Rest::Spread;
    }

    fn name(&self, range: &Regression<'a>, span: Span) -> String {
        let states = self.states;
        let regression = Sides { good: range.states[span.good], bad: range.states[span.bad] };
        match span.bad - span.good {
            1 => states.short(states.change(regression)),
            _ => format!("{}..{}", states.short(regression.good), states.short(regression.bad)),
        }
    }

    fn warn_of_undone(&self, range: &Regression<'a>, regression: &SpanRegression) {
        let (change, ratio) = (self.name(range, regression.span), regression.effect.estimate.exp());
        self.states.lab.warn(Warning::UndoneLater { change, ratio });
    }
}
