//! What a level has proven, in terms that outlast a release: commits by hash, objects by source,
//! flags as spelt and functions by symbol.
//!
//! A later release cannot follow a journal's tasks, but it can skip the searches that these record.
//! It builds and compares the ends again, and takes a checkpoint only if it meets the same changes
//! with the same slowdown, and makes the very objects that the culprits were proven with.
//!
//! These types are stored. Add fields with a default, and never rename or remove one.

mod steps;
mod subsets;

use std::collections::BTreeMap;

use perfsect_model::{Digest, Side, finding::Culprit, pass::Skip};
use perfsect_search::{Bond, Interval, Rest};
use serde::{Deserialize, Serialize};
pub use steps::steps;

use crate::farm::timing::Timing;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// A hash of what was searched.
    pub(crate) about: Digest,
    /// The slowdown that the search set out to explain.
    whole: Bounds,
    /// How many claims had had their part of `--confidence` by then.
    claims: u32,
    pub(crate) proven: Proven,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Proven {
    /// Of flags, objects or functions.
    Subsets(Searched<Group>),
    Steps {
        lasting: Searched<Step>,
        undone: Vec<Step>,
    },
    Passes(Box<Passes>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Searched<T> {
    culprits: Vec<T>,
    unexplained: f64,
    #[serde(with = "StoredRest")]
    rest: Rest,
}

/// Changes that were proven together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    names: Vec<String>,
    /// A hash of the objects in the variants with only these, and with all but these.
    variants: Digest,
    #[serde(with = "StoredBond")]
    bond: Bond,
    added: Bounds,
    removed: Bounds,
    share: f64,
    layout_range: Option<(f64, f64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// The fast state and the slow one.
    states: [String; 2],
    effect: Bounds,
    share: f64,
    layout_range: Option<(f64, f64)>,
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
    pub pending: Option<ProvenCut>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProvenCut {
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
struct Bounds([f64; 3]);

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

impl Timing<'_> {
    /// Records the end of a search, unless a halt is what ended it.
    pub fn checkpoint(&self, about: Digest, whole: Interval, proven: Proven) {
        if self.lab.halt().is_none() {
            let (whole, claims) = (whole.into(), self.lab.claims());
            self.lab.record(Checkpoint { about, whole, claims, proven });
        }
    }

    /// What an earlier release proved about the same changes and slowdown, if `adopt` accepts it.
    pub async fn resume<T>(
        &self,
        about: Digest,
        whole: Interval,
        adopt: impl AsyncFnOnce(Proven) -> Option<T>,
    ) -> Option<T> {
        let Checkpoint { whole: then, claims, proven, .. } = self.lab.recorded(about)?;
        let (then, slack) = (Interval::from(then), self.spec.min_effect.ln_1p());
        if then.low > whole.high + slack || whole.low > then.high + slack {
            return None;
        }
        adopt(proven).await.inspect(|_| self.lab.skip_claims(claims))
    }
}
