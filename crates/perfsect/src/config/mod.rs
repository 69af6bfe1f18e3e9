//! perfsect.toml. Each key becomes an option ahead of those on the command line, which so win, and
//! one parser checks both.

mod file;
mod options;
mod schema;

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Context, anyhow};
use clap::{CommandFactory, Parser};
use file::Configured;
pub use schema::schema;

use crate::{
    arguments::{Cli, Command, Subject},
    exit::Error,
    text_file,
};

const NAME: &str = "perfsect.toml";
/// The table of tables with each benchmark's own options.
const BENCHMARKS: &str = "benchmarks";
/// A watch calls its benchmark this if the file names none.
const UNNAMED: &str = "benchmark";

pub fn parse(words: Vec<OsString>) -> Result<Cli, Error> {
    let cli = Cli::try_parse_from(&words).map_err(Error::Arguments)?;
    let Some(Subject { config, dir, benchmark: chosen, .. }) = cli.command.subject() else {
        return Ok(cli);
    };
    let read = |file: PathBuf| {
        file::read(&file, &words[1].to_string_lossy())
            .with_context(|| format!("in {}", file.display()))
    };
    let file = locate(config.as_ref(), dir.as_ref()).map(read).transpose().map_err(Error::Usage)?;
    let Configured { shared, mut benchmarks, warnings } = file.unwrap_or_default();
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    if let Some(unknown) = chosen.iter().find(|name| !benchmarks.contains_key(*name)) {
        let known =
            Vec::from_iter(benchmarks.keys().map(|name| format!("; there is {name}"))).concat();
        return Err(Error::Usage(anyhow!("{NAME} has no [{BENCHMARKS}.{unknown}]{known}")));
    }
    let with = |own: &[OsString]| {
        let configured = shared.iter().chain(own).filter(|word| !is_displaced(word, &cli.command));
        Cli::try_parse_from(words[..2].iter().chain(configured).chain(&words[2..]))
            .map_err(Error::Arguments)
    };
    let mut whole = with(&[])?;
    let Command::Watch(watch) = &mut whole.command else {
        return match &chosen[..] {
            [] => Ok(whole),
            [name] => with(&benchmarks[name]),
            _ => Err(Error::Usage(anyhow!("only `perfsect watch` takes several benchmarks"))),
        };
    };
    if benchmarks.is_empty() {
        benchmarks.insert(UNNAMED.into(), Vec::new());
    }
    for (name, own) in
        benchmarks.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(name))
    {
        if let Command::Watch(one) = with(&own)?.command {
            watch.benchmarks.push((name, one.method));
        }
    }
    Ok(whole)
}

/// Whether an option from the file names the sides, where the command line does so in another way.
fn is_displaced(configured: &OsString, typed: &Command) -> bool {
    let Command::Bisect(typed) = typed else { return false };
    match configured.to_string_lossy().split('=').next() {
        Some("--good" | "--bad") => !typed.releases.is_empty(),
        Some("--releases") => {
            !typed.releases.is_empty() || typed.good.is_some() || typed.bad.is_some()
        }
        _ => false,
    }
}

/// For options that [`parse`] refused. `git bisect run` takes their plain status for a regression.
pub fn asks_for_gate(words: &[OsString]) -> bool {
    let in_file = || {
        let matches = Cli::command().ignore_errors(true).try_get_matches_from(words).ok()?;
        let path = |name| matches.subcommand()?.1.try_get_one::<PathBuf>(name).ok()?;
        let text = text_file::read(&locate(path("config"), path("dir"))?, text_file::SMALL).ok()?;
        // Line by line, because the mistake may be in the file's syntax.
        let gate = |line: &str| line.parse::<toml::Table>().ok()?.get("gate")?.as_bool();
        text.lines().find_map(gate)
    };
    words.iter().any(|word| word == "--gate") || in_file() == Some(true)
}

pub fn locate(given: Option<&PathBuf>, tree: Option<&PathBuf>) -> Option<PathBuf> {
    let usual = [Some(PathBuf::from(NAME)), tree.map(|tree| tree.join(NAME))];
    given.cloned().or_else(|| usual.into_iter().flatten().find(|path| path.exists()))
}
