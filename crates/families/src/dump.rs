//! `perfsect dump`, for the compile that a user has typed.

use std::path::Path;

use perfsect_model::pass::Support;
use perfsect_passes::{
    CompileDriver,
    dump::{self, DumpError, DumpOptions, DumpSummary},
};

use crate::process::CompileProcess;

pub fn dump(options: &DumpOptions) -> Result<DumpSummary, DumpError> {
    if options.command.is_empty() {
        return dump::run(options, None);
    }
    let unusable = |error| {
        DumpError::Usage(format!(
            "cannot use `{}`: {error}; start the command with the compiler itself",
            options.command[0].display()
        ))
    };
    let directory = Path::new(".");
    let (program, arguments) = CompileProcess::split_typed(&options.command);
    let family = CompileProcess::detect(program, directory).map_err(unusable)?;
    let process = CompileProcess::new(family, program, arguments, directory)
        .map_err(|error| DumpError::Usage(format!("{error}; write it as in `clang -O2 -c x.c`")))?;
    // All that the compiler writes goes here.
    let scratch = tempfile::tempdir().map_err(DumpError::at(&std::env::temp_dir()))?;
    let driver = CompileDriver { compile: &process, scratch: scratch.path() };
    let compile = family.control(driver, Support::none(family.stored_name())).map_err(unusable)?;
    dump::run(options, Some(&compile))
}
