//! Keeps a worker's blobs within their limit. It is done on a task's own core, where it disturbs no
//! measurement.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::Result;
use perfsect_store::{Hold, Store};

/// Finding the cache's size means listing every blob.
const TRIM_EVERY: Duration = Duration::from_secs(600);

pub struct Cache {
    max_bytes: u64,
    next_trim: Mutex<Instant>,
}

impl Cache {
    pub fn new(max_bytes: u64) -> Self {
        Self { max_bytes, next_trim: Mutex::new(Instant::now()) }
    }

    /// The blobs that a task fetches or writes stay for as long as it has the result.
    pub fn begin_task(&self, store: &Store) -> Result<Hold> {
        if self.is_due() {
            store.trim(self.max_bytes)?;
        }
        Ok(store.hold()?)
    }

    fn is_due(&self) -> bool {
        let (mut next, now) =
            (self.next_trim.lock().expect("no panic under this lock"), Instant::now());
        let is_due = now >= *next;
        if is_due {
            *next = now + TRIM_EVERY;
        }
        is_due
    }
}
