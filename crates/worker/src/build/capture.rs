//! Runs the user's whole build in a copy of their tree, under the shims.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use perfsect_model::{
    Digest, Entry, TREE, Tree,
    build::{Build, Family},
    task::{Capture, Failure, Fault, Rebuild, Reply, Served},
};
use perfsect_toolchain::{
    Fingerprint, Identity, Recipe,
    capture::{self, Mode},
};

use super::{NO_HURRY, must_succeed};
use crate::{
    context::{Context, shell, skeleton, tail},
    launcher::End,
};

/// Before any source, even one from a store that dates all its files to the first second.
const STALE: Duration = Duration::from_secs(1000);

pub fn capture(context: &mut Context, task: &Capture, earlier: Option<Digest>) -> Result<Build> {
    if let Some(Reply::Capture(build)) = earlier.map(|blob| context.get_value(blob)).transpose()?
        && context.toolchain_mismatch(build.toolchain)?.is_none()
    {
        return Ok(build);
    }
    let Built { family, before, after } = build(context, task, Mode::Record, &[])?;
    let (root, store) = (context.core.building.root().clone(), &context.worker.store);
    capture::collect_blobs(&root, store)?;
    let assembled = capture::assemble(&root, store, &before, &after)?;
    if let Some(path) = assembled.outside {
        let what = match root.relative(&path) {
            Some(beside) => format!("the build wrote ../{beside}, outside its tree"),
            None => format!("the build wrote {}, outside its tree", path.display()),
        };
        return Err(Failure::broken(Fault::BuiltOutsideTree, what, String::new()).into());
    }
    if assembled.units.is_empty() {
        let what = match assembled.compiles {
            0 => "the build never called the compiler to make an object",
            _ => "the build called the compiler only to test it",
        };
        return Err(
            Failure::broken(Fault::NoCompilerCalled, what, tail(&root, &context.log())?).into()
        );
    }
    // A build script from outside the tree decides as much as a compiler does.
    let words = shlex::split(&task.build.command).unwrap_or_default();
    let scripts = words.into_iter().map(PathBuf::from).filter(|p| p.is_absolute() && p.is_file());
    // A compiler that was built here is named by its digest in every task, wherever it lies.
    let host_files =
        assembled.host_files.into_iter().filter(|path| !context.worker.compilers.holds(path));
    let fingerprint = Fingerprint::take(host_files.chain(scripts), &context.worker.hashes);
    let toolchain = store.put_value(&fingerprint)?;
    context.produced.extend(assembled.blobs.into_iter().chain([toolchain]));
    context.cost.compiles += assembled.units.len() as u64;
    context.cost.links += assembled.links.len() as u64;
    let tree = context.publish(&after)?;
    Ok(Build { family, tree, toolchain, units: assembled.units, links: assembled.links })
}

pub fn rebuild(context: &mut Context, task: &Rebuild) -> Result<Digest> {
    context.fetch(task.objects.iter().flat_map(|served| [served.recipe, served.object]))?;
    for served in &task.objects {
        let recipe: Recipe = context.get_value(served.recipe)?;
        context.fetch(recipe.byproducts.values().filter_map(Entry::digest))?;
    }
    let built = build(context, &task.capture, Mode::Serve(task.layout), &task.objects)?;
    context.cost.links += 1;
    context.publish(&built.after)
}

struct Built {
    family: Family,
    before: Tree,
    after: Tree,
}

fn build(context: &mut Context, task: &Capture, mode: Mode, served: &[Served]) -> Result<Built> {
    let before = context.get_tree(task.source.tree)?;
    let modified: BTreeMap<String, SystemTime> = context.get_value(task.source.modified)?;
    let (store, workspace) = (&context.worker.store, &mut context.core.building);
    let root = workspace.root().clone();
    workspace.sync(store, &[&skeleton(), &before])?;
    let (now, stale) = (SystemTime::now(), SystemTime::UNIX_EPOCH + STALE);
    for (path, time) in
        modified.iter().filter(|(path, _)| before.get(*path).and_then(Entry::digest).is_some())
    {
        let is_product = capture::is_build_product(&root.join(path))?;
        workspace.set_modified(
            path,
            if is_product { stale } else { (*time).clamp(stale + STALE, now) },
        )?;
    }
    capture::redirect_configured_compilers(&root, &before)?;

    let identity = identify(context, task)?;
    let mut command = root.to_local(&task.build.command);
    if !task.build.compiles.is_empty() {
        let compiles =
            capture::listed_compiles_script(&root, &task.build.compiles, context.cpus.len())?;
        command = format!("{compiles} || exit\n{command}");
    }
    let mut launch = context.command(&root, shell(command), &task.build.environment, NO_HURRY);
    let compiler = (&task.compiler, identity);
    capture::install(&root, &context.helper("wrap"), compiler, mode, &mut launch.environment)?;
    capture::serve(&root, store, served)?;
    must_succeed(context, launch, "the build")?;
    let after = context.core.building.scan(store, TREE)?;
    Ok(Built { family: identity.family, before, after })
}

fn identify(context: &mut Context, task: &Capture) -> Result<Identity> {
    let root = context.core.building.root().clone();
    let mut ask = |words: &[&[String]], question: &str| -> Result<(End, String)> {
        let words =
            words.concat().iter().map(|w| root.to_local(w)).chain([question.into()]).collect();
        let launch = context.command(&root, words, &task.build.environment, NO_HURRY);
        let end = context.core.launcher.run(launch)?.end;
        Ok((end, String::from_utf8_lossy(&fs::read(context.log())?).into_owned()))
    };
    let compiler = &task.compiler;
    let mut version = String::new();
    for program in compiler.cxx.iter().chain([&compiler.program]) {
        let end;
        (end, version) = ask(&[program], "--version")?;
        if end != End::SUCCESS {
            let name = root.to_shown(&program.join(" "));
            let why = match end {
                End::NotStarted(_) if !program[0].contains('/') => "is not on PATH".into(),
                End::NotStarted(why) => format!("cannot be run: {why}"),
                end => format!("{end} when asked for --version: {}", root.to_shown(version.trim())),
            };
            let advice = "install it, or give its path";
            return Err(Failure::Unfit(format!("the compiler `{name}` {why}; {advice}")).into());
        }
    }
    let family = perfsect_toolchain::family_of(&version);
    let cross = family != Family::Rust && {
        let (end, target) = ask(&[&compiler.program, &compiler.flags], "-dumpmachine")?;
        let target = target.lines().last().unwrap_or_default();
        let thirty_two_bit = std::env::consts::ARCH == "x86_64" && target.get(2..4) == Some("86");
        end == End::SUCCESS && !target.starts_with(std::env::consts::ARCH) && !thirty_two_bit
    };
    Ok(Identity { family, cross })
}
