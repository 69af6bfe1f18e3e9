//! Finds the ticks of a counter that belong to one function, in a few compiles however many there
//! are.
//!
//! GCC notes in the current dump where an interval of allowed ticks starts, but one compile takes
//! only some thousand intervals. So the ticks are marked at even distances, and the next compile
//! marks only the stretches that may hold the function's. Between two passes on the whole file, GCC
//! takes the functions one by one, and all ticks of an execution are consecutive.

use std::{collections::BTreeMap, ops::Range};

use crate::{Counter, ExecutionId};

/// Where a tick fell.
#[derive(Clone, PartialEq)]
pub(super) struct TickPlace {
    /// How many passes on the whole file came before.
    pub sweep: usize,
    /// How many of the wanted functions come before its own in that sweep.
    pub wanted_before: usize,
    /// None outside the wanted functions.
    pub execution: Option<ExecutionId>,
}

pub(super) struct TickTrace {
    counter: Counter,
    allowed: Vec<Range<u32>>,
    /// The allowed ticks that may belong to a wanted function and have not been marked, ascending.
    open: Vec<u32>,
    places: BTreeMap<u32, TickPlace>,
}

impl TickTrace {
    pub fn new(counter: Counter, allowed: Vec<Range<u32>>) -> Self {
        let open = allowed.iter().flat_map(|range| range.start..range.end.min(counter.total));
        Self { open: open.collect(), counter, allowed, places: BTreeMap::new() }
    }

    pub fn name(&self) -> &str {
        &self.counter.name
    }

    pub fn open(&self) -> usize {
        self.open.len()
    }

    /// Marks up to so many open ticks. Returns the allowed ticks, cut before each of those.
    pub fn mark(&mut self, marks: usize) -> Vec<Range<u32>> {
        let stride = self.open.len().div_ceil(marks.max(1)).max(1);
        let marked = Vec::from_iter(self.open.iter().copied().step_by(stride));
        self.open.retain(|tick| marked.binary_search(tick).is_err());
        let cut = |range: &Range<u32>| {
            let inside = marked.iter().copied().filter(|m| range.start < *m && *m < range.end);
            let ends = Vec::from_iter([range.start].into_iter().chain(inside).chain([range.end]));
            Vec::from_iter(ends.windows(2).map(|ends| ends[0]..ends[1]))
        };
        self.allowed.iter().flat_map(cut).collect()
    }

    pub fn saw(&mut self, tick: u32, place: TickPlace) {
        self.places.insert(tick, place);
    }

    /// Places the open ticks that lie between two marks which fell alike.
    pub fn settle(&mut self) {
        let Self { open, places, .. } = self;
        // Ticks in the gate of a pass fall in no dump.
        open.retain(|_| !places.is_empty());
        let mut wanted = Vec::new();
        open.retain(|tick| {
            let (before, after) = (places.range(..tick).next_back(), places.range(tick..).next());
            let alike = before.zip(after).filter(|((_, before), (_, after))| before == after);
            let own = alike.filter(|((_, place), _)| place.execution.is_some());
            wanted.extend(own.map(|((_, place), _)| (*tick, place.clone())));
            alike.is_none()
        });
        places.extend(wanted);
    }

    pub fn finish(mut self) -> Counter {
        for (tick, place) in &self.places {
            place.execution.iter().for_each(|id| self.counter.attribute(*tick, id));
        }
        self.counter
    }
}
