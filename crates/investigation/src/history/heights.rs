//! Estimates how slow each state is that a search of a line tried, for the plot of the history.

use std::collections::{BTreeMap, BTreeSet};

use perfsect_model::trace::{self, Line};
use perfsect_search::{Broken, Outcome, Request, RequestId};

use super::states::StateName;

const MAX_STATES: usize = 100;

#[derive(Default)]
pub struct Heights {
    asked: BTreeMap<RequestId, (usize, usize)>,
    /// For a baseline and a candidate, the sum of their log ratios and how many those are.
    links: BTreeMap<(usize, usize), (f64, f64)>,
    broken: BTreeSet<usize>,
}

impl Heights {
    pub fn ask(&mut self, request: &Request) {
        self.asked.insert(request.id, request.positions());
    }

    pub fn record(&mut self, id: RequestId, outcome: &Outcome) {
        let Some((baseline, candidate)) = self.asked.remove(&id) else { return };
        match outcome {
            Outcome::Timed(block) => {
                let (sum, count) = self.links.entry((baseline, candidate)).or_default();
                *sum += block.log_ratios.iter().sum::<f64>();
                *count += block.log_ratios.len() as f64;
            }
            Outcome::Broken(Broken::Baseline) => self.broken.extend([baseline]),
            Outcome::Broken(Broken::Candidate) => self.broken.extend([candidate]),
            Outcome::Broken(Broken::Both) => self.broken.extend([baseline, candidate]),
        }
    }

    /// `whole` is the log ratio of the line's end against its start.
    pub fn line(&self, line: &[StateName], whole: f64) -> Line {
        let mut ratios = BTreeMap::from_iter(self.broken.iter().map(|position| (*position, None)));
        let heights = self.heights(line.len() - 1, whole);
        ratios.extend(heights.into_iter().map(|(position, height)| (position, Some(height.exp()))));
        // Broken states go first where there are too many, and the ends never.
        let mut ratios = Vec::from_iter(ratios);
        ratios.sort_by_key(|(at, ratio)| (*at != 0 && *at != line.len() - 1, ratio.is_none()));
        ratios.truncate(MAX_STATES);
        ratios.sort_by_key(|(position, _)| *position);
        let state = |(position, ratio): (usize, _)| trace::HistoryState {
            position,
            name: line[position].to_owned(),
            ratio,
        };
        Line { states: ratios.into_iter().map(state).collect() }
    }

    /// Each position is reached from an end by the chain of comparisons with the least variance,
    /// which is Dijkstra's shortest path.
    fn heights(&self, last: usize, whole: f64) -> BTreeMap<usize, f64> {
        let mut known = BTreeMap::from([(0, (0.0, 0.0)), (last, (0.0, whole))]);
        loop {
            let ways = self
                .links
                .iter()
                .flat_map(|(&(a, b), &(sum, count))| [(a, b, sum, count), (b, a, -sum, count)]);
            let onward = ways.filter(|(_, to, ..)| !known.contains_key(to));
            let reached = onward.filter_map(|(from, to, sum, count)| {
                let (variance, height): (f64, f64) = *known.get(&from)?;
                Some((to, (variance + 1.0 / count, height + sum / count)))
            });
            match reached.min_by(|(_, a), (_, b)| a.0.total_cmp(&b.0)) {
                Some((position, estimate)) => known.insert(position, estimate),
                None => return known.into_iter().map(|(at, (_, height))| (at, height)).collect(),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_is_reached_by_its_best_measured_chain() {
        // Position 2 has one wild pair against the start, and many against the end.
        let links = [((0, 2), (9.0, 1.0)), ((2, 4), (2.0, 8.0)), ((1, 2), (3.0, 4.0))].into();
        let heights = Heights { links, broken: [3].into(), ..Heights::default() };
        let line = heights.line(&["a", "b", "c", "d", "e"], 1.0);
        let ratios = Vec::from_iter(line.states.iter().map(|state| state.ratio));
        let expected = [Some(0.0), Some(0.0), Some(0.75), None, Some(1.0)];
        assert_eq!(ratios, expected.map(|height| height.map(f64::exp)));
    }
}
