//! What is generated from the code: JSON Schemas, completions and man pages.

use std::{fs, path::Path};

use anyhow::Context;
use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;
use perfsect_model::{finding::Report, watch::Watch};
use schemars::generate::SchemaSettings;

use crate::{
    arguments::Cli,
    config,
    exit::{Ending, Error},
    output,
};

#[derive(Clone, Copy, ValueEnum)]
pub enum Document {
    /// What --json prints for an investigation
    Result,
    /// What `watch --json` prints
    Watch,
    /// perfsect.toml
    Config,
}

pub fn schema(document: Document) -> Result<Ending, Error> {
    let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    output::finish(&output::json(&match document {
        Document::Result => generator.into_root_schema_for::<Report>().to_value(),
        Document::Watch => generator.into_root_schema_for::<Watch>().to_value(),
        Document::Config => config::schema(),
    }))
}

pub fn completions(shell: Shell) -> Result<Ending, Error> {
    // The generators would offer the hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command =
        clap::Command::new("perfsect").version(perfsect_proto::VERSION).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "perfsect", &mut script);
    output::finish(&String::from_utf8_lossy(&script))
}

pub fn man(out: Option<&Path>) -> Result<Ending, Error> {
    let Some(out) = out else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command()).render(&mut page).expect("a vector takes any write");
        return output::finish(&String::from_utf8_lossy(&page));
    };
    let written =
        fs::create_dir_all(out).and_then(|()| clap_mangen::generate_to(Cli::command(), out));
    written.with_context(|| format!("cannot write to {}", out.display())).map_err(Error::Usage)?;
    Ok(Ending::Done)
}
