//! Measures what `perfsect triage` finds in simulated suites with five causes, and what that costs beside
//! a bisection of each slowed benchmark. Prints a table for `docs/internals/figures.md`.
//!
//! `cargo run --release -p perfsect-investigation --example suites -- [SUITES [FIRST_SEED [BENCHMARKS]]]`

// The tests use more of these than the benchmark does.
#![allow(dead_code, unused_imports)]

#[path = "../tests/simulated/compiler/mod.rs"]
mod compiler;
#[path = "../tests/simulated/farm.rs"]
mod farm;

use std::time::Duration;

use compiler::{SuiteTally, SuiteWorld};

/// Bisecting takes longer than triage, and its runs vary less.
const BISECTED: u64 = 5;

fn main() {
    let mut numbers = std::env::args().skip(1).map(|word| word.parse().expect("a whole number"));
    let [suites, first, benchmarks] =
        [10, 0, 500].map(|usual: u64| numbers.next().unwrap_or(usual));
    println!(
        "| seed | slowed | found | grouped | false | misplaced | causes | runs | of the slowed | of their bisections |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    for seed in first..first + suites {
        let mut world = SuiteWorld::new(benchmarks as usize, 5, seed);
        let report = world.triage(2, Duration::from_secs(24 * 3600));
        let SuiteTally {
            slowed,
            found,
            grouped,
            false_alarms,
            misplaced,
            causes,
            runs,
            runs_of_slowed,
        } = world.judge(&report);
        let apart = (seed < first + BISECTED).then(|| world.bisect_each().to_string());
        println!(
            "| {seed} | {slowed} | {found} | {grouped} | {false_alarms} | {misplaced} | {causes} | {runs} | {runs_of_slowed} | {} |",
            apart.unwrap_or_default()
        );
    }
}
