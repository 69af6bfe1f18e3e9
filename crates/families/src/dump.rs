//! `perfsect dump`, for the compile that a user has typed.

use perfsect_model::pass::Support;
use perfsect_passes::{
    CompileDriver,
    dump::{self, DumpError, DumpOptions, DumpSummary},
};

use crate::{
    process::CompileProcess,
    rustc::cargo::{self, CrateCall},
};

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
    // All that the compiler writes goes here.
    let scratch = tempfile::tempdir().map_err(DumpError::at(&std::env::temp_dir()))?;
    let (words, directory, variables) = if cargo::is_cargo(&options.command[0]) {
        let call =
            cargo::find_call(&options.command, options.crate_name.as_deref(), scratch.path());
        let CrateCall { words, directory, variables, .. } = call.map_err(DumpError::Usage)?;
        (words, directory, variables)
    } else {
        (options.command.clone(), ".".into(), Vec::new())
    };
    let (program, arguments) = CompileProcess::split_typed(&words);
    let family = CompileProcess::detect(program, &directory).map_err(unusable)?;
    let process = CompileProcess::new(family, program, arguments, &directory)
        .map_err(|error| DumpError::Usage(format!("{error}; write it as in `clang -O2 -c x.c`")))?
        .with_environment(variables);
    let driver = CompileDriver { compile: &process, scratch: scratch.path() };
    let compile = family.control(driver, Support::none(family.stored_name())).map_err(unusable)?;
    dump::run(options, Some(&compile))
}
