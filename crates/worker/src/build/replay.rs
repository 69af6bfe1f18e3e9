//! Replays one compile from its recipe.

use anyhow::Result;
use perfsect_model::{
    Digest, ROOT, TREE, Tree,
    build::Object,
    task::{AddInputs, Compile, Emit, Failure, Fault, ListOptions, Options},
};
use perfsect_store::Root;
use perfsect_toolchain::{Recipe, describe};

use super::{NO_TIMEOUT, link_time, must_succeed};
use crate::context::{Context, skeleton};

pub fn compile(context: &mut Context, task: &Compile) -> Result<Object> {
    let mut recipe: Recipe = context.get_value(task.recipe)?;
    if recipe.link_time.is_some() {
        return link_time::compile(context, task);
    }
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

pub(super) fn run(
    context: &mut Context,
    recipe: &Recipe,
    words: Vec<String>,
    what: &str,
) -> Result<()> {
    let launch = context.step_command(recipe, words, NO_TIMEOUT);
    must_succeed(context, launch, what)
}

pub(super) fn keep_output(context: &mut Context, recipe: &Recipe) -> Result<Object> {
    let (root, store) = (context.core.building.root(), &context.worker.store);
    let blob = root.store_file(store, &root.join(&recipe.output))?;
    context.produced.insert(blob);
    Ok(describe(store, blob)?)
}
