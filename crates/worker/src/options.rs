//! What a worker is told when it starts.

use std::path::PathBuf;

use perfsect_model::spec::environment::Values;
use perfsect_proto::Dialer;

use crate::{host::Cpus, launcher::TaskLimits, noise_check::NoiseChecks, task_user::TaskUser};

pub struct WorkerOptions {
    pub farm: Dialer,
    /// Where it keeps blobs.
    pub blobs: PathBuf,
    pub name: Option<String>,
    /// By default, all that the process may use.
    pub cpus: Option<Cpus>,
    pub labels: Vec<String>,
    pub builds: bool,
    pub measures: bool,
    /// Whether it waits for a coordinator that it has lost.
    pub reconnects: bool,
    /// What clients have withheld from their specs. A pool's worker has none.
    pub values: Values,
    pub policy: HostPolicy,
}

/// How a worker treats its host and its tasks.
pub struct HostPolicy {
    /// None for the worker's own.
    pub task_user: Option<TaskUser>,
    /// Files that such a user must not be able to read.
    pub secrets: Vec<PathBuf>,
    pub limits: TaskLimits,
    pub noise_checks: NoiseChecks,
    /// How large its cache of blobs may grow.
    pub cache_bytes: u64,
    pub tunes: bool,
}
