//! A running investigation and its part of the journal.
//!
//! An investigation is deterministic, so telling a new one the journal's entries brings it to where
//! the old one was. Whatever halts it is left out of the journal, with all that follows, which is
//! why it can be resumed.

use std::{
    collections::{BTreeMap, HashMap},
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use anyhow::{Result, bail};
use perfsect_investigation::{Capacity, Command, Input, Investigation, Ticket};
use perfsect_model::{
    Digest, Event, Progress,
    spec::Spec,
    task::{Completion, Failure, Job, REVISION},
};
use perfsect_store::Store;

use super::{
    Watcher,
    hosts::Hosts,
    salvage::{JournalMismatch, salvage},
};
use crate::{
    journal::{Journal, JournalEntry, News, StoredOutcome},
    scheduler::WorkerId,
};

/// What can happen to an investigation.
pub enum Happening {
    News(News),
    /// Only time has passed.
    Tick,
    Halt(HaltCause),
}

pub enum HaltCause {
    Interrupted,
    Fault(String),
}

pub struct Running {
    pub id: String,
    pub cores: usize,
    /// The tasks that are still wanted.
    pub jobs: HashMap<Ticket, Job>,
    /// The cache keys that it has relied on.
    pub keys: Vec<Digest>,
    /// The replies from the cache that workers were given to check.
    pub earlier_replies: Vec<Digest>,
    /// Blobs to delete once they are measured, and who made each.
    pub disposable: HashMap<Digest, WorkerId>,
    /// For a watcher that comes late.
    pub events: Vec<Event>,
    pub progress: Progress,
    pub watchers: Vec<Watcher>,
    /// When it was opened, on the farm's clock.
    pub opened: Duration,
    pub capacity: Option<Capacity>,
    pub cpu_model: Option<String>,
    pub hosts: Hosts,
    pub is_halted: bool,
    pub is_detached: bool,
    pub has_been_watched: bool,
    /// When it last had a watcher, or else when it was opened.
    pub watched_at: Duration,
    /// How many of its tasks have killed their workers since it was opened.
    pub set_aside: u32,
    investigation: Investigation,
    /// How long it had run before it was opened this time.
    elapsed: Duration,
    budget: Duration,
    entries: u64,
    last_entry: Duration,
}

impl Running {
    /// Brings an investigation to the end of its journal. Returns what it then still wants done.
    pub fn open(
        id: &str,
        spec: Spec,
        journal: &Journal,
        store: &Store,
        now: Duration,
    ) -> Result<(Self, Vec<Command>)> {
        let mut running = Self::new(id, spec.clone(), now);
        let mismatch = match running.follow(journal, store)? {
            Ok(commands) => return Ok((running, commands)),
            Err(mismatch) => mismatch,
        };
        salvage(journal, id, (running.entries, running.elapsed), mismatch)?;
        running = Self::new(id, spec, now);
        match running.follow(journal, store)? {
            Ok(commands) => Ok((running, commands)),
            Err(JournalMismatch::Unreadable(error)) => Err(error),
            Err(JournalMismatch::OtherTask) => {
                bail!("its journal gives other tasks each time it is read")
            }
        }
    }

    fn new(id: &str, spec: Spec, now: Duration) -> Self {
        let (jobs, keys, disposable, events, progress, watchers) = Default::default();
        Self {
            id: id.to_owned(),
            cores: spec.benchmark.cores.unwrap_or(1),
            jobs,
            keys,
            earlier_replies: Vec::new(),
            disposable,
            events,
            progress,
            watchers,
            opened: now,
            capacity: None,
            cpu_model: None,
            hosts: Hosts::default(),
            is_halted: false,
            is_detached: false,
            has_been_watched: false,
            watched_at: now,
            set_aside: 0,
            elapsed: Duration::ZERO,
            budget: spec.budget,
            entries: 0,
            last_entry: Duration::ZERO,
            investigation: Investigation::new(id.to_owned(), spec),
        }
    }

    fn follow(
        &mut self,
        journal: &Journal,
        store: &Store,
    ) -> Result<Result<Vec<Command>, JournalMismatch>> {
        let (mut wanted, mut commands) = (BTreeMap::new(), Vec::new());
        for entry in journal.entries(&self.id.clone())? {
            if let Ok(JournalEntry { news: News::Completed { ticket, job, .. }, .. }) = &entry
                && wanted.remove(&Ticket(*ticket)).as_ref().map(hash) != Some(*job)
            {
                return Ok(Err(JournalMismatch::OtherTask));
            }
            let (at, input) = match entry.and_then(|e| Ok((e.at, self.input(e.news, store)?))) {
                Ok(told) => told,
                Err(error) => return Ok(Err(JournalMismatch::Unreadable(error))),
            };
            (self.elapsed, self.last_entry) = (at, at);
            self.entries += 1;
            for command in self.step(at, input) {
                match command {
                    Command::Run(ticket, job) => _ = wanted.insert(ticket, job),
                    Command::Cancel(ticket) => _ = wanted.remove(&ticket),
                    Command::Emit(Event::Progress(progress)) => self.progress = progress,
                    // The journal has it already.
                    Command::Checkpoint(_) => {}
                    other @ (Command::Emit(_) | Command::Keep(_)) => commands.push(other),
                }
            }
        }
        commands.extend(wanted.into_iter().map(|(ticket, job)| Command::Run(ticket, job)));
        Ok(Ok(commands))
    }

    /// How long it has run in all, without the time for which it was stopped.
    pub fn clock(&self, now: Duration) -> Duration {
        self.elapsed + (now - self.opened)
    }

    /// Whether nobody is waiting for its result.
    pub fn is_unwatched(&self) -> bool {
        self.watchers.is_empty() && !self.is_detached
    }

    pub fn is_within_budget(&self, now: Duration) -> bool {
        self.clock(now) < self.budget
    }

    pub fn take(
        &mut self,
        now: Duration,
        happening: Happening,
        journal: &Journal,
        store: &Store,
    ) -> Result<Vec<Command>> {
        let at = self.clock(now);
        let input = match happening {
            // It was cancelled while its reply from the cache waited in line.
            Happening::News(News::Completed { ticket, .. })
                if self.jobs.remove(&Ticket(ticket)).is_none() =>
            {
                Input::Tick
            }
            Happening::News(news) => {
                let input = self.input(news.clone(), store);
                if self.is_within_budget(now) && !self.is_halted && input.is_ok() {
                    self.append(journal, JournalEntry { at, news })?;
                }
                input.unwrap_or_else(|error| Input::Fault(error.to_string()))
            }
            Happening::Tick => Input::Tick,
            Happening::Halt(HaltCause::Interrupted) => Input::Interrupted,
            Happening::Halt(HaltCause::Fault(why)) => Input::Fault(why),
        };
        self.is_halted |=
            !self.is_within_budget(now) || matches!(input, Input::Interrupted | Input::Fault(_));
        Ok(self.step(at, input))
    }

    /// Journals an output of the investigation, such as a checkpoint. All other entries are its
    /// inputs.
    pub fn note(&mut self, news: News, journal: &Journal) -> Result<()> {
        // A later time could be past the budget, and halt it again when it is resumed.
        self.append(journal, JournalEntry { at: self.last_entry, news })
    }

    fn append(&mut self, journal: &Journal, entry: JournalEntry) -> Result<()> {
        self.last_entry = entry.at;
        journal.append(&self.id, self.entries, &entry)?;
        self.entries += 1;
        Ok(())
    }

    fn input(&mut self, news: News, store: &Store) -> Result<Input> {
        Ok(match news {
            News::Completed { ticket, worker, outcome, cost, .. } => {
                let outcome: Result<_, Failure> = match outcome {
                    StoredOutcome::Reply(reply) => Ok(*reply),
                    StoredOutcome::Cached(blob) => Ok(store.get_value(blob)?),
                    StoredOutcome::Failure(failure) => Err(failure),
                };
                let worker = Digest::of(worker.as_bytes()).seed();
                Input::Completed {
                    ticket: Ticket(ticket),
                    worker,
                    completion: Completion { outcome, cost },
                }
            }
            News::Spent(cost) => Input::Spent(cost),
            News::Capacity(capacity) => Input::Capacity(capacity),
            News::Warning(warning) => Input::Warning(warning),
            News::Budget(budget) => {
                self.budget = budget;
                Input::Budget(budget)
            }
            News::CpuModel(model) => {
                self.cpu_model = Some(model);
                Input::Tick
            }
            News::Resumed(checkpoints) => Input::Checkpoints(checkpoints),
            News::Checkpoint(_) | News::SetAside(_) | News::Replay(_) => Input::Tick,
            News::Host(host) => {
                self.hosts.record(*host);
                Input::Tick
            }
        })
    }

    /// A panic must end this investigation only, or it would take the farm down at every restart.
    fn step(&mut self, at: Duration, input: Input) -> Vec<Command> {
        let stepped = catch_unwind(AssertUnwindSafe(|| self.investigation.step(at, input)));
        let mut commands = stepped.unwrap_or_else(|_| {
            let why = "perfsect panicked; please report this with the coordinator's log";
            vec![Command::Emit(Event::Failed(why.into()))]
        });
        if let Some(Command::Emit(Event::Finished(report))) = commands.last_mut() {
            report.hosts = self.hosts.list();
        }
        commands
    }
}

pub fn hash(job: &Job) -> u64 {
    Digest::of_value(&(REVISION, job)).seed()
}
