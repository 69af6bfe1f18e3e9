//! What `perfsect watch` has seen of a branch. Its JSON form is a public interface.

use std::{collections::BTreeMap, time::SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    finding::{Effect, Estimate, Verdict},
    history::CommitId,
    spec::Metric,
};

/// A track is read with no more than its latest points. The farm keeps them all.
pub const MAX_POINTS: usize = 2000;

/// For a receiver that stays away, only the latest are kept.
const MAX_NOTICES: usize = 100;

/// The result of `perfsect watch`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Watch {
    pub schema: u32,
    pub tracks: Vec<Track>,
}

/// One benchmark over the commits of a branch.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Track {
    pub watch: String,
    pub benchmark: String,
    /// How often it has been stored. Only the latest revision can be stored again.
    pub revision: u64,
    pub metric: Metric,
    pub higher_is_better: bool,
    pub anchor: Anchor,
    /// How many suspicions have been put to the proof. Each gets less of the allowed error.
    pub proofs: u32,
    pub shifts: Vec<Shift>,
    pub gaps: Vec<Gap>,
    /// What some receiver has yet to be told, oldest first.
    pub notices: Vec<Notice>,
    /// Commits whose slowdown the user accepts.
    pub accepted: Vec<CommitId>,
    /// Oldest first.
    pub points: Vec<Point>,
}

/// What new commits are measured against. It moves only when a difference is proven, so that small
/// ones add up.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Anchor {
    pub commit: CommitId,
    /// The logarithm of its ratio to the track's first commit.
    pub level: f64,
    /// The number of the first point that was measured against it.
    pub since: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    /// From 0, for the track's first commit.
    pub number: u64,
    pub commit: CommitId,
    pub subject: String,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reading {
    /// From a few pairs. Like the next two, it is relative to the track's first commit.
    #[serde(rename = "glanced")]
    QuickCheck(Estimate),
    /// From as many pairs as a verdict took.
    Examined(Estimate),
    /// It looked different, and that was neither proven nor dismissed.
    Unsettled(Estimate),
    /// Why it could not be measured.
    Broken(String),
}

/// A proven difference between the anchor and a later commit.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shift {
    pub good: CommitId,
    pub bad: CommitId,
    /// The number of the point at `bad`.
    pub point: u64,
    pub effect: Effect,
    /// What the points suggest. Only an investigation names a culprit.
    pub shape: Shape,
    pub standing: Standing,
    pub found: SystemTime,
    /// Its own, or the one that had already found its culprit in another benchmark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub investigation: Option<Investigated>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// All at once, at or shortly before this commit.
    Step(CommitId),
    /// Little by little, from about this commit on.
    Creep(CommitId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// A slowdown that has yet to be investigated.
    New,
    Open,
    Accepted,
    /// A later improvement has won it back.
    Recovered,
    Improvement,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Investigated {
    pub id: String,
    /// None if it failed.
    pub verdict: Option<Verdict>,
    /// The single commits that it proved.
    pub culprits: Vec<CommitId>,
    /// What it found out about each of them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<CommitId, CulpritCommit>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CulpritCommit {
    pub subject: String,
    /// The benchmark that was searched. Another that the commit slows may suffer elsewhere.
    pub benchmark: String,
    /// The function with the largest share in that benchmark.
    pub function: Option<String>,
}

/// Two commits that could not be compared, where the track had to go on from the later one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub before: CommitId,
    /// Accepting this commit closes the gap.
    pub after: CommitId,
    pub why: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    pub about: Topic,
    /// Hashes of the receivers that have it.
    pub told: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    /// By its id.
    Investigation(String),
    Gap(Gap),
    /// A slowdown could not be investigated, and this says why.
    Failure(String),
}

impl Track {
    pub fn new(
        watch: String,
        benchmark: String,
        metric: Metric,
        first: (CommitId, String),
    ) -> Self {
        let (commit, subject) = first;
        let reading = Reading::Examined(Estimate { value: 0.0, error: 0.0 });
        Self {
            watch,
            benchmark,
            revision: 0,
            metric,
            higher_is_better: false,
            anchor: Anchor { commit: commit.clone(), level: 0.0, since: 1 },
            proofs: 0,
            shifts: Vec::new(),
            gaps: Vec::new(),
            notices: Vec::new(),
            accepted: Vec::new(),
            points: vec![Point { number: 0, commit, subject, reading }],
        }
    }

    pub fn announce(&mut self, about: Topic) {
        self.notices.push(Notice { about, told: Vec::new() });
        self.notices.drain(..self.notices.len().saturating_sub(MAX_NOTICES));
    }

    pub fn open_gaps(&self) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(|gap| !self.accepted.contains(&gap.after))
    }

    /// Whether it may hold a slowdown that it does not show.
    pub fn is_in_doubt(&self) -> bool {
        let latest = self.points.last().map(|point| &point.reading);
        matches!(latest, Some(Reading::Broken(_) | Reading::Unsettled(_)))
            || self.open_gaps().next().is_some()
    }

    /// The slowdowns that nobody has accepted or fixed.
    pub fn open_shifts(&self) -> impl Iterator<Item = &Shift> {
        self.shifts.iter().filter(|shift| shift.is_open())
    }
}

impl Shift {
    pub fn is_open(&self) -> bool {
        matches!(self.standing, Standing::New | Standing::Open)
    }

    pub fn culprits(&self) -> &[CommitId] {
        self.investigation.as_ref().map_or(&[], |investigated| &investigated.culprits)
    }
}

impl Reading {
    pub fn estimate(&self) -> Option<Estimate> {
        match self {
            Self::QuickCheck(estimate) | Self::Examined(estimate) | Self::Unsettled(estimate) => {
                Some(*estimate)
            }
            Self::Broken(_) => None,
        }
    }
}

/// Watches, benchmarks and recipes have names that need no escaping in a path or a URL.
pub fn check_name(name: &str) -> Result<(), &'static str> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    match is_plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.len() <= 100 {
        true => Ok(()),
        false => Err("expected a letter or a digit, and up to 99 more of those, `.`, `_` or `-`"),
    }
}
