//! What outlives the process: each investigation's spec, its results in order of arrival and its
//! last event, and the cache of replies. sled wastes space on large values, so those are blobs.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use perfsect_model::{
    Digest, Event,
    spec::Spec,
    task::{Completion, Reply},
};
use perfsect_store::Store;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Raised, with a migration, whenever a record changes in a way that older ones do not fit.
const FORMAT: u32 = 1;
const CACHE_BYTES: u64 = 16 << 20;
const LARGEST_INLINE: usize = 4 << 10;

pub struct Journal {
    database: sled::Db,
    specs: sled::Tree,
    results: sled::Tree,
    endings: sled::Tree,
    replies: sled::Tree,
    store: Store,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Record<T> {
    Inline(T),
    Blob(Digest),
}

#[derive(Serialize)]
pub struct Arrival<'a> {
    /// Since the investigation began.
    pub at: Duration,
    pub ticket: u64,
    pub worker: &'a str,
    pub completion: &'a Completion,
}

impl Journal {
    pub fn open(directory: &Path, store: Store) -> Result<Self> {
        let shown = directory.display();
        let database = sled::Config::new().path(directory).cache_capacity(CACHE_BYTES).open();
        let database = database.with_context(|| {
            format!(
                "cannot open {shown}; if another coordinator has it, use --farm or another --state"
            )
        })?;
        match database
            .get("format")?
            .map(|json| serde_json::from_slice::<u32>(&json))
            .transpose()?
        {
            None => _ = database.insert("format", FORMAT.to_string().as_bytes())?,
            Some(FORMAT) => {}
            Some(format) => bail!(
                "{shown} has format {format}, and this release reads format {FORMAT}; upgrade \
                 perfsect, or use another --state"
            ),
        }
        Ok(Self {
            specs: database.open_tree("specs")?,
            results: database.open_tree("results")?,
            endings: database.open_tree("endings")?,
            replies: database.open_tree("replies")?,
            database,
            store,
        })
    }

    /// Stores a spec, and returns its investigation's id.
    pub fn begin(&self, spec: &Spec) -> Result<String> {
        // The number sorts them, and the rest tells those of two farms apart.
        let number = self.specs.last()?.and_then(|(id, _)| {
            std::str::from_utf8(&id).ok()?.split('-').next()?.parse::<u64>().ok()
        });
        let salt = Digest::of_value(&(spec, std::time::SystemTime::now())).seed() as u32;
        let id = format!("{:08}-{salt:08x}", number.unwrap_or(0) + 1);
        self.put(&self.specs, id.as_bytes(), spec)?;
        self.database.flush()?;
        Ok(id)
    }

    /// `position` counts an investigation's results.
    pub fn add_result(&self, id: &str, position: u64, arrival: &Arrival) -> Result<()> {
        self.put(&self.results, &[id.as_bytes(), &position.to_be_bytes()].concat(), arrival)
    }

    pub fn end(&self, id: &str, event: &Event) -> Result<()> {
        self.put(&self.endings, id.as_bytes(), event)?;
        self.database.flush()?;
        Ok(())
    }

    pub fn ending(&self, id: &str) -> Result<Option<Event>> {
        self.endings.get(id)?.map(|record| self.read(&record)).transpose()
    }

    pub fn remember(&self, key: Digest, reply: &Reply) -> Result<()> {
        self.replies.insert(key.0, &self.store.put_value(reply)?.0)?;
        Ok(())
    }

    /// The blob with the reply to a job.
    pub fn recall(&self, key: Digest) -> Result<Option<Digest>> {
        let blob = self.replies.get(key.0)?.and_then(|bytes| bytes[..].try_into().ok().map(Digest));
        Ok(blob.filter(|blob| self.store.contains(*blob)))
    }

    pub fn forget(&self, key: Digest) -> Result<()> {
        self.replies.remove(key.0)?;
        Ok(())
    }

    fn put(&self, tree: &sled::Tree, key: &[u8], value: &impl Serialize) -> Result<()> {
        let mut record = serde_json::to_vec(&Record::Inline(value))?;
        if record.len() > LARGEST_INLINE {
            record = serde_json::to_vec(&Record::<()>::Blob(self.store.put_value(value)?))?;
        }
        tree.insert(key, record)?;
        Ok(())
    }

    fn read<T: DeserializeOwned>(&self, record: &[u8]) -> Result<T> {
        Ok(match serde_json::from_slice(record)? {
            Record::Inline(value) => value,
            Record::Blob(blob) => self.store.get_value(blob)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endings_of_any_size_are_kept_and_a_newer_format_is_refused() {
        let state = tempfile::tempdir().unwrap();
        let store = Store::open(&state.path().join("blobs")).unwrap();
        let journal = Journal::open(&state.path().join("journal"), store.clone()).unwrap();
        for length in [1, 10 * LARGEST_INLINE] {
            journal.end("a", &Event::Failed("x".repeat(length))).unwrap();
            assert!(
                matches!(journal.ending("a").unwrap(), Some(Event::Failed(x)) if x.len() == length)
            );
        }
        journal.database.insert("format", "2").unwrap();
        journal.database.flush().unwrap();
        // sled's lock can outlast its handle, so open a copy.
        let copy = state.path().join("copy");
        let copied = std::process::Command::new("cp")
            .arg("-r")
            .arg(state.path().join("journal"))
            .arg(&copy)
            .status();
        assert!(copied.unwrap().success());
        assert!(Journal::open(&copy, store).err().unwrap().to_string().contains("upgrade"));
    }
}
