//! Runs the user's own git. Only perfsect's own clones are ever written to.

use std::{
    env, fs,
    io::{self, Read, Write},
    mem,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    thread,
};

use anyhow::{Context, Result, bail};
use perfsect_model::{Digest, history::CommitId};
use perfsect_store::Store;

use super::promisor::Promisors;
use crate::environment::OF_A_REPOSITORY;

/// These change what a revision or a path means.
const MISLEADING: [&str; 4] =
    ["GIT_GLOB_PATHSPECS", "GIT_ICASE_PATHSPECS", "GIT_LITERAL_PATHSPECS", "GIT_NOGLOB_PATHSPECS"];

/// Where a push's objects lie while its `pre-receive` hook runs.
const QUARANTINE: &str = "GIT_QUARANTINE_PATH";

/// Without these, a command that only reads may start one that writes.
const NO_UPKEEP: [&str; 5] = [
    "core.fsmonitor=",
    "fetch.writeCommitGraph=false",
    "fetch.bundleURI=",
    "gc.auto=0",
    "maintenance.auto=false",
];

pub struct Git {
    /// The top of its checkout, or the repository itself if it is bare.
    pub top: PathBuf,
    /// perfsect's state directory.
    state: PathBuf,
    /// As `-c` takes them.
    settings: Vec<String>,
    variables: Vec<(&'static str, PathBuf)>,
    promisors: Promisors,
}

impl Git {
    /// The user's repository that holds a path.
    pub fn open(path: &Path, state: &Path) -> Result<Self> {
        let path =
            path.canonicalize().with_context(|| format!("cannot open {}", path.display()))?;
        let git = Self::own(path, state);
        let up = git.output(&["rev-parse", "--show-cdup"], "")?;
        git.inner(git.top.join(up.trim_end()).canonicalize()?)
    }

    /// A clone of perfsect's own, which need not exist yet.
    pub(super) fn own(top: PathBuf, state: &Path) -> Self {
        let (settings, variables, promisors) = Default::default();
        Self { top, state: state.to_owned(), settings, variables, promisors }
    }

    pub(super) fn with_settings(mut self, settings: impl IntoIterator<Item = String>) -> Self {
        self.settings.extend(settings);
        self
    }

    /// Another repository of the user's, such as a submodule, by its top.
    pub(super) fn inner(&self, top: PathBuf) -> Result<Self> {
        let mut git = Self::own(top, &self.state);
        git.settings.extend(NO_UPKEEP.map(str::to_owned));
        let objects = git.output(&["rev-parse", "--git-path", "objects"], "")?;
        let objects = git.top.join(objects.trim_end_matches('\n')).canonicalize()?;
        let pushed = env::var_os(QUARANTINE).and_then(|path| fs::canonicalize(path).ok());
        if let Some(pushed) = pushed.filter(|path| path.starts_with(&objects)) {
            // In quotes, a colon separates no two paths.
            git.variables.push(("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("{pushed:?}").into()));
        }
        git.promisors = Promisors::of(&git);
        if let Some(ours) = git.promisors.object_directory(&objects, &self.state)? {
            git.variables.push(("GIT_OBJECT_DIRECTORY", ours));
            git.settings.extend(git.promisors.settings());
        }
        Ok(git)
    }

    pub fn output(&self, words: &[&str], input: &str) -> Result<String> {
        let output = self.run(words, input, || Ok(Vec::new()))?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// These commits and all in their trees, without their ancestors: a line each, with a path.
    pub fn objects(&self, commits: &str) -> Result<String> {
        self.promisors.fetch_missing(self, commits)?;
        self.output(&["rev-list", "--objects", "--no-walk", "--stdin"], commits)
    }

    pub fn pack(&self, objects: &str, store: &Store) -> Result<Digest> {
        // One thread gives the same pack each time, which then travels and is stored only once.
        let words = ["pack-objects", "--quiet", "--threads=1", "--delta-base-offset", "--stdout"];
        Ok(self.run(&words, objects, || store.writer())?.finish()?)
    }

    /// The commit that a branch, a tag of either kind or any other revision stands for.
    pub fn commit(&self, revision: &str) -> Option<CommitId> {
        let words =
            ["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")];
        Some(self.output(&words, "").ok()?.trim().to_owned())
    }

    /// A signal must not turn into an answer such as "no such commit", which a watch would keep for
    /// good. So Ctrl-C does not reach a git that only reads, and one that is killed runs once more.
    fn run<W: Write>(
        &self,
        words: &[&str],
        input: &str,
        open: impl Fn() -> io::Result<W>,
    ) -> Result<W> {
        let mut may_repeat = !fetches(words);
        loop {
            let mut output = open()?;
            match self.stream(words, input.as_bytes(), &mut output)? {
                (status, _) if status.success() => return Ok(output),
                (status, _) if status.code().is_none() && mem::take(&mut may_repeat) => {}
                (status, complaint) if complaint.is_empty() => {
                    bail!("git {} ended with {status}", words[0])
                }
                (_, complaint) => bail!("git {} says: {complaint}", words[0]),
            }
        }
    }

    /// Returns how git ended, and what it said.
    fn stream(
        &self,
        words: &[&str],
        input: &[u8],
        output: &mut impl Write,
    ) -> Result<(ExitStatus, String)> {
        let mut git = Command::new("git");
        git.args(["--no-optional-locks", "--no-replace-objects"])
            .args(self.settings.iter().flat_map(|setting| ["-c", setting]))
            .args(words)
            .current_dir(&self.top);
        for name in OF_A_REPOSITORY.split_whitespace().chain(MISLEADING) {
            git.env_remove(name);
        }
        git.envs(self.variables.iter().cloned());
        // Nobody may be there to answer.
        git.env("GIT_TERMINAL_PROMPT", "0");
        if !fetches(words) {
            git.process_group(0);
        }
        let spawned =
            git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut git = spawned.context("cannot run git; install it")?;
        let pipes = git.stdin.take().zip(git.stdout.take()).zip(git.stderr.take());
        let ((mut stdin, mut stdout), mut stderr) = pipes.expect("they were piped");
        let mut complaint = Vec::new();
        thread::scope(|scope| {
            // If git stops reading early, its status and its complaint say why.
            scope.spawn(move || stdin.write_all(input));
            scope.spawn(|| stderr.read_to_end(&mut complaint));
            io::copy(&mut stdout, output).inspect_err(|_| _ = git.kill())
        })?;
        Ok((git.wait()?, String::from_utf8_lossy(&complaint).trim().to_owned()))
    }
}

/// Whether a command talks to a remote. If so it may need the terminal, to ask for a password.
fn fetches(words: &[&str]) -> bool {
    ["fetch", "ls-remote", "submodule"].contains(&words[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_that_is_killed_runs_once_more() {
        let directory = tempfile::tempdir().unwrap();
        let git = Git::own(directory.path().into(), directory.path());
        let run = |script: &str| git.output(&["-c", &format!("alias.x=!{script}"), "x"], "");
        let once = "echo line; test -e killed || { touch killed; kill -KILL $PPID; }";
        assert_eq!(run(once).unwrap(), "line\n");
        assert!(run("kill -KILL $PPID").unwrap_err().to_string().contains("SIGKILL"));
    }
}
