//! The one thread that owns the journal, the scheduler and the investigations. Whatever happens
//! reaches it as a [`Message`].

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use anyhow::Result;
use perfsect_investigation::{Command, Input, Investigation, Ticket};
use perfsect_model::{
    Digest, Event,
    spec::Spec,
    task::{Completion, Failure, Job, Reuse},
};
use perfsect_proto::wire::{self, ToWorker, to_worker};
use perfsect_store::Store;
use tokio::sync::{mpsc::UnboundedSender, oneshot};

use crate::{
    Kind,
    journal::{Arrival, Journal},
    scheduler::{LeaseId, Offer, OwnerId, Placement, Scheduler, Stuck, WorkerId},
};

const TICK: Duration = Duration::from_millis(250);

/// How long a pool may lack a worker before its user is told.
const WORKER_PATIENCE: Duration = Duration::from_secs(2);

/// An embedded farm whose client has not come by now has lost it.
const CLIENT_PATIENCE: Duration = Duration::from_secs(30);

pub enum Message {
    Submit(Box<Spec>, oneshot::Sender<String>),
    /// Answers whether the investigation is known.
    Watch(String, UnboundedSender<wire::Event>, oneshot::Sender<bool>),
    Cancel(String),
    Attach(oneshot::Sender<()>),
    Detach,
    Joined(WorkerId, Offer, UnboundedSender<ToWorker>),
    Done(WorkerId, wire::Done),
    Left(WorkerId),
    Shutdown,
}

pub struct Farm {
    journal: Journal,
    store: Store,
    kind: Kind,
    scheduler: Scheduler,
    running: BTreeMap<OwnerId, Running>,
    opened: u64,
    workers: HashMap<WorkerId, UnboundedSender<ToWorker>>,
    /// None until the first client attaches.
    clients: Option<usize>,
    /// A queue, because a cached reply leads to more tasks, and those may be cached too.
    inputs: VecDeque<(OwnerId, Input)>,
}

struct Running {
    id: String,
    investigation: Investigation,
    started: Instant,
    cores: usize,
    /// The tasks that are still wanted.
    jobs: HashMap<Ticket, Job>,
    results: u64,
    /// The cache keys that it has relied on.
    keys: Vec<Digest>,
    /// Blobs to delete once they are measured, and who made each.
    disposable: HashMap<Digest, WorkerId>,
    /// For a watcher that comes late; without progress, which is soon out of date.
    events: Vec<wire::Event>,
    /// None until the first one comes.
    watchers: Option<Vec<UnboundedSender<wire::Event>>>,
}

impl Farm {
    pub fn new(journal: Journal, store: Store, kind: Kind) -> Self {
        let (scheduler, running, workers, inputs) = Default::default();
        Self { journal, store, kind, scheduler, running, opened: 0, workers, clients: None, inputs }
    }

    pub fn run(mut self, inbox: &Receiver<Message>) -> Result<()> {
        let (born, mut next_tick) = (Instant::now(), Instant::now());
        loop {
            match inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now())) {
                Ok(Message::Shutdown) => break,
                Ok(message) => self.handle(message)?,
                Err(_) => {}
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                self.tick();
            }
            self.settle()?;
            let deserted =
                self.clients.map_or(born.elapsed() > CLIENT_PATIENCE, |count| count == 0);
            if self.kind == Kind::Embedded && deserted {
                break;
            }
        }
        self.inputs.extend(self.running.keys().map(|owner| (*owner, Input::Interrupted)));
        self.settle()
    }

    fn handle(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Submit(spec, id) => _ = id.send(self.begin(*spec)?),
            Message::Watch(id, watcher, known) => _ = known.send(self.watch(&id, watcher)?),
            Message::Cancel(id) => {
                let named = self.running.iter().find(|(_, running)| running.id == id);
                self.inputs.extend(named.map(|(owner, _)| (*owner, Input::Interrupted)));
            }
            Message::Attach(attached) => {
                *self.clients.get_or_insert(0) += usize::from(attached.send(()).is_ok());
            }
            Message::Detach => self.clients = self.clients.map(|count| count - 1),
            Message::Joined(worker, offer, orders) => {
                tracing::info!(name = offer.name, cores = offer.cores.len(), "a worker joined");
                self.scheduler.join(worker, offer);
                self.workers.insert(worker, orders);
            }
            Message::Done(worker, done) => self.complete(worker, &done)?,
            Message::Left(worker) => {
                tracing::info!(
                    name = self.scheduler.offer(worker).map(|o| &o.name),
                    "a worker left"
                );
                self.workers.remove(&worker);
                for (owner, ticket) in self.scheduler.leave(worker) {
                    self.fail(owner, ticket, "each worker that took one task was lost".into());
                }
            }
            Message::Shutdown => {}
        }
        Ok(())
    }

    fn begin(&mut self, spec: Spec) -> Result<String> {
        let id = self.journal.begin(&spec)?;
        tracing::info!(id, "an investigation began");
        self.opened += 1;
        let owner = OwnerId(self.opened);
        let placement = Placement { build_on: spec.build_on.clone(), run_on: spec.run_on.clone() };
        self.scheduler.open(owner, placement);
        let cores = spec.benchmark.cores;
        self.inputs.push_back((owner, Input::Capacity(self.scheduler.capacity(owner, cores))));
        let (jobs, keys, disposable, events) = Default::default();
        let running = Running {
            investigation: Investigation::new(id.clone(), spec),
            id: id.clone(),
            started: Instant::now(),
            cores,
            jobs,
            results: 0,
            keys,
            disposable,
            events,
            watchers: None,
        };
        self.running.insert(owner, running);
        Ok(id)
    }

    fn watch(&mut self, id: &str, watcher: UnboundedSender<wire::Event>) -> Result<bool> {
        let Some(running) = self.running.values_mut().find(|running| running.id == id) else {
            return Ok(self
                .journal
                .ending(id)?
                .map(|event| watcher.send(encode(&event)))
                .is_some());
        };
        running.events.iter().for_each(|event| _ = watcher.send(event.clone()));
        running.watchers.get_or_insert_default().push(watcher);
        Ok(true)
    }

    fn tick(&mut self) {
        let mut hopeless = Vec::new();
        for (&owner, running) in &mut self.running {
            let mut tell = |input| self.inputs.push_back((owner, input));
            tell(Input::Capacity(self.scheduler.capacity(owner, running.cores)));
            if let Some(watchers) = &mut running.watchers {
                watchers.retain(|watcher| !watcher.is_closed());
                watchers.is_empty().then(|| tell(Input::Interrupted));
            }
            match (self.scheduler.stuck(owner), self.kind) {
                (Some((ticket, Stuck::Unfit(why))), _) => hopeless.push((owner, ticket, why)),
                (Some((ticket, Stuck::Lacking(what))), Kind::Embedded)
                    if self.scheduler.has_workers() =>
                {
                    let why = format!(
                        "this needs {what}, which this machine is not; change that option, or use --farm"
                    );
                    hopeless.push((owner, ticket, why));
                }
                (Some((_, Stuck::Lacking(what))), _)
                    if running.started.elapsed() > WORKER_PATIENCE =>
                {
                    tell(Input::Warning(format!(
                        "It had to wait for {what}. `perfsect worker` starts one."
                    )));
                }
                _ => {}
            }
        }
        hopeless.into_iter().for_each(|(owner, ticket, why)| self.fail(owner, ticket, why));
    }

    fn fail(&mut self, owner: OwnerId, ticket: Ticket, why: String) {
        let completion = Completion { outcome: Err(Failure::Farm(why)), cost: Default::default() };
        self.inputs.push_back((owner, Input::Completed { ticket, worker: 0, completion }));
    }

    fn complete(&mut self, worker: WorkerId, done: &wire::Done) -> Result<()> {
        let Some(lease) = self.scheduler.finish(worker, LeaseId(done.lease)) else { return Ok(()) };
        let (owner, ticket) = (lease.owner, lease.ticket);
        let made = done.disposable.iter().filter_map(|bytes| perfsect_proto::digest(bytes).ok());
        let Some(running) = self.running.get_mut(&owner) else {
            self.dispose(made.map(|blob| (blob, worker)).collect(), worker);
            return Ok(());
        };
        running.disposable.extend(made.map(|blob| (blob, worker)));
        let completion: Completion = match perfsect_proto::decode(&done.completion_json) {
            Ok(completion) => completion,
            Err(status) => {
                self.fail(owner, ticket, status.message().to_owned());
                return Ok(());
            }
        };
        if let Err(Failure::Unfit(why)) = &completion.outcome
            && running.jobs.contains_key(&ticket)
        {
            self.scheduler.retry_elsewhere(lease, why.clone());
            return Ok(());
        }
        if let Some(job) = running.jobs.remove(&ticket) {
            let name = self.scheduler.offer(worker).map_or("", |offer| &offer.name);
            let arrival = Arrival {
                at: running.started.elapsed(),
                ticket: ticket.0,
                worker: name,
                completion: &completion,
            };
            self.journal.add_result(&running.id, running.results, &arrival)?;
            running.results += 1;
            match (&completion.outcome, job.reuse()) {
                (Ok(reply), Reuse::Always(key) | Reuse::IfToolchainUnchanged(key)) => {
                    self.journal.remember(key, reply)?;
                }
                // A cached reply may name a blob that has been lost. The next try starts afresh.
                (Err(Failure::Farm(_)), _) => {
                    running.keys.drain(..).try_for_each(|key| self.journal.forget(key))?;
                }
                _ => {}
            }
            if let Job::Measure(task) = &job {
                let products =
                    task.programs.good.products.values().chain(task.programs.bad.products.values());
                let spent =
                    products.filter_map(|blob| running.disposable.remove_entry(blob)).collect();
                self.dispose(spent, worker);
            }
        }
        self.inputs.push_back((owner, Input::Completed { ticket, worker: worker.0, completion }));
        Ok(())
    }

    /// Deletes blobs here, where they were made, and where they were used.
    fn dispose(&self, blobs: Vec<(Digest, WorkerId)>, user: WorkerId) {
        for (blob, maker) in blobs {
            self.store.remove(blob);
            for worker in [maker].into_iter().chain((user != maker).then_some(user)) {
                self.order(worker, to_worker::Message::Forget([blob].into_iter().collect()));
            }
        }
    }

    fn order(&self, worker: WorkerId, message: to_worker::Message) {
        // If it has gone, its `Left` is on the way.
        self.workers.get(&worker).map(|orders| orders.send(ToWorker { message: Some(message) }));
    }

    /// Lets the investigations react until they are quiet, then hands out their tasks.
    fn settle(&mut self) -> Result<()> {
        while let Some((owner, input)) = self.inputs.pop_front() {
            let Some(running) = self.running.get_mut(&owner) else { continue };
            for command in running.investigation.step(running.started.elapsed(), input) {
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
                earlier_reply: earlier.map(|blob| blob.0.to_vec()).unwrap_or_default(),
            };
            self.order(lease.worker, to_worker::Message::Lease(order));
        }
        Ok(())
    }

    fn obey(&mut self, owner: OwnerId, command: Command) -> Result<()> {
        let Some(running) = self.running.get_mut(&owner) else { return Ok(()) };
        match command {
            Command::Run(ticket, job) => {
                let reuse = job.reuse();
                if let Reuse::Always(key) | Reuse::IfToolchainUnchanged(key) = reuse {
                    running.keys.push(key);
                }
                if let Reuse::Always(key) = reuse
                    && let Some(reply) =
                        self.journal.recall(key)?.and_then(|b| self.store.get_value(b).ok())
                {
                    let completion = Completion { outcome: Ok(reply), cost: Default::default() };
                    self.inputs
                        .push_back((owner, Input::Completed { ticket, worker: 0, completion }));
                } else {
                    self.scheduler.submit(owner, ticket, job.needs());
                    running.jobs.insert(ticket, job);
                }
            }
            Command::Cancel(ticket) => {
                running.jobs.remove(&ticket);
                if let Some((worker, lease)) = self.scheduler.cancel(owner, ticket) {
                    self.order(worker, to_worker::Message::Revoke(lease.0));
                }
            }
            Command::Emit(event) => {
                let is_last = matches!(event, Event::Finished(_) | Event::Failed(_));
                if is_last {
                    self.journal.end(&running.id, &event)?;
                }
                let encoded = encode(&event);
                running
                    .watchers
                    .iter()
                    .flatten()
                    .for_each(|watcher| _ = watcher.send(encoded.clone()));
                if is_last {
                    self.close(owner);
                } else if !matches!(event, Event::Progress(_)) {
                    running.events.push(encoded);
                }
            }
        }
        Ok(())
    }

    fn close(&mut self, owner: OwnerId) {
        let Some(running) = self.running.remove(&owner) else { return };
        tracing::info!(id = running.id, "an investigation ended");
        for (worker, lease) in self.scheduler.close(owner) {
            self.order(worker, to_worker::Message::Revoke(lease.0));
        }
        running
            .disposable
            .into_iter()
            .for_each(|(blob, maker)| self.dispose(vec![(blob, maker)], maker));
    }
}

fn encode(event: &Event) -> wire::Event {
    wire::Event { event_json: perfsect_proto::encode(event) }
}
