//! Lets a whole build run again with given objects, which the shims hand out instead of compiling.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use perfsect_model::{
    Digest, Entry,
    task::{Layout, Served},
};
use perfsect_store::{Root, Store};

use super::{BLOBS, SERVED};
use crate::Recipe;

/// Tells the shims which object to hand out for each compile.
pub fn serve(root: &Root, store: &Store, objects: &[Served]) -> io::Result<()> {
    let theirs = Store::open(&root.join(BLOBS))?;
    for served in objects {
        let recipe: Recipe = store.get_value(served.recipe)?;
        let byproducts = recipe.byproducts.values().filter_map(Entry::digest);
        for blob in byproducts.chain([served.recipe, served.object]) {
            theirs.copy_from(store, blob)?;
        }
        let source = recipe.step_source.as_ref().unwrap_or(&served.name);
        for path in served_paths(root, source, &served.output, &recipe.arguments) {
            fs::write(path, serde_json::to_vec(served)?)?;
        }
    }
    Ok(())
}

/// From the closest match down. A build may write one object twice with other options, as for
/// profile-guided optimisation, or give its objects other names each time.
fn served_paths(root: &Root, source: &str, output: &str, arguments: &[String]) -> [PathBuf; 3] {
    [(source, output, arguments), (source, output, &[]), (source, "", &[])]
        .map(|key| root.join(SERVED).join(Digest::of_value(&key).to_string()))
}

/// Writes the object and the byproducts of a compile, and says whether they were given.
pub(super) fn hand_out(
    root: &Root,
    store: &Store,
    (source, output): (&str, &Path),
    arguments: &[String],
    layout: Layout,
) -> Result<bool> {
    let arguments = Vec::from_iter(arguments.iter().map(|word| root.to_stored(word)));
    let relative = root.relative(output).unwrap_or_default();
    let places = served_paths(root, source, relative, &arguments);
    let Some(json) = places.iter().find_map(|path| fs::read(path).ok()) else {
        return Ok(false);
    };
    let served: Served = serde_json::from_slice(&json)?;
    let object = crate::lay_out(store.get(served.object)?, source, layout)?;
    root.copy_to_local(&object[..], &mut File::create(output)?)?;
    for (path, entry) in store.get_value::<Recipe>(served.recipe)?.byproducts {
        match (entry.digest(), File::create(root.join(path))) {
            (Some(blob), Ok(mut file)) => root.copy_to_local(store.reader(blob)?, &mut file)?,
            (_, Err(error)) if error.kind() != io::ErrorKind::NotFound => Err(error)?,
            _ => {}
        }
    }
    Ok(true)
}
