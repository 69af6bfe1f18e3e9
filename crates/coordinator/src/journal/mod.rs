//! What outlives the process: each investigation's spec, all that it was told in order of arrival,
//! and its last event; the cache of replies; watches' tracks; and pushes. sled wastes space on large
//! values, so those are blobs.
//!
//! A write is durable once [`Journal::flush`] has returned. No record reaches the disk before the
//! blobs that it names, so the many records of tasks wait in a queue while those are synced.

mod disk;
mod dump;
mod entries;
mod investigations;
mod pushes;
mod replies;
mod tracks;

use std::{
    collections::BTreeMap,
    io::{
        self,
        ErrorKind::{InvalidData, NotFound, UnexpectedEof},
    },
    mem,
    ops::RangeInclusive,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::{Context, Result};
use disk::DatabaseFiles;
pub use entries::{JournalEntry, News, StoredOutcome};
use perfsect_model::Digest;
use perfsect_store::Store;
pub use pushes::Push;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Raised whenever an earlier release could not read what this one writes.
pub const FORMAT: u32 = 2;
/// The formats whose records this release reads as they are.
pub const READABLE_FORMATS: RangeInclusive<u32> = 1..=FORMAT;
const CACHE_BYTES: u64 = 16 << 20;
const LARGEST_INLINE: usize = 4 << 10;

const UNWRITABLE: &str = "cannot write the journal; is the disk full?";

#[derive(Clone)]
pub struct Journal {
    database: sled::Db,
    summaries: sled::Tree,
    /// The summaries of watches' comparisons, which would crowd out the others in a listing.
    comparisons: sled::Tree,
    /// The id that each key has started.
    keys: sled::Tree,
    specs: sled::Tree,
    entries: sled::Tree,
    endings: sled::Tree,
    replies: sled::Tree,
    tracks: sled::Tree,
    pushes: sled::Tree,
    store: Store,
    queue: Arc<Mutex<PendingWrites>>,
    /// None for a database that is not meant to last.
    files: Arc<Mutex<Option<DatabaseFiles>>>,
}

#[derive(Default)]
struct PendingWrites {
    entries: Vec<(Vec<u8>, Vec<u8>)>,
    replies: BTreeMap<Digest, Digest>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum StoredRecord<T> {
    Inline(T),
    Blob(Digest),
}

impl Journal {
    pub fn open(state: &Path, store: Store) -> Result<Self> {
        Self::open_as(state, perfsect_store::JOURNAL, store)
    }

    fn open_as(state: &Path, directory: &str, store: Store) -> Result<Self> {
        disk::check_format(state)?;
        let (path, shown) = (state.join(directory), state.display());
        let settings = sled::Config::new().cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let open = || {
            let journal = Self::new(settings.path(&path).open()?, store)?;
            anyhow::Ok(Self {
                files: Arc::new(Mutex::new(Some(DatabaseFiles::of(&path)?))),
                ..journal
            })
        };
        open().with_context(|| format!("cannot open the journal in {shown}"))
    }

    pub fn new(database: sled::Db, store: Store) -> Result<Self> {
        Ok(Self {
            summaries: database.open_tree("summaries")?,
            specs: database.open_tree("specs")?,
            entries: database.open_tree("entries")?,
            endings: database.open_tree("endings")?,
            replies: database.open_tree("replies")?,
            comparisons: database.open_tree("gauges")?,
            keys: database.open_tree("keys")?,
            tracks: database.open_tree("tracks")?,
            pushes: database.open_tree("pushes")?,
            database,
            store,
            queue: Arc::default(),
            files: Arc::default(),
        })
    }

    /// Once this has returned, all that was stored before survives a power cut.
    pub fn flush(&self) -> Result<()> {
        self.write_queued()?;
        let flush = || Ok(self.database.flush().map(drop)?);
        let flushed = match &mut *lock(&self.files) {
            Some(files) => files.sync(flush),
            None => flush(),
        };
        flushed.context(UNWRITABLE)
    }

    pub fn has_queued(&self) -> bool {
        let PendingWrites { entries, replies } = &*lock(&self.queue);
        !entries.is_empty() || !replies.is_empty()
    }

    /// Syncs the blobs that records may name, and then hands the queued records to the database.
    fn write_queued(&self) -> Result<()> {
        // Two writers must not overtake each other.
        let _turn = lock(&self.files);
        let PendingWrites { entries, replies } = mem::take(&mut *lock(&self.queue));
        self.store.sync().context(UNWRITABLE)?;
        for (key, record) in entries {
            self.entries.insert(key, record)?;
        }
        for (key, blob) in replies {
            self.replies.insert(key.0, &blob.0)?;
        }
        Ok(())
    }

    /// Its approximate size in bytes, without blobs.
    pub fn size(&self) -> Result<u64> {
        Ok(self.database.size_on_disk()?)
    }

    fn put(&self, tree: &sled::Tree, key: &[u8], value: &impl Serialize) -> Result<()> {
        let record = self.record(value)?;
        self.write_queued()?;
        tree.insert(key, record)?;
        Ok(())
    }

    fn record(&self, value: &impl Serialize) -> Result<Vec<u8>> {
        let record = serde_json::to_vec(&StoredRecord::Inline(value))?;
        match record.len() {
            ..=LARGEST_INLINE => Ok(record),
            _ => Ok(serde_json::to_vec(&StoredRecord::<()>::Blob(self.put_blob(value)?))?),
        }
    }

    /// Stores a blob for a record to name.
    pub fn put_blob(&self, value: &impl Serialize) -> Result<Digest> {
        let blob = self.store.put_value(value)?;
        self.store.sync_later([blob]);
        Ok(blob)
    }

    fn read<T: DeserializeOwned>(&self, record: &[u8]) -> Result<T> {
        Ok(match serde_json::from_slice(record)? {
            StoredRecord::Inline(value) => value,
            StoredRecord::Blob(blob) => self.store.get_value(blob)?,
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no panic under this lock")
}

/// Whether reading a record again could succeed, as when the process had too many files open.
pub fn is_transient(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref() {
        Some(sled::Error::Io(cause)) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    cause.is_some_and(|cause| !matches!(cause.kind(), NotFound | InvalidData | UnexpectedEof))
}

fn key(id: &str, position: u64) -> Vec<u8> {
    [id.as_bytes(), &position.to_be_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_untouched() {
        let state = tempfile::tempdir().unwrap();
        let store = Store::open(&state.path().join("blobs")).unwrap();
        std::fs::write(state.path().join("format"), format!("{}\n", FORMAT + 1)).unwrap();
        assert!(Journal::open(state.path(), store).err().unwrap().to_string().contains("upgrade"));
        assert!(!state.path().join("journal").exists());
    }

    #[test]
    fn a_format_file_that_is_older_or_was_left_empty_by_a_power_cut_is_written_again() {
        for left in ["", "\0\0", "1\n"] {
            let state = tempfile::tempdir().unwrap();
            let store = Store::open(&state.path().join("blobs")).unwrap();
            std::fs::write(state.path().join("format"), left).unwrap();
            Journal::open(state.path(), store).unwrap();
            assert_eq!(std::fs::read_to_string(state.path().join("format")).unwrap(), "2\n");
        }
    }
}
