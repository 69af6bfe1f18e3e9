//! How likely each change is to be the largest culprit, given halves timed against their
//! complements. It steers the search and proves nothing.
//!
//! It is a table of explanations by changes, updated in time linear in its size.

use crate::explanation::Explanation;
use crate::{Noise, Subset};

/// An effect as a fraction of the gap, how often it ties, and its prior probability. One of two
/// partners ties half of the time, and one of three, three quarters. An effect exceeds the gap
/// where other changes are speed-ups.
const EXPLANATIONS: [(f64, f64, f64); 12] = [
    (4.0, 0.0, 0.01),
    (2.0, 0.0, 0.02),
    (1.3, 0.0, 0.12),
    (1.0, 0.0, 0.36),
    (0.75, 0.0, 0.14),
    (0.52, 0.0, 0.1),
    (0.35, 0.0, 0.05),
    (0.23, 0.0, 0.03),
    (0.15, 0.0, 0.02),
    (1.0, 0.5, 0.05),
    (0.5, 0.5, 0.02),
    (1.0, 0.75, 0.03),
];

/// The prior probability that no change has an effect worth finding.
const NOBODY: f64 = 0.05;

/// Weights stay above this, which keeps the arithmetic clear of slow subnormal numbers.
const MIN_WEIGHT: f64 = 1e-150;

struct Row {
    explanation: Explanation,
    /// The joint probability of this explanation and each change.
    weights: Vec<f64>,
    /// The weight that a change of prior one would have if its sides had been drawn at random.
    by_chance: f64,
}

pub(crate) struct Posterior {
    gap: f64,
    prior: Vec<f64>,
    rows: Vec<Row>,
    no_effect: Explanation,
    nobody: f64,
    /// For each change, the sum of its weights.
    masses: Vec<f64>,
}

impl Posterior {
    /// `prior` sums to one. Effects under `smallest` are not looked for.
    pub(crate) fn new(noise: Noise, prior: Vec<f64>, gap: f64, smallest: f64) -> Self {
        let rows = EXPLANATIONS
            .into_iter()
            .filter(|&(fraction, ..)| fraction * gap >= smallest.min(0.7 * gap))
            .map(|(fraction, ties, probability)| Row {
                explanation: Explanation::new(noise, gap, fraction * gap, ties),
                weights: prior.iter().map(|p| p * probability).collect(),
                by_chance: probability,
            })
            .collect();
        let no_effect = Explanation::new(noise, gap, 0.0, 0.0);
        let masses = vec![0.0; prior.len()];
        let mut posterior = Self { gap, prior, rows, no_effect, nobody: NOBODY, masses };
        posterior.normalise();
        posterior
    }

    /// Takes the log ratio of `half` over its complement.
    pub(crate) fn observe(&mut self, half: &Subset, worker: u64, value: f64) {
        let inside: Vec<f64> =
            (0..self.prior.len()).map(|change| f64::from(half.contains(change))).collect();
        for row in &mut self.rows {
            let (part, total) = (row.weights.iter().zip(&inside))
                .fold((0.0, 0.0), |(part, total), (w, inside)| (part + w * inside, total + w));
            let likelihood = row.explanation.observe(worker, value, part / total);
            let difference = likelihood.candidate - likelihood.baseline;
            for (weight, inside) in row.weights.iter_mut().zip(&inside) {
                *weight *= likelihood.baseline + difference * inside;
            }
            row.by_chance *= likelihood.candidate.midpoint(likelihood.baseline);
        }
        self.nobody *= self.no_effect.observe(worker, value, 0.5).candidate;
        self.normalise();
    }

    /// Takes away the advantage of changes that failed their test. Fresh evidence can restore it.
    pub(crate) fn doubt(&mut self, changes: &Subset) {
        for row in &mut self.rows {
            for change in changes.iter() {
                let unseen = row.by_chance * self.prior[change];
                row.weights[change] = row.weights[change].min(unseen) / 100.0;
            }
        }
        self.normalise();
    }

    pub(crate) fn mass(&self, changes: impl IntoIterator<Item = usize>) -> f64 {
        changes.into_iter().map(|change| self.masses[change]).sum()
    }

    /// The odds that changes of this mass are slow, whatever the others are. Two equal culprits
    /// share the mass for ever, but the odds of both keep growing.
    pub(crate) fn odds(&self, mass: f64) -> f64 {
        mass / (self.nobody + self.rows.iter().map(|row| row.by_chance).sum::<f64>())
    }

    /// The probability that no change has an effect worth finding.
    pub(crate) fn nobody(&self) -> f64 {
        self.nobody
    }

    /// The probability that one change causes most of the gap by itself.
    pub(crate) fn lone_culprit(&self) -> f64 {
        let lone =
            |row: &&Row| row.explanation.ties == 0.0 && row.explanation.effect > 0.7 * self.gap;
        self.rows.iter().filter(lone).flat_map(|row| &row.weights).sum()
    }

    /// The effect to expect of these changes, if they are the culprit.
    pub(crate) fn effect(&self, changes: &[usize]) -> f64 {
        let weight = |row: &Row| changes.iter().map(|&change| row.weights[change]).sum::<f64>();
        let sum: f64 = self.rows.iter().map(|row| row.explanation.effect * weight(row)).sum();
        sum / self.mass(changes.iter().copied())
    }

    /// The entropy of the culprit's identity, in nats.
    pub(crate) fn entropy(&self) -> f64 {
        let total: f64 = self.masses.iter().sum();
        self.masses
            .iter()
            .map(|mass| mass / total)
            .filter(|&p| p > 1e-12)
            .map(|p| -p * p.ln())
            .sum()
    }

    fn normalise(&mut self) {
        self.masses.fill(0.0);
        for row in &self.rows {
            self.masses.iter_mut().zip(&row.weights).for_each(|(mass, weight)| *mass += weight);
        }
        let scale = 1.0 / (self.nobody + self.masses.iter().sum::<f64>());
        let rescale = |weight: &mut f64| *weight = (*weight * scale).max(MIN_WEIGHT);
        self.masses.iter_mut().for_each(rescale);
        for row in &mut self.rows {
            row.weights.iter_mut().for_each(rescale);
            rescale(&mut row.by_chance);
        }
        rescale(&mut self.nobody);
    }
}
