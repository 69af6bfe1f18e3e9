//! `perfsect compare`: its options and its spec.

use anyhow::Result;
use clap::Args;
use perfsect_model::{
    Sides,
    spec::{Question, Spec},
};

use crate::{
    arguments::{Common, Subject},
    exit::{Ending, Error},
    session,
    snapshot::{Files, Origin, Purpose},
    specs,
};

#[derive(Args)]
pub struct Compare {
    /// The baseline, as typed in a shell
    #[arg(value_name = "CMD_A")]
    pub first: String,
    /// The command that may be slower
    #[arg(value_name = "CMD_B")]
    pub second: String,
    #[command(flatten)]
    pub subject: Subject,
    #[command(flatten)]
    pub common: Common,
}

pub async fn run(options: Compare) -> Result<Ending, Error> {
    session::investigate(&options.common, |files| spec(&options, files)).await
}

fn spec(options: &Compare, files: &mut Files) -> Result<Spec> {
    let origin = Origin::new(options.subject.dir.as_deref())?;
    let commands = Sides { good: &options.first, bad: &options.second };
    let question = Question::Compare(commands.map(|command| origin.command(command)));
    specs::spec(question, &options.subject, &options.common, (&origin, &Purpose::Compare), files)
}
