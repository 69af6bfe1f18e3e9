//! Replays one compile or link from its recipe.

use std::{collections::BTreeMap, fs::File, io::Write};

use anyhow::Result;
use perfsect_model::{
    Digest, ROOT, TREE, Tree,
    build::Object,
    task::{AddInputs, Compile, Emit, Failure, Fault, Layout, ListOptions, Options, Relink},
};
use perfsect_store::Root;
use perfsect_toolchain::{Recipe, describe, lay_out};

use super::{NO_TIMEOUT, must_succeed};
use crate::context::{Context, skeleton};

pub fn compile(context: &mut Context, task: &Compile) -> Result<Object> {
    let mut recipe: Recipe = context.get_value(task.recipe)?;
    let root = stage_compile(context, &recipe)?;
    let compiler = task.tools.compiler.with(&recipe.family.emit_flags(task.emit));
    if task.emit == Emit::MixableIr {
        // A build that leaves the name of its object to the compiler would get an `.ll` file.
        recipe.arguments.extend(["-o".into(), format!("{ROOT}/{}", recipe.output)]);
    }
    run(context, &recipe, recipe.compile_command(&compiler, &root)?, "the compile")?;
    context.cost.compiles += 1;
    recipe.join_replayed_crate(&root)?;
    if !root.join(&recipe.output).exists() {
        let what = format!("{compiler} wrote no object");
        return Err(Failure::broken(Fault::Build, what, String::new()).into());
    }
    keep_output(context, &recipe)
}

pub fn add_inputs(context: &mut Context, task: &AddInputs) -> Result<Digest> {
    let recipe: Recipe = context.get_value(task.recipe)?;
    let mut inputs: Tree = context.get_value(task.tree)?;
    // A precompiled header holds only for the flags that it was made with.
    inputs.retain(|path, _| !path.contains(".gch") && !path.ends_with(".pch"));
    inputs.remove(&recipe.output);
    inputs.extend(context.get_value::<Tree>(recipe.inputs)?);
    let store = &context.worker.store;
    let inputs = store.put_value(&inputs)?;
    let recipe = store.put_value(&Recipe { inputs, ..recipe })?;
    context.produced.extend([inputs, recipe]);
    Ok(recipe)
}

pub fn list_options(context: &mut Context, task: &ListOptions) -> Result<Options> {
    let mut recipe: Recipe = context.get_value(task.compile.recipe)?;
    // GCC translates `[enabled]`.
    recipe.environment.insert("LC_ALL".into(), "C".into());
    let Some(query) = recipe.for_options() else { return Ok(Options::new()) };
    // This comes first, since a C++ driver that lies in the tree is looked for in the sandbox.
    let root = stage_compile(context, &query)?;
    let command = query.compile_command(&task.compile.tools.compiler, &root)?;
    run(context, &query, command, "the compiler")?;
    Ok(query.family.parse_options(&context.output()?))
}

pub fn relink(context: &mut Context, task: &Relink) -> Result<Object> {
    let recipe: Recipe = context.get_value(task.recipe)?;
    let blob_of =
        |index: usize| task.swaps.get(&index).copied().unwrap_or(recipe.slots[index].blob);
    context.fetch((0..recipe.slots.len()).map(blob_of))?;
    // The slots are written below, so the files that the build had there need not even be fetched.
    let mut inputs: Tree = context.get_value(recipe.inputs)?;
    recipe.slots.iter().for_each(|slot| _ = inputs.remove(&slot.path));
    context.fetch(inputs.values().filter_map(|entry| entry.digest()))?;
    let mut files: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, slot) in recipe.slots.iter().enumerate() {
        files.entry(&slot.path).or_default().push(index);
    }
    // The code of a slot that is part of a swapped one is in that replacement.
    let is_kept = |index: &usize| {
        recipe.slots[*index].part_of.is_none_or(|whole| !task.swaps.contains_key(&whole))
    };
    let renamed = with_matching_names(context, task, &recipe)?;
    let (store, sandbox) = (&context.worker.store, &mut context.core.building);
    sandbox.sync_around(store, &[&skeleton(), &inputs], &files.keys().copied().collect())?;
    let mut unindexed = Vec::new();
    for (path, mut slots) in files {
        slots.retain(is_kept);
        let made_of = |index: &usize| {
            (
                &recipe.slots[*index].member,
                renamed.get(index).map_or(blob_of(*index), |own| Digest::of(own)),
            )
        };
        let key = Digest::of_value(&(Vec::from_iter(slots.iter().map(made_of)), task.layout));
        let contents = || {
            let mut members = Vec::new();
            for index in &slots {
                let member = recipe.slots[*index].member.clone();
                let name = format!("{path}{}", member.as_deref().unwrap_or_default());
                let stored =
                    renamed.get(index).cloned().map_or_else(|| store.get(blob_of(*index)), Ok);
                let bytes = lay_out(stored?, &name, task.layout)?;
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
        run(context, &recipe, index, "ar")?;
    }
    run(context, &recipe, recipe.link_command(&task.tools.compiler, &root)?, "the link")?;
    context.cost.links += 1;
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

/// The swapped crates of a program by their slots, with the symbols that the others know.
fn with_matching_names(
    context: &Context,
    task: &Relink,
    recipe: &Recipe,
) -> Result<BTreeMap<usize, Vec<u8>>> {
    let Some(crates) = recipe.family.crates().filter(|_| !task.swaps.is_empty()) else {
        return Ok(BTreeMap::new());
    };
    context.fetch(recipe.slots.iter().map(|slot| slot.blob))?;
    let built = recipe.slots.iter().map(|slot| context.get(slot.blob));
    let mut built = built.collect::<Result<Vec<_>, _>>()?;
    for &whole in task.swaps.keys() {
        let is_part = |index: &usize| recipe.slots[*index].part_of == Some(whole);
        let parts = [whole].into_iter().chain((0..recipe.slots.len()).filter(is_part));
        let parts = Vec::from_iter(parts.map(|index| std::mem::take(&mut built[index])));
        built[whole] = perfsect_objects::merge(&parts, perfsect_objects::Promoted::ToOthers)?;
    }
    let mut slots = Vec::new();
    for (index, built) in built.iter().enumerate() {
        let replacement = task.swaps.get(&index).map(|blob| context.get(*blob)).transpose()?;
        slots.push(perfsect_objects::LinkSlot { built, replacement });
    }
    crates
        .match_names(&mut slots)
        .map_err(|error| Failure::broken(Fault::Build, error.to_string(), String::new()))?;
    Ok((0..).zip(slots).filter_map(|(index, slot)| Some((index, slot.replacement?))).collect())
}

pub(super) fn stage(context: &mut Context, inputs: Tree) -> Result<Root> {
    context.core.building.sync(&context.worker.store, &[&skeleton(), &inputs])?;
    Ok(context.core.building.root().clone())
}

/// Lays out what a compile reads.
pub(super) fn stage_compile(context: &mut Context, recipe: &Recipe) -> Result<Root> {
    let root = context.core.building.root().clone();
    let inputs = context.get_tree(recipe.inputs)?.into_iter();
    stage(context, inputs.map(|(path, entry)| (profile_in(&root, path), entry)).collect())
}

/// GCC names a profile after the whole path of its object, with `#` or `/` between the parts. That
/// path starts with the sandbox of the build, and must start with this one.
pub(super) fn profile_in(root: &Root, path: String) -> String {
    let renamed = |separator: &str| {
        let here = root.path().to_string_lossy().replace('/', separator);
        let end = path.find(&format!("_{separator}{TREE}{separator}"))? + 1;
        let start = end.checked_sub(here.len())?;
        let (before, rest) = path.split_at_checked(start)?;
        rest.starts_with(separator).then(|| format!("{before}{here}{}", &rest[here.len()..]))
    };
    match path.ends_with(".gcda") {
        true => renamed("#").or_else(|| renamed("/")).unwrap_or(path),
        false => path,
    }
}

fn run(context: &mut Context, recipe: &Recipe, words: Vec<String>, what: &str) -> Result<()> {
    let launch = context.step_command(recipe, words, NO_TIMEOUT);
    must_succeed(context, launch, what)
}

fn keep_output(context: &mut Context, recipe: &Recipe) -> Result<Object> {
    let (root, store) = (context.core.building.root(), &context.worker.store);
    let blob = root.store_file(store, &root.join(&recipe.output))?;
    context.produced.insert(blob);
    Ok(describe(store, blob)?)
}
