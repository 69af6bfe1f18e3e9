//! Sees one new investigation through, from its spec to its printed result.

use anyhow::Result;
use perfsect_client::{Ending, Error, OnSignal, Session, Signals, snapshot::Uploads};
use perfsect_model::{Digest, spec::Spec};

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
