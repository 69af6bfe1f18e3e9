//! Tasks that work on one commit of a repository.

mod compilers;
mod describe;
mod leftovers;
mod make;
mod workshop;

use std::{collections::BTreeMap, time::SystemTime};

use anyhow::Result;
pub use compilers::Compilers;
pub use describe::describe;
pub use make::make_compiler;
use perfsect_model::{
    Entry, TREE, Tree,
    spec::Source,
    task::{CheckOut, Failure, Fault},
};
use workshop::SOURCE;
pub use workshop::Workshops;

use crate::context::Context;

pub fn check_out(context: &mut Context, task: &CheckOut) -> Result<Source> {
    let top = format!("{SOURCE}/{}", task.directory);
    let top = top.trim_end_matches('/');
    let files = context.worker.workshops.with(None, |workshop| {
        workshop.check_out(context, &task.repository, &task.commit)?;
        if !workshop.root().join(top).is_dir() {
            let what = format!("there is no directory {}", task.directory);
            return Err(Failure::broken(Fault::Build, what, String::new()).into());
        }
        workshop.scan(context, top)
    })?;
    let moved = |(path, entry): (String, Entry)| (format!("{TREE}{}", &path[top.len()..]), entry);
    let mut tree: Tree = files.into_iter().map(moved).collect();
    tree.remove(&format!("{TREE}/.git"));
    for (path, entry) in context.get_value::<Tree>(task.untracked)? {
        tree.entry(path).or_insert(entry);
    }
    // As in a fresh clone, no file is older than another.
    let modified: BTreeMap<&String, SystemTime> =
        tree.keys().map(|path| (path, SystemTime::UNIX_EPOCH)).collect();
    let modified = context.worker.store.put_value(&modified)?;
    context.produced.insert(modified);
    Ok(Source { tree: context.publish(&tree)?, modified })
}
