//! Chooses positions to build: by the prior, and away from those that are broken.

use std::collections::BTreeSet;

use super::Span;

/// This much of the prior is spread evenly, so that a wrong one costs about three builds.
const DISTRUST: f64 = 0.1;

/// Breakage lasts until someone fixes it, so a gap between two broken positions counts this much.
const ENCLOSED: f64 = 0.25;

/// With this many broken positions in a span, such gaps are taken to be broken throughout.
const MAX_BROKEN: usize = 16;

pub(super) struct Positions {
    /// The prior probability of the changes before each position.
    cumulative: Vec<f64>,
    pub(super) broken: BTreeSet<usize>,
}

impl Positions {
    pub(super) fn new(prior: &[f64]) -> Self {
        let usable = |weight: &f64| if weight.is_normal() { weight.max(0.0) } else { 0.0 };
        let (total, even) = (prior.iter().map(usable).sum::<f64>(), 1.0 / prior.len() as f64);
        let mut cumulative = vec![0.0];
        for (change, weight) in prior.iter().enumerate() {
            let given = if total.is_normal() { usable(weight) / total } else { even };
            cumulative.push(cumulative[change] + (1.0 - DISTRUST) * given + DISTRUST * even);
        }
        Self { cumulative, broken: BTreeSet::new() }
    }

    pub(super) fn last(&self) -> usize {
        self.cumulative.len() - 1
    }

    pub(super) fn mass(&self, span: Span) -> f64 {
        self.cumulative[span.bad] - self.cumulative[span.good]
    }

    pub(super) fn broken_in(&self, span: Span) -> impl Iterator<Item = usize> {
        self.broken.range(span.good..span.bad).copied()
    }

    /// The stretches of `span` that are worth cutting, each with its weight. Broken positions and
    /// those in `building` bound them.
    pub(super) fn gaps(&self, span: Span, building: &BTreeSet<usize>) -> Vec<(Span, f64)> {
        let mut bounds: Vec<usize> = self.broken_in(span).collect();
        let enclosed = if bounds.len() < MAX_BROKEN { ENCLOSED } else { 0.0 };
        bounds.extend(building.range(span.good..span.bad).chain(&[span.good, span.bad]));
        bounds.sort_unstable();
        let weigh = |gap: Span| {
            let is_enclosed = self.broken.contains(&gap.good) && self.broken.contains(&gap.bad);
            (gap, self.mass(gap) * if is_enclosed { enclosed } else { 1.0 })
        };
        (bounds.windows(2).map(|ends| weigh(Span { good: ends[0], bad: ends[1] })))
            .filter(|&(gap, weight)| room(gap) > 0 && weight > 0.0)
            .collect()
    }

    /// Whether nothing in `span` is left to build.
    pub(super) fn is_sealed(&self, span: Span) -> bool {
        self.gaps(span, &BTreeSet::new()).is_empty()
    }

    /// Up to `count` positions that leave the heaviest piece of `gaps` as light as they can.
    pub(super) fn cuts(&self, gaps: &[(Span, f64)], count: usize) -> Vec<usize> {
        let mut allotted = vec![0; gaps.len()];
        for _ in 0..count {
            let piece = |&i: &usize| gaps[i].1 / (allotted[i] + 1) as f64;
            let open = (0..gaps.len()).filter(|&i| allotted[i] < room(gaps[i].0));
            let Some(heaviest) = open.max_by(|a, b| piece(a).total_cmp(&piece(b))) else { break };
            allotted[heaviest] += 1;
        }
        gaps.iter().zip(allotted).flat_map(|(&(gap, _), count)| self.split(gap, count)).collect()
    }

    /// `count` distinct positions that part `gap` into pieces of about equal mass.
    fn split(&self, mut gap: Span, count: usize) -> impl Iterator<Item = usize> {
        (1..=count).rev().map(move |left| {
            let target = self.cumulative[gap.good] + self.mass(gap) / (left + 1) as f64;
            let above = self.cumulative.partition_point(|&mass| mass < target).max(1);
            let is_nearer = self.cumulative[above] - target < target - self.cumulative[above - 1];
            let nearest = if is_nearer { above } else { above - 1 };
            gap.good = nearest.clamp(gap.good + 1, gap.bad - left);
            gap.good
        })
    }
}

/// The number of positions strictly inside a span.
pub(super) fn room(span: Span) -> usize {
    span.bad - span.good - 1
}
