//! perfsect's own clone of `--remote`, which it keeps in its state directory.

use std::{
    fs::{self, File},
    path::{self, Path},
};

use anyhow::Result;
use perfsect_model::Digest;

use super::Git;

/// Where the commit of the remote's HEAD is fetched to.
const REMOTE_HEAD: &str = "refs/remotes/origin/HEAD";

/// Its branches, tags and HEAD are the remote's own. It has a checkout only if one of `revisions`
/// has submodules to fetch.
pub fn fetch(url: &str, revisions: &[&str], state: &Path) -> Result<Git> {
    let url = match Path::new(url).exists() {
        true => path::absolute(url)?.display().to_string(),
        false => url.to_owned(),
    };
    let (url, login) = without_login(&url);
    let top = state.join("clones").join(&Digest::of(url.as_bytes()).to_string()[..16]);
    fs::create_dir_all(&top)?;
    let lock = File::create(top.with_extension("lock"))?;
    lock.lock()?;
    let git = Git::own(top, state).with_settings(login);
    let run = |words: &[&str]| git.output(words, "").map(drop);
    let known = git.top.join(".git").exists().then(|| format_of(&git).ok()).flatten();
    init(&git, &url, known.as_deref().unwrap_or("sha1"))?;
    let offered =
        git.output(&["ls-remote", "origin", "HEAD", "refs/heads/*", "refs/tags/*"], "")?;
    // A clone must hash as its remote does, and cannot change that.
    if let Some((hash, _)) = offered.split_once('\t') {
        let format = if hash.len() == 64 { "sha256" } else { "sha1" };
        if format_of(&git)? != format {
            fs::remove_dir_all(git.top.join(".git"))?;
            init(&git, &url, format)?;
        }
    }
    let has_head = offered.lines().any(|line| line.ends_with("\tHEAD"));
    let head = format!("+HEAD:{REMOTE_HEAD}");
    let mut words = vec!["fetch", "--quiet", "--prune", "--update-head-ok"];
    words.extend(["--no-recurse-submodules", "origin"]);
    words.extend(["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]);
    words.extend(has_head.then_some(&*head));
    run(&words)?;
    match has_head {
        true => run(&["update-ref", "--no-deref", "HEAD", REMOTE_HEAD])?,
        false => run(&["symbolic-ref", "HEAD", "refs/heads/the-remote-has-no-HEAD"])?,
    }
    for commit in revisions.iter().filter_map(|revision| git.commit(revision)) {
        if !git.output(&["ls-tree", &commit, ".gitmodules"], "")?.is_empty() {
            // Unlike `git checkout`, this leaves HEAD alone.
            run(&["read-tree", "--reset", "-u", &commit])?;
            run(&["submodule", "--quiet", "sync", "--recursive"])?;
            run(&["submodule", "--quiet", "update", "--init", "--recursive", "--force"])?;
            // What an earlier commit left would be taken for the user's untracked files.
            run(&["clean", "--quiet", "-ffdx"])?;
            run(&["submodule", "--quiet", "foreach", "--recursive", "git clean --quiet -ffdx"])?;
        }
    }
    Ok(git)
}

/// The URL to store, and a setting that gives git the password or the token in it for this run only.
/// It also serves the submodules on that host.
fn without_login(url: &str) -> (String, Option<String>) {
    let split = || {
        let (scheme, rest) = url.split_once("://")?;
        let (server, path) = rest.split_once('/')?;
        let (login, host) = server.rsplit_once('@')?;
        // `-c` ends a setting's name at the first equals sign.
        let login = login.replace('=', "%3D");
        let setting = format!("url.{scheme}://{login}@{host}/.insteadOf={scheme}://{host}/");
        let may_be_secret = scheme.starts_with("http") || login.contains(':');
        may_be_secret.then(|| (format!("{scheme}://{host}/{path}"), Some(setting)))
    };
    split().unwrap_or((url.to_owned(), None))
}

fn format_of(git: &Git) -> Result<String> {
    Ok(git.output(&["rev-parse", "--show-object-format"], "")?.trim().to_owned())
}

fn init(git: &Git, url: &str, format: &str) -> Result<()> {
    let run = |words: &[&str]| git.output(words, "").map(drop);
    run(&["init", "--quiet", "--object-format", format])?;
    let set = |key, value| run(&["config", "--", key, value]);
    set("remote.origin.url", url)?;
    // A connection that stalls would hold the lock for ever.
    set("http.lowSpeedLimit", "1")?;
    set("http.lowSpeedTime", "300")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_gets_the_password_in_a_url_and_the_clone_does_not() {
        let state = tempfile::tempdir().unwrap();
        let (url, login) = without_login("https://me:hunter=2@git.example/a/b.git");
        let git = Git::own(state.path().into(), state.path()).with_settings(login);
        init(&git, &url, "sha1").unwrap();
        let used = git.output(&["remote", "get-url", "origin"], "").unwrap();
        assert_eq!(used, "https://me:hunter%3D2@git.example/a/b.git\n");
        assert!(!fs::read_to_string(state.path().join(".git/config")).unwrap().contains("hunter"));
        assert_eq!(
            without_login("ssh://git@git.example/a"),
            ("ssh://git@git.example/a".into(), None)
        );
    }
}
