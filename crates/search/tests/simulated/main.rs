//! The searches, run against a simulated farm.

mod attribution;
mod builds;
mod comparison;
mod costs;
mod culprits;
mod farm;
mod history;
mod mixtures;
mod obstacles;
mod protocol;
mod screening;
mod watch;

use std::fmt::Debug;

use farm::{Farm, Investigation};
use perfsect_search::{Conclusion, Rest};
use perfsect_testing::noise::NOISY;

/// Two cores on the noisy trace, with a bias of 1% on each binary.
fn farm(seed: u64) -> Farm {
    Farm { cores: vec![1.0; 2], bias: 0.01, ..Farm::new(&NOISY, seed) }
}

fn over_seeds<T>(seeds: u64, trial: impl Fn(Farm) -> T) -> Vec<T> {
    (0..seeds).map(|seed| trial(farm(seed))).collect()
}

/// Asserts that at least `percent` of the results pass `check`.
#[track_caller]
fn assert_mostly<T: Debug>(percent: usize, results: &[T], check: impl Fn(&T) -> bool) {
    let failed: Vec<_> = results.iter().filter(|result| !check(result)).collect();
    let (count, total) = (failed.len(), results.len());
    assert!(100 * count <= (100 - percent) * total, "{count} of {total} failed: {:?}", failed[0]);
}

/// Asserts that no innocent is ever named, and that 95% end with just these culprits and `rest`.
#[track_caller]
fn assert_finds(results: &[Investigation], culprits: &[&[usize]], rest: Rest) {
    let guilty = culprits.concat();
    assert_mostly(100, results, |r| r.named().concat().iter().all(|c| guilty.contains(c)));
    assert_mostly(95, results, |r| r.named() == culprits && conclusion(r).rest == rest);
}

#[track_caller]
fn conclusion(investigation: &Investigation) -> &Conclusion {
    investigation.conclusion.as_ref().expect("the ends differ")
}

fn mean<T>(results: &[T], value: impl Fn(&T) -> f64) -> f64 {
    results.iter().map(value).sum::<f64>() / results.len() as f64
}

fn even(changes: usize) -> Vec<f64> {
    vec![1.0; changes]
}
