//! Finds out whether the compilers are given different programs.
//!
//! Under `#if __GNUC__ >= 12`, or with another release's headers, the slow code is in the source.
//! Some pass then acts on it, but is not to blame.

use perfsect_model::{Side, pass::Alteration};

use super::subject::{PassProof, PassSubject};
use crate::program::screener::CodeVariant;

pub const NAME: &str = "preprocessor";

/// Proof that a compiler changes sides when it gets the other one's preprocessed source.
pub async fn blame(subject: &PassSubject<'_>) -> Option<PassProof> {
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
