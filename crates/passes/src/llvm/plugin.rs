//! Builds the two plugins, each with the compiler that will load it. The functions return the
//! option that loads them.

use std::fmt::Write;

use crate::compile::{Driver, args};
use crate::{Error, Input, Skip, Unit};

/// A gate that skips what `rules` cover, and the runs with these ascending `numbers`.
pub(super) fn gate(driver: Driver<'_>, rules: &[Skip], numbers: &[u32]) -> Result<String, Error> {
    let mut source = format!("{}\nstruct rule rules[] = {{\n", include_str!("gate.c"));
    for (pass, unit, occurrence) in rules.iter().map(Skip::pattern) {
        let unit = match unit {
            None => "0".to_owned(),
            Some(Unit::Module) => literal("[module]"),
            Some(Unit::Function(symbol)) => literal(symbol),
        };
        let _ = writeln!(source, "{{{}, {unit}, {}}},", literal(pass), occurrence.unwrap_or(0));
    }
    source.push_str("{0}};\nconst int skipped[] = {");
    source.extend(numbers.iter().map(|number| format!("{number},")));
    source.push_str("0};\n");
    build(driver, &source)
}

/// Prints the names of options that no help lists.
pub(super) fn hidden_options(driver: Driver<'_>) -> Result<String, Error> {
    build(driver, include_str!("hidden.c"))
}

fn build(driver: Driver<'_>, source: &str) -> Result<String, Error> {
    let source = driver.write("plugin.c", source)?;
    let library = source.with_extension("so");
    let (source, library) = (source.display(), library.display());
    driver.expect(
        Input::Bare,
        &args!["-w", "-shared", "-fPIC", "-nostdlib", "-x", "c", source, "-o", library],
    )?;
    Ok(format!("-fplugin={library}"))
}

fn literal(text: &str) -> String {
    let escaped: String = text.bytes().map(|byte| format!("\\{byte:03o}")).collect();
    format!("\"{escaped}\"")
}
