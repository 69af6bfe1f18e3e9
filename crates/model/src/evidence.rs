//! What the levels below the function add to a [`Culprit`](crate::finding::Culprit).

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Side, Sides, effect::Effect};

/// How a pass is to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The bad compiler is fast without it.
    Harmful,
    /// The good compiler is slow without it, and the bad one gets little from it.
    Missed,
    /// Turning it off explains nothing, but it is slow only when the bad compiler does it.
    Stage,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a workaround does to the whole program.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Remedy {
    pub place: Place,
    /// The part of the whole slowdown that it wins back.
    pub recovers: f64,
    /// The bad build, against the bad build with the workaround.
    pub gain: Effect,
    /// The bad build with the workaround, against the good build. An estimate.
    pub left: f64,
    /// Wider options that give the function the same code.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alternatives: Vec<String>,
}

/// Where a workaround goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    /// Among the options of every compile.
    Build,
    /// Among the options for the culprit's file.
    File,
    /// On the function's definition.
    Function,
    /// Before each loop in the function's own body.
    Loops,
}

/// What a run or a tick does to the function.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// The compiler that does it.
    pub side: Side,
    /// Where the changed instructions come from, as `file:line`.
    pub lines: Vec<String>,
    /// The start of the diff. The evidence has all of it.
    pub excerpt: String,
}

/// The material for a bug report about one function.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// A [`Tree`](crate::Tree), which `--out` receives.
    pub files: Digest,
    pub versions: Sides<String>,
    /// How each side compiles the preprocessed source, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commands: Option<Sides<String>>,
    /// Where the two compilers stop producing the same operations for good. This proves nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_fork: Option<String>,
}
