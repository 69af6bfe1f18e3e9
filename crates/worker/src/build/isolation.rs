//! Splits a large file into one function and the rest, and joins their objects again.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use perfsect_model::{
    Digest,
    build::FamilyName,
    pass::{Support, origin},
    task::{Isolate, Isolated, Join},
};
use perfsect_passes::Isolation;

use super::{NO_TIMEOUT, defined_functions, functions::keep_object, staged::StagedCompile};
use crate::context::Context;

pub fn isolate(context: &mut Context, task: &Isolate) -> Result<Option<Isolated>> {
    let objects = task.objects.map(|blob| context.get(blob)).transpose()?;
    let defined = objects.map(|bytes| {
        BTreeSet::from_iter(defined_functions(&bytes).iter().map(|name| origin(name).to_owned()))
    });
    // Both sides are split alike, and each compiler may inline whatever either of them did.
    let emitted = &defined.good & &defined.bad;
    let replay = StagedCompile::stage(context, &task.compile, NO_TIMEOUT)?;
    let family = replay.process.family();
    let compiler = family.control(replay.driver(), Support::none(FamilyName::new(family.name())));
    let source = replay.settle(Ok(compiler.and_then(|compiler| compiler.preprocess()).ok()))?;
    let source = source.filter(|path| path.extension().is_some_and(|language| language == "i"));
    let source = source.map(fs::read).transpose()?;
    let Some(Isolation { alone, rest }) =
        source.and_then(|source| perfsect_passes::isolate(&source, &task.function, &emitted))
    else {
        return Ok(None);
    };
    let compile = |name: &str, text: Vec<u8>| {
        let file = replay.scratch.path().join(name);
        fs::write(&file, text)?;
        // Macros hide some warnings, which `-Werror` would turn fatal once they are expanded. A
        // variable that is no longer static must not become common.
        replay.of_other_source(&task.compile, &file, &["-w".into(), "-fno-common".into()])
    };
    Ok(Some(Isolated { alone: compile("alone.c", alone)?, rest: compile("rest.c", rest)? }))
}

pub fn join(context: &mut Context, Join { alone, rest, whole }: &Join) -> Result<Digest> {
    let (parts, whole) = ([context.get(*rest)?, context.get(*alone)?], context.get(*whole)?);
    keep_object(context, perfsect_objects::rejoin(&parts, &whole))
}
