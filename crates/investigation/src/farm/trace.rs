//! Notes what the plots of a report show, in constant time for each result.

use perfsect_model::{
    Sides,
    spec::Level,
    trace::{Narrowing, Pairs},
};

/// These keep result.json readable.
const MAX_PAIRS: usize = 150;
const MAX_MOMENTS: usize = 32;
pub const MAX_SEARCHES: usize = 6;

pub fn pairs(values: &[Sides<f64>], higher_is_better: bool) -> Option<Pairs> {
    let (count, stride) = (values.len(), values.len().div_ceil(MAX_PAIRS));
    let of = |side| values.iter().step_by(stride).map(|pair| pair[side]).collect();
    (count > 0).then(|| Pairs { count, stride, values: Sides::from_fn(of), higher_is_better })
}

/// How many candidates a search had left, each time that changed.
#[derive(Default)]
pub struct Moments {
    /// One change in `1 << halvings`, with the pairs so far.
    kept: Vec<(u64, usize)>,
    halvings: u32,
    changes: usize,
    latest: Option<(u64, usize)>,
}

impl Moments {
    pub fn note(&mut self, pairs: u64, candidates: usize) {
        if self.latest.replace((pairs, candidates)).is_some_and(|(_, last)| last == candidates) {
            return;
        }
        if self.changes.is_multiple_of(1 << self.halvings) {
            if self.kept.len() == MAX_MOMENTS {
                self.kept = self.kept.iter().copied().step_by(2).collect();
                self.halvings += 1;
            }
            self.kept.push((pairs, candidates));
        }
        self.changes += 1;
    }

    pub fn end_at(&mut self, pairs: u64) {
        self.latest = self.latest.map(|(_, candidates)| (pairs, candidates));
    }

    /// None if there never was a choice.
    pub fn finish(mut self, level: Level) -> Option<Narrowing> {
        self.kept.extend(self.latest);
        self.kept.dedup();
        let (pairs, candidates): (_, Vec<usize>) = self.kept.into_iter().unzip();
        candidates.iter().any(|left| *left > 1).then_some(Narrowing { level, pairs, candidates })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_search_keeps_its_ends_and_an_even_spread() {
        let mut moments = Moments::default();
        (0..1000).for_each(|pairs| moments.note(pairs, 1000 - pairs as usize));
        let Narrowing { pairs, candidates, .. } = moments.finish(Level::Object).unwrap();
        assert_eq!(pairs, Vec::from_iter((0..1000).step_by(32).chain([999])));
        assert_eq!((candidates[0], candidates[32]), (1000, 1));
    }

    #[test]
    fn many_pairs_are_thinned() {
        let pairs = pairs(&vec![Sides { good: 1.0, bad: 2.0 }; 1000], false).unwrap();
        assert_eq!((pairs.count, pairs.stride, pairs.values.bad.len()), (1000, 7, 143));
    }
}
