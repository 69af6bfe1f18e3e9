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
    let in_file = || salvaged(words, "gate")?.0.as_bool();
    words.iter().any(|word| word == "--gate") || in_file() == Some(true)
}

/// For options that [`parse`] refused: the folder in which a CI system will look for the result.
pub fn asks_for_out(words: &[OsString]) -> Option<PathBuf> {
    // Other commands mean other things by --out.
    let cli = Cli::command();
    cli.find_subcommand(words.get(1)?)?.get_arguments().find(|option| option.get_id() == "gate")?;
    let options = Vec::from_iter(words.iter().take_while(|word| *word != "--"));
    let typed = (0..options.len()).rev().find_map(|at| match options[at].to_str()? {
        "--out" => options.get(at + 1).map(PathBuf::from),
        word => word.strip_prefix("--out=").map(PathBuf::from),
    });
    typed.or_else(|| {
        let (out, file) = salvaged(words, "out")?;
        Some(file.with_file_name("").join(out.as_str()?))
    })
}

/// A key's value and its file. It is read line by line, because the mistake may be in the syntax.
fn salvaged(words: &[OsString], key: &str) -> Option<(toml::Value, PathBuf)> {
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(words).ok()?;
    let path = |name| matches.subcommand()?.1.try_get_one::<PathBuf>(name).ok()?;
    let file = locate(path("config"), path("dir"))?;
    let text = text_file::read(&file, text_file::SMALL).ok()?;
    Some((text.lines().find_map(|line| line.parse::<toml::Table>().ok()?.remove(key))?, file))
}

pub fn locate(given: Option<&PathBuf>, tree: Option<&PathBuf>) -> Option<PathBuf> {
    let usual = [Some(PathBuf::from(NAME)), tree.map(|tree| tree.join(NAME))];
    given.cloned().or_else(|| usual.into_iter().flatten().find(|path| path.exists()))
}
