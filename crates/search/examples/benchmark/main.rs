//! Measures how often the searches and their peers are right, and what they cost, on replayed
//! noise. Prints the tables of `docs/internals/search-benchmark.md`, and draws its plot.
//!
//! `cargo run --release -p perfsect-search --example benchmark -- [TRIALS [PLOT.svg]]`

mod baselines;
mod bound;
#[path = "../../tests/simulated/farm.rs"]
mod farm;
mod pinpoint;
mod plot;
mod ranks;
mod shipped;
mod tally;

use baselines::Machine;
use farm::{Farm, slowed_by};
use perfsect_search::Subset;
use perfsect_testing::noise::{CALM, NOISY};
use shipped::{history, pick, subsets};
use tally::{Tally, Trial};

const CANDIDATES: usize = 1024;
const SLOWDOWNS: [f64; 4] = [1.2, 1.05, 1.02, 1.0];
const HEADINGS: [&str; 4] = ["20% slower", "5% slower", "2% slower", "no change"];

/// One investigation of a single culprit that multiplies the run time by a ratio.
type Method = fn(Farm, f64) -> Trial;

/// These are plotted.
const PEERS: [(&str, Method); 5] = [
    ("perfsect, history", |farm, ratio| one_commit(slow_runs(farm), ratio)),
    ("perfsect, subsets", one_object),
    ("git bisect run", |farm, ratio| baselines::git_bisect(Machine::new(&farm, ratio))),
    ("Pinpoint's procedure", |farm, ratio| pinpoint::bisect(Machine::new(&farm, ratio))),
    ("prefixes, fixed threshold", |farm, ratio| baselines::prefixes(Machine::new(&farm, ratio))),
];

const VARIATIONS: [(&str, Method); 3] = [
    ("perfsect, history, 100 ms runs", one_commit),
    ("perfsect, history, 1% bias", |farm, ratio| one_commit(biased(slow_runs(farm)), ratio)),
    ("perfsect, subsets, 1% bias", |farm, ratio| one_object(biased(farm), ratio)),
];

fn main() -> std::io::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let trials = arguments.next().map_or(500, |n| n.parse().expect("a number of trials"));
    let mut panels = Vec::new();
    for (name, trace) in [("calm.csv", &CALM), ("noisy.csv", &NOISY)] {
        let row = |(label, method): (&'static str, Method)| {
            let cells = SLOWDOWNS.map(|r| Tally::of(trace, trials, |farm| method(farm, r)));
            print_row(label, cells.iter().map(Tally::verdicts));
            (label, cells)
        };
        print_heading(&format!("on `{name}`"), &HEADINGS);
        let rows = PEERS.map(row);
        let [quick, ..] = VARIATIONS.map(row);
        print_costs(name, trace, &rows[0].1, &rows[1].1, &quick.1);
        panels.push(plot::Panel { name, rows: rows.into() });
    }
    print_hard_cases(trials);
    print_pools(trials);
    arguments.next().map_or(Ok(()), |path| std::fs::write(path, plot::svg(&panels)))
}

fn slow_runs(farm: Farm) -> Farm {
    Farm { run_seconds: 300.0, link_seconds: 1.0, ..farm }
}

fn biased(farm: Farm) -> Farm {
    Farm { bias: 0.01, ..farm }
}

fn one_commit(farm: Farm, ratio: f64) -> Trial {
    let [culprit] = pick(&farm, CANDIDATES);
    let truth: &[usize] = if ratio > 1.0 { &[culprit] } else { &[] };
    history(&farm, &slowed_by(&[(culprit, ratio)]), truth)
}

fn one_object(farm: Farm, ratio: f64) -> Trial {
    let [culprit] = pick(&farm, CANDIDATES);
    let truth = if ratio > 1.0 { vec![vec![culprit]] } else { vec![] };
    subsets(&farm, CANDIDATES, &slowed_by(&[(culprit, ratio)]), &truth)
}

fn print_costs(name: &str, trace: &[f64], history: &[Tally], subsets: &[Tally], quick: &[Tally]) {
    let alpha = Farm::new(&CALM, 0).settings.alpha;
    let bounds = [0, 1, 2].map(|i| bound::Bounds::new(trace, SLOWDOWNS[i].ln(), alpha));
    let mean = |label, tallies: &[Tally], digits, value: fn(&Trial) -> f64| {
        print_row(label, tallies[..3].iter().map(|t| format!("{:.digits$}", t.mean(value))));
    };
    let least = |label, runs: fn(&bound::Bounds) -> f64| {
        print_row(label, bounds.iter().map(|bounds| format!("{:.0}", runs(bounds))));
    };
    print_heading(&format!("on `{name}`"), &HEADINGS[..3]);
    mean("runs that compare the ends", subsets, 0, |t| t.ends as f64);
    mean("history: runs after the ends", history, 0, |t| (t.runs - t.ends) as f64);
    least("history: least runs to locate", |b| b.history.locate);
    least("history: least runs in all", |b| b.history.all);
    mean("history: builds", history, 1, |t| t.builds as f64);
    mean("history: builds, with 100 ms runs", quick, 1, |t| t.builds as f64);
    mean("subsets: runs after the ends", subsets, 0, |t| (t.runs - t.ends) as f64);
    least("subsets: least runs to locate", |b| b.subsets.locate);
    least("subsets: least runs in all", |b| b.subsets.all);
}

fn print_hard_cases(trials: u64) {
    let row = |label, trial: fn(Farm) -> Trial| {
        print_row(label, [&CALM, &NOISY].map(|trace| Tally::of(trace, trials, trial).verdicts()));
    };
    print_heading("case", &["`calm.csv`", "`noisy.csv`"]);
    row("three objects of 10% each, among 10,000", |farm| {
        let culprits: [usize; 3] = pick(&farm, 10_000);
        let program = slowed_by(&culprits.map(|culprit| (culprit, 1.1)));
        subsets(&farm, 10_000, &program, &culprits.map(|culprit| vec![culprit]))
    });
    row("two objects, 20% slower only together", |farm| {
        let pair: [usize; 2] = pick(&farm, CANDIDATES);
        let program = |variant: &Subset, _| {
            Some(if pair.iter().all(|&c| variant.contains(c)) { 1.2f64.ln() } else { 0.0 })
        };
        subsets(&farm, CANDIDATES, &program, &[pair.into()])
    });
    row("two objects, of 20% and 8%", |farm| {
        let [first, second] = pick(&farm, CANDIDATES);
        let program = slowed_by(&[(first, 1.2), (second, 1.08)]);
        subsets(&farm, CANDIDATES, &program, &[vec![first], vec![second]])
    });
    row("three commits of 10% each", |farm| {
        let culprits: [usize; 3] = pick(&farm, CANDIDATES);
        history(&farm, &slowed_by(&culprits.map(|culprit| (culprit, 1.1))), &culprits)
    });
    row("two commits, of 20% and 8%", |farm| {
        let [first, second] = pick(&farm, CANDIDATES);
        history(&farm, &slowed_by(&[(first, 1.2), (second, 1.08)]), &[first, second])
    });
    row("20% that comes, goes for 400 commits and returns", |farm| {
        let [comes, goes] = pick(&farm, CANDIDATES - 400);
        let program = slowed_by(&[(comes, 1.2), (goes, 1.0 / 1.2), (goes + 400, 1.2)]);
        history(&farm, &program, &[goes + 400])
    });
}

fn print_pools(trials: u64) {
    let tallies = |method: Method, cores| {
        let trial = |farm| method(Farm { cores: vec![1.0; cores], ..farm }, 1.2);
        [&CALM, &NOISY].map(|trace| Tally::of(trace, trials, trial))
    };
    print_heading("20% slower", &["`calm.csv`", "`noisy.csv`"]);
    for cores in [1, 2, 32] {
        let cells = tallies(one_commit, cores).map(|tally| {
            let rounds = tally.mean(|t| t.rounds as f64);
            let (max, hours) = (tally.max(|t| t.rounds), tally.mean(|t| t.seconds) / 3600.0);
            format!("{}; {rounds:.2} rounds, at most {max}; {hours:.1} h", tally.verdicts())
        });
        print_row(&format!("history, 20-minute builds, pool of {cores}"), cells);
    }
    for cores in [1, 32] {
        let cells = tallies(|farm, ratio| one_object(slow_runs(farm), ratio), cores).map(|tally| {
            format!("{}; {:.2} h", tally.verdicts(), tally.mean(|t| t.seconds) / 3600.0)
        });
        print_row(&format!("subsets, five-minute runs, pool of {cores}"), cells);
    }
}

fn print_heading(corner: &str, columns: &[&str]) {
    println!("\n| {corner} | {} |\n|---|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn print_row(label: &str, cells: impl IntoIterator<Item = String>) {
    println!("| {label} | {} |", Vec::from_iter(cells).join(" | "));
}
