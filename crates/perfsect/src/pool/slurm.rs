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
        listed_jobs(&output(squeue.arg(format!("--name={}", self.name)), "")?)
    }

    pub fn start(&self) -> Result<JobId> {
        submitted_job(&output(&mut self.sbatch(), &self.script())?)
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

/// A job that was overlooked would be started again and again, so an odd line is an error.
fn listed_jobs(listed: &str) -> Result<Vec<JobId>> {
    let job = |line: &str| {
        let (id, state) = line.split_once(' ')?;
        let is_state =
            !state.is_empty() && state.chars().all(|c| c.is_ascii_uppercase() || c == '_');
        is_state.then_some((state != "RUNNING", JobId(id.parse().ok()?)))
    };
    let mut jobs = Vec::new();
    // With several clusters, each has a heading.
    for line in
        listed.lines().map(str::trim).filter(|l| !l.is_empty() && !l.starts_with("CLUSTER:"))
    {
        jobs.push(job(line).with_context(|| {
            format!("squeue printed `{line}`, which is no single job; give --sbatch no array")
        })?);
    }
    jobs.sort();
    Ok(jobs.into_iter().map(|(_, id)| id).collect())
}

/// From `ID` or `ID;CLUSTER`, after whatever a site's own wrapper has printed.
fn submitted_job(said: &str) -> Result<JobId> {
    let last = said.trim().lines().next_back().unwrap_or_default();
    let id = last.split(';').next().unwrap_or_default().parse();
    id.map(JobId).with_context(|| format!("sbatch printed no job id, but `{}`", said.trim()))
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

#[cfg(test)]
mod tests {
    use perfsect_testing::{damaged, seeded};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn jobs_that_run_come_first_and_headings_are_passed_over() {
        let listed = listed_jobs("CLUSTER: a\n7 PENDING\n\n12 RUNNING\n9 RUNNING\n");
        assert_eq!(listed.unwrap(), [9, 12, 7].map(JobId));
        assert!(
            listed_jobs("7_[1-3] PENDING\n").unwrap_err().to_string().contains("`7_[1-3] PENDING`")
        );
        assert_eq!(submitted_job("2 hours of your quota are left\n41;a\n").unwrap(), JobId(41));
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn no_line_of_a_damaged_list_is_overlooked(text in damaged("12 RUNNING\n13 PENDING\n")) {
            let lines = text.lines().filter(|line| !line.trim().is_empty());
            match listed_jobs(&text) {
                Ok(jobs) => prop_assert_eq!(jobs.len(), lines.count()),
                Err(error) => prop_assert!(lines.into_iter().any(|l| error.to_string().contains(l.trim()))),
            }
        }

        #[test]
        fn a_damaged_id_is_shown(text in damaged("4100;cluster\n")) {
            match submitted_job(&text) {
                Ok(JobId(id)) => prop_assert!(text.contains(&id.to_string())),
                Err(error) => prop_assert!(error.to_string().contains(text.trim())),
            }
        }
    }
}
