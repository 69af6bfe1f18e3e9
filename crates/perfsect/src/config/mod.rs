//! perfsect.toml. Each key becomes an option ahead of those on the command line, which so win, and
//! one parser checks both. All that is known of the options here comes from their declarations.

mod file;
mod options;
mod schema;

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Context, Result, bail};
use clap::{ArgMatches, Command, FromArgMatches, parser::ValueSource};
use file::{ConfigFile, ConfiguredOption};
use perfsect_client::text_file;
pub use schema::schema;

const NAME: &str = "perfsect.toml";
/// The table of tables with each benchmark's own options.
const BENCHMARKS: &str = "benchmarks";
/// The name of the only benchmark, if the file names none.
const UNNAMED: &str = "benchmark";

/// What was typed, together with what perfsect.toml adds to it.
pub struct CommandLine {
    cli: Command,
    words: Vec<OsString>,
    /// The ids of the options among `words`.
    typed: Vec<String>,
    file: ConfigFile,
    chosen: Vec<String>,
    matches: ArgMatches,
}

impl CommandLine {
    /// An error of the parser can be downcast to `clap::Error`.
    pub fn parse(mut cli: Command, words: Vec<OsString>) -> Result<Self> {
        let matches = cli.try_get_matches_from_mut(&words).map_err(anyhow::Error::msg)?;
        let (typed, file, chosen) = Default::default();
        let mut line = Self { cli, words, typed, file, chosen, matches };
        if !line.has_option("config") {
            return Ok(line);
        }
        let (name, given) = line.matches.subcommand().expect("a command is required");
        let ids = given.ids().map(ToString::to_string);
        line.typed
            .extend(ids.filter(|id| given.value_source(id) == Some(ValueSource::CommandLine)));
        line.chosen.extend(given.get_many("benchmark").into_iter().flatten().cloned());
        if let Some(file) = locate(given.get_one("config"), given.get_one("dir")) {
            let read = file::read(&file, &line.cli, name);
            line.file = read.with_context(|| format!("in {}", file.display()))?;
        }
        let ConfigFile { benchmarks, warnings, .. } = &line.file;
        warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        if let Some(unknown) = line.chosen.iter().find(|name| !benchmarks.contains_key(*name)) {
            let known =
                String::from_iter(benchmarks.keys().map(|name| format!("; there is {name}")));
            bail!("{NAME} has no [{BENCHMARKS}.{unknown}]{known}");
        }
        line.matches =
            line.with(if let [name] = &line.chosen[..] { &benchmarks[name] } else { &[] })?;
        Ok(line)
    }

    /// With a benchmark's own options, if exactly one was chosen.
    pub fn matches(&self) -> &ArgMatches {
        &self.matches
    }

    /// The names that were given to `--benchmark`.
    pub fn chosen(&self) -> &[String] {
        &self.chosen
    }

    pub fn has_sections(&self) -> bool {
        !self.file.benchmarks.is_empty()
    }

    pub fn has_option(&self, id: &str) -> bool {
        options::has(self.command(), id)
    }

    /// The command's options, or a group of them.
    pub fn options<T: FromArgMatches>(&self) -> Result<T> {
        group(&self.matches)
    }

    /// The same for each of the chosen benchmarks, or for all if none was chosen.
    pub fn benchmarks<T: FromArgMatches>(&self) -> Result<Vec<(String, T)>> {
        if self.file.benchmarks.is_empty() {
            return Ok(vec![(UNNAMED.into(), self.options()?)]);
        }
        let all = self.file.benchmarks.iter();
        all.filter(|(name, _)| self.chosen.is_empty() || self.chosen.contains(name))
            .map(|(name, own)| Ok((name.clone(), group(&self.with(own)?)?)))
            .collect()
    }

    fn command(&self) -> &Command {
        let name = self.matches.subcommand_name();
        name.and_then(|name| self.cli.find_subcommand(name)).expect("a command is required")
    }

    /// What is typed wins over a benchmark's own keys, and those win over the shared keys.
    fn with(&self, own: &[ConfiguredOption]) -> Result<ArgMatches> {
        let (mut winners, mut kept) = (Vec::from_iter(&self.typed), Vec::new());
        for layer in [own, &self.file.shared] {
            let stays = |option: &&ConfiguredOption| {
                !winners.iter().any(|winner| options::replaces(self.command(), winner, &option.id))
            };
            let layer = Vec::from_iter(layer.iter().filter(stays));
            winners.extend(layer.iter().map(|option| &option.id));
            kept.splice(..0, layer.into_iter().map(|option| &option.word));
        }
        let words = self.words[..2].iter().chain(kept).chain(&self.words[2..]);
        self.cli.clone().try_get_matches_from(words).map_err(anyhow::Error::msg)
    }
}

fn group<T: FromArgMatches>(matches: &ArgMatches) -> Result<T> {
    Ok(T::from_arg_matches(matches.subcommand().expect("a command is required").1)?)
}

/// For options that were refused. `git bisect run` takes their plain status for a regression.
pub fn asks_for_gate(cli: &Command, words: &[OsString]) -> bool {
    let in_file = || salvaged(cli, words, "gate")?.0.as_bool();
    words.iter().any(|word| word == "--gate") || in_file() == Some(true)
}

/// For options that were refused: the folder in which a CI system will look for the result.
pub fn asks_for_out(cli: &Command, words: &[OsString]) -> Option<PathBuf> {
    // Other commands mean other things by --out.
    cli.find_subcommand(words.get(1)?).filter(|command| options::has(command, "gate"))?;
    let options = Vec::from_iter(words.iter().take_while(|word| *word != "--"));
    let typed = (0..options.len()).rev().find_map(|at| match options[at].to_str()? {
        "--out" => options.get(at + 1).map(PathBuf::from),
        word => word.strip_prefix("--out=").map(PathBuf::from),
    });
    typed.or_else(|| {
        let (out, file) = salvaged(cli, words, "out")?;
        Some(file.with_file_name("").join(out.as_str()?))
    })
}

/// A key's value and its file. It is read line by line, because the mistake may be in the syntax.
fn salvaged(cli: &Command, words: &[OsString], key: &str) -> Option<(toml::Value, PathBuf)> {
    let matches = cli.clone().ignore_errors(true).try_get_matches_from(words).ok()?;
    let path = |name| matches.subcommand()?.1.try_get_one::<PathBuf>(name).ok()?;
    let file = locate(path("config"), path("dir"))?;
    let text = text_file::read(&file, text_file::SMALL).ok()?;
    Some((text.lines().find_map(|line| line.parse::<toml::Table>().ok()?.remove(key))?, file))
}

pub fn locate(given: Option<&PathBuf>, tree: Option<&PathBuf>) -> Option<PathBuf> {
    let usual = [Some(PathBuf::from(NAME)), tree.map(|tree| tree.join(NAME))];
    given.cloned().or_else(|| usual.into_iter().flatten().find(|path| path.exists()))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::commands::Cli;

    /// The options that name the ends, and `--data`, after this file and these words.
    fn ends(text: &str, typed: &str) -> Result<String> {
        let file = perfsect_testing::file(text);
        let words = "perfsect bisect".split(' ').chain(typed.split_whitespace());
        let words = words.chain(["--config", file.path().to_str().unwrap()]).map(Into::into);
        let line = CommandLine::parse(Cli::command(), words.collect())?;
        let given = line.matches().subcommand().unwrap().1;
        let shown = |id: &str| {
            let values = Vec::from_iter(given.get_raw(id)?.map(|value| value.to_str().unwrap()));
            Some(format!("{id}={}", values.join(",")))
        };
        let ids = ["good", "bad", "releases", "repo", "cc", "data"];
        Ok(Vec::from_iter(ids.into_iter().filter_map(shown)).join(" "))
    }

    #[test]
    fn a_key_is_dropped_if_a_stronger_option_conflicts_with_it() {
        let (two, list) = ("good = 'a'\nbad = 'b'\n", "releases = ['a', 'b']\n");
        let sections = format!("{two}[benchmarks.own]\n{list}");
        for (text, typed, expected) in [
            (two, "--bad c", "good=a bad=c"),
            (two, "--releases c,d", "releases=c,d"),
            (list, "--good c", "good=c"),
            (list, "--releases c --releases d", "releases=c,d"),
            ("repo = '/r'\ncc = 'gcc'", "--releases c,d", "releases=c,d"),
            ("data = '/a'", "--data /b", "data=/a,/b"),
            (&sections, "--benchmark own", "releases=a,b"),
            (&sections, "--benchmark own --bad c", "good=a bad=c"),
        ] {
            assert_eq!(ends(text, typed).unwrap(), expected, "{text} with {typed}");
        }
        for (text, typed) in [("", "--good a --releases c,d"), (&format!("{two}{list}"), "")] {
            assert!(ends(text, typed).unwrap_err().to_string().contains("cannot be used with"));
        }
    }
}
