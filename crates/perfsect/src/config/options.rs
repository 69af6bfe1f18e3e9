//! Which options are keys of perfsect.toml, and of what kind.

use std::{any::TypeId, path::PathBuf, sync::LazyLock};

use clap::{Arg, Args, Command, CommandFactory};

use crate::{
    arguments::{Cli, Output, Place},
    watch::Schedule,
};

/// Between them, these commands have every option that the file may give.
pub const CONFIGURED: [&str; 3] = ["bisect", "debuglocs", "watch"];
/// These options are about one invocation, and are no keys.
const UNCONFIGURED: [&str; 6] =
    ["config", "benchmark", "accept", "pushed_from", "will_retry", "help"];

static COMMANDS: LazyLock<Command> = LazyLock::new(Cli::command);
static SHARED: LazyLock<Command> = LazyLock::new(|| {
    Schedule::augment_args(Output::augment_args(Place::augment_args(Command::new(""))))
});

/// The options of a command that are keys too.
pub fn keys(command: &str) -> impl Iterator<Item = &'static Arg> {
    let options = COMMANDS.find_subcommand(command).into_iter().flat_map(Command::get_arguments);
    options.filter(|option| {
        option.get_long().is_some() && !UNCONFIGURED.contains(&option.get_id().as_str())
    })
}

/// A key may have `_` for `-`.
pub fn find(command: &str, key: &str) -> Option<&'static Arg> {
    let long = key.replace('_', "-");
    keys(command).find(|option| {
        option.get_long_and_visible_aliases().is_some_and(|names| names.contains(&&*long))
    })
}

/// One file serves all commands, so a key may belong to another.
pub fn owner(key: &str) -> Option<(&'static str, &'static Arg)> {
    CONFIGURED.into_iter().find_map(|owner| Some((owner, find(owner, key)?)))
}

/// Whether an option cannot differ between the benchmarks of a watch.
pub fn is_shared(option: &Arg) -> bool {
    ["repo", "remote", "path"].contains(&option.get_id().as_str())
        || SHARED.get_arguments().any(|shared| shared.get_id() == option.get_id())
}

pub fn is_path(option: &Arg) -> bool {
    option.get_value_parser().type_id() == TypeId::of::<PathBuf>()
}

/// Whether its values are `NAME=VALUE`, and so may be a table.
pub fn is_variables(option: &Arg) -> bool {
    option.get_value_parser().type_id() == TypeId::of::<(String, String)>()
}
