//! How a worker treats its host and its tasks, and what it sets up for that before it connects.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result};
use perfsect_model::host::Host;
use perfsect_store::Store;
use perfsect_toolchain::FileHashes;

use crate::{
    Options,
    cache::Cache,
    context::{Core, Worker},
    history::{Compilers, Workshops},
    host::{self, Checkups, CoreLocks, Cpus, Monitor, System, Topology, Tuning},
    launcher::{Confinement, Limits},
    oom::GroupKills,
    scratch::Commons,
    task_user::TaskUser,
};

/// The directory of a worker's state that holds what `--tune` must undo.
const TUNING: &str = "tuning";

pub struct Policy {
    /// None for the worker's own.
    pub task_user: Option<TaskUser>,
    /// Files that such a user must not be able to read.
    pub secrets: Vec<PathBuf>,
    pub limits: Limits,
    pub checkups: Checkups,
    /// How large its cache of blobs may grow.
    pub cache_bytes: u64,
    pub tunes: bool,
}

/// A worker that is ready to connect.
pub struct Settled {
    pub worker: Worker,
    pub topology: Topology,
    /// By CPU.
    pub cores: HashMap<u32, Core>,
    pub monitor: Monitor,
    pub tuning: Option<Tuning>,
}

pub fn settle(options: &Options) -> Result<Settled> {
    let (Options { policy, blobs, .. }, system) = (options, System::from_environment());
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
    let Commons { directory, workshops, program, launcher } = Commons::new(user)?;
    let cpus = Vec::from_iter(topology.cpus().iter().copied());
    let neighbours = cpus.len() as u64 - 1;
    let confinement = Confinement { user: user.cloned(), limits: policy.limits, neighbours };
    let cores =
        cpus.iter().map(|cpu| Ok((*cpu, Core::new(&confinement)?))).collect::<Result<_>>()?;
    let locks = Arc::new(CoreLocks::new(&system, &topology, &directory)?);
    let worker = Worker {
        store,
        cache: Cache::new(policy.cache_bytes),
        runtime: tokio::runtime::Handle::current(),
        hashes: FileHashes::new(&cpuinfo),
        workshops: Workshops::new(&workshops),
        compilers: Compilers::new(&directory)?,
        checked: Default::default(),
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
    let checkups = options.measures.then_some(policy.checkups);
    let measuring = Vec::from_iter(topology.measuring().iter().copied());
    let monitor = Monitor::start(checkups, launcher, (locks, measuring), read);
    Ok(Settled { worker, topology, cores, monitor, tuning })
}
