//! Finds the command with which cargo compiles a crate, by letting it build into a scratch directory.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, PermissionsExt},
    },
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

/// Without `wanted`, the last crate of the packages that the command selects. The call reads its
/// dependencies in `scratch`.
pub fn find_call(
    command: &[OsString],
    wanted: Option<&str>,
    scratch: &Path,
) -> Result<CrateCall, String> {
    let mut calls =
        build(command, scratch).map_err(|error| format!("cannot run cargo: {error}"))??;
    // Build scripts try rustc out under the name of their crate.
    let gives_code =
        |call: &CrateCall| call.has(|word| word.starts_with("--emit=") && word.contains("link"));
    calls.retain(|call| gives_code(call) && !call.name.starts_with("build_script_"));
    let is_primary =
        |call: &&CrateCall| call.variables.iter().any(|(name, _)| name == "CARGO_PRIMARY_PACKAGE");
    let name = wanted.map(|name| name.replace('-', "_"));
    let name = name.or_else(|| Some(calls.iter().rfind(is_primary)?.name.clone()));
    let names = Vec::from_iter(calls.iter().map(|call| &*call.name)).join(", ");
    calls.retain(|call| Some(&call.name) == name.as_ref());
    let best = calls.iter().map(CrateCall::rank).max();
    calls.retain(|call| Some(call.rank()) == best);
    if calls.iter().any(|call| call.directory != calls[0].directory) {
        let advice = "choose one with cargo's own -p NAME@VERSION, and leave out --crate";
        return Err(format!("that cargo command compiles several versions of the crate; {advice}"));
    }
    calls.pop().ok_or(format!("that cargo command compiles no such crate; it has: {names}"))
}

/// The inner error is cargo's own.
fn build(command: &[OsString], scratch: &Path) -> io::Result<Result<Vec<CrateCall>, String>> {
    let (wrapper, calls) = (scratch.join("wrapper"), scratch.join("calls"));
    // The variables may be secrets.
    fs::DirBuilder::new().mode(0o700).create(&calls)?;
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
    fn has(&self, is_it: impl Fn(&str) -> bool) -> bool {
        self.words.iter().filter_map(|word| word.to_str()).any(is_it)
    }

    /// Among namesakes, an optimised compile goes before one for a build script, and a library before a
    /// program.
    fn rank(&self) -> (bool, bool) {
        (self.has(|word| word.starts_with("opt-level=")), !self.has(|word| word == "bin"))
    }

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
