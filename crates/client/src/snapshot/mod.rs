//! Copies the user's tree into blobs. The tree itself is only ever read.

mod commands;
mod origin;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, bail};
pub use origin::TreeOrigin;
use perfsect_coordinator::Credentials;
use perfsect_model::{Digest, Entry, TREE, Tree, finding::Warning, spec::Source};
use perfsect_proto::Token;
use perfsect_store::Store;
use walkdir::{DirEntry, WalkDir};

/// The largest tree that is copied. The whole LLVM repository has a third as many files, and a
/// tenth the bytes.
const LIMIT: Size = Size { files: 500_000, bytes: 20 << 30 };

/// Two commands are often compared in some large directory that they have no use for.
const LIMIT_TO_COMPARE: Size = Size { files: 5000, bytes: 500 << 20 };

/// A larger file is copied in pieces, and not searched for tokens.
const LARGEST_SEARCHED: u64 = 256 << 20;

#[derive(Clone, Copy)]
struct Size {
    files: usize,
    bytes: u64,
}

#[derive(PartialEq)]
pub enum SnapshotPurpose {
    Build,
    /// Only these untracked paths are copied. They are added to the checkout of each commit.
    BesideHistory(HashSet<PathBuf>),
    Compare,
}

/// Gathers what an investigation needs from this machine.
pub struct Uploads {
    pub store: Store,
    /// The client's own directory.
    pub state: PathBuf,
    /// The git packs that have been made, by the hash of what they list.
    pub packs: HashMap<Digest, Digest>,
    /// What is no part of the program even if it lies in its tree, such as perfsect's own state.
    excluded: Vec<PathBuf>,
    /// What the coordinator must have.
    pub blobs: Vec<Digest>,
    pub warnings: Vec<Warning>,
}

impl Uploads {
    pub(crate) fn new(store: Store, state: PathBuf) -> Self {
        let (packs, blobs, warnings) = Default::default();
        Self { store, excluded: vec![state.clone()], state, packs, blobs, warnings }
    }

    /// Keeps these files or directories out of the snapshot.
    pub fn exclude(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        self.excluded.extend(paths.into_iter().filter_map(|path| resolved(path.as_ref()).ok()));
    }

    /// `data` stays where it is, behind a symlink.
    pub fn snapshot(
        &mut self,
        origin: &TreeOrigin,
        data: &[PathBuf],
        purpose: &SnapshotPurpose,
    ) -> Result<Source> {
        let limit = if *purpose == SnapshotPurpose::Compare { LIMIT_TO_COMPARE } else { LIMIT };
        let mut tree = Tree::from([(TREE.to_owned(), Entry::Directory)]);
        let mut modified: BTreeMap<String, SystemTime> = BTreeMap::new();
        let name = |path: &Path| {
            Some(format!("{TREE}/{}", path.strip_prefix(&origin.path).ok()?.to_str()?))
        };
        let mut in_place = data.to_vec();
        let found = match self.list(origin, data, purpose, limit) {
            Some(found) => found,
            None if *purpose == SnapshotPurpose::Compare => {
                self.warnings.push(Warning::TreeUsedInPlace(origin.path.display().to_string()));
                in_place =
                    fs::read_dir(&origin.path)?.flatten().map(|entry| entry.path()).collect();
                Vec::new()
            }
            None => bail!(
                "{} has over {} files or {} GiB, too much to copy; point --dir at the program's own \
                 tree, and name large inputs with --data",
                origin.path.display(),
                LIMIT.files,
                LIMIT.bytes >> 30
            ),
        };
        let mut left_out = Vec::new();
        for found in found {
            let found = match found {
                Ok(found) => found,
                Err(error) => {
                    let path = error.path().unwrap_or(&origin.path);
                    left_out.push(format!("{} (it cannot be listed)", path.display()));
                    continue;
                }
            };
            let Some(name) = name(found.path()) else {
                left_out.push(format!("{} (its name is not UTF-8)", found.path().display()));
                continue;
            };
            match self.entry(origin, &found) {
                Ok(entry) => tree.extend(entry.map(|entry| (name.clone(), entry))),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    left_out.push(format!("{} ({error})", found.path().display()));
                }
                Err(error) => {
                    return Err(error).context(format!("cannot copy {}", found.path().display()));
                }
            }
            modified.insert(name, found.metadata()?.modified()?.max(SystemTime::UNIX_EPOCH));
        }
        if let Some(first) = left_out.first() {
            self.warnings
                .push(Warning::FilesLeftOut { count: left_out.len(), first: first.to_string() });
        }
        for path in
            in_place.iter().filter(|path| !data.iter().any(|d| d != *path && path.starts_with(d)))
        {
            tree.extend(name(path).map(|name| (name, Entry::Symlink(path.display().to_string()))));
        }
        // Only a build runs under the tracer, which leads the tree's own path to its copy.
        if *purpose == SnapshotPurpose::Compare {
            tree = origin.aliases.relocate_files(&tree, &self.store, |_| true)?;
        } else {
            origin.aliases.put_into(&mut tree, &self.store)?;
        }
        let source = Source {
            tree: self.store.put_value(&tree)?,
            modified: self.store.put_value(&modified)?,
        };
        self.blobs
            .extend(tree.values().filter_map(Entry::digest).chain([source.tree, source.modified]));
        Ok(source)
    }

    /// None past the limit, which is found out before any file is read.
    fn list(
        &self,
        origin: &TreeOrigin,
        data: &[PathBuf],
        purpose: &SnapshotPurpose,
        limit: Size,
    ) -> Option<Vec<walkdir::Result<DirEntry>>> {
        let is_wanted = |entry: &DirEntry| {
            let is_cargo_target =
                || entry.file_type().is_dir() && entry.path().join(".rustc_info.json").exists();
            ![".git", ".hg", ".svn"].iter().any(|name| entry.file_name() == *name)
                && !self.excluded.iter().chain(data).any(|path| path == entry.path())
                && match purpose {
                    SnapshotPurpose::Build => !is_cargo_target(),
                    SnapshotPurpose::BesideHistory(paths) => paths.contains(entry.path()),
                    SnapshotPurpose::Compare => true,
                }
        };
        let (mut found, mut bytes) = (Vec::new(), 0);
        for entry in WalkDir::new(&origin.path).min_depth(1).into_iter().filter_entry(is_wanted) {
            bytes += entry.iter().flat_map(DirEntry::metadata).map(|file| file.len()).sum::<u64>();
            found.push(entry);
            if found.len() > limit.files || bytes > limit.bytes {
                return None;
            }
        }
        Some(found)
    }

    /// None for a socket, a pipe or a device.
    fn entry(&self, origin: &TreeOrigin, found: &DirEntry) -> io::Result<Option<Entry>> {
        let (path, metadata) = (found.path(), found.metadata()?);
        if metadata.is_symlink() {
            return Ok(Some(Entry::Symlink(
                origin.relocate(&target(path, found.depth())?.to_string_lossy()),
            )));
        }
        if !metadata.is_file() {
            return Ok(metadata.is_dir().then_some(Entry::Directory));
        }
        let blob = if metadata.len() > LARGEST_SEARCHED {
            let mut writer = self.store.writer()?;
            io::copy(&mut File::open(path)?, &mut writer)?;
            writer.finish()?
        } else {
            let bytes = fs::read(path)?;
            if Token::is_in(&bytes) || Credentials::is_key(path) {
                let why = "it holds a farm's token or key";
                return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
            }
            self.store.put(&bytes)?
        };
        let is_executable = metadata.permissions().mode() & 0o100 != 0;
        Ok(Some(if is_executable { Entry::Executable(blob) } else { Entry::File(blob) }))
    }
}

/// A symlink's target. One that climbs out of the tree is made absolute, so that a copy has it too.
fn target(link: &Path, depth: usize) -> io::Result<PathBuf> {
    let target = link.read_link()?;
    let climbs = target.components().take_while(|part| *part == path::Component::ParentDir).count();
    let whole = link.with_file_name(&target);
    Ok(if climbs < depth { target } else { whole.canonicalize().unwrap_or(whole) })
}

/// A path with its directories resolved, so that it can be compared with those of a walk.
pub fn resolved(path: &Path) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    Ok(match (path.parent().map(Path::canonicalize), path.file_name()) {
        (Some(Ok(directory)), Some(name)) => directory.join(name),
        _ => path.canonicalize().unwrap_or(path),
    })
}
