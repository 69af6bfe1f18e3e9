//! Describes a range of a git history, and packs it for workers that have no clone.

mod changes;
mod git;
mod recipe;
mod remote;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use changes::Changes;
pub use git::Git;
use perfsect_model::{
    Digest, Side, Sides,
    history::{CommitId, Commits, Content, Repository},
};
pub use recipe::recipe;

use crate::{arguments, snapshot::Files};

/// LLVM gains about 40,000 commits a year.
const MOST_COMMITS: usize = 500_000;

const SUBMODULE_MODE: &str = "160000";
const UNSHALLOW: &str = "this is a shallow clone; run `git fetch --unshallow --tags` in it";

/// Marks an error that is about these commits, and not about the options.
#[derive(Debug)]
pub struct Unreadable;

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("cannot take these commits")
    }
}

/// The repository of `--repo`, or a fresh clone of `--remote` with the submodules of a revision.
pub fn open(options: &arguments::Commits, revision: &str, state: &Path) -> Result<Git> {
    match (&options.remote, &options.repo) {
        (Some(url), _) => remote::fetch(url, revision, state).context("cannot fetch --remote"),
        (None, Some(path)) => Git::open(path)
            .with_context(|| format!("--repo {} is not a git repository", path.display())),
        (None, None) => bail!("give --repo, a git repository, or --remote, the URL of one"),
    }
}

/// Two commits as though they were neighbours. The good one is often the same as last time, so it
/// has a pack of its own, and the bad one's holds only what differs.
pub fn read_ends(
    git: &Git,
    revisions: Sides<&str>,
    content: Content,
    files: &mut Files,
) -> Result<Commits> {
    let ends = Sides::from_fn(|side| resolve(git, side, revisions[side], false)).transpose()?;
    let objects = ends.as_ref().map(|commit| git.objects(&lines([commit]))).transpose()?;
    let known: HashSet<&str> = objects.good.lines().collect();
    let more = objects.bad.lines().filter(|line| !known.contains(line));
    let more: String = more.flat_map(|line| [line, "\n"]).collect();
    let mut repository = Repository::default();
    for objects in [&objects.good, &more] {
        repository.packs.push(packed(git, objects, files)?);
    }
    pack_submodules(git, submodules_of(git, [&ends.good, &ends.bad])?, &mut repository, files)?;
    files.blobs.extend(&repository.packs);
    let (base, parents) = (ends.good.clone(), [(ends.bad.clone(), vec![ends.good.clone()])].into());
    Ok(Commits { repository, ends, base, parents, likely: None, reverts: BTreeMap::new(), content })
}

pub fn read(
    git: &Git,
    revisions: Sides<&str>,
    paths: &[String],
    content: Content,
    files: &mut Files,
) -> Result<Commits> {
    let is_shallow = git.output(&["rev-parse", "--is-shallow-repository"], "")?.trim() == "true";
    let ends =
        Sides::from_fn(|side| resolve(git, side, revisions[side], is_shallow)).transpose()?;
    let Sides { good, bad } = revisions;
    ensure!(ends.differ(), "--good {good} and --bad {bad} are the same commit");
    let base = match git.output(&["merge-base", &ends.good, &ends.bad], "") {
        Ok(base) => base.trim().to_owned(),
        Err(_) if is_shallow => {
            bail!("the commits between {good} and {bad} are missing: {UNSHALLOW}")
        }
        Err(_) => bail!(
            "{good} and {bad} are unrelated: they have no ancestor in common; choose revisions of one history"
        ),
    };
    let range = format!("{}...{}", ends.good, ends.bad);
    let most = format!("--max-count={}", MOST_COMMITS + 1);
    let family = |line: &str| {
        let mut commits = line.split(' ').map(str::to_owned);
        (commits.next().unwrap_or_default(), commits.collect())
    };
    let parents: BTreeMap<CommitId, Vec<CommitId>> =
        git.output(&["rev-list", "--parents", &most, &range], "")?.lines().map(family).collect();
    ensure!(
        parents.len() <= MOST_COMMITS,
        "over {MOST_COMMITS} commits lie between {good} and {bad}; choose nearer ends"
    );
    ensure!(
        !is_shallow || !parents.values().any(Vec::is_empty),
        "a branch between {good} and {bad} is cut off: {UNSHALLOW}"
    );
    if base != ends.good {
        files.warnings.push(format!(
            "{bad} does not descend from {good}, so the search also goes back through the commits \
             that only {good} has."
        ));
    }
    let likely = match paths {
        [] => None,
        _ => {
            let words = ["rev-list", "--full-history", &range, "--"]
                .into_iter()
                .chain(paths.iter().map(String::as_str));
            let likely: BTreeSet<CommitId> =
                git.output(&words.collect::<Vec<_>>(), "")?.lines().map(str::to_owned).collect();
            ensure!(
                !likely.is_empty(),
                "no commit between {good} and {bad} touches --path {}; give it from the top of the repository",
                paths.join(" ")
            );
            Some(likely)
        }
    };
    let mut repository = Repository::default();
    let commits = parents.iter().flat_map(|(commit, parents)| parents.iter().chain([commit]));
    let commits: BTreeSet<CommitId> = commits.chain([&base]).cloned().collect();
    let boundary: Vec<&CommitId> =
        commits.iter().filter(|commit| !parents.contains_key(*commit)).collect();
    let Changes { mut submodules, reverts } = changes::read(git, &range)?;
    for (path, commits) in submodules_of(git, boundary)? {
        submodules.entry(path).or_default().extend(commits);
    }
    pack(git, &commits, submodules, &mut repository, files)?;
    files.blobs.extend(&repository.packs);
    Ok(Commits { repository, ends, base, parents, likely, reverts, content })
}

fn resolve(git: &Git, side: Side, revision: &str, is_shallow: bool) -> Result<CommitId> {
    let advice = if is_shallow { UNSHALLOW } else { "with --repo, give a branch, a tag or a hash" };
    git.commit(revision).with_context(|| {
        format!("--{side} {revision} is no commit of {}: {advice}", git.top.display())
    })
}

/// The commits that each submodule is at, by its path.
type Submodules = BTreeMap<PathBuf, BTreeSet<CommitId>>;

fn submodules_of<'c>(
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
fn pack(
    git: &Git,
    commits: &BTreeSet<CommitId>,
    submodules: Submodules,
    to: &mut Repository,
    files: &mut Files,
) -> Result<()> {
    to.packs.push(packed(git, &git.objects(&lines(commits))?, files)?);
    pack_submodules(git, submodules, to, files)
}

fn packed(git: &Git, objects: &str, files: &mut Files) -> Result<Digest> {
    let listed = Digest::of(objects.as_bytes());
    let known = files.packs.get(&listed).copied().filter(|pack| files.store.contains(*pack));
    let pack = known.map_or_else(|| git.pack(objects, &files.store), Ok)?;
    files.packs.insert(listed, pack);
    Ok(pack)
}

fn pack_submodules(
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

fn lines<'c>(commits: impl IntoIterator<Item = &'c CommitId>) -> String {
    commits.into_iter().map(|commit| format!("{commit}\n")).collect()
}
