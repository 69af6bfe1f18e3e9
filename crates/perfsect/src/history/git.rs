//! Runs the user's own git. Only perfsect's own clones are ever written to.

use std::{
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

pub struct Git {
    /// The top of its checkout, or the repository itself if it is bare.
    pub top: PathBuf,
}

impl Git {
    pub fn open(path: &Path) -> Result<Self> {
        let top = path.canonicalize().with_context(|| format!("cannot open {}", path.display()))?;
        let git = Self { top };
        let up = git.output(&["rev-parse", "--show-cdup"], "")?;
        Ok(Self { top: git.top.join(up.trim_end()).canonicalize()? })
    }

    pub fn output(&self, words: &[&str], input: &str) -> Result<String> {
        let output = self.run(words, input, || Ok(Vec::new()))?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// These commits and all in their trees, without their ancestors: a line each, with a path.
    pub fn objects(&self, commits: &str) -> Result<String> {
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
            .args(words)
            .current_dir(&self.top);
        // Inside a hook or `git bisect run`, these would point at some other repository.
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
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

/// Then it may need the terminal, to ask for a password.
fn fetches(words: &[&str]) -> bool {
    ["fetch", "submodule"].contains(&words[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_that_is_killed_runs_once_more() {
        let directory = tempfile::tempdir().unwrap();
        let git = Git { top: directory.path().into() };
        let run = |script: &str| git.output(&["-c", &format!("alias.x=!{script}"), "x"], "");
        let once = "echo line; test -e killed || { touch killed; kill -KILL $PPID; }";
        assert_eq!(run(once).unwrap(), "line\n");
        assert!(run("kill -KILL $PPID").unwrap_err().to_string().contains("SIGKILL"));
    }
}
