//! Finds the culprits among changes of which any subset can be asked for.
//!
//! A hunt picks a suspect, a trial confirms it, the rest is weighed, and if enough is left the
//! next hunt starts without the culprit. A suspect that shows only one way is held while the next
//! hunt looks for its partners, and then they stand trial together.

use crate::clusters::Clusters;
use crate::hunt::{Hunt, Lead};
use crate::planner::Planner;
use crate::posterior::Posterior;
use crate::trial::{MOST_DISMISSALS, Remainder, Sizes, Trial, Verdict};
use crate::{
    Bond, Conclusion, Culprit, Interval, Outcome, Phase, Progress, Request, RequestId, Rest,
    Search, Settings, Subset,
};

/// A rest under this share of the whole is not searched, and no hunt looks for less.
const NEGLIGIBLE_SHARE: f64 = 0.13;

/// This much of the prior is spread evenly, so that a wrong profile costs under two samples.
const DISTRUST: f64 = 0.3;

/// When this many suspects have proved too small to name, the slowdown is spread.
const MOST_SLIGHT: usize = 2;

/// A larger group of inseparable changes says too little to be called a culprit.
const MOST_INSEPARABLE: usize = 4;

/// This part of a later hunt's requests time the rest again, in case it was only noise.
const RECHECKS: f64 = 0.2;

enum Stage {
    Hunting(Hunt),
    /// With the hunt to go back to, unless a held group is on trial.
    Trying(Box<Trial>, Bond, Option<Hunt>),
    /// The latest finding's trial goes on for the rest alone.
    Weighing,
    Finished(Rest),
}

struct Finding {
    culprit: Culprit,
    trial: Box<Trial>,
    /// The part it explains of what was unexplained before it.
    fraction: f64,
}

pub struct SubsetSearch {
    planner: Planner,
    prior: Vec<f64>,
    whole: Interval,
    clusters: Clusters,
    stage: Stage,
    findings: Vec<Finding>,
    /// The changes of no finding, and their slowdown as last measured.
    unexplained: Subset,
    gap: f64,
    /// Held changes that need a partner. Hunts put them in both variants.
    needy: Subset,
    /// Held changes that another covers for. Hunts put them in neither.
    covered: Subset,
    /// Suspects whose trial could not be built.
    untried: Subset,
    dismissals: usize,
    slight: usize,
}

impl SubsetSearch {
    /// `prior` has a positive weight for each change, and may be wrong. `whole` comes from a
    /// [`Comparison`](crate::Comparison) of none against all that answered that all is worse.
    pub fn new(settings: Settings, prior: Vec<f64>, whole: Interval) -> Self {
        let changes = prior.len();
        let mut search = Self {
            planner: Planner::new(settings, 1 + changes as u64),
            prior: prior
                .into_iter()
                .map(|w| if w.is_normal() { w.max(0.0) } else { 0.0 })
                .collect(),
            whole,
            clusters: Clusters::new(changes),
            stage: Stage::Finished(Rest::Unfinished),
            findings: Vec::new(),
            unexplained: Subset::all(changes),
            gap: whole.estimate.max(settings.margin() / 2.0).max(1e-9),
            needy: Subset::none(),
            covered: Subset::none(),
            untried: Subset::none(),
            dismissals: 0,
            slight: 0,
        };
        search.stage = search.hunt(search.gap);
        search
    }

    /// What is proven so far.
    pub fn conclusion(&self) -> Conclusion {
        let mut culprits = Vec::new();
        let mut suspects: Vec<usize> = self.held().with(&self.untried).iter().collect();
        let mut left = 1.0;
        for Finding { culprit, fraction, .. } in &self.findings {
            if self.is_nameable(culprit) {
                culprits.push(Culprit { share: left * fraction, ..culprit.clone() });
            } else if culprit.changes.len() < self.prior.len() {
                suspects.extend(&culprit.changes);
            }
            left *= 1.0 - fraction;
        }
        culprits.sort_by(|a, b| b.share.total_cmp(&a.share));
        let unexplained = (1.0 - culprits.iter().map(|c| c.share).sum::<f64>()).max(0.0);
        match &self.stage {
            Stage::Hunting(hunt) => suspects.extend(hunt.suspects()),
            Stage::Trying(trial, _, Some(_)) => suspects.extend(trial.changes.iter()),
            Stage::Trying(_, _, None) | Stage::Weighing | Stage::Finished(_) => {}
        }
        let rest = if let Stage::Finished(rest) = self.stage { rest } else { Rest::Unfinished };
        Conclusion { whole: self.whole, culprits, unexplained, rest, suspects }
    }

    fn is_nameable(&self, culprit: &Culprit) -> bool {
        let size = culprit.changes.len();
        culprit.bond != Bond::Inseparable
            || size == 2
            || size <= MOST_INSEPARABLE && size < self.prior.len()
    }

    fn held(&self) -> Subset {
        self.needy.with(&self.covered)
    }

    /// The whole slowdown, by which crumbs are judged. The ends may have drawn lucky layouts, so
    /// the first culprit's effect corrects them upwards.
    fn slowdown(&self) -> f64 {
        let first = self.findings.first().map_or(0.0, |finding| finding.trial.effect());
        self.whole.estimate.max(first)
    }

    fn negligible(&self) -> f64 {
        (NEGLIGIBLE_SHARE * self.slowdown()).max(self.planner.settings.margin())
    }

    /// A tenth of the whole. Among over a hundred changes, ten times their mean share stands out
    /// enough, down to a twentieth.
    fn least_worth_naming(&self) -> f64 {
        let share = (10.0 / self.prior.len() as f64).clamp(0.05, 0.1);
        (share * self.slowdown()).max(self.planner.settings.margin() / 2.0)
    }

    /// Starts a hunt for a slowdown of about `gap`.
    fn hunt(&mut self, gap: f64) -> Stage {
        let pool = self.clusters.changes();
        if pool.is_empty() {
            return self.finish(Rest::Unfinished);
        }
        let total = pool.iter().map(|change| self.prior[change]).sum::<f64>();
        let even = 1.0 / pool.len() as f64;
        let mut prior = vec![0.0; self.prior.len()];
        for change in pool.iter() {
            let given = if total > 0.0 { self.prior[change] / total } else { even };
            prior[change] = (1.0 - DISTRUST) * given + DISTRUST * even;
        }
        let posterior = Posterior::new(self.planner.settings.noise, prior, gap, self.negligible());
        self.follow(Hunt::new(self.needy.clone(), pool, posterior))
    }

    fn follow(&mut self, hunt: Hunt) -> Stage {
        match hunt.lead(&self.clusters) {
            None => Stage::Hunting(hunt),
            Some(Lead::Nobody) => self.finish(Rest::Spread),
            Some(Lead::Unbuildable) => self.finish(Rest::Unbuildable),
            Some(Lead::Suspect { changes, effect }) => {
                let bond = if changes.len() == 1 { Bond::Alone } else { Bond::Inseparable };
                Stage::Trying(self.trial(changes, effect), bond, Some(hunt))
            }
        }
    }

    fn trial(&self, changes: Subset, expected: f64) -> Box<Trial> {
        let sizes = Sizes { expected, least: self.least_worth_naming() };
        let all = Subset::all(self.prior.len());
        Box::new(Trial::new(&self.planner.settings, &all, &self.unexplained, changes, sizes))
    }

    fn judge(&mut self, trial: Box<Trial>, bond: Bond, hunt: Option<Hunt>) -> Stage {
        let Some(verdict) = trial.verdict() else { return Stage::Trying(trial, bond, hunt) };
        let changes = &trial.changes;

        if !matches!(verdict, Verdict::Dismissed | Verdict::Slight) {
            self.clusters.remove(changes);
        }
        match (verdict, hunt) {
            (Verdict::Confirmed { added, removed }, _) => {
                self.unexplained = self.unexplained.without(changes);
                self.needy = self.needy.without(changes);
                self.covered = self.covered.without(changes);
                let (changes, layout_range) = (changes.iter().collect(), trial.layout_range());
                let culprit = Culprit { changes, bond, added, removed, share: 0.0, layout_range };
                self.findings.push(Finding { culprit, trial, fraction: 0.0 });
                self.weigh(None)
            }
            // A held group still lacks a member.
            (Verdict::NeedsPartner(effect) | Verdict::Covered(effect), None) => self.hunt(effect),
            (Verdict::Unbuildable, None) => self.finish(Rest::Unbuildable),
            // A trial of every change has only one way, and has spent all of alpha.
            (Verdict::Slight | Verdict::Dismissed, Some(_))
                if changes.len() == self.prior.len() =>
            {
                self.finish(Rest::Unfinished)
            }
            // Each member of the group is proven, so this was bad luck.
            (Verdict::Slight | Verdict::Dismissed, None) => self.retry(|search| {
                Stage::Trying(search.trial(changes.clone(), search.gap), bond, None)
            }),
            (Verdict::NeedsPartner(effect), Some(_)) => {
                self.needy = self.needy.with(changes);
                self.regroup(changes, self.needy.clone(), Bond::SlowOnlyTogether, effect)
            }
            (Verdict::Covered(effect), Some(_)) => {
                self.covered = self.covered.with(changes);
                self.regroup(changes, self.covered.clone(), Bond::Redundant, effect)
            }
            (Verdict::Unbuildable, Some(_)) => {
                self.untried = self.untried.with(changes);
                self.retry(|search| search.hunt(search.gap))
            }
            (verdict @ (Verdict::Slight | Verdict::Dismissed), Some(mut hunt)) => {
                self.slight += usize::from(matches!(verdict, Verdict::Slight));
                if self.slight == MOST_SLIGHT {
                    return self.finish(Rest::Spread);
                }
                hunt.resume(changes);
                self.retry(|search| search.follow(hunt))
            }
        }
    }

    /// Counts a trial that came to nothing, and goes on if the error budget allows another.
    fn retry(&mut self, next: impl FnOnce(&mut Self) -> Stage) -> Stage {
        self.dismissals += 1;
        if self.dismissals < MOST_DISMISSALS { next(self) } else { self.finish(Rest::Unfinished) }
    }

    /// Tries the held group that `newcomer` has joined, or hunts on if it is the first member.
    fn regroup(&mut self, newcomer: &Subset, group: Subset, bond: Bond, effect: f64) -> Stage {
        if group == *newcomer {
            self.hunt(effect)
        } else {
            Stage::Trying(self.trial(group, effect), bond, None)
        }
    }

    /// Updates the latest finding's share, and decides about the rest. `hunt` is the one already
    /// looking into it, if any.
    fn weigh(&mut self, hunt: Option<Hunt>) -> Stage {
        let negligible = self.negligible();
        let gap = match &self.findings[..] {
            [.., earlier, _] => earlier.trial.rough_rest(),
            _ => Some(self.whole.rough()),
        };
        let Finding { trial, fraction, .. } = self.findings.last_mut().expect("a finding to weigh");
        let rest = trial.rest().unwrap_or((self.gap - trial.effect()).max(0.0));
        *fraction = trial.effect() / (trial.effect() + rest);
        match (trial.remainder(negligible, gap), hunt) {
            (Some(Remainder::Negligible), _) => self.finish(Rest::Negligible),
            (_, Some(hunt)) => Stage::Hunting(hunt),
            (None, None) => Stage::Weighing,
            (Some(Remainder::Unbuildable), None) if rest < negligible => {
                self.finish(Rest::Negligible)
            }
            (Some(Remainder::Large | Remainder::Unbuildable), None) => {
                self.gap = rest;
                self.hunt(rest)
            }
        }
    }

    /// Ends with `rest`, unless something set aside on the way accounts for it better.
    fn finish(&self, rest: Rest) -> Stage {
        let hidden = self.findings.iter().any(|finding| !self.is_nameable(&finding.culprit));
        Stage::Finished(if hidden || rest != Rest::Negligible && !self.untried.is_empty() {
            Rest::Unbuildable
        } else if rest == Rest::Spread && !self.held().is_empty() {
            Rest::Unfinished
        } else {
            rest
        })
    }
}

impl Search for SubsetSearch {
    fn request(&mut self) -> Option<Request> {
        let planner = &mut self.planner;
        let latest = self.findings.last_mut().map(|finding| &mut finding.trial);
        match &mut self.stage {
            Stage::Hunting(hunt) => latest
                .filter(|_| planner.random.chance(RECHECKS))
                .and_then(|trial| trial.request_rest(planner))
                .or_else(|| Some(hunt.request(planner, &mut self.clusters))),
            Stage::Trying(trial, ..) => trial.request(planner),
            Stage::Weighing => latest?.request_rest(planner),
            Stage::Finished(_) => None,
        }
    }

    fn record(&mut self, id: RequestId, outcome: Outcome) {
        if !self.wants(id) {
            return;
        }
        let (planner, clusters) = (&mut self.planner, &mut self.clusters);
        let stage = std::mem::replace(&mut self.stage, Stage::Finished(Rest::Unfinished));
        let weighed = self.findings.last_mut().filter(|finding| finding.trial.wants_for_rest(id));
        self.stage = match (weighed, stage) {
            (Some(finding), stage) => {
                finding.trial.record(planner, clusters, id, &outcome);
                match stage {
                    Stage::Hunting(hunt) => self.weigh(Some(hunt)),
                    Stage::Weighing => self.weigh(None),
                    Stage::Trying(..) | Stage::Finished(_) => stage,
                }
            }
            (None, Stage::Hunting(mut hunt)) => {
                hunt.record(planner, clusters, id, &outcome);
                self.follow(hunt)
            }
            (None, Stage::Trying(mut trial, bond, hunt)) => {
                trial.record(planner, clusters, id, &outcome);
                self.judge(trial, bond, hunt)
            }
            (None, stage @ (Stage::Weighing | Stage::Finished(_))) => stage,
        };
    }

    fn wants(&self, id: RequestId) -> bool {
        let for_rest = self.findings.last().is_some_and(|finding| finding.trial.wants_for_rest(id));
        match &self.stage {
            Stage::Hunting(hunt) => for_rest || hunt.wants(id),
            Stage::Trying(trial, ..) => for_rest || trial.wants(id),
            Stage::Weighing => for_rest,
            Stage::Finished(_) => false,
        }
    }

    fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Finished(_))
    }

    fn progress(&self) -> Progress {
        let (candidates_left, phase, pairs) = match &self.stage {
            Stage::Hunting(hunt) => {
                (hunt.candidates_left(), Phase::Narrowing, hunt.forecast(&self.planner))
            }
            Stage::Trying(trial, ..) => {
                (trial.changes.len(), Phase::Confirming, trial.forecast(&self.planner))
            }
            Stage::Weighing => (0, Phase::Confirming, 1),
            Stage::Finished(_) => (0, Phase::Confirming, 0),
        };
        Progress { candidates_left, phase, pairs_needed: Some(pairs) }
    }
}
