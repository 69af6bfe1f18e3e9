//! `perfsect dump`. It runs one compile here, and needs no farm.

use perfsect_client::{Ending, Error, fetching::Unpacked, output};
use perfsect_passes::dump;

#[derive(clap::Args)]
pub struct DumpCommand {
    #[command(flatten)]
    options: dump::DumpOptions,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(DumpCommand { mut options, json }: DumpCommand) -> Result<Ending, Error> {
    let program = options.command.first().and_then(|word| word.to_str()).unwrap_or_default();
    let fetched = Unpacked::named(program).map_err(Error::Usage)?;
    if let Some(fetched) = &fetched {
        options.command[0] = fetched.driver.clone().into();
    }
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
