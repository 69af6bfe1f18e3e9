//! What earlier builds have left in a checkout, and whether the next one can trust it.
//!
//! An incremental build is only as right as its rules. A makefile that misses a header would give
//! one commit the compiler of another, and the cache would keep it. So this watches which sources
//! builds read, by their access times. Where the file system keeps none, it sees nothing.

use std::{
    collections::HashSet,
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

#[derive(Default)]
pub struct Leftovers {
    /// When the latest build began. `None` in a clean checkout.
    began: Option<SystemTime>,
    is_running: bool,
    /// The tracked files that some build has read.
    inputs: HashSet<PathBuf>,
}

impl Leftovers {
    pub fn exist(&self) -> bool {
        self.began.is_some()
    }

    /// Whether a makefile has changed since it was used, which to make is no reason to rebuild.
    pub fn have_other_rules(&self) -> bool {
        let is_makefile = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            ["Makefile", "makefile", ".mk", ".mak"].iter().any(|end| name.ends_with(end))
        };
        let mut makefiles = self.inputs.iter().filter(is_makefile);
        makefiles.any(|path| times(path).is_some_and(|file| Some(file.written) > self.began))
    }

    /// Removes what a build wrote before it was stopped, since half a file looks up to date.
    pub fn tidy(&mut self, source: &Path, tracked: &HashSet<PathBuf>) -> io::Result<()> {
        let Some(began) = self.began.filter(|_| self.is_running) else { return Ok(()) };
        let mut directories = vec![source.to_owned()];
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(directory)? {
                let entry = entry?;
                let (path, metadata) = (entry.path(), entry.metadata()?);
                // Without its records, ninja would start from nothing.
                let is_kept = tracked.contains(&path)
                    || entry.file_name().to_string_lossy().starts_with(".ninja_");
                if metadata.is_dir() {
                    directories.push(path);
                } else if !is_kept && metadata.modified()? >= began {
                    fs::remove_file(path)?;
                }
            }
        }
        self.is_running = false;
        Ok(())
    }

    pub fn begin(&mut self, now: SystemTime) {
        (self.began, self.is_running) = (Some(now), true);
    }

    /// Takes note of a build that ran to its end, well or not.
    pub fn end(&mut self, tracked: &HashSet<PathBuf>) {
        self.inputs.extend(self.read(tracked));
        self.is_running = false;
    }

    /// Those of these files that the latest build has read.
    pub fn read(&self, tracked: &HashSet<PathBuf>) -> Vec<PathBuf> {
        let was_read = |path: &&PathBuf| times(path).is_some_and(|f| Some(f.read) >= self.began);
        tracked.iter().filter(was_read).cloned().collect()
    }

    /// Whether the latest build ignored a change to a file that an earlier one needed.
    pub fn are_stale(&self) -> bool {
        let is_ignored = |file: Times| file.read <= file.written && Some(file.written) < self.began;
        self.inputs.iter().filter_map(|path| times(path)).any(is_ignored)
    }
}

struct Times {
    read: SystemTime,
    written: SystemTime,
}

fn times(path: &Path) -> Option<Times> {
    let file = fs::symlink_metadata(path).ok().filter(Metadata::is_file)?;
    Some(Times { read: file.accessed().ok()?, written: file.modified().ok()? })
}

#[cfg(test)]
mod tests {
    use std::{fs::File, time::Duration};

    use super::*;

    #[test]
    fn only_what_a_stopped_build_wrote_is_removed() {
        let source = tempfile::tempdir().unwrap();
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let files = [("old.o", 1), ("half.o", 3), ("tracked.c", 3), (".ninja_log", 3)];
        let paths = files.map(|(name, seconds)| {
            let path = source.path().join(name);
            File::create(&path).unwrap().set_modified(at(seconds)).unwrap();
            path
        });
        let mut leftovers = Leftovers::default();
        leftovers.begin(at(2));
        leftovers.tidy(source.path(), &HashSet::from([paths[2].clone()])).unwrap();
        assert_eq!(paths.map(|path| path.exists()), [true, false, true, true]);
    }
}
