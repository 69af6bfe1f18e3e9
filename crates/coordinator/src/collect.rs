//! Frees space. Results are always kept. The working data of investigations is kept from the newest
//! back, for as long as it fits; that is also what the cache is made of.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use perfsect_model::{Digest, status::State};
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
    for summary in &summaries {
        let [result, work] = journal.records(&summary.id)?;
        kept.extend(reach(&result, &kept)?);
        if summary.state == State::Running {
            kept.extend(reach(&work, &kept)?);
        }
    }
    let (mut kept_bytes, mut is_full) = (bytes(&kept), false);
    for summary in summaries.iter().filter(|summary| summary.state != State::Running) {
        let [_, work] = journal.records(&summary.id)?;
        let more = if is_full { HashSet::new() } else { reach(&work, &kept)? };
        is_full |= kept_bytes + bytes(&more) > most_bytes;
        if !is_full {
            kept_bytes += bytes(&more);
            kept.extend(more);
            continue;
        }
        if summary.state == State::Stopped {
            journal.set_state(&summary.id, State::Finished, None)?;
            journal.release_key(&summary.id)?;
        }
        journal.cut(&summary.id, 0)?;
        if summary.is_gauge {
            journal.remove_gauge(&summary.id)?;
        }
    }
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
