//! Tells a change of rustc from one of its LLVM, where the code of two releases does not mix.
//!
//! The older rustc's IR goes through each release's LLVM. Both objects then have the older one's symbols
//! and layouts, so the function can be put into its program from either.

use perfsect_model::{
    Sides,
    finding::Note,
    pass::{Alteration, PipelinePoint, origin},
};
use perfsect_search::Care;

use super::subject::{HALFWAY, PassProof, PassSubject};
use crate::{farm::lab::on_both, program::screener::CodeVariant};

pub const LLVM: &str = "LLVM";

pub enum Changed {
    /// With the function from each side's LLVM.
    Llvm(Box<Sides<CodeVariant>>),
    Rustc,
}

impl Changed {
    pub fn note(&self) -> Note {
        match self {
            Self::Llvm(_) => Note::ChangeIsLlvms,
            Self::Rustc => Note::ChangeIsRustcs,
        }
    }

    pub async fn prove(&self, subject: &PassSubject<'_>) -> Option<PassProof> {
        let Self::Llvm(variants) = self else { return None };
        subject.prove_aside((**variants).as_ref()).await
    }
}

/// None if the IR cannot be handed over, or the slowdown does not survive that.
pub async fn find(subject: &PassSubject<'_>) -> Option<Changed> {
    let (site, screener) = (subject.site, &subject.whole_runs);
    let older = site.older();
    let through = async |rustc, llvm| {
        let ir =
            site.alter(rustc, Alteration::StopAt(PipelinePoint::Start)).await.map_err(drop)?.blob;
        let resume = Alteration::Resume { ir, from: PipelinePoint::Start };
        let altered = site.alter(llvm, resume).await.map_err(drop)?;
        // Without the function, nothing of this object would be measured.
        let mut symbols = altered.functions.iter();
        symbols.find(|symbol| origin(symbol) == site.function[rustc]).ok_or(())?;
        site.with_function_of(rustc, altered.blob).await.ok_or(())
    };
    let variants = on_both(async |side| through(older, side).await).await.ok()?;
    if screener.exceeds(variants.as_ref(), HALFWAY, Care::Decisive).await? {
        return Some(Changed::Llvm(variants.into()));
    }
    // A handover has one codegen unit, which may itself hide the slowdown.
    let controls = on_both(async |side| through(side, side).await).await.ok()?;
    screener.exceeds(controls.as_ref(), HALFWAY, Care::Decisive).await?.then_some(Changed::Rustc)
}
