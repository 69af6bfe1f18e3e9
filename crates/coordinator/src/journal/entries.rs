//! All that an investigation has been told, in order of arrival.

use std::time::Duration;

use anyhow::Result;
use perfsect_investigation::Capacity;
use perfsect_model::{
    Digest,
    finding::Cost,
    host::Host,
    task::{Failure, Reply},
};
use serde::{Deserialize, Serialize};

use super::{Journal, key};

#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// On the investigation's own clock, which stands still while it is not running.
    pub at: Duration,
    pub news: News,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum News {
    Completed {
        ticket: u64,
        /// A hash of the task, which shows whether a later release still asks for the same one.
        job: u64,
        /// Empty for a reply from the cache.
        worker: String,
        outcome: Outcome,
        cost: Cost,
    },
    /// On a task that was cancelled.
    Spent(Cost),
    Capacity(Capacity),
    /// That of its first run, which all later ones must have.
    CpuModel(String),
    /// The conditions of a worker that measured, if they differ from those on record.
    Host(Box<Host>),
    Warning(String),
    Budget(Duration),
    /// A blob with entries that a later release could not follow.
    SetAside(Digest),
    /// A blob with the spec that makes its confirming measurements again.
    Replay(Digest),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Reply(Box<Reply>),
    /// The blob that the cache has too.
    Cached(Digest),
    Failure(Failure),
}

impl Journal {
    pub fn append(&self, id: &str, position: u64, entry: &Entry) -> Result<()> {
        self.put(&self.entries, &key(id, position), entry)
    }

    pub fn entries(&self, id: &str) -> impl Iterator<Item = Result<Entry>> {
        self.entries.scan_prefix(id).values().map(|record| self.read(&record?))
    }

    /// The latest [`News::Replay`].
    pub fn replay(&self, id: &str) -> Result<Option<Digest>> {
        for record in self.entries.scan_prefix(id).values().rev() {
            if let Entry { news: News::Replay(blob), .. } = self.read(&record?)? {
                return Ok(Some(blob));
            }
        }
        Ok(None)
    }

    /// Takes away the entries from a position on, and returns them as they were stored.
    pub fn cut(&self, id: &str, position: u64) -> Result<Vec<u8>> {
        let (mut records, mut batch) = (Vec::new(), sled::Batch::default());
        for found in self.entries.range(key(id, position)..=key(id, u64::MAX)) {
            let (key, record) = found?;
            records.extend(record.iter().chain(b"\n"));
            batch.remove(key);
        }
        self.entries.apply_batch(batch)?;
        Ok(records)
    }
}
