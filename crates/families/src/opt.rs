//! LLVM's `opt`, which `perfsect compile-time` can study. No build calls it as its compiler.

use std::{ffi::OsString, path::Path};

use perfsect_model::option_groups;
use perfsect_passes::{
    CallInput, CompileDriver, Error, args,
    llvm::CodegenNames,
    timing::{self, Copies, Ledger},
};

use crate::{
    command_line::{self, Argument},
    family::Family,
};

pub struct Opt;

impl Family for Opt {
    fn name(&self) -> &'static str {
        "opt"
    }

    fn recognises(&self, said: &str) -> bool {
        said.contains("LLVM version ")
    }

    fn target_option(&self) -> Option<&'static str> {
        None
    }

    /// Many of its options start as a driver's `-o` and `-x` do.
    fn parse<'a>(&self, arguments: &'a [String]) -> Vec<Argument<'a>> {
        let parse = |group: &'a [String]| match group[0].as_str() {
            word if word.starts_with('-') && word != "-o" && !word.starts_with("-o=") => {
                vec![Argument::Option(group)]
            }
            _ => command_line::parse(group, &[]),
        };
        option_groups(arguments).into_iter().flat_map(parse).collect()
    }

    fn is_output_option(&self, _: &str) -> bool {
        false
    }

    fn output_options(&self, output: &Path) -> Vec<OsString> {
        vec!["-o".into(), output.into()]
    }

    fn divide_time(&self, driver: CompileDriver<'_>, ledger: &mut Ledger) -> Result<(), Error> {
        let file = driver.directory()?.join("trace.json");
        let into = format!("-time-trace-file={}", file.display());
        let granularity = format!("-{}", timing::TRACE_GRANULARITY);
        driver.expect(CallInput::Own, &args!["-time-trace", granularity, into])?;
        timing::read_trace(&file, &CodegenNames::default(), ledger)
    }

    fn copies(
        &self,
        driver: CompileDriver<'_>,
        source: &Path,
        count: u32,
    ) -> Result<Copies, Error> {
        // Printed anew, since the user's may be bitcode, or laid out by hand.
        let ir = driver.directory()?.join("input.ll");
        driver.expect(CallInput::Bare, &args!["-S", source.display(), "-o", ir.display()])?;
        timing::copy_ir(driver, &ir, count)
    }

    fn compiler_proper(&self) -> Option<&'static str> {
        None
    }
}
