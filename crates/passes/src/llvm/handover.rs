//! Stops one clang in its middle end, and lets another finish the IR from there.

use std::path::Path;

use super::Llvm;
use super::log::{self, Gated};
use super::skip::is_scaffolding;
use crate::compile::args;
use crate::{Error, Family, Input, Outcome, Point, Stage};

impl Llvm<'_> {
    pub(super) fn export(&self, point: &Point) -> Result<Outcome, Error> {
        self.require_clang()?;
        let limit = |id, back: u32| match self.middle_number(id, &[])? {
            Some(number) => Ok(self.llvm([format!("-opt-bisect-limit={}", number - back)])),
            None => Err(Error::Unsupported(format!(
                "{id} is not an optional execution of this middle end"
            ))),
        };
        let stop = match point {
            Point::Start => args!["-Xclang", "-disable-llvm-passes"],
            Point::Before(id) => limit(id, 1)?,
            Point::After(id) => limit(id, 0)?,
            Point::End => Vec::new(),
        };
        Ok(Outcome::of(self.run(Input::Own, &[stop, args!["-emit-llvm"]].concat())?)?)
    }

    pub(super) fn import(&self, ir: &Path, from: &Point) -> Result<Outcome, Error> {
        self.require_clang()?;
        let ir = self.driver.write("input.bc", std::fs::read(ir)?)?;
        let input = Input::Instead(&ir);
        let (anchor, inclusive) = match from {
            Point::Start => return Ok(Outcome::of(self.run(input, &[])?)?),
            Point::End => {
                return Ok(Outcome::of(
                    self.run(input, &args!["-Xclang", "-disable-llvm-passes"])?,
                )?);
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
        Ok(Outcome::of(settled.finished)?)
    }

    fn require_clang(&self) -> Result<(), Error> {
        match self.support.family {
            Family::Clang => Ok(()),
            _ => Err(Error::Unsupported("rustc cannot take IR as its input".into())),
        }
    }
}
