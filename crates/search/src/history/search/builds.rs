//! Which positions to build, and which builds to cancel.

use std::collections::BTreeSet;

use super::{HistorySearch, WORTH_BUILDING};
use crate::Search;
use crate::history::Span;
use crate::history::agenda::is_too_long;
use crate::history::positions::room;

/// A build that no block accounts for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Build {
    Done {
        seconds: f64,
    },
    /// Left by an earlier investigation, so it says nothing about the price of the next.
    Cached,
    Broken,
}

impl HistorySearch {
    /// Up to `count` positions that are neither built nor requested, likeliest to be asked for
    /// first.
    pub fn likely_builds(&self, count: usize) -> Vec<usize> {
        if self.is_finished() {
            return Vec::new();
        }
        let (building, mut gaps) = (self.building(), Vec::new());
        for candidate in
            self.agenda.candidates.iter().filter(|candidate| candidate.large >= WORTH_BUILDING)
        {
            let density = candidate.large / self.positions.mass(candidate.span);
            let inside = self.positions.gaps(candidate.span, &building);
            gaps.extend(inside.into_iter().map(|(gap, weight)| (gap, density * weight)));
        }
        gaps.sort_by(|a, b| b.1.total_cmp(&a.1));
        let next = gaps.iter().flat_map(|&gap| self.positions.cuts(&[gap], self.capacity));
        self.planned.iter().rev().copied().chain(next).take(count).collect()
    }

    /// Takes a position that was built outside any request. The search prefers it to a new build.
    pub fn record_build(&mut self, position: usize, build: Build) {
        let is_confirming = |span: Span| span.good < position && position < span.bad;
        if self.is_finished()
            || position >= self.positions.last()
            || self.profile.node(position).is_some()
            || self.positions.broken.contains(&position)
            || self.held_spans().any(is_confirming)
        {
            return;
        }
        if let Build::Done { seconds } = build {
            self.prices.built(seconds);
        }
        if build == Build::Broken {
            self.discard(position);
        } else {
            self.profile.add(position);
        }
        self.review();
    }

    /// The spans that are confirmed or being confirmed.
    fn held_spans(&self) -> impl Iterator<Item = Span> {
        self.regressions
            .iter()
            .map(|regression| regression.span)
            .chain(self.confirmation.iter().map(|c| c.span))
    }

    /// The positions that are planned or requested, and not yet known to work.
    fn building(&self) -> BTreeSet<usize> {
        let asked = self.outstanding.values().chain(&self.planned).copied();
        asked.filter(|&position| self.profile.node(position).is_none()).collect()
    }

    /// Shares the idle builders among the spans to cut. Builds already under way in a span will
    /// narrow it, so it waits for them unless there are builders enough to finish it.
    pub(super) fn plan(&mut self) {
        let building = self.building();
        let mut idle = self.capacity.saturating_sub(building.len());
        let is_waiting = |span: &Span| building.range(span.good..span.bad).next().is_some();
        if let Some(span) = self.agenda.examine.filter(|span| !is_waiting(span)) {
            let gaps = self.positions.gaps(span, &building);
            let widest = gaps.iter().map(|(gap, _)| gap).max_by_key(|&&gap| room(gap));
            self.planned.extend(widest.map(|gap| gap.good.midpoint(gap.bad)));
        }
        for (index, span) in self.agenda.cut.iter().enumerate() {
            let count = idle.div_ceil(self.agenda.cut.len() - index);
            let gaps = self.positions.gaps(*span, &building);
            if !is_waiting(span) || gaps.iter().map(|&(gap, _)| room(gap)).sum::<usize>() <= count {
                let cuts = self.positions.cuts(&gaps, count);
                idle -= cuts.len();
                self.planned.extend(cuts);
            }
        }
    }

    /// Drops the requests and plans that the agenda no longer calls for.
    pub(super) fn cancel(&mut self) {
        let mut builds = self.building();
        for position in self.building() {
            if !self.is_worth_building(position, &builds) {
                builds.remove(&position);
            }
        }
        let is_timing = !self.agenda.time.is_empty();
        self.outstanding.retain(|_, position| {
            builds.contains(position) || is_timing && self.profile.node(*position).is_some()
        });
        self.planned.retain(|position| builds.contains(position));
    }

    fn is_worth_building(&self, position: usize, builds: &BTreeSet<usize>) -> bool {
        let holds = |span: Span| span.good < position && position < span.bad;
        if self.held_spans().any(holds) {
            return false;
        }
        let mut likely =
            self.agenda.candidates.iter().filter(|candidate| candidate.likely >= WORTH_BUILDING);
        // Without it, a stretch beyond the culprit would have to be examined later.
        let others =
            || self.profile.nodes().iter().map(|n| n.position).chain(builds.iter().copied());
        let around = Span {
            good: others().filter(|&other| other < position).max().unwrap_or(0),
            bad: others().filter(|&other| other > position).min().unwrap_or(position),
        };
        let is_lookout = is_too_long(around, &self.positions);
        !self.agenda.time.is_empty()
            || self.agenda.examine.is_some_and(holds)
            || likely.any(|candidate| {
                holds(candidate.span) || is_lookout && candidate.span.bad < position
            })
    }
}
