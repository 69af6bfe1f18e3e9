//! All that can happen to a farm.

use std::time::Duration;

use perfsect_model::{
    Digest, Event,
    host::Host,
    spec::Spec,
    status::{Status, Summary},
    watch::Track,
};
use perfsect_proto::wire::{self, ToWorker};
use tokio::sync::{mpsc::UnboundedSender, oneshot};

use crate::{
    backup::Snapshot,
    scheduler::{LeaseId, Offer, WorkerId},
};

pub type Watcher = UnboundedSender<wire::Event>;

/// Where a request's answer goes. An error is the client's to mend.
pub type Answer<T> = oneshot::Sender<Result<T, tonic::Status>>;

pub struct Submission {
    pub spec: Box<Spec>,
    /// Only one investigation is ever started with the same key.
    pub key: Option<Digest>,
    /// It needs no watcher, even on an embedded farm.
    pub is_detached: bool,
}

pub enum Message {
    Submit(Submission, Answer<String>),
    Watch(String, Watcher, Answer<()>),
    Cancel(String, Answer<()>),
    /// With how much longer it may run; by default its first budget again.
    Resume(String, Option<Duration>, Answer<String>),
    /// For the blob with the spec of its replay.
    Recall(String, Answer<Digest>),
    Status(Answer<Status>),
    /// For what an investigation has said so far.
    Look(String, Answer<(Summary, Vec<Event>)>),
    /// Of one watch or of all, with at most so many points each.
    Tracks(Option<String>, usize, Answer<Vec<Track>>),
    StoreTrack(Box<Track>, Answer<()>),
    Collect(u64, Answer<wire::Collected>),
    Export(Answer<Snapshot>),
    Attach(Answer<()>),
    Detach,
    Joined(WorkerId, Offer, UnboundedSender<ToWorker>),
    Done(WorkerId, wire::Done),
    Conditions(WorkerId, Box<Host>),
    Delayed(WorkerId, LeaseId),
    Draining(WorkerId),
    Left(WorkerId),
    Tick,
    Shutdown,
}
