//! The signals that ask a process to stop.

use perfsect_worker::StopRequest;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Error;

pub struct Signals([Signal; 3]);

impl Signals {
    pub fn new() -> Result<Self, Error> {
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let [interrupt, terminate, hangup] =
            kinds.map(|kind| signal(kind).map_err(|error| Error::Failed(error.into())));
        Ok(Self([interrupt?, terminate?, hangup?]))
    }

    pub async fn next(&mut self) -> StopRequest {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => StopRequest::Now,
            _ = terminate.recv() => StopRequest::Drain,
            _ = hangup.recv() => StopRequest::Now,
        }
    }
}
