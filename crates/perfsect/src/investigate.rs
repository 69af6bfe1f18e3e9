//! Sees one new investigation through, from its spec to its printed result.

use anyhow::{Result, anyhow};
use perfsect_client::{Ending, Error, OnSignal, Session, Signals, output, snapshot::Uploads};
use perfsect_model::{Digest, spec::Spec};
use perfsect_proto::wire::SubmitRequest;

use crate::arguments::{CommonOptions, OutputOptions};

/// `make_spec` also gathers the files that the spec names.
pub async fn run(
    options: &CommonOptions,
    make_spec: impl FnOnce(&mut Uploads) -> Result<Spec>,
) -> Result<Ending, Error> {
    let session = options.place.open()?;
    let mut files = session.uploads();
    let spec = make_spec(&mut files).map_err(Error::Usage)?;
    submit(&spec, files.blobs, &session, &options.output).await
}

/// Starts it and prints its id.
pub async fn detach(
    options: &CommonOptions,
    make_spec: impl FnOnce(&mut Uploads) -> Result<Spec>,
) -> Result<Ending, Error> {
    if options.output.gate {
        return Err(Error::Usage(anyhow!(
            "--detach returns before there is a verdict; give --gate to `perfsect report`"
        )));
    }
    if options.output.out.is_some() || options.output.has_receivers() {
        eprintln!(
            "warning: with --detach, give --out and the --notify options to `perfsect report`"
        );
    }
    let session = options.place.open()?;
    let mut files = session.uploads();
    let spec = make_spec(&mut files).map_err(Error::Usage)?;
    let request = SubmitRequest { detached: true, ..SubmitRequest::default() };
    let id =
        session.with_farm(async |farm| farm.start(&spec, files.blobs, request).await).await?.id;
    let json = serde_json::json!({"schema": 1, "id": id});
    output::finish(&(if options.output.json { json.to_string() } else { id } + "\n"))
}

pub async fn submit(
    spec: &Spec,
    blobs: Vec<Digest>,
    session: &Session,
    output: &OutputOptions,
) -> Result<Ending, Error> {
    let mut signals = Signals::new()?;
    let work = session.with_farm(async |farm| {
        let id = tokio::select! {
            id = farm.start(spec, blobs, Default::default()) => id?,
            _ = signals.next() => return Ok(Ending::Interrupted),
        };
        eprintln!("investigation {}", id.id);
        farm.attend(id, output.destination(), (&mut signals, OnSignal::Cancel)).await
    });
    work.await
}
