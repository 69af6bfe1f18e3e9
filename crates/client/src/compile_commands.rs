//! Reads a compile_commands.json, as the JSON Compilation Database format defines it.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use perfsect_families::DriverName;
use perfsect_model::{
    Digest, ROOT,
    spec::{Driver, ListedCompile},
};
use perfsect_toolchain::observe::compilers::is_launcher;
use serde::Deserialize;

use crate::{snapshot::TreeOrigin, text_file, words};

/// About 100,000 entries with long commands.
const MAX_BYTES: u64 = 128 << 20;

/// Entries that call these run as they are, as do those for any language but C and C++. If that is
/// the side's own, the build's tracer then puts the side's compiler in.
const OTHER_LANGUAGES: [&str; 6] = ["as", "nasm", "yasm", "nvcc", "gfortran", "flang"];

/// A command with one of these words is a script, whose first word need not be a compiler.
const OPERATORS: [&str; 6] = ["&&", "||", ";", "|", "<", ">"];

const ONLY_COMPILES: &str = "list only the compiles, as `ninja -t compdb RULE` does";

#[derive(Deserialize)]
struct DatabaseEntry {
    directory: String,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

pub fn read(file: &Path, origin: &TreeOrigin) -> Result<Vec<ListedCompile>> {
    let entries: Vec<DatabaseEntry> = serde_json::from_str(&text_file::read(file, MAX_BYTES)?)
        .map_err(|error| {
            anyhow!("{error}; it must be a JSON list, as CMake, Meson and Bear write")
        })?;
    let beside = std::path::absolute(file)?.with_file_name("");
    let listed = |(entry, number): (DatabaseEntry, usize)| {
        listed(entry, &beside, origin).with_context(|| format!("entry {number}"))
    };
    let mut compiles = entries.into_iter().zip(1..).map(listed).collect::<Result<Vec<_>>>()?;
    // Bear also lists the process that clang's driver starts.
    compiles.retain(|compile| compile.arguments.first().is_none_or(|word| word != "-cc1"));
    // A compile that is listed twice would run twice at once, and write one object.
    let mut seen = HashSet::new();
    compiles.retain(|compile| seen.insert(Digest::of_value(compile)));
    ensure!(!compiles.is_empty(), "it lists no compiles");
    Ok(compiles)
}

fn listed(entry: DatabaseEntry, beside: &Path, origin: &TreeOrigin) -> Result<ListedCompile> {
    let words = match (entry.arguments, entry.command) {
        (Some(arguments), _) => arguments,
        (None, Some(command)) => split(&command)?,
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
    let mut words = words.iter().skip_while(|word| is_launcher(Path::new(word)));
    let driver = words.next().with_context(|| format!("its command is empty; {ONLY_COMPILES}"))?;
    let name = driver.rsplit('/').next().unwrap_or(driver);
    ensure!(
        !(name.is_empty() || name == "env" || driver.starts_with('-') || is_assignment(driver)),
        "its command starts with `{driver}`, and not with a compiler"
    );
    let arguments = Vec::from_iter(words.map(|word| origin.relocate(word)));
    let is_compiler = name.contains("cc")
        || name.contains("clang")
        || arguments.iter().any(|word| word == "-c" || word.starts_with('@'));
    let is_other = name.split(['-', '.']).any(|part| OTHER_LANGUAGES.contains(&part))
        || DriverName::parse(name).is_some_and(|name| !name.language.is_c_or_cxx());
    let driver = match is_other {
        true => Driver::Host(origin.relocate(driver)),
        false if name.contains("++") => Driver::Cxx,
        false if is_compiler => Driver::Main,
        false => bail!("`{driver}` is no compiler; {ONLY_COMPILES}"),
    };
    Ok(ListedCompile { directory, driver, arguments })
}

fn split(command: &str) -> Result<Vec<String>> {
    let words = words::as_written(command).context("its command has an open quote")?;
    match words.iter().find(|word| OPERATORS.contains(&word.as_str())) {
        Some(operator) => {
            bail!("its command has `{operator}`, but no shell runs it; {ONLY_COMPILES}")
        }
        None => Ok(words),
    }
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| !name.contains('/'))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use perfsect_testing::{damaged, resaved, seeded};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const LISTED: &str = r#"[
{ "directory": "TREE/out", "file": "../a b.c",
  "command": "/usr/bin/cc -DNAME=\\\"é\\\" -c \"TREE/a b.c\"" },

{ "output": "b.o", "arguments": ["ccache", "g++-12", "-c", "b.cc"], "directory": "." },
{ "directory": ".", "command": "clang -cc1 b.cc" },
{ "command": "g++ -c b.cc", "directory": "TREE" },
{ "directory": ".", "command": "nasm \\\n c.asm" }
]
"#;

    /// Each compile as its directory, its driver and its arguments.
    fn compiles(text: &str) -> Result<Vec<Vec<String>>, String> {
        let tree = tempfile::tempdir().unwrap();
        let origin = TreeOrigin::new(Some(tree.path())).unwrap();
        let file = origin.path.join("compile_commands.json");
        fs::write(&file, text.replace("TREE", origin.path.to_str().unwrap())).unwrap();
        let words = |ListedCompile { directory, driver, arguments }| {
            let words = [directory, format!("{driver:?}")].into_iter().chain(arguments);
            words.map(|word| perfsect_model::relative(&word)).collect()
        };
        let compiles = read(&file, &origin).map_err(|error| format!("{error:#}"))?;
        Ok(compiles.into_iter().map(words).collect())
    }

    #[test]
    fn the_compiles_are_the_same_however_the_file_is_saved() {
        let expected: [&[&str]; 3] = [
            &["./out", "Main", "-DNAME=\"é\"", "-c", "./a b.c"],
            &[".", "Cxx", "-c", "b.cc"],
            &[".", "Host(\"nasm\")", "c.asm"],
        ];
        for text in resaved(LISTED) {
            assert_eq!(compiles(&text).unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn what_is_no_compile_is_not_given_to_the_compiler() {
        for (command, phrase) in [
            (": && cc a.o -o a && :", "entry 1: its command has `&&`"),
            ("", "entry 1: its command is empty"),
            ("LC_ALL=C cc -c a.c", "starts with `LC_ALL=C`"),
            ("/usr/bin/env cc -c a.c", "starts with `/usr/bin/env`"),
            ("ccache -O2 -c a.c", "starts with `-O2`"),
            ("/usr/bin/cmake -E touch a", "`/usr/bin/cmake` is no compiler"),
            ("ar qc a.a a.o", "entry 1: `ar` is no compiler"),
            ("clang -cc1 a.c", "lists no compiles"),
        ] {
            let error = compiles(&json!([{"directory": ".", "command": command}]).to_string());
            assert!(error.as_ref().is_err_and(|error| error.contains(phrase)), "{error:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_command_gives_the_words_that_were_quoted(
            arguments in prop::collection::vec("-D[a é\"'\\\\#$*\t\n]{0,5}", 0..4),
        ) {
            let command = format!("cc {}", perfsect_model::shell_line(&arguments));
            let read = compiles(&json!([{"directory": ".", "command": command}]).to_string());
            prop_assert_eq!(&read.unwrap()[0][2..], arguments);
        }

        #[test]
        fn a_damaged_file_loses_no_compile_or_says_where(text in damaged(LISTED)) {
            match compiles(&text) {
                Ok(compiles) => prop_assert!(compiles.len() >= 3, "{:?}", compiles),
                Err(error) => {
                    let places = ["at line", "entry ", "UTF-8"];
                    prop_assert!(places.iter().any(|place| error.contains(place)), "{}", error);
                }
            }
        }
    }
}
