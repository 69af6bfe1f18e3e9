//! Commands about investigations that are running or past.

use std::time::{Duration, SystemTime};

use clap::Args;
use perfsect_client::{Connection, Ending, Error, OnSignal, Signals, environment, output};
use perfsect_model::status;
use perfsect_proto::wire::{CollectRequest, Empty, InvestigationId, ResumeRequest};

use crate::arguments::{
    ExistingOptions, FarmOptions,
    values::{duration, size, variable},
};

#[derive(Args)]
pub struct ResumeCommand {
    /// How much longer it may run [default for a stopped one: its first budget again]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    /// Gives a variable of the benchmark again, whose value was not stored as it may be a secret
    /// [default: the shell's variable of that name]
    #[arg(long, value_name = "K=V", value_parser = variable)]
    env: Vec<(String, String)>,
    #[command(flatten)]
    existing: ExistingOptions,
}

#[derive(Args)]
pub struct CancelCommand {
    /// The investigation's id, or the number at the start of that
    id: String,
    #[command(flatten)]
    place: FarmOptions,
}

#[derive(Args)]
pub struct StatusCommand {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: FarmOptions,
}

#[derive(Args)]
pub struct GcCommand {
    /// How much to keep, such as 500MB or 20GiB
    #[arg(long, value_name = "SIZE", default_value = "10GiB", value_parser = size)]
    max_size: u64,
    #[command(flatten)]
    place: FarmOptions,
}

pub async fn farm_status(place: &FarmOptions) -> Result<status::Status, Error> {
    let ask = async |farm: &mut Connection| Ok(farm.client.status(Empty {}).await?.into_inner());
    Ok(perfsect_proto::decode(&place.open()?.with_farm(ask).await?.status_json)?)
}

pub async fn status(options: StatusCommand) -> Result<Ending, Error> {
    let status = farm_status(&options.place).await?;
    let text = match options.json {
        true => output::json(&status),
        false => perfsect_report::status(&status, SystemTime::now()),
    };
    output::finish(&text)
}

pub async fn cancel(options: CancelCommand) -> Result<Ending, Error> {
    let CancelCommand { id, place } = options;
    place
        .open()?
        .with_farm(async |farm| {
            farm.client.cancel(InvestigationId { id }).await?;
            Ok(Ending::Done)
        })
        .await
}

pub async fn resume(options: ResumeCommand) -> Result<Ending, Error> {
    let ExistingOptions { id, place, output } = options.existing;
    let budget_milliseconds = options.budget.map(|budget| budget.as_millis() as u64);
    let (session, mut signals) = (place.open()?, Signals::new()?);
    environment::recall(&session.state, &options.env).map_err(Error::Usage)?;
    session
        .with_farm(async |farm| {
            let id =
                farm.client.resume(ResumeRequest { id, budget_milliseconds }).await?.into_inner();
            farm.attend(id, output.destination(), (&mut signals, OnSignal::Cancel)).await
        })
        .await
}

pub async fn report(
    ExistingOptions { id, place, output }: ExistingOptions,
) -> Result<Ending, Error> {
    let (session, mut signals) = (place.open()?, Signals::new()?);
    session
        .with_farm(async |farm| {
            farm.attend(
                InvestigationId { id },
                output.destination(),
                (&mut signals, OnSignal::Leave),
            )
            .await
        })
        .await
}

pub async fn gc(options: GcCommand) -> Result<Ending, Error> {
    let (place, max_bytes) = (&options.place, options.max_size);
    let session = place.open()?;
    let collected = session.with_farm(async |farm| {
        Ok(farm.client.collect(CollectRequest { most_bytes: max_bytes }).await?.into_inner())
    });
    let collected = collected.await?;
    let [freed, kept] = [collected.freed_bytes, collected.kept_bytes].map(bytesize::ByteSize);
    let mut text = format!("Freed {freed}, and kept {kept}.\n");
    if collected.kept_bytes > max_bytes {
        text +=
            "That is over the limit, because results and running investigations are always kept.\n";
    }
    output::finish(&text)
}
