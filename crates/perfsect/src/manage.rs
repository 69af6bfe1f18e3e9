//! Commands about investigations that are running or past.

use std::time::{Duration, SystemTime};

use clap::Args;
use perfsect_model::status;
use perfsect_proto::wire::{CollectRequest, Empty, InvestigationId, ResumeRequest};

use crate::{
    arguments::{
        Existing, Place,
        values::{duration, size, variable},
    },
    connection::{Connection, Local, with_farm},
    environment,
    exit::{Ending, Error},
    output,
    session::{self, OnSignal},
    signals::Signals,
};

#[derive(Args)]
pub struct Resume {
    /// How much longer it may run [default for a stopped one: its first budget again]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    /// Gives a variable of the benchmark again, whose value was not stored as it may be a secret
    /// [default: the shell's variable of that name]
    #[arg(long, value_name = "K=V", value_parser = variable)]
    env: Vec<(String, String)>,
    #[command(flatten)]
    pub existing: Existing,
}

#[derive(Args)]
pub struct Cancel {
    /// The investigation's id, or the number at the start of that
    id: String,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub struct Status {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub struct Gc {
    /// How much to keep, such as 500MB or 20GiB
    #[arg(long, value_name = "SIZE", default_value = "10GiB", value_parser = size)]
    max_size: u64,
    #[command(flatten)]
    place: Place,
}

pub async fn farm_status(place: &Place) -> Result<status::Status, Error> {
    let ask = async |farm: &mut Connection| Ok(farm.client.status(Empty {}).await?.into_inner());
    Ok(perfsect_proto::decode(&with_farm(place, &Local::open(place)?, ask).await?.status_json)?)
}

pub async fn status(options: Status) -> Result<Ending, Error> {
    let status = farm_status(&options.place).await?;
    let text = match options.json {
        true => output::json(&status),
        false => perfsect_report::status(&status, SystemTime::now()),
    };
    output::finish(&text)
}

pub async fn cancel(options: Cancel) -> Result<Ending, Error> {
    let Cancel { id, place } = options;
    with_farm(&place, &Local::open(&place)?, async |farm| {
        farm.client.cancel(InvestigationId { id }).await?;
        Ok(Ending::Done)
    })
    .await
}

pub async fn resume(options: Resume) -> Result<Ending, Error> {
    let Existing { id, place, output } = options.existing;
    let budget_milliseconds = options.budget.map(|budget| budget.as_millis() as u64);
    let (local, mut signals) = (Local::open(&place)?, Signals::new()?);
    environment::recall(&local.state, &options.env).map_err(Error::Usage)?;
    with_farm(&place, &local, async |farm| {
        let id = farm.client.resume(ResumeRequest { id, budget_milliseconds }).await?.into_inner();
        session::attend(farm, &local, id, &output, (&mut signals, OnSignal::Cancel)).await
    })
    .await
}

pub async fn report(Existing { id, place, output }: Existing) -> Result<Ending, Error> {
    let (local, mut signals) = (Local::open(&place)?, Signals::new()?);
    with_farm(&place, &local, async |farm| {
        session::attend(
            farm,
            &local,
            InvestigationId { id },
            &output,
            (&mut signals, OnSignal::Leave),
        )
        .await
    })
    .await
}

pub async fn gc(options: Gc) -> Result<Ending, Error> {
    let (place, most_bytes) = (&options.place, options.max_size);
    let local = Local::open(place)?;
    let collected = with_farm(place, &local, async |farm| {
        Ok(farm.client.collect(CollectRequest { most_bytes }).await?.into_inner())
    });
    let collected = collected.await?;
    let [freed, kept] = [collected.freed_bytes, collected.kept_bytes].map(bytesize::ByteSize);
    let mut text = format!("Freed {freed}, and kept {kept}.\n");
    if collected.kept_bytes > most_bytes {
        text +=
            "That is over the limit, because results and running investigations are always kept.\n";
    }
    output::finish(&text)
}
