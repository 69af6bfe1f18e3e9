//! Relocation: a sandbox's real path becomes [`ROOT`] on the way into the store, and the reverse
//! on the way out.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
};

use memchr::memmem;
use perfsect_model::{COMPILERS, Digest, Entry, ROOT, TREE};
use serde::{Deserialize, Serialize};

use crate::Store;

const CHUNK: u64 = 1 << 20;

/// The absolute path of a sandbox, exactly as long as [`ROOT`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    path: String,
    /// Where its worker unpacks compilers. Commands and programs refer to their libraries there.
    compilers: Option<String>,
}

/// Makes a directory in `parent` whose name starts with `name`, and whose path is as long as `stored`.
pub fn padded_directory(parent: &Path, name: &str, stored: &str) -> io::Result<String> {
    let start = parent.canonicalize()?.join(name);
    // Make and libtool mishandle anything else in the path of a build.
    let plain = |c: char| c.is_ascii_alphanumeric() || "/._-+".contains(c);
    let Some(start) = start.to_str().filter(|s| s.len() <= stored.len() && s.chars().all(plain))
    else {
        return Err(io::Error::other(format!(
            "cannot build in {}: its path is too long or has special characters; set TMPDIR to \
             a short, plain path such as /tmp",
            parent.display()
        )));
    };
    let path = format!("{start:_<width$}", width = stored.len());
    fs::create_dir(&path)?;
    Ok(path)
}

impl Root {
    /// Makes a directory in `parent` whose name starts with `name`.
    pub fn create(parent: &Path, name: &str) -> io::Result<Self> {
        Ok(Self { path: padded_directory(parent, name, ROOT)?, compilers: None })
    }

    /// `directory` is as long as [`COMPILERS`].
    pub fn with_compilers(self, directory: &str) -> Self {
        Self { compilers: Some(directory.to_owned()), ..self }
    }

    /// Each of its paths, with what stands for that in stored text.
    fn relocations(&self) -> impl Iterator<Item = [&str; 2]> {
        [[&*self.path, ROOT]]
            .into_iter()
            .chain(self.compilers.as_deref().map(|own| [own, COMPILERS]))
    }

    /// The sandbox that a path lies in.
    pub fn around(path: &str) -> Option<Self> {
        Some(Self { path: path.get(..ROOT.len())?.to_owned(), compilers: None })
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    pub fn join(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.path().join(relative)
    }

    /// Where the user's tree lies.
    pub fn tree(&self) -> PathBuf {
        self.join(TREE)
    }

    /// The path from this root, if it lies inside.
    pub fn relative<'p>(&self, path: &'p Path) -> Option<&'p str> {
        path.strip_prefix(self.path()).ok()?.to_str()
    }

    /// Text as it is stored.
    pub fn to_stored(&self, text: &str) -> String {
        self.relocations().fold(text.into(), |text, [local, stored]| text.replace(local, stored))
    }

    /// Stored text as it applies here.
    pub fn to_local(&self, text: &str) -> String {
        self.relocations().fold(text.into(), |text, [local, stored]| text.replace(stored, local))
    }

    /// Puts this sandbox's path in place of any other's. Intermediate code is compressed, so the paths in it
    /// stay those of the sandbox that compiled it, and come out again in what a link makes of it.
    pub fn claim(&self, bytes: &mut [u8]) {
        let end = format!("_/{TREE}");
        for found in Vec::from_iter(memmem::find_iter(bytes, &end)) {
            let Some(start) = (found + 1).checked_sub(ROOT.len()) else { continue };
            let path = &mut bytes[start..=found];
            if path[0] == b'/' && path.is_ascii() && memmem::find(path, b"/perfsect-").is_some() {
                path.copy_from_slice(self.path.as_bytes());
            }
        }
    }

    /// A path from debug information, as it is in this sandbox. GCC's link names the sources of a compile
    /// in another sandbox by the way from its own.
    pub fn source(&self, path: &str) -> PathBuf {
        let in_tree = path.rsplit_once(&format!("_/{TREE}/"));
        in_tree.map_or(path.into(), |(_, rest)| self.tree().join(rest))
    }

    /// Text for the user, whose tree is the current directory.
    pub fn to_shown(&self, text: &str) -> String {
        let mut text = text.as_bytes().to_vec();
        self.claim(&mut text);
        perfsect_model::relative(&self.to_stored(&String::from_utf8_lossy(&text)))
            .replace(ROOT, "<sandbox>")
            .replace(COMPILERS, "<compilers>")
    }

    /// Copies bytes into their stored form.
    pub fn copy_to_stored(&self, from: impl Read, to: &mut impl Write) -> io::Result<()> {
        replace(from, to, self.relocations())
    }

    /// Copies stored bytes into their form for this sandbox.
    pub fn copy_to_local(&self, from: impl Read, to: &mut impl Write) -> io::Result<()> {
        replace(from, to, self.relocations().map(|[local, stored]| [stored, local]))
    }

    /// Stores a file's contents. A path into the sandbox must not lead out of it again, because a
    /// worker may be able to read files that its tasks cannot.
    pub fn store_file(&self, store: &Store, path: &Path) -> io::Result<Digest> {
        let file = File::open(path)?;
        // The open file's own path cannot change between this check and the reading.
        let real = || fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        if path.starts_with(self.path()) && !real()?.starts_with(self.path()) {
            let shown = self.to_shown(&path.to_string_lossy());
            return Err(io::Error::other(format!("{shown} is a link out of its sandbox")));
        }
        if file.metadata()?.len() <= 16 * CHUNK {
            // Most files are known already, and hashing alone is much cheaper than writing.
            let mut bytes = Vec::new();
            self.copy_to_stored(file, &mut bytes)?;
            return store.put(&bytes);
        }
        let mut writer = store.writer()?;
        self.copy_to_stored(file, &mut writer)?;
        writer.finish()
    }

    /// Stores whatever is at a path. Sockets, pipes and devices give None.
    pub fn store_entry(&self, store: &Store, path: &Path) -> io::Result<Option<Entry>> {
        let metadata = path.symlink_metadata()?;
        Ok(if metadata.is_dir() {
            Some(Entry::Directory)
        } else if metadata.is_symlink() {
            Some(Entry::Symlink(self.to_stored(&path.read_link()?.to_string_lossy())))
        } else if !metadata.is_file() {
            None
        } else if metadata.permissions().mode() & 0o100 != 0 {
            Some(Entry::Executable(self.store_file(store, path)?))
        } else {
            Some(Entry::File(self.store_file(store, path)?))
        })
    }
}

/// Copies a stream, replacing each old text with a new one of the same length.
fn replace<'a>(
    mut from: impl Read,
    to: &mut impl Write,
    pairs: impl Iterator<Item = [&'a str; 2]>,
) -> io::Result<()> {
    let pairs = Vec::from_iter(pairs.map(|[old, new]| (memmem::Finder::new(old), new)));
    let mut window = Vec::with_capacity(1 << 16);
    loop {
        let read = from.by_ref().take(CHUNK).read_to_end(&mut window)?;
        for (finder, new) in &pairs {
            let mut searched = 0;
            while let Some(found) = finder.find(&window[searched..]) {
                let start = searched + found;
                searched = start + new.len();
                window[start..searched].copy_from_slice(new.as_bytes());
            }
        }
        if (read as u64) < CHUNK {
            return to.write_all(&window);
        }
        // The tail may be the start of a match that the next chunk completes.
        let settled = window.len() - ROOT.len();
        to.write_all(&window[..settled])?;
        window.drain(..settled);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_relocated_wherever_it_meets_the_end_of_a_chunk() {
        let parent = tempfile::tempdir().unwrap();
        let root = Root::create(parent.path(), "a").unwrap();
        for overlap in [0, 1, ROOT.len() / 2, ROOT.len() - 1, ROOT.len(), ROOT.len() + 1] {
            let filler = "\0".repeat(CHUNK as usize - overlap);
            let mut local = Vec::new();
            let stored = format!("{filler}{ROOT}/lib:{ROOT}");
            root.copy_to_local(stored.as_bytes(), &mut local).unwrap();
            assert!(local == format!("{filler}{0}/lib:{0}", root.path).as_bytes(), "at {overlap}");
        }
    }

    #[test]
    fn a_parent_that_builds_would_trip_over_is_refused() {
        let parent = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
        assert!(Root::create(parent.path(), "a").unwrap_err().to_string().contains("TMPDIR"));
    }
}
