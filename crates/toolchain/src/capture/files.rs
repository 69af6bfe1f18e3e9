//! Sorts the paths that a step touched into the sandbox's files, which travel with its recipe, and
//! the host's, which make up the toolchain's fingerprint.

use std::{
    collections::BTreeSet,
    env, fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use perfsect_model::{Entry, Tree, shown};
use perfsect_objects::LinkerFileKind;
use perfsect_store::{Root, Store};

use crate::{Slot, observe::MAX_SYMLINKS, trace::Accesses};

pub struct StepFiles<'a> {
    root: &'a Root,
    store: &'a Store,
    pub inside: Tree,
    pub outside: BTreeSet<PathBuf>,
}

impl<'a> StepFiles<'a> {
    pub fn new(root: &'a Root, store: &'a Store) -> Self {
        Self { root, store, inside: Tree::new(), outside: BTreeSet::new() }
    }

    pub fn add_inputs(&mut self, accesses: &Accesses, search_path: &str) -> io::Result<()> {
        for path in accesses.read.difference(&accesses.written) {
            self.add(path)?;
        }
        for program in &accesses.executed {
            self.add(program)?;
            // A program of the same name that turns up earlier on PATH is another toolchain.
            let name = program.file_name().unwrap_or_default();
            let places: Vec<_> = env::split_paths(search_path).map(|dir| dir.join(name)).collect();
            let found = places.iter().position(|place| place == program).unwrap_or(0);
            self.outside.extend(places.into_iter().take(found).filter(|place| place.is_absolute()));
        }
        // A replay must be able to write where this step wrote.
        let written = accesses.written.iter().filter(|path| self.root.relative(path).is_some());
        written.filter_map(|path| path.parent()).try_for_each(|directory| self.add(directory))
    }

    /// Adds a path with each directory and symlink on the way to it, as the kernel walks it.
    pub fn add(&mut self, path: &Path) -> io::Result<()> {
        let reversed = |path: &Path| path.iter().rev().map(PathBuf::from).collect::<Vec<_>>();
        let (mut at, mut rest, mut symlinks) = (PathBuf::new(), reversed(path), 0);
        while let Some(part) = rest.pop() {
            match part.to_str() {
                Some("..") => _ = at.pop(),
                Some(".") => {}
                _ => at.push(part),
            }
            if self.root.path().starts_with(&at) {
                continue;
            }
            let Some(relative) = self.root.relative(&at) else {
                at.extend(rest.iter().rev());
                self.outside.insert(at);
                break;
            };
            if !self.inside.contains_key(relative) {
                if at.symlink_metadata().is_err() {
                    break;
                }
                let Some(entry) = self.root.store_entry(self.store, &at)? else { break };
                self.inside.insert(relative.to_owned(), entry);
            }
            if matches!(self.inside[relative], Entry::Symlink(_)) && symlinks < MAX_SYMLINKS {
                symlinks += 1;
                rest.extend(reversed(&at.read_link()?));
                at.pop();
            }
        }
        Ok(())
    }

    /// Takes the objects and libraries out of a link's inputs, and archives apart into members.
    pub fn take_slots(&mut self) -> Result<Vec<Slot>> {
        let mut slots = Vec::new();
        for (path, entry) in std::mem::take(&mut self.inside) {
            let bytes = entry.digest().map(|blob| self.store.get(blob)).transpose()?;
            match (entry.digest(), bytes.as_deref().and_then(perfsect_objects::kind)) {
                (_, Some(LinkerFileKind::Archive)) => {
                    // Stands in for the archive if it turns out to have no members.
                    self.inside.insert(path.clone(), Entry::File(self.store.put(EMPTY_ARCHIVE)?));
                    let members = perfsect_objects::archive_members(&bytes.unwrap_or_default());
                    for member in
                        members.with_context(|| format!("cannot read {}", shown(&path)))?
                    {
                        let beside =
                            self.root.join(&path).with_file_name(self.root.to_local(&member.name));
                        let blob = match &member.bytes {
                            Some(bytes) => self.store.put(bytes)?,
                            None => self.root.store_file(self.store, &fs::canonicalize(beside)?)?,
                        };
                        let name = member.name.rsplit('/').next().map(str::to_owned);
                        slots.push(Slot::new(path.clone(), name, blob));
                    }
                }
                (Some(blob), Some(_)) => {
                    slots.push(Slot::new(path.clone(), None, blob));
                    self.inside.insert(path, entry);
                }
                _ => _ = self.inside.insert(path, entry),
            }
        }
        Ok(slots)
    }
}

/// Every linker accepts this in place of any input, and takes nothing from it.
pub const EMPTY_ARCHIVE: &[u8] = b"!<arch>\n";
