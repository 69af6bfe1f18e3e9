//! The coordinator: serves the gRPC API, runs investigations, and leases their tasks to workers.
//! It knows nothing of compiler flags or statistics.
//!
//! [`service`] only translates calls into messages. One thread, in [`farm`], owns all the state.

mod collect;
mod farm;
mod journal;
mod scheduler;
mod service;

use std::{
    path::PathBuf,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use farm::{Farm, Message};
use journal::Journal;
use perfsect_proto::{
    Address, HEARTBEAT, MAX_MESSAGE_BYTES, SILENCE, wire::farm_server::FarmServer,
};
use perfsect_store::Store;
use tokio::sync::Notify;
use tokio_stream::wrappers::UnixListenerStream;

pub struct Options {
    pub listen: Address,
    /// Holds the journal, and the blobs under [`BLOBS`].
    pub state: PathBuf,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Runs until it is stopped. Workers come and go.
    Pool,
    /// Has one worker and expects no other. Ends when its last client leaves.
    Embedded,
}

/// The directory of a state that holds its blobs.
pub const BLOBS: &str = "blobs";

/// A coordinator that holds its state and its socket, and is ready to serve.
pub struct Coordinator {
    options: Options,
    journal: Journal,
    store: Store,
    listener: tokio::net::UnixListener,
}

impl Coordinator {
    pub async fn open(options: Options) -> Result<Self> {
        let state = options.state.display();
        let store = Store::open(&options.state.join(BLOBS))
            .with_context(|| format!("cannot keep state in {state}; choose another --state"))?;
        let journal = Journal::open(&options.state, store.clone())?;
        let listener = options.listen.listen().await;
        let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
        Ok(Self { options, journal, store, listener })
    }

    /// Serves until `shutdown` completes. An embedded farm's investigations then report what they
    /// know, and a pool's carry on when it is next opened.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let Self { options, journal, store, listener } = self;
        tracing::info!("listening on {}", options.listen);
        let (messages, inbox) = mpsc::channel();
        let ended = Arc::new(Notify::new());
        let farm = std::thread::spawn({
            let (store, ended) = (store.clone(), ended.clone());
            move || {
                let served =
                    Farm::new(journal, store, options.kind).and_then(|farm| run(farm, &inbox));
                ended.notify_one();
                served
            }
        });
        let service = FarmServer::new(service::Service { messages: messages.clone(), store });
        let server = tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(HEARTBEAT))
            .http2_keepalive_timeout(Some(SILENCE))
            .add_service(service.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .serve_with_incoming(UnixListenerStream::new(listener));
        tokio::select! {
            served = server => served?,
            () = shutdown => {}
            () = ended.notified() => {}
        }
        let _ = std::fs::remove_file(options.listen.path());
        let _ = messages.send(Message::Shutdown);
        let served = tokio::task::spawn_blocking(move || farm.join()).await?;
        served.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Results are written to disk this often. A crash loses at most those since, which are redone.
const TICK: Duration = Duration::from_millis(250);

fn run(mut farm: Farm, inbox: &mpsc::Receiver<Message>) -> Result<()> {
    let (born, mut next_tick) = (Instant::now(), Duration::ZERO);
    loop {
        let wait = next_tick.checked_sub(born.elapsed()).filter(|_| !farm.is_deserted());
        let message = match wait.map(|wait| inbox.recv_timeout(wait)) {
            Some(Ok(message)) => message,
            _ if farm.is_deserted() => Message::Shutdown,
            _ => {
                next_tick = born.elapsed() + TICK;
                Message::Tick
            }
        };
        let is_last = matches!(message, Message::Shutdown);
        farm.handle(born.elapsed(), message)?;
        if is_last {
            return Ok(());
        }
    }
}
