//! Slurm's commands: `sbatch`, `squeue` and `scancel`.

use std::{
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use perfsect_model::shell_line;

use super::demand::JobId;

/// A job in one of these states has a worker, or will have one.
const ALIVE: &str = "PENDING,CONFIGURING,RUNNING,SUSPENDED,REQUEUED,COMPLETING";

/// The keeper's own token must not be stored with each job.
const SECRETS: [&str; 2] = ["PERFSECT_TOKEN", "PERFSECT_TOKEN_FILE"];

pub struct Slurm {
    /// The jobs' name, by which a keeper that is started again finds them.
    pub name: String,
    /// Holds the jobs' logs, and a cache for each node.
    pub directory: PathBuf,
    pub sbatch_options: Vec<String>,
    /// Up to and including `worker`.
    pub program: Vec<String>,
    pub worker_options: Vec<String>,
}

impl Slurm {
    /// Those that run come first.
    pub fn jobs(&self) -> Result<Vec<JobId>> {
        let mut squeue = Command::new("squeue");
        squeue.args(["--noheader", "--me", "--all", "--format=%i %T", "--states", ALIVE]);
        let listed = output(squeue.arg(format!("--name={}", self.name)), "")?;
        let job = |line: &str| {
            let (id, state) = line.trim().split_once(' ')?;
            Some((state != "RUNNING", JobId(id.parse().ok()?)))
        };
        let mut jobs: Vec<_> = listed.lines().filter_map(job).collect();
        jobs.sort();
        Ok(jobs.into_iter().map(|(_, id)| id).collect())
    }

    pub fn start(&self) -> Result<JobId> {
        let said = output(&mut self.sbatch(), &self.script())?;
        let id = said.trim().split(';').next().unwrap_or_default().parse();
        id.map(JobId).with_context(|| format!("sbatch printed no job id, but `{}`", said.trim()))
    }

    /// Whether Slurm would take a job, without starting one.
    pub fn check(&self) -> Result<()> {
        output(self.sbatch().arg("--test-only"), &self.script()).map(drop)
    }

    pub fn release(&self, jobs: &[JobId]) -> Result<()> {
        output(Command::new("scancel").args(jobs.iter().map(|job| job.0.to_string())), "").map(drop)
    }

    pub fn log(&self, job: JobId) -> PathBuf {
        self.directory.join(format!("{}.log", job.0))
    }

    fn sbatch(&self) -> Command {
        let directory = self.directory.display().to_string().replace('%', "%%");
        let mut sbatch = Command::new("sbatch");
        // The signal lets a worker finish its tasks before the job's time is up.
        sbatch.args(["--nodes=1", "--exclusive", "--requeue", "--signal=B:TERM@60"]);
        sbatch.args(["--open-mode=append", &format!("--output={directory}/%j.log")]);
        sbatch.args(&self.sbatch_options);
        sbatch.args(["--parsable", &format!("--job-name={}", self.name)]);
        SECRETS.iter().for_each(|name| _ = sbatch.env_remove(name));
        sbatch
    }

    /// Several nodes may have one host name, so a worker goes by Slurm's name for its node.
    fn script(&self) -> String {
        format!(
            "#!/bin/sh\nexec {} --state {}/\"$SLURMD_NODENAME\" {} \
             --name {}-\"$SLURM_JOB_ID-$SLURMD_NODENAME\"\n",
            shell_line(&self.program),
            shell_line(&[self.directory.to_string_lossy()]),
            shell_line(&self.worker_options),
            shell_line(&[&self.name]),
        )
    }
}

fn output(command: &mut Command, input: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().with_context(|| {
        format!("cannot run {program}; start the pool on a host that can submit Slurm jobs")
    })?;
    // One that refuses its options does not read, and its own message says more.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let ended = child.wait_with_output()?;
    if !ended.status.success() {
        bail!("{program} failed: {}", String::from_utf8_lossy(&ended.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&ended.stdout).into_owned())
}
