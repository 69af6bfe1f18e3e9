//! Finds out whether the compilers are given different programs or different profiles.
//!
//! Under `#if __GNUC__ >= 12`, or with another release's headers, the slow code is in the source. With
//! profile-guided optimisation it may be in the counts that each side's training gave. Some pass then
//! acts on that, but is not to blame.

use std::collections::BTreeMap;

use perfsect_model::{Digest, Side, finding::Note, pass::Alteration};

use super::subject::{PassProof, PassSubject};
use crate::program::screener::CodeVariant;

const PROFILE_EXTENSIONS: [&str; 3] = [".gcda", ".profdata", ".profd"];

/// What a compile's passes are given, where that is proven to make the difference.
#[derive(Clone, Copy)]
pub enum Input {
    Source,
    Profile,
}

impl Input {
    /// As a culprit of the kind `stage`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "preprocessor",
            Self::Profile => "profile",
        }
    }

    pub fn note(self) -> Note {
        match self {
            Self::Source => Note::SourceDiffers,
            Self::Profile => Note::ProfileDiffers,
        }
    }
}

pub async fn blame(subject: &PassSubject<'_>) -> Option<(Input, PassProof)> {
    match source(subject).await {
        Some(proof) => Some((Input::Source, proof)),
        None => Some((Input::Profile, profile(subject).await?)),
    }
}

/// Proof that a compiler changes sides when it gets the other one's preprocessed source.
async fn source(subject: &PassSubject<'_>) -> Option<PassProof> {
    // One release may not be able to read the other's headers.
    for side in [Side::Bad, Side::Good] {
        let Some(swapped) = on_source_of(subject, side, side.other()).await else { continue };
        if !subject.changes_sides(side, &swapped).await? {
            return None;
        }
        let control = on_source_of(subject, side, side).await?;
        if subject.changes_sides(side, &control).await? {
            return None;
        }
        return subject.prove(subject.against_end(side, &swapped)).await;
    }
    None
}

async fn on_source_of(
    subject: &PassSubject<'_>,
    compiler: Side,
    source: Side,
) -> Option<CodeVariant> {
    let text = subject.site.alter(source, Alteration::Preprocess).await.ok()?.blob;
    let what = format!("on the {source} compiler's preprocessed source");
    subject.variant(compiler, Alteration::Source(text), what).await
}

/// Proof that the bad compiler is fast with the good side's profile. The good one must be slow with the
/// bad side's too, because a compiler that cannot use a profile goes on without it.
async fn profile(subject: &PassSubject<'_>) -> Option<PassProof> {
    let swapped = async |side: Side| {
        let (own, theirs) = (profiles(subject, side), profiles(subject, side.other()));
        (own != theirs).then_some(())?;
        let what = format!("with the {} side's profile", side.other());
        let variant = subject.variant(side, Alteration::Files(theirs), what).await?;
        subject.changes_sides(side, &variant).await?.then_some(variant)
    };
    let cured = swapped(Side::Bad).await?;
    swapped(Side::Good).await?;
    subject.prove(subject.against_end(Side::Bad, &cured)).await
}

/// Those that a side's build made, and then read for the function's unit.
fn profiles(subject: &PassSubject<'_>, side: Side) -> BTreeMap<String, Digest> {
    let (linker, unit) = (&subject.bench.linker, subject.site.unit);
    let sources = linker.ends[side].build.sources_of(linker.position(unit, side));
    let units = sources.map(|(_, source)| source).chain([linker.unit(unit, side)]);
    let generated = units.flat_map(|unit| &unit.generated);
    let is_profile = |path: &str| PROFILE_EXTENSIONS.iter().any(|end| path.ends_with(end));
    generated
        .filter(|(path, _)| is_profile(path))
        .map(|(path, blob)| (path.clone(), *blob))
        .collect()
}
