//! The cache of tasks' replies.

use anyhow::Result;
use perfsect_model::{Digest, task::Reply};

use super::Journal;

impl Journal {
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
}
