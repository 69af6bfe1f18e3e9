//! `perfsect compare`: its options and its spec.

use anyhow::Result;
use clap::Args;
use perfsect_client::{
    Ending, Error,
    snapshot::{SnapshotPurpose, TreeOrigin, Uploads},
};
use perfsect_model::{
    Sides,
    spec::{Question, Spec},
};

use crate::{
    arguments::{CommonOptions, ProgramOptions},
    investigate, specs,
};

#[derive(Args)]
pub struct CompareCommand {
    /// The baseline, as typed in a shell
    #[arg(value_name = "CMD_A")]
    first: String,
    /// The command that may be slower
    #[arg(value_name = "CMD_B")]
    second: String,
    #[command(flatten)]
    program: ProgramOptions,
    #[command(flatten)]
    common: CommonOptions,
}

pub async fn run(options: CompareCommand) -> Result<Ending, Error> {
    investigate::run(&options.common, |files| spec(&options, files)).await
}

fn spec(options: &CompareCommand, files: &mut Uploads) -> Result<Spec> {
    let origin = TreeOrigin::new(options.program.dir.as_deref())?;
    let commands = Sides { good: &options.first, bad: &options.second };
    let question = Question::Compare(commands.map(|command| origin.command(command)));
    specs::spec(
        question,
        &options.program,
        &options.common,
        (&origin, &SnapshotPurpose::Compare),
        files,
    )
}
