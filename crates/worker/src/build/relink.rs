//! Replays one link from its recipe, with other objects in some of its slots.

use std::{collections::BTreeMap, fs::File, io::Write};

use anyhow::Result;
use perfsect_model::{
    Digest, Tree,
    build::Object,
    task::{Failure, Fault, Layout, Relink},
};
use perfsect_store::Root;
use perfsect_toolchain::{Recipe, lay_out};

use super::{
    replay::{keep_output, run},
    unbuildable,
};
use crate::context::{Context, skeleton};

pub fn relink(context: &mut Context, task: &Relink) -> Result<Object> {
    let recipe: Recipe = context.get_value(task.recipe)?;
    let root = stage_link(context, &recipe, (&task.swaps, task.layout), Tree::new())?;
    run(context, &recipe, recipe.link_command(&task.tools.compiler, &root)?, "the link")?;
    context.cost.links += 1;
    if let Some(path) = &recipe.library_path {
        let (file, mut stored) = (root.join(&recipe.output), Vec::new());
        root.copy_to_stored(File::open(&file)?, &mut stored)?;
        perfsect_objects::set_library_path(&mut stored, path).map_err(unbuildable)?;
        root.copy_to_local(&stored[..], &mut File::create(file)?)?;
    }
    if task.layout == Layout::AS_BUILT {
        return keep_output(context, &recipe);
    }
    // Loaders ignore a trailer. It makes the blob this one pair's own, and so safe to delete.
    let mut output = File::options().append(true).open(root.join(&recipe.output))?;
    write!(output, "{} {}", context.investigation, task.layout.0)?;
    let product = keep_output(context, &recipe)?;
    context.disposable.push(product.blob);
    Ok(product)
}

/// Lays out what a link reads, over some other files.
pub(super) fn stage_link(
    context: &mut Context,
    recipe: &Recipe,
    (swaps, layout): (&BTreeMap<usize, Digest>, Layout),
    mut inputs: Tree,
) -> Result<Root> {
    let blob_of = |index: usize| swaps.get(&index).copied().unwrap_or(recipe.slots[index].blob);
    context.fetch((0..recipe.slots.len()).map(blob_of))?;
    // The slots are written below, so the files that the build had there need not even be fetched.
    inputs.extend(context.get_value::<Tree>(recipe.inputs)?);
    recipe.slots.iter().for_each(|slot| _ = inputs.remove(&slot.path));
    context.fetch(inputs.values().filter_map(|entry| entry.digest()))?;
    let mut files: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, slot) in recipe.slots.iter().enumerate() {
        files.entry(&slot.path).or_default().push(index);
    }
    // The code of a slot that is part of a swapped one is in that replacement.
    let is_kept = |index: &usize| {
        recipe.slots[*index].part_of.is_none_or(|whole| !swaps.contains_key(&whole))
    };
    let renamed = with_matching_names(context, swaps, recipe)?;
    let (store, sandbox) = (&context.worker.store, &mut context.core.building);
    sandbox.sync_around(store, &[&skeleton(), &inputs], &files.keys().copied().collect())?;
    let mut unindexed = Vec::new();
    for (path, mut slots) in files {
        slots.retain(is_kept);
        let made_of = |index: &usize| {
            (
                &recipe.slots[*index].member,
                recipe.slots[*index].promotion_number,
                renamed.get(index).map_or(blob_of(*index), |own| Digest::of(own)),
            )
        };
        let key = Digest::of_value(&(Vec::from_iter(slots.iter().map(made_of)), layout));
        let contents = || {
            let mut members = Vec::new();
            for index in &slots {
                let member = recipe.slots[*index].member.clone();
                let name = format!("{path}{}", member.as_deref().unwrap_or_default());
                let stored =
                    renamed.get(index).cloned().map_or_else(|| store.get(blob_of(*index)), Ok);
                let mut bytes = lay_out(stored?, &name, layout)?;
                if let Some(number) = recipe.slots[*index].promotion_number {
                    perfsect_objects::set_promotion_number(&mut bytes, number)
                        .map_err(unbuildable)?;
                }
                let Some(member) = member else { return anyhow::Ok(bytes) };
                members.push((member, bytes));
            }
            // Only GCC's own plugin, which ar loads, can list the symbols of its LTO objects.
            if members.iter().any(|(_, bytes)| perfsect_objects::is_gcc_lto(bytes)) {
                unindexed.push(path);
            }
            Ok(perfsect_objects::write_archive(&members)?)
        };
        sandbox.fill(path, key, contents)?;
    }
    let root = sandbox.root().clone();
    unindexed.iter().for_each(|path| sandbox.refresh(path));
    for path in unindexed {
        let index = vec!["ar".into(), "s".into(), root.join(path).display().to_string()];
        run(context, recipe, index, "ar")?;
    }
    Ok(root)
}

/// The swapped crates of a program by their slots, with the symbols that the others know.
fn with_matching_names(
    context: &Context,
    swaps: &BTreeMap<usize, Digest>,
    recipe: &Recipe,
) -> Result<BTreeMap<usize, Vec<u8>>> {
    let Some(crates) = recipe.family.crates().filter(|_| !swaps.is_empty()) else {
        return Ok(BTreeMap::new());
    };
    context.fetch(recipe.slots.iter().map(|slot| slot.blob))?;
    let built = recipe.slots.iter().map(|slot| context.get(slot.blob));
    let mut built = built.collect::<Result<Vec<_>, _>>()?;
    for &whole in swaps.keys() {
        let is_part = |index: &usize| recipe.slots[*index].part_of == Some(whole);
        let parts = [whole].into_iter().chain((0..recipe.slots.len()).filter(is_part));
        let parts = Vec::from_iter(parts.map(|index| std::mem::take(&mut built[index])));
        built[whole] = perfsect_objects::merge(&parts, perfsect_objects::Promoted::ToOthers)?;
    }
    let mut slots = Vec::new();
    for (index, built) in built.iter().enumerate() {
        let replacement = swaps.get(&index).map(|blob| context.get(*blob)).transpose()?;
        slots.push(perfsect_objects::LinkSlot { built, replacement });
    }
    crates
        .match_names(&mut slots)
        .map_err(|error| Failure::broken(Fault::Build, error.to_string(), String::new()))?;
    Ok((0..).zip(slots).filter_map(|(index, slot)| Some((index, slot.replacement?))).collect())
}
