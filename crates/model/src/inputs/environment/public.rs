//! What is known of a variable from its name and the form of its value.
//!
//! A name that is missing from these lists costs a `--pass-env` on a pool, or a build that the cache
//! could have answered. Only one that a tool reads unasked must be here, or a pool goes without it.

use std::path::Path;

use crate::ROOT;

/// What compilers, linkers, build tools and the C library read without any build file naming it.
/// A `*` at either end stands for any text.
const READ_BY_TOOLS: &str = "PATH HOME USER LOGNAME SHELL TERM LANG LANGUAGE LC_* TZ POSIXLY_CORRECT \
    SOURCE_DATE_EPOCH ZERO_AR_DATE LD_LIBRARY_PATH LD_PRELOAD LD_RUN_PATH LD_BIND_NOW LDEMULATION \
    GNUTARGET GLIBC_TUNABLES CPATH *_INCLUDE_PATH LIBRARY_PATH COMPILER_PATH GCC_EXEC_PREFIX \
    GCC_COLORS GCC_COMPARE_DEBUG CCC_OVERRIDE_OPTIONS CLANG_NO_DEFAULT_CONFIG SDKROOT ARCH \
    CROSS_COMPILE LIBS LDLIBS LOADLIBES TARGET_ARCH TARGET_MACH OUTPUT_OPTION RM COMPILE.* LINK.* \
    PREPROCESS.* MAKE MAKEFLAGS GNUMAKEFLAGS MAKEFILES VPATH CONFIG_SITE CONFIG_SHELL \
    ACLOCAL_PATH PKG_CONFIG_PATH PKG_CONFIG_LIBDIR PKG_CONFIG_SYSROOT_DIR CMAKE_BUILD_TYPE \
    CMAKE_CONFIGURATION_TYPES CMAKE_CONFIG_TYPE CMAKE_GENERATOR CMAKE_TOOLCHAIN_FILE \
    CMAKE_PREFIX_PATH CMAKE_LIBRARY_PATH CMAKE_PROGRAM_PATH CMAKE_POLICY_VERSION_MINIMUM \
    *_COMPILER_LAUNCHER *_LINKER_LAUNCHER DISTCC_HOSTS ICECC NINJA_STATUS PYTHONPATH PERL5LIB RUSTC RUSTC_WRAPPER \
    RUSTC_WORKSPACE_WRAPPER RUSTC_BOOTSTRAP RUSTUP_HOME RUSTUP_TOOLCHAIN RUST_MIN_STACK CARGO_HOME \
    CARGO_BUILD_* CARGO_PROFILE_* CARGO_TARGET_* CARGO_UNSTABLE_* CARGO_PKG_* OMPI_CC OMPI_CXX \
    MPICH_CC MPICH_CXX DEB_BUILD_OPTIONS DEB_BUILD_MAINT_OPTIONS NIX_CFLAGS_* NIX_HARDENING_ENABLE";

/// These may also be for one target or one kind of tool, as `CC_FOR_BUILD` and
/// `CFLAGS_x86_64_unknown_linux_gnu` are.
const TOOLS: &str = "CC CXX CPP FC F77 AS AR LD NM RANLIB STRIP OBJCOPY OBJDUMP YACC LEX M4 HOSTCC \
    HOSTCXX CC_LD CXX_LD PKG_CONFIG *CFLAGS *CXXFLAGS *CPPFLAGS *LDFLAGS *RUSTFLAGS ASFLAGS \
    ASMFLAGS FFLAGS ARFLAGS YFLAGS LFLAGS CUDAFLAGS";

/// What any login has. Scripts name these, as `configure` does to unset `MAIL` and `PS1`.
const OF_ANY_LOGIN: &str = "MAIL MAILPATH PS1 PS2 PS4 CDPATH EDITOR VISUAL PAGER LESS LESSOPEN \
    LESSCLOSE MANPATH INFOPATH HOST HOSTNAME HOSTTYPE OSTYPE MACHTYPE DISPLAY COLORTERM LS_COLORS \
    GREP_COLORS GREP_OPTIONS HISTSIZE HISTCONTROL DEBIAN_FRONTEND XDG_* no_proxy NO_PROXY";

/// What the libraries beneath a benchmark read.
const READ_BY_RUNTIMES: &str = "OMP_* GOMP_* KMP_* MALLOC_* *SAN_OPTIONS RUST_LOG RUST_BACKTRACE \
    QEMU_CPU QEMU_LD_PREFIX BENCHMARK_OUT BENCHMARK_OUT_FORMAT BENCHMARK_FILTER PERFSECT_RESULTS";

/// These differ from one terminal, login, git hook or CI job to the next.
const OF_A_SESSION: &str = "COLUMNS LINES DISPLAY WAYLAND_DISPLAY XAUTHORITY STY WINDOW WINDOWID \
    HOSTNAME LS_COLORS COLORTERM INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID RUST_LOG TERM* TMUX* \
    SSH_* GPG_* DBUS_* XDG_SESSION* XDG_RUNTIME* VSCODE_* GNOME_* KITTY_* KONSOLE_* STARSHIP_* \
    GIT_AUTHOR_* GIT_COMMITTER_* GIT_EDITOR GIT_REFLOG_ACTION GITHUB_* GITLAB_* RUNNER_* ACTIONS_* \
    CI_* BUILDKITE_* CIRCLE_* SLURM_* PYTEST_* AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY \
    AWS_SESSION_TOKEN";

const SWITCHES: [&str; 10] = ["", "y", "n", "yes", "no", "on", "off", "true", "false", "none"];

/// No login takes a password as short as this.
const SHORT_SETTING: usize = 5;

/// Whether a variable from the user's shell may be stored, sent and shown.
pub fn is_public(name: &str, value: &str) -> bool {
    // Whatever is typed after `make` reaches its children there.
    let has_overrides = name.ends_with("MAKEFLAGS") && value.split(' ').any(is_override);
    let is_known = is_read_by_tools(name) || is_listed(OF_ANY_LOGIN, name);
    is_known && !has_user(value) && !has_overrides || tells_nothing(value)
}

/// The same for one of a benchmark's, most of which the user typed.
pub fn is_public_setting(name: &str, value: &str) -> bool {
    is_public(name, value)
        || is_listed(READ_BY_RUNTIMES, name) && !has_user(value)
        || value.len() <= SHORT_SETTING
        || value.parse::<i32>().is_ok()
}

/// Whether a build may depend on the variable although none of its files names it.
pub fn is_read_by_tools(name: &str) -> bool {
    let is_target = |rest: &str| rest.starts_with("_FOR_") || rest.contains("linux");
    let mut cuts = name.match_indices('_').map(|(at, _)| name.split_at(at));
    is_listed(READ_BY_TOOLS, name)
        || is_listed(TOOLS, name)
        || cuts.any(|(tool, rest)| is_listed(TOOLS, tool) && is_target(rest))
}

/// A build gets these like any other, but they key its cache only if it refers to one of them.
pub fn describes_session(name: &str) -> bool {
    is_listed(OF_A_SESSION, name)
}

/// Whether a text that has this value has it from the variable. A short one could be any word, and a
/// session's are mostly such words, like the names of a branch and a job.
pub fn is_distinct(name: &str, value: &str) -> bool {
    value.len() >= if describes_session(name) { 12 } else { 6 } && !tells_nothing(value)
}

fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|entry| match (entry.strip_prefix('*'), entry.strip_suffix('*')) {
        (Some(end), _) => name.ends_with(end),
        (_, Some(start)) => name.starts_with(start),
        _ => name == entry,
    })
}

fn is_override(word: &str) -> bool {
    !word.starts_with('-') && word.contains('=')
}

/// Whether it has a URL with a user, which may come with a password or be a token itself.
fn has_user(value: &str) -> bool {
    let has_at = |rest: &str| rest.split(' ').next().is_some_and(|url| url.contains('@'));
    value.split("://").skip(1).any(has_at)
}

/// A switch, a small number or a version, the address of a server, or paths that exist.
fn tells_nothing(value: &str) -> bool {
    let is_small = |part: &str| (1..=3).contains(&part.len()) && part.parse::<i16>().is_ok();
    let is_server = |(scheme, host): (&str, &str)| {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || ".-:".contains(letter);
        ["http", "https"].contains(&scheme) && host.trim_end_matches('/').chars().all(is_plain)
    };
    let is_path = |path: &str| match path.strip_prefix(ROOT) {
        // The build may have yet to make it.
        Some(rest) => !rest.contains([' ', '=', '?', '@']),
        None => path.is_empty() || path.starts_with('/') && Path::new(path).exists(),
    };
    SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch))
        || value.split('.').count() <= 4 && value.split('.').all(is_small)
        || value.split_once("://").is_some_and(is_server)
        || value.split(':').all(is_path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn public(variable: &str) -> bool {
        let (name, value) = variable.split_once('=').unwrap();
        is_public(name, value)
    }

    #[test]
    fn a_value_is_public_by_what_reads_it_or_by_its_form_and_never_by_an_innocent_name() {
        let in_tree = format!("TOP={ROOT}/tree/out");
        for variable in [
            "CFLAGS=-O2 -DKEY=a",
            "EXTRA_CFLAGS=-g",
            "CC_x86_64_unknown_linux_gnu=clang",
            "CARGO_PROFILE_RELEASE_LTO=fat",
            "MAKEFLAGS=-j8 --output-sync=target",
            "MAIL=/var/mail/nobody-at-all",
            "MAX_KEY_LEN=200",
            "USE_TOKENS=ON",
            "ZLIB_VERSION=1.3.1",
            "ZLIB_ROOT=/usr:/",
            "https_proxy=http://proxy.example:3128/",
            &in_tree,
        ] {
            assert!(public(variable), "{variable}");
        }
        for variable in [
            "DB_PASS=hunter2",
            "PIN=4711",
            "X=/9j4AAQSkZJRg",
            "DATABASE_URL=postgres://app:hunter2@db/app",
            "HOOK=https://chat.example/services/T0/B0/abc",
            "https_proxy=http://me:hunter2@proxy.example",
            "CFLAGS=-DDB=postgres://app:hun/ter2@db",
            "MAKEFLAGS= -- DB_PASS=hunter2",
            "CARGO_REGISTRY_TOKEN=abcdef",
            "CC_TEST_REPORTER_ID=abcdef",
            "DEPLOY_FLAGS=--token abcdef",
        ] {
            assert!(!public(variable), "{variable}");
        }
    }

    #[test]
    fn a_benchmarks_ordinary_settings_are_public() {
        for (name, value) in [("MODE", "fast"), ("N", "1000000"), ("OMP_SCHEDULE", "dynamic,4")] {
            assert!(is_public_setting(name, value), "{name}");
        }
        assert!(!is_public_setting("SERVICE_TOKEN", "hunter2"));
    }
}
