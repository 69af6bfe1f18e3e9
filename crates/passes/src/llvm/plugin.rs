//! Builds the two plugins, each with the compiler that will load it. The functions return the
//! option that loads them.

use std::fs;

use crate::compile::CompileDriver;
use crate::{Error, PassUnit, Skip, args};

/// The gate's name in the scratch directory. Building it takes longer than a small compile, so a
/// caller may carry this file from one scratch directory to the next.
pub const GATE: &str = "gate.so";

/// A gate that skips what `rules` cover, and the executions with these ascending `numbers`.
pub(super) fn gate(
    driver: CompileDriver<'_>,
    rules: &[Skip],
    numbers: &[u32],
) -> Result<String, Error> {
    let built = std::path::absolute(driver.scratch.join(GATE))?;
    if !built.exists() {
        driver.build_library(include_str!("gate.c"), &built)?;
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
    Ok(format!("-fplugin={}", copy.display()))
}

/// Prints the names of options that no help lists.
pub(super) fn hidden_options(driver: CompileDriver<'_>) -> Result<String, Error> {
    let library = driver.directory()?.join("hidden.so");
    driver.build_library(include_str!("hidden.c"), &library)?;
    Ok(format!("-fplugin={}", library.display()))
}
