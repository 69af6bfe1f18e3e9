//! One try at handing a result to a command. Nothing of the result is ever part of its command line.

use std::{
    fs::{self, File},
    io,
    os::unix::process::CommandExt,
    process::{Command, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use rustix::process::{Pid, Signal, kill_process_group};

use super::{Notification, SendError};

const TIME_TO_RUN: Duration = Duration::from_secs(120);

/// A shell's statuses for a command that cannot be run or found.
const CANNOT_RUN: [i32; 2] = [126, 127];

pub(super) fn run(command: &str, message: &Notification) -> Result<(), SendError> {
    let failed = |status: ExitStatus| anyhow!("--notify-command ended with {status}");
    match start_and_wait(command, message) {
        Ok(status) if status.success() => Ok(()),
        Ok(status) if status.code().is_some_and(|code| CANNOT_RUN.contains(&code)) => {
            Err(SendError::Permanent(failed(status)))
        }
        Ok(status) => Err(SendError::Transient(failed(status), None)),
        Err(error) => {
            Err(SendError::Transient(anyhow!("cannot run --notify-command: {error}"), None))
        }
    }
}

fn start_and_wait(command: &str, message: &Notification) -> io::Result<ExitStatus> {
    let scratch = tempfile::tempdir()?;
    let [json, markdown] = ["message.json", "result.md"].map(|name| scratch.path().join(name));
    fs::write(&json, &message.json)?;
    fs::write(&markdown, &message.markdown)?;
    let mut shell = Command::new("sh");
    // Standard output is for the result alone.
    shell.args(["-c", command]).stdin(File::open(json)?).stdout(io::stderr()).process_group(0);
    shell.env("PERFSECT_MARKDOWN", markdown);
    shell.envs([("PERFSECT_VERDICT", &message.verdict), ("PERFSECT_DELIVERY", &message.id)]);
    let (mut child, began) = (shell.spawn()?, Instant::now());
    while child.try_wait()?.is_none() {
        if began.elapsed() > TIME_TO_RUN {
            kill_process_group(Pid::from_child(&child), Signal::KILL)?;
            child.wait()?;
            return Err(io::Error::other(format!("it took over {} s", TIME_TO_RUN.as_secs())));
        }
        thread::sleep(Duration::from_millis(20));
    }
    child.wait()
}
