//! Measures how often the pass level names the right pass, and what that costs, on simulated
//! compilers and replayed noise. Prints a table for `docs/internals/figures.md`.
//!
//! `cargo run --release -p perfsect-investigation --example pipelines -- [PIPELINES [FIRST_SEED]]`

// The tests use more of these than the benchmark does.
#![allow(dead_code, unused_imports)]

#[path = "../tests/simulated/compiler/mod.rs"]
mod compiler;
#[path = "../tests/simulated/farm.rs"]
mod farm;

use compiler::{Fault, Tally};

fn main() {
    let mut numbers = std::env::args().skip(1).map(|word| word.parse().expect("a whole number"));
    let (pipelines, first): (u64, u64) =
        (numbers.next().unwrap_or(1000), numbers.next().unwrap_or(0));
    println!("| fault | pipelines | right | in part | wrong | none | runs | compiles |");
    println!("|---|---|---|---|---|---|---|---|");
    let mut all = Tally::default();
    for fault in Fault::ALL {
        let mut tally = Tally::default();
        let seeds = (first..first + pipelines).filter(|seed| Fault::of(*seed) == fault);
        seeds.for_each(|seed| tally.add(seed, std::time::Duration::from_secs(1800)));
        print_row(&format!("{fault:?}").to_lowercase(), &tally);
        all.causes += tally.causes;
        all.partly += tally.partly;
        all.wrong.extend(tally.wrong);
        all.none += tally.none;
        all.cost += tally.cost;
    }
    print_row("all", &all);
    println!("\nThe wrong answers are at the seeds {:?}.", all.wrong);
}

fn print_row(label: &str, tally: &Tally) {
    let Tally { causes, partly, wrong, none, cost } = tally;
    let (trials, wrong) = (tally.trials(), wrong.len());
    let [runs, compiles] = [cost.runs, cost.compiles].map(|total| total / trials.max(1));
    println!(
        "| {label} | {trials} | {causes} | {partly} | {wrong} | {none} | {runs} | {compiles} |"
    );
}
