//! Judges what a build did, or tried to do, outside its copy of the tree.

use std::{fs, path::Path};

use anyhow::Result;
use perfsect_model::{
    shown,
    task::{Failure, Fault},
};
use perfsect_store::Root;
use perfsect_toolchain::{Aliases, capture::BuildAccesses, products};
use walkdir::WalkDir;

/// The build tried to write through this symlink of its tree.
#[derive(Debug, thiserror::Error)]
#[error("the build writes through the symlink {}, outside its tree", shown(.0))]
pub struct WritesThrough(pub String);

/// `ended` is how the build itself ended. A better reason takes the place of its failure.
pub fn check(
    root: &Root,
    aliases: &Aliases,
    observed: &BuildAccesses,
    ended: Result<()>,
) -> Result<()> {
    // Python tries to cache each module beside its source, and does as well without.
    let is_cache = |path: &Path| path.iter().any(|part| part == "__pycache__");
    let refused = Vec::from_iter(observed.refused.iter().filter(|write| !is_cache(&write.path)));
    // A build that ignores the failure would go on with the old file.
    let matters = |path: &Path| {
        ended.is_err() || observed.read.contains(path) || products::is_machine_code(path)
    };
    let made = observed.created.iter().flat_map(WalkDir::new).flatten();
    let code = made.map(walkdir::DirEntry::into_path).find(|path| products::is_machine_code(path));
    // The other side would write the same file, and a replay would read whichever came last.
    let code = code.or_else(|| observed.compiled_from.iter().find(|path| path.is_file()).cloned());
    // The other side has been refused for that very file, and has removed it.
    let code = code.or_else(|| observed.compiled_to.iter().find(|path| !path.exists()).cloned());
    let error = if let Some(link) = refused.iter().find_map(|write| write.through.clone()) {
        WritesThrough(link).into()
    } else if let Some(write) = refused.iter().find(|write| matters(&write.path)) {
        let what = format!("the build tried to write {}, outside its tree", write.path.display());
        let log = match ended.map_err(anyhow::Error::downcast) {
            Err(Ok(Failure::Broken(breakage))) => breakage.log,
            _ => String::new(),
        };
        Failure::broken(Fault::BuiltOutsideTree, what, log).into()
    } else if let Some(path) = code {
        built_outside(root, &path).into()
    } else if let Some(path) = observed.read.intersection(&aliases.varying).next() {
        let what = format!(
            "the build read {}, which differs between the commits but lies outside its tree",
            path.display()
        );
        Failure::broken(Fault::BuiltOutsideTree, what, String::new()).into()
    } else {
        return ended;
    };
    for path in &observed.created {
        // Much of it is gone already, as temporary files are.
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
    Err(error)
}

pub fn built_outside(root: &Root, path: &Path) -> Failure {
    let what = match root.relative(path) {
        Some(beside) => format!("the build wrote ../{beside}, outside its tree"),
        None => format!("the build wrote {}, outside its tree", path.display()),
    };
    Failure::broken(Fault::BuiltOutsideTree, what, String::new())
}
