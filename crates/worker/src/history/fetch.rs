//! Fetches the compilers that a search comes to need. They reach the other workers as blobs.

use std::{env, fs, io};

use anyhow::Result;
use perfsect_fetch::{Error, Name, Ran};
use perfsect_model::{
    Entry, Tree,
    history::FetchedCompiler,
    task::{Failure, Fault, FetchCompiler, ListBuilds},
};

use crate::{
    build::NO_TIMEOUT,
    context::{Context, skeleton},
    launcher::{Launch, Termination},
    secrets::hide,
};

pub fn fetch_compiler(context: &mut Context, task: &FetchCompiler) -> Result<FetchedCompiler> {
    let (name, store): (Name, _) = (task.name.parse().map_err(failure)?, &context.worker.store);
    context.core.building.sync(store, &[&skeleton()])?;
    let root = context.core.building.root().clone();
    let variables = env::vars_os().filter_map(|(name, value)| {
        let name = name.into_string().ok().filter(|name| is_for_installer(name))?;
        Some((name, value.into_string().ok()?))
    });
    let variables = variables.collect();
    let mut run = |words| {
        // The installer makes the tree itself.
        let launch = Launch {
            directory: root.path().into(),
            ..context.command(&root, words, &variables, NO_TIMEOUT)
        };
        let end = context.core.launcher.run(launch).map_err(io::Error::other)?.end;
        let mut output = hide(&String::from_utf8_lossy(&fs::read(context.log())?));
        if let Termination::NotStarted(why) = &end {
            output.push_str(why);
        }
        Ok(Ran { succeeded: end == Termination::SUCCESS, output })
    };
    let fetched = match perfsect_fetch::fetch(&name, store, &root, &mut run) {
        Err(Error::Io(error)) => return Err(error.into()),
        fetched => fetched.map_err(failure)?,
    };
    let tree: Tree = store.get_value(fetched.tree)?;
    context.produced.extend(tree.values().filter_map(Entry::digest).chain([fetched.tree]));
    Ok(fetched)
}

/// Mirrors and proxies are set for the worker. Its other variables may be secrets, and any task can read
/// those of the installer.
fn is_for_installer(name: &str) -> bool {
    ["PATH", "HOME"].contains(&name)
        || name.to_lowercase().ends_with("_proxy")
        || ["CONDA", "MAMBA", "SSL_"].iter().any(|start| name.starts_with(start))
}

pub fn list_builds(ListBuilds { between }: &ListBuilds) -> Result<Vec<String>> {
    let between = between.as_ref().map(|name| name.parse()).transpose().map_err(failure)?;
    let builds = perfsect_fetch::builds_between(between.as_ref()).map_err(failure)?;
    Ok(builds.iter().map(ToString::to_string).collect())
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Unreachable(why) => Failure::Unfit(why),
        error => Failure::broken(Fault::Fetch, error.to_string(), String::new()),
    }
}
