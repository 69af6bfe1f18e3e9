//! Builds `gate.c` with the compiler that will load it, with its decisions compiled in.

use std::fmt::Write;

use crate::compile::{Driver, args};
use crate::{Error, Input, Skip, Unit};

/// The option that loads a gate which skips what `rules` cover, and the runs with these ascending
/// `numbers`.
pub(super) fn build(driver: Driver<'_>, rules: &[Skip], numbers: &[u32]) -> Result<String, Error> {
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

    let source = driver.write("gate.c", source)?;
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
