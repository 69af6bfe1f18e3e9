//! What the result of `perfsect triage` adds.

use std::ops::Not;

use perfsect_model::{
    Sides,
    finding::Effect,
    spec::Metric,
    suite::{BenchmarkVerdict, Cause, JudgedBenchmark, SlowedBenchmark, Suite, TriedFlags},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::JsonCulprit;
use crate::{reasons, suite};

#[derive(Serialize, JsonSchema)]
pub struct JsonSuite<'r> {
    benchmarks: Vec<JsonBenchmark<'r>>,
    /// By what they cost the suite, largest first.
    causes: Vec<JsonCause<'r>>,
    /// The set of the causes' options that does most for the suite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    best_flags: Option<&'r TriedFlags>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Benchmark")]
struct JsonBenchmark<'r> {
    name: &'r str,
    verdict: BenchmarkVerdict,
    metric: &'r Metric,
    /// None where too little was measured for an interval.
    effect: Option<Effect>,
    /// The share of its slowdown that no cause explains.
    unexplained: f64,
    /// It executes the same code on both sides, and was not timed.
    #[serde(default, skip_serializing_if = "Not::not")]
    same_code: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    typical: Option<Sides<f64>>,
    /// Why it is broken, or why it has no verdict or no fuller explanation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stopped: Option<String>,
    /// The command that bisects it alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    command: Option<&'r str>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Cause")]
struct JsonCause<'r> {
    title: String,
    benchmarks: Vec<&'r str>,
    /// For each of those, how it is known to have this cause.
    proofs: &'r [SlowedBenchmark],
    /// The estimated ratio by which it raises the geometric mean.
    cost: f64,
    /// An option, attribute or pragma to paste.
    workaround: Option<String>,
    /// Options for the whole build that undo it, with what they do to the suite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    flags: Option<&'r TriedFlags>,
    /// Of the benchmark whose search found it.
    culprits: Vec<JsonCulprit<'r>>,
}

impl<'r> From<&'r Suite> for JsonSuite<'r> {
    fn from(suite: &'r Suite) -> Self {
        let benchmark = |own: &'r JudgedBenchmark| JsonBenchmark {
            name: &own.name,
            verdict: own.verdict,
            metric: &own.metric,
            effect: own.effect,
            unexplained: own.unexplained,
            same_code: own.is_same_code,
            typical: own.typical,
            stopped: own.stopped.as_ref().map(reasons::stopped),
            command: own.command.as_deref(),
        };
        let cause = |own: &'r Cause| JsonCause {
            title: suite::title(own),
            benchmarks: own.benchmarks.iter().map(|slowed| &*slowed.name).collect(),
            proofs: &own.benchmarks,
            cost: own.cost,
            workaround: suite::workaround(own),
            flags: own.flags.as_ref(),
            culprits: own.report.findings.culprits.iter().map(JsonCulprit::from).collect(),
        };
        Self {
            benchmarks: suite.benchmarks.iter().map(benchmark).collect(),
            causes: suite.causes.iter().map(cause).collect(),
            best_flags: suite.best.as_ref(),
        }
    }
}
