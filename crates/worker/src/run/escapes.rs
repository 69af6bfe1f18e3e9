//! Refuses a benchmark that reaches the user's own tree, or compiles the program for itself. Timed
//! runs have no tracer to stop either, and both sides would then measure the same program.

use std::fs;

use anyhow::Result;
use perfsect_model::{
    Entry, Tree, shown,
    task::{Failure, Fault},
};
use perfsect_store::{Root, Store};
use perfsect_toolchain::{Aliases, observe::run::Observed};

/// `tree` is what the sandbox held when the run began.
pub fn check(root: &Root, store: &Store, tree: &Tree, observed: &Observed) -> Result<()> {
    let refuse = |fault, what| Err(Failure::broken(fault, what, String::new()).into());
    if let Some(path) = &observed.refused {
        let what = format!("the benchmark tried to write {}, in your own tree", path.display());
        return refuse(Fault::WrongFile, what);
    }
    let aliases = Aliases::of_tree(tree, store)?;
    let blob_at = |place: &str| tree.get(place).and_then(Entry::digest);
    for path in observed.accesses.read.iter().chain(&observed.accesses.executed) {
        if let Ok(real) = path.canonicalize()
            && root.relative(&real).is_none()
            && let Some(place) = aliases.place_of(&real)
            && let Some((place, blob)) = place.to_str().and_then(|p| Some((p, blob_at(p)?)))
            && fs::read(&real).ok() != Some(store.get(blob)?)
        {
            let (theirs, ours) = (path.display(), shown(place));
            let what = format!("the benchmark uses {theirs}, not the {ours} that the build made");
            return refuse(Fault::WrongFile, what);
        }
    }
    // Two commands that are compared have no build, and may well be builds themselves.
    let has_build = !aliases.is_empty();
    for place in observed.compiled.iter().filter_map(|path| root.relative(path)) {
        if let Some(blob) = blob_at(place).filter(|_| has_build)
            && perfsect_objects::kind(&store.get(blob)?).is_some()
        {
            let what =
                format!("the benchmark builds {} again, with the host's compiler", shown(place));
            return refuse(Fault::BuildsInRun, what);
        }
    }
    Ok(())
}
