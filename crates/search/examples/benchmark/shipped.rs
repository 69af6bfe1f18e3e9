//! Runs the searches that ship, and scores them.

use perfsect_search::Answer;
use perfsect_testing::noise::uniform;

use crate::CANDIDATES;
use crate::farm::{Farm, Investigation, Program};
use crate::tally::Trial;

/// One change from each of `N` equal parts of the list.
pub fn pick<const N: usize>(farm: &Farm, changes: usize) -> [usize; N] {
    let offset = |i| (uniform((farm.settings.seed, "culprit", i)) * (changes / N) as f64) as usize;
    std::array::from_fn(|i| i * (changes / N) + offset(i))
}

pub fn subsets(farm: &Farm, changes: usize, program: &impl Program, truth: &[Vec<usize>]) -> Trial {
    let result = farm.investigate(vec![1.0; changes], program);
    let (named, guilty) = (result.named(), truth.concat());
    Trial {
        right: named == truth && (result.answer == Answer::Same) == truth.is_empty(),
        wrong: named.concat().iter().any(|change| !guilty.contains(change)),
        ..costs(&result)
    }
}

pub fn history(farm: &Farm, program: &impl Program, truth: &[usize]) -> Trial {
    let result = farm.bisect(&[1.0; CANDIDATES], program);
    let truth: Vec<_> = truth.iter().map(|&change| (change, change + 1)).collect();
    Trial {
        right: result.named() == truth && (result.answer == Answer::Same) == truth.is_empty(),
        wrong: result.named().iter().any(|span| !truth.contains(span)),
        ..costs(&result)
    }
}

fn costs<C>(result: &Investigation<C>) -> Trial {
    Trial {
        runs: result.runs(),
        ends: result.ends.runs,
        builds: result.builds(),
        rounds: result.search.rounds,
        seconds: result.seconds(),
        ..Trial::default()
    }
}
