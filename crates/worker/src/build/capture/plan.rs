//! The copy of the user's tree that a build starts from.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use perfsect_families::{classify, language::FileKind};
use perfsect_model::{
    Digest, Entry, Tree, shown,
    spec::Source,
    task::{Failure, Fault},
};
use perfsect_toolchain::{Aliases, products};
use walkdir::WalkDir;

use crate::context::{Context, skeleton};

/// Lies beside the tree of a commit, and lists the files in it that the commit does not have.
pub const UNTRACKED: &str = "untracked.json";

/// Before any source, even one from a store that dates all its files to the first second.
const STALE: Duration = Duration::from_secs(1000);

/// The files and the bytes of a directory outside the tree that is still worth copying in.
const LARGEST_COPIED: (usize, u64) = (100_000, 10 << 30);

#[derive(Clone)]
pub struct BuildTree {
    pub tree: Tree,
    pub modified: BTreeMap<String, SystemTime>,
    pub aliases: Aliases,
    /// Files of the host that the build is not to find.
    pub hidden: BTreeSet<PathBuf>,
    /// Those that have been copied into the tree.
    pub copied: BTreeSet<PathBuf>,
}

impl BuildTree {
    pub fn new(context: &Context, source: Source) -> Result<Self> {
        let tree = context.get_tree(source.tree)?;
        Ok(Self {
            modified: context.get_value(source.modified)?,
            aliases: Aliases::of_tree(&tree, &context.worker.store)?,
            tree,
            hidden: BTreeSet::new(),
            copied: BTreeSet::new(),
        })
    }

    /// Makefiles and scripts stay as they are, since the tracer leads their paths to the copy. The
    /// program that is made from the sources will run without it.
    pub fn relocate_sources(&mut self, context: &Context) -> Result<()> {
        // A path in one of these may be compiled into the program.
        let is_source = |path: &str| {
            use FileKind::{Included, MaybeIncluded, Source};
            matches!(classify(path), Some((_, Source | Included | MaybeIncluded)))
        };
        self.tree = self.aliases.relocate_files(&self.tree, &context.worker.store, is_source)?;
        Ok(())
    }

    pub fn untracked(&self, context: &Context) -> Result<BTreeSet<String>> {
        let list = self.tree.get(UNTRACKED).and_then(Entry::digest);
        list.map_or(Ok(BTreeSet::new()), |blob| context.get_value(blob))
    }

    /// The products of earlier builds are dated before all sources, so that make sees them as stale.
    pub fn lay_out(&self, context: &mut Context) -> Result<()> {
        let workspace = &mut context.core.building;
        workspace.sync(&context.worker.store, &[&skeleton(), &self.tree])?;
        let (now, stale) = (SystemTime::now(), SystemTime::UNIX_EPOCH + STALE);
        for (path, time) in &self.modified {
            if self.tree.get(path).and_then(Entry::digest).is_some() {
                let is_product = products::is_product(&workspace.root().join(path));
                let time = if is_product { stale } else { (*time).clamp(stale + STALE, now) };
                workspace.set_modified(path, time)?;
            }
        }
        let root = workspace.root();
        for path in self.tree.keys() {
            let name = path.rsplit('/').next().unwrap_or(path);
            if let Some(here) = self.aliases.profile_name(name, root) {
                let link = root.join(path).with_file_name(here);
                std::os::unix::fs::symlink(name, link).map_err(|error| {
                    let what = format!(
                        "the profile {} cannot be given its name here ({error})",
                        shown(path)
                    );
                    Failure::broken(Fault::Build, what, String::new())
                })?;
            }
        }
        Ok(())
    }

    /// Puts a copy of what a symlink leads to in its place, for a build that writes there.
    pub fn copy_in(&mut self, context: &Context, link: &str) -> Result<()> {
        let (root, store) = (context.core.building.root(), &context.worker.store);
        let refuse = |why: &str| {
            let what = format!("the build writes through the symlink {}, which {why}", shown(link));
            Failure::broken(Fault::BuiltOutsideTree, what, String::new()).into()
        };
        if !matches!(self.tree.remove(link), Some(Entry::Symlink(_))) {
            return Err(refuse("it has made itself, and which leads out of its tree"));
        }
        // One that leads nowhere yet gives way to what the build makes.
        let Ok(top) = root.join(link).canonicalize() else { return Ok(()) };
        if self.aliases.holds_tree(&top) || root.path().starts_with(&top) {
            return Err(refuse("leads to a directory above its tree"));
        }
        let (mut files, mut bytes) = (Vec::new(), 0);
        for found in WalkDir::new(&top) {
            let found = found?;
            bytes += found.metadata()?.len();
            files.push(found);
            if files.len() > LARGEST_COPIED.0 || bytes > LARGEST_COPIED.1 {
                return Err(refuse(&format!("leads to {}, too much to copy", top.display())));
            }
        }
        for found in files {
            let Some(rest) = found.path().strip_prefix(&top)?.to_str() else { continue };
            let place = format!("{link}/{rest}").trim_end_matches('/').to_owned();
            self.modified.insert(place.clone(), found.metadata()?.modified()?);
            self.tree.extend(root.store_entry(store, found.path())?.map(|entry| (place, entry)));
            self.copied.insert(found.into_path());
        }
        self.aliases.add(&top, link, None);
        Ok(self.aliases.put_into(&mut self.tree, store)?)
    }

    /// What a later build of a variant starts from.
    pub fn publish(&self, context: &mut Context) -> Result<Source> {
        let modified = context.worker.store.put_value(&self.modified)?;
        context.produced.insert(modified);
        Ok(Source { tree: context.publish(&self.tree)?, modified })
    }

    /// The tree that a build has left, for a benchmark that runs without the tracer.
    pub fn publish_for_runs(&self, context: &mut Context, after: &Tree) -> Result<Digest> {
        let mut tree = self.aliases.relocate_files(after, &context.worker.store, |_| true)?;
        self.aliases.put_into(&mut tree, &context.worker.store)?;
        context.publish(&tree)
    }
}
