//! Which of the user's variables a build and a run get.

use std::env;

use perfsect_model::spec::{Benchmark, Environment, Metric};
use perfsect_proto::Token;

use crate::snapshot::Origin;

/// A build may need any variable, but not these. They describe a terminal, a login or a CI job, and
/// would defeat the cache; or they would send the build past the shims or out of its tree.
const NOT_FOR_BUILDS: &str = "_ PWD OLDPWD SHLVL TMPDIR COLUMNS LINES DISPLAY WAYLAND_DISPLAY STY \
    LS_COLORS COLORTERM WINDOWID INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID RUST_LOG MAKEFLAGS \
    MFLAGS MAKELEVEL CARGO_MAKEFLAGS CARGO_TARGET_DIR CARGO_BUILD_TARGET_DIR CC CXX RUSTC";
const PREFIXES_NOT_FOR_BUILDS: &str = "TERM TMUX SSH_ GPG_ DBUS_ XDG_SESSION XDG_RUNTIME VSCODE_ \
    GNOME_ KITTY_ GITHUB_ GITLAB_ RUNNER_ ACTIONS_ CI_ SLURM_ PERFSECT_ PYTEST_";

/// A spec is stored and travels to workers, so anything named like a secret stays here.
const SECRET_WORDS: &str = "TOKEN SECRET PASSWORD PASSWD CREDENTIAL _KEY";

pub fn for_builds(origin: &Origin) -> Environment {
    relocated(for_compiler_builds(), origin)
}

/// A compiler is built without the program's tree, so paths into that stay as they are.
pub fn for_compiler_builds() -> Environment {
    ours(|name| {
        !NOT_FOR_BUILDS.split(' ').any(|known| name == known)
            && !PREFIXES_NOT_FOR_BUILDS.split(' ').any(|prefix| name.starts_with(prefix))
            && !SECRET_WORDS.split(' ').any(|word| name.to_uppercase().contains(word))
    })
}

pub fn for_runs(origin: &Origin, metric: &Metric, given: &[(String, String)]) -> Environment {
    let mut environment = relocated(ours(|name| Benchmark::INHERITED.contains(&name)), origin);
    environment.extend(metric.environment());
    environment.extend(given.iter().map(|(name, value)| (name.clone(), origin.relocate(value))));
    environment
}

fn ours(is_wanted: impl Fn(&str) -> bool) -> Environment {
    let text = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    text.filter(|(name, value)| is_wanted(name) && !Token::is_in(value.as_bytes())).collect()
}

fn relocated(mut environment: Environment, origin: &Origin) -> Environment {
    // The tree may hold the home directory's caches and toolchains, which are better left in place.
    for (_, value) in environment.iter_mut().filter(|(name, _)| !name.ends_with("HOME")) {
        *value = origin.relocate(value);
    }
    environment
}
