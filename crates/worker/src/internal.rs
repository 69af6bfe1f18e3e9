//! The main function of a worker's helper processes.

use std::{
    fs, io,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, ExitStatus},
};

use anyhow::{Context, Result, bail};
use perfsect_store::Root;
use perfsect_toolchain::{capture, observe};
use serde::Serialize;

use crate::helper::INTERNAL;

/// Runs a helper with the arguments after [`INTERNAL`], and returns its exit status.
pub fn run_internal(arguments: &[String]) -> Result<i32> {
    match arguments {
        [role, directory, confinement] if role == "launcher" => {
            let confinement = serde_json::from_str(confinement)?;
            crate::launcher::serve(Path::new(directory), &confinement).map(|()| 0)
        }
        [role, rounds] if role == "spin" => {
            crate::noise_check::spin(rounds.parse()?);
            Ok(0)
        }
        [role, config, name, rest @ ..] if role == "wrap" => {
            capture::wrap(Path::new(config), name, rest).map(shell_status)
        }
        [role, config, command] if role == "observe" => {
            Ok(shell_status(capture::observe(Path::new(config), command)?))
        }
        [role, report, words @ ..] if role == "trace" => {
            traced(observe::run::observe, report, words)
        }
        [role, report, words @ ..] if role == "depend" => {
            traced(observe::dependencies::observe, report, words)
        }
        [role, microseconds, program, rest @ ..] if role == "tick" => {
            crate::build::compile_time::run_ticking(microseconds.parse()?, program, rest)
        }
        _ => bail!("{INTERNAL} is for perfsect's own use"),
    }
}

/// Runs a command under an observer, and writes what that found to a file of the sandbox.
fn traced<T: Serialize>(
    observe: fn(&Root, Command) -> io::Result<(ExitStatus, T)>,
    report: &str,
    words: &[String],
) -> Result<i32> {
    let root = Root::around(report).context("the report must lie in a sandbox")?;
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    command.args(arguments);
    let (status, found) = observe(&root, command)?;
    fs::write(report, serde_json::to_vec(&found)?)?;
    Ok(shell_status(status))
}

fn shell_status(status: ExitStatus) -> i32 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0))
}
