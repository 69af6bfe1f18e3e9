//! `perfsect dump`. It runs one compile here, and needs no farm.

use std::io::{self, Write};

use anyhow::Context;
use perfsect_passes::dump;

use crate::exit::{Ending, Error};

#[derive(clap::Args)]
pub struct Dump {
    #[command(flatten)]
    options: dump::Options,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Dump { options, json }: Dump) -> Result<Ending, Error> {
    let dumped = dump::run(options.clone()).and_then(|mut summary| {
        dump::add_page(&options, &mut summary, perfsect_report::dump_html)?;
        Ok(summary)
    });
    let summary = dumped.map_err(|error| {
        let blame = if error.is_usage() { Error::Usage } else { Error::Failed };
        blame(anyhow::Error::msg(error.to_string()))
    })?;
    let text = match json {
        true => serde_json::to_string_pretty(&summary).map_err(|e| Error::Failed(e.into()))?,
        false => perfsect_report::printable(&summary.to_string()),
    };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot print the summary").map_err(Error::Failed)
        }
        _ => Ok(Ending::Done),
    }
}
