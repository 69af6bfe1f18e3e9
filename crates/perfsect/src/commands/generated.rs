//! What is generated from the code: JSON Schemas, completions and man pages.

use std::{fs, path::Path};

use anyhow::Context;
use clap::{Command, ValueEnum};
use clap_complete::Shell;
use perfsect_client::{Ending, Error, output};
use perfsect_model::watch::Watch;
use perfsect_report::JsonReport;
use schemars::generate::SchemaSettings;

use crate::config;

#[derive(Clone, Copy, ValueEnum)]
pub enum Document {
    /// What --json prints for an investigation
    Result,
    /// What `watch --json` prints
    Watch,
    /// perfsect.toml
    Config,
}

pub fn schema(cli: Command, document: Document) -> Result<Ending, Error> {
    let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    output::finish(&output::json(&match document {
        Document::Result => generator.into_root_schema_for::<JsonReport>().to_value(),
        Document::Watch => generator.into_root_schema_for::<Watch>().to_value(),
        Document::Config => config::schema(&cli),
    }))
}

pub fn completions(cli: Command, shell: Shell) -> Result<Ending, Error> {
    // The generators would offer the hidden commands too.
    let shown = cli.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = Command::new("perfsect").version(perfsect_proto::VERSION).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "perfsect", &mut script);
    output::finish(&String::from_utf8_lossy(&script))
}

pub fn man(cli: Command, out: Option<&Path>) -> Result<Ending, Error> {
    let Some(out) = out else {
        let mut page = Vec::new();
        clap_mangen::Man::new(cli).render(&mut page).expect("a vector takes any write");
        return output::finish(&String::from_utf8_lossy(&page));
    };
    let written = fs::create_dir_all(out).and_then(|()| clap_mangen::generate_to(cli, out));
    written.with_context(|| format!("cannot write to {}", out.display())).map_err(Error::Usage)?;
    Ok(Ending::Done)
}
