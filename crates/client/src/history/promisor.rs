//! Partial clones. Git fetches what one lacks as soon as a command reads it, and would keep that in
//! the user's repository. So it gets an object directory in perfsect's state, with theirs behind it.

use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    os::unix::ffi::OsStrExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use perfsect_model::Digest;

use super::Git;

/// The remotes that have promised the objects which a clone lacks. None for a whole clone.
#[derive(Default)]
pub struct Promisors(BTreeSet<String>);

impl Promisors {
    pub fn of(git: &Git) -> Self {
        let keys = r"^(remote\..*\.(promisor|partialclonefilter)|extensions\.partialclone)$";
        // Git fails where no key matches.
        let listed = git.output(&["config", "-z", "--get-regexp", keys], "").unwrap_or_default();
        let remote = |entry: &str| {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            match key.strip_prefix("remote.").and_then(|rest| rest.rsplit_once('.')) {
                Some((remote, _)) => (value != "false").then(|| remote.to_owned()),
                None => Some(value.to_owned()),
            }
        };
        Self(listed.split_terminator('\0').filter_map(remote).collect())
    }

    /// Where fetched objects go instead of `theirs`. None for a whole clone.
    pub fn object_directory(&self, theirs: &Path, state: &Path) -> Result<Option<PathBuf>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let theirs = theirs.as_os_str().as_bytes();
        let name = format!("{}.objects", &Digest::of(theirs).to_string()[..16]);
        let ours = path::absolute(state.join("clones").join(name))?;
        ["info", "pack"].iter().try_for_each(|name| fs::create_dir_all(ours.join(name)))?;
        // Another perfsect may be reading it.
        let mut alternates = tempfile::NamedTempFile::new_in(&ours)?;
        alternates.write_all(&[theirs, b"\n"].concat())?;
        alternates.persist(ours.join("info/alternates"))?;
        Ok(Some(ours))
    }

    /// A fetch from a remote that has no filter on record would write one into the configuration.
    /// And a remote that is told of the commits in hand leaves out their files.
    pub fn settings(&self) -> impl Iterator<Item = String> {
        let filter = |remote| format!("remote.{remote}.partialclonefilter=blob:none");
        self.0.iter().map(filter).chain(["fetch.negotiationAlgorithm=noop".into()])
    }

    /// Gets all that the trees of these commits lack. Git would ask the remote once for each file.
    pub fn fetch_missing(&self, git: &Git, commits: &str) -> Result<()> {
        let mut fetched = Ok(());
        // A clone may lack trees too, and only those say which files there are.
        for remote in self.0.iter().flat_map(|remote| [remote; 2]) {
            let list = ["rev-list", "--objects", "--no-walk", "--missing=print", "--stdin"];
            let listed = git.output(&list, commits)?;
            let missing = listed.lines().filter_map(|line| line.strip_prefix('?'));
            let missing: String = missing.flat_map(|object| [object, "\n"]).collect();
            if missing.is_empty() {
                return Ok(());
            }
            let fetch = "fetch --quiet --no-tags --no-write-fetch-head --recurse-submodules=no \
                --filter=blob:none --stdin --";
            let words = Vec::from_iter(fetch.split_whitespace().chain([remote.as_str()]));
            fetched = git.output(&words, &missing).map(drop);
        }
        fetched.context(
            "this is a partial clone, and its remote does not give the files that it lacks",
        )
    }
}
