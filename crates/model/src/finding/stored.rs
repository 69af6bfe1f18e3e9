//! A report as it lies in a journal and travels over gRPC.
//!
//! Every release must read what earlier ones wrote, so add fields with a default, and never rename
//! or remove one. The golden files in `report/tests` hold this form.

use serde::{Deserialize, Serialize};

use super::*;

#[derive(Serialize, Deserialize)]
pub struct StoredReport {
    id: String,
    #[serde(flatten)]
    asked: Asked,
    verdict: Verdict,
    effect: Option<Effect>,
    estimate: Option<Estimate>,
    typical: Option<Sides<f64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    layout_range: Option<[f64; 2]>,
    experiment: Option<Experiment>,
    culprits: Vec<Culprit>,
    stopped: Option<Stopped>,
    #[serde(default)]
    spread: bool,
    uniform: Option<f64>,
    #[serde(default)]
    layout: bool,
    unexplained: f64,
    compile_time: Option<Box<Study>>,
    debuglocs: Option<Box<Survey>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    suite: Option<Box<Suite>>,
    #[serde(default)]
    resumable: bool,
    warnings: Vec<Warning>,
    cost: Cost,
    #[serde(default)]
    hosts: Vec<Host>,
    #[serde(default)]
    trace: Trace,
}

impl From<Report> for StoredReport {
    fn from(report: Report) -> Self {
        let ComparedEnds { effect, layout_range, estimate, typical, experiment } = report.ends;
        let Findings { culprits, stopped, spread, uniform, layout } = report.findings;
        let (compile_time, debuglocs, suite) = match report.appendix {
            Some(Appendix::Study(study)) => (Some(study), None, None),
            Some(Appendix::Losses(survey)) => (None, Some(survey), None),
            Some(Appendix::Suite(suite)) => (None, None, Some(suite)),
            None => (None, None, None),
        };
        Self {
            id: report.id,
            asked: report.asked,
            verdict: report.verdict,
            effect,
            estimate,
            typical,
            layout_range,
            experiment,
            culprits,
            stopped,
            spread,
            uniform,
            layout,
            unexplained: report.unexplained,
            compile_time,
            debuglocs,
            suite,
            resumable: report.resumable,
            warnings: report.warnings,
            cost: report.cost,
            hosts: report.hosts,
            trace: report.trace,
        }
    }
}

impl From<StoredReport> for Report {
    fn from(stored: StoredReport) -> Self {
        let StoredReport { effect, layout_range, estimate, typical, experiment, .. } = stored;
        let StoredReport { culprits, stopped, spread, uniform, layout, .. } = stored;
        let study = stored.compile_time.map(Appendix::Study);
        Self {
            id: stored.id,
            asked: stored.asked,
            verdict: stored.verdict,
            ends: ComparedEnds { effect, layout_range, estimate, typical, experiment },
            findings: Findings { culprits, stopped, spread, uniform, layout },
            unexplained: stored.unexplained,
            appendix: study
                .or(stored.debuglocs.map(Appendix::Losses))
                .or(stored.suite.map(Appendix::Suite)),
            resumable: stored.resumable,
            warnings: stored.warnings,
            cost: stored.cost,
            hosts: stored.hosts,
            trace: stored.trace,
        }
    }
}

/// Experiments must stay outside the flattened fields, where serde cannot read a map whose keys are
/// numbers.
#[derive(Serialize, Deserialize)]
pub struct StoredCulprit {
    #[serde(flatten)]
    detail: Detail,
    name: String,
    share: f64,
    #[serde(flatten)]
    intervals: Intervals,
    /// The level of the proof, if it is [`Proof::Implied`].
    proven_at: Option<crate::level::Level>,
    #[serde(default)]
    estimated: bool,
    #[serde(default)]
    basis: Option<Basis>,
    #[serde(default)]
    experiments: Vec<Experiment>,
    amounts: Option<Sides<f64>>,
    added: Option<f64>,
    #[serde(default)]
    layout: bool,
    #[serde(default)]
    with: Vec<String>,
    #[serde(default)]
    group: Vec<String>,
    named_by: Option<NamedBy>,
    #[serde(default)]
    flags: Vec<Culprit>,
    lowest_optimisation: Option<String>,
    #[serde(default)]
    notes: Vec<Note>,
    culprits: Vec<Culprit>,
    stopped: Option<Stopped>,
}

impl From<Culprit> for StoredCulprit {
    fn from(culprit: Culprit) -> Self {
        let (proven_at, basis) = match culprit.proof {
            Proof::Proven(_) => (None, None),
            Proof::Implied { by, .. } => (Some(by), None),
            Proof::Estimated { basis, .. } => (None, Some(basis)),
        };
        Self {
            detail: culprit.detail,
            name: culprit.name,
            share: culprit.share,
            intervals: culprit.proof.flattened(),
            proven_at,
            estimated: basis.is_some(),
            basis,
            experiments: culprit.experiments,
            amounts: culprit.amount.map(|amount| amount.sides),
            added: culprit.amount.map(|amount| amount.added),
            layout: culprit.layout,
            with: culprit.with,
            group: culprit.group,
            named_by: culprit.named_by,
            flags: culprit.flags,
            lowest_optimisation: culprit.lowest_optimisation,
            notes: culprit.notes,
            culprits: culprit.culprits,
            stopped: culprit.stopped,
        }
    }
}

impl From<StoredCulprit> for Culprit {
    fn from(stored: StoredCulprit) -> Self {
        let intervals @ Intervals { effect, removed, .. } = stored.intervals;
        let (effect, removed) = (effect.ratio, removed.ratio);
        let proof = match (stored.estimated, stored.proven_at) {
            _ if stored.notes.iter().any(says_it_is_scaled_up) => {
                Proof::Estimated { effect, removed, basis: Basis::SampleOfFiles }
            }
            (true, _) => {
                Proof::Estimated { effect, removed, basis: stored.basis.unwrap_or_default() }
            }
            (false, Some(by)) => Proof::Implied { by, intervals },
            (false, None) => Proof::Proven(intervals),
        };
        Self {
            detail: stored.detail,
            name: stored.name,
            share: stored.share,
            proof,
            experiments: stored.experiments,
            amount: stored.amounts.zip(stored.added).map(|(sides, added)| Amount { sides, added }),
            layout: stored.layout,
            with: stored.with,
            group: stored.group,
            named_by: stored.named_by,
            flags: stored.flags,
            lowest_optimisation: stored.lowest_optimisation,
            notes: stored.notes,
            culprits: stored.culprits,
            stopped: stored.stopped,
        }
    }
}

/// Earlier releases marked a pass whose figures come from a sample of files only by this note.
fn says_it_is_scaled_up(note: &Note) -> bool {
    matches!(note, Note::Text(text) if text.ends_with("same part of the other files' slowdown."))
}
