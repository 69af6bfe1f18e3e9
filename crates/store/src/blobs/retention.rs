//! Deletes blobs while other processes use the store.
//!
//! Whoever is about to name blobs takes a [`Hold`]. Writing a blob, or finding that it is there
//! already, renews its time. No blob is collected that is newer than the oldest hold.

use std::{
    fs::{self, File},
    io,
    path::Path,
    time::{Duration, SystemTime},
};

use perfsect_model::Digest;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW};
use tempfile::NamedTempFile;

use super::{INCOMING, Store};

const HOLDS: &str = "holds";

/// A draft or an unlocked hold that is older than this was left by a process that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);

/// A locked file, so it ends with its process at the latest.
pub struct Hold {
    store: Store,
    /// None on a full disk, where no blob can be written either and `gc` must still work.
    file: Option<NamedTempFile>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        let _owner = self.store.owner.act();
        self.file = None;
    }
}

impl Store {
    /// For as long as it lives, no blob that is written or renewed from now on is collected.
    pub fn hold(&self) -> io::Result<Hold> {
        let (holds, _owner) = (self.directory.join(HOLDS), self.owner.act()?);
        let file = match fs::create_dir_all(&holds).and_then(|()| NamedTempFile::new_in(holds)) {
            Err(_) if self.check_room(0).is_err() => None,
            Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => None,
            file => Some(file?),
        };
        // On a file system without locks, a hold lasts until its file is deleted.
        let _ = file.as_ref().map(|file| file.as_file().lock());
        Ok(Hold { store: self.clone(), file })
    }

    /// Whether it has a blob, which then counts as new.
    pub fn renew(&self, digest: Digest) -> bool {
        let (now, _owner) = (Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }, self.owner.act());
        let times = Timestamps { last_access: now, last_modification: now };
        match rustix::fs::utimensat(CWD, self.path(digest), &times, AtFlags::empty()) {
            Ok(()) => true,
            Err(rustix::io::Errno::NOENT) => false,
            Err(_) => self.contains(digest),
        }
    }

    /// When the oldest hold began, or else the present, on the clock that dates the blobs.
    pub fn held_since(&self) -> io::Result<SystemTime> {
        let (_now, _owner) = (self.hold()?, self.owner.act()?);
        let holds = fs::read_dir(self.directory.join(HOLDS)).into_iter().flatten().flatten();
        let live = holds.map(|hold| hold.path()).filter(|hold| is_locked(hold));
        Ok(live.filter_map(|hold| modified(&hold)).min().unwrap_or_else(SystemTime::now))
    }

    /// Deletes a blob unless it has been written or renewed since then. Tells whether it is gone.
    pub fn remove_if_older(&self, digest: Digest, than: SystemTime) -> bool {
        let (path, _owner) = (self.path(digest), self.owner.act());
        let is_new = |path: &Path| modified(path).is_some_and(|time| time >= than);
        if is_new(&path) {
            return false;
        }
        // Nobody can renew the blob once it has been moved aside, so checking its time there is final.
        let aside = self.directory.join(INCOMING).join(digest.to_string());
        match fs::rename(&path, &aside) {
            Ok(()) if is_new(&aside) => fs::rename(&aside, &path).is_err(),
            Ok(()) => fs::remove_file(aside).is_ok(),
            // A full disk has no room for the new name.
            Err(_) => fs::remove_file(path).is_ok(),
        }
    }

    /// Deletes what processes that were killed left behind.
    pub fn sweep(&self) {
        let _owner = self.owner.act();
        let files = |name| fs::read_dir(self.directory.join(name)).into_iter().flatten().flatten();
        let unlocked = files(HOLDS).filter(|hold| !is_locked(&hold.path()));
        for path in files(INCOMING).chain(unlocked).map(|file| file.path()) {
            let age = modified(&path).and_then(|time| time.elapsed().ok());
            if age > Some(ABANDONED) {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Whether all of its blobs can be fetched or made again. A coordinator's cannot.
    pub fn is_cache(&self) -> bool {
        let _owner = self.owner.act();
        matches!(self.journal.try_exists(), Ok(false))
    }

    /// If it is a cache, deletes the least recently used blobs until the others fit.
    pub fn trim(&self, max_bytes: u64) -> io::Result<()> {
        let _owner = self.owner.act()?;
        if !self.is_cache() {
            return Ok(());
        }
        let (held_since, mut blobs) = (self.held_since()?, self.list()?);
        let mut bytes: u64 = blobs.iter().map(|(_, file)| file.len()).sum();
        blobs.sort_by_key(|(_, file)| file.modified().ok());
        for (blob, file) in blobs {
            if bytes > max_bytes && self.remove_if_older(blob, held_since) {
                bytes -= file.len();
            }
        }
        self.sweep();
        Ok(())
    }
}

fn is_locked(hold: &Path) -> bool {
    File::open(hold).is_ok_and(|file| file.try_lock_shared().is_err())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Blobs of one byte, oldest first.
    fn aged(store: &Store) -> [Digest; 4] {
        [1, 2, 3, 4].map(|byte| {
            let blob = store.put(&[byte]).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(byte.into());
            File::open(store.path(blob)).unwrap().set_modified(time).unwrap();
            blob
        })
    }

    #[test]
    fn a_cache_loses_what_was_used_longest_ago_and_nothing_that_is_held() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(&directory.path().join("blobs")).unwrap();
        let (blobs, _hold) = (aged(&store), store.hold().unwrap());
        store.put(&[1]).unwrap();
        store.trim(3).unwrap();
        assert_eq!(blobs.map(|blob| store.contains(blob)), [true, false, true, true]);
        assert!(store.renew(blobs[2]) && !store.renew(blobs[1]));
        store.trim(0).unwrap();
        assert_eq!(blobs.map(|blob| store.contains(blob)), [true, false, true, false]);
    }

    #[test]
    fn a_coordinators_store_is_no_cache() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(&directory.path().join("blobs")).unwrap();
        let blobs = aged(&store);
        fs::create_dir(directory.path().join(crate::JOURNAL)).unwrap();
        store.trim(0).unwrap();
        assert!(blobs.iter().all(|blob| store.contains(*blob)));
    }
}
