//! Checks that an unchanged replay of a compile gives the code that the build gave.

use anyhow::Result;
use object::{Object as _, ObjectSection, SectionKind};
use perfsect_model::{
    Entry, ROOT, Sides, Tree,
    build::Object,
    task::{
        CheckReplay, Compile, Emit, Failure, Grain, ListFunctions, ReplayCause, ReplayDifference,
    },
};
use perfsect_toolchain::Recipe;

use super::{compile, list_functions};
use crate::context::Context;

/// With these options a compiler hashes the paths that it is given into the code.
const HASH_PATHS: [&str; 4] =
    ["-fprofile-", "-fbranch-probabilities", "--coverage", "-funique-internal-linkage-names"];

pub fn check_replay(context: &mut Context, task: &CheckReplay) -> Result<Option<ReplayDifference>> {
    let unchanged = Compile { recipe: task.recipe, tools: task.tools.clone(), emit: Emit::Object };
    let replayed = match compile(context, &unchanged).map_err(anyhow::Error::downcast) {
        Ok(replayed) => replayed,
        Err(Ok(Failure::Broken(breakage))) => {
            let error = breakage.log.lines().find(|line| line.contains("error"));
            let cause = ReplayCause::Fails(error.unwrap_or(&breakage.what).trim().to_owned());
            return Ok(Some(ReplayDifference { cause, functions: None }));
        }
        Err(Ok(failure)) => return Err(failure.into()),
        Err(Err(error)) => return Err(error),
    };
    let recipe: Recipe = context.get_value(task.recipe)?;
    if is_same_code(context, &recipe, Sides { good: task.built, bad: replayed })? {
        return Ok(None);
    }
    let again = compile(context, &unchanged)?;
    let is_steady = is_same_code(context, &recipe, Sides { good: replayed, bad: again })?;
    let words = || recipe.arguments.iter().chain(&task.tools.compiler.flags);
    let hashing = words().find(|word| HASH_PATHS.iter().any(|option| word.starts_with(option)));
    let cause = match hashing {
        _ if !is_steady => ReplayCause::Varies,
        Some(option) if words().any(|word| word.starts_with(ROOT)) => {
            ReplayCause::HashesPaths(perfsect_model::relative(option))
        }
        _ => ReplayCause::Unrecorded,
    };
    let objects = Sides { good: task.built.blob, bad: replayed.blob };
    let listing = ListFunctions { objects, ir: Sides::default(), grain: Grain::Fine };
    let functions = list_functions(context, &listing).ok().map(|groups| {
        groups.into_iter().flat_map(|group| [group.functions, group.private].concat()).collect()
    });
    Ok(Some(ReplayDifference { cause, functions }))
}

/// The date and the time do not count. They are strings that always have the same length.
fn is_same_code(context: &Context, recipe: &Recipe, objects: Sides<Object>) -> Result<bool> {
    if !objects.map(|object| object.code).differ() {
        return Ok(true);
    }
    let bytes = objects.map(|object| context.get(object.blob)).transpose()?;
    let Sides { good, bad } = bytes.as_ref().map(|bytes| without_data(bytes));
    Ok(good.is_some() && good == bad && reads_clock(context, recipe)?)
}

/// The size of each section of code or data, and the bytes of those that hold code.
fn without_data(object: &[u8]) -> Option<Vec<(u64, &[u8])>> {
    use SectionKind::{Data, ReadOnlyData, ReadOnlyString, Text, UninitializedData};
    let object = object::File::parse(object).ok()?;
    let described = object.sections().filter_map(|section| match section.kind() {
        Text => Some((section.size(), section.data().ok()?)),
        Data | ReadOnlyData | ReadOnlyString | UninitializedData => Some((section.size(), &[][..])),
        _ => None,
    });
    Some(described.collect())
}

fn reads_clock(context: &Context, recipe: &Recipe) -> Result<bool> {
    let names_macro = |text: &[u8]| {
        let macros = ["__DATE__", "__TIME__", "__TIMESTAMP__"];
        macros.iter().any(|name| memchr::memmem::find(text, name.as_bytes()).is_some())
    };
    for blob in context.get_value::<Tree>(recipe.inputs)?.values().filter_map(Entry::digest) {
        if names_macro(&context.get(blob)?) {
            return Ok(true);
        }
    }
    Ok(recipe.arguments.iter().any(|word| names_macro(word.as_bytes())))
}
