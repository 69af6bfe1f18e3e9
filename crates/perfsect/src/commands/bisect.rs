//! `perfsect bisect`: its options and its spec.

use anyhow::anyhow;
use clap::Args;
use perfsect_client::{Ending, Error, output};
use perfsect_model::spec::Start;
use perfsect_proto::wire::SubmitRequest;

use crate::{
    arguments::{EndOptions, SearchOptions},
    investigate,
    specs::bisect::Bisection,
};

#[derive(Args)]
pub struct BisectCommand {
    #[command(flatten)]
    ends: EndOptions,
    /// Start at a known culprit: object:SOURCE-FILE or function:NAME
    #[arg(long, value_name = "LEVEL:NAME")]
    from: Option<Start>,
    /// Print the investigation's id and return; `perfsect report` gives its result
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    search: SearchOptions,
}

pub async fn run(
    BisectCommand { ends, from, detach, search }: BisectCommand,
) -> Result<Ending, Error> {
    let bisection = Bisection { ends, from, compare_only: None, search };
    let common = &bisection.search.common;
    if !detach {
        return investigate::run(common, |files| bisection.spec(files)).await;
    }
    if common.output.gate {
        return Err(Error::Usage(anyhow!(
            "--detach returns before there is a verdict; give --gate to `perfsect report`"
        )));
    }
    if common.output.out.is_some() || common.output.has_receivers() {
        eprintln!(
            "warning: with --detach, give --out and the --notify options to `perfsect report`"
        );
    }
    let session = common.place.open()?;
    let mut files = session.uploads();
    let spec = bisection.spec(&mut files).map_err(Error::Usage)?;
    let request = SubmitRequest { detached: true, ..SubmitRequest::default() };
    let id =
        session.with_farm(async |farm| farm.start(&spec, files.blobs, request).await).await?.id;
    let json = serde_json::json!({"schema": 1, "id": id});
    output::finish(&(if common.output.json { json.to_string() } else { id } + "\n"))
}
