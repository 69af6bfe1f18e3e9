//! The result of an investigation, as the levels make it and the reports read it.
//!
//! Its stored form is in `stored`. Its public JSON and all its sentences are in the `report` crate.

mod culprit;
mod reasons;
mod stored;
pub(crate) mod suite;

pub use culprit::{Amount, Basis, Culprit, Findings, Intervals, NamedBy, Proof};
pub use reasons::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::suite::Suite;
use crate::{
    Sides, compile_time::Study, debuglocs::Survey, experiment::Experiment, host::Host,
    inputs::Metric, trace::Trace,
};
pub use crate::{
    cost::Cost,
    effect::{Effect, Estimate},
    history::Commit,
    level::{
        CommitDetail, Detail, FlagDetail, FunctionDetail, Hotspot, PassDetail, ProvenWorkaround,
        TransformationDetail,
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "stored::StoredReport", into = "stored::StoredReport")]
pub struct Report {
    pub id: String,
    pub asked: Asked,
    pub verdict: Verdict,
    pub ends: ComparedEnds,
    pub findings: Findings,
    /// The share of the slowdown that no culprit explains. Zero unless a slowdown is proven.
    pub unexplained: f64,
    pub appendix: Option<Appendix>,
    /// It was cut short, and `perfsect resume` carries on from there.
    pub resumable: bool,
    pub warnings: Vec<Warning>,
    pub cost: Cost,
    /// Each worker that measured, once for each way in which it was set up.
    pub hosts: Vec<Host>,
    pub trace: Trace,
}

impl Report {
    /// Whether the bad side is proven worse, with or without a culprit.
    pub fn is_regression(&self) -> bool {
        match self.verdict {
            Verdict::Found => true,
            Verdict::NoChange | Verdict::Improved => false,
            // An interval above 1 is not enough: the effect may yet be too small to count.
            Verdict::Inconclusive => {
                self.unexplained > 0.0 && self.ends.effect.is_some_and(|effect| effect.low > 1.0)
            }
        }
    }

    pub fn study(&self) -> Option<&Study> {
        if let Some(Appendix::Study(study)) = &self.appendix { Some(study) } else { None }
    }

    pub fn suite(&self) -> Option<&Suite> {
        if let Some(Appendix::Suite(suite)) = &self.appendix { Some(suite) } else { None }
    }

    /// It, and then the report of each cause of a suite.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let causes = self.suite().into_iter().flat_map(|suite| &suite.causes);
        [self].into_iter().chain(causes.map(|cause| &*cause.report))
    }

    pub fn losses(&self) -> Option<&Survey> {
        if let Some(Appendix::Losses(survey)) = &self.appendix { Some(survey) } else { None }
    }
}

/// What a report repeats of its spec.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    /// The two compilers, commits or commands.
    pub good: String,
    pub bad: String,
    pub metric: Metric,
    pub min_effect: f64,
    pub confidence: f64,
    pub seed: u64,
    /// The command that asks the same again, at the top of the program's tree.
    pub command: Option<String>,
    /// Of a replay: the investigation whose search it rests on.
    pub replays: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Found,
    NoChange,
    Improved,
    Inconclusive,
}

/// What the comparison of the good and the bad end showed.
#[derive(Clone, Debug, Default)]
pub struct ComparedEnds {
    /// None where too little was measured for an interval.
    pub effect: Option<Effect>,
    /// The lowest and highest ratio of single layouts, if they kept that interval wide.
    pub layout_range: Option<[f64; 2]>,
    /// Of a measurement for a watch, which may be too short for an interval.
    pub estimate: Option<Estimate>,
    /// The metric's median at each end; for `pass-fail`, the share of runs that failed.
    pub typical: Option<Sides<f64>>,
    /// How to make the comparison again. Only the spec of a replay has it.
    pub experiment: Option<Experiment>,
}

/// What some questions give beside culprits, or in place of them.
#[derive(Clone, Debug)]
pub enum Appendix {
    /// The answer of `perfsect compile-time`.
    Study(Box<Study>),
    /// The answer of `perfsect debuglocs`; for that metric, the bad end against the good one.
    Losses(Box<Survey>),
    /// The answer of `perfsect triage`.
    Suite(Box<Suite>),
}
