//! Tells whether anything has changed in a sandbox, without looking at its files. Looking would
//! cost each run time in proportion to the size of the tree.

use std::{
    fs, io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

/// All of a user's programs share a limit on watches.
const MAX_DIRECTORIES: usize = 2048;

/// Closing a file that was open for writing also stands for writes through a mapping.
const CHANGES: WatchFlags = WatchFlags::MODIFY
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::DELETE_SELF)
    .union(WatchFlags::MOVE_SELF);

/// Closing an inotify instance takes milliseconds, so each core keeps its own.
#[derive(Default)]
pub struct ChangeWatcher {
    events: Option<OwnedFd>,
    /// Empty unless it is watching.
    directories: Vec<i32>,
}

impl ChangeWatcher {
    /// Watches everything under a directory from now on, if the kernel allows that.
    pub fn start(&mut self, top: &Path) {
        if self.add_all(top).is_err() {
            self.stop();
        }
        self.clear();
    }

    fn add_all(&mut self, top: &Path) -> io::Result<()> {
        let events = match &mut self.events {
            Some(events) => events,
            none => none.insert(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?),
        };
        // Those that still exist are found again below.
        self.directories.clear();
        let mut pending: Vec<PathBuf> = vec![top.to_owned()];
        while let Some(directory) = pending.pop() {
            if self.directories.len() == MAX_DIRECTORIES {
                return Err(io::ErrorKind::QuotaExceeded.into());
            }
            self.directories.push(inotify::add_watch(&*events, &directory, CHANGES)?);
            for entry in fs::read_dir(directory)? {
                let entry = entry?;
                pending.extend(entry.file_type()?.is_dir().then(|| entry.path()));
            }
        }
        Ok(())
    }

    pub fn stop(&mut self) {
        for (events, directory) in self.events.iter().cycle().zip(self.directories.drain(..)) {
            // The watch of a directory that was removed has gone with it.
            let _ = inotify::remove_watch(events, directory);
        }
    }

    /// Whether it is watching, and nothing has changed since it was last asked.
    pub fn is_undisturbed(&self) -> bool {
        !self.directories.is_empty() && !self.clear()
    }

    /// Forgets the changes so far, and says whether there were any.
    pub fn clear(&self) -> bool {
        let mut buffer = [0; 1024];
        let mut read = |events| rustix::io::read(events, &mut buffer).ok();
        std::iter::from_fn(|| read(self.events.as_ref()?)).count() > 0
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn every_kind_of_change_is_seen_and_reading_is_none() {
        let mut watcher = ChangeWatcher::default();
        assert!(!watcher.is_undisturbed());
        for (script, is_change) in [
            ("cat a/b/file; ls -R", false),
            ("echo >> a/b/file", true),
            (": <> a/b/file", true),
            ("chmod +x a/b/file", true),
            ("chmod 500 a/b; chmod 700 a/b", true),
            ("mv a/b/file file", true),
            ("ln -s x a/link", true),
            ("rm a/b/file", true),
        ] {
            let top = tempfile::tempdir().unwrap();
            fs::create_dir_all(top.path().join("a/b")).unwrap();
            let shell = |script| Command::new("sh").args(["-c", script]).current_dir(&top).output();
            shell("echo > a/b/file").unwrap();
            watcher.start(top.path());
            assert!(shell(script).unwrap().status.success());
            assert_eq!(watcher.is_undisturbed(), !is_change, "{script}");
        }
        watcher.stop();
        assert!(!watcher.is_undisturbed());
    }
}
