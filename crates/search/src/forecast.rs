//! How long a [`Comparison`] takes under some noise, found by running it on that noise.

use crate::random::Random;
use crate::{Block, Comparison, Outcome, Search, Settings};

const TRIALS: u64 = 9;

/// A comparison that is still open after this many pairs is asked for its own forecast.
const MAX_SIMULATED: u64 = 500;

/// The median number of pairs to an answer, where the truth is the log ratio `effect`. `noise` are
/// the log ratios of at least one pair of equal programs, whose runs took `run_seconds` each.
pub fn pairs_to_decide(noise: &[f64], run_seconds: f64, effect: f64, settings: Settings) -> u64 {
    let mut sizes: Vec<f64> = noise.iter().map(|ratio| ratio.abs()).chain([0.0]).collect();
    sizes.sort_by(f64::total_cmp);
    let mut random = Random::new(settings.seed);
    // Values between those seen count too, or small effects would fall into the gaps. The coin
    // that orders a pair gives its sign.
    let mut draw = || {
        let place = random.fraction() * noise.len() as f64;
        let (below, above) = (sizes[place as usize], sizes[place as usize + 1]);
        let size = below + place.fract() * (above - below);
        effect + if random.next() & 1 == 0 { size } else { -size }
    };
    let trial = |_| {
        let (mut comparison, mut pairs) = (Comparison::new(settings), 0);
        while pairs < MAX_SIMULATED
            && let Some(request) = comparison.request()
        {
            pairs += u64::from(request.pairs);
            let log_ratios = (0..request.pairs).map(|_| draw()).collect();
            let run_seconds = 2.0 * run_seconds * f64::from(request.pairs);
            let block = Block { log_ratios, run_seconds, ..Block::default() };
            comparison.record(request.id, Outcome::Timed(block));
        }
        pairs + comparison.progress().pairs_needed.unwrap_or(0)
    };
    let mut pairs: Vec<u64> = (0..TRIALS).map(trial).collect();
    pairs.sort();
    pairs[pairs.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Layouts, Noise};

    /// From a few seconds of a recording, against comparisons on all the rest of it.
    #[test]
    fn a_forecast_is_within_a_factor_of_three_of_what_then_happens() {
        let runs = &perfsect_testing::noise::CALM;
        let ratios: Vec<f64> = runs.chunks_exact(2).map(|pair| pair[1] - pair[0]).collect();
        let (sample, rest) = ratios.split_at(75);
        for (min_effect, effect) in [(0.05, 0.05), (0.01, 0.01), (0.01, 0.0)] {
            let (noise, layouts) = (Noise::Continuous, Layouts::Free);
            let settings = Settings { min_effect, alpha: 0.005, noise, layouts, seed: 1 };
            let (mut coin, mut later, mut pairs) = (Random::new(2), rest.iter().cycle(), 0);
            for _ in 0..TRIALS {
                let mut comparison = Comparison::new(settings);
                while let Some(request) = comparison.request() {
                    let block = later.by_ref().take(request.pairs as usize);
                    let sign = |ratio: &f64| if coin.next() & 1 == 0 { *ratio } else { -ratio };
                    let log_ratios = block.map(sign).map(|ratio| ratio + effect).collect();
                    let run_seconds = 0.06 * f64::from(request.pairs);
                    let block = Block { log_ratios, run_seconds, ..Block::default() };
                    comparison.record(request.id, Outcome::Timed(block));
                    pairs += u64::from(request.pairs);
                }
            }
            let (told, took) = (pairs_to_decide(sample, 0.03, effect, settings), pairs / TRIALS);
            assert!(told < 3 * took && took < 3 * told, "{effect}: told {told}, took {took}");
        }
    }
}
