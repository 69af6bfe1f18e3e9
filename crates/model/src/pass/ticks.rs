//! Debug counters. Ticks count from 0 through the whole file, whatever the compiler's own syntax.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::ExecutionId;

/// The first number that some compiler cannot take as a tick.
const LIMIT: u32 = i32::MAX as u32;

/// A counter that ticks in this compile.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Counter {
    pub name: String,
    pub total: u32,
    /// The ticks known to fall in executions on the function or on what is inlined into it.
    pub spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub ticks: Range<u32>,
    #[serde(rename = "run")]
    pub id: ExecutionId,
}

impl Counter {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), total: 0, spans: Vec::new() }
    }

    pub fn attribute(&mut self, tick: u32, id: &ExecutionId) {
        let next = tick.saturating_add(1);
        match self.spans.last_mut() {
            Some(last) if last.id == *id && last.ticks.end == tick => last.ticks.end = next,
            _ => self.spans.push(Span { ticks: tick..next, id: id.clone() }),
        }
    }
}

/// The ticks of one counter to suppress; all others run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ticks {
    pub counter: String,
    /// In any order, and may overlap. End at `u32::MAX` for "all the rest": suppressing a tick
    /// can raise the total.
    pub skip: Vec<Range<u32>>,
}

impl Ticks {
    pub fn none_skipped(counter: &str) -> Self {
        Self { counter: counter.to_owned(), skip: Vec::new() }
    }

    /// The ticks that run: ascending, disjoint and not empty.
    pub fn allowed(&self) -> Vec<Range<u32>> {
        let mut skip: Vec<_> = self.skip.iter().filter(|range| !range.is_empty()).collect();
        skip.sort_by_key(|range| range.start);
        let (mut allowed, mut next) = (Vec::new(), 0);
        for range in skip.into_iter().chain([&(LIMIT..LIMIT)]) {
            let start = range.start.min(LIMIT);
            if next < start {
                allowed.push(next..start);
            }
            next = next.max(range.end);
        }
        allowed
    }

    /// The same setting with `tick` running, and with it suppressed.
    pub fn around(&self, tick: u32) -> (Self, Self) {
        let next = tick.saturating_add(1);
        let halves = |r: &Range<u32>| [r.start..r.end.min(tick), r.start.max(next)..r.end];
        let skip = self.skip.iter().flat_map(halves).collect();
        let with = Self { counter: self.counter.clone(), skip };
        let mut without = with.clone();
        without.skip.push(tick..next);
        (with, without)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn allowed_is_the_complement() {
        let ranges = || (0..5).flat_map(|start| (0..5).map(move |end| start..end));
        let runs = |ticks: &Ticks, tick| ticks.allowed().iter().any(|range| range.contains(&tick));
        for skip in ranges().flat_map(|a| ranges().map(move |b| vec![a.clone(), b])) {
            let ticks = Ticks { counter: "c".into(), skip };
            assert!(ticks.allowed().windows(2).all(|pair| pair[0].end < pair[1].start));
            let (with, without) = ticks.around(2);
            for tick in 0..6 {
                let expected = !ticks.skip.iter().any(|range| range.contains(&tick));
                assert_eq!(runs(&ticks, tick), expected);
                assert_eq!(runs(&with, tick), expected || tick == 2);
                assert_eq!(runs(&without, tick), expected && tick != 2);
            }
        }
    }

    fn tick() -> impl Strategy<Value = u32> {
        prop_oneof![0..4u32, LIMIT - 2..LIMIT + 2, u32::MAX - 1..]
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn no_tick_is_allowed_that_a_compiler_cannot_take(
            ends in prop::collection::vec((tick(), tick()), 0..4),
            tick in tick(),
        ) {
            let skip = ends.into_iter().map(|(start, end)| start..end).collect();
            let ticks = Ticks { counter: "c".into(), skip };
            let runs = |ticks: &Ticks| ticks.allowed().iter().any(|range| range.contains(&tick));
            let is_skipped = ticks.skip.iter().any(|range| range.contains(&tick));
            prop_assert_eq!(runs(&ticks), tick < LIMIT && !is_skipped);
            let (with, without) = ticks.around(tick);
            prop_assert_eq!((runs(&with), runs(&without)), (tick < LIMIT, false));
        }

        #[test]
        fn spans_hold_the_ticks_that_were_attributed(ticks in prop::collection::vec(tick(), 0..6)) {
            let id = ExecutionId { before_link: None, pass: "p".into(), unit: crate::pass::PassUnit::Module, occurrence: 1 };
            let mut counter = Counter::new("c");
            ticks.iter().for_each(|tick| counter.attribute(*tick, &id));
            let held = counter.spans.into_iter().flat_map(|span| span.ticks);
            prop_assert!(held.eq(ticks.into_iter().filter(|tick| *tick < u32::MAX)));
        }
    }
}
