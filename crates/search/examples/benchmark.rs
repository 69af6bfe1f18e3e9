//! Prints how often the search is right and what it costs, on replayed noise, as a Markdown table.
//!
//! `cargo run --release -p perfsect-search --example benchmark -- [TRIALS]`

#[path = "../tests/simulated/farm.rs"]
mod farm;

use farm::{CALM, Farm, Investigation, NOISY, Program, slowed_by, uniform};
use perfsect_search::{Answer, Subset};

const CANDIDATES: usize = 1024;

fn main() {
    let trials = std::env::args().nth(1).map_or(500, |n| n.parse().expect("a number of trials"));
    println!("| case | calm.csv | noisy.csv |\n|---|---|---|");
    for (bias, suffix) in [(0.0, ""), (0.01, ", 1% bias")] {
        for percent in [20, 5, 2, 0] {
            let case = if percent == 0 { "no change".into() } else { format!("{percent}% slower") };
            row(&format!("{case}{suffix}"), trials, |farm| {
                let [culprit] = pick(&farm, CANDIDATES);
                let program = slowed_by(&[(culprit, 1.0 + f64::from(percent) / 100.0)]);
                let truth = if percent == 0 { vec![] } else { vec![vec![culprit]] };
                run(Farm { bias, ..farm }, CANDIDATES, &program, truth)
            });
        }
    }
    row("20% slower, among 5", trials, |farm| {
        let [culprit] = pick(&farm, 5);
        run(farm, 5, &slowed_by(&[(culprit, 1.2)]), vec![vec![culprit]])
    });
    row("three of 10% each, among 10,000", trials, |farm| {
        let culprits: [usize; 3] = pick(&farm, 10_000);
        let truth = culprits.map(|culprit| vec![culprit]).into();
        run(farm, 10_000, &slowed_by(&culprits.map(|culprit| (culprit, 1.1))), truth)
    });
    row("a pair, 20% slower only together", trials, |farm| {
        let pair: [usize; 2] = pick(&farm, CANDIDATES);
        let program = |variant: &Subset, _| {
            Some(if pair.iter().all(|&c| variant.contains(c)) { 1.2f64.ln() } else { 0.0 })
        };
        run(farm, CANDIDATES, &program, vec![pair.into()])
    });
    let speed_ups = [&CALM, &NOISY].map(|trace| {
        let seconds =
            |cores| (0..trials).map(|seed| elapsed(Farm::new(trace, seed), cores)).sum::<f64>();
        format!("{:.1} times sooner", seconds(1) / seconds(32))
    });
    println!("| 20% slower, five-minute runs, 32 cores against one | {} |", speed_ups.join(" | "));
}

fn elapsed(farm: Farm, cores: usize) -> f64 {
    let [culprit] = pick(&farm, CANDIDATES);
    let farm = Farm { cores: vec![1.0; cores], run_seconds: 300.0, link_seconds: 1.0, ..farm };
    let result = farm.investigate(vec![1.0; CANDIDATES], &slowed_by(&[(culprit, 1.2)]));
    result.ends.seconds + result.search.seconds
}

/// Distinct changes, in ascending order.
fn pick<const N: usize>(farm: &Farm, changes: usize) -> [usize; N] {
    let offset = |i| (uniform((farm.settings.seed, "culprit", i)) * (changes / N) as f64) as usize;
    std::array::from_fn(|i| i * (changes / N) + offset(i))
}

struct Trial {
    investigation: Investigation,
    truth: Vec<Vec<usize>>,
}

fn run(farm: Farm, changes: usize, program: &impl Program, truth: Vec<Vec<usize>>) -> Trial {
    Trial { investigation: farm.investigate(vec![1.0; changes], program), truth }
}

/// Each cell is right / wrong, then mean runs: in all, and for the ends alone.
fn row(case: &str, trials: u64, trial: impl Fn(Farm) -> Trial) {
    let cells = [&CALM, &NOISY].map(|trace| {
        let (mut right, mut wrong, mut runs, mut ends) = (0, 0, 0, 0);
        for seed in 0..trials {
            let Trial { investigation, truth } = trial(Farm::new(trace, seed));
            let (named, guilty) = (investigation.named(), truth.concat());
            let same = investigation.answer == Answer::Same;
            right += u64::from(named == truth && same == truth.is_empty());
            wrong += u64::from(named.concat().iter().any(|change| !guilty.contains(change)));
            runs += investigation.runs();
            ends += investigation.ends.runs;
        }
        let percent = |count: u64| 100.0 * count as f64 / trials as f64;
        let (runs, ends) = (runs / trials, ends / trials);
        format!("{:.1} / {:.1}%, {runs} ({ends})", percent(right), percent(wrong))
    });
    println!("| {case} | {} |", cells.join(" | "));
}
