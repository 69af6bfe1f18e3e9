//! Describes a range of a git history.

mod changes;
mod compiler;
mod git;
mod make_compiler;
mod packs;
mod promisor;
mod remote;
mod untracked;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use changes::RangeChanges;
pub use compiler::candidates;
pub use git::Git;
pub use make_compiler::recipe;
use packs::{lines, pack, pack_submodules, packed, submodules_of};
use perfsect_model::{
    Side, Sides,
    finding::Warning,
    history::{CommitId, Commits, Content, Repository},
};
pub use untracked::untracked;

use crate::snapshot::Uploads;

/// LLVM gains about 40,000 commits a year.
const MAX_COMMITS: usize = 500_000;

const UNSHALLOW: &str = "this is a shallow clone; run `git fetch --unshallow --tags` in it";

/// Marks an error that is about these commits, and not about the options.
#[derive(Debug)]
pub struct UnreadableCommits;

impl std::fmt::Display for UnreadableCommits {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("cannot take these commits")
    }
}

/// Where a history comes from.
pub enum GitSource {
    /// The user's repository, from `--repo`.
    Local(PathBuf),
    /// The URL of `--remote`.
    Remote(String),
}

impl GitSource {
    /// A remote is fetched into a clone under `state`, with the submodules that `revisions` have.
    pub fn open(&self, revisions: &[&str], state: &Path) -> Result<Git> {
        match self {
            Self::Local(path) => Git::open(path, state)
                .with_context(|| format!("--repo {} is not a git repository", path.display())),
            Self::Remote(url) => {
                remote::fetch(url, revisions, state).context("cannot fetch --remote")
            }
        }
    }
}

/// Describes two commits as though one were the parent of the other. The good one is often the same
/// as last time, so it has a pack of its own, and the bad one's holds only what differs.
pub fn read_ends(
    git: &Git,
    revisions: Sides<&str>,
    content: Content,
    files: &mut Uploads,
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
    Ok(Commits {
        repository,
        ends,
        base,
        parents,
        likely: None,
        reverts: BTreeMap::new(),
        content,
        other_compiler: None,
    })
}

pub fn read(
    git: &Git,
    revisions: Sides<&str>,
    paths: &[String],
    content: Content,
    files: &mut Uploads,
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
    let max = format!("--max-count={}", MAX_COMMITS + 1);
    let family = |line: &str| {
        let mut commits = line.split(' ').map(str::to_owned);
        (commits.next().unwrap_or_default(), commits.collect())
    };
    let parents: BTreeMap<CommitId, Vec<CommitId>> =
        git.output(&["rev-list", "--parents", &max, &range], "")?.lines().map(family).collect();
    ensure!(
        parents.len() <= MAX_COMMITS,
        "over {MAX_COMMITS} commits lie between {good} and {bad}; choose nearer ends"
    );
    ensure!(
        !is_shallow || !parents.values().any(Vec::is_empty),
        "a branch between {good} and {bad} is cut off: {UNSHALLOW}"
    );
    if base != ends.good {
        files
            .warnings
            .push(Warning::NotAnAncestor(Sides { good: good.to_string(), bad: bad.to_string() }));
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
    let RangeChanges { mut submodules, reverts } = changes::read(git, &range)?;
    for (path, commits) in submodules_of(git, boundary)? {
        submodules.entry(path).or_default().extend(commits);
    }
    pack(git, &commits, submodules, &mut repository, files)?;
    files.blobs.extend(&repository.packs);
    Ok(Commits { repository, ends, base, parents, likely, reverts, content, other_compiler: None })
}

fn resolve(git: &Git, side: Side, revision: &str, is_shallow: bool) -> Result<CommitId> {
    let advice = if is_shallow { UNSHALLOW } else { "with --repo, give a branch, a tag or a hash" };
    git.commit(revision).with_context(|| {
        format!("--{side} {revision} is no commit of {}: {advice}", git.top.display())
    })
}
