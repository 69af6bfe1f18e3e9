//! What a build may write outside its sandbox. That is only what loses nothing of the user's.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
};

use crate::{products::is_machine_code, trace::Writing};

/// Anyone's scratch space.
const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// Where build tools keep what they have downloaded or worked out, from the home directory.
const CACHES: &str = ".cache .cargo .rustup .ccache .cmake .conan .conan2 .gradle .hunter .m2 .npm \
    .vcpkg .local/share/meson go/pkg";

/// Variables that name such a directory, beside those with CACHE in their name.
const CACHE_VARIABLES: [&str; 5] =
    ["CARGO_HOME", "RUSTUP_HOME", "CONAN_HOME", "GRADLE_USER_HOME", "VCPKG_ROOT"];

pub struct Guard {
    caches: Vec<PathBuf>,
    /// The paths in the build's command, as in `make > /tmp/log`.
    named: Vec<PathBuf>,
    /// What the build has made outside its sandbox, but for caches.
    pub created: BTreeSet<PathBuf>,
}

/// The directories that build tools keep for themselves, by this process's environment.
pub fn caches() -> Vec<PathBuf> {
    let names_cache = |name: &str| name.contains("CACHE") || CACHE_VARIABLES.contains(&name);
    let given = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(names_cache));
    let usual = CACHES.split_whitespace().map(|name| home().join(name));
    usual.chain(given.map(|(_, value)| value.into())).filter_map(real).collect()
}

fn home() -> PathBuf {
    env::var_os("HOME").map(PathBuf::from).unwrap_or_default()
}

fn real(path: PathBuf) -> Option<PathBuf> {
    path.is_absolute().then(|| path.canonicalize().unwrap_or(path))
}

impl Guard {
    /// For a build that has this process's environment.
    pub fn new(command: &str) -> Self {
        let words = command.split(|c: char| c.is_whitespace() || "<>|&;='\"()".contains(c));
        let from_home = |word: &str| {
            let rest = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home));
            rest.map_or(word.into(), |rest| home().join(rest))
        };
        Self {
            caches: caches(),
            named: words.map(from_home).filter_map(real).collect(),
            created: BTreeSet::new(),
        }
    }

    /// `path` has no symlinks, and lies outside the sandbox.
    pub fn permits(&mut self, path: &Path, writing: Writing) -> bool {
        let in_cache =
            |cache: &PathBuf| path.starts_with(cache) && !path.starts_with(cache.join("bin"));
        if path.starts_with("/proc")
            || self.caches.iter().any(in_cache)
            || path.ancestors().any(|above| self.created.contains(above))
        {
            return true;
        }
        let is_log = writing == Writing::Append || self.named.iter().any(|named| named == path);
        let Ok(file) = path.symlink_metadata() else {
            // A call that cannot succeed needs no refusal.
            if matches!(writing, Writing::Metadata | Writing::Remove) {
                return true;
            }
            let is_permitted = is_log || TEMPORARY.iter().any(|top| path.starts_with(top));
            self.created.extend(is_permitted.then(|| path.to_owned()));
            return is_permitted;
        };
        let is_scratch = TEMPORARY.iter().any(|top| path.parent() == Some(Path::new(top)));
        match writing {
            Writing::Create => true,
            // A terminal, a pipe or /dev/null.
            Writing::Append | Writing::Overwrite if is_device(&file) => true,
            _ => file.is_file() && (is_log || is_scratch) && !is_machine_code(path),
        }
    }
}

fn is_device(file: &fs::Metadata) -> bool {
    !(file.is_file() || file.is_dir() || file.is_symlink())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_loses_nothing_is_permitted() {
        let directory = tempfile::tempdir_in("/tmp").unwrap();
        let [notes, log, program, new] =
            ["notes", "log", "program", "new"].map(|name| directory.path().join(name));
        fs::write(&notes, "mine").unwrap();
        fs::write(&log, "old").unwrap();
        fs::copy("/bin/true", &program).unwrap();
        let mut guard = Guard::new(&format!("make O={} >{}", program.display(), log.display()));
        for (path, writing, is_permitted) in [
            (&*notes, Writing::Overwrite, false),
            (&notes, Writing::Remove, false),
            (&notes, Writing::Metadata, false),
            (&notes, Writing::Append, true),
            (&log, Writing::Overwrite, true),
            (&program, Writing::Overwrite, false),
            (directory.path(), Writing::Remove, false),
            (directory.path(), Writing::Create, true),
            (&new, Writing::Create, true),
            (&new.join("inside"), Writing::Overwrite, true),
            (Path::new("/usr/bin/new-program"), Writing::Overwrite, false),
            (Path::new("/dev/null"), Writing::Overwrite, true),
            (Path::new("/dev/null"), Writing::Remove, false),
        ] {
            assert_eq!(guard.permits(path, writing), is_permitted, "{writing:?} {path:?}");
        }
        assert_eq!(guard.created, BTreeSet::from([new]));
    }
}
