//! `perfsect dump`. It runs one compile here, and needs no farm.

use perfsect_client::{Ending, Error, output};
use perfsect_passes::dump;

#[derive(clap::Args)]
pub struct DumpCommand {
    #[command(flatten)]
    options: dump::DumpOptions,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(DumpCommand { options, json }: DumpCommand) -> Result<Ending, Error> {
    let dumped = perfsect_families::dump(&options).and_then(|mut summary| {
        dump::add_page(&options, &mut summary, perfsect_report::dump_html)?;
        Ok(summary)
    });
    let summary = dumped.map_err(|error| {
        let blame = if error.is_usage() { Error::Usage } else { Error::Failed };
        blame(anyhow::Error::msg(error.to_string()))
    })?;
    output::finish(&match json {
        true => output::json(&summary),
        false => perfsect_report::printable(&summary.to_string()) + "\n",
    })
}
