//! Tasks that run the benchmark.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::Layout;
use crate::{Digest, Sides, spec::Benchmark};

/// A tree with some files replaced, and the command to run in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub tree: Digest,
    pub products: BTreeMap<String, Digest>,
    pub command: String,
    /// The files that the `size` metric adds up.
    pub sized: Vec<String>,
}

/// What every run of an investigation has in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub benchmark: Benchmark,
    pub timeout: Duration,
    /// None until the good end has run.
    pub expected: Option<Expected>,
}

/// How the good end behaves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub status: i32,
    /// Of its standard output, if that is stable and no `--check` replaces the comparison.
    pub output: Option<Digest>,
    /// How that output ends, for messages.
    pub excerpt: String,
}

/// Runs one end for the first time, to learn how it behaves and which files it uses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub setup: Setup,
    pub program: Program,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probed {
    pub behaviour: Expected,
    /// How long a run takes with its preparation and check.
    pub duration: Duration,
    /// Whether one run tells the metric's whole truth.
    pub exact: bool,
    /// The tree's files that it opened; None where that could not be seen.
    pub opened: Option<BTreeMap<String, Opened>>,
    /// For a program or library of the tree that it left alone, the one of that name which it used.
    #[serde(default)]
    pub decoys: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Opened {
    /// Machine code with this identity.
    Code(Digest),
    /// Not text, so it may hold code in some packed form.
    Binary(Digest),
    Data(Digest),
}

/// Times a block of pairs, each in an order chosen by a seeded coin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measure {
    pub setup: Setup,
    pub programs: Sides<Program>,
    pub layout: Layout,
    pub pairs: u32,
    pub coin: u64,
}

pub type Measured = Vec<Sides<f64>>;

/// Samples where a program spends its time. Replies with None where the host forbids that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub setup: Setup,
    pub program: Program,
    /// Objects to total the time of.
    pub objects: Vec<Digest>,
    /// Symbols to break down by source line, with the time of what they call.
    pub focus: Vec<String>,
}

/// Seconds for one run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profiled {
    pub objects: Vec<f64>,
    /// By [`Function::name`](super::Function::name), since the sides clone functions differently.
    pub functions: BTreeMap<String, f64>,
    pub places: Vec<Place>,
    /// For each symbol in focus, the number of samples at each offset.
    #[serde(default)]
    pub samples: BTreeMap<String, BTreeMap<u64, u64>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    /// From the innermost inlined helper out to the function that holds it.
    pub frames: Vec<Frame>,
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    /// As `file:line`; None for code without a line, or outside the user's tree.
    pub line: Option<String>,
}
