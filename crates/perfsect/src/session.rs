//! One investigation as its client sees it: submit, watch, and print the result.

use std::{path::Path, time::Duration};

use anyhow::{Result, anyhow};
use perfsect_model::{Digest, Event, finding::Report, spec::Spec};
use perfsect_proto::{
    transfer,
    wire::{Empty, InvestigationId, SubmitRequest},
};
use perfsect_report::ci::Outcome;
use tokio::time::{sleep, timeout};

use crate::{
    arguments::{Common, Output, Place},
    connection::{Connection, Local, with_farm},
    delivery, evidence,
    exit::{Ending, Error},
    out_folder::RESULT,
    output::{self, json, print, write},
    progress::Display,
    signals::Signals,
    snapshot::{self, Files},
};

/// How long a cancelled investigation has to gather its evidence.
const TIME_FOR_EVIDENCE: Duration = Duration::from_secs(70);

/// How long it has to say what it knows, once it is told to gather no more.
const LAST_WORDS: Duration = Duration::from_secs(10);

/// A user who has waited this long after Ctrl-C is told why.
const NOTABLE_WAIT: Duration = Duration::from_secs(1);

/// What Ctrl-C does to the investigation.
#[derive(PartialEq)]
pub enum OnSignal {
    Cancel,
    Leave,
}

/// `describe` makes the spec, and gathers the files that it names.
pub async fn investigate(
    options: &Common,
    describe: impl FnOnce(&mut Files) -> Result<Spec>,
) -> Result<Ending, Error> {
    let local = Local::open(&options.place)?;
    let mut files = files(&local, &options.output);
    let spec = describe(&mut files).map_err(Error::Usage)?;
    submit(&spec, files.blobs, (&options.place, &local), &options.output).await
}

/// Starts an investigation, prints its id, and leaves it running.
pub async fn detach(
    options: &Common,
    describe: impl FnOnce(&mut Files) -> Result<Spec>,
) -> Result<Ending, Error> {
    let Common { place, output, .. } = options;
    if output.gate {
        return Err(Error::Usage(anyhow!(
            "--detach returns before there is a verdict; give --gate to `perfsect report`"
        )));
    }
    if output.out.is_some() || output.notify.has_receivers() {
        eprintln!(
            "warning: with --detach, give --out and the --notify options to `perfsect report`"
        );
    }
    let local = Local::open(place)?;
    let mut files = files(&local, output);
    let spec = describe(&mut files).map_err(Error::Usage)?;
    let request = SubmitRequest { detached: true, ..request(&spec) };
    let begin = async |farm: &mut Connection| start(farm, &local, request, files.blobs).await;
    let id = with_farm(place, &local, begin).await?.id;
    let text =
        if output.json { serde_json::json!({"schema": 1, "id": id}).to_string() } else { id };
    output::finish(&(text + "\n"))
}

pub fn files(local: &Local, output: &Output) -> Files {
    let own = output.out.iter().chain(&output.notify.notify_secret_file);
    let own =
        own.filter_map(|path| snapshot::resolved(path).ok()).chain([local.state.clone()]).collect();
    let (packs, blobs, warnings) = Default::default();
    Files { store: local.store.clone(), state: local.state.clone(), packs, own, blobs, warnings }
}

pub fn request(spec: &Spec) -> SubmitRequest {
    SubmitRequest { spec_json: perfsect_proto::encode(spec), ..SubmitRequest::default() }
}

pub async fn start(
    farm: &mut Connection<'_>,
    local: &Local,
    request: SubmitRequest,
    blobs: Vec<Digest>,
) -> Result<InvestigationId, Error> {
    farm.hand_over().await?;
    let _hold = farm.client.hold(Empty {}).await?;
    transfer::upload(&mut farm.client, &local.store, blobs).await?;
    let id = farm.client.submit(request).await?.into_inner();
    if let Err(error) = local.store.trim(perfsect_store::USUAL_LIMIT) {
        eprintln!("warning: cannot trim {}: {error}", local.store.directory().display());
    }
    Ok(id)
}

/// Starts an investigation with the blobs that it names, and sees it to its end.
pub async fn submit(
    spec: &Spec,
    blobs: Vec<Digest>,
    (place, local): (&Place, &Local),
    output: &Output,
) -> Result<Ending, Error> {
    let mut signals = Signals::new()?;
    with_farm(place, local, async |farm| {
        let id = tokio::select! {
            id = start(farm, local, request(spec), blobs) => id?,
            _ = signals.next() => return Ok(Ending::Interrupted),
        };
        eprintln!("investigation {}", id.id);
        attend(farm, local, id, output, (&mut signals, OnSignal::Cancel)).await
    })
    .await
}

/// Shows an investigation's progress until it ends, and then its result.
pub async fn attend(
    farm: &mut Connection<'_>,
    local: &Local,
    id: InvestigationId,
    output: &Output,
    (signals, on_signal): (&mut Signals, OnSignal),
) -> Result<Ending, Error> {
    let mut display = Display::new();
    let ended = tokio::select! {
        report = follow(farm, &id, &mut display) => Some(report?),
        _ = signals.next() => None,
    };
    let (report, ending) = match ended {
        Some(report) => (Some(report.clone()), Ending::Reported(Box::new(report))),
        None if on_signal == OnSignal::Leave => (None, Ending::Interrupted),
        None => (stop(farm, &id, &mut display, signals).await, Ending::Interrupted),
    };
    drop(display);
    if let Some(report) = &report {
        // Each is tried whatever became of the other, so that the result is not lost.
        let printed =
            print(&if output.json { json(report) } else { perfsect_report::terminal(report) });
        if let Some(out) = &output.out {
            let mut saved = save(farm, local, report, out).await;
            // Any other result is delivered when its command ends.
            if let Ending::Interrupted = ending {
                saved = saved.and(delivery::write(Outcome::Report(report), out));
            }
            saved.map_err(Error::Failed)?;
        }
        printed.map_err(Error::Failed)?;
    }
    Ok(ending)
}

/// Cancels an investigation, and returns what it knows. It first gathers the evidence for that,
/// unless it is cancelled again.
async fn stop(
    farm: &mut Connection<'_>,
    id: &InvestigationId,
    display: &mut Display,
    signals: &mut Signals,
) -> Option<Report> {
    let mut cancel = async || {
        farm.client.cancel(id.clone()).await.ok()?;
        follow(farm, id, display).await.ok()
    };
    let patience = async {
        sleep(NOTABLE_WAIT).await;
        eprintln!("Stopping once the evidence is saved. Press Ctrl-C again to stop now.");
        sleep(TIME_FOR_EVIDENCE).await;
    };
    tokio::select! {
        report = cancel() => return report,
        () = patience => {}
        _ = signals.next() => {}
    }
    timeout(LAST_WORDS, cancel()).await.ok().flatten()
}

pub async fn follow(
    farm: &mut Connection<'_>,
    id: &InvestigationId,
    display: &mut Display,
) -> Result<Report, Error> {
    loop {
        let watch = async {
            let mut events = farm.client.watch(id.clone()).await?.into_inner();
            while let Some(message) = events.message().await? {
                match perfsect_proto::decode(&message.event_json)? {
                    Event::Finished(report) => return Ok(*report),
                    Event::Failed(why) if message.stopped => {
                        return Err(Error::Stopped(anyhow!(why)));
                    }
                    Event::Failed(why) => return Err(Error::Failed(anyhow!(why))),
                    event => display.show(&event),
                }
            }
            Err(tonic::Status::unavailable("it stopped").into())
        };
        let lost = match watch.await {
            Err(Error::Unreachable(lost)) => lost,
            ended => return ended,
        };
        display.print("warning: the connection to the farm broke");
        if !farm.restore().await {
            return Err(Error::Unreachable(anyhow!(
                "{lost}; `perfsect resume {}` carries on",
                id.id
            )));
        }
    }
}

pub async fn save(
    farm: &mut Connection<'_>,
    local: &Local,
    report: &Report,
    out: &Path,
) -> Result<()> {
    write(&out.join(RESULT), &json(report))?;
    evidence::save(&mut farm.client, &local.store, report, out).await
}
