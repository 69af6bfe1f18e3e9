//! A toolchain is the set of host files that its compiles and links looked at: drivers,
//! subprograms, shared libraries, plugins, headers, runtime libraries, and the paths where they
//! looked and found nothing.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, SystemTime},
};

use perfsect_model::Digest;
use serde::{Deserialize, Serialize};

/// Files that differ between hosts, or over time, without changing any code.
const IRRELEVANT: [&str; 12] = [
    "/proc",
    "/sys",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/passwd",
    "/etc/group",
    "/etc/nsswitch.conf",
    "/etc/hosts",
    "/etc/resolv.conf",
    "/usr/lib/locale",
    "/usr/share/locale",
    "/usr/share/zoneinfo",
];

/// Stands in a fingerprint for the kind of processor, not for the file's text.
const PROCESSOR: &str = "/proc/cpuinfo";

/// The contents of each path; None where there is nothing to read.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fingerprint(BTreeMap<PathBuf, Option<Digest>>);

impl Fingerprint {
    pub fn take(paths: impl IntoIterator<Item = PathBuf>, hashes: &FileHashes) -> Self {
        Self(relevant(paths).map(|path| (path.clone(), hashes.of(&path))).collect())
    }

    /// The same, for steps that also compiled for their host's own processor.
    pub fn with_processor(mut self, hashes: &FileHashes) -> Self {
        self.0.insert(PROCESSOR.into(), hashes.processor);
        self
    }

    /// A clause that says what a path from [`Self::mismatch`] means.
    pub fn explain(mismatch: &Path) -> String {
        match mismatch == Path::new(PROCESSOR) {
            true => "the processor is not the kind that `native` stood for in the build".into(),
            false => {
                format!("{} is not the file that the build was captured with", mismatch.display())
            }
        }
    }

    /// The first file that is not, on this host, what it was.
    pub fn mismatch(&self, hashes: &FileHashes) -> Option<&Path> {
        self.0.iter().find(|(path, digest)| hashes.of(path) != **digest).map(|(path, _)| &**path)
    }
}

/// All that a whole build learnt of its host: make and its included files, generators, scripts, and
/// whatever `configure` looked for. An earlier build stands for a new one only while this holds.
#[derive(Serialize, Deserialize)]
pub struct Surroundings {
    files: Fingerprint,
    listings: BTreeMap<PathBuf, Option<Digest>>,
    /// A hash of where each of these led, if it was there.
    found: BTreeMap<PathBuf, Option<Digest>>,
}

impl Surroundings {
    /// None if a file has changed since the build `began`, since it may have been read before that.
    pub fn take(
        read: BTreeSet<PathBuf>,
        looked_at: BTreeSet<PathBuf>,
        began: SystemTime,
        hashes: &FileHashes,
    ) -> Option<Self> {
        let (mut files, mut listings) = (Vec::new(), BTreeMap::new());
        for path in relevant(read) {
            match fs::metadata(&path) {
                // Everyone's files come and go in a directory like /tmp.
                Ok(file) if file.is_dir() && file.mode() & libc::S_ISVTX != 0 => {}
                Ok(file) if file.is_dir() => _ = listings.insert(path.clone(), listing(&path)),
                Ok(file) if file.is_file() && changed(&file) > began => return None,
                _ => files.push(path),
            }
        }
        let found = relevant(looked_at).map(|path| (path.clone(), destination(&path))).collect();
        Some(Self { files: Fingerprint::take(files, hashes), listings, found })
    }

    /// The first path that is not, on this host, what it was.
    pub fn mismatch(&self, hashes: &FileHashes) -> Option<&Path> {
        let found = self.found.iter().find(|(path, found)| destination(path) != **found);
        let listed = || self.listings.iter().find(|(path, names)| listing(path) != **names);
        let path = found.map(|(path, _)| &**path).or_else(|| listed().map(|(path, _)| &**path));
        path.or_else(|| self.files.mismatch(hashes))
    }
}

fn relevant(paths: impl IntoIterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    // Beside devices, /dev has links to the descriptors of whoever asks.
    paths.into_iter().filter(|path| {
        !is_among_devices(path) && !IRRELEVANT.iter().any(|start| path.starts_with(start))
    })
}

/// /dev/shm holds ordinary files.
pub(crate) fn is_among_devices(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm")
}

fn destination(path: &Path) -> Option<Digest> {
    Some(Digest::of(path.canonicalize().ok()?.as_os_str().as_encoded_bytes()))
}

fn changed(file: &fs::Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}

fn listing(directory: &Path) -> Option<Digest> {
    let mut names: Vec<_> = fs::read_dir(directory).ok()?.flatten().map(|e| e.path()).collect();
    names.sort();
    Some(Digest::of(format!("{names:?}").as_bytes()))
}

/// Remembers hashes until a file changes: libLLVM alone is over 100 MB.
#[derive(Default)]
pub struct FileHashes {
    known: Mutex<HashMap<Version, Digest>>,
    processor: Option<Digest>,
}

/// Device, inode, size and time of the last change, which no program can set.
type Version = (u64, u64, u64, i64, i64);

impl FileHashes {
    /// For a host with this text in /proc/cpuinfo.
    pub fn new(cpuinfo: &str) -> Self {
        Self { known: Mutex::default(), processor: Some(crate::processor::identity(cpuinfo)) }
    }

    fn of(&self, path: &Path) -> Option<Digest> {
        if path == Path::new(PROCESSOR) {
            return self.processor;
        }
        let file = fs::metadata(path).ok()?;
        if file.is_dir() {
            // Clang lists these to pick the newest GCC's headers and libraries.
            path.parent().filter(|parent| parent.ends_with("lib/gcc"))?;
            return listing(path);
        }
        if !file.is_file() {
            return None;
        }
        let version = (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        if let Some(digest) = self.known.lock().expect("no panic under this lock").get(&version) {
            return Some(*digest);
        }
        let digest = blake3::Hasher::new().update_reader(File::open(path).ok()?).ok()?.finalize();
        self.known.lock().expect("no panic under this lock").insert(version, digest.into());
        Some(digest.into())
    }
}
