//! What a farm does because time has passed.

use std::time::Duration;

use anyhow::Result;
use perfsect_model::{
    Event,
    finding::Warning,
    task::{Failure, Fault},
};

use super::{
    Farm,
    running::{HaltCause, Happening, hash},
};
use crate::{
    FarmKind,
    journal::{News, StoredOutcome},
    scheduler::{OwnerId, Stuck},
};

/// How long a pool may lack a worker before its user is told.
const WORKER_PATIENCE: Duration = Duration::from_secs(2);

/// On an embedded farm, an investigation that nobody watches is stopped after this long.
const WATCHER_PATIENCE: Duration = Duration::from_secs(2);

/// An embedded farm or its investigation whose client has not come by now has lost it.
const CLIENT_PATIENCE: Duration = Duration::from_secs(30);

impl Farm {
    /// Whether an embedded farm has nobody left to serve.
    pub fn has_no_clients(&self) -> bool {
        self.kind == FarmKind::Embedded
            && self.clients.map_or(self.now > CLIENT_PATIENCE, |count| count == 0)
            && !self.running.values().any(|running| running.is_detached)
    }

    pub(super) fn tell_capacity(&mut self, owner: OwnerId) {
        let Some(running) = self.running.get_mut(&owner) else { return };
        self.scheduler.review_quarantine(owner, running.cores);
        let capacity = self.scheduler.capacity(owner, running.cores);
        let is_news = running.capacity.replace(capacity) != Some(capacity);
        self.happenings.push_back((
            owner,
            if is_news { Happening::News(News::Capacity(capacity)) } else { Happening::Tick },
        ));
    }

    pub(super) fn tick(&mut self) -> Result<()> {
        self.wake_some()?;
        self.flush_in_background()?;
        self.advance_collection()?;
        self.scheduler.reconsider();
        let (room, mut unserved) = (self.store.check_room(0), 0);
        for owner in Vec::from_iter(self.running.keys().copied()) {
            self.tell_capacity(owner);
            let stuck = self.scheduler.stuck(owner);
            unserved += usize::from(stuck.is_some());
            let happening = match &room {
                // Stopping now leaves the journal the room to say so.
                Err(full) => Some(Happening::Halt(HaltCause::Fault(full.to_string()))),
                Ok(()) => self.check_waiting(owner, stuck),
            };
            self.happenings.extend(happening.map(|happening| (owner, happening)));
        }
        self.set_gauges(unserved);
        Ok(())
    }

    /// What becomes of an investigation that has waited too long for a watcher or for a worker.
    fn check_waiting(&mut self, owner: OwnerId, stuck: Option<Stuck>) -> Option<Happening> {
        let running = self.running.get_mut(&owner)?;
        // A watcher that has gone since the last tick may have gone just now.
        if !running.watchers.is_empty() {
            running.watched_at = self.now;
        }
        running.watchers.retain(|watcher| !watcher.is_closed());
        // After Ctrl-C a client has no watcher for a moment, and must still get its evidence.
        let (is_embedded, alone) = (self.kind == FarmKind::Embedded, self.now - running.watched_at);
        let patience = if running.has_been_watched { WATCHER_PATIENCE } else { CLIENT_PATIENCE };
        if is_embedded && running.is_unwatched() && alone > patience {
            return Some(Happening::Halt(HaltCause::Interrupted));
        }
        let fault = |why| Some(Happening::Halt(HaltCause::Fault(why)));
        match stuck? {
            Stuck::Unfit(_) | Stuck::Unreachable(..)
                if !is_embedded && self.now < self.awaits_workers_until =>
            {
                None
            }
            Stuck::Unfit(why) => fault(why),
            Stuck::Unreachable(ticket, why) => {
                self.scheduler.cancel(owner, ticket);
                Some(Happening::News(News::Completed {
                    ticket: ticket.0,
                    job: hash(running.jobs.get(&ticket)?),
                    worker: String::new(),
                    outcome: StoredOutcome::Failure(Failure::broken(
                        Fault::Fetch,
                        why,
                        String::new(),
                    )),
                    cost: Default::default(),
                }))
            }
            Stuck::Lacking(what) if is_embedded && self.scheduler.has_workers() => fault(format!(
                "this needs {what}, which this machine is not; change that option, or use --farm"
            )),
            Stuck::Lacking(what) => {
                let warning = Warning::WaitedForWorker(what);
                let is_this = |event: &Event| matches!(event, Event::Warning(w) if *w == warning);
                let is_due = self.now - running.opened > WORKER_PATIENCE
                    && !running.events.iter().any(is_this);
                is_due.then_some(Happening::News(News::Warning(warning)))
            }
        }
    }

    fn set_gauges(&self, unserved: usize) {
        let (metrics, load) = (&self.metrics, self.scheduler.load());
        let free = perfsect_store::free_bytes(self.store.directory());
        metrics.free_bytes.set(free.map_or(i64::MAX, |bytes| bytes as i64));
        for (gauge, count) in [
            (&metrics.workers, self.workers.len()),
            (&metrics.cores, load.cores),
            (&metrics.busy_cores, load.busy),
            (&metrics.waiting_tasks, load.waiting),
            (&metrics.running, self.running.len()),
            (&metrics.unserved, unserved),
        ] {
            gauge.set(count as i64);
        }
    }
}
