//! Workers of one core each, on connections of their own, that do nothing very quickly.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use anyhow::Result;
use perfsect_model::{finding::Cost, task::Completion};
use perfsect_proto::{
    Dialer, encode, release,
    wire::{Done, FromWorker, Hello, ToWorker, from_worker, to_worker},
};
use serde_json::json;
use tokio::sync::{Notify, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;

pub struct Workers {
    /// How many more tasks to answer. Later ones are held for ever.
    left: AtomicU64,
    finished: Notify,
}

impl Workers {
    pub async fn connect(farm: &Dialer, count: u64, tasks: u64) -> Result<Arc<Self>> {
        let workers = Arc::new(Self { left: tasks.into(), finished: Notify::new() });
        let probed = json!({"probe": {
            "behaviour": {"status": 0, "excerpt": ""},
            "duration": {"secs": 0, "nanos": 1000},
            "exact": false,
        }});
        let completion = |reply, runs| -> Result<Vec<u8>> {
            let (outcome, cost) =
                (Ok(serde_json::from_value(reply)?), Cost { runs, ..Cost::default() });
            Ok(encode(&Completion { outcome, cost }))
        };
        let (probed, measured) = (completion(probed, 0)?, completion(json!({"measure": []}), 1)?);
        for number in 0..count {
            let (outbox, outgoing) = mpsc::unbounded_channel();
            let send = move |message| _ = outbox.send(FromWorker { message: Some(message) });
            send(from_worker::Message::Hello(Hello {
                name: format!("worker-{number}"),
                version: release::with_revision(),
                cores: vec![0],
                measures: true,
                ..Hello::default()
            }));
            let mut client = farm.connect().await?;
            let mut orders =
                client.work(UnboundedReceiverStream::new(outgoing)).await?.into_inner();
            let (workers, probed, measured) = (workers.clone(), probed.clone(), measured.clone());
            tokio::spawn(async move {
                while let Ok(Some(ToWorker { message })) = orders.message().await {
                    let Some(to_worker::Message::Lease(lease)) = message else { continue };
                    let completion_json = match lease.job_json.starts_with(br#"{"probe""#) {
                        true => probed.clone(),
                        false if workers.take_task() => measured.clone(),
                        false => continue,
                    };
                    let done = Done { lease: lease.id, completion_json, ..Done::default() };
                    send(from_worker::Message::Done(done));
                }
            });
        }
        Ok(workers)
    }

    fn take_task(&self) -> bool {
        let left =
            self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1));
        if left == Ok(1) {
            self.finished.notify_one();
        }
        left.is_ok()
    }

    /// Waits until the last task has been answered.
    pub async fn finish(&self) {
        self.finished.notified().await;
    }
}
