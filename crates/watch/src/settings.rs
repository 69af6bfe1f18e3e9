//! What a watch is told to do.

use std::path::{Path, PathBuf};

use anyhow::Result;
use perfsect_client::{delivery::Delivery, history::GitSource, snapshot::Uploads};
use perfsect_model::{
    Sides,
    spec::{ComparisonLength, Metric, Spec},
};

pub struct WatchSettings {
    /// What the farm knows this watch by.
    pub name: String,
    pub source: GitSource,
    pub branch: String,
    /// Only commits that touch these paths are measured, if there are any.
    pub paths: Vec<String>,
    /// The revision at which a new track starts.
    pub since: Option<String>,
    /// The same from a push. Its commit may be gone by now, which is no error.
    pub pushed_from: Option<String>,
    /// Revisions whose slowdowns to accept. A round that has any measures nothing.
    pub accept: Vec<String>,
    /// Of more new commits than this, evenly spaced ones are measured.
    pub max_commits: usize,
    /// How many layouts the quick check of a commit takes.
    pub quick_check_layouts: usize,
    /// Each investigation's result goes to a folder in this one.
    pub out: Option<PathBuf>,
    pub delivery: Delivery,
    pub benchmarks: Vec<WatchedBenchmark>,
}

pub struct WatchedBenchmark {
    pub name: String,
    pub metric: Metric,
    pub higher_is_better: bool,
    pub min_effect: f64,
    pub confidence: f64,
    /// Makes the spec that bisects this benchmark between two commits.
    pub spec: Box<MakeSpec>,
}

type MakeSpec = dyn Fn(CommitPair, &mut Uploads) -> Result<Spec>;

#[derive(Clone, Copy)]
pub struct CommitPair<'a> {
    /// The top of a repository that has both.
    pub repository: &'a Path,
    pub commits: Sides<&'a str>,
    /// Only compare them, with this confidence and a new seed, and search for no culprit.
    pub compare_only: Option<(ComparisonLength, f64)>,
}
