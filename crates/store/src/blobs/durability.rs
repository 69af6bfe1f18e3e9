//! Makes blobs survive a power cut. Most stores are caches and never need to, so a blob is synced
//! only on request, and many at a time.

use std::{
    collections::{BTreeSet, HashSet},
    fs::File,
    io, mem,
    path::{Path, PathBuf},
    sync::Mutex,
    thread,
};

use perfsect_model::Digest;

use super::Store;

/// Syncing the whole file system also waits for the writes of other programs, so it is quicker only
/// for more files than this.
const MAX_SYNCED_SINGLY: usize = 1000;

/// Syncs that wait at the same time share one commit of the file system.
const THREADS: usize = 8;

#[derive(Debug, Default)]
pub struct Unsynced {
    blobs: Mutex<HashSet<Digest>>,
    /// Held during a sync, which a second caller must wait for.
    syncing: Mutex<()>,
}

impl Store {
    /// Makes the next [`Self::sync`] of this store or a clone include these blobs, whoever wrote them.
    pub fn sync_later(&self, blobs: impl IntoIterator<Item = Digest>) {
        self.unsynced.blobs.lock().expect("no panic under this lock").extend(blobs);
    }

    pub fn sync(&self) -> io::Result<()> {
        let _syncing = self.unsynced.syncing.lock().expect("no panic under this lock");
        let blobs = mem::take(&mut *self.unsynced.blobs.lock().expect("no panic under this lock"));
        self.sync_these(&blobs).map_err(|error| {
            self.sync_later(blobs);
            self.explain(error)
        })
    }

    fn sync_these(&self, blobs: &HashSet<Digest>) -> io::Result<()> {
        if blobs.len() > MAX_SYNCED_SINGLY {
            return Ok(rustix::fs::syncfs(File::open(&self.directory)?)?);
        }
        let files = Vec::from_iter(blobs.iter().map(|blob| self.path(*blob)));
        // Each file's name must last as well, and so must the name of its directory.
        let paths = BTreeSet::from_iter(files.iter().flat_map(|file| file.ancestors().take(3)));
        let paths = Vec::from_iter(paths.into_iter().map(Path::to_owned));
        thread::scope(|scope| {
            let shares = paths.chunks(paths.len().div_ceil(THREADS).max(1));
            let threads = Vec::from_iter(shares.map(|share| scope.spawn(|| sync_all(share))));
            threads.into_iter().try_for_each(|thread| thread.join().expect("a sync does not panic"))
        })
    }
}

fn sync_all(paths: &[PathBuf]) -> io::Result<()> {
    paths.iter().try_for_each(|path| match File::open(path) {
        // It was a linked program, which has been measured and deleted since.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        file => file?.sync_all(),
    })
}
