//! How high each built position lies, and so where the history rises and falls. It steers the
//! search and proves nothing.
//!
//! The height is a hidden Markov chain that mostly stays and seldom jumps. Every sample times one
//! position against position 0, so samples may come in any order, and one pass forward and one
//! back weigh every number and size of regressions at once.

use std::collections::BTreeMap;
use std::f64::consts::LN_2;

use perfsect_model::finding::Estimate;

use super::Span;
use super::heights::{GROUND, HEIGHTS, PerRung, RUNGS, blur, exactly, near, product};
use super::link::{Link, Transitions};
use super::positions::Positions;
use crate::scales::{PerScale, Scales, dot};
use crate::{Interval, Noise};

/// The jumps expected of a whole history, before it is seen to have more than one.
const JUMPS: f64 = 0.3;

/// Heights are multiples of a unit, so it is never quite zero.
const MIN_UNIT: f64 = 1e-9;

/// A dismissed span keeps this much of its chance of a jump.
const DISMISSED: f64 = 0.002;

/// The chance of missing a grave jump, times the whole, is kept to this part of the smallest
/// effect, and the chance itself within these limits.
const OVERSIGHT: f64 = 0.05;
const OVERSIGHT_LIMITS: (f64, f64) = (0.001, 0.02);

/// The bad end was proven worse, so heights that say otherwise keep this much of their weight.
const FALSE_ALARM: f64 = 0.01;

/// A position's own samples vouch for its slowness at these odds.
const VOUCHED: f64 = 50.0;

/// A rise is undone when under this much of it is left at some later position.
const LASTING: f64 = 0.25;

/// A position that is built and works.
pub(super) struct Node {
    pub(super) position: usize,
    pub(super) samples: usize,
    /// The likelihood of its own samples.
    evidence: PerRung,
    belief: PerRung,
}

impl Node {
    /// The mean rung.
    fn rung(&self) -> f64 {
        self.belief.iter().enumerate().map(|(rung, p)| rung as f64 * p).sum()
    }

    /// What timing this position would tell about a jump through `middle`. The variance keeps
    /// that above zero for a jump whose size is all that is in doubt.
    pub(super) fn interest(&self, middle: f64) -> f64 {
        let below: f64 = self.belief[..=middle as usize].iter().sum();
        let mean = self.rung();
        let squares = self.belief.iter().enumerate().map(|(r, p)| p * (r as f64 - mean).powi(2));
        below * (1.0 - below) + 2e-4 * squares.sum::<f64>()
    }

    /// Whether it is believed slow for its neighbours' sake alone.
    pub(super) fn is_presumed_slow(&self) -> bool {
        let rung = self.rung().round() as usize;
        rung >= GROUND + 5 && self.evidence[rung] < VOUCHED * self.evidence[GROUND]
    }
}

/// The likelier direction of a jump between two neighbouring nodes.
#[derive(Clone, Copy)]
pub(super) struct CandidateSpan {
    pub(super) span: Span,
    pub(super) rises: bool,
    /// The probability of a jump worth naming, and of one too large to ignore. Between the two
    /// sizes either decision is right, which is what makes every search end.
    pub(super) likely: f64,
    pub(super) large: f64,
    /// The probability of one so large that missing it would spoil the answer.
    pub(super) grave: f64,
    /// The rung that the jump passes halfway.
    pub(super) middle: f64,
}

pub(super) struct Profile {
    noise: Noise,
    /// The log ratio of a height of one.
    unit: f64,
    /// The rungs in each of a candidate's three sizes of jump.
    sizes: [usize; 3],
    /// The chance of a grave jump that may be left unexamined.
    pub(super) oversight: f64,
    scales: Scales,
    nodes: Vec<Node>,
    confirmed: BTreeMap<Span, Transitions>,
    dismissed: Vec<Span>,
    /// The number of jumps that the last pass was sure of.
    jumps: f64,
}

impl Profile {
    /// `margin` is the smallest log ratio that counts.
    pub(super) fn new(noise: Noise, last: usize, whole: Interval, margin: f64) -> Self {
        let unit = whole.estimate.max(margin / 2.0).max(MIN_UNIT);
        let large = ((10.0 * margin / unit).ceil() as usize).clamp(2, 6);
        let mut profile = Self {
            noise,
            unit,
            sizes: [large.div_ceil(2), large, large.max(3)],
            oversight: (OVERSIGHT * margin / unit).clamp(OVERSIGHT_LIMITS.0, OVERSIGHT_LIMITS.1),
            scales: Scales::new(noise, 0.06 * unit, unit),
            nodes: Vec::new(),
            confirmed: BTreeMap::new(),
            dismissed: Vec::new(),
            jumps: 1.0,
        };
        let error = (whole.rough().error / unit).clamp(0.05, 0.3);
        let end = match noise {
            Noise::Exact => exactly(1.0),
            _ => HEIGHTS.map(|height| {
                near(height - 1.0, error) * if height > 0.0 { 1.0 } else { FALSE_ALARM }
            }),
        };
        for (position, evidence) in [(0, exactly(0.0)), (last, end)] {
            let index = profile.add(position);
            profile.nodes[index].evidence = product(&profile.nodes[index].evidence, &evidence);
        }
        profile
    }

    /// The same positions, unseen, on a grid that fits the slowdown now believed in. `None` unless
    /// that is too small for this grid to show: the ends may have been compared in a wild spell.
    pub(super) fn rescaled(&self, margin: f64) -> Option<Self> {
        let last = self.nodes.last()?.position;
        let estimate = self.effect(Span { good: 0, bad: last });
        if self.unit <= margin.max(MIN_UNIT) || estimate > self.unit / 2.0 {
            return None;
        }
        let estimate = estimate.max(self.unit / 5.0);
        let whole = Interval { estimate, low: 0.0, high: 2.0 * estimate };
        let mut rescaled = Self::new(self.noise, last, whole, margin);
        self.nodes.iter().for_each(|node| _ = rescaled.add(node.position));
        Some(rescaled)
    }

    pub(super) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub(super) fn node(&self, position: usize) -> Option<&Node> {
        self.index(position).ok().map(|index| &self.nodes[index])
    }

    fn index(&self, position: usize) -> Result<usize, usize> {
        self.nodes.binary_search_by_key(&position, |node| node.position)
    }

    /// Makes sure of a node for `position`, and returns its index.
    pub(super) fn add(&mut self, position: usize) -> usize {
        self.index(position).unwrap_or_else(|index| {
            // Failure rates differ by one at most, and no samples could tell larger heights apart.
            let max = if self.noise == Noise::PassFail { 1.1 * LN_2 } else { f64::MAX };
            let evidence = HEIGHTS.map(|height| f64::from((height * self.unit).abs() <= max));
            let belief = match &self.nodes[index.saturating_sub(1)..] {
                [before, after, ..] => std::array::from_fn(|r| before.belief[r] + after.belief[r]),
                _ => evidence,
            };
            self.nodes.insert(index, Node { position, samples: 0, evidence, belief });
            index
        })
    }

    pub(super) fn remove(&mut self, position: usize) {
        self.nodes.retain(|node| node.position != position);
    }

    /// Takes the log ratio of `position` over position 0.
    pub(super) fn observe(&mut self, position: usize, worker: u64, value: f64) {
        let index = self.add(position);
        let node = &mut self.nodes[index];
        let likelihood = if self.noise == Noise::Exact {
            exactly(value / self.unit)
        } else {
            let (expected, mut overall) = (self.scales.expected(worker), PerScale::default());
            let likelihood = std::array::from_fn(|rung| {
                let (effect, blur) = (HEIGHTS[rung] * self.unit, blur(rung) * self.unit);
                let densities = self.scales.densities(value, effect, blur);
                for (sum, density) in overall.iter_mut().zip(densities) {
                    *sum += node.belief[rung] * density;
                }
                dot(&expected, &densities)
            });
            self.scales.learn(worker, &overall);
            likelihood
        };
        node.samples += 1;
        node.evidence = product(&node.evidence, &likelihood);
        node.belief = product(&node.belief, &likelihood);
    }

    pub(super) fn confirm(&mut self, span: Span, jump: Estimate) {
        let jump = Estimate { value: jump.value / self.unit, error: jump.error / self.unit };
        self.confirmed.insert(span, Transitions::new(jump));
    }

    pub(super) fn dismiss(&mut self, span: Span) {
        self.dismissed.push(span);
    }

    /// Updates every belief, and returns the candidates that bear on the slowdown at the bad end.
    pub(super) fn update(&mut self, positions: &Positions) -> Vec<CandidateSpan> {
        let spans: Vec<Span> = (self.nodes.windows(2))
            .map(|pair| Span { good: pair[0].position, bad: pair[1].position })
            .collect();
        // A history that has jumped twice is the kind that jumps often.
        let rate = JUMPS * self.jumps.clamp(1.0, 6.0).powi(3) / RUNGS as f64;
        // Related commits land together, and the short spans are those around a culprit.
        let even = if self.confirmed.is_empty() { 0.0 } else { 0.5 };
        let link = |span: &Span| match self.confirmed.get(span) {
            Some(transitions) => Link::Measured(transitions),
            None => {
                let dismissals = self.dismissed.iter().filter(|other| *other == span).count();
                let mass = (1.0 - even) * positions.mass(*span) + even / spans.len() as f64;
                Link::Open(rate * mass * DISMISSED.powi(dismissals as i32))
            }
        };
        let links: Vec<Link> = spans.iter().map(link).collect();

        let mut forward = vec![self.nodes[0].evidence];
        for (index, link) in links.iter().enumerate() {
            forward.push(product(&link.forward(&forward[index]), &self.nodes[index + 1].evidence));
        }
        let (mut later, mut candidates) = ([1.0; RUNGS], Vec::new());
        self.jumps = self.confirmed.len() as f64;
        for (index, link) in links.iter().enumerate().rev() {
            let node = &mut self.nodes[index + 1];
            node.belief = product(&forward[index + 1], &later);
            let backward = product(&later, &node.evidence);
            later = link.backward(&backward);
            let Some([up, down]) = link.jumps(&forward[index], &backward, self.sizes) else {
                continue;
            };
            let rises = up[0].probability >= down[0].probability;
            let [likely, large, grave] = if rises { up } else { down };
            self.jumps += f64::from(likely.probability > 0.9);
            candidates.push(CandidateSpan {
                span: spans[index],
                rises,
                likely: likely.probability,
                large: large.probability,
                grave: grave.probability,
                middle: likely.middle,
            });
        }
        self.nodes[0].belief = self.nodes[0].evidence;
        candidates.retain(|candidate| self.matters(candidate));
        candidates
    }

    /// A fall matters while it may hide that an earlier rise was undone and another took over.
    fn matters(&self, candidate: &CandidateSpan) -> bool {
        match candidate.rises {
            true => candidate.likely < 0.5 || !self.is_undone(candidate.span),
            false => self.lowest_from(candidate.span.bad) > (GROUND + self.sizes[1]) as f64,
        }
    }

    pub(super) fn is_undone(&self, span: Span) -> bool {
        let rung = |position| self.node(position).map_or(0.0, Node::rung);
        let (before, after) = (rung(span.good), rung(span.bad));
        self.lowest_from(span.bad) - before < LASTING * (after - before).min(10.0)
    }

    fn lowest_from(&self, position: usize) -> f64 {
        let later = self.nodes.iter().filter(|node| node.position >= position);
        later.map(Node::rung).fold(f64::MAX, f64::min)
    }

    /// The log ratio believed to lie across a span of nodes.
    pub(super) fn effect(&self, span: Span) -> f64 {
        let height = |position| self.node(position).map_or(0.0, |node| dot(&node.belief, &HEIGHTS));
        (height(span.bad) - height(span.good)) * self.unit
    }

    /// The smallest log ratio worth naming.
    pub(super) fn least(&self) -> f64 {
        HEIGHTS[GROUND + self.sizes[0]] * self.unit
    }
}
