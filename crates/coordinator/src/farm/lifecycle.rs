//! An investigation from its submission to its end: opening it, executing its commands, and closing
//! it.

use std::time::Duration;

use anyhow::Result;
use perfsect_investigation::Command;
use perfsect_model::{Event, status::State};
use perfsect_proto::wire::to_worker;

use super::{
    Farm, Submission, encode,
    running::{Happening, Running},
};
use crate::{
    journal::News,
    scheduler::{OwnerId, Placement},
};

impl Farm {
    pub(super) fn submit(&mut self, submission: &Submission) -> Result<String> {
        let id = match self.journal.begun(submission.key)? {
            Some(summary) => self.resume(summary.id, summary.state, None)?,
            None => {
                let id = self.journal.begin(&submission.spec, submission.key)?;
                self.open(&id).map(|_| id)?
            }
        };
        if let Some(running) = self.running.values_mut().find(|running| running.id == id) {
            running.is_detached |= submission.is_detached;
        }
        Ok(id)
    }

    pub(super) fn open(&mut self, id: &str) -> Result<OwnerId> {
        tracing::info!(id, "an investigation is running");
        let spec = self.journal.spec(id)?;
        self.opened += 1;
        self.collector.has_grown = true;
        let (owner, priority) = (OwnerId(self.opened), spec.priority);
        let placement =
            Placement { build_on: spec.build_on.clone(), run_on: spec.run_on.clone(), priority };
        let (running, commands) = Running::open(id, spec, &self.journal, &self.store, self.now)?;
        self.scheduler.open(owner, placement, running.cpu_model.clone());
        self.running.insert(owner, running);
        self.tell_capacity(owner);
        commands.into_iter().try_for_each(|command| self.obey(owner, command))?;
        Ok(owner)
    }

    pub(super) fn resume(
        &mut self,
        id: String,
        mut state: State,
        more: Option<Duration>,
    ) -> Result<String> {
        // A halted investigation is only gathering its evidence. It must be reopened from its journal.
        if let Some(owner) = self.owner(&id).filter(|owner| self.running[owner].is_halted) {
            self.stop_now(owner);
            self.settle()?;
            state = State::Stopped;
        }
        let (owner, more) = match (state, more) {
            (State::Running, Some(more)) => (self.owner(&id), more),
            (State::Stopped, _) => {
                let first_budget = self.journal.spec(&id)?.budget;
                self.collector.resumed.insert(id.clone());
                let owner = self.open(&id)?;
                // Replaying its journal may have finished it.
                if self.running.contains_key(&owner) {
                    self.journal.set_state(&id, State::Running, None)?;
                }
                (Some(owner), more.unwrap_or(first_budget))
            }
            _ => return Ok(id),
        };
        if let Some((owner, running)) = owner.and_then(|owner| self.running.get_key_value(&owner)) {
            let budget = News::Budget(running.clock(self.now).saturating_add(more));
            self.happenings.push_front((*owner, Happening::News(budget)));
        }
        Ok(id)
    }

    pub(super) fn obey(&mut self, owner: OwnerId, command: Command) -> Result<()> {
        let Some(running) = self.running.get_mut(&owner) else { return Ok(()) };
        match command {
            Command::Run(ticket, job) => self.start(owner, ticket, job)?,
            Command::Cancel(ticket) => {
                running.jobs.remove(&ticket);
                if let Some((worker, lease)) = self.scheduler.cancel(owner, ticket) {
                    self.order(worker, to_worker::Message::Revoke(lease.0));
                }
            }
            Command::Keep(spec) => {
                running.note(News::Replay(self.journal.put_blob(&spec)?), &self.journal)?;
            }
            Command::Checkpoint(proven) => running.note(News::Checkpoint(proven), &self.journal)?,
            Command::Emit(event) => {
                // What a client has been told must not be lost.
                let state = match &event {
                    Event::Finished(_) | Event::Failed(_) if running.is_halted => State::Stopped,
                    Event::Finished(_) => State::Finished,
                    Event::Failed(_) => State::Failed,
                    _ => State::Running,
                };
                match &event {
                    Event::Progress(progress) => running.progress = progress.clone(),
                    _ if state == State::Running => {
                        self.journal.flush()?;
                        running.events.push(event.clone());
                    }
                    _ => self.journal.set_state(&running.id, state, Some(&event))?,
                }
                running.watchers.iter().for_each(|watcher| _ = watcher.send(encode(&event, state)));
                if state != State::Running {
                    self.close(owner, state)?;
                }
            }
        }
        Ok(())
    }

    fn close(&mut self, owner: OwnerId, state: State) -> Result<()> {
        let Some(running) = self.running.remove(&owner) else { return Ok(()) };
        tracing::info!(id = running.id, ?state, "an investigation ended");
        self.metrics.investigation_ended(match state {
            State::Finished => "finished",
            State::Failed => "failed",
            State::Running | State::Stopped => "stopped",
        });
        for (worker, lease) in self.scheduler.close(owner) {
            self.order(worker, to_worker::Message::Revoke(lease.0));
        }
        // One that is resumed will want the programs that it had linked and not yet measured.
        if state == State::Stopped {
            self.stopped.insert(owner);
        } else {
            self.spent
                .extend(running.disposable.into_iter().map(|(blob, maker)| (blob, [maker; 2])));
        }
        self.flush()
    }
}
