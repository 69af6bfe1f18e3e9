//! Point estimates. They steer decisions and are shown to people, but prove nothing.

use crate::Noise;

/// The centre of some samples, and roughly how far off it may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    /// The standard error. Infinite while one noisy sample is all there is.
    pub error: f64,
}

impl Estimate {
    /// This less an independent estimate.
    pub fn minus(self, other: Self) -> Self {
        Self { value: self.value - other.value, error: self.error.hypot(other.error) }
    }

    /// The best blend with an independent estimate of the same value.
    pub fn pooled(self, other: Self) -> Self {
        if self.error == 0.0 {
            return self;
        }
        let trust = 1.0 / (1.0 + (other.error / self.error).powi(2));
        let value = self.value + trust * (other.value - self.value);
        Self { value, error: self.error * (1.0 - trust).sqrt() }
    }

    /// The trimmed mean of a sorted, non-empty slice, with the standard error of Tukey and
    /// McLaughlin (1963). Failures are rare events and not outliers, so they are never trimmed.
    pub(crate) fn of_sorted(noise: Noise, sorted: &[f64]) -> Self {
        let count = sorted.len();
        let trim = if noise == Noise::PassFail { 0 } else { (count + 1) / 4 };
        let kept = &sorted[trim..count - trim];
        let (low, high) = (kept[0], kept[kept.len() - 1]);
        let value = (kept.iter().sum::<f64>() / kept.len() as f64).clamp(low, high);
        let error = if noise == Noise::Exact {
            0.0
        } else if kept.len() < 2 {
            f64::INFINITY
        } else {
            let squares: f64 = sorted.iter().map(|x| (x.clamp(low, high) - value).powi(2)).sum();
            (squares / (kept.len() * (kept.len() - 1)) as f64).sqrt()
        };
        Self { value, error }
    }
}

/// One value for a block of pairs, or `None` for an empty block. Negating every pair negates the
/// result, so a block is as fair a coin as a pair is.
pub fn centre(noise: Noise, values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (!sorted.is_empty()).then(|| Estimate::of_sorted(noise, &sorted).value)
}
