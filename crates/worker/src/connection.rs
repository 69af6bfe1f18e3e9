//! The conversation with the coordinator: leases in, completions out.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail};
use perfsect_model::{
    host::Host,
    task::{Completion, Failure, Role},
};
use perfsect_proto::{
    Client, Dialer,
    wire::{Done, Empty, FromWorker, Hello, Lease, from_worker, to_worker},
};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::{
    context::{Core, WorkerState},
    history::Workshops,
    host::{self, Held},
    launcher::{Death, Remote},
    options::WorkerOptions,
    perform::perform,
    setup::{self, PreparedWorker},
};

/// How a worker is asked to stop.
#[derive(Clone, Copy, PartialEq)]
pub enum StopRequest {
    /// After the tasks that it has. Asking again stops it at once.
    Drain,
    Now,
}

const RECONNECT_EVERY: Duration = Duration::from_millis(500);

/// A task that waits this long for a core that another worker holds says so.
const NOTABLE_WAIT: Duration = Duration::from_secs(5);

/// Works until it is stopped, and leaves no process or scratch file. `stop` waits for a request.
pub async fn serve(
    options: WorkerOptions,
    mut stop: impl AsyncFnMut() -> StopRequest,
) -> Result<()> {
    let PreparedWorker { worker, workshops, topology, cores, monitor, tuning: _tuning } =
        setup::prepare(&options)?;
    let conditions = monitor.conditions.clone();
    let Host { worker: name, cpu_model, .. } = conditions.borrow().clone();
    let hello = Hello {
        name,
        version: perfsect_proto::release::with_revision(),
        cpu_model,
        cores: topology.cores.iter().map(|core| core.cpu).collect(),
        nodes: topology.cores.iter().map(|core| core.node).collect(),
        building_cores: topology.cpus().difference(&topology.measuring()).copied().collect(),
        labels: options.labels,
        builds: options.builds,
        measures: options.measures,
    };
    let ((finished, finishing), (delayed, delays)) =
        (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let mut leases = Leases {
        worker: Arc::new(worker),
        workshops: Arc::new(workshops),
        idle: cores,
        running: HashMap::new(),
        finished,
        finishing,
        delayed,
        delays,
        conditions,
    };
    let farm = &options.farm;
    let mut client = farm.connect().await.map_err(|error| farm.unreachable(error))?;
    loop {
        let ended = leases.converse(farm, client, hello.clone(), &mut stop).await;
        // The coordinator has given these to others, or forgotten them.
        leases.abandon().await;
        match ended? {
            Disconnection::Stopped => return Ok(()),
            Disconnection::LauncherDied(Death::Terminated) => return Ok(()),
            Disconnection::LauncherDied(Death::Killed) => {
                bail!("the process that starts its commands was killed; start the worker again")
            }
            Disconnection::Lost if !options.reconnects => bail!("lost the coordinator at {farm}"),
            Disconnection::Lost => tracing::warn!("lost the coordinator at {farm}; waiting for it"),
        }
        client = tokio::select! {
            _ = stop() => return Ok(()),
            client = reconnect(farm) => client,
        };
    }
}

/// Tries for ever, and logs each new reason why it cannot.
async fn reconnect(farm: &Dialer) -> Client {
    let mut reason = None;
    loop {
        tokio::time::sleep(RECONNECT_EVERY).await;
        match farm.connect().await {
            Ok(client) => return client,
            Err(error) if reason.replace(error.kind()) != Some(error.kind()) => {
                tracing::warn!("{}", farm.unreachable(error));
            }
            Err(_) => {}
        }
    }
}

enum Disconnection {
    Stopped,
    Lost,
    /// Staying on would fail every task that comes here, and so whole investigations.
    LauncherDied(Death),
}

struct Leases {
    worker: Arc<WorkerState>,
    workshops: Arc<Workshops>,
    idle: HashMap<u32, Core>,
    /// The first CPU of each lease, whose [`Core`] it has taken.
    running: HashMap<u64, (u32, Remote)>,
    finished: mpsc::UnboundedSender<(Core, Done)>,
    finishing: mpsc::UnboundedReceiver<(Core, Done)>,
    /// Leases that have waited long for their cores.
    delayed: mpsc::UnboundedSender<u64>,
    delays: mpsc::UnboundedReceiver<u64>,
    conditions: watch::Receiver<Host>,
}

impl Leases {
    async fn converse(
        &mut self,
        farm: &Dialer,
        mut client: Client,
        hello: Hello,
        stop: &mut impl AsyncFnMut() -> StopRequest,
    ) -> Result<Disconnection> {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let send = |message| _ = outbox.send(FromWorker { message: Some(message) });
        send(from_worker::Message::Hello(hello.clone()));
        send(self.latest_conditions());
        let mut orders = match client.work(UnboundedReceiverStream::new(outgoing)).await {
            Ok(orders) => orders.into_inner(),
            Err(refusal) if perfsect_proto::is_refusal(&refusal) => {
                bail!("the farm at {farm} refused this worker: {}", refusal.message());
            }
            Err(_) => return Ok(Disconnection::Lost),
        };
        tracing::info!(name = hello.name, cores = ?hello.cores, "working for {farm}");
        let (mut is_draining, mut death) = (false, None);
        while death.is_none() && !(is_draining && self.running.is_empty()) {
            tokio::select! {
                how = stop() => {
                    if how == StopRequest::Now || is_draining {
                        return Ok(Disconnection::Stopped);
                    }
                    tracing::info!("draining");
                    is_draining = true;
                    send(from_worker::Message::Draining(Empty {}));
                }
                Some((mut core, mut done)) = self.finishing.recv() => {
                    death = core.launcher.death();
                    self.finish(core, &done);
                    // Whatever killed the launcher may have killed the command, which proves nothing.
                    if death == Some(Death::Killed) {
                        let outcome = Err(Failure::Farm("a worker's launcher was killed".into()));
                        let completion = Completion { outcome, cost: Default::default() };
                        done.completion_json = perfsect_proto::encode(&completion);
                    }
                    // The task has not failed if its worker is being ended.
                    if death != Some(Death::Terminated) {
                        send(from_worker::Message::Done(done));
                    }
                }
                Ok(()) = self.conditions.changed() => send(self.latest_conditions()),
                Some(lease) = self.delays.recv() => send(from_worker::Message::Delayed(lease)),
                order = orders.message() => match order {
                    Ok(Some(order)) => death = self.obey(&client, order.message)?,
                    _ if is_draining => return Ok(Disconnection::Stopped),
                    _ => return Ok(Disconnection::Lost),
                },
            }
        }
        // So that the leases which it leaves behind are not blamed for its going.
        send(from_worker::Message::Draining(Empty {}));
        // The coordinator hangs up once it has read all that was sent.
        drop(outbox);
        while let Ok(Some(_)) = orders.message().await {}
        Ok(death.map_or(Disconnection::Stopped, Disconnection::LauncherDied))
    }

    fn latest_conditions(&mut self) -> from_worker::Message {
        from_worker::Message::HostJson(perfsect_proto::encode(
            &*self.conditions.borrow_and_update(),
        ))
    }

    async fn abandon(&mut self) {
        self.running.values().for_each(|(_, remote)| remote.stop());
        while !self.running.is_empty()
            && let Some((core, done)) = self.finishing.recv().await
        {
            self.finish(core, &done);
        }
    }

    /// Tells if the launcher that it needs for this has died.
    fn obey(
        &mut self,
        client: &Client,
        order: Option<to_worker::Message>,
    ) -> Result<Option<Death>> {
        match order {
            Some(to_worker::Message::Lease(lease)) => return self.start(client.clone(), lease),
            Some(to_worker::Message::Revoke(lease)) => {
                self.running.get(&lease).inspect(|(_, remote)| remote.stop());
            }
            Some(to_worker::Message::Forget(blobs)) => {
                blobs.parse()?.into_iter().for_each(|blob| self.worker.store.remove(blob));
            }
            None => {}
        }
        Ok(None)
    }

    fn start(&mut self, client: Client, lease: Lease) -> Result<Option<Death>> {
        let taken = lease.cores.first().and_then(|cpu| self.idle.remove_entry(cpu));
        let (cpu, mut core) = taken.context("the coordinator leased a core that is not free")?;
        if let Some(death) = core.launcher.death() {
            return Ok(Some(death));
        }
        let remote = core.launcher.remote();
        remote.resume();
        self.running.insert(lease.id, (cpu, remote));
        let (worker, finished) = (self.worker.clone(), self.finished.clone());
        let (workshops, delayed) = (self.workshops.clone(), self.delayed.clone());
        // A thread of its own, because it pins itself: even copying files must keep off the cores
        // that measure. It also takes on the rights of the tasks' user.
        std::thread::spawn(move || {
            let held = hold(&worker, &core, &lease, delayed);
            let done = perform(&worker, &workshops, client, &mut core, lease, held);
            let _ = finished.send((core, done));
        });
        Ok(None)
    }

    fn finish(&mut self, core: Core, done: &Done) {
        let (cpu, _) = self.running.remove(&done.lease).expect("only running leases finish");
        self.idle.insert(cpu, core);
    }
}

/// The lease's cores, or others in their place where another worker has them.
fn hold(
    worker: &WorkerState,
    core: &Core,
    lease: &Lease,
    delayed: mpsc::UnboundedSender<u64>,
) -> Result<Held> {
    let (remote, mut delayed) = (core.launcher.remote(), Some(delayed));
    let role = if lease.measures { Role::Measure } else { Role::Build };
    let mut waited = |waited| {
        delayed.take_if(|_| waited > NOTABLE_WAIT).map(|delayed| delayed.send(lease.id));
        remote.check()
    };
    let mut held = worker.locks.take(role, &lease.cores, &mut waited)?;
    if lease.shares {
        worker.locks.take_host(&mut held, waited)?;
    }
    host::pin(&held.cpus)?;
    Ok(held)
}
