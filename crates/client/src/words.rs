//! Commands that are split into words here, since no shell will run them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use perfsect_fetch::Name;
use perfsect_model::{options::TAKE_A_DIRECTORY, spec::Compiler};
use perfsect_toolchain::observe::compilers::is_launcher;

use crate::snapshot::{self, TreeOrigin};

/// The words as a shell would split them, or none if a quote is never closed.
pub fn as_written(command: &str) -> Option<Vec<String>> {
    shlex::split(&joined_lines(command))
}

/// A shell removes each backslash and newline before it splits words, except in single quotes and
/// comments. shlex does so afterwards, which makes an empty word of one between two spaces.
fn joined_lines(command: &str) -> String {
    let (mut joined, mut chars) = (String::new(), command.chars());
    let (mut quote, mut starts_word) = (None, true);
    while let Some(next) = chars.next() {
        match (next, quote) {
            ('\\', None | Some('"')) => match chars.next() {
                Some('\n') => continue,
                escaped => joined.extend([next].into_iter().chain(escaped)),
            },
            ('#', None) if starts_word => {
                chars.find(|&c| c == '\n');
                continue;
            }
            _ => joined.push(next),
        }
        if matches!(next, '\'' | '"') && quote.is_none_or(|open| open == next) {
            quote = quote.xor(Some(next));
        }
        starts_word = matches!(next, ' ' | '\t' | '\n');
    }
    joined
}

/// Splits a command that will run in many directories, and so needs its files by absolute path.
pub fn split(option: &str, command: &str, origin: &TreeOrigin) -> Result<Vec<String>> {
    let words = as_written(command)
        .with_context(|| format!("{option} has a quote that is never closed"))?;
    Ok(relocated(&words, origin))
}

/// The same for a compiler, whose flags start at the first word with a dash.
pub fn compiler(option: &str, command: &str, origin: &TreeOrigin) -> Result<Compiler> {
    let mut program = split(option, command, origin)?;
    let is_program = |word: &&String| !word.is_empty() && !word.starts_with('-');
    let flags = program.split_off(program.iter().take_while(is_program).count());
    // It would answer from its cache, or compile where nothing is observed or timed.
    if program.len() > 1 && is_launcher(Path::new(&program[0])) {
        program.remove(0);
    }
    named(program, flags).context(option.to_owned())
}

/// A program with flags, which may be one to fetch.
pub fn named(program: Vec<String>, flags: Vec<String>) -> Result<Compiler> {
    let name = program.iter().find(|word| Name::is_meant(word));
    ensure!(
        name.is_none() || program.len() == 1,
        "only flags may go with a compiler that is fetched"
    );
    let fetched_as =
        name.map(|name| name.parse::<Name>()).transpose()?.map(|name| name.to_string());
    Ok(Compiler { fetched_as, ..Compiler::new(program, flags) })
}

/// The same for a command that is split already.
pub fn relocated(words: &[String], origin: &TreeOrigin) -> Vec<String> {
    let before = [""].into_iter().chain(words.iter().map(String::as_str));
    words
        .iter()
        .zip(before)
        .map(|(word, before)| origin.relocate(&anchored(word, before, origin)))
        .collect()
}

/// A word with the relative path in it made absolute, as in `./cc`, `-Idir` or `-fplugin=p.so`.
fn anchored(word: &str, before: &str, origin: &TreeOrigin) -> String {
    let joined = TAKE_A_DIRECTORY.iter().find(|option| word.starts_with(**option));
    let takes_directory = joined.is_some() || TAKE_A_DIRECTORY.contains(&before);
    let start = match (joined, word.find('=')) {
        (Some(option), _) => option.len(),
        _ if word.starts_with("-D") => word.len(),
        (_, Some(equals)) => equals + 1,
        (_, None) => 0,
    };
    let (option, path) = word.split_at(if Name::is_meant(word) { word.len() } else { start });
    let looks_like_path = !path.is_empty() && (takes_directory || path.contains(['/', '.']));
    let mut places = [Path::new("."), &origin.path].into_iter().map(|base| base.join(path));
    match places.find(|place| looks_like_path && Path::new(path).is_relative() && place.exists()) {
        Some(place) => format!("{option}{}", snapshot::resolved(&place).unwrap_or(place).display()),
        None => word.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn continued_lines_and_empty_words_are_read_as_a_shell_reads_them() {
        for command in [
            "cc \\\n  -I '' \\\n -O2 \"\"",
            "c\\\nc 'a\\\nb' \"it's\\\nc\" \\\n",
            "cc \\' \\\n \"\\\"\" \\\n \\\\ a\\ #b \\\n # it's \\\n",
        ] {
            let script = format!("printf '%s|' {command}");
            let printed = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
            let words = as_written(command).unwrap().join("|") + "|";
            assert_eq!(words, String::from_utf8(printed).unwrap(), "{command:?}");
        }
        assert_eq!(as_written("cc \\\n 'open"), None);
    }

    #[test]
    fn a_compiler_keeps_an_empty_value_of_a_flag() {
        let tree = tempfile::tempdir().unwrap();
        let read =
            |text| compiler("--cc", text, &TreeOrigin::new(Some(tree.path())).unwrap()).unwrap();
        let Compiler { program, flags, .. } = read("ccache \\\n cc -I '' \\\n -O2");
        assert_eq!(program, ["cc"]);
        assert_eq!(flags, ["-I", "", "-O2"]);
        assert_eq!(read("''").program, [""; 0]);
    }
}
