//! Finds the command with which cargo compiles a crate, by letting it build into a scratch directory.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::crates;

/// Leaves its directory, its variables and its words in a file, with a zero byte after each and an empty
/// one before the words.
const WRAPPER: &str = r#"#!/bin/sh
{ printf '%s\0' "$PWD"; env -0; printf '\0'; printf '%s\0' "$@"; } >"${0%/*}/calls/$(date +%s%N)"
exec "$@"
"#;

/// A call of rustc, as cargo made it.
pub struct CrateCall {
    pub directory: PathBuf,
    pub variables: Vec<(OsString, OsString)>,
    pub words: Vec<OsString>,
    name: String,
}

pub fn is_cargo(program: &OsStr) -> bool {
    Path::new(program).file_name().is_some_and(|name| name == "cargo")
}

/// Without `wanted`, the last crate of the packages that the command selects. A library goes before a
/// program of its name. The call reads its dependencies in `scratch`.
pub fn find_call(
    command: &[OsString],
    wanted: Option<&str>,
    scratch: &Path,
) -> Result<CrateCall, String> {
    let mut calls =
        build(command, scratch).map_err(|error| format!("cannot run cargo: {error}"))??;
    calls.retain(|call| !call.name.starts_with("build_script_"));
    let position = match wanted {
        Some(name) => calls.iter().position(|call| call.name == name.replace('-', "_")),
        None => calls.iter().rposition(|call| {
            call.variables.iter().any(|(name, _)| name == "CARGO_PRIMARY_PACKAGE")
        }),
    };
    let names = Vec::from_iter(calls.iter().map(|call| &*call.name)).join(", ");
    let position =
        position.ok_or(format!("that cargo command compiles no such crate; it has: {names}"))?;
    Ok(calls.swap_remove(position))
}

/// The inner error is cargo's own.
fn build(command: &[OsString], scratch: &Path) -> io::Result<Result<Vec<CrateCall>, String>> {
    let (wrapper, calls) = (scratch.join("wrapper"), scratch.join("calls"));
    fs::create_dir(&calls)?;
    fs::write(&wrapper, WRAPPER)?;
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;
    let mut cargo = Command::new(&command[0]);
    cargo
        .args(&command[1..])
        .env("RUSTC_WRAPPER", wrapper)
        .env("CARGO_TARGET_DIR", scratch.join("target"));
    let status = cargo.stdout(Stdio::from(io::stderr())).status()?;
    if !status.success() {
        return Ok(Err(format!("cargo failed ({status}); make that command succeed first")));
    }
    let mut files = Vec::from_iter(fs::read_dir(calls)?.flatten().map(|file| file.path()));
    files.sort();
    let records = files.iter().map(fs::read).collect::<io::Result<Vec<_>>>()?;
    Ok(Ok(records.iter().filter_map(|record| CrateCall::read(record)).collect()))
}

impl CrateCall {
    /// None for a call that only asks rustc something.
    fn read(record: &[u8]) -> Option<Self> {
        let own = |bytes| OsStr::from_bytes(bytes).to_owned();
        let mut fields = record.strip_suffix(b"\0")?.split(|byte| *byte == 0);
        let directory = own(fields.next()?).into();
        let variables = fields.by_ref().take_while(|field| !field.is_empty()).filter_map(|field| {
            let (name, value) = field.split_at(field.iter().position(|byte| *byte == b'=')?);
            // It names descriptors that are gone.
            (name != b"CARGO_MAKEFLAGS").then(|| (own(name), own(&value[1..])))
        });
        let (variables, words): (_, Vec<_>) = (variables.collect(), fields.map(own).collect());
        let texts = Vec::from_iter(words.iter().skip(1).map(|word| word.display().to_string()));
        Some(Self { directory, variables, name: crates::command(&texts)?.name, words })
    }
}
