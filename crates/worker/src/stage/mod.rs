//! Brings a core's sandbox to a variant before each run, at a cost that does not grow with the tree
//! for as long as runs leave it alone.

mod watcher;

use std::io;

use perfsect_model::{Digest, Tree};
use perfsect_store::{Store, Workspace};
use watcher::ChangeWatcher;

#[derive(Default)]
pub struct RunSandbox {
    watcher: ChangeWatcher,
    investigation: String,
    /// The tree in the sandbox, and the paths of the products that lie over it.
    laid_out: Option<(Digest, Vec<String>)>,
    /// Whether this investigation's runs change the sandbox. Watching would slow their writes.
    is_changed_by_runs: bool,
}

/// What a sandbox must hold.
pub struct SandboxContents<'a> {
    pub tree: &'a Tree,
    pub digest: Digest,
    /// These are always written anew.
    pub products: &'a Tree,
    /// A file of the tree to write anew as well.
    pub fresh: Option<&'a str>,
}

impl RunSandbox {
    /// A new investigation assumes nothing about what the sandbox holds.
    pub fn enter(&mut self, investigation: &str) {
        if self.investigation != investigation {
            (self.investigation, self.laid_out, self.is_changed_by_runs) =
                (investigation.into(), None, false);
        }
    }

    /// To be called when the worker itself changes the sandbox, so that the runs are not blamed for
    /// it.
    pub fn forget(&mut self) {
        self.laid_out = None;
    }

    pub fn set(
        &mut self,
        sandbox: &mut Workspace,
        store: &Store,
        scene: SandboxContents,
    ) -> io::Result<()> {
        let SandboxContents { tree, digest, products, fresh } = scene;
        let fresh = fresh.filter(|path| !products.contains_key(*path));
        let fresh = products.iter().chain(fresh.and_then(|path| tree.get_key_value(path)));
        let mut fresh = fresh.filter(|(_, entry)| entry.digest().is_some()).peekable();
        if let Some(laid_out) = self.laid_out.take()
            && laid_out.0 == digest
            && laid_out.1.iter().eq(products.keys())
        {
            if self.watcher.is_undisturbed() {
                if fresh.peek().is_some() {
                    fresh.try_for_each(|(path, entry)| sandbox.replace(store, path, entry))?;
                    self.watcher.clear();
                }
                self.laid_out = Some(laid_out);
                return Ok(());
            }
            self.is_changed_by_runs = true;
        }
        if self.is_changed_by_runs {
            self.watcher.stop();
        }
        fresh.for_each(|(path, _)| sandbox.refresh(path));
        sandbox.sync(store, &[tree, products])?;
        if !self.is_changed_by_runs {
            self.watcher.start(sandbox.root().path());
            self.laid_out = Some((digest, products.keys().cloned().collect()));
        }
        Ok(())
    }
}
