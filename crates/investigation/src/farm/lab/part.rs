//! Lets the benchmarks of a suite share one lab.
//!
//! Each has its own warnings, plots and checkpoints. They share the tasks, the pool and the claims on
//! `--confidence`. One at a time has a turn, in which it is searched and shows its progress.

use std::{cell::RefCell, rc::Rc, time::Duration};

use futures::{StreamExt, stream};
use perfsect_model::{Activity, Digest, finding::Warning, trace::Trace};

use super::Lab;

/// A first run may take this part of the budget. A longer one leaves no room for an answer, and in a
/// suite one that hangs holds up all others.
const FIRST_RUN: u32 = 2;
const FIRST_RUN_IN_SUITE: u32 = 30;

#[derive(Default)]
pub struct Part {
    name: String,
    /// When its turn ends, and how long that is.
    turn: Option<(Duration, Duration)>,
    pub warnings: Vec<Warning>,
    pub trace: Trace,
}

impl Part {
    pub fn warn(&mut self, warning: Warning) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

impl Lab {
    /// The handle for one benchmark of a suite.
    pub fn part(&self, name: &str) -> Self {
        let part = Part { name: name.into(), ..Part::default() };
        Self { state: self.state.clone(), part: Some(Rc::new(RefCell::new(part))) }
    }

    pub fn is_of_suite(&self) -> bool {
        self.part.is_some()
    }

    pub fn longest_first_run(&self) -> Duration {
        self.budget() / if self.is_of_suite() { FIRST_RUN_IN_SUITE } else { FIRST_RUN }
    }

    /// Works on as many items at once as the pool has room for, and shows how many are left. The results
    /// are in the order of the items.
    pub async fn share_out<T, R>(
        &self,
        activity: Activity,
        items: Vec<T>,
        work: impl AsyncFn(T) -> R,
    ) -> Vec<R> {
        let (count, width, work) = (items.len(), self.capacity(), &work);
        let one = |(index, item)| async move {
            self.state.borrow_mut().sharers += 1;
            let result = work(item).await;
            self.state.borrow_mut().sharers -= 1;
            (index, result)
        };
        let mut running =
            stream::iter(items.into_iter().enumerate()).map(one).buffer_unordered(width);
        let mut results = Vec::new();
        while results.len() < count {
            self.report(activity, Some(count - results.len()));
            results.extend(running.next().await);
        }
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Gives this benchmark a turn of that length. After it, its new tasks fail as they do after a halt.
    pub async fn take_turn<T>(&self, length: Duration, work: impl Future<Output = T>) -> T {
        let begin = |turn: Option<Duration>| {
            let (mut state, Some(part)) = (self.state.borrow_mut(), &self.part) else { return };
            let mut part = part.borrow_mut();
            part.turn = turn.map(|length| (state.now + length, length));
            state.progress.benchmark = turn.map(|_| part.name.clone());
            (state.progress.level, state.progress.forecast, state.deepest_level) =
                (None, None, None);
        };
        begin(Some(length));
        let result = work.await;
        begin(None);
        result
    }

    pub(super) fn has_progress(&self) -> bool {
        self.part.is_none() || self.end_of_turn().is_some()
    }

    pub(super) fn end_of_turn(&self) -> Option<Duration> {
        Some(self.part.as_ref()?.borrow().turn?.0)
    }

    /// When its turn ended and how long that was, if it is over.
    pub(super) fn turn_ended(&self) -> Option<(Duration, Duration)> {
        self.part.as_ref()?.borrow().turn.filter(|(end, _)| self.state.borrow().now >= *end)
    }

    /// Two benchmarks of one program search the same changes, and find different culprits.
    pub(super) fn own_key(&self, key: Digest) -> Digest {
        self.part.as_ref().map_or(key, |part| Digest::of_value(&(key, &part.borrow().name)))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use perfsect_model::{finding::Halt, task::Locate};

    use super::*;
    use crate::farm::protocol::Input;

    #[test]
    fn the_end_of_a_turn_halts_only_that_benchmark_and_only_until_its_work_returns() {
        let (lab, turn) = (Lab::new(Duration::from_secs(100)), Duration::from_secs(10));
        let [own, other] = ["a", "b"].map(|name| lab.part(name));
        let task = || Locate { objects: Vec::new(), names: Vec::new() };
        let work = async {
            lab.take(turn, Input::Tick);
            assert!(own.run(task()).await.is_err());
            assert!(other.run(task()).now_or_never().is_none());
            [own.halt(), other.halt(), lab.halt()]
        };
        let halts = own.take_turn(turn, work).now_or_never();
        assert_eq!(halts, Some([Some(Halt::TurnEnded(turn)), None, None]));
        assert_eq!(own.halt(), None);
    }
}
