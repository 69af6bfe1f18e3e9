//! The conversation with the coordinator: leases in, completions out.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, anyhow, bail};
use perfsect_model::task::{Completion, Failure, Job};
use perfsect_proto::{
    Address, Client,
    wire::{Done, Empty, FromWorker, Hello, Lease, from_worker, to_worker},
};
use perfsect_store::Store;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::{
    context::{Context, Core, Worker},
    history::{Compilers, Workshops},
    host,
    launcher::Remote,
};

pub struct Options {
    pub farm: Address,
    /// Where it keeps blobs.
    pub blobs: PathBuf,
    pub name: Option<String>,
    /// By default, all that the process may use.
    pub cpus: Option<Vec<u32>>,
    pub labels: Vec<String>,
    pub builds: bool,
    pub measures: bool,
    /// Whether it waits for a coordinator that it has lost.
    pub reconnects: bool,
}

/// How a worker is asked to stop.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// After the tasks that it has. Asking again stops it at once.
    Drain,
    Now,
}

const RECONNECT_EVERY: Duration = Duration::from_millis(500);

/// Works until it is stopped, and leaves no process or scratch file. `stop` waits for a request.
pub async fn serve(options: Options, mut stop: impl AsyncFnMut() -> Stop) -> Result<()> {
    let allowed = host::allowed_cpus()?;
    let cpus = options.cpus.unwrap_or_else(|| allowed.clone());
    if let Some(cpu) = cpus.iter().find(|cpu| !allowed.contains(cpu)) {
        bail!("this process may not use CPU {cpu}; choose from {allowed:?}");
    }
    let cpus = host::one_for_each_core(&cpus, Path::new("/sys"));
    let idle: HashMap<u32, Core> =
        cpus.iter().map(|cpu| Ok((*cpu, Core::new()?))).collect::<Result<_>>()?;
    // A launcher removes its directory even when the worker is killed.
    let scratch = idle.values().next().context("there is no CPU to use")?.directory.clone();
    let store = Store::open(&options.blobs)
        .with_context(|| format!("cannot keep blobs in {}", options.blobs.display()))?;
    let host_name = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    let hello = Hello {
        name: options.name.unwrap_or_else(host_name),
        version: perfsect_proto::VERSION.into(),
        cpu_model: host::cpu_model(),
        cores: cpus,
        labels: options.labels,
        builds: options.builds,
        measures: options.measures,
    };
    let worker = Worker {
        store,
        runtime: tokio::runtime::Handle::current(),
        hashes: Default::default(),
        workshops: Workshops::new(&scratch),
        compilers: Compilers::new(&scratch)?,
        checked: Default::default(),
    };
    let (finished, finishing) = mpsc::unbounded_channel();
    let mut leases =
        Leases { worker: Arc::new(worker), idle, running: HashMap::new(), finished, finishing };
    let farm = &options.farm;
    let absent = || format!("cannot reach the farm at {farm}; is its coordinator running?");
    let mut client = farm.connect().await.with_context(absent)?;
    loop {
        tracing::info!(name = hello.name, cores = ?hello.cores, "working for {farm}");
        let parting = leases.converse(client, hello.clone(), &mut stop).await;
        // The coordinator has given these to others, or forgotten them.
        leases.abandon().await;
        match parting? {
            Parting::Stopped => return Ok(()),
            Parting::Lost if !options.reconnects => bail!("lost the coordinator at {farm}"),
            Parting::Lost => tracing::warn!("lost the coordinator at {farm}; waiting for it"),
        }
        client = loop {
            tokio::select! {
                _ = stop() => return Ok(()),
                () = tokio::time::sleep(RECONNECT_EVERY) => {}
            }
            if let Ok(client) = farm.connect().await {
                break client;
            }
        };
    }
}

enum Parting {
    Stopped,
    Lost,
}

struct Leases {
    worker: Arc<Worker>,
    idle: HashMap<u32, Core>,
    /// The first CPU of each lease, whose [`Core`] it has taken.
    running: HashMap<u64, (u32, Remote)>,
    finished: mpsc::UnboundedSender<(Core, Done)>,
    finishing: mpsc::UnboundedReceiver<(Core, Done)>,
}

impl Leases {
    async fn converse(
        &mut self,
        mut client: Client,
        hello: Hello,
        stop: &mut impl AsyncFnMut() -> Stop,
    ) -> Result<Parting> {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let send = |message| _ = outbox.send(FromWorker { message: Some(message) });
        send(from_worker::Message::Hello(hello));
        let mut orders = match client.work(UnboundedReceiverStream::new(outgoing)).await {
            Ok(orders) => orders.into_inner(),
            Err(refusal) if refusal.code() == tonic::Code::FailedPrecondition => {
                bail!("the coordinator said: {}", refusal.message());
            }
            Err(_) => return Ok(Parting::Lost),
        };
        let mut is_draining = false;
        while !(is_draining && self.running.is_empty()) {
            tokio::select! {
                how = stop() => {
                    if how == Stop::Now || is_draining {
                        return Ok(Parting::Stopped);
                    }
                    tracing::info!("draining");
                    is_draining = true;
                    send(from_worker::Message::Draining(Empty {}));
                }
                Some((core, done)) = self.finishing.recv() => {
                    self.finish(core, &done);
                    send(from_worker::Message::Done(done));
                }
                order = orders.message() => match order {
                    Ok(Some(order)) => self.obey(&client, order.message)?,
                    _ if is_draining => return Ok(Parting::Stopped),
                    _ => return Ok(Parting::Lost),
                },
            }
        }
        // The coordinator hangs up once it has read all that was sent.
        drop(outbox);
        while let Ok(Some(_)) = orders.message().await {}
        Ok(Parting::Stopped)
    }

    async fn abandon(&mut self) {
        self.running.values().for_each(|(_, remote)| remote.stop());
        while !self.running.is_empty()
            && let Some((core, done)) = self.finishing.recv().await
        {
            self.finish(core, &done);
        }
    }

    fn obey(&mut self, client: &Client, order: Option<to_worker::Message>) -> Result<()> {
        match order {
            Some(to_worker::Message::Lease(lease)) => self.start(client.clone(), lease)?,
            Some(to_worker::Message::Revoke(lease)) => {
                self.running.get(&lease).inspect(|(_, remote)| remote.stop());
            }
            Some(to_worker::Message::Forget(blobs)) => {
                blobs.parse()?.into_iter().for_each(|blob| self.worker.store.remove(blob));
            }
            None => {}
        }
        Ok(())
    }

    fn start(&mut self, client: Client, lease: Lease) -> Result<()> {
        let taken = lease.cores.first().and_then(|cpu| self.idle.remove_entry(cpu));
        let (cpu, mut core) = taken.context("the coordinator leased a core that is not free")?;
        let remote = core.launcher.remote();
        remote.resume();
        self.running.insert(lease.id, (cpu, remote));
        let (worker, finished) = (self.worker.clone(), self.finished.clone());
        // A thread of its own, because it pins itself: even copying files must keep off the cores
        // that measure.
        std::thread::spawn(move || {
            let done = perform(&worker, client, &mut core, lease);
            let _ = finished.send((core, done));
        });
        Ok(())
    }

    fn finish(&mut self, core: Core, done: &Done) {
        let (cpu, _) = self.running.remove(&done.lease).expect("only running leases finish");
        self.idle.insert(cpu, core);
    }
}

fn perform(worker: &Worker, client: Client, core: &mut Core, lease: Lease) -> Done {
    let started = Instant::now();
    let mut context = Context {
        worker,
        client,
        core,
        cpus: lease.cores,
        investigation: lease.investigation,
        cost: Default::default(),
        produced: Default::default(),
        disposable: Vec::new(),
    };
    let attempt = AssertUnwindSafe(|| {
        host::pin(&context.cpus)?;
        let (job_json, _in_use) = worker.compilers.localise(&context, &lease.job_json)?;
        let job: Job = perfsect_proto::decode(&job_json)?;
        context.perform(&job, perfsect_proto::digest(&lease.earlier_reply).ok())
    });
    let outcome = catch_unwind(attempt)
        .unwrap_or_else(|_| Err(anyhow!("a worker panicked; please report this with its log")))
        .map_err(|error| {
            error.downcast().unwrap_or_else(|other| Failure::Farm(format!("{other:#}")))
        });
    context.cost.seconds = started.elapsed().as_secs_f64();
    tracing::debug!(lease.id, cost = ?context.cost, failure = ?outcome.as_ref().err(), "done");
    Done {
        lease: lease.id,
        completion_json: perfsect_proto::encode(&Completion { outcome, cost: context.cost }),
        disposable: context.disposable.iter().map(|blob| blob.0.to_vec()).collect(),
    }
}
