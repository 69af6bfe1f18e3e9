//! The fixed-sample statistics that the baselines use. Tests give two-sided, asymptotic p-values.

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn quantile(values: &[f64], fraction: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let at = fraction * (sorted.len() - 1) as f64;
    let (low, high) = (sorted[at.floor() as usize], sorted[at.ceil() as usize]);
    low + at.fract() * (high - low)
}

/// The normal distribution function, by a logistic approximation.
pub fn normal(z: f64) -> f64 {
    1.0 / (1.0 + (-1.5976 * z - 0.070566 * z.powi(3)).exp())
}

pub fn two_sided(z: f64) -> f64 {
    2.0 * normal(-z.abs())
}

pub fn wilcoxon(differences: &[f64]) -> f64 {
    let mut sorted = differences.to_vec();
    sorted.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    let signed: f64 = sorted.iter().zip(1..).map(|(d, rank)| d.signum() * f64::from(rank)).sum();
    let n = sorted.len() as f64;
    two_sided(signed / (n * (n + 1.0) * (2.0 * n + 1.0) / 6.0).sqrt())
}

pub fn mann_whitney(a: &[f64], b: &[f64]) -> f64 {
    let wins: usize = a.iter().map(|x| b.iter().filter(|&y| y < x).count()).sum();
    let (n, m) = (a.len() as f64, b.len() as f64);
    two_sided((wins as f64 - n * m / 2.0) / (n * m * (n + m + 1.0) / 12.0).sqrt())
}

pub fn kolmogorov_smirnov(a: &[f64], b: &[f64]) -> f64 {
    let below = |values: &[f64], x| {
        values.iter().filter(|&&value| value <= x).count() as f64 / values.len() as f64
    };
    let gap = a.iter().chain(b).map(|&x| (below(a, x) - below(b, x)).abs()).fold(0.0, f64::max);
    let (n, m) = (a.len() as f64, b.len() as f64);
    (2.0 * (-2.0 * gap * gap * n * m / (n + m)).exp()).min(1.0)
}
