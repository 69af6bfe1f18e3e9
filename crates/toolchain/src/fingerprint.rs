//! A toolchain is the set of host files that its compiles and links looked at: drivers,
//! subprograms, shared libraries, plugins, headers, runtime libraries, and the paths where they
//! looked and found nothing.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use perfsect_model::Digest;
use serde::{Deserialize, Serialize};

/// Files that differ between hosts, or over time, without changing any code.
const IRRELEVANT: &str = "/proc /sys /dev /run /etc/ld.so.cache /etc/localtime /etc/passwd \
    /etc/nsswitch.conf /usr/lib/locale /usr/share/locale /usr/share/zoneinfo";

/// The contents of each path; None where there is nothing to read.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fingerprint(BTreeMap<PathBuf, Option<Digest>>);

impl Fingerprint {
    pub fn take(paths: impl IntoIterator<Item = PathBuf>, hashes: &FileHashes) -> Self {
        let matters = |path: &PathBuf| !IRRELEVANT.split(' ').any(|start| path.starts_with(start));
        Self(
            paths
                .into_iter()
                .filter(matters)
                .map(|path| (path.clone(), hashes.of(&path)))
                .collect(),
        )
    }

    /// The first file that is not, on this host, what it was.
    pub fn mismatch(&self, hashes: &FileHashes) -> Option<&Path> {
        self.0.iter().find(|(path, digest)| hashes.of(path) != **digest).map(|(path, _)| &**path)
    }
}

/// Remembers hashes until a file changes: libLLVM alone is over 100 MB.
#[derive(Default)]
pub struct FileHashes(Mutex<HashMap<Version, Digest>>);

/// Device, inode, size and time of the last change, which no program can set.
type Version = (u64, u64, u64, i64, i64);

impl FileHashes {
    fn of(&self, path: &Path) -> Option<Digest> {
        let file = fs::metadata(path).ok()?;
        if file.is_dir() {
            // Clang lists these to pick the newest GCC's headers and libraries.
            path.parent().filter(|parent| parent.ends_with("lib/gcc"))?;
            let mut names: Vec<_> = fs::read_dir(path).ok()?.flatten().map(|e| e.path()).collect();
            names.sort();
            return Some(Digest::of(format!("{names:?}").as_bytes()));
        }
        if !file.is_file() {
            return None;
        }
        let version = (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        if let Some(digest) = self.0.lock().expect("no panic under this lock").get(&version) {
            return Some(*digest);
        }
        let digest = blake3::Hasher::new().update_reader(File::open(path).ok()?).ok()?.finalize();
        self.0.lock().expect("no panic under this lock").insert(version, digest.into());
        Some(digest.into())
    }
}
