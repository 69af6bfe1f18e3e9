//! Commands that are split into words here, since no shell will run them.

use std::path::Path;

use anyhow::{Context, Result};
use perfsect_model::spec::Compiler;
use perfsect_toolchain::observe::compilers::is_launcher;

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
    // It would answer from its cache, or compile where nothing is observed or timed.
    if program.len() > 1 && is_launcher(Path::new(&program[0])) {
        program.remove(0);
    }
    Ok(Compiler { program, cxx: None, flags })
}

/// The same for a command that is split already.
pub fn relocated(words: &[String], origin: &Origin) -> Vec<String> {
    let before = [""].into_iter().chain(words.iter().map(String::as_str));
    words
        .iter()
        .zip(before)
        .map(|(word, before)| origin.relocate(&anchored(word, before, origin)))
        .collect()
}

/// The options whose value, in the same word or the next, is a directory.
const TAKE_A_DIRECTORY: [&str; 6] = ["-I", "-L", "-B", "-isystem", "-iquote", "-idirafter"];

/// A word with the relative path in it made absolute, as in `./cc`, `-Idir` or `-fplugin=p.so`.
fn anchored(word: &str, before: &str, origin: &Origin) -> String {
    let joined = TAKE_A_DIRECTORY.iter().find(|option| word.starts_with(**option));
    let takes_directory = joined.is_some() || TAKE_A_DIRECTORY.contains(&before);
    let start = match (joined, word.find('=')) {
        (Some(option), _) => option.len(),
        _ if word.starts_with("-D") => word.len(),
        (_, Some(equals)) => equals + 1,
        (_, None) => 0,
    };
    let (option, path) = word.split_at(start);
    let looks_like_path = !path.is_empty() && (takes_directory || path.contains(['/', '.']));
    let mut places = [Path::new("."), &origin.path].into_iter().map(|base| base.join(path));
    match places.find(|place| looks_like_path && Path::new(path).is_relative() && place.exists()) {
        Some(place) => format!("{option}{}", snapshot::resolved(&place).unwrap_or(place).display()),
        None => word.to_owned(),
    }
}
