//! The journal's files, and what sled leaves undone to make them survive a power cut.
//!
//! sled's flush only calls `sync_file_range`, which writes neither the file's size nor the disk's
//! cache. It syncs none of its directories, nor the files in which it keeps large pages.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
use tempfile::NamedTempFile;

use super::{FORMAT, READABLE_FORMATS};

const LARGE_PAGES: &str = "blobs";

/// Refuses a state of a newer format, and marks any other as being in this release's. The format
/// has a file of its own, because merely opening a database writes to it.
pub fn check_format(state: &Path) -> Result<()> {
    let (marker, shown) = (state.join("format"), state.display());
    let text = match fs::read_to_string(&marker) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.with_context(|| format!("cannot read {}", marker.display()))?,
    };
    let mark = || mark(&marker).with_context(|| format!("cannot write {}", marker.display()));
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    match text.parse() {
        Ok(FORMAT) => Ok(()),
        Ok(older) if READABLE_FORMATS.contains(&older) => mark(),
        // The file is missing, or a power cut left it empty. Only releases of format 1 wrote it
        // without syncing it.
        _ if text.is_empty() => mark(),
        Ok(other) => bail!(
            "{shown} is in format {other}, and this release reads formats up to {FORMAT}; upgrade \
             perfsect, or use another --state"
        ),
        _ => bail!(
            "{} should hold the number of a format; if no later release has used this state, \
             delete that file",
            marker.display()
        ),
    }
}

fn mark(marker: &Path) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(marker.with_file_name(""))?;
    writeln!(draft, "{FORMAT}")?;
    draft.as_file().sync_all()?;
    draft.persist(marker)?;
    sync(&marker.with_file_name(""))
}

pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// The files of an open database.
pub struct DatabaseFiles {
    log: File,
    large_pages: PathBuf,
    synced: HashSet<PathBuf>,
}

impl DatabaseFiles {
    pub fn of(database: &Path) -> io::Result<Self> {
        let log = File::open(database.join("db"))?;
        // sled reuses a part of its log once it believes that a later part is safe, which may be
        // between two of our syncs. This flag makes each write synchronous, where the file system
        // supports it.
        let _ = ioctl_getflags(&log).and_then(|flags| ioctl_setflags(&log, flags | IFlags::SYNC));
        sync(&database.join("conf"))?;
        database.ancestors().take(2).try_for_each(sync)?;
        // The state's own name may be new as well, in a directory that is not ours to read.
        let _ = database.ancestors().nth(2).map(sync);
        Ok(Self { log, large_pages: database.join(LARGE_PAGES), synced: HashSet::new() })
    }

    /// Large pages come first, since the log refers to them.
    pub fn sync(&mut self, flush: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let pages = fs::read_dir(&self.large_pages)?.map(|page| Ok(page?.path()));
        let pages: HashSet<PathBuf> = pages.collect::<io::Result<_>>()?;
        if !pages.is_subset(&self.synced) {
            for path in pages.difference(&self.synced).chain([&self.large_pages]) {
                sync(path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
            }
        }
        self.synced = pages;
        flush()?;
        self.log.sync_data()
    }
}
