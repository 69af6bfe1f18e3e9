//! One investigation as its client sees it: submit, watch, and print the result.

use std::{
    fs,
    io::{self, Write},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use perfsect_model::{Event, finding::Report, spec::Spec};
use perfsect_proto::{Client, transfer, wire::SubmitRequest};
use perfsect_store::Store;

use crate::{
    arguments::Common,
    daemons::{self, Signals},
    embedded::Embedded,
    evidence,
    exit::{Ending, Error},
    progress::Display,
    snapshot::{self, Files},
};

/// How long a cancelled investigation has to say what it knows.
const LAST_WORDS: Duration = Duration::from_secs(3);

/// `describe` makes the spec, and gathers the files that it names.
pub async fn investigate(
    options: &Common,
    describe: impl FnOnce(&mut Files) -> Result<Spec>,
) -> Result<Ending, Error> {
    // Blobs for a pool go through here too: a scratch directory would outlive a killed client.
    let state = daemons::state_directory(options.state.as_deref(), daemons::STATE);
    let state = state.map_err(Error::Usage)?;
    let gather = || {
        let store = Store::open(&state.join(perfsect_coordinator::BLOBS))?;
        let mut own = vec![state.clone()];
        if let Some(out) = &options.out {
            fs::create_dir_all(out)
                .with_context(|| format!("cannot make --out {}", out.display()))?;
            own.push(snapshot::resolved(out)?);
        }
        let mut files = Files { store, own, blobs: Vec::new(), warnings: Vec::new() };
        Ok((describe(&mut files)?, files))
    };
    let (spec, files) = gather().map_err(Error::Usage)?;

    let mut signals = Signals::new().map_err(Error::Failed)?;
    let (mut client, embedded) = match &options.farm {
        Some(address) => {
            let why = || format!("cannot reach the farm at {address}; is its coordinator running?");
            (address.connect().await.with_context(why).map_err(Error::Unreachable)?, None)
        }
        None => {
            let (client, embedded) = Embedded::join(&state).await.map_err(Error::Unreachable)?;
            (client, Some(embedded))
        }
    };
    let ended = follow(&mut client, &spec, &files, &mut signals).await;
    let ended = async {
        let (report, ending) = ended?;
        report.iter().try_for_each(|report| publish(report, options)).map_err(Error::Failed)?;
        if let Some((report, out)) = report.as_ref().zip(options.out.as_ref()) {
            evidence::save(&mut client, &files.store, report, out).await.map_err(Error::Failed)?;
        }
        Ok(ending)
    }
    .await;
    if let Some(embedded) = embedded {
        embedded.leave().await;
        if let Err(Error::Unreachable(error)) = ended {
            return Err(Error::Unreachable(anyhow!("{error}: {}", Embedded::last_error(&state))));
        }
    }
    ended
}

async fn follow(
    client: &mut Client,
    spec: &Spec,
    files: &Files,
    signals: &mut Signals,
) -> Result<(Option<Report>, Ending), Error> {
    let lost =
        |status: tonic::Status| Error::Unreachable(anyhow!("lost the farm: {}", status.message()));
    let submit = async {
        transfer::upload(client, &files.store, files.blobs.iter().copied()).await?;
        let id = client.submit(SubmitRequest { spec_json: perfsect_proto::encode(spec) }).await?;
        let id = id.into_inner();
        Ok((client.watch(id.clone()).await?.into_inner(), id))
    };
    let (mut events, id) = tokio::select! {
        submitted = submit => submitted.map_err(lost)?,
        () = signals.next() => return Ok((None, Ending::Interrupted)),
    };
    let mut display = Display::new();
    let mut last_event = async || loop {
        let message = events.message().await?.ok_or(tonic::Status::unavailable("it stopped"))?;
        match perfsect_proto::decode(&message.event_json)? {
            Event::Finished(report) => return Ok(Ok(*report)),
            Event::Failed(why) => return Ok(Err(why)),
            event => display.show(&event),
        }
    };
    tokio::select! {
        ended = last_event() => {
            let report = ended.map_err(lost)?.map_err(|why| Error::Failed(anyhow!(why)))?;
            let ending = Ending::Verdict(report.verdict);
            return Ok((Some(report), ending));
        }
        () = signals.next() => {}
    }
    let last_words = async {
        client.cancel(id).await.ok()?;
        last_event().await.ok()?.ok()
    };
    Ok((tokio::time::timeout(LAST_WORDS, last_words).await.ok().flatten(), Ending::Interrupted))
}

fn publish(report: &Report, options: &Common) -> Result<()> {
    let json = serde_json::to_string_pretty(report)? + "\n";
    let text = if options.json { json.clone() } else { perfsect_report::terminal(report) };
    // Each is tried whatever became of the other, so that the result is not lost.
    let printed = io::stdout().write_all(text.as_bytes());
    if let Some(file) = options.out.as_ref().map(|out| out.join("result.json")) {
        fs::write(&file, json).with_context(|| format!("cannot write {}", file.display()))?;
    }
    match printed {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot print the result")
        }
        _ => Ok(()),
    }
}
