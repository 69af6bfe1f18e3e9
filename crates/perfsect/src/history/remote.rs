//! perfsect's own clone of `--remote`, which it keeps in its state directory.

use std::{
    fs::{self, File},
    path::{self, Path},
};

use anyhow::Result;
use perfsect_model::Digest;

use super::Git;

/// Its branches are the remote's own. It has a checkout only if `revision` has submodules to fetch.
pub fn fetch(url: &str, revision: &str, state: &Path) -> Result<Git> {
    let url = match Path::new(url).exists() {
        true => path::absolute(url)?.display().to_string(),
        false => url.to_owned(),
    };
    // A URL may hold a password, and this path appears in messages.
    let top = state.join("clones").join(&Digest::of(url.as_bytes()).to_string()[..16]);
    fs::create_dir_all(&top)?;
    let lock = File::create(top.with_extension("lock"))?;
    lock.lock()?;
    let git = Git { top };
    let run = |words: &[&str]| git.output(words, "").map(drop);
    run(&["init", "--quiet"])?;
    run(&["config", "--", "remote.origin.url", &url])?;
    // A connection that stalls would hold the lock for ever.
    run(&["config", "http.lowSpeedLimit", "1"])?;
    run(&["config", "http.lowSpeedTime", "300"])?;
    let options = ["fetch", "--quiet", "--prune", "--update-head-ok", "--no-recurse-submodules"];
    run(&[&options[..], &["origin", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]]
        .concat())?;
    if let Some(commit) = git.commit(revision)
        && !git.output(&["ls-tree", &commit, ".gitmodules"], "")?.is_empty()
    {
        run(&["checkout", "--quiet", "--force", "--detach", &commit])?;
        run(&["submodule", "--quiet", "sync", "--recursive"])?;
        run(&["submodule", "--quiet", "update", "--init", "--recursive", "--force"])?;
    }
    Ok(git)
}
