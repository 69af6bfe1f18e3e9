//! How far the levels below a function have come, and their checkpoints.

use perfsect_model::{
    Digest,
    finding::{Culprit, Intervals},
    pass::Alteration,
    spec::Level,
};
use perfsect_search::Interval;

use super::{
    cut::Cut,
    evidence::Changes,
    search::Finding,
    subject::{Proof, Subject},
    sweep::Lead,
};
use crate::{
    farm::timing::Slowdown,
    shared::{
        checkpoint::{Passes, Proven, ProvenCut},
        findings,
    },
};

pub struct Progress {
    pub culprits: Vec<Culprit>,
    /// The first culprit's cut, while its transformation has yet to be searched for.
    pub pending: Option<Finding>,
}

impl Progress {
    /// `share` is the function's.
    pub fn record(&self, subject: &Subject, share: f64, changes: &Changes) {
        let pending = self.pending.as_ref().map(|Finding { lead, proof }| ProvenCut {
            side: lead.cut.side,
            skips: lead.cut.skips.clone(),
            object: subject.object(&lead.trial),
            movement: lead.movement,
            part: proof.part,
        });
        let passes =
            Passes { share, culprits: self.culprits.clone(), files: changes.files(), pending };
        let (about, whole) = question(subject);
        subject.bench.timing.checkpoint(about, whole, Proven::Passes(passes.into()));
    }

    /// What an earlier release proved of the very same objects.
    pub async fn resume(subject: &Subject<'_>, share: f64, changes: &Changes) -> Option<Self> {
        let adopt = async |proven| {
            let Proven::Passes(passes) = proven else { return None };
            let Passes { share: then, mut culprits, files, pending } = *passes;
            let pending = match pending {
                Some(cut) => Some(finding(subject, cut, culprits.first()?).await?),
                None => None,
            };
            findings::scale(&mut culprits, share / then);
            changes.extend(files);
            Some(Self { culprits, pending })
        };
        let (about, whole) = question(subject);
        let progress = subject.bench.timing.resume(about, whole, adopt).await?;
        for pass in &progress.culprits {
            for culprit in [pass].into_iter().chain(&pass.culprits) {
                subject.bench.lab.confirmed(culprit.level(), &culprit.name);
            }
        }
        Some(progress)
    }
}

fn question(subject: &Subject) -> (Digest, Interval) {
    let objects = subject.ends.as_ref().map(|end| subject.object(end));
    let compilers = subject.site.suspect.compilers.as_ref().map(ToString::to_string);
    // This level knows its slowdown only from a few quick runs.
    let gap = subject.triage.gap;
    let about = Digest::of_value(&(Level::Pass, &subject.site.function, objects, compilers));
    (about, Interval { estimate: gap, low: gap / 1.5, high: gap * 1.5 })
}

/// None unless the cut still gives the object that it was proven with.
async fn finding(subject: &Subject<'_>, cut: ProvenCut, pass: &Culprit) -> Option<Finding> {
    let ProvenCut { side, skips, object, movement, part } = cut;
    let trial = subject.site.trial(side, Alteration::Skip(skips.clone())).await;
    let trial = trial.filter(|trial| subject.object(trial) == object)?;
    let Intervals { effect, layout_range, .. } = pass.proof.intervals()?;
    let [estimate, low, high] = [effect.ratio, effect.low, effect.high].map(f64::ln);
    let layout_range = layout_range.map(|[low, high]| (low.ln(), high.ln()));
    let slowdown = Slowdown { interval: Interval { estimate, low, high }, layout_range };
    let variants = subject.against_end(side, &trial).map(|trial| &trial.variant);
    let proof = Proof { experiment: subject.bench.experiment_on(variants), slowdown, part };
    let cut = Cut { side, skips };
    // The last three only rank the candidates of a search.
    let lead = Lead { cut, trial, movement, idle_on_other_side: false, mirror: None, cost: 0.0 };
    Some(Finding { lead, proof })
}
