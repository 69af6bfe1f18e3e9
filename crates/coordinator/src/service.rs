//! The gRPC methods. Blobs go straight to the store, and all else to the farm's thread.

use std::{
    collections::HashSet,
    io::{self, BufWriter, Write},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::Sender,
    },
    time::Duration,
};

use perfsect_model::{
    Digest,
    task::Role,
    watch::{self, Track},
};
use perfsect_proto::{
    Token, limits, release, transfer,
    wire::{self, Chunk, Digests, Empty, FromWorker, InvestigationId, ToWorker, from_worker},
};
use perfsect_store::Store;
use prost::Message as _;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::{
    Stream, StreamExt,
    wrappers::{ReceiverStream, UnboundedReceiverStream},
};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    farm::{Message, Responder, Submission},
    metrics::Metrics,
    scheduler::{LeaseId, Offer, WorkerId},
};

type RpcResult<T> = Result<Response<T>, Status>;
type RpcStream<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

#[derive(Clone)]
pub struct Service {
    pub messages: Sender<Message>,
    pub store: Store,
    pub metrics: Arc<Metrics>,
}

impl Service {
    fn send(&self, message: Message) -> Result<(), Status> {
        self.messages.send(message).map_err(|_| stopping())
    }

    pub async fn ask<T>(&self, message: impl FnOnce(Responder<T>) -> Message) -> Result<T, Status> {
        let (answer, answered) = oneshot::channel();
        self.send(message(answer))?;
        answered.await.map_err(|_| stopping())?
    }
}

fn stopping() -> Status {
    Status::unavailable("the coordinator is stopping")
}

/// Messages are small and a reader that lags only holds its own, so these queues are unbounded.
fn stream<T: Send + 'static>() -> (mpsc::UnboundedSender<T>, Response<RpcStream<T>>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (sender, Response::new(Box::pin(UnboundedReceiverStream::new(receiver).map(Ok))))
}

#[tonic::async_trait]
impl wire::farm_server::Farm for Service {
    type WatchStream = RpcStream<wire::Event>;
    type HoldStream = RpcStream<Empty>;
    type TracksStream = RpcStream<wire::Track>;
    type AttachStream = RpcStream<Empty>;
    type WorkStream = RpcStream<ToWorker>;
    type DownloadStream = RpcStream<Chunk>;
    type ExportStream = RpcStream<Chunk>;

    async fn submit(&self, request: Request<wire::SubmitRequest>) -> RpcResult<InvestigationId> {
        let wire::SubmitRequest { spec_json, key, detached } = request.into_inner();
        if Token::is_in(&spec_json) {
            return Err(Status::invalid_argument(
                "an option holds a farm's token, which would be stored and shown; take it out",
            ));
        }
        let spec: Box<perfsect_model::spec::Spec> = perfsect_proto::decode(&spec_json)?;
        spec.check().map_err(Status::invalid_argument)?;
        if ![spec.source.tree, spec.source.modified].iter().all(|blob| self.store.renew(*blob)) {
            return Err(Status::failed_precondition("upload the source's blobs first"));
        }
        let key = (!key.is_empty()).then(|| Digest::of(key.as_bytes()));
        // A large tree takes a while to sync, which the farm's thread should not wait for.
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || store.sync()).await.map_err(|_| stopping())??;
        let submission = Submission { spec, key, is_detached: detached };
        let id = self.ask(|answer| Message::Submit(submission, answer)).await?;
        Ok(Response::new(InvestigationId { id }))
    }

    async fn hold(&self, _: Request<Empty>) -> RpcResult<Self::HoldStream> {
        let (hold, (sender, response)) = (self.store.hold()?, stream());
        tokio::spawn(async move {
            sender.closed().await;
            drop(hold);
        });
        Ok(response)
    }

    async fn tracks(&self, request: Request<wire::WatchName>) -> RpcResult<Self::TracksStream> {
        let (name, (sender, response)) = (Some(request.into_inner().name), stream());
        for track in self.ask(|answer| Message::Tracks(name, watch::MAX_POINTS, answer)).await? {
            let _ = sender.send(wire::Track { track_json: perfsect_proto::encode(&track) });
        }
        Ok(response)
    }

    async fn store_track(&self, request: Request<wire::Track>) -> RpcResult<Empty> {
        let mut json = request.into_inner().track_json;
        Token::redact(&mut json);
        let track: Box<Track> = perfsect_proto::decode(&json)?;
        let names = [&track.watch, &track.benchmark].map(|name| watch::check_name(name));
        names.into_iter().collect::<Result<(), _>>().map_err(Status::invalid_argument)?;
        self.ask(|answer| Message::StoreTrack(track, answer)).await?;
        Ok(Response::new(Empty {}))
    }

    async fn watch(&self, request: Request<InvestigationId>) -> RpcResult<Self::WatchStream> {
        let (id, (watcher, response)) = (request.into_inner().id, stream());
        self.ask(|answer| Message::Watch(id, watcher, answer)).await?;
        Ok(response)
    }

    async fn cancel(&self, request: Request<InvestigationId>) -> RpcResult<Empty> {
        self.ask(|answer| Message::Cancel(request.into_inner().id, answer)).await?;
        Ok(Response::new(Empty {}))
    }

    async fn resume(&self, request: Request<wire::ResumeRequest>) -> RpcResult<InvestigationId> {
        let wire::ResumeRequest { id, budget_milliseconds } = request.into_inner();
        let more = budget_milliseconds.map(Duration::from_millis);
        let id = self.ask(|answer| Message::Resume(id, more, answer)).await?;
        Ok(Response::new(InvestigationId { id }))
    }

    async fn recall(&self, request: Request<InvestigationId>) -> RpcResult<Digests> {
        let blob = self.ask(|answer| Message::Recall(request.into_inner().id, answer)).await?;
        Ok(Response::new(Digests::from_iter([blob])))
    }

    async fn status(&self, _: Request<Empty>) -> RpcResult<wire::FarmStatus> {
        let status_json = perfsect_proto::encode(&self.ask(Message::Status).await?);
        Ok(Response::new(wire::FarmStatus { status_json }))
    }

    async fn collect(&self, request: Request<wire::CollectRequest>) -> RpcResult<wire::Collected> {
        let max_bytes = request.get_ref().most_bytes;
        Ok(Response::new(self.ask(|answer| Message::Collect(max_bytes, answer)).await?))
    }

    async fn export(&self, _: Request<Empty>) -> RpcResult<Self::ExportStream> {
        let snapshot = self.ask(Message::Export).await?;
        let (sender, chunks) = mpsc::channel(4);
        tokio::task::spawn_blocking(move || {
            let pipe = BufWriter::with_capacity(transfer::CHUNK_BYTES, Pipe(&sender));
            if let Err(error) = snapshot.export(pipe) {
                let _ = sender.blocking_send(Err(Status::data_loss(error.to_string())));
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(chunks))))
    }

    async fn attach(&self, _: Request<Empty>) -> RpcResult<Self::AttachStream> {
        let (sender, response) = stream();
        self.ask(Message::Attach).await?;
        let messages = self.messages.clone();
        tokio::spawn(async move {
            sender.closed().await;
            let _ = messages.send(Message::Detach);
        });
        Ok(response)
    }

    async fn work(&self, request: Request<Streaming<FromWorker>>) -> RpcResult<Self::WorkStream> {
        static CONNECTED: AtomicU64 = AtomicU64::new(0);
        let mut incoming = request.into_inner();
        let first = incoming.message().await?.and_then(|first| first.message);
        let Some(from_worker::Message::Hello(hello)) = first else {
            return Err(Status::invalid_argument("a worker must first say hello"));
        };
        check_hello(&hello)?;
        let roles = [(Role::Build, hello.builds), (Role::Measure, hello.measures)];
        let roles =
            roles.into_iter().filter_map(|(role, offered)| offered.then_some(role)).collect();
        let wire::Hello { name, cpu_model, cores, nodes, building_cores, labels, .. } = hello;
        let offer = Offer {
            name,
            cpu_model,
            cores,
            nodes,
            building_cores,
            labels,
            roles,
            is_quarantined: false,
        };
        let (id, (orders, response)) =
            (WorkerId(CONNECTED.fetch_add(1, Ordering::Relaxed)), stream());
        self.send(Message::Joined(id, offer, orders))?;
        let messages = self.messages.clone();
        tokio::spawn(async move {
            while let Ok(Some(FromWorker { message: Some(message) })) = incoming.message().await {
                let _ = messages.send(match message {
                    from_worker::Message::Done(mut done) => {
                        // A task may have printed one, and its output ends up in reports.
                        Token::redact(&mut done.completion_json);
                        Message::Done(id, done)
                    }
                    from_worker::Message::Draining(_) => Message::Draining(id),
                    from_worker::Message::HostJson(json) => match perfsect_proto::decode(&json) {
                        Ok(host) => Message::Conditions(id, host),
                        Err(_) => break,
                    },
                    from_worker::Message::Delayed(lease) => Message::Delayed(id, LeaseId(lease)),
                    from_worker::Message::Hello(_) => break,
                });
            }
            let _ = messages.send(Message::Left(id));
        });
        Ok(response)
    }

    async fn missing(&self, request: Request<Digests>) -> RpcResult<Digests> {
        let (digests, store) = (request.get_ref().parse()?.into_iter(), self.store.clone());
        let missing = move || {
            // The caller is about to name the others, and may have written them here itself.
            let (here, missing): (Vec<_>, _) = digests.partition(|digest| store.renew(*digest));
            store.sync_later(here);
            Digests::from_iter(missing)
        };
        Ok(Response::new(tokio::task::spawn_blocking(missing).await.map_err(|_| stopping())?))
    }

    async fn upload(&self, request: Request<Streaming<Chunk>>) -> RpcResult<Empty> {
        let chunks = counted(request.into_inner(), self.metrics.received_bytes.clone());
        let mut blobs = Vec::new();
        let note = |chunk: &Chunk| blobs.extend(perfsect_proto::digest(&chunk.digest).ok());
        transfer::receive(&self.store, inspected(chunks, note)).await?;
        self.store.sync_later(blobs);
        Ok(Response::new(Empty {}))
    }

    async fn download(&self, request: Request<Digests>) -> RpcResult<Self::DownloadStream> {
        let chunks = transfer::send(self.store.clone(), request.get_ref().parse()?);
        let chunks = chunks.map(|chunk| chunk.map_err(|e| Status::data_loss(e.to_string())));
        Ok(Response::new(Box::pin(counted(chunks, self.metrics.sent_bytes.clone()))))
    }
}

fn check_hello(hello: &wire::Hello) -> Result<(), Status> {
    if hello.encoded_len() > limits::HELLO_BYTES {
        return Err(Status::out_of_range(format!(
            "a worker's name, labels and cores may take {} KiB; give fewer or shorter ones",
            limits::HELLO_BYTES >> 10
        )));
    }
    let version = release::with_revision();
    if hello.version != version {
        return Err(Status::failed_precondition(format!(
            "this farm runs perfsect {version} and the worker {:.40}; install the same release",
            hello.version
        )));
    }
    if hello.cores.iter().collect::<HashSet<_>>().len() < hello.cores.len().max(1) {
        return Err(Status::out_of_range("a worker must offer a core, and each core only once"));
    }
    Ok(())
}

fn counted(
    chunks: impl Stream<Item = Result<Chunk, Status>>,
    bytes: prometheus_client::metrics::counter::Counter,
) -> impl Stream<Item = Result<Chunk, Status>> {
    inspected(chunks, move |chunk| _ = bytes.inc_by(chunk.data.len() as u64))
}

fn inspected(
    chunks: impl Stream<Item = Result<Chunk, Status>>,
    mut inspect: impl FnMut(&Chunk),
) -> impl Stream<Item = Result<Chunk, Status>> {
    chunks.map(move |chunk| chunk.inspect(&mut inspect))
}

/// Sends what is written to it, and waits for a reader that lags.
struct Pipe<'a>(&'a mpsc::Sender<Result<Chunk, Status>>);

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = Chunk { data: bytes.to_vec(), ..Chunk::default() };
        self.0.blocking_send(Ok(chunk)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
