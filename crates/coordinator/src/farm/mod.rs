//! The one owner of the journal, the scheduler and the investigations. Whatever happens reaches it
//! as a [`Message`], with the time since it started.

mod admission;
mod hosts;
mod inquiries;
mod reopening;
mod results;
mod running;
#[cfg(test)]
pub mod simulation;

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use perfsect_investigation::Command;
use perfsect_model::{
    Digest, Event,
    host::Host,
    spec::Spec,
    status::{State, Status, Summary},
    task::{Reuse, Role},
    watch::Track,
};
use perfsect_proto::wire::{self, ToWorker, to_worker};
use perfsect_store::Store;
use running::{Halt, Happening, Running};
use tokio::sync::{mpsc::UnboundedSender, oneshot};

use crate::{
    Kind,
    backup::Snapshot,
    collect,
    journal::{Journal, News},
    metrics::Metrics,
    scheduler::{LeaseId, Offer, OwnerId, Placement, Scheduler, Stuck, WorkerId},
};

/// How long a pool may lack a worker before its user is told.
const WORKER_PATIENCE: Duration = Duration::from_secs(2);

/// On an embedded farm, an investigation that nobody watches is stopped after this long.
const WATCHER_PATIENCE: Duration = Duration::from_secs(2);

/// An embedded farm or its investigation whose client has not come by now has lost it.
const CLIENT_PATIENCE: Duration = Duration::from_secs(30);

/// After a worker is lost or the coordinator restarts, one that can do what the others refuse has
/// this long to come back.
const RETURN_PATIENCE: Duration = Duration::from_secs(60);

pub type Watcher = UnboundedSender<wire::Event>;

/// Where a request's answer goes. An error is the client's to mend.
pub type Answer<T> = oneshot::Sender<Result<T, tonic::Status>>;

pub struct Submission {
    pub spec: Box<Spec>,
    /// Only one investigation is ever started with the same key.
    pub key: Option<Digest>,
    /// It needs no watcher, even on an embedded farm.
    pub is_detached: bool,
}

pub enum Message {
    Submit(Submission, Answer<String>),
    /// No blob is collected for as long as the answer lives.
    Hold(Answer<Arc<()>>),
    Watch(String, Watcher, Answer<()>),
    Cancel(String, Answer<()>),
    /// With how much longer it may run; by default its first budget again.
    Resume(String, Option<Duration>, Answer<String>),
    /// For the blob with the spec of its replay.
    Recall(String, Answer<Digest>),
    Status(Answer<Status>),
    /// For what an investigation has said so far.
    Look(String, Answer<(Summary, Vec<Event>)>),
    /// Of one watch or of all, with at most so many points each.
    Tracks(Option<String>, usize, Answer<Vec<Track>>),
    StoreTrack(Box<Track>, Answer<()>),
    Collect(u64, Answer<wire::Collected>),
    Export(Answer<Snapshot>),
    Attach(Answer<()>),
    Detach,
    Joined(WorkerId, Offer, UnboundedSender<ToWorker>),
    Done(WorkerId, wire::Done),
    Conditions(WorkerId, Box<Host>),
    Delayed(WorkerId, LeaseId),
    Draining(WorkerId),
    Left(WorkerId),
    Tick,
    Shutdown,
}

pub struct Farm {
    journal: Journal,
    store: Store,
    kind: Kind,
    now: Duration,
    scheduler: Scheduler,
    running: BTreeMap<OwnerId, Running>,
    opened: u64,
    /// Those that were running before a restart, and whose journals have yet to be read.
    dormant: VecDeque<String>,
    /// Those that ended in a way that can be resumed.
    stopped: HashSet<OwnerId>,
    workers: HashMap<WorkerId, UnboundedSender<ToWorker>>,
    conditions: HashMap<WorkerId, Host>,
    awaits_workers_until: Duration,
    /// None until the first client attaches.
    clients: Option<usize>,
    /// A queue, because a cached reply leads to more tasks, and those may be cached too.
    happenings: VecDeque<(OwnerId, Happening)>,
    /// Blobs to delete, and the workers that have each, once the journal says that they are spent.
    spent: Vec<(Digest, [WorkerId; 2])>,
    /// An export holds a clone, and no blob may be deleted while it does.
    exporting: Arc<()>,
    /// So does a client that is uploading the blobs of an investigation.
    uploading: Arc<()>,
    metrics: Arc<Metrics>,
}

impl Farm {
    /// Carries on with whatever the journal has as running.
    pub fn new(journal: Journal, store: Store, kind: Kind, metrics: Arc<Metrics>) -> Result<Self> {
        let (now, scheduler, running, workers, happenings, spent) = Default::default();
        let summaries = journal.summaries()?.into_iter().rev();
        let dormant =
            summaries.filter(|one| one.state == State::Running).map(|one| one.id).collect();
        let mut farm = Self {
            journal,
            store,
            kind,
            now,
            scheduler,
            running,
            opened: 0,
            dormant,
            stopped: HashSet::new(),
            workers,
            conditions: HashMap::new(),
            awaits_workers_until: Duration::ZERO,
            clients: None,
            happenings,
            spent,
            exporting: Arc::default(),
            uploading: Arc::default(),
            metrics,
        };
        farm.wake_some()?;
        Ok(farm)
    }

    /// Whether an embedded farm has nobody left to serve.
    pub fn is_deserted(&self) -> bool {
        self.kind == Kind::Embedded
            && self.clients.map_or(self.now > CLIENT_PATIENCE, |count| count == 0)
            && !self.running.values().any(|running| running.is_detached)
    }

    pub fn handle(&mut self, now: Duration, message: Message) -> Result<()> {
        self.now = now;
        let Some(message) = self.admit(message) else { return Ok(()) };
        self.wake_for(&message)?;
        match message {
            Message::Submit(submission, answer) => {
                let submitted = self.submit(&submission).map_err(unreadable);
                self.acknowledge(answer, submitted)?;
            }
            Message::Hold(answer) => _ = answer.send(Ok(self.uploading.clone())),
            Message::Watch(name, watcher, answer) => {
                let watched = found(&self.journal, &name)
                    .and_then(|found| self.watch(&found, watcher).map_err(unreadable));
                let _ = answer.send(watched);
            }
            Message::Cancel(name, answer) => {
                let owner = found(&self.journal, &name).map(|found| self.owner(&found.id));
                let halt = |owner: &OwnerId| (*owner, Happening::Halt(Halt::Interrupted));
                self.happenings.extend(owner.iter().flatten().map(halt));
                self.acknowledge(answer, owner.map(drop))?;
            }
            Message::Resume(name, more, answer) => {
                let resumed = found(&self.journal, &name)
                    .and_then(|found| self.resume(found.id, found.state, more).map_err(unreadable));
                self.acknowledge(answer, resumed)?;
            }
            Message::Recall(name, answer) => {
                let recall = |found: Summary| self.recall(&found.id, found.state);
                let _ = answer.send(found(&self.journal, &name).and_then(recall));
            }
            Message::Status(answer) => _ = answer.send(self.status().map_err(unreadable)),
            Message::Look(name, answer) => _ = answer.send(self.look(&name)),
            Message::Tracks(watch, most_points, answer) => {
                let tracks = self.journal.tracks(watch.as_deref(), most_points);
                let _ = answer.send(tracks.map_err(unreadable));
            }
            Message::StoreTrack(track, answer) => {
                let outdated = || tonic::Status::aborted("the track has changed; read it again");
                let stored = self.journal.store_track(*track).map_err(unreadable);
                let _ = answer.send(stored.and_then(|is| is.then_some(()).ok_or_else(outdated)));
            }
            Message::Collect(most_bytes, answer) => {
                let collected = collect::collect(&self.journal, &self.store, most_bytes);
                let _ = answer.send(collected.map_err(unreadable));
            }
            Message::Export(answer) => {
                let snapshot = Snapshot::take(&self.journal, &self.store, self.exporting.clone());
                let failed = |error| tonic::Status::failed_precondition(format!("{error:#}"));
                let _ = answer.send(snapshot.map_err(failed));
            }
            Message::Attach(answer) => {
                *self.clients.get_or_insert(0) += usize::from(answer.send(Ok(())).is_ok());
            }
            Message::Detach => self.clients = self.clients.map(|count| count - 1),
            Message::Joined(worker, offer, orders) => {
                tracing::info!(name = offer.name, cores = offer.cores.len(), "a worker joined");
                self.scheduler.join(worker, offer);
                self.workers.insert(worker, orders);
            }
            Message::Done(worker, done) => self.complete(worker, &done)?,
            Message::Conditions(worker, host) => self.note_conditions(worker, *host),
            Message::Delayed(worker, lease) => self.warn_of_delay(worker, lease),
            Message::Draining(worker) => self.scheduler.drain(worker),
            Message::Left(worker) => self.lose(worker),
            Message::Tick => self.tick()?,
            // A pool's investigations carry on when it is started again.
            Message::Shutdown if self.kind == Kind::Pool => self.journal.flush()?,
            Message::Shutdown => {
                let halt = |owner: &OwnerId| (*owner, Happening::Halt(Halt::Interrupted));
                self.happenings.extend(self.running.keys().map(halt));
            }
        }
        self.settle()
    }

    /// Answers a request once what it has changed would survive a crash.
    fn acknowledge<T>(&mut self, answer: Answer<T>, with: Result<T, tonic::Status>) -> Result<()> {
        self.settle()?;
        self.journal.flush()?;
        let _ = answer.send(with);
        Ok(())
    }

    fn owner(&self, id: &str) -> Option<OwnerId> {
        self.running.iter().find(|(_, running)| running.id == id).map(|(owner, _)| *owner)
    }

    fn submit(&mut self, submission: &Submission) -> Result<String> {
        let earlier = submission.key.map(|key| self.journal.begun(key)).transpose()?.flatten();
        let id = match earlier {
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

    fn open(&mut self, id: &str) -> Result<OwnerId> {
        tracing::info!(id, "an investigation is running");
        let spec = self.journal.spec(id)?;
        self.opened += 1;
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

    fn resume(&mut self, id: String, state: State, more: Option<Duration>) -> Result<String> {
        let (owner, more) = match (state, more) {
            (State::Running, Some(more)) => (self.owner(&id), more),
            (State::Stopped, _) => {
                let first_budget = self.journal.spec(&id)?.budget;
                let owner = self.open(&id)?;
                // Unless its journal has just brought it to its end.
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

    fn tell_capacity(&mut self, owner: OwnerId) {
        let Some(running) = self.running.get_mut(&owner) else { return };
        self.scheduler.review_resting(owner, running.cores);
        let capacity = self.scheduler.capacity(owner, running.cores);
        let is_news = running.capacity.replace(capacity) != Some(capacity);
        self.happenings.push_back((
            owner,
            if is_news { Happening::News(News::Capacity(capacity)) } else { Happening::Tick },
        ));
    }

    fn tick(&mut self) -> Result<()> {
        self.wake_some()?;
        let began = Instant::now();
        self.journal.flush()?;
        self.metrics.flush_seconds.observe(began.elapsed().as_secs_f64());
        self.delete_spent();
        self.scheduler.reconsider();
        let is_embedded = self.kind == Kind::Embedded;
        let (room, mut unserved) = (self.store.check_room(0), 0);
        for owner in self.running.keys().copied().collect::<Vec<_>>() {
            self.tell_capacity(owner);
            let running = self.running.get_mut(&owner).expect("it was just listed");
            running.watchers.retain(|watcher| !watcher.is_closed());
            let age = self.now - running.opened;
            let patience =
                if running.has_been_watched { WATCHER_PATIENCE } else { CLIENT_PATIENCE };
            let stuck = self.scheduler.stuck(owner);
            unserved += usize::from(stuck.is_some());
            let happening = match stuck {
                // Stopping now leaves the journal the room to say so.
                _ if let Err(full) = &room => Happening::Halt(Halt::Fault(full.to_string())),
                _ if is_embedded && running.is_forsaken() && age > patience => {
                    Happening::Halt(Halt::Interrupted)
                }
                Some(Stuck::Unfit(_)) if !is_embedded && self.now < self.awaits_workers_until => {
                    continue;
                }
                Some(Stuck::Unfit(why)) => Happening::Halt(Halt::Fault(why)),
                Some(Stuck::Lacking(what)) if is_embedded && self.scheduler.has_workers() => {
                    Happening::Halt(Halt::Fault(format!(
                        "this needs {what}, which this machine is not; change that option, or use --farm"
                    )))
                }
                Some(Stuck::Lacking(what)) if age > WORKER_PATIENCE => {
                    let warning =
                        format!("It had to wait for {what}. `perfsect worker` starts one.");
                    if running
                        .events
                        .iter()
                        .any(|event| matches!(event, Event::Warning(w) if *w == warning))
                    {
                        continue;
                    }
                    Happening::News(News::Warning(warning))
                }
                _ => continue,
            };
            self.happenings.push_back((owner, happening));
        }
        self.set_gauges(unserved);
        Ok(())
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

    fn fail(&mut self, owner: OwnerId, why: String) {
        self.happenings.push_back((owner, Happening::Halt(Halt::Fault(why))));
    }

    fn order(&self, worker: WorkerId, message: to_worker::Message) {
        // If it has gone, its `Left` is on the way.
        self.workers.get(&worker).map(|orders| orders.send(ToWorker { message: Some(message) }));
    }

    /// Lets the investigations react until they are quiet, then hands out their tasks.
    fn settle(&mut self) -> Result<()> {
        while let Some((owner, happening)) = self.happenings.pop_front() {
            let Some(running) = self.running.get_mut(&owner) else { continue };
            for command in running.take(self.now, happening, &self.journal, &self.store)? {
                self.obey(owner, command)?;
            }
        }
        for (id, lease) in self.scheduler.assign() {
            let running = &self.running[&lease.owner];
            let job = &running.jobs[&lease.ticket];
            let earlier = match job.reuse() {
                Reuse::IfToolchainUnchanged(key) => self.journal.recall(key)?,
                Reuse::Always(_) | Reuse::Never => None,
            };
            let order = wire::Lease {
                id: id.0,
                investigation: running.id.clone(),
                job_json: perfsect_proto::encode(job),
                cores: lease.cores,
                measures: job.needs().role == Role::Measure,
                earlier_reply: earlier.map(|blob| blob.0.to_vec()).unwrap_or_default(),
            };
            self.order(lease.worker, to_worker::Message::Lease(order));
        }
        Ok(())
    }

    fn obey(&mut self, owner: OwnerId, command: Command) -> Result<()> {
        let Some(running) = self.running.get_mut(&owner) else { return Ok(()) };
        match command {
            Command::Run(ticket, job) => self.start(owner, ticket, job)?,
            Command::Cancel(ticket) => {
                running.jobs.remove(&ticket);
                if let Some((worker, lease)) = self.scheduler.cancel(owner, ticket) {
                    self.order(worker, to_worker::Message::Revoke(lease.0));
                }
            }
            Command::Keep(spec) => running.keep_replay(&spec, &self.journal, &self.store)?,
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
                    self.close(owner, state);
                }
            }
        }
        Ok(())
    }

    fn close(&mut self, owner: OwnerId, state: State) {
        let Some(running) = self.running.remove(&owner) else { return };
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
        self.delete_spent();
    }
}

/// `state` is the investigation's after the event.
fn encode(event: &Event, state: State) -> wire::Event {
    wire::Event { event_json: perfsect_proto::encode(event), stopped: state == State::Stopped }
}

fn found(journal: &Journal, name: &str) -> Result<Summary, tonic::Status> {
    let unknown = || {
        tonic::Status::not_found(format!(
            "there is no investigation {name}; `perfsect status` lists them"
        ))
    };
    journal.summary(name).map_err(unreadable)?.ok_or_else(unknown)
}

/// One damaged record fails the requests that need it, and not the farm.
fn unreadable(error: anyhow::Error) -> tonic::Status {
    tonic::Status::failed_precondition(format!(
        "the farm cannot read its records ({error:#}); restore a backup, or investigate afresh"
    ))
}
