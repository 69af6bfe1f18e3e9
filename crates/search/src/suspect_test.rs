//! Proves or dismisses a suspect on fresh pairs and fresh layouts.
//!
//! Three contrasts are timed in turn: the suspect added to good, the suspect removed from bad, and
//! the rest of the changes against good. The first two decide. The third gives the share against a
//! whole measured at the same time, and says whether to search on.

use perfsect_model::finding::Estimate;

use crate::clusters::Clusters;
use crate::contrast::Contrast;
use crate::planner::Planner;
use crate::{Interval, Outcome, Request, RequestId, Settings, Subset};

/// A search gives up after this many dismissals, so at most this many innocents are tested.
pub(crate) const MAX_DISMISSALS: usize = 8;

/// A suspect is dismissed when both ways are proven small at this level.
const DISMISSAL_ALPHA: f64 = 0.05;

/// A way shows nothing if it is proven at this level to be under a quarter of the other.
const ABSENCE_ALPHA: f64 = 0.02;

/// A rest is worth a hunt once it is proven at this level.
const REST_ALPHA: f64 = 0.01;

/// Each way gets this many samples for one of the rest, which needs an estimate and no proof.
const WAY_PER_REST: f64 = 2.5;

/// A contrast is given up when it has broken this much more often than it has been timed.
const MAX_BREAKS: usize = 8;

/// Effects as log ratios.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    /// What the suspect is thought to cost.
    pub(crate) expected: f64,
    /// The least that is worth naming.
    pub(crate) least: f64,
}

pub(crate) enum TestResult {
    Confirmed {
        added: Interval,
        removed: Interval,
    },
    /// Removing it cures this much, but adding it does nothing.
    NeedsPartner(f64),
    /// Adding it costs this much, but removing it cures nothing.
    Covered(f64),
    /// Too small to name, and the hunt had nothing larger to offer.
    Slight,
    Dismissed,
    Unbuildable,
}

pub(crate) enum Remainder {
    Negligible,
    Large,
    Unbuildable,
}

/// A contrast that routes around broken variants.
struct Way {
    contrast: Contrast,
    baseline: Subset,
    candidate: Subset,
    breaks: usize,
}

impl Way {
    fn new(settings: &Settings, baseline: Subset, candidate: Subset) -> Self {
        let contrast = Contrast::new(settings, baseline.clone(), candidate.clone());
        Self { contrast, baseline, candidate, breaks: 0 }
    }

    fn is_unbuildable(&self) -> bool {
        self.breaks >= MAX_BREAKS + self.contrast.series.len()
    }

    /// Moves a bystander to the other side in both variants. They still differ by the suspect
    /// alone, so an innocent suspect still shows nothing.
    fn detour(&mut self, bystander: &Subset) {
        let (baseline, candidate) = (&self.baseline, &self.candidate);
        if bystander.iter().any(|change| candidate.contains(change)) {
            if candidate.without(bystander) != baseline.without(bystander) {
                self.contrast.redirect(baseline.without(bystander), candidate.without(bystander));
            }
        } else {
            self.contrast.redirect(baseline.with(bystander), candidate.with(bystander));
        }
    }
}

pub(crate) struct SuspectTest {
    pub(crate) changes: Subset,
    sizes: Sizes,
    /// The level at which each way is proven.
    alpha: f64,
    added: Way,
    /// `None` if the suspect is every change, when adding and removing it are one contrast.
    removed: Option<Way>,
    /// `None` if no other change is left.
    rest: Option<Way>,
}

impl SuspectTest {
    /// `unexplained` holds the changes, the suspect's among them, that are not yet confirmed.
    pub(crate) fn new(
        settings: &Settings,
        all: &Subset,
        unexplained: &Subset,
        changes: Subset,
        sizes: Sizes,
    ) -> Self {
        let (cured, rest) = (all.without(&changes), unexplained.without(&changes));
        Self {
            sizes,
            // An innocent passes both ways with probability alpha², so all of them together
            // spend at most half of the settings' alpha.
            alpha: settings.alpha.min(0.5 / MAX_DISMISSALS as f64),
            added: Way::new(settings, Subset::none(), changes.clone()),
            removed: (!cured.is_empty()).then(|| Way::new(settings, cured, all.clone())),
            rest: (!rest.is_empty()).then(|| Way::new(settings, Subset::none(), rest)),
            changes,
        }
    }

    /// A request for whichever contrast is furthest behind.
    pub(crate) fn request(&mut self, planner: &mut Planner) -> Option<Request> {
        let (added, removed) = self.ways();
        let open = [self.is_open(added, removed), self.is_open(removed, added)];
        // Timing the rest is wasted on a suspect that will not be confirmed.
        let doubtful = [added, removed]
            .iter()
            .any(|way| way.rough().is_some_and(|e| e.value < self.sizes.expected / 3.0));
        let ways = [Some(&mut self.added), self.removed.as_mut()].into_iter().zip(open);
        let ways = ways.filter_map(|(way, open)| way.filter(|_| open));
        let ways = ways.map(|way| (way.contrast.load() as f64, way));
        let rest = self.rest.as_mut().filter(|way| !way.is_unbuildable() && !doubtful);
        let rest = rest.map(|way| (1.0 + WAY_PER_REST * way.contrast.load() as f64, way));
        let wanting = ways.chain(rest).filter(|(_, way)| way.contrast.can_learn_more());
        wanting.min_by(|a, b| a.0.total_cmp(&b.0))?.1.contrast.request(planner)
    }

    /// A request for the rest alone, once the suspect is confirmed.
    pub(crate) fn request_rest(&mut self, planner: &mut Planner) -> Option<Request> {
        self.rest.as_mut().filter(|way| !way.is_unbuildable())?.contrast.request(planner)
    }

    pub(crate) fn wants(&self, id: RequestId) -> bool {
        let (added, removed) = self.ways();
        added.wants(id) || removed.wants(id) || self.wants_for_rest(id)
    }

    pub(crate) fn wants_for_rest(&self, id: RequestId) -> bool {
        self.rest.as_ref().is_some_and(|way| way.contrast.wants(id) && !way.is_unbuildable())
    }

    pub(crate) fn record(
        &mut self,
        planner: &mut Planner,
        clusters: &Clusters,
        id: RequestId,
        outcome: &Outcome,
    ) {
        let ways = [Some(&mut self.added), self.removed.as_mut(), self.rest.as_mut()];
        let Some(way) = ways.into_iter().flatten().find(|way| way.contrast.wants(id)) else {
            return;
        };
        way.contrast.claim(id);
        match outcome {
            Outcome::Timed(block) => way.contrast.add(planner, block),
            Outcome::Broken(_) => {
                way.breaks += 1;
                let others =
                    clusters.list().iter().filter(|c| !self.changes.contains(c.changes[0]));
                let others: Vec<_> = others.collect();
                if way.contrast.series.is_empty() && !others.is_empty() {
                    let bystander = others[planner.random.below(others.len())];
                    way.detour(&bystander.changes.iter().copied().collect());
                }
            }
        }
    }

    /// `None` while the evidence is not yet enough.
    pub(crate) fn verdict(&self) -> Option<TestResult> {
        let (added, removed) = self.ways();

        let lopsided = |weak: &Contrast, strong: &Contrast| weak.effect() < strong.effect() / 5.0;
        let verdict = if self.added.is_unbuildable()
            || self.removed.as_ref().is_some_and(Way::is_unbuildable)
        {
            return Some(TestResult::Unbuildable);
        } else if self.is_proven(added)
            && self.is_proven(removed)
            && !lopsided(added, removed)
            && !lopsided(removed, added)
        {
            let interval = |way: &Contrast| way.series.interval(self.alpha);
            TestResult::Confirmed { added: interval(added)?, removed: interval(removed)? }
        } else if self.is_one_way(removed, added) {
            TestResult::NeedsPartner(removed.effect())
        } else if self.is_one_way(added, removed) {
            TestResult::Covered(added.effect())
        } else {
            return self.dismissal();
        };
        let size = match verdict {
            TestResult::NeedsPartner(effect) | TestResult::Covered(effect) => effect,
            // A crumb that got this far was probably lucky, so its estimate is marked down.
            _ => self.effect() - self.error().unwrap_or(0.0),
        };
        Some(if size < self.sizes.least { TestResult::Slight } else { verdict })
    }

    /// Dismissing a culprit costs only time, so it takes just weak proof that the suspect is less
    /// than expected, and estimates that say it is much less.
    fn dismissal(&self) -> Option<TestResult> {
        let Sizes { expected, least } = self.sizes;
        let (added, removed) = self.ways();
        let small = (expected / 2.0).max(1.4 * least);
        let is_small = |way: &Contrast| {
            way.effect() < small && way.series.is_below(1.4 * small, DISMISSAL_ALPHA)
        };
        let dismissed = self.effect() < least.max(expected / 4.0)
            && self.effect() + 2.0 * self.error()? < small
            && is_small(added)
            && is_small(removed);
        dismissed.then_some(if expected < 2.5 * least {
            TestResult::Slight
        } else {
            TestResult::Dismissed
        })
    }

    /// Whether the rest is under `negligible`. That is an estimate and no proof: proving it would
    /// cost many times the whole search. `None` while it could well be half as much again.
    /// `gap` is the suspect and the rest together, if that was measured.
    pub(crate) fn remainder(&self, negligible: f64, gap: Option<Estimate>) -> Option<Remainder> {
        let Some(way) = &self.rest else { return Some(Remainder::Negligible) };
        if way.is_unbuildable() {
            return Some(Remainder::Unbuildable);
        }
        let rest = way.contrast.rough()?;
        if rest.value >= negligible {
            return way
                .contrast
                .series
                .is_above(negligible / 4.0, REST_ALPHA)
                .then_some(Remainder::Large);
        }
        // What the suspect leaves of the gap is a second estimate, and costs no runs.
        let own = self.error().map(|error| Estimate { value: self.effect(), error });
        let rest = gap.zip(own).map_or(rest, |(gap, own)| rest.pooled(gap.minus(own)));
        (rest.value + 1.5 * rest.error < 1.5 * negligible).then_some(Remainder::Negligible)
    }

    /// The mean of the two ways.
    pub(crate) fn effect(&self) -> f64 {
        let (added, removed) = self.ways();
        added.effect().midpoint(removed.effect())
    }

    /// The standard error of [`SuspectTest::effect`].
    fn error(&self) -> Option<f64> {
        let (added, removed) = self.ways();
        Some(added.rough()?.error.hypot(removed.rough()?.error) / 2.0)
    }

    /// The estimated slowdown of the rest, if it has been timed.
    pub(crate) fn rest(&self) -> Option<f64> {
        match &self.rest {
            Some(way) => way.contrast.series.estimate().map(|rest| rest.value.max(0.0)),
            None => Some(0.0),
        }
    }

    /// The same with its error, once that means something.
    pub(crate) fn rough_rest(&self) -> Option<Estimate> {
        self.rest.as_ref()?.contrast.rough()
    }

    pub(crate) fn layout_range(&self) -> Option<(f64, f64)> {
        let (added, removed) = self.ways();
        let (added, removed) = (added.layout_range()?, removed.layout_range()?);
        Some((added.0.min(removed.0), added.1.max(removed.1)))
    }

    pub(crate) fn forecast(&self, planner: &Planner) -> u64 {
        let ways = [Some(&self.added), self.removed.as_ref(), self.rest.as_ref()];
        let pairs = |way: &Way| way.contrast.forecast(planner, self.sizes.expected, self.alpha);
        ways.into_iter().flatten().map(pairs).sum()
    }

    fn ways(&self) -> (&Contrast, &Contrast) {
        (&self.added.contrast, &self.removed.as_ref().unwrap_or(&self.added).contrast)
    }

    fn is_proven(&self, way: &Contrast) -> bool {
        way.series.is_above(0.0, self.alpha) && way.is_polished(self.alpha)
    }

    /// A change that shows one way only is named on that way's word, so it must be stronger: two
    /// ways for each innocent share the other half of alpha.
    fn is_proven_alone(&self, way: &Contrast) -> bool {
        way.series.is_above(0.0, self.alpha / (4 * MAX_DISMISSALS) as f64)
    }

    fn is_one_way(&self, strong: &Contrast, weak: &Contrast) -> bool {
        weak.series.is_below(strong.effect() / 4.0, ABSENCE_ALPHA) && self.is_proven_alone(strong)
    }

    /// Whether more samples of `way` could bring a verdict nearer.
    fn is_open(&self, way: &Contrast, other: &Contrast) -> bool {
        let lopsided = other.effect() < way.effect() / 4.0;
        let weak = way.effect() < other.effect() / 4.0;
        !self.is_proven(way) || weak || lopsided && !self.is_proven_alone(way)
    }
}
