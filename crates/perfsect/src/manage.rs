//! Commands about investigations that are running or past.

use std::time::SystemTime;

use perfsect_model::status::Status;
use perfsect_proto::wire::{CollectRequest, Empty, InvestigationId, ResumeRequest};

use crate::{
    arguments::{self, Existing, Place},
    connection::{Connection, Local, with_farm},
    daemons::Signals,
    exit::{Ending, Error},
    session::{self, OnSignal},
};

pub async fn farm_status(place: &Place, local: &Local) -> Result<Status, Error> {
    let ask = async |farm: &mut Connection| Ok(farm.client.status(Empty {}).await?.into_inner());
    Ok(perfsect_proto::decode(&with_farm(place, local, ask).await?.status_json)?)
}

pub async fn status(options: arguments::Status) -> Result<Ending, Error> {
    let status = farm_status(&options.place, &Local::open(&options.place)?).await?;
    let text = match options.json {
        true => session::json(&status),
        false => perfsect_report::status(&status, SystemTime::now()),
    };
    session::print(&text).map(|()| Ending::Done).map_err(Error::Failed)
}

pub async fn cancel(options: arguments::Cancel) -> Result<Ending, Error> {
    let arguments::Cancel { id, place } = options;
    with_farm(&place, &Local::open(&place)?, async |farm| {
        farm.client.cancel(InvestigationId { id }).await?;
        Ok(Ending::Done)
    })
    .await
}

pub async fn resume(options: arguments::Resume) -> Result<Ending, Error> {
    let Existing { id, place, output } = options.existing;
    let budget_milliseconds = options.budget.map(|budget| budget.as_millis() as u64);
    let (local, mut signals) = (Local::open(&place)?, Signals::new().map_err(Error::Failed)?);
    session::make_out(&output)?;
    with_farm(&place, &local, async |farm| {
        let id = farm.client.resume(ResumeRequest { id, budget_milliseconds }).await?.into_inner();
        session::attend(farm, &local, id, &output, (&mut signals, OnSignal::Cancel)).await
    })
    .await
}

pub async fn report(Existing { id, place, output }: Existing) -> Result<Ending, Error> {
    let (local, mut signals) = (Local::open(&place)?, Signals::new().map_err(Error::Failed)?);
    session::make_out(&output)?;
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

pub async fn gc(options: arguments::Gc) -> Result<Ending, Error> {
    let (place, most_bytes) = (&options.place, options.max_size);
    let local = Local::open(place)?;
    let collected = with_farm(place, &local, async |farm| {
        Ok(farm.client.collect(CollectRequest { most_bytes }).await?.into_inner())
    });
    let collected = collected.await?;
    let [freed, kept] = [collected.freed_bytes, collected.kept_bytes].map(bytesize::ByteSize);
    println!("Freed {freed}, and kept {kept}.");
    if collected.kept_bytes > most_bytes {
        println!(
            "That is over the limit, because results and running investigations are always kept."
        );
    }
    Ok(Ending::Done)
}
