//! Finds the files that `--make-compiler` names, so that they travel with it and key its cache.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result};
use perfsect_model::{
    Sides,
    history::{CHECKOUT, CompilerRecipe},
    spec::Environment,
};
use regex::{Captures, Regex};

use super::Git;
use crate::{
    environment,
    snapshot::{self, Uploads},
};

/// A shell operator, or a word with its quotes.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"[;&|()<>\n]|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()<>'"\\])+"#).expect("valid")
});
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^~|\$(\w+)|\$\{(\w+)\}").expect("valid"));

/// What may stand before a file that is run, one that is read, and one that is written.
const RUNS: [&str; 12] =
    ["", ";", "&", "|", "(", "\n", ".", "source", "sh", "bash", "python3", "perl"];
const READS: [&str; 4] = ["<", "-f", "-C", "apply"];
const WRITES: [&str; 3] = [">", "-o", "tee"];

const INPUT_EXTENSIONS: [&str; 7] = ["sh", "py", "patch", "diff", "cmake", "mk", "toml"];

pub fn recipe(
    command: &str,
    git: &Git,
    revisions: Sides<&str>,
    files: &mut Uploads,
) -> Result<CompilerRecipe> {
    let environment = environment::public();
    let is_tracked = |path: &str| {
        let has = |revision| git.output(&["cat-file", "-e", &format!("{revision}:{path}")], "");
        has(revisions.good).is_ok() && has(revisions.bad).is_ok()
    };
    let (mut scripts, mut rewritten, mut copied) = (BTreeMap::new(), String::new(), 0);
    let mut previous = "";
    for token in TOKEN.find_iter(command) {
        let before = std::mem::replace(&mut previous, token.as_str());
        let word = expanded(token.as_str(), &environment);
        let places = [PathBuf::from(&word), git.top.join(&word)];
        let Some(file) = places.into_iter().find(|path| path.is_file()) else { continue };
        let file = snapshot::resolved(&file)?;
        let inside = file.strip_prefix(&git.top).ok().map(|path| path.display().to_string());
        let is_relative = Path::new(&word).is_relative();
        if !is_input(before, &word, &file, inside.is_some())
            || is_relative && is_tracked(word.trim_start_matches("./"))
        {
            continue;
        }
        let path = inside.clone().unwrap_or_else(|| file.display().to_string());
        if inside.is_none() || !is_tracked(&path) {
            let bytes = fs::read(&file).with_context(|| format!("cannot read {path}"))?;
            let blob = files.store.put(&bytes)?;
            files.blobs.push(blob);
            scripts.insert(path.clone(), blob);
        }
        rewritten += &command[copied..token.start()];
        // Run where it lies, a script that looks beside itself would build the user's checkout.
        if inside.is_some() {
            rewritten += &format!("\"${CHECKOUT}\"/");
        }
        rewritten += &shlex::try_quote(&path)?;
        copied = token.end();
    }
    Ok(CompilerRecipe {
        command: rewritten + &command[copied..],
        environment: Environment::new(),
        scripts,
    })
}

/// A word as the shell will see it, as far as the variables that may be stored tell.
fn expanded(token: &str, environment: &Environment) -> String {
    let word = shlex::split(token).unwrap_or_default().concat();
    let value = |found: &Captures| {
        let name = found.get(1).or(found.get(2)).map_or("HOME", |name| name.as_str());
        environment.get(name).map_or(&found[0], String::as_str).to_owned()
    };
    VARIABLE.replace_all(&word, value).into_owned()
}

/// Whether the command reads the file. It may as well be a log or, in the user's checkout, what
/// their own build left there.
fn is_input(before: &str, word: &str, file: &Path, is_in_checkout: bool) -> bool {
    let extension = file.extension().and_then(|extension| extension.to_str());
    // The shell looks for a command without a slash on the PATH.
    let is_run = RUNS.contains(&before) && (word.contains('/') || before.len() > 1);
    let is_path = word.contains(['/', '.']);
    let is_read = is_path && READS.contains(&before)
        || INPUT_EXTENSIONS.contains(&extension.unwrap_or_default());
    let is_plausible = match Path::new(word).is_absolute() {
        true => starts_with_shebang(file),
        false if is_in_checkout => word.starts_with('.') && starts_with_shebang(file),
        false => is_path,
    };
    !WRITES.contains(&before) && (is_run || is_read || is_plausible)
}

fn starts_with_shebang(file: &Path) -> bool {
    let mut start = [0; 2];
    fs::File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}

#[cfg(test)]
mod tests {
    use perfsect_testing::seeded;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_command_comes_apart_into_the_words_that_a_shell_sees(
            words in prop::collection::vec("[a/ é\"'\\\\;&|<(#\n]{1,5}", 1..5),
            between in " |;|\n| && ",
        ) {
            let quoted = Vec::from_iter(words.iter().map(|word| shlex::try_quote(word).unwrap()));
            let command = quoted.join(&between);
            let tokens = TOKEN.find_iter(&command).map(|token| token.as_str());
            let tokens = tokens.filter(|token| ![";", "&", "\n"].contains(token));
            prop_assert_eq!(Vec::from_iter(tokens.map(|token| expanded(token, &Environment::new()))), words);
        }
    }
}
