//! Notices a full disk before it does harm. Compilers and benchmarks that cannot write fail in ways
//! that look like their own fault, and a journal that cannot be written stops its coordinator.

use std::{io, path::Path};

/// A disk with less room than this counts as full.
const SPARE_BYTES: u64 = 32 << 20;
const SPARE_FILES: u64 = 64;

/// Fails with [`io::ErrorKind::StorageFull`] unless a directory's disk can spare so many bytes.
pub fn check_room(directory: &Path, bytes: u64) -> io::Result<()> {
    match free_bytes(directory) {
        Some(free) if free < bytes.saturating_add(SPARE_BYTES) => Err(full(directory)),
        _ => Ok(()),
    }
}

/// None where a file system cannot say, or has no limit. One that can take no more files has 0.
pub fn free_bytes(directory: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(directory).ok()?;
    if disk.f_files > 0 && disk.f_favail < SPARE_FILES {
        return Some(0);
    }
    (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub fn full(directory: &Path) -> io::Error {
    let host = rustix::system::uname();
    let message = format!(
        "the disk that holds {} on {} is full; free space there (`perfsect gc` trims a \
         coordinator's state)",
        directory.display(),
        host.nodename().to_string_lossy()
    );
    io::Error::new(io::ErrorKind::StorageFull, message)
}
