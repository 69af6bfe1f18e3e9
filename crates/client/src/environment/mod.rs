//! Which of the user's variables a build and a run get, and in what form a spec holds each.

pub(crate) mod handover;

use std::{
    env, fs,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::{LazyLock, Once},
};

use anyhow::{Context, Result};
use perfsect_model::{
    ROOT,
    finding::Warning,
    spec::{
        Benchmark, Environment, Spec,
        environment::{
            Key, Values, Withheld, describes_session, is_public, is_public_setting, names_a_home,
        },
    },
};
use perfsect_proto::Token;

use crate::snapshot::TreeOrigin;

/// The build's shell sets these anew, or they belong to the make or cargo that started perfsect.
const OF_THE_CALLER: &str = "_ PWD OLDPWD SHLVL TMPDIR MFLAGS MAKELEVEL CARGO_MAKEFLAGS";

/// In a hook or under `git rebase --exec`, these would lead every git command to the caller's own
/// repository. They are those of `git rev-parse --local-env-vars` that git itself clears for a
/// submodule, and two that only a receiving hook has.
pub(crate) const OF_A_REPOSITORY: &str = "GIT_DIR GIT_WORK_TREE GIT_IMPLICIT_WORK_TREE GIT_COMMON_DIR \
    GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_CONFIG GIT_GRAFT_FILE \
    GIT_SHALLOW_FILE GIT_NO_REPLACE_OBJECTS GIT_REPLACE_REF_BASE GIT_PREFIX \
    GIT_INTERNAL_SUPER_PREFIX GIT_QUARANTINE_PATH GIT_NAMESPACE";

const TARGET_DIRECTORIES: [&str; 2] = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"];

/// The key that withheld values are hashed with. It is in the state directory, and in no backup.
const KEY_FILE: &str = "environment.key";

/// The values that this process has withheld from its specs. They go to its embedded farm, and
/// nowhere else.
pub static VALUES: LazyLock<Values> = LazyLock::new(Values::default);

/// Where a spec is going.
pub enum Destination<'a> {
    Embedded(Key),
    /// `passed` names the variables that it gets even if they may be secrets.
    Pool {
        passed: &'a [String],
    },
}

/// Gives a spec's builds and runs their variables, and returns the warnings that this calls for.
/// `given` are the variables that the user sets for the benchmark.
pub fn fill(
    spec: &mut Spec,
    given: &[(String, String)],
    origin: &TreeOrigin,
    to: &Destination,
) -> Vec<Warning> {
    let for_build = |name: &str, value: &str, relocated: String| match to {
        _ if is_public(name, &relocated) => relocated,
        Destination::Embedded(key) => VALUES.withhold(key, name, value, &relocated).to_string(),
        Destination::Pool { passed } if passed.iter().any(|passed| passed == name) => relocated,
        Destination::Pool { .. } => Withheld::FromPool.to_string(),
    };
    let for_run = |name: &str, value: &str, relocated: String| match to {
        Destination::Embedded(key) if !is_public_setting(name, &relocated) => {
            VALUES.withhold(key, name, value, &relocated).to_string()
        }
        _ => relocated,
    };
    let relocated = |name: &str, value: &str| match names_a_home(name) {
        true => value.to_owned(),
        false => origin.relocate(value),
    };

    let (mut program, mut compiler, mut warnings) =
        (Environment::new(), Environment::new(), vec![]);
    for (name, value) in inherited() {
        let Some(value) = value else {
            program.insert(name.clone(), Withheld::NotText.to_string());
            compiler.insert(name, Withheld::NotText.to_string());
            continue;
        };
        let in_copy = relocated(&name, &value);
        if Benchmark::INHERITED.contains(&name.as_str()) {
            let stored = for_run(&name, &value, in_copy.clone());
            spec.benchmark.environment.insert(name.clone(), stored);
        }
        let is_target = TARGET_DIRECTORIES.contains(&name.as_str());
        // A compiler is built without the program's tree, so paths into that stay as they are.
        if !(is_target && value.starts_with('/')) {
            compiler.insert(name.clone(), for_build(&name, &value, value.clone()));
        }
        if !is_target || !value.starts_with('/') || in_copy.starts_with(ROOT) {
            program.insert(name.clone(), for_build(&name, &value, in_copy));
        } else if origin.path.join("Cargo.toml").exists() {
            warnings.push(Warning::OutputOutsideTree { variable: name.to_string() });
        }
    }
    spec.benchmark.environment.extend(spec.benchmark.metric.environment());
    for (name, value) in given {
        let stored = for_run(name, value, origin.relocate(value));
        spec.benchmark.environment.insert(name.clone(), stored);
    }
    if let Some(environment) = spec.question.build_environment() {
        tell_what_stays(&program);
        *environment = program;
    }
    if let Some(environment) = spec.question.compiler_environment() {
        *environment = compiler;
    }
    warnings
}

/// Lists the variables that the pool does not get. A worker stops if it sees that a build refers to
/// one, but a build can compose a name in ways that it does not see.
fn tell_what_stays(environment: &Environment) {
    static TOLD: Once = Once::new();
    let stays = |(name, stored): &(&String, &String)| {
        Withheld::within(stored) == Some(Withheld::FromPool) && !describes_session(name)
    };
    let names = Vec::from_iter(environment.iter().filter(stays).map(|(name, _)| name.as_str()));
    if !names.is_empty() {
        let names = perfsect_report::printable(&names.join(", "));
        TOLD.call_once(|| {
            eprintln!(
                "note: these may be secrets, so only --pass-env sends them to the pool: {names}"
            );
        });
    }
}

/// The variables of a build that may be stored.
pub(crate) fn public() -> Environment {
    let text = inherited().filter_map(|(name, value)| Some((name, value?)));
    text.filter(|(name, value)| is_public(name, value)).collect()
}

/// The variables that a build gets. A value that is not text is None.
fn inherited() -> impl Iterator<Item = (String, Option<String>)> {
    env::vars_os().filter_map(|(name, value)| {
        let name = name.into_string().ok()?;
        let mut left_out = OF_THE_CALLER.split(' ').chain(OF_A_REPOSITORY.split_whitespace());
        let is_ours = name.starts_with("PERFSECT_") || Token::is_in(value.as_encoded_bytes());
        if is_ours || left_out.any(|known| name == known) {
            return None;
        }
        let value = value.into_string().ok();
        let value = if name == "MAKEFLAGS" { value.map(without_jobserver) } else { value };
        Some((name, value))
    })
}

/// The jobserver's file descriptors are not open in the build.
fn without_jobserver(flags: String) -> String {
    Vec::from_iter(flags.split(' ').filter(|word| !word.starts_with("--jobserver-"))).join(" ")
}

/// Adds the shell's variables and these to [`VALUES`], for an investigation that began earlier.
pub fn recall(state: &Path, given: &[(String, String)]) -> Result<()> {
    let key = key(state)?;
    let inherited = inherited().filter_map(|(name, value)| Some((name, value?)));
    for (name, value) in inherited.chain(given.iter().cloned()) {
        VALUES.withhold(&key, &name, &value, &value);
    }
    Ok(())
}

/// A new key costs only the cache, so one that is damaged is replaced.
pub fn key(state: &Path) -> Result<Key> {
    let path = state.join(KEY_FILE);
    let read_or_make = || -> io::Result<Key> {
        let mut file = fs::File::options().mode(0o600).create(true).append(true).open(&path)?;
        file.lock()?;
        if let Ok(bytes) = fs::read(&path)?.try_into() {
            return Ok(Key(bytes));
        }
        let bytes = Token::generate()?.hash().0;
        file.set_len(0)?;
        file.write_all(&bytes)?;
        file.sync_all().map(|()| Key(bytes))
    };
    read_or_make().with_context(|| format!("cannot use {}", path.display()))
}
