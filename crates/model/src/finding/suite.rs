//! What `perfsect triage` answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Effect, Report, Stopped, Verdict};
use crate::{Sides, inputs::Metric};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Suite {
    /// In the order in which they were found.
    pub benchmarks: Vec<JudgedBenchmark>,
    /// By what they cost, largest first.
    pub causes: Vec<Cause>,
    /// The set of the causes' options that does most for the suite, if any helps.
    pub best: Option<TriedFlags>,
}

impl Suite {
    pub fn count(&self, verdict: BenchmarkVerdict) -> usize {
        self.benchmarks.iter().filter(|benchmark| benchmark.verdict == verdict).count()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JudgedBenchmark {
    pub name: String,
    pub metric: Metric,
    pub verdict: BenchmarkVerdict,
    /// None where too little was measured for an interval.
    pub effect: Option<Effect>,
    pub typical: Option<Sides<f64>>,
    /// It executes the same code on both sides, and was not timed.
    pub is_same_code: bool,
    /// The share of its slowdown that no cause explains. Zero unless a slowdown is proven.
    pub unexplained: f64,
    /// Why it is broken, or why it has no verdict or no fuller explanation.
    pub stopped: Option<Stopped>,
    /// The command that bisects it alone, if one can.
    pub command: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BenchmarkVerdict {
    /// It is proven worse, with or without a cause.
    Found,
    NoChange,
    Improved,
    Inconclusive,
    /// It does not build, crashes, hangs or gives wrong output.
    Broken,
}

impl From<Verdict> for BenchmarkVerdict {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Found => Self::Found,
            Verdict::NoChange => Self::NoChange,
            Verdict::Improved => Self::Improved,
            Verdict::Inconclusive => Self::Inconclusive,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    /// The bisection of its first benchmark, with only this cause's culprits.
    pub report: Box<Report>,
    pub benchmarks: Vec<SlowedBenchmark>,
    /// The estimated ratio by which it raises the suite's geometric mean.
    pub cost: f64,
    /// Options for the whole build that undo it, with what they do to the suite.
    pub flags: Option<TriedFlags>,
}

/// A benchmark that fresh pairs have proven to suffer from a cause.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SlowedBenchmark {
    pub name: String,
    pub proven_by: JoinedBy,
    /// What was proven. None where only profiles point at the culprit of its own search.
    pub effect: Option<Effect>,
    /// The estimated part of the benchmark's slowdown that the cause explains.
    pub share: f64,
    /// The function that suffers, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
}

/// What a benchmark is known to have in common with the first one of its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum JoinedBy {
    /// It is the first one, whose search found the cause.
    Search,
    /// The very same machine code slows it.
    SameCode,
    /// The same options cure it, in code that may be another function's.
    SameWorkaround,
    /// It depends on the same pass in the same way, which need not be for the same reason.
    SamePass,
    /// The same object slows it, in functions that may be others.
    SameObject,
    SameFlag,
    SameCommit,
}

/// What some options do to the suite, when the bad compiler gets them for every file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TriedFlags {
    pub flags: Vec<String>,
    /// The estimated geometric mean with them, against the good end.
    pub ratio: f64,
    /// The benchmarks that are proven worse with them than without.
    pub harmed: Vec<HarmedBenchmark>,
    /// Those that do not build or run with them.
    pub broken: Vec<String>,
    /// How many there was no time to measure. They count as unchanged.
    pub unmeasured: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HarmedBenchmark {
    pub name: String,
    pub effect: Effect,
}
