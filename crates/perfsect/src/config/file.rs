//! Reads perfsect.toml into the words of a command line.

use std::{collections::BTreeMap, error::Error, ffi::OsString, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgAction, Command, error::ContextKind};
use perfsect_client::text_file;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{BENCHMARKS, options};
use crate::arguments::values;

/// A file's keys as one command's options.
#[derive(Debug, Default, PartialEq)]
pub struct ConfigFile {
    pub shared: Vec<ConfiguredOption>,
    pub benchmarks: BTreeMap<String, Vec<ConfiguredOption>>,
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct ConfiguredOption {
    pub id: String,
    /// As `--name=value`.
    pub word: OsString,
}

pub fn read(file: &Path, cli: &Command, command: &str) -> Result<ConfigFile> {
    // A command of several lines would otherwise hand its carriage returns to the shell.
    let text = &text_file::read(file, text_file::SMALL)?.replace("\r\n", "\n");
    let directory = file.parent().unwrap_or(Path::new(""));
    let command = cli.find_subcommand(command).context("there is no such command")?;
    let mut reader =
        ConfigReader { text, directory, cli, command, parser: cli.clone(), warnings: Vec::new() };
    let (mut table, mut benchmarks) = (DeTable::parse(text)?.into_inner(), BTreeMap::new());
    if let Some(sections) = table.remove(BENCHMARKS) {
        let expected = || format!("give each benchmark a section [{BENCHMARKS}.NAME]");
        for (name, own) in sections.get_ref().as_table().with_context(expected)? {
            let (name, own) = (name.get_ref(), own.get_ref().as_table().with_context(expected)?);
            let words = reader.benchmark(name, own);
            let words = words.with_context(|| format!("under [{BENCHMARKS}.{name}]"))?;
            benchmarks.insert(name.to_string(), words);
        }
    }
    Ok(ConfigFile { shared: reader.words(&table)?, benchmarks, warnings: reader.warnings })
}

struct ConfigReader<'a> {
    text: &'a str,
    directory: &'a Path,
    cli: &'a Command,
    command: &'a Command,
    /// Checks each key by itself, so that a mistake is told of the key and not of an option.
    parser: Command,
    warnings: Vec<String>,
}

impl ConfigReader<'_> {
    fn benchmark(&mut self, name: &str, own: &DeTable) -> Result<Vec<ConfiguredOption>> {
        values::name(name).map_err(|why| anyhow!("in its name: {why}"))?;
        for key in own.keys().map(Spanned::get_ref) {
            ensure!(
                !options::owner(self.cli, key)
                    .is_some_and(|(_, option)| options::is_shared(option)),
                "`{key}` is the same for all; move it above the first [section]"
            );
        }
        self.words(own)
    }

    fn words(&mut self, table: &DeTable) -> Result<Vec<ConfiguredOption>> {
        let (mut words, mut seen) = (Vec::new(), BTreeMap::new());
        for (key, value) in table {
            let key = key.get_ref();
            let Some((owner, option)) = options::owner(self.cli, key) else {
                return Err(self.unknown(key));
            };
            let long = option.get_long().unwrap_or_default();
            // On a command line the later of these two wins, but keys have no order.
            if let Some(other) = seen.insert(if long == "remote" { "repo" } else { long }, key) {
                bail!("`{other}` and `{key}` set the same thing; keep one");
            }
            let given = self.given(option, value).with_context(|| format!("the key `{key}`"))?;
            let line = ["perfsect", owner].into_iter().chain(given.iter().map(String::as_str));
            if let Err(error) = self.parser.try_get_matches_from_mut(line) {
                let why = error.source().map_or(error.to_string(), ToString::to_string);
                bail!("the key `{key}` cannot be {}: {why}", self.written(value));
            }
            if options::find(self.command, key).is_some() {
                let id = option.get_id();
                words.extend(
                    given
                        .iter()
                        .map(|word| ConfiguredOption { id: id.to_string(), word: word.into() }),
                );
            }
        }
        Ok(words)
    }

    /// A word for each time that the option is given.
    fn given(&mut self, option: &Arg, value: &Spanned<DeValue>) -> Result<Vec<String>> {
        let flag = format!("--{}", option.get_long().unwrap_or_default());
        let values = match (option.get_action(), value.get_ref()) {
            (ArgAction::SetTrue, DeValue::Boolean(on)) => return Ok(vec![flag; usize::from(*on)]),
            (ArgAction::SetTrue, _) => bail!("expected true or false, not {}", self.written(value)),
            (ArgAction::Append, DeValue::Array(items)) => {
                items.iter().map(|item| self.scalar(item)).collect::<Result<_>>()?
            }
            (_, DeValue::Table(variables)) if options::is_variables(option) => {
                self.variables(variables, self.written(value))?
            }
            _ => vec![self.scalar(value)?],
        };
        let word = |value: String| match options::is_path(option) {
            true => format!("{flag}={}", self.directory.join(value).display()),
            false => format!("{flag}={value}"),
        };
        Ok(values.into_iter().map(word).collect())
    }

    /// A key that is added at the end of a file falls into its last section, often this one.
    fn variables(&mut self, table: &DeTable, heading: String) -> Result<Vec<String>> {
        let mut variables = Vec::new();
        for (name, value) in table.iter().map(|(name, value)| (name.get_ref(), value)) {
            ensure!(!name.contains(['=', '\0']), "{name:?} is no name for a variable");
            if heading.starts_with('[') && options::owner(self.cli, name).is_some() {
                self.warnings.push(format!(
                    "`{name}` is under {heading}, so it is a variable; for the option, move it up"
                ));
            }
            let value = self.scalar(value).with_context(|| format!("the variable `{name}`"))?;
            variables.push(format!("{name}={value}"));
        }
        Ok(variables)
    }

    fn scalar(&self, value: &Spanned<DeValue>) -> Result<String> {
        Ok(match value.get_ref() {
            DeValue::String(text) if text.contains('\0') => bail!("it has a NUL character"),
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(whole) => {
                i128::from_str_radix(whole.as_str(), whole.radix())?.to_string()
            }
            // With its own digits: the tag 1.10 is not the tag 1.1.
            DeValue::Float(number) => number.as_str().to_owned(),
            _ => bail!("expected text in quotes, not {}", self.written(value)),
        })
    }

    /// Of a section, its heading.
    fn written(&self, value: &Spanned<DeValue>) -> String {
        self.text[value.span()].to_owned()
    }

    fn unknown(&mut self, key: &str) -> anyhow::Error {
        let (command, flag) = (self.command.get_name(), format!("--{}", key.replace('_', "-")));
        let suggestion = |owner: &Command| {
            let error = self.parser.try_get_matches_from_mut(["perfsect", owner.get_name(), &flag]);
            error.err()?.get(ContextKind::SuggestedArg).cloned()
        };
        match [self.command].into_iter().chain(options::configured(self.cli)).find_map(suggestion) {
            Some(like) => anyhow!(
                "unknown key `{key}`; did you mean `{}`?",
                like.to_string().trim_start_matches('-')
            ),
            None => anyhow!(
                "unknown key `{key}`; the keys are the options of `perfsect {command} --help`, \
                 without dashes in front and under no [section] but [env] and [{BENCHMARKS}.NAME]"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};
    use perfsect_testing::{damaged, resaved, seeded};
    use proptest::prelude::*;

    use super::*;
    use crate::commands::Cli;

    const KEYS: [&str; 7] = [
        "good = 1.10 # a tag\n",
        "link = '''\nmake\nmake bench'''\n",
        "min_effect = \"2%\"\n",
        "seed = 1_000\n",
        "data = [\n  '/a',\n\n  '/b',\n]\n",
        "gate = true\n",
        "branch = 'for another command'\n",
    ];
    const SECTIONS: &str = "[env]\nB = 0.50\nA = 'é'\n[benchmarks.small]\nrun = './b 1'\n";

    fn bisect(text: &str) -> Result<ConfigFile> {
        read(perfsect_testing::file(text).path(), &Cli::command(), "bisect")
    }

    fn expected() -> ConfigFile {
        let shared = "--data=/a --data=/b --env=A=é --env=B=0.50 --gate --good=1.10".split(' ');
        let shared = shared.chain(["--build=make\nmake bench", "--min-effect=2%", "--seed=1000"]);
        let option = |word: &str| {
            let id = word[2..].split('=').next().unwrap().replace('-', "_");
            ConfiguredOption { id, word: word.into() }
        };
        let benchmarks = [("small".into(), vec![option("--run=./b 1")])].into();
        ConfigFile { shared: shared.map(option).collect(), benchmarks, warnings: Vec::new() }
    }

    #[test]
    fn the_options_are_the_same_however_the_file_is_saved() {
        for text in resaved(&(KEYS.concat() + SECTIONS)) {
            assert_eq!(bisect(&text).unwrap(), expected(), "{text:?}");
        }
    }

    #[test]
    fn what_could_be_misread_is_named() {
        for (text, phrase) in [
            ("repo = '.'\nremote = 'x'", "`remote` and `repo` set the same thing"),
            ("link = 'a'\nbuild = 'b'", "`build` and `link` set the same thing"),
            ("[notify-command]\nrun = 'x'", "expected text in quotes, not [notify-command]"),
            ("run = \"a\\u0000b\"", "the key `run`: it has a NUL"),
            ("env = { 'A=B' = 1 }", "\"A=B\" is no name"),
            ("[env]\ngate = true", "the variable `gate`: expected text in quotes, not true"),
        ] {
            let error = format!("{:#}", bisect(text).unwrap_err());
            assert!(error.contains(phrase), "{error}");
        }
        assert!(bisect("[env]\nbudget = '1h'").unwrap().warnings[0].contains("move it up"));
        assert_eq!(bisect("env = { seed = 1 }").unwrap().warnings, [""; 0]);
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn keys_have_no_order(keys in Just(KEYS).prop_shuffle(), gap in "\n{0,2}|# a = 1\n") {
            prop_assert_eq!(bisect(&(keys.join(&gap) + SECTIONS)).unwrap(), expected());
        }
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn a_damaged_file_gives_a_command_line_or_says_where(text in damaged(&(KEYS.concat() + SECTIONS))) {
            match bisect(&text).map_err(|error| format!("{error:#}")) {
                Ok(ConfigFile { shared, .. }) => {
                    let line = ["perfsect".into(), "bisect".into()].into_iter().chain(shared.into_iter().map(|option| option.word));
                    prop_assert!(Cli::try_parse_from(line).is_ok());
                }
                Err(error) => {
                    let places = ["at line", "key `", BENCHMARKS, "UTF-8"];
                    prop_assert!(places.iter().any(|place| error.contains(place)), "{}", error);
                }
            }
        }
    }
}
