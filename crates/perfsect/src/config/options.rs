//! Which options are keys of perfsect.toml, and of what kind.

use std::{any::TypeId, path::PathBuf, sync::LazyLock};

use clap::{Arg, Args, Command};

use crate::arguments::{FarmOptions, OutputOptions, ScheduleOptions};

/// These options are about one invocation, and are no keys.
const UNCONFIGURED: [&str; 6] =
    ["config", "benchmark", "accept", "pushed_from", "will_retry", "help"];

static SHARED: LazyLock<Command> = LazyLock::new(|| {
    ScheduleOptions::augment_args(OutputOptions::augment_args(FarmOptions::augment_args(
        Command::new(""),
    )))
});

pub fn has(command: &Command, id: &str) -> bool {
    command.get_arguments().any(|option| option.get_id() == id)
}

/// The commands that read the file.
pub fn configured(cli: &Command) -> impl Iterator<Item = &Command> {
    cli.get_subcommands().filter(|command| has(command, "config"))
}

/// The options of a command that are keys too.
pub fn keys(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|option| {
        option.get_long().is_some() && !UNCONFIGURED.contains(&option.get_id().as_str())
    })
}

/// A key may have `_` for `-`.
pub fn find<'c>(command: &'c Command, key: &str) -> Option<&'c Arg> {
    let long = key.replace('_', "-");
    keys(command).find(|option| {
        option.get_long_and_visible_aliases().is_some_and(|names| names.contains(&&*long))
    })
}

/// One file serves all commands, so a key may belong to another.
pub fn owner<'c>(cli: &'c Command, key: &str) -> Option<(&'c str, &'c Arg)> {
    configured(cli).find_map(|owner| Some((owner.get_name(), find(owner, key)?)))
}

/// Whether giving the option `winner` drops the key `other`. It does if the two conflict, and if
/// they are one option that takes a whole list at once. The parser settles all other cases.
pub fn replaces(command: &Command, winner: &str, other: &str) -> bool {
    let option = |id| command.get_arguments().find(|option| option.get_id() == id);
    let (Some(winner), Some(other)) = (option(winner), option(other)) else { return false };
    let excludes = |one, other| command.get_arg_conflicts_with(one).contains(&other);
    excludes(winner, other)
        || excludes(other, winner)
        || winner == other && winner.get_value_delimiter().is_some()
}

/// Whether an option cannot differ between the benchmarks of a suite or a watch.
pub fn is_shared(option: &Arg) -> bool {
    ["repo", "remote", "path", "only", "settle"].contains(&option.get_id().as_str())
        || has(&SHARED, option.get_id().as_str())
}

pub fn is_path(option: &Arg) -> bool {
    option.get_value_parser().type_id() == TypeId::of::<PathBuf>()
}

/// Whether its values are `NAME=VALUE`, and so may be a table.
pub fn is_variables(option: &Arg) -> bool {
    option.get_value_parser().type_id() == TypeId::of::<(String, String)>()
}
