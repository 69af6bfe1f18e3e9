//! Commands that are split into words here, since no shell will run them.

use std::path::Path;

use anyhow::{Context, Result};
use perfsect_model::spec::Compiler;

use crate::snapshot::{self, Origin};

/// The words as a shell would split them, or none if a quote is never closed.
pub fn as_written(command: &str) -> Option<Vec<String>> {
    let mut words = shlex::split(command)?;
    // shlex makes an empty word of a continued line.
    words.retain(|word| !word.is_empty() || !command.contains("\\\n"));
    Some(words)
}

/// Splits a command that will run in many directories, and so needs its files by absolute path.
pub fn split(option: &str, command: &str, origin: &Origin) -> Result<Vec<String>> {
    let words = as_written(command)
        .with_context(|| format!("{option} has a quote that is never closed"))?;
    Ok(relocated(&words, origin))
}

/// The same for a compiler, whose flags start at the first word with a dash.
pub fn compiler(option: &str, command: &str, origin: &Origin) -> Result<Compiler> {
    let mut program = split(option, command, origin)?;
    program.retain(|word| !word.is_empty());
    let flags = program.split_off(program.iter().take_while(|word| !word.starts_with('-')).count());
    Ok(Compiler { program, cxx: None, flags })
}

/// The same for a command that is split already.
pub fn relocated(words: &[String], origin: &Origin) -> Vec<String> {
    words.iter().map(|word| origin.relocate(&anchored(word, origin))).collect()
}

/// A word with the relative path in it made absolute, as in `./cc`, `-Idir` or `-fplugin=p.so`.
fn anchored(word: &str, origin: &Origin) -> String {
    let takes_directory = ["-I", "-L", "-B"].iter().any(|option| word.starts_with(option));
    let start = match word.find('=') {
        _ if takes_directory => 2,
        _ if word.starts_with("-D") => word.len(),
        Some(equals) => equals + 1,
        None => 0,
    };
    let (option, path) = word.split_at(start);
    let looks_like_path = !path.is_empty() && (takes_directory || path.contains(['/', '.']));
    let mut places = [Path::new("."), &origin.path].into_iter().map(|base| base.join(path));
    match places.find(|place| looks_like_path && Path::new(path).is_relative() && place.exists()) {
        Some(place) => format!("{option}{}", snapshot::resolved(&place).unwrap_or(place).display()),
        None => word.to_owned(),
    }
}
