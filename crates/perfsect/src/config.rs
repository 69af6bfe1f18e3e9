//! perfsect.toml. Each key becomes an option ahead of those on the command line, which so win, and
//! one parser checks both.

use std::{
    any::TypeId,
    ffi::OsString,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use clap::{Arg, ArgAction, CommandFactory, Parser, error::ContextKind};
use toml::Value;

use crate::{
    arguments::{Cli, Command, Subject},
    exit::Error,
};

const NAME: &str = "perfsect.toml";
/// Between them, these commands have every option that the file may give.
const CONFIGURED: [&str; 2] = ["bisect", "debuglocs"];
const MOST_TEXT_BYTES: u64 = 1 << 20;

pub fn parse(mut words: Vec<OsString>) -> Result<Cli, Error> {
    let cli = Cli::try_parse_from(&words).map_err(Error::Arguments)?;
    let Subject { config, dir, .. } = match &cli.command {
        Command::Bisect(bisect) => &bisect.subject,
        Command::Compare(compare) => &compare.subject,
        Command::Debuglocs(debuglocs) => &debuglocs.subject,
        _ => return Ok(cli),
    };
    let Some(file) = locate(config.as_ref(), dir.as_ref()) else { return Ok(cli) };
    let options = options(&file, &words[1].to_string_lossy());
    words.splice(
        2..2,
        options.with_context(|| format!("in {}", file.display())).map_err(Error::Usage)?,
    );
    Cli::try_parse_from(words).map_err(Error::Arguments)
}

/// For options that [`parse`] refused. `git bisect run` takes their plain status for a regression.
pub fn asks_for_gate(words: &[OsString]) -> bool {
    let in_file = || {
        let matches = Cli::command().ignore_errors(true).try_get_matches_from(words).ok()?;
        let path = |name| matches.subcommand()?.1.try_get_one::<PathBuf>(name).ok()?;
        let text = read_text(&locate(path("config"), path("dir"))?, MOST_TEXT_BYTES).ok()?;
        // Line by line, because the mistake may be in the file's syntax.
        let gate = |line: &str| line.parse::<toml::Table>().ok()?.get("gate")?.as_bool();
        text.lines().find_map(gate)
    };
    words.iter().any(|word| word == "--gate") || in_file() == Some(true)
}

fn locate(given: Option<&PathBuf>, tree: Option<&PathBuf>) -> Option<PathBuf> {
    let usual = [Some(PathBuf::from(NAME)), tree.map(|tree| tree.join(NAME))];
    given.cloned().or_else(|| usual.into_iter().flatten().find(|path| path.exists()))
}

/// A text file that a user wrote, without its byte-order mark.
pub fn read_text(file: &Path, most_bytes: u64) -> Result<String> {
    let mut bytes = Vec::new();
    fs::File::open(file)?.take(most_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > most_bytes {
        bail!("the file is larger than {} MiB, the limit", most_bytes >> 20);
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.context("the file is not UTF-8 text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn options(file: &Path, command: &str) -> Result<Vec<OsString>> {
    let table: toml::Table = read_text(file, MOST_TEXT_BYTES)?.parse()?;
    let commands = Cli::command();
    let option = |command: &str, key: &str| {
        let is_named =
            |arg: &&Arg| arg.get_long_and_visible_aliases().is_some_and(|n| n.contains(&key));
        commands
            .find_subcommand(command)?
            .get_arguments()
            .find(is_named)
            .filter(|_| key != "config")
    };
    let mut words = Vec::new();
    let mut seen = Vec::new();
    for (spelt, value) in &table {
        let key = spelt.replace('_', "-");
        // One file serves all commands.
        let owner = CONFIGURED.into_iter().find_map(|owner| Some((owner, option(owner, &key)?)));
        let Some((owner, known)) = owner else { return Err(unknown(spelt, &key, command)) };
        if let Some((other, _)) = seen.iter().find(|(_, id)| *id == known.get_id()) {
            bail!("`{other}` and `{spelt}` are the same option; keep one");
        }
        seen.push((spelt, known.get_id()));
        let values = values(known, value, file.parent().unwrap_or(Path::new("")));
        let given: Vec<OsString> = values
            .with_context(|| format!("the key `{spelt}`"))?
            .into_iter()
            .map(|value| {
                value.map_or(format!("--{key}"), |value| format!("--{key}={value}")).into()
            })
            .collect();
        if let Err(error) =
            Cli::try_parse_from([&["perfsect".into(), owner.into()], &given[..]].concat())
        {
            let why =
                std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            bail!("the key `{spelt}` cannot be {value}: {why}");
        }
        words.extend(given.into_iter().filter(|_| option(command, &key).is_some()));
    }
    Ok(words)
}

fn unknown(spelt: &str, key: &str, command: &str) -> anyhow::Error {
    let command = if CONFIGURED.contains(&command) { command } else { CONFIGURED[0] };
    let error = Cli::try_parse_from(["perfsect", command, &format!("--{key}")]).err();
    match error.as_ref().and_then(|error| error.get(ContextKind::SuggestedArg)) {
        Some(like) => anyhow!(
            "unknown key `{spelt}`; did you mean `{}`?",
            like.to_string().trim_start_matches('-')
        ),
        None => anyhow!(
            "unknown key `{spelt}`; the keys are the options of `perfsect {command} --help`, without \
             dashes in front and under no [section]"
        ),
    }
}

/// One entry for each time that the option is given; None for a switch.
fn values(option: &Arg, value: &Value, directory: &Path) -> Result<Vec<Option<String>>> {
    let is_path = option.get_value_parser().type_id() == TypeId::of::<PathBuf>();
    let text = |value: &Value| match value {
        Value::String(path) if is_path => Ok(directory.join(path).display().to_string()),
        Value::String(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Float(_) => Ok(value.to_string()),
        _ => bail!("expected text in quotes, not {value}"),
    };
    match (option.get_action(), value) {
        (ArgAction::SetTrue, Value::Boolean(on)) => Ok(vec![None; usize::from(*on)]),
        (ArgAction::SetTrue, _) => bail!("expected true or false, not {value}"),
        (ArgAction::Append, Value::Array(items)) => {
            items.iter().map(|v| text(v).map(Some)).collect()
        }
        (ArgAction::Append, Value::Table(variables)) if !is_path => variables
            .iter()
            .map(|(name, value)| Ok(Some(format!("{name}={}", text(value)?))))
            .collect(),
        _ => Ok(vec![Some(text(value)?)]),
    }
}
