//! How a worker starts its helper processes. They are this same program, called with [`INTERNAL`] first.

use std::process;

/// The first argument that the program must hand over to [`run_internal`](crate::run_internal).
pub const INTERNAL: &str = "--worker-internal";

/// A path that holds even if the program's file is replaced. Other users cannot follow it.
pub fn own_program() -> String {
    format!("/proc/{}/exe", process::id())
}

/// The start of a helper's command.
pub fn command(program: &str, role: &str) -> Vec<String> {
    [program, INTERNAL, role].map(str::to_owned).to_vec()
}
