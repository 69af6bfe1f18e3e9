//! What a level has proven, in terms that outlast a release: commits by hash, objects by source,
//! flags as spelt and functions by symbol.
//!
//! A later release cannot follow a journal's tasks, but it can skip the searches that these record.
//! It builds and compares the ends again, and takes a checkpoint only if it meets the same changes
//! with the same slowdown, and makes the very objects that the culprits were proven with.
//!
//! These types are stored. Add fields with a default, and never rename or remove one.

use std::collections::BTreeMap;

use perfsect_model::{Digest, Side, finding::Culprit, pass::Skip};
use perfsect_search::{Bond, Interval, Rest};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// A hash of what was searched.
    pub(crate) about: Digest,
    /// The slowdown that the search set out to explain.
    pub(crate) whole: Bounds,
    /// How many claims had had their part of `--confidence` by then.
    pub(crate) claims: u32,
    pub(crate) proven: Proven,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Proven {
    /// Of flags, objects or functions.
    Subsets(ProvenCulprits<ProvenSubset>),
    #[serde(rename = "steps")]
    Regressions {
        lasting: ProvenCulprits<ProvenRegression>,
        undone: Vec<ProvenRegression>,
    },
    Passes(Box<Passes>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProvenCulprits<T> {
    pub(crate) culprits: Vec<T>,
    pub(crate) unexplained: f64,
    #[serde(with = "StoredRest")]
    pub(crate) rest: Rest,
}

/// Changes that were proven together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProvenSubset {
    pub(crate) names: Vec<String>,
    /// A hash of the objects in the variants with only these, and with all but these.
    pub(crate) variants: Digest,
    #[serde(with = "StoredBond")]
    pub(crate) bond: Bond,
    pub(crate) added: Bounds,
    pub(crate) removed: Bounds,
    pub(crate) share: f64,
    pub(crate) layout_range: Option<(f64, f64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProvenRegression {
    /// The fast state and the slow one.
    pub(crate) states: [String; 2],
    pub(crate) effect: Bounds,
    pub(crate) share: f64,
    pub(crate) layout_range: Option<(f64, f64)>,
}

/// What lies below one function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Passes {
    /// The function's, of which the culprits' shares are parts.
    pub share: f64,
    pub culprits: Vec<Culprit>,
    /// The evidence that shows what they change.
    pub files: BTreeMap<String, Digest>,
    /// What the search for a transformation starts from, until that has ended.
    pub pending: Option<ProvenSkips>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProvenSkips {
    pub side: Side,
    pub skips: Vec<Skip>,
    /// The object that it was proven with.
    pub object: Digest,
    pub movement: f64,
    pub part: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Bond", rename_all = "kebab-case")]
enum StoredBond {
    Alone,
    SlowOnlyTogether,
    Redundant,
    Inseparable,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Rest", rename_all = "kebab-case")]
enum StoredRest {
    Negligible,
    Spread,
    Unbuildable,
    Unfinished,
}

/// An [`Interval`] as its estimate, low end and high end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bounds([f64; 3]);

impl From<Interval> for Bounds {
    fn from(Interval { estimate, low, high }: Interval) -> Self {
        // JSON has no infinity.
        Self([estimate, low, high].map(|value| value.clamp(f64::MIN, f64::MAX)))
    }
}

impl From<Bounds> for Interval {
    fn from(Bounds([estimate, low, high]): Bounds) -> Self {
        Self { estimate, low, high }
    }
}
