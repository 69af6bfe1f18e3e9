//! A client's connection to its farm: a pool, or else the embedded one of its state directory.

use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use perfsect_proto::{Client, Dialer};
use perfsect_store::{Hold, Store};
use tonic::{Code, Status};

use crate::{arguments::Place, embedded::Embedded, exit::Error, state};

const RECONNECT_EVERY: Duration = Duration::from_millis(250);

/// Where a client of a pool keeps its blobs, if those of its state are an embedded farm's.
const CACHE: &str = "cache";

/// The client's own directory. Blobs for a pool go through here too, because a scratch directory
/// would outlive a client that is killed.
pub struct Local {
    pub state: PathBuf,
    pub store: Store,
    /// So that nothing is collected between a snapshot and its submission. A command that runs for
    /// ever opens its directory anew for each round.
    _hold: Hold,
}

impl Local {
    pub fn open(place: &Place) -> Result<Self, Error> {
        let state = state::directory(place.state.as_deref()).map_err(Error::Usage)?;
        let mut local = Self::with_blobs_in(&state, &state.join(perfsect_coordinator::BLOBS));
        if place.farm.is_some() && local.as_ref().is_ok_and(|local| !local.store.is_cache()) {
            local = Self::with_blobs_in(&state, &state.join(CACHE));
        }
        local
            .with_context(|| format!("cannot keep blobs in {}", state.display()))
            .map_err(Error::Usage)
    }

    pub fn with_blobs_in(state: &Path, blobs: &Path) -> io::Result<Self> {
        let store = Store::open(blobs)?;
        Ok(Self { state: state.to_owned(), _hold: store.hold()?, store })
    }
}

pub struct Connection<'a> {
    pub client: Client,
    place: &'a Place,
    pool: Option<Dialer>,
    embedded: Option<Embedded>,
}

/// Connects, does some work, and leaves nothing running that it started.
pub async fn with_farm<T>(
    place: &Place,
    local: &Local,
    work: impl AsyncFnOnce(&mut Connection) -> Result<T, Error>,
) -> Result<T, Error> {
    let pool = place.farm.as_ref().map(|address| place.keys.dialer(address)).transpose()?;
    let (client, embedded) = match &pool {
        Some(pool) => {
            let absent = |error| Error::Unreachable(pool.unreachable(error).into());
            (pool.connect().await.map_err(absent)?, None)
        }
        None => {
            let (client, embedded) =
                Embedded::join(&local.state).await.map_err(Error::Unreachable)?;
            (client, Some(embedded))
        }
    };
    let mut connection = Connection { client, place, pool, embedded };
    let result = work(&mut connection).await;
    let Some(embedded) = connection.embedded else { return result };
    embedded.leave().await;
    result.map_err(|error| match error {
        Error::Unreachable(error) => {
            Error::Unreachable(anyhow!("{error}: {}", Embedded::last_error(&local.state)))
        }
        other => other,
    })
}

impl Connection<'_> {
    /// Gives an embedded farm the values that have been withheld since it was joined.
    pub async fn hand_over(&self) -> Result<(), Error> {
        let Some(embedded) = &self.embedded else { return Ok(()) };
        embedded.hand_over().await.map_err(Error::Unreachable)
    }

    /// Waits for a pool to come back, for as long as `--reconnect` allows.
    pub async fn restore(&mut self) -> bool {
        let lost = Instant::now();
        while let Some(pool) = self.pool.as_ref().filter(|_| lost.elapsed() < self.place.reconnect)
        {
            tokio::time::sleep(RECONNECT_EVERY).await;
            if let Ok(client) = pool.connect().await {
                self.client = client;
                return true;
            }
        }
        false
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::NotFound | Code::InvalidArgument => Self::Usage(anyhow!("{}", status.message())),
            _ if perfsect_proto::is_refusal(&status) => {
                Self::Refused(anyhow!("the farm refused: {}", status.message()))
            }
            Code::DataLoss => Self::Failed(anyhow!("{}", status.message())),
            _ => Self::Unreachable(anyhow!("lost the farm: {}", status.message())),
        }
    }
}
