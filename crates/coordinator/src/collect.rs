//! Frees space. Results are always kept. The working data of investigations is kept from the newest
//! back, for as long as it fits; that is also what the cache is made of.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use perfsect_model::{
    Digest,
    status::{State, Summary},
};
use perfsect_proto::wire::Collected;
use perfsect_store::Store;

use crate::journal::Journal;

/// While work is going on, a newer blob may belong to a task that has not reported yet.
const GRACE: Duration = Duration::from_secs(3600);

pub fn collect(journal: &Journal, store: &Store, most_bytes: u64) -> Result<Collected> {
    let summaries = journal.summaries()?;
    let is_busy = summaries.iter().any(|summary| summary.state == State::Running);
    let (mut sizes, mut kept) = (HashMap::new(), HashSet::new());
    let mut recent = HashSet::new();
    for (blob, file) in store.list()? {
        sizes.insert(blob, file.len());
        let age = SystemTime::now().duration_since(file.modified()?).unwrap_or_default();
        recent.extend((is_busy && age < GRACE).then_some(blob));
    }
    let bytes = |blobs: &HashSet<Digest>| blobs.iter().map(|blob| sizes[blob]).sum::<u64>();
    let reach = |records: &[sled::IVec], kept: &HashSet<Digest>| -> Result<HashSet<Digest>> {
        let mut reached = HashSet::new();
        let mut pending: Vec<Digest> =
            records.iter().flat_map(|record| Digest::all_in(record)).collect();
        while let Some(blob) = pending.pop() {
            if sizes.contains_key(&blob) && !kept.contains(&blob) && reached.insert(blob) {
                pending.extend(store.references(blob)?);
            }
        }
        Ok(reached)
    };
    kept.extend(reach(&journal.track_records()?, &kept)?);
    for Summary { id, state, .. } in &summaries {
        kept.extend(reach(&journal.result_records(id)?, &kept)?);
        if *state == State::Running {
            kept.extend(reach(&journal.work_records(id)?, &kept)?);
        }
    }
    let mut kept_bytes = bytes(&kept);
    let mut past = summaries.iter().filter(|summary| summary.state != State::Running).peekable();
    while let Some(newest) = past.peek() {
        let more = reach(&journal.work_records(&newest.id)?, &kept)?;
        kept_bytes += bytes(&more);
        if kept_bytes > most_bytes {
            break;
        }
        kept.extend(more);
        past.next();
    }
    trim(journal, &Vec::from_iter(past))?;
    // First, so that the cache never names a blob that is gone.
    journal.forget_unless(|blob| kept.contains(&blob))?;
    kept.extend(recent);
    store.sweep(GRACE)?;
    sizes.keys().filter(|blob| !kept.contains(blob)).for_each(|blob| store.remove(*blob));
    Ok(Collected {
        kept_bytes: bytes(&kept),
        freed_bytes: sizes.values().sum::<u64>() - bytes(&kept),
    })
}

/// Leaves these investigations only their results.
fn trim(journal: &Journal, summaries: &[&Summary]) -> Result<()> {
    let stopped = summaries.iter().filter(|summary| summary.state == State::Stopped);
    journal.release_keys(&stopped.map(|summary| &*summary.id).collect())?;
    for Summary { id, state, is_gauge, .. } in summaries {
        if *state == State::Stopped {
            journal.set_state(id, State::Finished, None)?;
        }
        journal.cut(id, 0)?;
        if *is_gauge {
            journal.remove_gauge(id)?;
        }
    }
    Ok(())
}
