//! Point estimates. They steer decisions and are shown to people, but prove nothing.

use perfsect_model::finding::Estimate;

use crate::Noise;

/// The trimmed mean of a sorted, non-empty slice, with the standard error of Tukey and
/// McLaughlin (1963). Failures are rare events and not outliers, so they are never trimmed.
pub(crate) fn trimmed_mean(noise: Noise, sorted: &[f64]) -> Estimate {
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
    Estimate { value, error }
}

/// Of two in the middle, the higher.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied()
}

/// One value for a block of pairs, or `None` for an empty block. Negating every pair negates the
/// result, so a block is as fair a coin as a pair is.
pub fn centre(noise: Noise, values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (!sorted.is_empty()).then(|| trimmed_mean(noise, &sorted).value)
}
