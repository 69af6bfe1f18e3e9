//! Frees space. Results are always kept. The working data of investigations is kept from the newest
//! back, for as long as it fits; that is also what the cache is made of.
//!
//! It runs beside the farm, in two steps. A [`CollectionPlan`] chooses the investigations to trim,
//! and takes their replies out of the cache. The farm then makes sure that none of them is resumed.
//! From then on, whoever refers to a blob also renews its time, so a second pass over the records
//! finds all that must stay.

mod marks;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use marks::ReachedBlobs;
use perfsect_model::{
    Digest,
    status::{State, Summary},
};
use perfsect_proto::wire::Collected;
use perfsect_store::{BlobReference, Store};

use crate::journal::Journal;

/// Unless a user asks for the space, a stopped investigation can be resumed for this long.
const TIME_TO_RESUME: Duration = Duration::from_secs(7 * 24 * 3600);

/// How many bytes to keep.
#[derive(Clone, Copy)]
pub enum SizeLimit {
    /// By `perfsect gc`.
    Asked(u64),
    /// From `--max-state`. It spares the investigations that a user is likely to come back to.
    Automatic(u64),
}

pub struct CollectionPlan {
    /// The investigations that lose their working data, and keep only their results.
    pub trimmed: Vec<Summary>,
    /// Documents that are in use though no record names them.
    pub in_use: Vec<Digest>,
    marks: ReachedBlobs,
    sizes: HashMap<Digest, u64>,
    /// Blobs newer than this are never deleted.
    held_since: SystemTime,
}

impl CollectionPlan {
    /// None if an automatic limit is not reached. Blobs since `busy_since` may belong to tasks that
    /// have not reported yet.
    pub fn make(
        (journal, store): (&Journal, &Store),
        limit: SizeLimit,
        busy_since: Option<SystemTime>,
    ) -> Result<Option<Self>> {
        store.sweep();
        let held_since = busy_since.into_iter().fold(store.held_since()?, SystemTime::min);
        let files = store.list()?;
        let sizes = HashMap::from_iter(files.iter().map(|(blob, file)| (*blob, file.len())));
        let max_bytes = match limit {
            SizeLimit::Asked(bytes) => bytes,
            SizeLimit::Automatic(bytes)
                if sizes.values().sum::<u64>() + journal.size()? <= bytes =>
            {
                return Ok(None);
            }
            // Go well below the limit, or every investigation would bring another collection.
            SizeLimit::Automatic(bytes) => bytes / 4 * 3,
        };
        let (marks, (trimmed, in_use)) = (ReachedBlobs::new(store), Default::default());
        let mut plan = Self { trimmed, in_use, marks, sizes, held_since };
        journal.flush()?;
        plan.choose(journal, limit, max_bytes)?;
        let old = files.iter().filter(|(_, file)| file.modified().is_ok_and(|at| at < held_since));
        let old = HashSet::<Digest>::from_iter(old.map(|(blob, _)| *blob));
        journal.forget_unless(|blob| {
            plan.marks.has(blob) || !old.contains(&blob) && store.contains(blob)
        })?;
        Ok(Some(plan))
    }

    fn choose(&mut self, journal: &Journal, limit: SizeLimit, max_bytes: u64) -> Result<()> {
        let summaries = journal.summaries()?;
        let latest =
            summaries.iter().find(|one| one.state != State::Running && !one.is_watch_comparison);
        let is_spared = |one: &&Summary| match limit {
            _ if one.state == State::Running => true,
            SizeLimit::Asked(_) => false,
            SizeLimit::Automatic(_) => {
                let is_recent = one.submitted + TIME_TO_RESUME > SystemTime::now();
                latest.is_some_and(|latest| latest.id == one.id)
                    || one.state == State::Stopped && is_recent && !one.is_watch_comparison
                    || one.submitted >= self.held_since
            }
        };
        let (spared, others): (Vec<_>, Vec<_>) = summaries.iter().partition(is_spared);
        let mut bytes = self.keep(&journal.track_records()?)?.0;
        for summary in &summaries {
            bytes += self.keep(&journal.result_records(&summary.id)?)?.0;
        }
        for summary in spared {
            bytes += self.keep(&journal.work_records(&summary.id)?)?.0;
        }
        for (place, summary) in others.iter().enumerate() {
            let (more, fresh) = self.keep(&journal.work_records(&summary.id)?)?;
            bytes += more;
            if bytes > max_bytes {
                self.marks.undo(&fresh);
                self.trimmed = others[place..].iter().copied().cloned().collect();
                break;
            }
        }
        Ok(())
    }

    /// Marks what some records lead to. Returns how many bytes that adds, and what it is.
    fn keep(&mut self, records: &[sled::IVec]) -> Result<(u64, Vec<BlobReference>)> {
        let fresh = self.marks.follow_records(records)?;
        let blobs = HashSet::<Digest>::from_iter(fresh.iter().map(|to| to.digest()));
        let own: u64 = records.iter().map(|record| record.len() as u64).sum();
        Ok((own + blobs.iter().filter_map(|blob| self.sizes.get(blob)).sum::<u64>(), fresh))
    }

    /// None of the investigations to trim may be running or stopped any more.
    pub fn carry_out(self, (journal, store): (&Journal, &Store)) -> Result<Collected> {
        let Self { trimmed, in_use, mut marks, sizes, held_since } = self;
        for Summary { id, is_watch_comparison, .. } in &trimmed {
            journal.remove_entries(id)?;
            if *is_watch_comparison {
                journal.remove_comparison(id)?;
            }
        }
        // No record may come back after a power cut and name a blob that is gone.
        journal.flush()?;
        let trimmed = HashSet::<&String>::from_iter(trimmed.iter().map(|summary| &summary.id));
        let documents = in_use.into_iter().chain(journal.remembered()?);
        marks.follow(documents.map(BlobReference::Other).collect())?;
        marks.follow_records(&journal.track_records()?)?;
        for Summary { id, .. } in journal.summaries()? {
            marks.follow_records(&journal.result_records(&id)?)?;
            if !trimmed.contains(&id) {
                marks.follow_records(&journal.work_records(&id)?)?;
            }
        }
        let mut collected = Collected::default();
        for (blob, size) in sizes {
            match !marks.has(blob) && store.remove_if_older(blob, held_since) {
                true => collected.freed_bytes += size,
                false => collected.kept_bytes += size,
            }
        }
        Ok(collected)
    }
}
