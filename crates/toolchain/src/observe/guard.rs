//! What a build may write outside its sandbox. That is only what loses nothing of the user's.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use perfsect_objects::LinkerFileKind;
use regex::Regex;

use crate::{products::kind, trace::Writing};

/// Anyone's scratch space.
const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// Where build tools keep what they have downloaded or worked out, from the home directory.
const CACHES: &str = ".cache .cargo .rustup .ccache .cmake .conan .conan2 .gradle .hunter .m2 .npm \
    .vcpkg .local/share/meson go/pkg";

/// Variables that name such a directory.
const CACHE_VARIABLES: &str = "XDG_CACHE_HOME CARGO_HOME RUSTUP_HOME CONAN_HOME GRADLE_USER_HOME \
    VCPKG_ROOT CCACHE_DIR SCCACHE_DIR CPM_SOURCE_CACHE GOCACHE GOMODCACHE PIP_CACHE_DIR UV_CACHE_DIR";

pub struct Guard {
    caches: Vec<PathBuf>,
    /// Where the build's command sends its output, as in `make > ~/log`.
    logs: Vec<PathBuf>,
    /// A temporary file that was made after this may be the other side's.
    began: Option<SystemTime>,
    /// What the build has made outside its sandbox, but for caches.
    pub created: BTreeSet<PathBuf>,
}

/// The directories that build tools keep for themselves, by this process's environment.
pub fn caches() -> Vec<PathBuf> {
    let given = CACHE_VARIABLES.split_whitespace().filter_map(env::var_os).map(PathBuf::from);
    let usual = CACHES.split_whitespace().map(|name| home().join(name));
    usual.chain(given).filter_map(real).filter(|cache| !home().starts_with(cache)).collect()
}

pub fn is_temporary(path: &Path) -> bool {
    TEMPORARY.iter().any(|top| path.starts_with(top))
}

fn home() -> PathBuf {
    env::var_os("HOME").map(PathBuf::from).unwrap_or_default()
}

fn real(path: PathBuf) -> Option<PathBuf> {
    path.is_absolute().then(|| path.canonicalize().unwrap_or(path))
}

impl Guard {
    /// For a build that has this process's environment, on a worker that `began` then.
    pub fn new(command: &str, began: Option<SystemTime>) -> Self {
        let redirection = Regex::new(r#"(?-u:>\|?|\btee )(?-u:\s*)["']?([^ \t\n"';|&<>()]+)"#);
        let redirection = redirection.expect("a valid pattern");
        let from_home = |word: &str| {
            let rest = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home));
            rest.map_or(word.into(), |rest| home().join(rest))
        };
        let logs =
            redirection.captures_iter(command).filter_map(|found| real(from_home(&found[1])));
        Self { caches: caches(), logs: logs.collect(), began, created: BTreeSet::new() }
    }

    pub fn has_created(&self, path: &Path) -> bool {
        !self.created.is_empty() && path.ancestors().any(|above| self.created.contains(above))
    }

    /// `path` has no symlinks, and lies outside the sandbox.
    pub fn permits(&mut self, path: &Path, writing: Writing) -> bool {
        if path.starts_with("/proc") || self.has_created(path) {
            return true;
        }
        if self.caches.iter().any(|c| path.starts_with(c) && !path.starts_with(c.join("bin"))) {
            // Some keep their build directory there.
            return matches!(writing, Writing::Create | Writing::Metadata)
                || !matches!(
                    kind(path),
                    Some(LinkerFileKind::Linked | LinkerFileKind::Relocatable)
                );
        }
        let is_log = writing == Writing::Append
            || writing == Writing::Overwrite && self.logs.iter().any(|log| log == path);
        let is_temporary = is_temporary(path);
        let Ok(file) = path.symlink_metadata() else {
            // A call that cannot succeed needs no refusal.
            if matches!(writing, Writing::Metadata | Writing::Remove) {
                return true;
            }
            self.created.extend((is_log || is_temporary).then(|| path.to_owned()));
            return is_log || is_temporary;
        };
        let is_new = file.created().ok().zip(self.began).is_some_and(|(made, began)| made > began);
        let is_scratch = TEMPORARY.iter().any(|top| path.parent() == Some(Path::new(top)));
        match writing {
            Writing::Create => true,
            // A terminal, a pipe or /dev/null.
            Writing::Append | Writing::Overwrite if is_device(&file) => true,
            _ if is_temporary && is_new => kind(path).is_none(),
            _ => file.is_file() && (is_log || is_scratch) && kind(path).is_none(),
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
        let mut guard = Guard::new(&format!("make N={notes:?} 2>{program:?} >{log:?}"), None);
        let cache = directory.path().join("cache");
        fs::create_dir(&cache).unwrap();
        fs::copy(&program, cache.join("program")).unwrap();
        guard.caches.push(cache.clone());
        for (path, writing, is_permitted) in [
            (&*notes, Writing::Overwrite, false),
            (&notes, Writing::Remove, false),
            (&notes, Writing::Metadata, false),
            (&notes, Writing::Append, true),
            (&log, Writing::Overwrite, true),
            (&log, Writing::Remove, false),
            (&cache.join("index"), Writing::Overwrite, true),
            (&cache.join("program"), Writing::Overwrite, false),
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
