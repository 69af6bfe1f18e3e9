//! What a worker sets up before it connects.

use std::{collections::HashMap, path::Path, sync::Arc};

use anyhow::{Context as _, Result};
use perfsect_model::host::Host;
use perfsect_store::Store;
use perfsect_toolchain::FileHashes;

use crate::{
    context::{Cache, Compilers, Core, WorkerState},
    history::Workshops,
    host::{self, CoreLocks, Cpus, System, Topology, Tuning},
    launcher::Confinement,
    noise_check::Monitor,
    oom::GroupKills,
    options::WorkerOptions,
    scratch::SharedScratch,
};

/// The directory of a worker's state that holds what `--tune` must undo.
const TUNING: &str = "tuning";

/// A worker that is ready to connect.
pub struct PreparedWorker {
    pub worker: WorkerState,
    pub workshops: Workshops,
    pub topology: Topology,
    /// By CPU.
    pub cores: HashMap<u32, Core>,
    pub monitor: Monitor,
    pub tuning: Option<Tuning>,
}

pub fn prepare(options: &WorkerOptions) -> Result<PreparedWorker> {
    let (WorkerOptions { policy, blobs, .. }, system) = (options, System::from_environment());
    let cpuinfo: String = system.read("proc/cpuinfo").unwrap_or_default();
    let state = blobs.parent().unwrap_or(Path::new("."));
    let user = policy.task_user.as_ref();
    let store =
        Store::open(blobs).with_context(|| format!("cannot keep blobs in {}", blobs.display()))?;
    if let Some(user) = user {
        user.check_kept_out(&policy.secrets, state)?;
        tracing::info!("tasks run as {}", user.name);
    }
    Tuning::recover(&system, &state.join(TUNING));

    let topology = Topology::choose(&system, options.cpus.as_ref())?;
    let spare = topology.apart(&Cpus::current()?);
    if !spare.is_empty() {
        // Moving and hashing blobs would disturb a run.
        spare.pin_process()?;
    }
    let tune = || Tuning::apply(&system, &topology, &spare, &state.join(TUNING));
    let tuning = policy.tunes.then(tune).transpose()?;

    let group_kills = GroupKills::survive(&system);
    let SharedScratch { directory, workshops, program, launcher } = SharedScratch::new(user)?;
    let cpus = Vec::from_iter(topology.cpus().iter().copied());
    let neighbours = cpus.len() as u64 - 1;
    let confinement = Confinement { user: user.cloned(), limits: policy.limits, neighbours };
    let compilers = Compilers::new(&directory)?;
    let cores = cpus
        .iter()
        .map(|cpu| Ok((*cpu, Core::new(&confinement, &compilers)?)))
        .collect::<Result<_>>()?;
    let locks = Arc::new(CoreLocks::new(&system, &topology, &directory)?);
    let worker = WorkerState {
        store,
        cache: Cache::new(policy.cache_bytes),
        runtime: tokio::runtime::Handle::current(),
        hashes: FileHashes::new(&cpuinfo),
        compilers,
        checked: Default::default(),
        warm_for: Default::default(),
        prebuilt: Default::default(),
        topology: topology.clone(),
        locks: locks.clone(),
        group_kills,
        user: user.cloned(),
        program,
        values: options.values.clone(),
    };
    let (name, tuned, layout) = (options.name.clone(), policy.tunes, topology.clone());
    let read = move || {
        let host = host::conditions(&system, &layout);
        Host { worker: name.clone().unwrap_or_else(|| host.name.clone()), tuned, ..host }
    };
    let noise_checks = options.measures.then_some(policy.noise_checks);
    let measuring = Vec::from_iter(topology.measuring().iter().copied());
    let monitor = Monitor::start(noise_checks, launcher, (locks, measuring), read);
    Ok(PreparedWorker {
        worker,
        workshops: Workshops::new(&workshops),
        topology,
        cores,
        monitor,
        tuning,
    })
}
