//! `perfsect pool`: keeps workers running through a cluster engine while the farm has work.

mod demand;
mod slurm;

use std::{
    env, fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use demand::{Demand, PoolSize};
use perfsect_client::{Ending, Error, Signals, state};
use perfsect_model::status::Status;
use slurm::Slurm;

use super::{daemons::WorkerCommand, manage::farm_status};
use crate::{
    arguments::{FarmOptions, values},
    logging::Logging,
};

#[derive(clap::Subcommand)]
pub enum PoolCommand {
    /// Run each worker as an exclusive Slurm job
    #[command(after_help = "Example:\n  perfsect pool slurm --farm https://farm:7443 --ca ca.pem \
        --token-file read.token \\\n    --sbatch=--partition=bench -- --token-file work.token")]
    Slurm(SlurmOptions),
}

#[derive(Args)]
pub struct SlurmOptions {
    /// How many nodes to take while there is work
    #[arg(long, value_name = "N", default_value = "4")]
    max_workers: usize,
    /// How many to keep without work
    #[arg(long, value_name = "N", default_value = "0")]
    min_workers: usize,
    /// Release the others after this long without work
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = values::duration)]
    idle: Duration,
    /// How often to ask the farm and Slurm
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::duration)]
    every: Duration,
    /// The jobs' name; two pools of one user need two names
    #[arg(long, default_value = "perfsect")]
    name: String,
    /// An option for sbatch, such as --sbatch=--partition=bench; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// perfsect on the nodes [default: this program's path]
    #[arg(long, value_name = "PATH")]
    program: Option<PathBuf>,
    #[command(flatten)]
    place: FarmOptions,
    #[command(flatten)]
    logging: Logging,
    /// Options for each `perfsect worker`, which gets this --farm and --ca by itself
    #[arg(last = true, value_name = "WORKER OPTIONS")]
    worker: Vec<String>,
}

pub async fn run(PoolCommand::Slurm(options): PoolCommand) -> Result<Ending, Error> {
    options.logging.start();
    let mut slurm = prepare(&options).map_err(Error::Usage)?;
    // A farm that is not there yet is most likely a wrong address or token.
    farm_status(&options.place).await?;
    let mut signals = Signals::new()?;
    let limits =
        PoolSize { min: options.min_workers, max: options.max_workers, idle: options.idle };
    let (mut demand, began) = (Demand::new(options.name.clone(), limits), Instant::now());
    tracing::info!(name = options.name, "keeping workers on Slurm");
    loop {
        let round = async {
            let farm = farm_status(&options.place).await;
            if let Err(Error::Unreachable(error) | Error::Refused(error) | Error::Usage(error)) =
                &farm
            {
                tracing::warn!("{error:#}");
            }
            if let Err(error) = adjust(&mut slurm, &mut demand, began.elapsed(), farm.ok()) {
                tracing::warn!("{error:#}");
            }
            tokio::time::sleep(options.every).await;
        };
        tokio::select! {
            () = round => {}
            _ = signals.next() => break,
        }
    }
    slurm.release_all().map(|()| Ending::Done).map_err(Error::Failed)
}

/// Refuses now what would otherwise fail in every job.
fn prepare(options: &SlurmOptions) -> Result<Slurm> {
    let SlurmOptions { name, place, max_workers, min_workers, every, .. } = options;
    let farm = place.farm.as_ref().context("give --farm, the coordinator that the nodes reach")?;
    ensure!(
        *max_workers >= *min_workers.max(&1),
        "--max-workers must be at least 1 and --min-workers"
    );
    ensure!(!every.is_zero(), "--every must be longer than nothing");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    ensure!(
        !name.is_empty() && name.chars().all(is_plain),
        "--name takes letters, digits, - and _"
    );

    let program = options.program.clone().map_or_else(env::current_exe, Ok)?;
    let program = vec![program.to_string_lossy().into_owned(), "worker".to_owned()];
    let mut worker_options = vec!["--farm".to_owned(), farm.to_string()];
    if let Some(ca) = &place.keys.ca {
        worker_options.push(format!("--ca={}", std::path::absolute(ca)?.display()));
    }
    worker_options.extend(options.worker.iter().cloned());
    let worker = WorkerCommand::augment_args(clap::Command::new("perfsect worker"));
    worker
        .args_override_self(true)
        .no_binary_name(true)
        .try_get_matches_from(&worker_options)
        .map_err(|error| anyhow!("the options after -- are not a worker's: {}", error.render()))?;

    let directory = state::directory(place.state.as_deref())?.join("slurm").join(name);
    fs::create_dir_all(&directory)
        .with_context(|| format!("cannot make {}", directory.display()))?;
    let (name, sbatch_options) = (name.clone(), options.sbatch.clone());
    let clusters = slurm::clusters(&sbatch_options, |name| env::var(name).ok());
    let slurm = Slurm { name, directory, clusters, sbatch_options, program, worker_options };
    slurm.check()?;
    Ok(slurm)
}

fn adjust(
    slurm: &mut Slurm,
    demand: &mut Demand,
    now: Duration,
    farm: Option<Status>,
) -> Result<()> {
    let decision = demand.decide(now, farm.as_ref(), &slurm.jobs()?);
    for job in decision.never_joined {
        let log = slurm.log(&job);
        tracing::warn!(
            job = job.number,
            "it ended before its worker joined; see {}",
            log.display()
        );
    }
    if !decision.release.is_empty() {
        tracing::info!(count = decision.release.len(), "releasing workers");
        slurm.release(&decision.release)?;
    }
    for _ in 0..decision.start {
        let job = slurm.start().inspect_err(|_| demand.back_off(now))?;
        tracing::info!(job = job.number, "started a worker");
        demand.started(job);
    }
    Ok(())
}
