//! Writes down a step that has run, so that it can be replayed.

use std::{
    env, fs,
    path::Path,
    process::{self, ExitStatus},
    time::SystemTime,
};

use anyhow::Result;
use perfsect_model::{Digest, Entry, TREE, Tree, spec::Environment};

use super::{INSIDE_CRATE, Wrapper, launch::Ran};
use crate::{
    Recipe,
    capture::{BuildStep, Mode, RECORDS, StepRecord},
    environment::Used,
};

/// These describe the build tool's own processes, which are gone when a step is replayed.
const NOT_REPLAYED: [&str; 8] =
    ["MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CARGO_MAKEFLAGS", "OLDPWD", "SHLVL", "_", INSIDE_CRATE];

impl Wrapper {
    /// Describes a step that succeeded, given where its output is and what that holds.
    pub(super) fn step(
        &self,
        ran: &mut Ran,
        output: &str,
        describe: impl FnOnce(&mut Ran, String, Digest) -> Result<BuildStep>,
    ) -> Result<Option<BuildStep>> {
        let wanted = ran.status.success() && self.config.mode == Mode::Record;
        let Some(output) = fs::canonicalize(output).ok().filter(|_| wanted) else {
            return Ok(None);
        };
        let is_kept =
            |path: &&str| [TREE, "tmp"].iter().any(|top| Path::new(path).starts_with(top));
        let Some(relative) = self.config.root().relative(&output).filter(is_kept) else {
            return Ok(Some(BuildStep::Outside(output)));
        };
        ran.inputs.add(&self.directory)?;
        ran.inputs.add(output.parent().unwrap_or(&self.directory))?;
        ran.inputs.inside.remove(relative);
        ran.written.inside.remove(relative);
        let blob = self.config.root().store_file(&self.store, &output)?;
        describe(ran, relative.to_owned(), blob).map(Some)
    }

    pub(super) fn recipe(&self, arguments: &[String], ran: &Ran, output: String) -> Result<Recipe> {
        let root = self.config.root();
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, root.to_stored(value.to_str()?)))
        };
        let mut environment: Environment = env::vars_os().filter_map(text).collect();
        let relocated = self.relocated_variables.iter();
        environment.extend(relocated.map(|(name, value)| (name.clone(), root.to_stored(value))));
        environment.retain(|name, _| !NOT_REPLAYED.contains(&name.as_str()));
        environment.insert("PATH".into(), root.to_stored(&self.path));
        let inside = ran.inputs.inside.iter().map(|(path, entry)| {
            let may_have_run = matches!(entry, Entry::Executable(_));
            (root.join(path), if may_have_run { Used::Executed } else { Used::Read })
        });
        let outside = ran.inputs.outside.iter().map(|path| (path.clone(), Used::Executed));
        self.config.inherited.withhold(&mut environment, root, inside.chain(outside));
        // No tracer will send a replay to the copy, as for `#include "/the/tree/a.h"`.
        let aliases = self.config.view.aliases();
        let inputs =
            aliases.relocate_files(&ran.inputs.inside, &self.store, |_| ran.was_redirected)?;
        let mut byproducts: Tree = ran.written.inside.clone();
        byproducts.retain(|path, entry| entry.digest().is_some() && path.starts_with(TREE));
        Ok(Recipe {
            driver: self.driver.clone(),
            family: self.config.identity.family,
            arguments: arguments.iter().map(|word| root.to_stored(word)).collect(),
            directory: root.to_stored(&self.directory.to_string_lossy()),
            environment,
            inputs: self.store.put_value(&inputs)?,
            output,
            byproducts,
            slots: Vec::new(),
            link_time: None,
            library_path: None,
            step_source: None,
        })
    }

    pub(super) fn record(&self, ran: Ran, step: Option<BuildStep>) -> Result<ExitStatus> {
        let record = StepRecord {
            host_read: ran.inputs.outside,
            host_written: ran.written.outside,
            is_native: ran.is_native,
            step,
        };
        // Names sort by time, so a step comes after those whose outputs it read.
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos();
        let path = self.config.root().join(format!("{RECORDS}/{now:024}-{}", process::id()));
        fs::write(path, serde_json::to_vec(&record)?)?;
        Ok(ran.status)
    }
}
