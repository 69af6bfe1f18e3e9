//! perfsect.toml. Each key becomes an option ahead of those on the command line, which so win, and
//! one parser checks both.

mod schema;

use std::{
    any::TypeId,
    collections::BTreeMap,
    ffi::OsString,
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result, anyhow, bail};
use clap::{Arg, ArgAction, Args, CommandFactory, Parser, error::ContextKind};
pub use schema::schema;
use toml::{Table, Value};

use crate::{
    arguments::{self, Cli, Command, Output, Place, Subject},
    exit::Error,
    watch::Schedule,
};

const NAME: &str = "perfsect.toml";
/// Between them, these commands have every option that the file may give.
const CONFIGURED: [&str; 3] = ["bisect", "debuglocs", "watch"];
/// These options are about one invocation, and are no keys.
const UNCONFIGURED: [&str; 6] =
    ["config", "benchmark", "accept", "pushed_from", "will_retry", "help"];
/// The table of tables with each benchmark's own options.
const BENCHMARKS: &str = "benchmarks";
/// A watch calls its benchmark this if the file names none.
const UNNAMED: &str = "benchmark";
const MOST_TEXT_BYTES: u64 = 1 << 20;

static COMMANDS: LazyLock<clap::Command> = LazyLock::new(Cli::command);

/// A file's keys as one command's options.
#[derive(Default)]
struct Configured {
    shared: Vec<OsString>,
    benchmarks: BTreeMap<String, Vec<OsString>>,
}

pub fn parse(words: Vec<OsString>) -> Result<Cli, Error> {
    let cli = Cli::try_parse_from(&words).map_err(Error::Arguments)?;
    let Some(Subject { config, dir, benchmark: chosen, .. }) = cli.command.subject() else {
        return Ok(cli);
    };
    let read = |file: PathBuf| {
        read(&file, &words[1].to_string_lossy()).with_context(|| format!("in {}", file.display()))
    };
    let file = locate(config.as_ref(), dir.as_ref()).map(read).transpose().map_err(Error::Usage)?;
    let Configured { shared, mut benchmarks } = file.unwrap_or_default();
    if let Some(unknown) = chosen.iter().find(|name| !benchmarks.contains_key(*name)) {
        let known =
            Vec::from_iter(benchmarks.keys().map(|name| format!("; there is {name}"))).concat();
        return Err(Error::Usage(anyhow!("{NAME} has no [{BENCHMARKS}.{unknown}]{known}")));
    }
    let with = |own: &[OsString]| {
        Cli::try_parse_from([&words[..2], &shared, own, &words[2..]].concat())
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

pub fn locate(given: Option<&PathBuf>, tree: Option<&PathBuf>) -> Option<PathBuf> {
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

fn read(file: &Path, command: &str) -> Result<Configured> {
    let mut table: Table = read_text(file, MOST_TEXT_BYTES)?.parse()?;
    let tables =
        table.remove(BENCHMARKS).map(Value::try_into::<BTreeMap<String, Table>>).transpose();
    let tables =
        tables.map_err(|_| anyhow!("give each benchmark a section [{BENCHMARKS}.NAME]"))?;
    let mut benchmarks = BTreeMap::new();
    for (name, own) in tables.unwrap_or_default() {
        let is_shared = |key: &&String| {
            owner(&key.replace('_', "-")).is_some_and(|(_, option)| is_shared(option))
        };
        let words = match (arguments::name(&name), own.keys().find(is_shared)) {
            (Err(why), _) => Err(anyhow!("in its name: {why}")),
            (_, Some(key)) => {
                Err(anyhow!("`{key}` is the same for all; move it above the first [section]"))
            }
            _ => options(&own, file, command),
        };
        benchmarks
            .insert(name.clone(), words.with_context(|| format!("under [{BENCHMARKS}.{name}]"))?);
    }
    Ok(Configured { shared: options(&table, file, command)?, benchmarks })
}

/// The options of a command that are keys too.
fn keys(command: &str) -> impl Iterator<Item = &'static Arg> {
    let options =
        COMMANDS.find_subcommand(command).into_iter().flat_map(clap::Command::get_arguments);
    options.filter(|option| {
        option.get_long().is_some() && !UNCONFIGURED.contains(&option.get_id().as_str())
    })
}

fn option(command: &str, key: &str) -> Option<&'static Arg> {
    keys(command).find(|option| {
        option.get_long_and_visible_aliases().is_some_and(|names| names.contains(&key))
    })
}

/// One file serves all commands, so a key may belong to another.
fn owner(key: &str) -> Option<(&'static str, &'static Arg)> {
    CONFIGURED.into_iter().find_map(|owner| Some((owner, option(owner, key)?)))
}

/// Whether an option cannot differ between the benchmarks of a watch.
fn is_shared(option: &Arg) -> bool {
    let shared =
        Schedule::augment_args(Output::augment_args(Place::augment_args(clap::Command::new(""))));
    ["repo", "remote", "path"].contains(&option.get_id().as_str())
        || shared.get_arguments().any(|shared| shared.get_id() == option.get_id())
}

fn options(table: &Table, file: &Path, command: &str) -> Result<Vec<OsString>> {
    let mut words = Vec::new();
    let mut seen = Vec::new();
    for (spelt, value) in table {
        let key = spelt.replace('_', "-");
        let Some((owner, known)) = owner(&key) else { return Err(unknown(spelt, &key, command)) };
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
             dashes in front and under no [section] but [benchmarks.NAME]"
        ),
    }
}

fn is_path(option: &Arg) -> bool {
    option.get_value_parser().type_id() == TypeId::of::<PathBuf>()
}

/// One entry for each time that the option is given; None for a switch.
fn values(option: &Arg, value: &Value, directory: &Path) -> Result<Vec<Option<String>>> {
    let is_path = is_path(option);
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
