//! The options that say how a worker treats its host and its tasks.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::Args;
use perfsect_worker::{HostPolicy, NoiseChecks, TaskLimits, TaskUser, Tolerance};

use super::values::{duration, percentage, size};

/// Most investigations on a laptop are over sooner, and so lose no time to a noise check.
const EMBEDDED_FIRST_NOISE_CHECK: Duration = Duration::from_secs(30);

/// The limits that an embedded farm has too. It takes them from its first client's environment.
#[derive(Args)]
#[command(next_help_heading = "The host and the tasks")]
pub struct TaskBounds {
    /// The longest that one command may run [default: 24h]
    #[arg(long, env = "PERFSECT_TASK_TIME", value_name = "TIME", value_parser = time)]
    task_time: Option<Duration>,
    /// The most memory for one command and all that it starts [default: 90% of the host's]
    #[arg(long, env = "PERFSECT_TASK_MEMORY", value_name = "SIZE", value_parser = bytes)]
    task_memory: Option<u64>,
    /// The most that one command may print, on each stream [default: 256MiB]
    #[arg(long, env = "PERFSECT_TASK_OUTPUT", value_name = "SIZE", value_parser = bytes)]
    task_output: Option<u64>,
    /// The most processes and threads that one command may have at once [default: 4096]
    #[arg(long, env = "PERFSECT_TASK_PROCESSES", value_name = "N")]
    task_processes: Option<std::num::NonZeroU64>,
    /// How often to time a program against itself
    #[arg(
        long = "checkup-every",
        env = "PERFSECT_CHECKUP_EVERY",
        value_name = "TIME",
        default_value = "10m"
    )]
    #[arg(value_parser = time)]
    noise_check_every: Duration,
    #[command(flatten)]
    steadiness: NoiseLimits,
    #[command(flatten)]
    pub room: StateLimit,
}

#[derive(Args)]
pub struct StateLimit {
    /// Delete the oldest working data, but no result, when --state outgrows this [default: 10GiB]
    #[arg(long, env = "PERFSECT_MAX_STATE", value_name = "SIZE", value_parser = bytes)]
    max_state: Option<u64>,
}

impl StateLimit {
    pub fn max_bytes(&self) -> u64 {
        self.max_state.unwrap_or(perfsect_store::USUAL_LIMIT)
    }
}

#[derive(Args)]
pub struct NoiseLimits {
    /// A worker is quarantined while equal runs differ by more than this
    #[arg(long, env = "PERFSECT_MAX_NOISE", value_name = "PERCENT", default_value = "10%")]
    #[arg(value_parser = fraction)]
    max_noise: f64,
    /// A worker is quarantined while the order of two equal runs matters more than this
    #[arg(long, env = "PERFSECT_MAX_BIAS", value_name = "PERCENT", default_value = "2%")]
    #[arg(value_parser = fraction)]
    max_bias: f64,
}

/// How `perfsect worker` treats its host.
#[derive(Args)]
#[command(next_help_heading = "The host and the tasks")]
pub struct HostOptions {
    /// Set the governor, turbo and interrupts for steady timing, and put them back on exit
    #[arg(long)]
    tune: bool,
    /// Who tasks run as where the worker is root: a name, or UID:GID [default: nobody]
    #[arg(long, env = "PERFSECT_TASK_USER", value_name = "USER")]
    task_user: Option<String>,
    #[command(flatten)]
    bounds: TaskBounds,
}

impl HostOptions {
    /// `secrets` are the worker's files that tasks must not read.
    pub fn policy(&self, secrets: Vec<PathBuf>) -> Result<HostPolicy> {
        let task_user = TaskUser::choose(self.task_user.as_deref())?;
        Ok(HostPolicy {
            task_user,
            secrets,
            tunes: self.tune,
            ..self.bounds.policy(Duration::ZERO)
        })
    }
}

impl TaskBounds {
    /// Only its own user can reach an embedded farm, and it has no token. So its tasks run as that
    /// user, even root, just as their build would in their shell.
    pub fn for_embedded(&self) -> HostPolicy {
        self.policy(EMBEDDED_FIRST_NOISE_CHECK.min(self.noise_check_every))
    }

    fn policy(&self, first_after: Duration) -> HostPolicy {
        let usual = TaskLimits::default();
        let limits = TaskLimits {
            time: self.task_time.unwrap_or(usual.time),
            memory: self.task_memory.unwrap_or(usual.memory),
            output: self.task_output.unwrap_or(usual.output),
            processes: self.task_processes.map_or(usual.processes, u64::from),
        };
        let (every, tolerance) = (self.noise_check_every, self.steadiness.tolerance());
        let noise_checks = NoiseChecks { first_after, every, tolerance };
        HostPolicy {
            task_user: None,
            secrets: Vec::new(),
            limits,
            noise_checks,
            cache_bytes: self.room.max_bytes(),
            tunes: false,
        }
    }
}

impl NoiseLimits {
    pub fn tolerance(&self) -> Tolerance {
        Tolerance { noise: self.max_noise, bias: self.max_bias }
    }
}

fn time(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|time| !time.is_zero()).ok_or("expected a time above zero")
}

/// `--task-memory 512` is never meant in bytes.
fn bytes(text: &str) -> Result<u64, &'static str> {
    let has_unit = text.trim().parse::<f64>().is_err();
    let bytes = Some(size(text)?).filter(|bytes| has_unit && *bytes > 0);
    bytes.ok_or("expected a size above zero with its unit, such as 500MB or 20GiB")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    Some(percentage(text)?).filter(|part| *part >= 0.0).ok_or("expected 0% or more")
}
