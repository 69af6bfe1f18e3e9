//! Finds the culprits among changes of which any subset can be asked for.
//!
//! A hunt picks a suspect, a test confirms it, the rest is weighed, and if enough is left the
//! next hunt starts without the culprit. A suspect that shows only one way is held while the next
//! hunt looks for its partners, and then they are tested together.

use crate::clusters::Clusters;
use crate::hunt::{Hunt, HuntResult};
use crate::planner::Planner;
use crate::posterior::Posterior;
use crate::suspect_test::{MAX_DISMISSALS, Remainder, Sizes, SuspectTest, TestResult};
use crate::{
    Bond, Conclusion, Culprit, Interval, Outcome, Phase, Progress, Request, RequestId, Rest,
    Search, Settings, Subset,
};

/// A rest under this share of the whole is not searched, and no hunt looks for less.
pub(crate) const NEGLIGIBLE_SHARE: f64 = 0.13;

/// This much of the prior is spread evenly, so that a wrong profile costs under two samples.
const DISTRUST: f64 = 0.3;

/// When this many suspects have proved too small to name, the slowdown is spread.
const MAX_SLIGHT: usize = 2;

/// A larger group of inseparable changes says too little to be called a culprit.
const MAX_INSEPARABLE: usize = 4;

/// This part of a later hunt's requests time the rest again, in case it was only noise.
const RECHECKS: f64 = 0.2;

enum SubsetStage {
    Hunting(Hunt),
    /// With the hunt to go back to, unless a held group is under test.
    Testing(Box<SuspectTest>, Bond, Option<Hunt>),
    /// The latest finding's test goes on for the rest alone.
    Weighing,
    Finished(Rest),
}

struct ProvenCulprit {
    culprit: Culprit,
    test: Box<SuspectTest>,
    /// The part it explains of what was unexplained before it.
    fraction: f64,
}

pub struct SubsetSearch {
    planner: Planner,
    prior: Vec<f64>,
    whole: Interval,
    clusters: Clusters,
    stage: SubsetStage,
    findings: Vec<ProvenCulprit>,
    /// The changes of no finding, and their slowdown as last measured.
    unexplained: Subset,
    gap: f64,
    /// Held changes that need a partner. Hunts put them in both variants.
    needy: Subset,
    /// Held changes that another covers for. Hunts put them in neither.
    covered: Subset,
    /// Suspects whose test could not be built.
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
            stage: SubsetStage::Finished(Rest::Unfinished),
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
        for ProvenCulprit { culprit, fraction, .. } in &self.findings {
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
            SubsetStage::Hunting(hunt) => suspects.extend(hunt.suspects()),
            SubsetStage::Testing(test, _, Some(_)) => suspects.extend(test.changes.iter()),
            SubsetStage::Testing(_, _, None) | SubsetStage::Weighing | SubsetStage::Finished(_) => {
            }
        }
        let rest =
            if let SubsetStage::Finished(rest) = self.stage { rest } else { Rest::Unfinished };
        Conclusion { whole: self.whole, culprits, unexplained, rest, suspects }
    }

    fn is_nameable(&self, culprit: &Culprit) -> bool {
        let size = culprit.changes.len();
        culprit.bond != Bond::Inseparable
            || size == 2
            || size <= MAX_INSEPARABLE && size < self.prior.len()
    }

    fn held(&self) -> Subset {
        self.needy.with(&self.covered)
    }

    /// The whole slowdown, by which crumbs are judged. The ends may have drawn lucky layouts, so
    /// the first culprit's effect corrects them upwards.
    fn slowdown(&self) -> f64 {
        let first = self.findings.first().map_or(0.0, |finding| finding.test.effect());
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
    fn hunt(&mut self, gap: f64) -> SubsetStage {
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

    fn follow(&mut self, hunt: Hunt) -> SubsetStage {
        match hunt.result(&self.clusters) {
            None => SubsetStage::Hunting(hunt),
            Some(HuntResult::Nobody) => self.finish(Rest::Spread),
            Some(HuntResult::Unbuildable) => self.finish(Rest::Unbuildable),
            Some(HuntResult::Suspect { changes, effect }) => {
                let bond = if changes.len() == 1 { Bond::Alone } else { Bond::Inseparable };
                SubsetStage::Testing(self.test(changes, effect), bond, Some(hunt))
            }
        }
    }

    fn test(&self, changes: Subset, expected: f64) -> Box<SuspectTest> {
        let sizes = Sizes { expected, least: self.least_worth_naming() };
        let all = Subset::all(self.prior.len());
        Box::new(SuspectTest::new(&self.planner.settings, &all, &self.unexplained, changes, sizes))
    }

    fn judge(&mut self, test: Box<SuspectTest>, bond: Bond, hunt: Option<Hunt>) -> SubsetStage {
        let Some(verdict) = test.verdict() else { return SubsetStage::Testing(test, bond, hunt) };
        let changes = &test.changes;

        if !matches!(verdict, TestResult::Dismissed | TestResult::Slight) {
            self.clusters.remove(changes);
        }
        match (verdict, hunt) {
            (TestResult::Confirmed { added, removed }, _) => {
                self.unexplained = self.unexplained.without(changes);
                self.needy = self.needy.without(changes);
                self.covered = self.covered.without(changes);
                let (changes, layout_range) = (changes.iter().collect(), test.layout_range());
                let culprit = Culprit { changes, bond, added, removed, share: 0.0, layout_range };
                self.findings.push(ProvenCulprit { culprit, test, fraction: 0.0 });
                self.weigh(None)
            }
            // A held group still lacks a member.
            (TestResult::NeedsPartner(effect) | TestResult::Covered(effect), None) => {
                self.hunt(effect)
            }
            (TestResult::Unbuildable, None) => self.finish(Rest::Unbuildable),
            // A test of every change has only one way, and has spent all of alpha.
            (TestResult::Slight | TestResult::Dismissed, Some(_))
                if changes.len() == self.prior.len() =>
            {
                self.finish(Rest::Unfinished)
            }
            // Each member of the group is proven, so this was bad luck.
            (TestResult::Slight | TestResult::Dismissed, None) => self.retry(|search| {
                SubsetStage::Testing(search.test(changes.clone(), search.gap), bond, None)
            }),
            (TestResult::NeedsPartner(effect), Some(_)) => {
                self.needy = self.needy.with(changes);
                self.regroup(changes, self.needy.clone(), Bond::SlowOnlyTogether, effect)
            }
            (TestResult::Covered(effect), Some(_)) => {
                self.covered = self.covered.with(changes);
                self.regroup(changes, self.covered.clone(), Bond::Redundant, effect)
            }
            (TestResult::Unbuildable, Some(_)) => {
                self.untried = self.untried.with(changes);
                self.retry(|search| search.hunt(search.gap))
            }
            (verdict @ (TestResult::Slight | TestResult::Dismissed), Some(mut hunt)) => {
                self.slight += usize::from(matches!(verdict, TestResult::Slight));
                if self.slight == MAX_SLIGHT {
                    return self.finish(Rest::Spread);
                }
                hunt.resume(changes);
                self.retry(|search| search.follow(hunt))
            }
        }
    }

    /// Counts a test that came to nothing, and goes on if the error budget allows another.
    fn retry(&mut self, next: impl FnOnce(&mut Self) -> SubsetStage) -> SubsetStage {
        self.dismissals += 1;
        if self.dismissals < MAX_DISMISSALS { next(self) } else { self.finish(Rest::Unfinished) }
    }

    /// Tries the held group that `newcomer` has joined, or hunts on if it is the first member.
    fn regroup(
        &mut self,
        newcomer: &Subset,
        group: Subset,
        bond: Bond,
        effect: f64,
    ) -> SubsetStage {
        if group == *newcomer {
            self.hunt(effect)
        } else {
            SubsetStage::Testing(self.test(group, effect), bond, None)
        }
    }

    /// Updates the latest finding's share, and decides about the rest. `hunt` is the one already
    /// looking into it, if any.
    fn weigh(&mut self, hunt: Option<Hunt>) -> SubsetStage {
        let negligible = self.negligible();
        let gap = match &self.findings[..] {
            [.., earlier, _] => earlier.test.rough_rest(),
            _ => Some(self.whole.rough()),
        };
        let ProvenCulprit { test, fraction, .. } =
            self.findings.last_mut().expect("a finding to weigh");
        let rest = test.rest().unwrap_or((self.gap - test.effect()).max(0.0));
        *fraction = test.effect() / (test.effect() + rest);
        match (test.remainder(negligible, gap), hunt) {
            (Some(Remainder::Negligible), _) => self.finish(Rest::Negligible),
            (_, Some(hunt)) => SubsetStage::Hunting(hunt),
            (None, None) => SubsetStage::Weighing,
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
    fn finish(&self, rest: Rest) -> SubsetStage {
        let hidden = self.findings.iter().any(|finding| !self.is_nameable(&finding.culprit));
        SubsetStage::Finished(if hidden || rest != Rest::Negligible && !self.untried.is_empty() {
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
        let latest = self.findings.last_mut().map(|finding| &mut finding.test);
        match &mut self.stage {
            SubsetStage::Hunting(hunt) => latest
                .filter(|_| planner.random.chance(RECHECKS))
                .and_then(|test| test.request_rest(planner))
                .or_else(|| Some(hunt.request(planner, &mut self.clusters))),
            SubsetStage::Testing(test, ..) => test.request(planner),
            SubsetStage::Weighing => latest?.request_rest(planner),
            SubsetStage::Finished(_) => None,
        }
    }

    fn record(&mut self, id: RequestId, outcome: Outcome) {
        if !self.wants(id) {
            return;
        }
        let (planner, clusters) = (&mut self.planner, &mut self.clusters);
        let stage = std::mem::replace(&mut self.stage, SubsetStage::Finished(Rest::Unfinished));
        let weighed = self.findings.last_mut().filter(|finding| finding.test.wants_for_rest(id));
        self.stage = match (weighed, stage) {
            (Some(finding), stage) => {
                finding.test.record(planner, clusters, id, &outcome);
                match stage {
                    SubsetStage::Hunting(hunt) => self.weigh(Some(hunt)),
                    SubsetStage::Weighing => self.weigh(None),
                    SubsetStage::Testing(..) | SubsetStage::Finished(_) => stage,
                }
            }
            (None, SubsetStage::Hunting(mut hunt)) => {
                hunt.record(planner, clusters, id, &outcome);
                self.follow(hunt)
            }
            (None, SubsetStage::Testing(mut test, bond, hunt)) => {
                test.record(planner, clusters, id, &outcome);
                self.judge(test, bond, hunt)
            }
            (None, stage @ (SubsetStage::Weighing | SubsetStage::Finished(_))) => stage,
        };
    }

    fn wants(&self, id: RequestId) -> bool {
        let for_rest = self.findings.last().is_some_and(|finding| finding.test.wants_for_rest(id));
        match &self.stage {
            SubsetStage::Hunting(hunt) => for_rest || hunt.wants(id),
            SubsetStage::Testing(test, ..) => for_rest || test.wants(id),
            SubsetStage::Weighing => for_rest,
            SubsetStage::Finished(_) => false,
        }
    }

    fn is_finished(&self) -> bool {
        matches!(self.stage, SubsetStage::Finished(_))
    }

    fn progress(&self) -> Progress {
        let (candidates_left, phase, pairs) = match &self.stage {
            SubsetStage::Hunting(hunt) => {
                (hunt.candidates_left(), Phase::Narrowing, hunt.forecast(&self.planner))
            }
            SubsetStage::Testing(test, ..) => {
                (test.changes.len(), Phase::Confirming, test.forecast(&self.planner))
            }
            SubsetStage::Weighing => (0, Phase::Confirming, 1),
            SubsetStage::Finished(_) => (0, Phase::Confirming, 0),
        };
        Progress { candidates_left, phase, pairs_needed: Some(pairs) }
    }
}
