//! The first and last lines of a suite's report.

use perfsect_model::{
    finding::Report,
    spec::Metric,
    suite::{BenchmarkVerdict, Suite},
};

use crate::{
    figures,
    text::{counted, name},
};

pub fn headline(report: &Report, suite: &Suite) -> String {
    let (good, bad) = (name(&report.asked.good), name(&report.asked.bad));
    let (worse, all) = (worse(suite)[0], counted(suite.benchmarks.len() as u64, "benchmark"));
    let slower = match (suite.count(BenchmarkVerdict::Found), suite.causes.len()) {
        (0, _) => format!("none of {all} is proven {worse}"),
        (1, 0) => format!("1 of {all} is {worse}, and no cause is proven"),
        (count, 0) => format!("{count} of {all} are {worse}, and no cause is proven"),
        (count, causes) => {
            let verb = if count == 1 { "is" } else { "are" };
            format!(
                "{count} of {all} {verb} {worse}, with {}",
                counted(causes as u64, "known cause")
            )
        }
    };
    let mean =
        report.ends.effect.map(|mean| format!(" The geometric mean is {}.", figures::effect(mean)));
    format!("From `{good}` to `{bad}`, {slower}.{}", mean.unwrap_or_default())
}

/// The words for worse and better that suit all of its benchmarks.
pub fn worse(suite: &Suite) -> [&'static str; 2] {
    let of = |metric: &Metric| match metric {
        _ if figures::is_in_seconds(metric) && *metric != Metric::CompileTime => {
            ["slower", "faster"]
        }
        _ => super::worse_and_better(metric),
    };
    let mut all = suite.benchmarks.iter().map(|benchmark| of(&benchmark.metric));
    all.next().filter(|first| all.all(|other| other == *first)).unwrap_or(["worse", "better"])
}

pub const CERTAINTY: &str = "Proven on fresh pairs: each verdict, and each benchmark's place under \
    a cause unless it says otherwise. Estimated: the geometric means, the shares and the costs.";
