//! Stops one compiler in its middle end, and lets another finish the IR from there.

use std::path::Path;

use super::log::{self, Gated};
use super::skip::is_scaffolding;
use super::{LlvmPasses, words};
use crate::{CallInput, CompileOutcome, Error, PipelinePart, PipelinePoint, args};

impl LlvmPasses<'_> {
    pub(super) fn export(&self, point: &PipelinePoint) -> Result<CompileOutcome, Error> {
        let without_middle_end = self.without_middle_end()?;
        let limit = |id, back: u32| match self.middle_number(id, &[])? {
            Some(number) => Ok(self.llvm([format!("-opt-bisect-limit={}", number - back)])),
            None => Err(Error::Unsupported(format!(
                "{id} is not an optional execution of this middle end"
            ))),
        };
        let stop = match point {
            PipelinePoint::Start => without_middle_end,
            PipelinePoint::Before(id) => limit(id, 1)?,
            PipelinePoint::After(id) => limit(id, 0)?,
            PipelinePoint::End => Vec::new(),
        };
        Ok(CompileOutcome::of(self.run(CallInput::Own, &[stop, args!["-emit-llvm"]].concat())?)?)
    }

    pub(super) fn import(&self, ir: &Path, from: &PipelinePoint) -> Result<CompileOutcome, Error> {
        let without_middle_end = self.without_middle_end()?;
        let ir = self.driver.write("input.bc", std::fs::read(ir)?)?;
        let input = CallInput::Instead(&ir);
        let (anchor, inclusive) = match from {
            PipelinePoint::Start => return Ok(CompileOutcome::of(self.run(input, &[])?)?),
            PipelinePoint::End => {
                return Ok(CompileOutcome::of(self.run(input, &without_middle_end)?)?);
            }
            PipelinePoint::Before(id) => (id, false),
            PipelinePoint::After(id) => (id, true),
        };
        let position =
            |listing: &[Gated]| listing.iter().position(|gated| gated.ids.contains(anchor));
        let settled = self.settle(input, &[], |listing| {
            let end = position(listing).map_or(listing.len(), |at| at + usize::from(inclusive));
            let done = |gated: &&Gated| {
                gated.stage == PipelinePart::Middle && !is_scaffolding(&gated.ids[0])
            };
            listing[..end].iter().filter(done).map(|gated| gated.number).collect()
        })?;
        if settled.finished.status.success()
            && position(&log::gated(&settled.finished.stderr)?).is_none()
        {
            return Err(Error::Unsupported(format!("{anchor} does not occur on this IR")));
        }
        Ok(CompileOutcome::of(settled.finished)?)
    }

    fn without_middle_end(&self) -> Result<Vec<String>, Error> {
        let options = self.front_end.without_middle_end.map(words);
        options
            .ok_or_else(|| Error::Unsupported("this compiler cannot take IR as its input".into()))
    }
}
