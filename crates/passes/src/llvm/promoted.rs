//! rustc runs ThinLTO among a crate's codegen units, which renames a static function to `NAME.llvm.HASH`
//! halfway through its pipeline. Any skipped pass changes the hash, so the logs are read without it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
    sync::LazyLock,
};

use regex::Regex;

use crate::compile::each_line;

/// The extension of the log as it was written.
const ORIGINAL: &str = "original";

static PROMOTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)([\w$.]+)\.llvm\.[0-9]+").expect("a valid pattern"));

pub fn remove_hashes(log: &Path) -> io::Result<()> {
    let original = log.with_extension(ORIGINAL);
    fs::rename(log, &original)?;
    let (mut plain, mut written) = (BufWriter::new(File::create(log)?), Ok(()));
    each_line(&original, |line| {
        let line =
            if line.contains(".llvm.") { PROMOTED.replace_all(line, "$1") } else { line.into() };
        if written.is_ok() {
            written = writeln!(plain, "{line}");
        }
    })?;
    written.and(plain.flush())
}

/// The functions, and the names that they were given in the compile that wrote this log.
pub fn with_hashes(log: &Path, mut functions: BTreeSet<String>) -> io::Result<BTreeSet<String>> {
    let original = log.with_extension(ORIGINAL);
    if original.exists() {
        each_line(&original, |line| {
            for found in
                line.contains(".llvm.").then(|| PROMOTED.captures_iter(line)).into_iter().flatten()
            {
                if functions.contains(&found[1]) {
                    functions.insert(found[0].to_owned());
                }
            }
        })?;
    }
    Ok(functions)
}
