//! The pushes that webhooks have told of. One is kept after it has been dealt with, which is how a
//! repeated delivery is known.

use std::time::SystemTime;

use anyhow::Result;
use perfsect_model::{Digest, history::CommitId};
use serde::{Deserialize, Serialize};

use super::Journal;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Push {
    pub(crate) recipe: String,
    /// Of the webhook's body. Unlike its headers, that is signed.
    pub(crate) delivery: Digest,
    /// Where the branch was, unless it is new.
    pub before: Option<CommitId>,
    pub(crate) received: SystemTime,
}

impl Push {
    fn key(&self) -> String {
        format!("{}/{}", self.recipe, self.delivery)
    }
}

/// What the record of a push becomes once it has been dealt with.
const DONE: &[u8] = b"";

impl Journal {
    /// False if it was delivered before.
    pub fn add_push(&self, push: &Push) -> Result<bool> {
        let record = serde_json::to_vec(push)?;
        let added = self.pushes.compare_and_swap(push.key(), None::<&[u8]>, Some(record))?;
        self.flush().map(|()| added.is_ok())
    }

    /// Oldest first.
    pub fn pending_pushes(&self, recipe: &str) -> Result<Vec<Push>> {
        let mut pending: Vec<Push> = Vec::new();
        for record in self.pushes.scan_prefix(format!("{recipe}/")).values() {
            let record = record?;
            pending.extend((record != DONE).then(|| serde_json::from_slice(&record)).transpose()?);
        }
        pending.sort_by_key(|push| push.received);
        Ok(pending)
    }

    pub fn finish_push(&self, push: &Push) -> Result<()> {
        self.pushes.insert(push.key(), DONE)?;
        self.flush()
    }
}
