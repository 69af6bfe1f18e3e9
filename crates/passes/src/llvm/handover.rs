//! Stops one compiler in its middle end, and lets another finish the IR from there.

use std::path::Path;

use super::log::{self, Gated};
use super::skip::is_scaffolding;
use super::{LlvmPasses, words};
use crate::{CallInput, CompileOutcome, Error, Point, Stage, args};

impl LlvmPasses<'_> {
    pub(super) fn export(&self, point: &Point) -> Result<CompileOutcome, Error> {
        let without_middle_end = self.without_middle_end()?;
        let limit = |id, back: u32| match self.middle_number(id, &[])? {
            Some(number) => Ok(self.llvm([format!("-opt-bisect-limit={}", number - back)])),
            None => Err(Error::Unsupported(format!(
                "{id} is not an optional execution of this middle end"
            ))),
        };
        let stop = match point {
            Point::Start => without_middle_end,
            Point::Before(id) => limit(id, 1)?,
            Point::After(id) => limit(id, 0)?,
            Point::End => Vec::new(),
        };
        Ok(CompileOutcome::of(self.run(CallInput::Own, &[stop, args!["-emit-llvm"]].concat())?)?)
    }

    pub(super) fn import(&self, ir: &Path, from: &Point) -> Result<CompileOutcome, Error> {
        let without_middle_end = self.without_middle_end()?;
        let ir = self.driver.write("input.bc", std::fs::read(ir)?)?;
        let input = CallInput::Instead(&ir);
        let (anchor, inclusive) = match from {
            Point::Start => return Ok(CompileOutcome::of(self.run(input, &[])?)?),
            Point::End => {
                return Ok(CompileOutcome::of(self.run(input, &without_middle_end)?)?);
            }
            Point::Before(id) => (id, false),
            Point::After(id) => (id, true),
        };
        let position =
            |listing: &[Gated]| listing.iter().position(|gated| gated.ids.contains(anchor));
        let settled = self.settle(input, &[], |listing| {
            let end = position(listing).map_or(listing.len(), |at| at + usize::from(inclusive));
            let done =
                |gated: &&Gated| gated.stage == Stage::Middle && !is_scaffolding(&gated.ids[0]);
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
