//! How far the levels below a function have come, and their checkpoints.

use perfsect_model::{Digest, finding::Culprit, pass::Alteration, spec::Level};
use perfsect_search::Interval;

use super::{
    disabled::DisabledPasses, evidence::Changes, search::ProvenCandidate, subject::PassSubject,
    sweep::Candidate,
};
use crate::{
    farm::timing::Slowdown,
    shared::{
        checkpoint::{Passes, Proven, ProvenSkips},
        findings,
    },
};

pub struct PassProgress {
    pub culprits: Vec<Culprit>,
    /// The first culprit's disabled passes, while its transformation has yet to be searched for.
    pub pending: Option<ProvenCandidate>,
}

impl PassProgress {
    /// `share` is the function's.
    pub fn record(&self, subject: &PassSubject, share: f64, changes: &Changes) {
        let pending =
            self.pending.as_ref().map(|ProvenCandidate { candidate, proof }| ProvenSkips {
                side: candidate.disabled.side,
                skips: candidate.disabled.skips.clone(),
                object: subject.object(&candidate.variant),
                movement: candidate.movement,
                part: proof.part,
            });
        let passes =
            Passes { share, culprits: self.culprits.clone(), files: changes.files(), pending };
        let (about, whole) = question(subject);
        subject.bench.timing.checkpoint(about, whole, Proven::Passes(passes.into()));
    }

    pub fn is_recorded(subject: &PassSubject) -> bool {
        subject.bench.lab.recorded(question(subject).0).is_some()
    }

    /// What an earlier release proved of the very same objects.
    pub async fn resume(subject: &PassSubject<'_>, share: f64, changes: &Changes) -> Option<Self> {
        let adopt = async |proven| {
            let Proven::Passes(passes) = proven else { return None };
            let Passes { share: then, mut culprits, files, pending } = *passes;
            let pending = match pending {
                Some(disabled) => Some(finding(subject, disabled, culprits.first()?).await?),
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

fn question(subject: &PassSubject) -> (Digest, Interval) {
    let objects = subject.ends.as_ref().map(|end| subject.object(end));
    let compilers = subject.site.suspect.compilers.as_ref().map(ToString::to_string);
    // This level knows its slowdown only from a few quick runs.
    let gap = subject.whole_runs.gap();
    let about = Digest::of_value(&(Level::Pass, &subject.site.function.bad, objects, compilers));
    (about, Interval { estimate: gap, low: gap / 1.5, high: gap * 1.5 })
}

/// None unless disabling the passes still gives the object that they were proven with.
async fn finding(
    subject: &PassSubject<'_>,
    proven: ProvenSkips,
    pass: &Culprit,
) -> Option<ProvenCandidate> {
    let ProvenSkips { side, skips, object, movement, part } = proven;
    let variant = subject.site.variant(side, Alteration::Skip(skips.clone())).await;
    let variant = variant.filter(|variant| subject.object(variant) == object)?;
    let slowdown = Slowdown::of(&pass.proof.intervals()?);
    let proof = subject.remember(subject.against_end(side, &variant), slowdown, part)?;
    let disabled = DisabledPasses { side, skips };
    // The last three only rank the candidates of a search.
    let candidate = Candidate {
        disabled,
        variant,
        movement,
        is_partial: false,
        idle_on_other_side: false,
        cost: 0.0,
    };
    Some(ProvenCandidate { candidate, proof })
}
