//! `perfsect bisect`: its options and its spec.

use clap::Args;
use perfsect_client::{Ending, Error, snapshot::Uploads};
use perfsect_model::spec::Start;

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
    let (common, spec) = (&bisection.search.common, |files: &mut Uploads| bisection.spec(files));
    match detach {
        true => investigate::detach(common, spec).await,
        false => investigate::run(common, spec).await,
    }
}
