//! `perfsect coordinator` and `perfsect worker`, and what any long-lived process here needs.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use perfsect_coordinator::{BLOBS, Coordinator, Credentials, Kind};
use perfsect_proto::{Address, Socket};
use perfsect_worker::Stop;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    task::JoinSet,
};

use crate::{
    arguments::{self, Role},
    exit::{Ending, Error},
    recipes,
};

/// An XDG variable, and its default under the home directory.
type Base = (&'static str, &'static str);
pub const STATE: Base = ("XDG_STATE_HOME", ".local/state");
const CACHE: Base = ("XDG_CACHE_HOME", ".cache");

pub async fn coordinator(options: arguments::Coordinator) -> Result<Ending, Error> {
    options.logging.start();
    let state = state_directory(options.state.as_deref(), STATE).map_err(Error::Usage)?;
    let recipes =
        options.recipes.as_deref().map(recipes::read).transpose().map_err(Error::Usage)?;
    let serve = async {
        let mut signals = Signals::new()?;
        let _claim = Claim::new(&state, &options.listen[0].to_string())?.map_err(|holder| {
            anyhow!("the coordinator at {holder} uses {}; choose another --state", state.display())
        })?;
        // Each worker takes a descriptor, and the usual limit is about a thousand.
        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        // Recipes reach their farm by a socket of their own, which needs no token.
        let clients = state.join("recipes");
        let own = Address::Unix(Socket::new(clients.join("farm.sock")));
        let listen = options.listen.into_iter().chain(recipes.is_some().then(|| own.clone()));
        let mut settings =
            perfsect_coordinator::Options::new(listen.collect(), state.clone(), Kind::Pool);
        settings.credentials = options.credentials.map_or(settings.credentials, Credentials::new);
        settings.silence = options.silence.unwrap_or(settings.silence);
        let (mut coordinator, mut rounds) = (Coordinator::open(settings).await?, JoinSet::new());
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

pub async fn worker(options: arguments::Worker) -> Result<Ending, Error> {
    options.logging.start();
    let state = state_directory(options.state.as_deref(), CACHE).map_err(Error::Usage)?;
    let mut signals = Signals::new().map_err(Error::Failed)?;
    let secrets = Vec::from_iter(options.keys.token_file.clone());
    let options = perfsect_worker::Options {
        policy: options.hosting.policy(secrets).map_err(Error::Usage)?,
        farm: options.keys.dialer(&options.farm)?,
        blobs: state.join(BLOBS),
        name: options.name,
        cpus: options.cpus,
        labels: options.label,
        builds: options.role != Some(Role::Measure),
        reconnects: true,
        measures: options.role != Some(Role::Build),
    };
    perfsect_worker::serve(options, async || signals.next().await)
        .await
        .map(|()| Ending::Done)
        .map_err(Error::Failed)
}

/// Makes the directory if need be. It will hold the user's sources, so a new one is private.
pub fn state_directory(given: Option<&Path>, (variable, in_home): Base) -> Result<PathBuf> {
    let base = env::var_os(variable).map(PathBuf::from).filter(|base| base.is_absolute());
    let base = base.or_else(|| Some(env::home_dir()?.join(in_home)));
    let path = given.map(Path::to_owned).or(base.map(|base| base.join("perfsect")));
    let path = path.context("there is no home directory; give --state")?;
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
    made.and_then(|()| path.canonicalize())
        .with_context(|| format!("cannot keep state in {}; choose another --state", path.display()))
}

/// A coordinator's hold on its state directory, which ends with its process at the latest.
pub struct Claim {
    _lock: File,
}

impl Claim {
    /// The claim, or else the address of the coordinator that has it.
    pub fn new(state: &Path, address: &str) -> io::Result<Result<Self, String>> {
        let path = state.join("lock");
        let mut lock = File::options().create(true).append(true).open(&path)?;
        if lock.try_lock().is_err() {
            return Ok(Err(fs::read_to_string(path)?));
        }
        lock.set_len(0)?;
        lock.write_all(address.as_bytes())?;
        Ok(Ok(Self { _lock: lock }))
    }
}

/// The signals that ask a process to stop.
pub struct Signals([Signal; 3]);

impl Signals {
    pub fn new() -> Result<Self> {
        let [interrupt, terminate, hangup] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        Ok(Self([interrupt?, terminate?, hangup?]))
    }

    pub async fn next(&mut self) -> Stop {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Stop::Now,
            _ = terminate.recv() => Stop::Drain,
            _ = hangup.recv() => Stop::Now,
        }
    }
}
