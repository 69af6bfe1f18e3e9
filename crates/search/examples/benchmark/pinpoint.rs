//! A re-implementation of the procedure of Pinpoint, Chromium's bisect service.

use std::collections::{BTreeMap, VecDeque};

use crate::CANDIDATES;
use crate::baselines::Machine;
use crate::ranks::{kolmogorov_smirnov, mann_whitney, mean, normal, quantile, two_sided, wilcoxon};
use crate::tally::Trial;

const PAIRS: usize = 30;
const FEWEST_RUNS: usize = 20;
const MAX_RUNS: usize = 160;
const MAX_BUILDS: usize = 60;
const SIGNIFICANT: f64 = 0.05;

enum Neighbours {
    Same,
    Different,
    Unknown,
}

pub fn bisect(mut machine: Machine) -> Trial {
    let Some(size) = paired_test(&mut machine, 0, CANDIDATES) else { return machine.score(&[]) };
    let mut times = BTreeMap::new();
    let (mut spans, mut culprits) = (VecDeque::from([(0, CANDIDATES)]), Vec::new());
    let mut is_first = true;
    while let Some((good, bad)) = spans.pop_front() {
        for position in [good, bad] {
            times.entry(position).or_insert_with(|| machine.times(position, FEWEST_RUNS));
        }
        // The ends are already known to differ.
        let verdict = match std::mem::take(&mut is_first) {
            true => Neighbours::Different,
            false => compare(&times[&good], &times[&bad], size.abs()),
        };
        match verdict {
            Neighbours::Different if bad - good == 1 => culprits.push(good),
            Neighbours::Different if times.len() < MAX_BUILDS => {
                let middle = good.midpoint(bad);
                times.insert(middle, machine.times(middle, FEWEST_RUNS));
                spans.extend([(good, middle), (middle, bad)]);
            }
            Neighbours::Unknown => {
                let fewer = if times[&good].len() <= times[&bad].len() { good } else { bad };
                let runs = times.entry(fewer).or_default();
                if runs.len() < MAX_RUNS {
                    runs.extend(machine.times(fewer, runs.len()));
                    spans.push_front((good, bad));
                }
            }
            Neighbours::Same | Neighbours::Different => {}
        }
    }
    culprits.retain(|&good| paired_test(&mut machine, good, good + 1).is_some_and(|d| d > 0.0));
    machine.score(&culprits)
}

/// The median difference, if it is significant.
fn paired_test(machine: &mut Machine, good: usize, bad: usize) -> Option<f64> {
    let pairs = machine.pairs(good, bad, PAIRS);
    let differences: Vec<f64> = pairs.iter().map(|(good, bad)| bad - good).collect();
    (wilcoxon(&differences) < SIGNIFICANT).then(|| quantile(&differences, 0.5))
}

fn compare(a: &[f64], b: &[f64], size: f64) -> Neighbours {
    let p = mann_whitney(a, b).min(kolmogorov_smirnov(a, b));
    if (mean(a) - mean(b)).abs() < 0.1 * size {
        Neighbours::Same
    } else if p <= SIGNIFICANT {
        Neighbours::Different
    } else if p < highest_p_of_a_shift(a, b, size) {
        Neighbours::Unknown
    } else {
        Neighbours::Same
    }
}

/// The 99th percentile of the Mann-Whitney p-value, for normal samples that are `size` apart.
fn highest_p_of_a_shift(a: &[f64], b: &[f64], size: f64) -> f64 {
    let spread = |times| (quantile(times, 0.75) - quantile(times, 0.25)) / 1.349;
    let wins = normal(size / spread(a).hypot(spread(b)));
    let (n, m) = (a.len() as f64, b.len() as f64);
    let z = (wins - 0.5) * (12.0 * n * m / (n + m + 1.0)).sqrt();
    two_sided((z - 2.326).max(0.0))
}
