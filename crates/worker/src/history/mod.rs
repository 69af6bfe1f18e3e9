//! Tasks that work on one state of a history: a commit, or a release.

mod describe;
mod fetch;
mod leftovers;
mod make;
mod workshop;

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use anyhow::Result;
pub use describe::describe;
pub use fetch::{fetch_compiler, list_builds};
pub use make::make_compiler;
use perfsect_model::{
    Entry, TREE, Tree,
    spec::Source,
    task::{CheckOut, Failure, Fault},
};
use workshop::SOURCE;
pub use workshop::Workshops;

use crate::{build::UNTRACKED, context::Context};

/// When a commit's files are dated, from the start of 1970.
const CHECKED_OUT: Duration = Duration::from_secs(24 * 3600);

pub fn check_out(context: &mut Context, workshops: &Workshops, task: &CheckOut) -> Result<Source> {
    let top = format!("{SOURCE}/{}", task.directory);
    let top = top.trim_end_matches('/');
    let files = workshops.with(None, |workshop| {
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
    let mut untracked: Tree = context.get_value(task.untracked)?;
    untracked.retain(|path, _| !tree.contains_key(path));
    // As in a fresh clone, no tracked file is older than another. An untracked one may have been
    // generated from today's files, so it is older than all of them.
    let dated = |time| move |path: &String| (path.clone(), time);
    let (old, new) = (SystemTime::UNIX_EPOCH, SystemTime::UNIX_EPOCH + CHECKED_OUT);
    let modified: BTreeMap<String, SystemTime> =
        tree.keys().map(dated(new)).chain(untracked.keys().map(dated(old))).collect();
    let list = context.worker.store.put_value(&Vec::from_iter(untracked.keys()))?;
    tree.extend(untracked.into_iter().chain([(UNTRACKED.to_owned(), Entry::File(list))]));
    let modified = context.worker.store.put_value(&modified)?;
    context.produced.insert(modified);
    Ok(Source { tree: context.publish(&tree)?, modified })
}
