//! Frees space in a background thread: when a user asks, and when the state outgrows its limit.

use std::{
    collections::HashSet,
    mem,
    thread::{self, JoinHandle},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use perfsect_model::status::State;
use perfsect_proto::wire::Collected;

use super::{Farm, Message, Responder, joined, unreadable};
use crate::collect::{CollectionPlan, SizeLimit};

/// Finding the state's size means listing every blob, so it is done no more often than this.
const CHECK_EVERY: Duration = Duration::from_secs(60);

/// A task's result arrives within this long of its blobs.
const LONGEST_UPLOAD: Duration = Duration::from_secs(3600);

/// By how much the clock that dates files may lag.
const LAG: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Collector {
    pub automatic_limit: Option<u64>,
    /// Something has been submitted since the last check.
    pub has_grown: bool,
    /// The investigations that were resumed since the latest plan was begun.
    pub resumed: HashSet<String>,
    next_check: Duration,
    step: Option<CollectionStep>,
    answer: Option<Responder<Collected>>,
    /// Requests that must wait until this collection ends.
    deferred: Vec<Message>,
}

enum CollectionStep {
    Planning(JoinHandle<Result<Option<CollectionPlan>>>),
    Deleting(JoinHandle<Result<Collected>>),
}

impl Collector {
    /// Gives a message back unless it has to wait.
    pub fn defer(&mut self, message: Message) -> Option<Message> {
        if self.step.is_some() && matches!(message, Message::Collect(..) | Message::Export(_)) {
            self.deferred.push(message);
            return None;
        }
        Some(message)
    }
}

impl Farm {
    pub(super) fn collect(&mut self, limit: SizeLimit, answer: Option<Responder<Collected>>) {
        let busy_for = self.running.values().map(|running| self.now - running.opened).max();
        let busy_since = busy_for.map(|time| SystemTime::now() - time.min(LONGEST_UPLOAD) - LAG);
        let (journal, store) = (self.journal.clone(), self.store.clone());
        self.collector.resumed.clear();
        let planning =
            thread::spawn(move || CollectionPlan::make((&journal, &store), limit, busy_since));
        (self.collector.step, self.collector.answer) =
            (Some(CollectionStep::Planning(planning)), answer);
    }

    /// Starts a collection that is due, or goes on to its next phase if the last one has ended.
    pub(super) fn advance_collection(&mut self) -> Result<()> {
        let Collector { automatic_limit, has_grown, next_check, ref step, .. } = self.collector;
        match step {
            Some(CollectionStep::Planning(thread)) if thread.is_finished() => self.await_step()?,
            Some(CollectionStep::Deleting(thread)) if thread.is_finished() => self.await_step()?,
            None if has_grown && self.now >= next_check && !self.is_exporting() => {
                (self.collector.has_grown, self.collector.next_check) =
                    (false, self.now + CHECK_EVERY);
                automatic_limit
                    .into_iter()
                    .for_each(|bytes| self.collect(SizeLimit::Automatic(bytes), None));
            }
            _ => {}
        }
        Ok(())
    }

    /// Waits for a collection at shutdown. An embedded farm might otherwise never complete one.
    pub(super) fn finish_collection(&mut self) -> Result<()> {
        self.collector.deferred.clear();
        while self.collector.step.is_some() {
            self.await_step()?;
        }
        Ok(())
    }

    fn await_step(&mut self) -> Result<()> {
        let collected = match self.collector.step.take() {
            Some(CollectionStep::Planning(thread)) => match joined(thread) {
                Ok(Some(plan)) => return self.carry_out(plan),
                other => other.map(|_| Collected::default()),
            },
            Some(CollectionStep::Deleting(thread)) => joined(thread),
            None => return Ok(()),
        };
        match &collected {
            Ok(Collected { freed_bytes: 0, .. }) => {}
            Ok(Collected { freed_bytes, kept_bytes }) => {
                tracing::info!(freed_bytes, kept_bytes, "old working data was deleted");
            }
            Err(error) => tracing::warn!("cannot free space: {error:#}"),
        }
        self.collector.answer.take().map(|answer| answer.send(collected.map_err(unreadable)));
        mem::take(&mut self.collector.deferred)
            .into_iter()
            .try_for_each(|m| self.handle(self.now, m))
    }

    fn carry_out(&mut self, mut plan: CollectionPlan) -> Result<()> {
        plan.trimmed.retain(|summary| !self.collector.resumed.contains(&summary.id));
        let stopped = plan.trimmed.iter().filter(|summary| summary.state == State::Stopped);
        self.journal.finish_for_good(&Vec::from_iter(stopped))?;
        plan.in_use.extend(self.running.values().flat_map(|running| &running.earlier_replies));
        let (journal, store) = (self.journal.clone(), self.store.clone());
        let deleting = thread::spawn(move || plan.carry_out((&journal, &store)));
        self.collector.step = Some(CollectionStep::Deleting(deleting));
        Ok(())
    }
}
