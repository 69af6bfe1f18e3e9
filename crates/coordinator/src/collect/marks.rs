//! The mark phase of a collection: the blobs that journal records refer to, directly or not.

use std::collections::HashSet;

use anyhow::Result;
use perfsect_model::Digest;
use perfsect_store::{BlobReference, Store};

pub struct ReachedBlobs {
    store: Store,
    reached: HashSet<BlobReference>,
}

impl ReachedBlobs {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), reached: HashSet::new() }
    }

    pub fn has(&self, blob: Digest) -> bool {
        [BlobReference::File(blob), BlobReference::Other(blob)]
            .iter()
            .any(|to| self.reached.contains(to))
    }

    /// Marks all that these records lead to, and returns what was not reached before.
    pub fn follow_records(&mut self, records: &[sled::IVec]) -> Result<Vec<BlobReference>> {
        self.follow(records.iter().flat_map(|record| BlobReference::all_in(record)).collect())
    }

    pub fn follow(&mut self, mut pending: Vec<BlobReference>) -> Result<Vec<BlobReference>> {
        let mut fresh = Vec::new();
        while let Some(reference) = pending.pop() {
            if self.reached.insert(reference) {
                fresh.push(reference);
                pending.extend(self.store.references(reference)?);
            }
        }
        Ok(fresh)
    }

    pub fn undo(&mut self, fresh: &[BlobReference]) {
        fresh.iter().for_each(|reference| _ = self.reached.remove(reference));
    }
}
