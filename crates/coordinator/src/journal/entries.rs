//! All that an investigation has been told, in order of arrival.

use std::time::Duration;

use anyhow::Result;
use perfsect_investigation::{Capacity, Checkpoint};
use perfsect_model::{
    Digest,
    finding::{Cost, Warning},
    host::Host,
    task::{Failure, Reply},
};
use serde::{Deserialize, Serialize};

use super::{Journal, key, lock};

#[derive(Serialize, Deserialize)]
pub struct JournalEntry {
    /// On the investigation's own clock, which stands still while it is not running.
    pub at: Duration,
    pub news: News,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum News {
    Completed {
        ticket: u64,
        /// A hash of the task, and the revision of tasks, which shows whether a later release still
        /// asks for the same one.
        job: u64,
        /// Empty for a reply from the cache.
        worker: String,
        outcome: StoredOutcome,
        cost: Cost,
    },
    /// The cost of a task that was cancelled.
    Spent(Cost),
    Capacity(Capacity),
    /// The CPU model of its first run, which all later runs must have too.
    CpuModel(String),
    /// The conditions of a worker that measured, if they differ from those on record.
    Host(Box<Host>),
    Warning(Warning),
    Budget(Duration),
    /// What a level has just proven. It is used only if the journal is set aside.
    Checkpoint(Box<Checkpoint>),
    /// The checkpoints of a journal that was set aside.
    Resumed(Vec<Checkpoint>),
    /// A blob with entries that could not be followed.
    SetAside(Digest),
    /// A blob with the spec that makes its confirming measurements again.
    Replay(Digest),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StoredOutcome {
    Reply(Box<Reply>),
    /// The reply is in this blob, which the cache refers to as well.
    Cached(Digest),
    Failure(Failure),
}

impl Journal {
    pub fn append(&self, id: &str, position: u64, entry: &JournalEntry) -> Result<()> {
        let record = self.record(entry)?;
        lock(&self.queue).entries.push((key(id, position), record));
        Ok(())
    }

    pub fn entries(&self, id: &str) -> Result<impl Iterator<Item = Result<JournalEntry>>> {
        self.write_queued()?;
        Ok(self.entries.scan_prefix(id).values().map(|record| self.read(&record?)))
    }

    /// The latest [`News::Replay`] of an investigation that has ended.
    pub fn replay(&self, id: &str) -> Result<Option<Digest>> {
        for record in self.entries.scan_prefix(id).values().rev() {
            if let JournalEntry { news: News::Replay(blob), .. } = self.read(&record?)? {
                return Ok(Some(blob));
            }
        }
        Ok(None)
    }

    /// Moves the entries from a position on into a blob, and puts a [`News::SetAside`] and other
    /// news in their place, all or nothing.
    pub fn set_aside(&self, id: &str, from: u64, at: Duration, news: Vec<News>) -> Result<()> {
        let (mut records, mut batch) = (Vec::new(), sled::Batch::default());
        for found in self.entries.range(key(id, from)..=key(id, u64::MAX)) {
            let (key, record) = found?;
            records.extend(record.iter().chain(b"\n"));
            batch.remove(key);
        }
        let blob = self.store.put(&records)?;
        self.store.sync_later([blob]);
        for (position, news) in (from..).zip([News::SetAside(blob)].into_iter().chain(news)) {
            batch.insert(key(id, position), self.record(&JournalEntry { at, news })?);
        }
        self.write_queued()?;
        Ok(self.entries.apply_batch(batch)?)
    }

    pub fn remove_entries(&self, id: &str) -> Result<()> {
        for key in self.entries.scan_prefix(id).keys() {
            self.entries.remove(key?)?;
        }
        Ok(())
    }
}
