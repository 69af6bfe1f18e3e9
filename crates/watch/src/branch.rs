//! What a watch asks of git.

use anyhow::{Context, Result};
use perfsect_client::history::Git;
use perfsect_model::{Sides, history::CommitId};

const LONGEST_SUBJECT: usize = 200;

/// A commit with its subject.
pub type TitledCommit = (CommitId, String);

pub struct Branch {
    pub git: Git,
    tip: CommitId,
}

impl Branch {
    pub fn new(git: Git, name: &str) -> Result<Self> {
        let tip = git.commit(name);
        Ok(Self {
            tip: tip.with_context(|| format!("the repository has no `{name}`; give --branch"))?,
            git,
        })
    }

    pub fn resolve(&self, option: &str, revision: &str) -> Result<CommitId> {
        let commit = self.git.commit(revision);
        commit.with_context(|| format!("{option} {revision} is no commit of the repository"))
    }

    /// Where to start for lack of anything better. It leaves one commit to measure, which shows at
    /// once whether the options work.
    pub fn latest_start(&self) -> CommitId {
        self.git.commit(&format!("{}^", self.tip)).unwrap_or_else(|| self.tip.clone())
    }

    pub fn titled(&self, commit: CommitId) -> Result<TitledCommit> {
        Ok(self.list(&["--no-walk", &commit, "--"])?.pop().unwrap_or((commit, String::new())))
    }

    /// Up to `max` evenly spaced commits after `last` that touch `paths`, always with the latest.
    pub fn new_commits(
        &self,
        last: &str,
        paths: &[String],
        max: usize,
    ) -> Result<Vec<TitledCommit>> {
        let range = format!("{last}..{}", self.tip);
        let words = ["--first-parent", "--reverse", &range, "--"];
        let all = self
            .list(&words.into_iter().chain(paths.iter().map(String::as_str)).collect::<Vec<_>>())?;
        let count = max.min(all.len());
        Ok((1..=count).map(|nth| all[nth * all.len() / count - 1].clone()).collect())
    }

    /// As [`FarmSite::within`](perfsect_search::watch::Site::within). It is empty if an end is gone.
    pub fn within(
        &self,
        commits: &[&str],
        Sides { good, bad }: Sides<&str>,
    ) -> Vec<Sides<CommitId>> {
        let words =
            ["rev-list", "--topo-order", "--reverse", "--parents", &format!("{good}..{bad}")];
        let step = |line: &str| {
            let mut family = line.split(' ');
            let (bad, good) =
                (family.next().filter(|commit| commits.contains(commit))?, family.next()?);
            Some(Sides { good, bad }.map(str::to_owned))
        };
        self.git.output(&words, "").unwrap_or_default().lines().filter_map(step).collect()
    }

    fn list(&self, words: &[&str]) -> Result<Vec<TitledCommit>> {
        let listed = self.git.output(&[&["rev-list", "--format=oneline"], words].concat(), "")?;
        let titled = |line: &str| {
            let (commit, subject) = line.split_once(' ').unwrap_or((line, ""));
            (commit.to_owned(), subject.chars().take(LONGEST_SUBJECT).collect())
        };
        Ok(listed.lines().map(titled).collect())
    }
}
