//! Finds out whether the compilers are given different programs.
//!
//! Under `#if __GNUC__ >= 12`, or with another release's headers, the slow code is in the source.
//! Some pass then acts on it, but is not to blame.

use perfsect_model::{Side, pass::Alteration};

use super::{
    subject::{HALFWAY, Proof, Subject},
    triage::Trial,
};

pub const NAME: &str = "preprocessor";

/// Proof that a compiler changes sides when it gets the other one's preprocessed source.
pub async fn blame(subject: &Subject<'_>) -> Option<Proof> {
    // One release may not be able to read the other's headers.
    for side in [Side::Bad, Side::Good] {
        let Some(swapped) = on_source_of(subject, side, side.other()).await else { continue };
        if !subject.moves(side, &swapped, HALFWAY).await? {
            return None;
        }
        let control = on_source_of(subject, side, side).await?;
        if subject.moves(side, &control, HALFWAY).await? {
            return None;
        }
        return subject.prove(subject.against_end(side, &swapped)).await;
    }
    None
}

async fn on_source_of(subject: &Subject<'_>, compiler: Side, source: Side) -> Option<Trial> {
    let text = subject.site.alter(source, Alteration::Preprocess).await.ok()?.blob;
    let what = format!("on the {source} compiler's preprocessed source");
    subject.trial(compiler, Alteration::Source(text), what).await
}
