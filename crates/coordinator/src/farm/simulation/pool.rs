//! A farm with simulated workers of one core each, in virtual time.

use std::{collections::BTreeMap, time::Duration};

use perfsect_model::{
    Event,
    finding::{Cost, Report},
    spec::Spec,
    task::{Completion, Failure, Job, Reply},
};
use perfsect_proto::wire::{self, Done, ToWorker, to_worker};
use perfsect_store::Store;
use tokio::sync::{mpsc, oneshot};

use super::world::World;
use crate::{
    FarmKind,
    farm::{Farm, Message},
    journal::Journal,
    scheduler::{WorkerId, tests::offer},
};

pub struct Pool {
    pub journal: Journal,
    pub id: String,
    pub now: Duration,
    pub tally: Tally,
    pub report: Option<Report>,
    pub failure: Option<String>,
    pub world: World,
    pub store: Store,
    farm: Farm,
    /// When the farm was last started.
    born: Duration,
    workers: BTreeMap<WorkerId, mpsc::UnboundedReceiver<ToWorker>>,
    joined: u64,
    events: mpsc::UnboundedReceiver<wire::Event>,
    /// By when each ends, and its lease.
    running: BTreeMap<(Duration, u64), Work>,
}

#[derive(Default)]
pub struct Tally {
    /// When the ends were known to differ.
    pub search_began: Option<Duration>,
    pub builds: usize,
    /// The longest chain of builds, between the ends, that each began after the last had ended.
    pub rounds: usize,
    /// The runs of every block that a worker reported while it held the lease.
    pub runs: u64,
    /// How often a worker was told to delete a program.
    pub forgotten: usize,
}

struct Work {
    worker: WorkerId,
    completion: Completion,
    round: usize,
}

impl Pool {
    pub fn new(spec: Spec, world: World, workers: usize, journal: Journal, store: Store) -> Self {
        let (id, farm) = (
            journal.begin(&spec, None).unwrap(),
            Farm::new(journal.clone(), store.clone(), FarmKind::Pool, Default::default()).unwrap(),
        );
        let (now, born, tally, connected, running) = Default::default();
        let events = mpsc::unbounded_channel().1;
        let mut pool = Self {
            journal,
            id,
            now,
            tally,
            report: None,
            failure: None,
            world,
            store,
            farm,
            born,
            workers: connected,
            joined: 0,
            events,
            running,
        };
        pool.connect(workers);
        pool
    }

    fn connect(&mut self, workers: usize) {
        let (watcher, events) = mpsc::unbounded_channel();
        self.events = events;
        self.send(Message::Watch(self.id.clone(), watcher, oneshot::channel().0));
        (0..workers).for_each(|_| self.add_worker());
        self.send(Message::Tick);
    }

    fn add_worker(&mut self) {
        let (id, (orders, inbox)) = (WorkerId(self.joined), mpsc::unbounded_channel());
        self.joined += 1;
        self.workers.insert(id, inbox);
        let offer = crate::scheduler::Offer { name: id.0.to_string(), ..offer(1, "a") };
        self.send(Message::Joined(id, offer, orders));
    }

    /// Drops all that is not in the journal, as killing the coordinator does.
    pub fn restart(&mut self) {
        self.farm =
            Farm::new(self.journal.clone(), self.store.clone(), FarmKind::Pool, Default::default())
                .unwrap();
        self.born = self.now;
        self.running.clear();
        let workers = std::mem::take(&mut self.workers).len();
        self.connect(workers);
    }

    /// Cuts off the worker that would finish next, and adds another. Returns its result, to be late.
    pub fn replace_worker(&mut self) -> Option<(WorkerId, Done)> {
        let ((_, lease), work) = self.running.pop_first()?;
        self.workers.remove(&work.worker);
        self.send(Message::Left(work.worker));
        self.add_worker();
        Some((work.worker, done(lease, &work.completion)))
    }

    /// Whether the next task to end is a block of pairs.
    pub fn is_measuring(&self) -> bool {
        self.running.first_key_value().is_some_and(|(_, work)| work.completion.cost.runs > 0)
    }

    /// Lets the next task end, and returns what its worker sent.
    pub fn advance(&mut self) -> (WorkerId, Done) {
        assert_eq!(self.failure, None);
        let ((end, lease), work) = self.running.pop_first().expect("it waits for something");
        (self.now, self.tally.rounds) = (end, self.tally.rounds.max(work.round));
        self.tally.builds += usize::from(work.round > 0);
        self.tally.runs += work.completion.cost.runs;
        let done = done(lease, &work.completion);
        self.send(Message::Done(work.worker, done.clone()));
        (work.worker, done)
    }

    pub fn send(&mut self, message: Message) {
        self.farm.handle(self.now - self.born, message).unwrap();
        while let Ok(event) = self.events.try_recv() {
            match perfsect_proto::decode(&event.event_json).unwrap() {
                Event::Progress(progress) if progress.level.is_some() => {
                    _ = self.tally.search_began.get_or_insert(self.now)
                }
                Event::Finished(report) => self.report = Some(*report),
                Event::Failed(why) => self.failure = Some(why),
                _ => {}
            }
        }
        for (&worker, inbox) in &mut self.workers {
            while let Ok(order) = inbox.try_recv() {
                match order.message.unwrap() {
                    to_worker::Message::Lease(lease) => {
                        let job: Job = perfsect_proto::decode(&lease.job_json).unwrap();
                        let (reply, seconds) = self.world.perform(worker, &job);
                        let runs = if let Reply::Measure(block) = &reply {
                            2 * block.pairs.len() as u64
                        } else {
                            0
                        };
                        let is_between = matches!(job, Job::MakeCompiler(_))
                            && self.tally.search_began.is_some();
                        let completion = Completion {
                            outcome: Ok(reply),
                            cost: Cost { runs, seconds, ..Cost::default() },
                        };
                        let work = Work {
                            worker,
                            completion,
                            round: if is_between { self.tally.rounds + 1 } else { 0 },
                        };
                        self.running
                            .insert((self.now + Duration::from_secs_f64(seconds), lease.id), work);
                    }
                    to_worker::Message::Revoke(lease) => {
                        self.running.retain(|(_, other), _| *other != lease);
                        let completion = Completion {
                            outcome: Err(Failure::Farm("revoked".into())),
                            cost: Cost::default(),
                        };
                        self.running
                            .insert((self.now, lease), Work { worker, completion, round: 0 });
                    }
                    to_worker::Message::Forget(_) => self.tally.forgotten += 1,
                }
            }
        }
    }
}

fn done(lease: u64, completion: &Completion) -> Done {
    let disposable = match &completion.outcome {
        Ok(Reply::Relink(program)) => vec![program.blob.0.to_vec()],
        _ => Vec::new(),
    };
    Done {
        lease,
        completion_json: perfsect_proto::encode(completion),
        disposable,
        ..Done::default()
    }
}
