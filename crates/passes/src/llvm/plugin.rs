//! Builds the two plugins, with the compiler that will load them if that compiles C. The functions return the
//! option that loads them.

use std::{fs, path::Path};

use super::LlvmPasses;
use crate::{CallInput, Error, PassUnit, Skip, args};

/// The gate's name in the scratch directory. Building it takes longer than a small compile, so a
/// caller may carry this file from one scratch directory to the next.
pub const GATE: &str = "gate.so";

/// A gate that skips what `rules` cover, and the executions with these ascending `numbers`.
pub(super) fn gate(llvm: &LlvmPasses, rules: &[Skip], numbers: &[u32]) -> Result<String, Error> {
    let driver = llvm.driver;
    let built = std::path::absolute(driver.scratch.join(GATE))?;
    if !built.exists() {
        // LLVM 22 brought both `-opt-bisect=` and the second version of its interface for plugins.
        let api = 1 + u8::from(llvm.support.intervals);
        build(llvm, &format!("#define LLVM_PLUGIN_API {api}\n{}", include_str!("gate.c")), &built)?;
    }
    let mut fields = args![rules.len()];
    for (pass, unit, occurrence) in rules.iter().map(Skip::pattern) {
        let unit = match unit {
            None => "",
            Some(PassUnit::Module) => "[module]",
            Some(PassUnit::Function(symbol)) => symbol,
        };
        fields.extend(args![pass, unit, occurrence.unwrap_or(0)]);
    }
    fields.push(numbers.len().to_string());
    fields.extend(numbers.iter().map(u32::to_string));
    let copy =
        driver.write(&format!("{GATE}.rules"), fields.join("\0") + "\0")?.with_file_name(GATE);
    fs::copy(built, &copy)?;
    Ok(format!("{}{}", llvm.front_end.plugin_option, copy.display()))
}

/// Prints the names of options that no help lists.
pub(super) fn hidden_options(llvm: &LlvmPasses) -> Result<String, Error> {
    let library = llvm.driver.directory()?.join("hidden.so");
    build(llvm, include_str!("hidden.c"), &library)?;
    Ok(format!("{}{}", llvm.front_end.plugin_option, library.display()))
}

fn build(llvm: &LlvmPasses, source: &str, library: &Path) -> Result<(), Error> {
    let compiler = match llvm.front_end.compiles_c {
        true => CallInput::Bare,
        false => CallInput::Program(Path::new("cc")),
    };
    llvm.driver.build_library(compiler, source, library)
}
