//! From what the search proved to the culprits of a report.

use perfsect_model::{Side, evidence::Kind, finding::Culprit, pass::Execution, spec::Level};

use super::{
    cut::{distinct, is_active},
    preprocessor,
    search::Finding,
    subject::{Proof, Subject},
    verdict::{Blame, Verdict},
};
use crate::shared::findings::{self, listed};

/// A pass cannot be added to the other compiler, so one measurement stands for both ways.
pub fn proven(level: Level, name: String, proof: &Proof, function_share: f64) -> Culprit {
    let effect = findings::effect(proof.slowdown.interval);
    let mut culprit = Culprit::new(level, name, function_share * proof.part, effect, effect);
    culprit.layout_range = proof.slowdown.layout_range.map(findings::ratios);
    culprit.experiments.push(proof.experiment.clone());
    culprit
}

/// What it means that a cut on this side closes the gap.
pub fn kind(side: Side) -> Kind {
    match side {
        Side::Good => Kind::Missed,
        Side::Bad => Kind::Harmful,
    }
}

/// The pass to blame, and then its partner. `share` is the function's.
pub fn culprits(subject: &Subject<'_>, verdict: &Verdict, share: f64) -> Vec<Culprit> {
    let listings = &subject.listings;
    let mut first = match &verdict.blame {
        Blame::Cut(finding) => of_cut(subject, finding, share),
        Blame::Stage(parting, proof) => {
            let name = parting.name().unwrap_or_default().to_owned();
            let mut culprit = proven(Level::Pass, name, proof, share);
            culprit.kind = Some(Kind::Stage);
            name_runs(&mut culprit, &Vec::from_iter(parting.executions_of()));
            culprit
        }
        Blame::Preprocessor(proof) => {
            let mut culprit = proven(Level::Pass, preprocessor::NAME.into(), proof, share);
            (culprit.kind, culprit.notes) = (Some(Kind::Stage), vec![preprocessor::MEANING.into()]);
            culprit
        }
    };
    first.trigger = verdict.origin.as_ref().and_then(|origin| origin.name()).map(str::to_owned);

    let (leads, named) = (subject.leads.borrow(), verdict.passes(listings));
    let others = leads.iter().map(|lead| lead.cut.passes(listings));
    let others =
        distinct(others.filter(|passes| passes.iter().all(|p| !named.contains(p))).map(|p| p[0]));
    if !others.is_empty() {
        first
            .notes
            .push(format!("Also closes the gap, with a less fitting change: {}.", listed(&others)));
    }
    let Some(partner) = &verdict.partner else { return vec![first] };
    let mut second = of_cut(subject, partner, share);
    // Each explains the same slowdown, so their shares do not add up.
    second.share = second.share.min(first.share);
    (first.with, second.with) = (vec![second.name.clone()], vec![first.name.clone()]);
    // A harmful pass is the trigger of a missed one. Otherwise the partner is the earlier.
    match (first.kind, second.kind) {
        (Some(Kind::Harmful), Some(Kind::Missed)) => second.trigger = Some(first.name.clone()),
        _ => second.trigger = first.trigger.replace(second.name.clone()),
    }
    vec![first, second]
}

fn of_cut(subject: &Subject<'_>, finding: &Finding, share: f64) -> Culprit {
    let mut executions = finding.lead.cut.executions(&subject.listings);
    // An idle execution is in the cut only because it would take over.
    executions.sort_by_key(|execution| !is_active(execution));
    let mut culprit = proven(Level::Pass, executions[0].id.pass.clone(), &finding.proof, share);
    culprit.kind = Some(kind(finding.lead.cut.side));
    name_runs(&mut culprit, &executions);
    culprit
}

fn name_runs(culprit: &mut Culprit, executions: &[&Execution]) {
    let names = executions.iter().map(|execution| execution.id.pass.clone());
    culprit.group = distinct(names.filter(|name| *name != culprit.name));
    culprit.canonical = executions.first().map(|execution| execution.canonical.clone());
    culprit.runs = executions.iter().map(|execution| execution.id.to_string()).collect();
}
