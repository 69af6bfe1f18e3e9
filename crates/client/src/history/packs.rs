//! Packs commits and their submodules for workers that have no clone.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use perfsect_model::{
    Digest,
    finding::Warning,
    history::{CommitId, Repository},
};

use super::Git;
use crate::snapshot::Uploads;

pub const SUBMODULE_MODE: &str = "160000";

/// The commits that each submodule is at, by its path.
pub type Submodules = BTreeMap<PathBuf, BTreeSet<CommitId>>;

pub fn submodules_of<'c>(
    git: &Git,
    commits: impl IntoIterator<Item = &'c CommitId>,
) -> Result<Submodules> {
    let mut submodules = Submodules::new();
    for commit in commits {
        // A clone that was added with `git add` is one too, though no .gitmodules lists it.
        for entry in git.output(&["ls-tree", "-r", "-d", "-z", commit], "")?.split('\0') {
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
    files: &mut Uploads,
) -> Result<()> {
    to.packs.push(packed(git, &git.objects(&lines(commits))?, files)?);
    pack_submodules(git, submodules, to, files)
}

pub fn packed(git: &Git, objects: &str, files: &mut Uploads) -> Result<Digest> {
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
    files: &mut Uploads,
) -> Result<()> {
    for (path, commits) in submodules {
        let shown = path.display();
        // One that the current branch lacks may still be in the repository's own directory.
        let kept = git.output(&["rev-parse", "--git-path", "modules"], "")?;
        let kept = git.top.join(kept.trim_end());
        let places = [git.top.join(&path).join(".git"), kept.join(&path).join("HEAD")];
        let at_its_path = places.iter().find(|place| place.exists()).and_then(|p| p.parent());
        let inner = at_its_path.map(|place| git.inner(place.to_owned())).transpose()?;
        let Some(inner) = inner.or_else(|| holder(git, &kept, commits.first()?)) else {
            files.warnings.push(Warning::SubmoduleNotFetched(shown.to_string()));
            continue;
        };
        let packed = submodules_of(&inner, &commits)
            .and_then(|nested| pack(&inner, &commits, nested, to, files));
        packed.with_context(|| {
            format!("the submodule {shown} lacks a commit; run `git fetch` in it")
        })?;
    }
    Ok(())
}

/// The repository under `modules` that has a commit. Git keeps a submodule there by its name, which
/// is not its path once it has moved.
fn holder(git: &Git, modules: &Path, commit: &str) -> Option<Git> {
    if modules.join("HEAD").is_file() {
        return git.inner(modules.to_owned()).ok().filter(|inner| inner.commit(commit).is_some());
    }
    fs::read_dir(modules).ok()?.flatten().find_map(|entry| holder(git, &entry.path(), commit))
}

pub fn lines<'c>(commits: impl IntoIterator<Item = &'c CommitId>) -> String {
    commits.into_iter().map(|commit| format!("{commit}\n")).collect()
}
