//! What outlives the process: each investigation's spec, all that it was told in order of arrival,
//! and its last event; the cache of replies; watches' tracks; and pushes. sled wastes space on large
//! values, so those are blobs. Writes last once [`Journal::flush`] has returned.

mod dump;
mod entries;
mod investigations;
mod pushes;
mod replies;
mod tracks;

use std::path::Path;

use anyhow::{Context, Result, bail};
pub use entries::{Entry, News, Outcome};
use perfsect_model::Digest;
use perfsect_store::Store;
pub use pushes::Push;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Raised, with a migration, whenever a record changes in a way that older ones do not fit.
pub const FORMAT: u32 = 1;
const CACHE_BYTES: u64 = 16 << 20;
const LARGEST_INLINE: usize = 4 << 10;

/// Where the database lies in a state directory.
const DIRECTORY: &str = "journal";

#[derive(Clone)]
pub struct Journal {
    database: sled::Db,
    summaries: sled::Tree,
    /// The summaries of gauges, which would crowd out the others.
    gauges: sled::Tree,
    /// The id that each key has started.
    keys: sled::Tree,
    specs: sled::Tree,
    entries: sled::Tree,
    endings: sled::Tree,
    replies: sled::Tree,
    tracks: sled::Tree,
    pushes: sled::Tree,
    store: Store,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Record<T> {
    Inline(T),
    Blob(Digest),
}

impl Journal {
    pub fn open(state: &Path, store: Store) -> Result<Self> {
        Self::open_as(state, DIRECTORY, store)
    }

    fn open_as(state: &Path, directory: &str, store: Store) -> Result<Self> {
        let shown = state.display();
        // In a file of its own, because merely opening a database writes to it.
        let marker = state.join("format");
        if !marker.try_exists()? {
            let draft = marker.with_extension("new");
            std::fs::write(&draft, format!("{FORMAT}\n"))?;
            std::fs::rename(draft, &marker)?;
        }
        let format = std::fs::read_to_string(&marker);
        match format.with_context(|| format!("cannot read {}", marker.display()))?.trim().parse() {
            Ok(FORMAT) => {}
            _ => bail!(
                "{shown} is not in format {FORMAT}, which this release reads; upgrade perfsect, or \
                 use another --state"
            ),
        }
        let settings = sled::Config::new().cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let database = settings.path(state.join(directory)).open();
        Self::new(database.with_context(|| format!("cannot open the journal in {shown}"))?, store)
    }

    pub fn new(database: sled::Db, store: Store) -> Result<Self> {
        Ok(Self {
            summaries: database.open_tree("summaries")?,
            specs: database.open_tree("specs")?,
            entries: database.open_tree("entries")?,
            endings: database.open_tree("endings")?,
            replies: database.open_tree("replies")?,
            gauges: database.open_tree("gauges")?,
            keys: database.open_tree("keys")?,
            tracks: database.open_tree("tracks")?,
            pushes: database.open_tree("pushes")?,
            database,
            store,
        })
    }

    pub fn flush(&self) -> Result<()> {
        self.database.flush().context("cannot write the journal; is the disk full?")?;
        Ok(())
    }

    fn put(&self, tree: &sled::Tree, key: &[u8], value: &impl Serialize) -> Result<()> {
        tree.insert(key, self.record(value)?)?;
        Ok(())
    }

    fn record(&self, value: &impl Serialize) -> Result<Vec<u8>> {
        let record = serde_json::to_vec(&Record::Inline(value))?;
        match record.len() {
            ..=LARGEST_INLINE => Ok(record),
            _ => Ok(serde_json::to_vec(&Record::<()>::Blob(self.store.put_value(value)?))?),
        }
    }

    fn read<T: DeserializeOwned>(&self, record: &[u8]) -> Result<T> {
        Ok(match serde_json::from_slice(record)? {
            Record::Inline(value) => value,
            Record::Blob(blob) => self.store.get_value(blob)?,
        })
    }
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
        std::fs::write(state.path().join("format"), "2\n").unwrap();
        assert!(Journal::open(state.path(), store).err().unwrap().to_string().contains("upgrade"));
        assert!(!state.path().join("journal").exists());
    }
}
