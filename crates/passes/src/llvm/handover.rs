//! Stops one compiler in its middle end, and lets another finish the IR from there.

use std::path::Path;

use super::{
    LlvmPasses,
    log::{self, Gated},
    skip::is_scaffolding,
    words,
};
use crate::{
    CallInput, CompileOutcome, Error, FinishedCall, PipelinePart, PipelinePoint, args,
    compile::read_text,
};

impl LlvmPasses<'_> {
    pub(super) fn export(&self, point: &PipelinePoint) -> Result<CompileOutcome, Error> {
        if self.front_end.has_mir && *point == PipelinePoint::Start {
            return self.export_from_rustc();
        }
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
        if self.front_end.has_mir && *from == PipelinePoint::Start {
            return self.import_into_rustc(ir);
        }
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
        let settled = self.settle((input, &[]), &[], |listing| {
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

    fn export_from_rustc(&self) -> Result<CompileOutcome, Error> {
        let output = self.driver.directory()?.join("module.bc");
        let options = args![
            "-Ccodegen-units=1",
            "-Cno-prepopulate-passes",
            format!("--emit=llvm-bc={}", output.display())
        ];
        Ok(CompileOutcome::of(FinishedCall { output, ..self.run(CallInput::Own, &options)? })?)
    }

    /// rustc takes no IR. Its copy of lld does, and has the same LLVM.
    fn import_into_rustc(&self, ir: &Path) -> Result<CompileOutcome, Error> {
        let asked = self.driver.expect(CallInput::Bare, &args!["--print=target-libdir"])?;
        let linker = Path::new(read_text(&asked.stdout)?.trim()).with_file_name("bin/rust-lld");
        if !linker.exists() {
            return Err(Error::Unsupported("this rustc has no rust-lld to compile IR with".into()));
        }
        let output = self.driver.directory()?.join("module.o");
        let pipeline = args!["--lto-O3", "--lto-newpm-passes=default<O3>", "--unique"];
        let own = self.driver.compile.options();
        let for_llvm =
            own.iter().filter_map(|word| word.trim_start_matches("-C").strip_prefix("llvm-args="));
        let for_llvm =
            for_llvm.flat_map(str::split_whitespace).flat_map(|option| args!["-mllvm", option]);
        let options = [
            args!["-flavor", "gnu", "-r", ir.display(), "-o", output.display()],
            pipeline,
            for_llvm.collect(),
        ];
        let finished = self.driver.run(CallInput::Program(&linker), &options.concat())?;
        Ok(CompileOutcome::of(FinishedCall { output, ..finished })?)
    }

    fn without_middle_end(&self) -> Result<Vec<String>, Error> {
        let options = self.front_end.without_middle_end.map(words);
        options
            .ok_or_else(|| Error::Unsupported("this compiler cannot take IR as its input".into()))
    }
}
