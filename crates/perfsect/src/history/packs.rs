//! Packs commits and their submodules for workers that have no clone.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Context, Result};
use perfsect_model::{
    Digest,
    history::{CommitId, Repository},
};

use super::Git;
use crate::snapshot::Files;

pub const SUBMODULE_MODE: &str = "160000";

/// The commits that each submodule is at, by its path.
pub type Submodules = BTreeMap<PathBuf, BTreeSet<CommitId>>;

pub fn submodules_of<'c>(
    git: &Git,
    commits: impl IntoIterator<Item = &'c CommitId>,
) -> Result<Submodules> {
    let mut submodules = Submodules::new();
    for commit in commits {
        // Without this file git could not have fetched one, and listing a large tree takes a while.
        if git.output(&["ls-tree", commit, ".gitmodules"], "")?.is_empty() {
            continue;
        }
        for entry in git.output(&["ls-tree", "-r", "-z", commit], "")?.split('\0') {
            let link =
                entry.strip_prefix(SUBMODULE_MODE).and_then(|rest| rest.strip_prefix(" commit "));
            if let Some((commit, path)) = link.and_then(|link| link.split_once('\t')) {
                submodules.entry(path.into()).or_default().insert(commit.to_owned());
            }
        }
    }
    Ok(submodules)
}

/// Packs some commits, and what they need of their submodules.
pub fn pack(
    git: &Git,
    commits: &BTreeSet<CommitId>,
    submodules: Submodules,
    to: &mut Repository,
    files: &mut Files,
) -> Result<()> {
    to.packs.push(packed(git, &git.objects(&lines(commits))?, files)?);
    pack_submodules(git, submodules, to, files)
}

pub fn packed(git: &Git, objects: &str, files: &mut Files) -> Result<Digest> {
    let listed = Digest::of(objects.as_bytes());
    let known = files.packs.get(&listed).copied().filter(|pack| files.store.contains(*pack));
    let pack = known.map_or_else(|| git.pack(objects, &files.store), Ok)?;
    files.packs.insert(listed, pack);
    Ok(pack)
}

pub fn pack_submodules(
    git: &Git,
    submodules: Submodules,
    to: &mut Repository,
    files: &mut Files,
) -> Result<()> {
    for (path, commits) in submodules {
        let shown = path.display();
        // One that the current branch lacks may still be in the repository's own directory.
        let kept = git.output(&["rev-parse", "--git-path", &format!("modules/{shown}")], "")?;
        let places = [git.top.join(&path).join(".git"), git.top.join(kept.trim_end()).join("HEAD")];
        let Some(place) =
            places.iter().find(|place| place.exists()).and_then(|place| place.parent())
        else {
            files.warnings.push(format!(
                "The submodule {shown} was never fetched, so it stays empty. If the build needs it, \
                 run `git submodule update --init --recursive`."
            ));
            continue;
        };
        let inner = Git { top: place.to_owned() };
        let packed = submodules_of(&inner, &commits)
            .and_then(|nested| pack(&inner, &commits, nested, to, files));
        packed.with_context(|| {
            format!("the submodule {shown} lacks a commit; run `git fetch` in it")
        })?;
    }
    Ok(())
}

pub fn lines<'c>(commits: impl IntoIterator<Item = &'c CommitId>) -> String {
    commits.into_iter().map(|commit| format!("{commit}\n")).collect()
}
