//! What outlives the process: each investigation's spec, all that it was told in order of arrival,
//! and its last event; the cache of replies; watches' tracks; and pushes. sled wastes space on large
//! values, so those are blobs. Writes last once [`Journal::flush`] has returned.

mod pushes;
mod tracks;

use std::{
    io::{BufRead, Read, Write},
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use perfsect_investigation::Capacity;
use perfsect_model::{
    Digest, Event,
    finding::Cost,
    host::Host,
    spec::{Question, Spec},
    status::{State, Summary},
    task::{Failure, Reply},
};
use perfsect_store::Store;
pub use pushes::Push;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Raised, with a migration, whenever a record changes in a way that older ones do not fit.
pub const FORMAT: u32 = 1;
const CACHE_BYTES: u64 = 16 << 20;
const LARGEST_INLINE: usize = 4 << 10;

/// Where the database lies in a state directory.
const DIRECTORY: &str = "journal";

/// What a dump starts with.
const DUMP: &[u8] = b"perfsect journal\n";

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

    /// Writes each record as its tree's name, its key and its value, each after its length.
    pub fn dump(&self, to: &mut impl Write) -> Result<()> {
        to.write_all(DUMP)?;
        for name in self.database.tree_names() {
            for record in &self.database.open_tree(&name)? {
                let (key, value) = record?;
                for part in [&name, &key, &value] {
                    to.write_all(&u32::try_from(part.len())?.to_le_bytes())?;
                    to.write_all(part)?;
                }
            }
        }
        Ok(())
    }

    pub fn check_absent(state: &Path) -> Result<()> {
        ensure!(
            !state.join(DIRECTORY).exists(),
            "{} has a journal already, which would be lost; give a new --state",
            state.display()
        );
        Ok(())
    }

    /// Makes a state's journal from a dump, all or nothing. Returns how many investigations it has.
    pub fn restore(state: &Path, store: Store, mut dump: impl BufRead) -> Result<usize> {
        let mut start = [0; DUMP.len()];
        dump.read_exact(&mut start)?;
        ensure!(start == DUMP, "its journal is not one");
        let draft = tempfile::Builder::new().prefix("importing").tempdir_in(state)?;
        let name = draft.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let journal = Self::open_as(state, &name, store)?;
        while !dump.fill_buf()?.is_empty() {
            let mut part = || -> std::io::Result<Vec<u8>> {
                let (mut length, mut bytes) = ([0; 4], Vec::new());
                dump.read_exact(&mut length)?;
                dump.by_ref().take(u32::from_le_bytes(length).into()).read_to_end(&mut bytes)?;
                Ok(bytes)
            };
            let (tree, key, value) = (part()?, part()?, part()?);
            journal.database.open_tree(tree)?.insert(key, value)?;
        }
        journal.flush()?;
        let count = journal.summaries.len();
        drop(journal);
        std::fs::rename(draft.path(), state.join(DIRECTORY))?;
        Ok(count)
    }

    /// The investigation that was begun with this key.
    pub fn begun(&self, key: Digest) -> Result<Option<Summary>> {
        let Some(id) = self.keys.get(key.0)? else { return Ok(None) };
        self.summary(std::str::from_utf8(&id)?)
    }

    /// Lets its key begin another, since this one can no longer be resumed.
    pub fn release_key(&self, id: &str) -> Result<()> {
        for found in &self.keys {
            let (key, begun) = found?;
            if begun == id {
                self.keys.remove(key)?;
            }
        }
        Ok(())
    }

    /// Stores a spec, and returns its investigation's id.
    pub fn begin(&self, spec: &Spec, key: Option<Digest>) -> Result<String> {
        // The number sorts them, and the rest tells those of two farms apart.
        let number = self.specs.last()?.and_then(|(id, _)| number(std::str::from_utf8(&id).ok()?));
        let submitted = SystemTime::now();
        let salt = Digest::of_value(&(spec, submitted)).seed() as u32;
        let id = format!("{:08}-{salt:08x}", number.unwrap_or(0) + 1);
        self.put(&self.specs, id.as_bytes(), spec)?;
        let (ends, state) = (spec.question.ends(), State::Running);
        let summary = Summary {
            id: id.clone(),
            submitted,
            ends,
            state,
            verdict: None,
            progress: None,
            waiting_for: None,
            tasks: None,
            is_gauge: matches!(&spec.question, Question::Bisect(bisect) if bisect.gauge.is_some()),
        };
        // First, since a key without a summary counts as none, and the reverse would start it twice.
        key.map(|key| self.keys.insert(key.0, id.as_bytes())).transpose()?;
        self.put_summary(&summary)?;
        self.flush()?;
        Ok(id)
    }

    fn put_summary(&self, summary: &Summary) -> Result<()> {
        let tree = if summary.is_gauge { &self.gauges } else { &self.summaries };
        self.put(tree, summary.id.as_bytes(), summary)
    }

    /// Newest first, and without gauges.
    pub fn listed(&self) -> impl Iterator<Item = Result<Summary>> {
        self.summaries.iter().values().rev().map(|record| self.read(&record?))
    }

    /// Newest first.
    pub fn summaries(&self) -> Result<Vec<Summary>> {
        let gauges = self.gauges.iter().values().map(|record| self.read(&record?));
        let mut all = self.listed().chain(gauges).collect::<Result<Vec<Summary>>>()?;
        all.sort_by(|a, b| b.id.cmp(&a.id));
        Ok(all)
    }

    /// Leaves nothing of a gauge, whose track has its result. The latest id keeps its number taken.
    pub fn remove_gauge(&self, id: &str) -> Result<()> {
        self.gauges.remove(id)?;
        self.endings.remove(id)?;
        if self.specs.last()?.is_some_and(|(latest, _)| latest != id) {
            self.specs.remove(id)?;
        }
        Ok(())
    }

    /// By its id, or by the number at the start of that.
    pub fn summary(&self, name: &str) -> Result<Option<Summary>> {
        let id = name.parse::<u64>().map_or(name.to_owned(), |number| format!("{number:08}-"));
        let found = self.summaries.scan_prefix(&id).chain(self.gauges.scan_prefix(&id)).next();
        let found = found.transpose()?;
        let found = found.filter(|(key, _)| id.ends_with('-') || key == id.as_bytes());
        found.map(|(_, record)| self.read(&record)).transpose()
    }

    pub fn spec(&self, id: &str) -> Result<Spec> {
        self.read(
            &self.specs.get(id)?.with_context(|| format!("the journal has no spec for {id}"))?,
        )
    }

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

    pub fn set_state(&self, id: &str, state: State, ending: Option<&Event>) -> Result<()> {
        let mut summary = self.summary(id)?.with_context(|| format!("the journal has no {id}"))?;
        summary.state = state;
        if let Some(event) = ending {
            summary.verdict =
                if let Event::Finished(report) = event { Some(report.verdict) } else { None };
            self.put(&self.endings, id.as_bytes(), event)?;
        }
        self.put_summary(&summary)?;
        self.flush()
    }

    pub fn ending(&self, id: &str) -> Result<Option<Event>> {
        self.endings.get(id)?.map(|record| self.read(&record)).transpose()
    }

    /// An investigation's records as they are stored: those that make its result, and the others.
    pub fn records(&self, id: &str) -> Result<[Vec<sled::IVec>; 2]> {
        let result = [self.summaries.get(id)?, self.gauges.get(id)?, self.endings.get(id)?]
            .into_iter()
            .flatten();
        let work =
            self.specs.get(id).transpose().into_iter().chain(self.entries.scan_prefix(id).values());
        Ok([result.collect(), work.collect::<Result<_, _>>()?])
    }

    /// Returns the reply's blob.
    pub fn remember(&self, key: Digest, reply: &Reply) -> Result<Digest> {
        let blob = self.store.put_value(reply)?;
        self.replies.insert(key.0, &blob.0)?;
        Ok(blob)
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

    /// Forgets the replies whose blobs are not among these.
    pub fn forget_unless(&self, is_kept: impl Fn(Digest) -> bool) -> Result<()> {
        for found in self.replies.iter() {
            let (key, blob) = found?;
            if !blob[..].try_into().is_ok_and(|blob| is_kept(Digest(blob))) {
                self.replies.remove(key)?;
            }
        }
        self.flush()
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

fn number(id: &str) -> Option<u64> {
    id.split('-').next()?.parse().ok()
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
