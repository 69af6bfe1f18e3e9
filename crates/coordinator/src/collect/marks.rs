//! The blobs that records lead to.

use std::collections::HashSet;

use anyhow::Result;
use perfsect_model::Digest;
use perfsect_store::{Reference, Store};

pub struct Marks {
    store: Store,
    reached: HashSet<Reference>,
}

impl Marks {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), reached: HashSet::new() }
    }

    pub fn has(&self, blob: Digest) -> bool {
        [Reference::File(blob), Reference::Other(blob)].iter().any(|to| self.reached.contains(to))
    }

    /// Marks all that these records lead to, and returns what was not reached before.
    pub fn follow_records(&mut self, records: &[sled::IVec]) -> Result<Vec<Reference>> {
        self.follow(records.iter().flat_map(|record| Reference::all_in(record)).collect())
    }

    pub fn follow(&mut self, mut pending: Vec<Reference>) -> Result<Vec<Reference>> {
        let mut fresh = Vec::new();
        while let Some(reference) = pending.pop() {
            if self.reached.insert(reference) {
                fresh.push(reference);
                pending.extend(self.store.references(reference)?);
            }
        }
        Ok(fresh)
    }

    pub fn undo(&mut self, fresh: &[Reference]) {
        fresh.iter().for_each(|reference| _ = self.reached.remove(reference));
    }
}
