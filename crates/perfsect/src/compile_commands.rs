//! Reads a compile_commands.json, as the JSON Compilation Database format defines it.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use perfsect_model::{
    ROOT,
    spec::{Driver, ListedCompile},
};
use serde::Deserialize;

use crate::{config::read_text, snapshot::Origin};

/// About 100,000 entries with long commands.
const MOST_BYTES: u64 = 128 << 20;

/// Entries that call these run as they are, on both sides.
const OTHER_LANGUAGES: [&str; 7] = ["as", "nasm", "yasm", "nvcc", "gfortran", "flang", "rustc"];

#[derive(Deserialize)]
struct Entry {
    directory: String,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

pub fn read(file: &Path, origin: &Origin) -> Result<Vec<ListedCompile>> {
    let entries: Vec<Entry> =
        serde_json::from_str(&read_text(file, MOST_BYTES)?).map_err(|error| {
            anyhow!("{error}; it must be a JSON list, as CMake, Meson and Bear write")
        })?;
    if entries.is_empty() {
        bail!("it lists no compiles");
    }
    let beside = std::path::absolute(file)?.with_file_name("");
    let listed = |(entry, number): (Entry, usize)| {
        listed(entry, &beside, origin).context(format!("entry {number}"))
    };
    let mut compiles = entries.into_iter().zip(1..).map(listed).collect::<Result<Vec<_>>>()?;
    // Bear also lists the process that clang's driver starts.
    compiles.retain(|compile| compile.arguments.first().is_none_or(|word| word != "-cc1"));
    Ok(compiles)
}

fn listed(entry: Entry, beside: &Path, origin: &Origin) -> Result<ListedCompile> {
    let words = match (entry.arguments, entry.command) {
        (Some(arguments), _) => arguments,
        (None, Some(command)) => shlex::split(&command).context("its command has an open quote")?,
        (None, None) => bail!("it has neither `arguments` nor `command`"),
    };
    if words.iter().any(|word| word.contains('\0')) {
        bail!("its command has a NUL character");
    }
    let directory = beside.join(&entry.directory);
    let directory =
        origin.relocate(&directory.canonicalize().unwrap_or(directory).to_string_lossy());
    if !directory.starts_with(ROOT) {
        bail!(
            "its directory, {}, is outside --dir; generate the file again in a build directory \
             inside the tree",
            entry.directory
        );
    }
    let is_launcher =
        |word: &&String| ["ccache", "sccache", "distcc", "icecc"].iter().any(|l| word.ends_with(l));
    let mut words = words.iter().skip_while(is_launcher);
    let driver = words.next().context("its command is empty")?;
    let name = driver.rsplit('/').next().unwrap_or(driver);
    let driver = match name.split(['-', '.']).any(|part| OTHER_LANGUAGES.contains(&part)) {
        true => Driver::Host(origin.relocate(driver)),
        false if name.contains("++") => Driver::Cxx,
        false => Driver::C,
    };
    let arguments = words.map(|word| origin.relocate(word)).collect();
    Ok(ListedCompile { directory, driver, arguments })
}
