//! Writes the journal in a background thread, since a sync can take long. A linked program is
//! deleted only once its measurement is on disk, or a restart could ask for it again.

use std::{
    mem,
    thread::{self, JoinHandle},
    time::Instant,
};

use anyhow::Result;
use perfsect_model::Digest;
use perfsect_proto::wire::to_worker;

use super::{Farm, joined};
use crate::scheduler::WorkerId;

/// A blob to delete, the worker that made it, and the one that used it.
pub type Spent = (Digest, [WorkerId; 2]);

/// A flush that is under way, and the blobs that can go after it.
pub struct Flushing(JoinHandle<Result<()>>, Vec<Spent>);

impl Farm {
    /// Begins a flush, unless the last one is still under way.
    pub(super) fn flush_in_background(&mut self) -> Result<()> {
        if let Some(Flushing(thread, spent)) = self.flushing.take_if(|f| f.0.is_finished()) {
            joined(thread)?;
            self.delete(spent);
        }
        if self.flushing.is_none() && (self.journal.has_queued() || !self.spent.is_empty()) {
            let (journal, metrics) = (self.journal.clone(), self.metrics.clone());
            let thread = thread::spawn(move || {
                let began = Instant::now();
                journal
                    .flush()
                    .inspect(|()| metrics.flush_seconds.observe(began.elapsed().as_secs_f64()))
            });
            self.flushing = Some(Flushing(thread, mem::take(&mut self.spent)));
        }
        Ok(())
    }

    /// Returns once all that has happened would survive a power cut.
    pub(super) fn flush(&mut self) -> Result<()> {
        let mut spent = mem::take(&mut self.spent);
        if let Some(Flushing(thread, earlier)) = self.flushing.take() {
            joined(thread)?;
            spent.extend(earlier);
        }
        self.journal.flush()?;
        self.delete(spent);
        Ok(())
    }

    /// Deletes blobs here, where they were made, and where they were used.
    fn delete(&mut self, spent: Vec<Spent>) {
        if self.is_exporting() {
            return self.spent.extend(spent);
        }
        for (blob, [maker, user]) in spent {
            self.store.remove(blob);
            for worker in [maker].into_iter().chain((user != maker).then_some(user)) {
                self.order(worker, to_worker::Message::Forget([blob].into_iter().collect()));
            }
        }
    }
}
