//! The promises of a series, checked on seeded samples.

use std::f64::consts::{LN_2, PI};
use std::hash::{DefaultHasher, Hash, Hasher};

use perfsect_stats::{Interval, Noise, Series, centre};

fn uniform(key: impl Hash) -> f64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    (hasher.finish() >> 11) as f64 / (1u64 << 53) as f64
}

fn cauchy(key: impl Hash) -> f64 {
    (PI * (uniform(key) - 0.5)).tan()
}

fn series(noise: Noise, values: impl IntoIterator<Item = f64>) -> Series {
    let mut series = Series::new(noise);
    values.into_iter().for_each(|value| series.push(0, value));
    series
}

/// How many of 2,000 series are ever proven above `threshold` at 5%, looking after every sample.
fn alarms(noise: Noise, threshold: f64, sample: impl Fn(u64, u64) -> f64) -> usize {
    let rings = |&seed: &u64| {
        let mut series = Series::new(noise);
        (0..200).any(|i| {
            series.push(i % 2, sample(seed, i));
            series.is_above(threshold, 0.05)
        })
    };
    (0..2000).filter(rings).count()
}

#[test]
fn looking_after_every_sample_keeps_the_error() {
    // Two unlike workers, with a loud spell every fifty samples.
    let scale = |i: u64| [0.003, 0.05][i as usize % 2] * [1.0, 4.0][i as usize / 50 % 2];
    let sample = |seed, i| 0.1 + scale(i) * cauchy((seed, i));
    assert!(alarms(Noise::Continuous, 0.1, sample) <= 100);
    assert!(alarms(Noise::Continuous, 0.09, sample) >= 1980);
}

#[test]
fn failure_rates_keep_the_error_and_are_not_trimmed() {
    let fails = |key: (u64, u64, u8), rate| f64::from(uniform(key) < rate);
    let sample = |seed, i| LN_2 * (fails((seed, i, 0), 0.2) - fails((seed, i, 1), 0.02));
    assert!(alarms(Noise::PassFail, 0.18 * LN_2, sample) <= 100);
    assert!(alarms(Noise::PassFail, 0.0, sample) >= 1980);
    assert_eq!(centre(Noise::PassFail, &[0.0, 0.0, LN_2, 0.0]), Some(LN_2 / 4.0));
}

#[test]
fn an_interval_ends_where_the_tests_do_and_shrinks() {
    let first = |count| series(Noise::Continuous, (0..count).map(|i| 0.2 + 0.03 * cauchy(i)));
    let (few, many) = (first(40), first(4000));
    let (wide, narrow) = (few.interval(0.005).unwrap(), many.interval(0.005).unwrap());
    assert!(few.is_above(wide.low, 0.005) && !few.is_above(wide.low + 1e-6, 0.005));
    assert!(few.is_below(wide.high, 0.005) && !few.is_below(wide.high - 1e-6, 0.005));
    assert!(narrow.low < 0.2 && 0.2 < narrow.high);
    assert!(narrow.high - narrow.low < (wide.high - wide.low) / 7.0);
}

#[test]
fn identical_samples_prove_no_more_than_coin_flips_would() {
    let identical = |count| series(Noise::Continuous, vec![0.25; count]).interval(0.005);
    assert_eq!(identical(7), None, "seven heads in a row are likelier than 0.005");
    let Interval { estimate, low, high } = identical(9).unwrap();
    assert!(estimate == 0.25 && high - low < 1e-9);
}

#[test]
fn one_exact_sample_is_enough() {
    assert_eq!(Series::new(Noise::Exact).interval(0.005), None);
    let exact = series(Noise::Exact, [0.25]);
    assert_eq!(exact.interval(0.005), Some(Interval { estimate: 0.25, low: 0.25, high: 0.25 }));
    assert!(exact.is_above(0.24, 0.005) && !exact.is_above(0.25, 0.005));
}

#[test]
fn an_outlier_does_not_move_a_block() {
    assert_eq!(centre(Noise::Continuous, &[0.25, 2.0, 0.125]), Some(0.25));
    assert_eq!(centre(Noise::Continuous, &[]), None);
}
