//! What an investigation saw on its way, for plots. It is bounded, and it proves nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Sides, level::Level};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Trace {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pairs: Option<Pairs>,
    /// The first few searches among commits, flags, objects and functions, as they ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub searches: Vec<Narrowing>,
    /// The first few lines of commits that were searched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<Line>,
}

impl Trace {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The comparison of the ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pairs {
    /// How many were measured.
    pub count: usize,
    /// `values` has the first pair, and then one in this many.
    pub stride: usize,
    pub values: Sides<Vec<f64>>,
    pub higher_is_better: bool,
}

/// How one search closed in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Narrowing {
    pub level: Level,
    /// How many pairs had been measured at some of its moments, with the first and the last.
    pub pairs: Vec<u64>,
    /// How many changes were still suspected at each of those.
    pub candidates: Vec<usize>,
}

/// Commits or releases in a row, from a fast one to a slow one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    /// Those that were tried, in order.
    pub states: Vec<HistoryState>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HistoryState {
    /// How many changes lie between the start of the line and it.
    pub position: usize,
    /// A commit's full hash, or a release as given.
    pub name: String,
    /// An estimate against the start of the line. None if it does not build or run.
    pub ratio: Option<f64>,
}
