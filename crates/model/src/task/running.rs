//! Tasks that run the benchmark.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Breakage, Layout};
use crate::{
    Digest, Side, Sides,
    inputs::{Benchmark, Tool},
};

/// A tree with some files replaced, and the command to run in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub tree: Digest,
    pub products: BTreeMap<String, Digest>,
    pub command: String,
    /// The files that the `size` metric adds up.
    pub sized: Vec<String>,
    /// A compiler that must be [installed](crate::spec::Compiler::installed), for its libraries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler: Option<String>,
}

/// What every run of an investigation has in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// Until its number of cores is known, a run takes a whole worker.
    pub benchmark: Benchmark,
    pub timeout: Duration,
    /// None until the good end has run.
    pub expected: Option<Expected>,
    #[serde(default)]
    pub sharing: Sharing,
    #[serde(default)]
    pub processes: Processes,
    #[serde(default)]
    pub spread: Spread,
}

impl Setup {
    /// For a benchmark of which nothing is known yet.
    pub fn new(benchmark: &Benchmark, timeout: Duration) -> Self {
        let (sharing, processes) = (Sharing::Unknown, Processes::One);
        let (benchmark, spread) = (benchmark.clone(), Spread::Nowhere);
        Self { benchmark, timeout, expected: None, sharing, processes, spread }
    }
}

/// Where two runs would meet in a file, a port or the like, and so must not overlap.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Sharing {
    #[default]
    Nothing,
    /// For the first runs, which find out. They are kept apart as for [`Self::Host`].
    Unknown,
    Host,
    /// Even on different hosts, as through a network file system.
    Pool,
}

/// Over what the kernel must spread a benchmark's threads. With `--cores`, that is left to the user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Spread {
    #[default]
    Nowhere,
    Cores,
    /// The cores and their SMT siblings.
    Siblings,
}

/// Whether a benchmark forks or executes another program, which valgrind must know to count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Processes {
    #[default]
    One,
    Several,
}

/// How the good end behaves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub status: i32,
    /// Of its standard output, if that is stable and no `--check` replaces the comparison.
    pub output: Option<Digest>,
    /// How that output ends, for messages.
    pub excerpt: String,
    /// The metric, if it prints that. All values are given in this unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub printed: Option<Printed>,
}

/// A number as a benchmark wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Printed {
    pub number: String,
    /// May be empty.
    pub unit: String,
}

impl fmt::Display for Printed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(format!("{} {}", self.number, self.unit).trim_end())
    }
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
    /// Programs and libraries of the tree that it did not use, each with the file of the same name
    /// outside the tree that it used instead.
    #[serde(rename = "decoys", default)]
    pub shadowed: BTreeMap<String, String>,
    #[serde(default)]
    pub usage: Usage,
    /// Runs that failed, and passed when they were repeated.
    #[serde(default)]
    pub failures: Vec<Breakage>,
}

/// Runs a command that makes a tool name its benchmarks, with the care of a first run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListBenchmarks {
    pub run: Probe,
    pub tool: Tool,
}

/// What a run needs of its host.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// Of those that it had.
    pub cores: usize,
    /// With the siblings that it used.
    pub cpus: usize,
    /// How many of its threads wanted a core at once for much of the time; 0 with `--cores`.
    pub at_once: usize,
    /// None where that could not be seen.
    pub sharing: Option<Sharing>,
    pub processes: Processes,
}

impl Default for Usage {
    fn default() -> Self {
        let (sharing, processes) = (Some(Sharing::Nothing), Processes::One);
        Self { cores: 1, cpus: 1, at_once: 1, sharing, processes }
    }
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

/// Times a block of pairs, each in an order that follows from `coin`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measure {
    pub setup: Setup,
    pub programs: Sides<Program>,
    /// A third program, which runs once with each pair.
    pub between: Option<Program>,
    pub layout: Layout,
    pub pairs: u32,
    pub coin: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "StoredMeasured", into = "StoredMeasured")]
pub struct Measured {
    pub pairs: Vec<Sides<f64>>,
    /// The third program's value for each pair, if there is one.
    pub between: Vec<f64>,
    /// Runs that failed, and passed when they were repeated.
    pub failures: Vec<Breakage>,
}

impl From<Vec<Sides<f64>>> for Measured {
    fn from(pairs: Vec<Sides<f64>>) -> Self {
        Self { pairs, ..Self::default() }
    }
}

impl FromIterator<Sides<f64>> for Measured {
    fn from_iter<I: IntoIterator<Item = Sides<f64>>>(pairs: I) -> Self {
        Vec::from_iter(pairs).into()
    }
}

/// Nearly every block in a journal has only pairs, and is a plain list.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredMeasured {
    Pairs(Vec<Sides<f64>>),
    Whole {
        pairs: Vec<Sides<f64>>,
        #[serde(default)]
        between: Vec<f64>,
        failures: Vec<Breakage>,
    },
}

impl From<StoredMeasured> for Measured {
    fn from(stored: StoredMeasured) -> Self {
        match stored {
            StoredMeasured::Pairs(pairs) => pairs.into(),
            StoredMeasured::Whole { pairs, between, failures } => Self { pairs, between, failures },
        }
    }
}

impl From<Measured> for StoredMeasured {
    fn from(Measured { pairs, between, failures }: Measured) -> Self {
        if between.is_empty() && failures.is_empty() {
            Self::Pairs(pairs)
        } else {
            Self::Whole { pairs, between, failures }
        }
    }
}

/// Finds where a program spends its time. Replies with None where the host has no such profiler.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub setup: Setup,
    pub program: Program,
    /// Objects to total the time of.
    pub objects: Vec<Digest>,
    /// Symbols to break down by source line, with the time of what they call.
    pub focus: Vec<String>,
    pub profiler: Profiler,
    /// The program is run again until it has been sampled for this much CPU time.
    pub enough: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Profiler {
    /// The kernel's perf events.
    Sampling,
    /// It gives only [`Profiled::functions`], in instructions rather than seconds.
    Valgrind,
}

/// Seconds for one run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profiled {
    pub objects: Vec<f64>,
    /// By [`Function::name`](super::Function::name), since the sides clone functions differently.
    pub functions: BTreeMap<String, f64>,
    pub places: Vec<ProfiledPlace>,
    /// For each symbol in focus, the number of samples at each offset.
    #[serde(default)]
    pub samples: BTreeMap<String, BTreeMap<u64, u64>>,
    /// What one sample stands for. Zero where all was counted.
    #[serde(default)]
    pub resolution: f64,
    /// How many runs were sampled.
    #[serde(default)]
    pub runs: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProfiledPlace {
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

/// Runs a program whose function [`Interleave`](super::Interleave) has replaced, once for each
/// schedule. The runs end early and are not checked. Replies with how long each turn took, in ticks of
/// the processor's time-stamp counter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TakeTurns {
    pub setup: Setup,
    pub program: Program,
    pub schedules: Vec<Schedule>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    pub turns: Vec<Turn>,
    /// No turn starts more than this many ticks after the first.
    pub limit: Option<u64>,
}

/// So many calls in a row for one variant, in the copy that lies in one quarter of a cache line.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub side: Side,
    pub quarter: usize,
    pub calls: u64,
}

impl Turn {
    pub const QUARTERS: usize = 4;
}
