//! Which of many comparisons deserve more runs.
//!
//! Proving that a benchmark is within 1% can take a hundred times the runs of proving that another
//! is 20% slower. These rough bounds only share out the runs, and prove nothing.

use perfsect_model::finding::Estimate;

use crate::{Comparison, Search};

/// The truth is taken to lie within this many standard errors of the estimate.
const LIKELY: f64 = 2.0;

/// If this many samples all lie on one side of a threshold, a quick look has seen enough.
const UNANIMOUS: usize = 4;

impl Comparison {
    /// The largest difference, as a log ratio, that more runs may yet prove.
    pub fn at_stake(&self) -> f64 {
        match self.estimate() {
            _ if self.is_finished() => 0.0,
            None => f64::INFINITY,
            Some(Estimate { value, error }) if value + LIKELY * error < 0.0 => -value,
            Some(Estimate { value, error }) => value + LIKELY * error,
        }
    }

    /// Whether it is fairly clear on which side of a log ratio the truth lies.
    pub fn seems_clear_of(&self, threshold: f64) -> bool {
        let is_clear = |rough: Estimate| (rough.value - threshold).abs() >= LIKELY * rough.error;
        let is_one_sided = |(low, high)| !(low..=high).contains(&threshold);
        self.estimate().is_some_and(is_clear)
            || self.samples() >= UNANIMOUS && self.layout_range().is_some_and(is_one_sided)
    }
}

/// The mean of independent estimates.
pub fn mean(estimates: &[Estimate]) -> Option<Estimate> {
    let count = (!estimates.is_empty()).then_some(estimates.len() as f64)?;
    let value = estimates.iter().map(|one| one.value).sum::<f64>() / count;
    let error = estimates.iter().map(|one| one.error.powi(2)).sum::<f64>().sqrt() / count;
    Some(Estimate { value, error })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Block, Layouts, Noise, Settings};

    fn after(log_ratios: &[f64]) -> Comparison {
        let (noise, layouts) = (Noise::Continuous, Layouts::Varied);
        let settings = Settings { min_effect: 0.01, alpha: 1e-5, noise, layouts, seed: 1 };
        let mut comparison = Comparison::new(settings);
        for value in log_ratios {
            comparison.adopt(&Block { log_ratios: vec![*value], ..Block::default() });
        }
        comparison
    }

    #[test]
    fn noise_and_a_clear_speed_up_are_at_stake_and_a_steady_zero_is_not() {
        assert_eq!(after(&[0.0; 3]).at_stake(), f64::INFINITY);
        assert!(after(&[0.001, -0.001].repeat(4)).at_stake() < 0.005);
        assert!(after(&[0.1, -0.1].repeat(4)).at_stake() > 0.05);
        assert!((after(&[-0.2, -0.21].repeat(4)).at_stake() - 0.205).abs() < 0.001);
    }

    #[test]
    fn a_quick_look_needs_four_samples_on_one_side() {
        assert!(!after(&[0.3, 0.4, 0.3]).seems_clear_of(0.1));
        assert!(after(&[0.3, 0.4, 0.3, 0.2]).seems_clear_of(0.1));
        assert!(!after(&[0.3, 0.4, 0.3, 0.0]).seems_clear_of(0.1));
    }
}
