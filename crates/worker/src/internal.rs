//! The helper processes of a worker. They are this same program, called with [`INTERNAL`] first.

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{self, Command},
};

use anyhow::{Result, bail};
use perfsect_toolchain::{capture, trace};

/// The first argument that the program must hand over to [`run_internal`].
pub const INTERNAL: &str = "--worker-internal";

/// Runs a helper with the arguments after [`INTERNAL`], and returns its exit status.
pub fn run_internal(arguments: &[String]) -> Result<i32> {
    match arguments {
        [role, directory] if role == "launcher" => {
            crate::launcher::serve(Path::new(directory)).map(|()| 0)
        }
        [role, config, name, rest @ ..] if role == "wrap" => {
            capture::wrap(Path::new(config), name, rest)
        }
        [role, report, program, rest @ ..] if role == "trace" => {
            let (status, accesses) = trace::run(Command::new(program).args(rest))?;
            fs::write(report, serde_json::to_vec(&accesses)?)?;
            Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
        }
        _ => bail!("{INTERNAL} is for perfsect's own use"),
    }
}

/// The start of a helper's command. The path holds even if the program's file is replaced.
pub fn command(role: &str) -> Vec<String> {
    vec![format!("/proc/{}/exe", process::id()), INTERNAL.to_owned(), role.to_owned()]
}
