//! What earlier builds have left in a checkout, and whether the next one can trust it.
//!
//! An incremental build is only as right as its rules. A makefile that misses a header would give
//! one commit the compiler of another, and the cache would keep it. So this keeps what each build
//! and each of its compiles has read.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use perfsect_toolchain::{FileHashes, Surroundings, observe::dependencies::Dependencies};

#[derive(Default)]
pub struct Leftovers {
    /// When the latest build began. `None` in a clean checkout.
    began: Option<SystemTime>,
    is_running: bool,
    /// The tracked files that some build has read, each with when the last such build began.
    inputs: HashMap<Arc<Path>, SystemTime>,
    /// For each source, when the last build that compiled it began, and the tracked files it read.
    compiles: HashMap<Arc<Path>, (SystemTime, Vec<Arc<Path>>)>,
    /// The host's files that any of the builds has read.
    host: BTreeSet<PathBuf>,
    /// What those held. None if one changed during the latest build.
    pub surroundings: Option<Surroundings>,
}

impl Leftovers {
    pub fn exist(&self) -> bool {
        self.began.is_some()
    }

    /// Whether a makefile or a file of the host has changed since it was used, which to make is no
    /// reason to rebuild.
    pub fn have_other_rules(&self, hashes: &FileHashes) -> bool {
        let is_makefile = |path: &&Arc<Path>| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            ["Makefile", "makefile", ".mk", ".mak"].iter().any(|end| name.ends_with(end))
        };
        let is_host_same = self.surroundings.as_ref().is_some_and(|s| s.mismatch(hashes).is_none());
        self.inputs.keys().filter(is_makefile).any(|path| written(path) > self.began)
            || !self.host.is_empty() && !is_host_same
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
    pub fn end(&mut self, tracked: &HashSet<PathBuf>, read: Dependencies, hashes: &FileHashes) {
        let Some(began) = self.began else { return };
        let files = Vec::from_iter(read.files.into_iter().map(Arc::<Path>::from));
        let is_tracked = Vec::from_iter(files.iter().map(|path| tracked.contains(&**path)));
        let if_tracked = |place: usize| is_tracked[place].then(|| files[place].clone());
        self.inputs.extend((0..files.len()).filter_map(if_tracked).map(|path| (path, began)));
        for (source, inputs) in read.compiles {
            let inputs = inputs.into_iter().filter_map(if_tracked).collect();
            self.compiles.insert(files[source].clone(), (began, inputs));
        }
        self.host.extend(read.host);
        self.surroundings = Surroundings::take(self.host.clone(), BTreeSet::new(), began, hashes);
        self.is_running = false;
    }

    /// Whether the latest build ignored a change to a file that an earlier one needed, or did not
    /// compile a source again after a change to its header.
    pub fn are_stale(&self) -> bool {
        let before_latest = |path: &Path| written(path).filter(|time| Some(*time) < self.began);
        let changes: HashMap<&Path, SystemTime> =
            self.inputs.keys().filter_map(|path| Some((&**path, before_latest(path)?))).collect();
        let is_newer = |path: &Path, than| changes.get(path).is_some_and(|time| time > than);
        self.inputs.iter().any(|(path, read)| is_newer(path, read))
            || self.compiles.iter().any(|(source, (compiled, inputs))| {
                inputs.iter().any(|input| is_newer(input, compiled)) && source.exists()
            })
    }
}

fn written(path: &Path) -> Option<SystemTime> {
    fs::symlink_metadata(path).ok().filter(Metadata::is_file)?.modified().ok()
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
