//! The files of a checkout that no commit holds, and that stand beside every commit.

use std::{collections::HashSet, path::PathBuf};

use super::{Git, packs::SUBMODULE_MODE};

/// Which files of a repository its commits bring to a worker.
#[derive(Clone, Copy, PartialEq)]
enum Packed {
    Tracked,
    /// It is a clone that lies in the checkout without being a submodule.
    Nothing,
}

/// All that git neither tracks nor ignores, with the directories above them.
pub fn untracked(git: &Git) -> HashSet<PathBuf> {
    let mut found = HashSet::new();
    add(git, Packed::Tracked, &mut found);
    found
}

fn add(git: &Git, packed: Packed, found: &mut HashSet<PathBuf>) {
    // A bare repository has no such files.
    let list = |words: &[&str]| git.output(words, "").unwrap_or_default();
    // Git lists a repository within as one entry, and leaves its files to that.
    let mut keep = |path: &str, is_wanted: bool, within: Option<Packed>| {
        let path = git.top.join(path.trim_end_matches('/'));
        if is_wanted {
            found.extend(path.ancestors().map(PathBuf::from));
        }
        if let Some(packed) = within.filter(|_| path.join(".git").exists())
            && let Ok(inner) = git.inner(path)
        {
            add(&inner, packed, found);
        }
    };
    for path in list(&["ls-files", "-z", "--others", "--exclude-standard"]).split_terminator('\0') {
        keep(path, true, path.ends_with('/').then_some(Packed::Nothing));
    }
    for entry in list(&["ls-files", "-z", "--stage"]).split_terminator('\0') {
        let (_, path) = entry.split_once('\t').unwrap_or_default();
        keep(path, packed == Packed::Nothing, entry.starts_with(SUBMODULE_MODE).then_some(packed));
    }
}
