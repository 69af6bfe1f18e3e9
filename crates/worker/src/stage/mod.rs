//! Brings a core's sandbox to a variant before each run, at a cost that does not grow with the tree
//! for as long as runs leave it alone.

mod tripwire;

use std::io;

use perfsect_model::{Digest, Tree};
use perfsect_store::{Store, Workspace};
use tripwire::Tripwire;

#[derive(Default)]
pub struct Stage {
    tripwire: Tripwire,
    investigation: String,
    /// The tree in the sandbox, and the paths of the products that lie over it.
    laid_out: Option<(Digest, Vec<String>)>,
    /// Whether this investigation's runs change the sandbox. Watching would slow their writes.
    is_littered: bool,
}

/// What a sandbox must hold.
pub struct Scene<'a> {
    pub tree: &'a Tree,
    pub digest: Digest,
    /// These are always written anew.
    pub products: &'a Tree,
    /// A file of the tree to write anew as well.
    pub fresh: Option<&'a str>,
}

impl Stage {
    /// Another investigation trusts nothing that is there.
    pub fn enter(&mut self, investigation: &str) {
        if self.investigation != investigation {
            (self.investigation, self.laid_out, self.is_littered) =
                (investigation.into(), None, false);
        }
    }

    /// For when we change the sandbox ourselves, which says nothing about the runs.
    pub fn forget(&mut self) {
        self.laid_out = None;
    }

    pub fn set(&mut self, sandbox: &mut Workspace, store: &Store, scene: Scene) -> io::Result<()> {
        let Scene { tree, digest, products, fresh } = scene;
        let fresh = fresh.filter(|path| !products.contains_key(*path));
        let fresh = products.iter().chain(fresh.and_then(|path| tree.get_key_value(path)));
        let mut fresh = fresh.filter(|(_, entry)| entry.digest().is_some()).peekable();
        if let Some(laid_out) = self.laid_out.take()
            && laid_out.0 == digest
            && laid_out.1.iter().eq(products.keys())
        {
            if self.tripwire.is_undisturbed() {
                if fresh.peek().is_some() {
                    fresh.try_for_each(|(path, entry)| sandbox.replace(store, path, entry))?;
                    self.tripwire.forgive();
                }
                self.laid_out = Some(laid_out);
                return Ok(());
            }
            self.is_littered = true;
        }
        if self.is_littered {
            self.tripwire.stop();
        }
        fresh.for_each(|(path, _)| sandbox.refresh(path));
        sandbox.sync(store, &[tree, products])?;
        if !self.is_littered {
            self.tripwire.start(sandbox.root().path());
            self.laid_out = Some((digest, products.keys().cloned().collect()));
        }
        Ok(())
    }
}
