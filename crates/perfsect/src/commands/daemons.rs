//! `perfsect coordinator`, `perfsect worker`, and the embedded farm, which is both.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::anyhow;
use clap::{Args, ValueEnum};
use perfsect_client::{
    Ending, Error, Signals, embedded,
    state::{self, Claim},
};
use perfsect_coordinator::{BLOBS, Credentials, FarmKind};
use perfsect_proto::{Address, Socket};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinSet;

use super::recipes;
use crate::{
    arguments::{
        hosting::{HostOptions, StateLimit, TaskBounds},
        keys::KeyOptions,
        values::duration,
    },
    logging::Logging,
};

#[derive(Args)]
pub struct CoordinatorCommand {
    /// https://HOST:PORT, http://LOOPBACK:PORT, or unix:PATH in a directory that other users cannot
    /// enter; may be repeated
    #[arg(long, value_name = "URL", required = true)]
    listen: Vec<Address>,
    /// The journal and the blobs [default: $XDG_STATE_HOME/perfsect]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// The certificate and the tokens, which TCP needs [default: credentials in --state]
    #[arg(long, value_name = "DIR")]
    credentials: Option<PathBuf>,
    /// Give a worker's tasks to others once it has not answered for this long [default: 40s]
    #[arg(long, value_name = "TIME", value_parser = silence)]
    silence: Option<Duration>,
    /// A folder in which each NAME.toml is a watch that a push to /hooks/NAME starts, if it is
    /// signed with NAME.secret
    #[arg(long, value_name = "DIR")]
    recipes: Option<PathBuf>,
    #[command(flatten)]
    room: StateLimit,
    #[command(flatten)]
    logging: Logging,
}

#[derive(Args)]
pub struct WorkerCommand {
    /// The coordinator, https://HOST:PORT or unix:PATH
    #[arg(long, value_name = "URL")]
    farm: Address,
    #[command(flatten)]
    keys: KeyOptions,
    #[command(flatten)]
    logging: Logging,
    /// Its cache of blobs [default: $XDG_CACHE_HOME/perfsect]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// [default: the host's name]
    #[arg(long)]
    name: Option<String>,
    /// The CPUs to use, such as 2-7,10 [default: all that it may]
    #[arg(long, value_name = "LIST")]
    cpus: Option<perfsect_worker::Cpus>,
    /// For --build-on and --run-on; may be repeated
    #[arg(long)]
    label: Vec<String>,
    /// Do only this job [default: both]
    #[arg(long)]
    role: Option<WorkerRole>,
    #[command(flatten)]
    hosting: HostOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum WorkerRole {
    Build,
    Measure,
}

fn silence(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|time| time.as_secs() >= 1).ok_or("expected at least 1s")
}

pub async fn coordinator(cli: clap::Command, options: CoordinatorCommand) -> Result<Ending, Error> {
    options.logging.start();
    let state = state::directory(options.state.as_deref()).map_err(Error::Usage)?;
    let recipes = options
        .recipes
        .as_deref()
        .map(|folder| recipes::read(&cli, folder))
        .transpose()
        .map_err(Error::Usage)?;
    let mut signals = Signals::new()?;
    let serve = async {
        let _claim = Claim::new(&state, &options.listen[0].to_string())?.map_err(|holder| {
            anyhow!("the coordinator at {holder} uses {}; choose another --state", state.display())
        })?;
        // Each worker takes a descriptor, and the usual limit is about a thousand.
        let max = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: max, maximum: max });
        // Recipes reach their farm by a socket of their own, which needs no token.
        let clients = state.join("recipes");
        let own = Address::Unix(Socket::new(clients.join("farm.sock")));
        let listen = options.listen.into_iter().chain(recipes.is_some().then(|| own.clone()));
        let mut settings = perfsect_coordinator::CoordinatorOptions::new(
            listen.collect(),
            state.clone(),
            FarmKind::Pool,
        );
        settings.credentials = options.credentials.map_or(settings.credentials, Credentials::new);
        settings.max_bytes = options.room.max_bytes();
        settings.silence = options.silence.unwrap_or(settings.silence);
        let mut coordinator = perfsect_coordinator::Coordinator::open(settings).await?;
        let mut rounds = JoinSet::new();
        for recipe in recipes.into_iter().flatten() {
            let pushes = coordinator.add_recipe(recipe.hook.clone());
            rounds.spawn(recipe.serve(pushes, own.clone(), clients.clone()));
        }
        let mut recipes_ended = Ok(());
        let stop = async {
            tokio::select! {
                _ = signals.next() => {}
                Some(ended) = rounds.join_next() => recipes_ended = ended.unwrap_or_else(|panic| Err(panic.into())),
            }
        };
        coordinator.serve(stop).await.and(recipes_ended)
    };
    serve.await.map(|()| Ending::Done).map_err(Error::Failed)
}

pub async fn worker(options: WorkerCommand) -> Result<Ending, Error> {
    options.logging.start();
    let state = state::cache(options.state.as_deref()).map_err(Error::Usage)?;
    let mut signals = Signals::new()?;
    let secrets = Vec::from_iter(options.keys.token_file.clone());
    let options = perfsect_worker::WorkerOptions {
        policy: options.hosting.policy(secrets).map_err(Error::Usage)?,
        farm: options.keys.dialer(&options.farm)?,
        blobs: state.join(BLOBS),
        name: options.name,
        cpus: options.cpus,
        labels: options.label,
        builds: options.role != Some(WorkerRole::Measure),
        reconnects: true,
        values: Default::default(),
        measures: options.role != Some(WorkerRole::Build),
    };
    perfsect_worker::serve(options, async || signals.next().await)
        .await
        .map(|()| Ending::Done)
        .map_err(Error::Failed)
}

pub async fn embedded(state: &Path, bounds: &TaskBounds) -> Result<Ending, Error> {
    Logging::default().start();
    let served = embedded::serve(state, bounds.for_embedded(), Signals::new()?).await;
    served.map(|()| Ending::Done).map_err(Error::Failed)
}
