//! Submits a past investigation's confirming measurements again, to its own farm or to another.

use std::{collections::HashSet, path::PathBuf, str::FromStr, time::Duration};

use anyhow::anyhow;
use clap::Args;
use perfsect_client::{
    Connection, Ending, Error,
    environment::{self, VALUES},
};
use perfsect_model::{Digest, spec::Spec};
use perfsect_proto::{
    Address, Client, transfer,
    wire::{Digests, InvestigationId},
};
use perfsect_store::{BlobReference, Store};

use crate::{
    arguments::{ExistingOptions, FarmOptions, keys::KeyOptions, values},
    investigate, specs,
};

#[derive(Args)]
pub struct ReplayCommand {
    /// Where it ran, if not on this farm: a pool's URL, or an embedded farm's --state
    #[arg(long, value_name = "URL|DIR")]
    origin: Option<PastFarm>,
    /// The token for --origin, if that and --farm are both on a network
    #[arg(long, value_name = "FILE", requires = "origin")]
    origin_token_file: Option<PathBuf>,
    /// The ca.pem of --origin [default: --ca]
    #[arg(long, value_name = "FILE", requires = "origin")]
    origin_ca: Option<PathBuf>,
    /// Link only on workers with this label [default: as before, on the same farm]
    #[arg(long, value_name = "LABEL")]
    build_on: Option<String>,
    /// Measure only on workers with this label [default: as before, on the same farm]
    #[arg(long, value_name = "LABEL")]
    run_on: Option<String>,
    /// Stop after this long, with what is known [default: as before]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    budget: Option<Duration>,
    /// Fixes the layouts and the order of runs [default: a new one each time]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Gives a variable of the benchmark again, whose value was not stored as it may be a secret
    /// [default: the shell's variable of that name]
    #[arg(long, value_name = "K=V", value_parser = values::variable)]
    env: Vec<(String, String)>,
    #[command(flatten)]
    existing: ExistingOptions,
}

#[derive(Clone)]
enum PastFarm {
    Pool(Address),
    Embedded(PathBuf),
}

impl FromStr for PastFarm {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match PathBuf::from(text) {
            state if state.is_dir() => Ok(Self::Embedded(state)),
            _ => {
                text.parse().map(Self::Pool).map_err(|why| format!("no such directory, and {why}"))
            }
        }
    }
}

pub async fn run(options: ReplayCommand) -> Result<Ending, Error> {
    let ExistingOptions { id, place, output } = options.existing;
    let session = place.open()?;
    let origin = match options.origin.clone() {
        None => place.clone(),
        // One farm's token must not be shown to another.
        Some(PastFarm::Pool(Address::Tcp(_)))
            if matches!(place.farm, Some(Address::Tcp(_)))
                && options.origin_token_file.is_none() =>
        {
            return Err(Error::Usage(anyhow!(
                "each farm has its own tokens; give --origin-token-file"
            )));
        }
        Some(PastFarm::Pool(address)) => {
            let token_file = options.origin_token_file.or(place.keys.token_file.clone());
            let keys = KeyOptions { token_file, ca: options.origin_ca.or(place.keys.ca.clone()) };
            FarmOptions { farm: Some(address), keys, ..place.clone() }
        }
        Some(PastFarm::Embedded(state)) => {
            FarmOptions { farm: None, state: Some(state), ..place.clone() }
        }
    };
    let fetch = async |farm: &mut Connection| {
        let blob = farm.client.recall(InvestigationId { id }).await?.into_inner().parse()?;
        transfer::download(&mut farm.client, &session.store, blob.clone()).await?;
        let spec = blob.first().ok_or_else(|| tonic::Status::data_loss("it sent no spec"))?;
        let spec: Spec = session.store.get_value(*spec).map_err(|e| Error::Failed(e.into()))?;
        Ok(match options.origin {
            None => (spec, Vec::new()),
            // Labels mean nothing on another farm.
            Some(_) => (
                Spec { build_on: None, run_on: None, ..spec },
                fetch_all(&mut farm.client, &session.store, blob).await?,
            ),
        })
    };
    let home = origin.open()?;
    environment::recall(&home.state, &options.env).map_err(Error::Usage)?;
    let (mut past, blobs) = home.with_farm(fetch).await?;
    // As in a new investigation, a pool gets the values that are given with --env.
    for (name, _) in options.env.iter().filter(|_| place.farm.is_some()) {
        if let Some(stored) = past.benchmark.environment.get_mut(name)
            && let Some(value) = VALUES.reveal(stored)
        {
            *stored = value;
        }
    }
    let spec = Spec {
        build_on: options.build_on.or(past.build_on.clone()),
        run_on: options.run_on.or(past.run_on.clone()),
        budget: options.budget.unwrap_or(past.budget),
        seed: options.seed.unwrap_or_else(specs::fresh_seed),
        ..past
    };
    investigate::submit(&spec, blobs, &session, &output).await
}

/// Downloads these blobs and all that they refer to, and lists them.
async fn fetch_all(
    client: &mut Client,
    store: &Store,
    documents: Vec<Digest>,
) -> Result<Vec<Digest>, tonic::Status> {
    let mut wave = Vec::from_iter(documents.into_iter().map(BlobReference::Other));
    let (mut seen, mut blobs) = (HashSet::<BlobReference>::from_iter(wave.clone()), Vec::new());
    while !wave.is_empty() {
        transfer::download(client, store, wave.iter().map(|blob| blob.digest())).await?;
        let mut named = Vec::new();
        for blob in wave {
            named.extend(store.references(blob)?.into_iter().filter(|other| seen.insert(*other)));
            blobs.push(blob.digest());
        }
        // Hashes of code and fingerprints of compilers read like blobs too.
        let missing =
            client.missing(Digests::from_iter(named.iter().map(|to| to.digest()))).await?;
        let missing = HashSet::<Digest>::from_iter(missing.into_inner().parse()?);
        wave = named.into_iter().filter(|blob| !missing.contains(&blob.digest())).collect();
    }
    Ok(blobs)
}
