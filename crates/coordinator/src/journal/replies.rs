//! The cache of tasks' replies.

use anyhow::Result;
use perfsect_model::{Digest, task::Reply};

use super::{Journal, lock};

impl Journal {
    /// Returns the reply's blob.
    pub fn remember(&self, key: Digest, reply: &Reply) -> Result<Digest> {
        let blob = self.put_blob(reply)?;
        lock(&self.queue).replies.insert(key, blob);
        Ok(blob)
    }

    /// The blob with the reply to a job.
    pub fn recall(&self, key: Digest) -> Result<Option<Digest>> {
        let queued = lock(&self.queue).replies.get(&key).copied();
        let blob = queued.or(self.replies.get(key.0)?.as_ref().and_then(digest));
        Ok(blob.filter(|blob| self.store.contains(*blob)))
    }

    /// The same, under the first of these keys that has one.
    pub fn recall_any(&self, keys: &[Digest]) -> Result<Option<Digest>> {
        keys.iter().find_map(|key| self.recall(*key).transpose()).transpose()
    }

    pub fn forget(&self, keys: impl IntoIterator<Item = Digest>) -> Result<()> {
        self.write_queued()?;
        Ok(keys.into_iter().try_for_each(|key| self.replies.remove(key.0).map(drop))?)
    }

    /// Forgets the replies whose blobs are not among these.
    pub fn forget_unless(&self, is_kept: impl Fn(Digest) -> bool) -> Result<()> {
        for found in self.replies.iter() {
            let (key, blob) = found?;
            if !digest(&blob).is_some_and(&is_kept) {
                self.replies.remove(key)?;
            }
        }
        Ok(())
    }

    /// The blobs of all replies.
    pub fn remembered(&self) -> Result<Vec<Digest>> {
        let blobs = self.replies.iter().values().collect::<Result<Vec<_>, _>>()?;
        Ok(blobs.iter().filter_map(digest).collect())
    }
}

fn digest(bytes: &sled::IVec) -> Option<Digest> {
    bytes[..].try_into().ok().map(Digest)
}
