//! The built and fetched compilers that this worker has unpacked. They lie outside the sandboxes, since copying
//! one for each compile would cost more than the compile. They are the worker's own, so that one
//! task cannot change them for the next.

use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use perfsect_model::{COMPILERS, Digest, history::INSTALLED};
use perfsect_store::{Root, User, Workspace, padded_directory};

use super::Context;

/// The two ends of a history, and the two commits that are being compared.
const MAX_KEPT: usize = 4;

pub struct Compilers {
    parent: String,
    owner: User,
    /// The most recently used last.
    unpacked: Mutex<Vec<Arc<Unpacked>>>,
}

pub struct Unpacked {
    tree: Digest,
    root: Root,
}

impl Compilers {
    pub fn new(scratch: &Path) -> Result<Self> {
        let parent = padded_directory(scratch, "c", COMPILERS)?;
        Ok(Self { parent, owner: User::acting(), unpacked: Mutex::default() })
    }

    pub fn directory(&self) -> &str {
        &self.parent
    }

    /// A job with this worker's paths for the compilers that it names. They stay while held.
    pub fn localise(&self, context: &Context, job: &[u8]) -> Result<(Vec<u8>, Vec<Arc<Unpacked>>)> {
        let mut job = String::from_utf8(job.to_vec())?;
        let named = job.split(INSTALLED).skip(1).filter_map(|rest| rest.get(..64)?.parse().ok());
        let mut held = Vec::new();
        for tree in named.collect::<BTreeSet<Digest>>() {
            let compiler = self.unpack(context, tree)?;
            job =
                job.replace(&format!("{INSTALLED}{tree}"), &compiler.root.tree().to_string_lossy());
            held.push(compiler);
        }
        Ok((job.into_bytes(), held))
    }

    /// A reply without this worker's paths for the compilers that its job named.
    pub fn delocalise(reply: Vec<u8>, held: &[Arc<Unpacked>]) -> Vec<u8> {
        let restore = |reply: String, Unpacked { tree, root }: &Unpacked| {
            reply.replace(&*root.tree().to_string_lossy(), &format!("{INSTALLED}{tree}"))
        };
        let reply = String::from_utf8(reply).expect("JSON is UTF-8");
        held.iter().map(|compiler| &**compiler).fold(reply, restore).into_bytes()
    }

    fn unpack(&self, context: &Context, tree: Digest) -> Result<Arc<Unpacked>> {
        let _owner = self.owner.act()?;
        let mut unpacked = self.unpacked.lock().expect("no panic under this lock");
        let compiler = match unpacked.iter().position(|known| known.tree == tree) {
            Some(place) => unpacked.remove(place),
            None => {
                let compiler = Unpacked {
                    tree,
                    root: Root::create(self.parent.as_ref(), &format!("{tree:?}"))?,
                };
                let files = context.get_tree(tree)?;
                Workspace::new(compiler.root.clone()).sync(&context.worker.store, &[&files])?;
                Arc::new(compiler)
            }
        };
        unpacked.push(compiler.clone());
        while unpacked.len() > MAX_KEPT
            && let Some(unused) = unpacked.iter().position(|known| Arc::strong_count(known) == 1)
        {
            unpacked.remove(unused);
        }
        Ok(compiler)
    }
}

impl Drop for Unpacked {
    fn drop(&mut self) {
        // What cannot go now goes with the worker's scratch directory.
        let _ = fs::remove_dir_all(self.root.path());
    }
}
