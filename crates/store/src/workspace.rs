//! A sandbox that can be brought to any tree by touching only what differs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink},
    path::Path,
    time::{Duration, SystemTime},
};

use perfsect_model::{Digest, Entry, Tree};
use walkdir::WalkDir;

use crate::{Root, Store};

/// Files are dated long ago, so that any write changes their stamp however coarse the clock is.
const LONG_AGO: Duration = Duration::from_secs(1_000_000_000);

pub struct Workspace {
    root: Root,
    /// What was written, and how it looked then.
    placed: HashMap<String, (Entry, FileStamp)>,
}

#[derive(PartialEq)]
struct FileStamp {
    inode: u64,
    size: u64,
    mode: u32,
    modified: (i64, i64),
    /// No program can set this one back.
    changed: (i64, i64),
}

impl From<&Metadata> for FileStamp {
    fn from(file: &Metadata) -> Self {
        let (modified, changed) =
            ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Self { inode: file.ino(), size: file.len(), mode: file.mode(), modified, changed }
    }
}

impl Workspace {
    pub fn new(root: Root) -> Self {
        Self { root, placed: HashMap::new() }
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    /// Makes the next [`Self::sync`] write a fresh copy of this file.
    pub fn refresh(&mut self, path: &str) {
        self.placed.remove(path);
    }

    /// Writes a file anew in the place of one that [`Self::sync`] wrote, and looks at nothing else.
    pub fn replace(&mut self, store: &Store, path: &str, entry: &Entry) -> io::Result<()> {
        if self.placed.remove(path).is_none() {
            return Err(io::Error::other(format!("{path} is not a file of the sandbox")));
        }
        fs::remove_file(self.root.join(path))?;
        self.place(store, path, entry)
    }

    /// Leaves exactly these trees in the sandbox. Later ones win.
    pub fn sync(&mut self, store: &Store, trees: &[&Tree]) -> io::Result<()> {
        self.sync_around(store, trees, &BTreeSet::new())
    }

    /// The same, except for the `reserved` files, each of which the caller will [`Self::fill`].
    pub fn sync_around(
        &mut self,
        store: &Store,
        trees: &[&Tree],
        reserved: &BTreeSet<&str>,
    ) -> io::Result<()> {
        let mut wanted: BTreeMap<&str, &Entry> =
            trees.iter().copied().flatten().map(|(path, entry)| (path.as_str(), entry)).collect();
        let any_file = Entry::File(Digest::of(b""));
        wanted.extend(reserved.iter().map(|path| (*path, &any_file)));
        let mut directories = directories_of(&wanted)?;
        let is_wanted = |path: &str, entry: &Entry| match reserved.contains(path) {
            true => matches!(entry, Entry::File(_)),
            false => wanted.get(path) == Some(&entry),
        };
        let mut kept = HashMap::new();
        self.remove_unwanted(self.root.clone().path(), &is_wanted, &mut directories, &mut kept)?;
        self.placed = kept;
        wanted.retain(|path, _| !reserved.contains(path));
        for missing in directories {
            fs::create_dir(self.root.join(missing))?;
        }
        for (path, entry) in wanted {
            if *entry != Entry::Directory && !self.placed.contains_key(path) {
                self.place(store, path, entry)?;
            }
        }
        Ok(())
    }

    /// Gives a reserved file the contents that `key` stands for, unless it has them already. It is
    /// written in place, since making and deleting files gets slower the more there are.
    pub fn fill<E: From<io::Error>>(
        &mut self,
        path: &str,
        key: Digest,
        contents: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        if self.placed.get(path).is_some_and(|(entry, _)| *entry == Entry::File(key)) {
            return Ok(());
        }
        let (contents, is_new) = (contents()?, self.placed.remove(path).is_none());
        let mut file = File::options()
            .write(true)
            .create_new(is_new)
            .mode(0o644)
            .open(self.root.join(path))?;
        self.root.copy_to_local(&contents[..], &mut file)?;
        file.set_len(contents.len() as u64)?;
        file.set_modified(SystemTime::UNIX_EPOCH + LONG_AGO)?;
        self.placed.insert(path.to_owned(), (Entry::File(key), FileStamp::from(&file.metadata()?)));
        Ok(())
    }

    /// Takes the directories that exist out of `missing`, and notes the files that may stay.
    fn remove_unwanted(
        &mut self,
        directory: &Path,
        is_wanted: &impl Fn(&str, &Entry) -> bool,
        missing: &mut BTreeSet<&str>,
        kept: &mut HashMap<String, (Entry, FileStamp)>,
    ) -> io::Result<()> {
        for found in fs::read_dir(directory)? {
            let found = found?;
            let (absolute, metadata) = (found.path(), found.metadata()?);
            let path = self.root.relative(&absolute).unwrap_or_default();
            if metadata.is_dir() {
                if metadata.mode() & 0o700 != 0o700 {
                    fs::set_permissions(&absolute, Permissions::from_mode(0o755))?;
                }
                self.remove_unwanted(&absolute, is_wanted, missing, kept)?;
                if !missing.remove(path) {
                    fs::remove_dir(&absolute)?;
                }
                continue;
            }
            match self.placed.remove_entry(path) {
                Some((path, (entry, stamp)))
                    if is_wanted(&path, &entry) && stamp == FileStamp::from(&metadata) =>
                {
                    kept.insert(path, (entry, stamp));
                }
                _ => fs::remove_file(&absolute)?,
            }
        }
        Ok(())
    }

    fn place(&mut self, store: &Store, path: &str, entry: &Entry) -> io::Result<()> {
        let absolute = self.root.join(path);
        match entry {
            Entry::Directory => {}
            Entry::Symlink(target) => symlink(self.root.to_local(target), &absolute)?,
            Entry::File(digest) | Entry::Executable(digest) => {
                let mode = if matches!(entry, Entry::File(_)) { 0o644 } else { 0o755 };
                let mut file =
                    File::options().write(true).create_new(true).mode(mode).open(&absolute)?;
                self.root.copy_to_local(store.reader(*digest)?, &mut file)?;
                file.set_modified(SystemTime::UNIX_EPOCH + LONG_AGO)?;
            }
        }
        let stamp = FileStamp::from(&absolute.symlink_metadata()?);
        self.placed.insert(path.to_owned(), (entry.clone(), stamp));
        Ok(())
    }

    /// Dates a file that [`Self::sync`] placed.
    pub fn set_modified(&mut self, path: &str, time: SystemTime) -> io::Result<()> {
        if let Some((Entry::File(_) | Entry::Executable(_), stamp)) = self.placed.get_mut(path) {
            let file = File::open(self.root.join(path))?;
            file.set_modified(time)?;
            *stamp = FileStamp::from(&file.metadata()?);
        }
        Ok(())
    }

    /// Whether a file that [`Self::sync`] placed has not been written since.
    pub fn is_untouched(&self, path: &str) -> bool {
        self.placed.get(path).is_some_and(|(_, stamp)| {
            self.root
                .join(path)
                .symlink_metadata()
                .is_ok_and(|file| *stamp == FileStamp::from(&file))
        })
    }

    /// Stores everything that is now under one directory of the sandbox.
    pub fn scan(&self, store: &Store, directory: &str) -> io::Result<Tree> {
        let mut tree = Tree::new();
        // A task may have left a symlink in the directory's place.
        for found in WalkDir::new(self.root.join(directory)).follow_root_links(false) {
            let found = found?;
            let Some(path) = self.root.relative(found.path()) else { continue };
            let entry = match self.placed.get(path) {
                Some((entry, stamp)) if *stamp == FileStamp::from(&found.metadata()?) => {
                    Some(entry.clone())
                }
                _ => self.root.store_entry(store, found.path())?,
            };
            tree.extend(entry.map(|entry| (path.to_owned(), entry)));
        }
        Ok(tree)
    }
}

/// The directories that a tree names or implies. Refuses a tree that would write outside itself.
fn directories_of<'t>(tree: &BTreeMap<&'t str, &Entry>) -> io::Result<BTreeSet<&'t str>> {
    let refuse = |path| Err(io::Error::other(format!("the path {path:?} leaves its tree")));
    let mut directories = BTreeSet::new();
    for (&path, &entry) in tree {
        if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return refuse(path);
        }
        if *entry == Entry::Directory {
            directories.insert(path);
        }
        for (end, _) in path.rmatch_indices('/') {
            let parent = &path[..end];
            if !directories.insert(parent) {
                break;
            }
            if tree.get(parent).is_some_and(|entry| **entry != Entry::Directory) {
                return refuse(path);
            }
        }
    }
    Ok(directories)
}

#[cfg(test)]
mod tests {
    use perfsect_model::ROOT;
    use proptest::prelude::*;

    use super::*;

    fn workspace() -> (tempfile::TempDir, Store, Workspace) {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(&directory.path().join("blobs")).unwrap();
        let root = Root::create(directory.path(), "box").unwrap();
        (directory, store, Workspace::new(root))
    }

    #[test]
    fn a_reserved_file_is_written_only_when_its_key_or_the_file_has_changed() {
        let (_directory, store, mut workspace) = workspace();
        let path = workspace.root().join("tree/a.o");
        let mut fill = |text: &str| {
            workspace.sync_around(&store, &[], &["tree/a.o"].into()).unwrap();
            let mut is_written = false;
            let contents = || {
                is_written = true;
                io::Result::Ok(text.into())
            };
            workspace.fill("tree/a.o", Digest::of_value(&text), contents).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
            is_written
        };
        assert_eq!([fill("a long one"), fill("a long one"), fill("short")], [true, false, true]);
        fs::write(&path, "other").unwrap();
        assert!(fill("short"));
    }

    #[test]
    fn whatever_a_run_did_is_undone() {
        let (_directory, store, mut workspace) = workspace();
        let script = store.put(format!("cd {ROOT}/tree").as_bytes()).unwrap();
        let tree = Tree::from([
            ("tree".into(), Entry::Directory),
            ("tree/a".into(), Entry::Directory),
            ("tree/a/data".into(), Entry::File(store.put(b"1234").unwrap())),
            ("tree/link".into(), Entry::Symlink(format!("{ROOT}/tree/a"))),
            ("tree/run".into(), Entry::Executable(script)),
        ]);
        workspace.sync(&store, &[&tree]).unwrap();
        let top = workspace.root().tree();
        assert_eq!(fs::read_to_string(top.join("run")).unwrap(), format!("cd {}", top.display()));

        fs::write(top.join("link/data"), "4321").unwrap();
        fs::remove_file(top.join("run")).unwrap();
        fs::create_dir_all(top.join("run/deep")).unwrap();
        fs::write(top.join("litter"), "").unwrap();
        assert_ne!(workspace.scan(&store, "tree").unwrap(), tree);

        workspace.sync(&store, &[&tree]).unwrap();
        assert_eq!(fs::read(top.join("a/data")).unwrap(), b"1234");
        assert_eq!(workspace.scan(&store, "tree").unwrap(), tree);
    }

    #[test]
    fn a_tree_cannot_write_outside_its_sandbox() {
        let (directory, store, mut workspace) = workspace();
        let file = Entry::File(store.put(b"x").unwrap());
        let outside = directory.path().to_str().unwrap();
        let link = Entry::Symlink(outside.into());
        for tree in [
            Tree::from([("../escaped".into(), file.clone())]),
            Tree::from([(format!("{outside}/escaped"), file.clone())]),
            Tree::from([("a/../../escaped".into(), file.clone())]),
            Tree::from([("a".into(), link.clone()), ("a/escaped".into(), file.clone())]),
            Tree::from([("a".into(), link.clone()), ("a//escaped".into(), file.clone())]),
            Tree::from([("a".into(), link.clone()), ("./a/escaped".into(), file.clone())]),
            Tree::from([("a".into(), link.clone()), ("a/escaped/b".into(), Entry::Directory)]),
            Tree::from([("a".into(), link.clone()), ("a/escaped".into(), link.clone())]),
        ] {
            assert!(workspace.sync(&store, &[&tree]).is_err());
            assert!(!directory.path().join("escaped").exists());
        }
        let layers = [("a", link), ("a/escaped", file)].map(|(p, e)| Tree::from([(p.into(), e)]));
        assert!(workspace.sync(&store, &[&layers[0], &layers[1]]).is_err());
        assert!(!directory.path().join("escaped").exists());
    }

    #[test]
    fn a_symlink_that_was_left_behind_is_never_followed() {
        let (directory, store, mut workspace) = workspace();
        let outside = directory.path().join("outside");
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("file"), "private").unwrap();
        let tree = Tree::from([("tree/file".into(), Entry::File(store.put(b"x").unwrap()))]);
        let (top, file) = (workspace.root().tree(), workspace.root().join("tree/file"));
        for (link, target) in [(&top, outside.clone()), (&file, outside.join("file"))] {
            workspace.sync(&store, &[&tree]).unwrap();
            fs::rename(link, workspace.root().join("aside")).unwrap();
            symlink(target, link).unwrap();
            workspace.scan(&store, "tree").unwrap();
            assert!(workspace.root().store_file(&store, &file).is_err());
            assert!(!store.contains(perfsect_model::Digest::of(b"private")));

            workspace.sync(&store, &[&tree]).unwrap();
            assert_eq!(fs::read(&file).unwrap(), b"x");
            assert_eq!(fs::read(outside.join("file")).unwrap(), b"private");
        }
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(48))]

        #[test]
        fn any_tree_can_follow_any_other(
            trees in prop::collection::vec(prop::collection::btree_map("tree(/[ab]){1,3}", 0..4usize, 1..5), 2..5),
        ) {
            let (_directory, store, mut workspace) = workspace();
            let blob = store.put(ROOT.as_bytes()).unwrap();
            let entries = [Entry::Directory, Entry::File(blob), Entry::Executable(blob), Entry::Symlink("a".into())];
            for tree in trees {
                let mut tree: Tree = tree.into_iter().map(|(path, kind)| (path, entries[kind].clone())).collect();
                let parents = |path: &String| Vec::from_iter(path.match_indices('/').map(|(end, _)| path[..end].to_owned()));
                let parents: Vec<String> = tree.keys().flat_map(parents).collect();
                let is_sound = parents.iter().all(|parent| tree.get(parent).is_none_or(|entry| *entry == Entry::Directory));
                prop_assert_eq!(workspace.sync(&store, &[&tree]).is_ok(), is_sound);
                if is_sound {
                    tree.extend(parents.into_iter().map(|parent| (parent, Entry::Directory)));
                    let unknowing = Workspace::new(workspace.root().clone());
                    prop_assert_eq!(unknowing.scan(&store, "tree").unwrap(), tree);
                }
            }
        }
    }
}
