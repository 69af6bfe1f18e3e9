//! Recorded timing noise, and seeded chance, for simulations.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

/// Consecutive runs of one program, each as the log of its time over the median.
pub static CALM: LazyLock<Vec<f64>> =
    LazyLock::new(|| trace(include_str!("../../../tests/fixtures/noise/calm.csv")));
pub static NOISY: LazyLock<Vec<f64>> =
    LazyLock::new(|| trace(include_str!("../../../tests/fixtures/noise/noisy.csv")));

fn trace(csv: &str) -> Vec<f64> {
    let wall = |line: &str| line.split(',').next().unwrap().parse::<f64>().unwrap().ln();
    let logs: Vec<f64> = csv.lines().skip(1).map(wall).collect();
    let mut sorted = logs.clone();
    sorted.sort_by(f64::total_cmp);
    logs.iter().map(|log| log - sorted[sorted.len() / 2]).collect()
}

/// A number in [0, 1) that depends on `key` alone.
pub fn uniform(key: impl Hash) -> f64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    (hasher.finish() >> 11) as f64 / (1u64 << 53) as f64
}

/// A number that depends on `key` alone. Over all keys it is about normal, with variance one.
pub fn normal(key: impl Hash) -> f64 {
    2.0 * ((0..3).map(|draw| uniform((&key, draw))).sum::<f64>() - 1.5)
}
