//! Keeps the products of an earlier build out of this one.
//!
//! Most are made again because they are dated before the sources. That does nothing for a rule with
//! no prerequisites, or for a script that tests whether a file exists. Deleting them all would lose
//! prebuilt libraries. So where a build has considered such a file and kept it, it is run again
//! without the file, to see whether it can make its own.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::MutexGuard,
    time::SystemTime,
};

use anyhow::Result;
use perfsect_model::{
    Digest, TREE,
    build::LinkInput,
    task::{Breakage, Capture, Failure, Fault},
};
use perfsect_toolchain::{capture::BuildAccesses, products};

use super::{BuildTree, Recorded, record};
use crate::context::Context;

/// Each failure shows one file to be prebuilt. After this many the rest stay too, and any that came
/// from the tree's own sources is still reported as not built.
const MAX_FAILURES: usize = 4;

/// What the system has installed there is no product of the user's build.
const INSTALLED: [&str; 4] = ["/usr", "/lib", "/lib64", "/nix"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
enum Leftover {
    InTree(String),
    Outside(PathBuf),
}

/// Builds, and takes out of the plan what the build can make for itself.
pub fn build_without(
    context: &mut Context,
    task: &Capture,
    plan: &mut BuildTree,
) -> Result<Recorded> {
    let mut best = record(context, task, plan)?;
    let mut suspects = suspects_of(context, plan, &best)?;
    let (mut cleared, mut failures) = (BTreeSet::new(), 0);
    loop {
        suspects.retain(|suspect| !cleared.contains(suspect));
        suspects.retain(|suspect| !prebuilt(context).contains(&key(context, plan, suspect)));
        if suspects.is_empty() || failures == MAX_FAILURES {
            return Ok(best);
        }
        let trial = without(plan, &suspects, &best);
        let needed = match record(context, task, &trial) {
            Ok(recorded) => {
                let needed = not_made(plan, &suspects, &recorded);
                if needed.is_empty() {
                    cleared.append(&mut suspects);
                    (*plan, best) = (trial, recorded);
                    suspects = suspects_of(context, plan, &best)?;
                }
                needed
            }
            Err(error) => match error.downcast_ref() {
                Some(Failure::Broken(Breakage { fault, .. }))
                    if *fault == Fault::Build
                        || *fault == Fault::BuiltOutsideTree && trial.hidden.is_empty() =>
                {
                    failures += 1;
                    missed(context, &suspects)?
                }
                _ => return Err(error),
            },
        };
        // The other commits of a history need not find this out again.
        let keys = Vec::from_iter(needed.iter().map(|suspect| key(context, plan, suspect)));
        prebuilt(context).extend(keys);
    }
}

/// By [`key`].
fn prebuilt<'c>(context: &'c Context) -> MutexGuard<'c, HashSet<Digest>> {
    context.worker.prebuilt.lock().expect("no panic under this lock")
}

fn key(context: &Context, plan: &BuildTree, suspect: &Leftover) -> Digest {
    let entry = if let Leftover::InTree(path) = suspect { plan.tree.get(path) } else { None };
    Digest::of_value(&(&context.investigation, suspect, entry))
}

/// The sandbox must be as this build left it.
fn suspects_of(
    context: &Context,
    plan: &BuildTree,
    recorded: &Recorded,
) -> Result<BTreeSet<Leftover>> {
    let Recorded { built, assembled, .. } = recorded;
    let (root, BuildAccesses { considered, considered_outside, .. }) =
        (context.core.building.root(), &built.observed);
    let is_kept = |path: &&String| context.core.building.is_untouched(path);
    let products =
        considered.iter().filter(is_kept).filter(|p| products::is_product(&root.join(p)));
    let untracked = plan.untracked(context)?;
    let generated = untracked.intersection(&assembled.sources).filter(is_kept);
    // `ar` adds to the archive that it finds, so an old member can outlive its source.
    let inputs = assembled.links.iter().flat_map(|link| link.all_inputs());
    let archives = inputs.filter_map(|input| match input {
        LinkInput::Foreign { name, .. } => Some(format!("{TREE}/{}", name.rsplit_once('(')?.0)),
        _ => None,
    });
    let unbuilt = assembled.unbuilt.iter().filter(|code| !assembled.inherited.contains(&code.path));
    let in_tree = products.chain(generated).chain(unbuilt.map(|code| &code.path)).cloned();
    let is_file = |path: &String| plan.tree.get(path).is_some_and(|entry| entry.digest().is_some());
    let in_tree = in_tree.chain(archives).filter(is_file).map(Leftover::InTree);
    let outside = considered_outside.iter().filter(|path| {
        !INSTALLED.iter().any(|top| path.starts_with(top)) && products::is_product(path)
    });
    Ok(in_tree.chain(outside.cloned().map(Leftover::Outside)).collect())
}

fn without(plan: &BuildTree, suspects: &BTreeSet<Leftover>, last: &Recorded) -> BuildTree {
    let mut plan = plan.clone();
    for suspect in suspects {
        match suspect {
            Leftover::InTree(path) => _ = plan.tree.remove(path),
            Leftover::Outside(path) => _ = plan.hidden.insert(path.clone()),
        }
    }
    // A stamp file may stand for the product, and only a newer source makes that stale.
    for code in &last.assembled.unbuilt {
        if !plan.tree.contains_key(&code.path) {
            plan.modified.insert(code.source.clone(), SystemTime::now());
        }
    }
    plan
}

/// Those that a build which succeeded without them did not make again.
fn not_made(plan: &BuildTree, suspects: &BTreeSet<Leftover>, trial: &Recorded) -> Vec<Leftover> {
    let is_other = |path: &&String| !suspects.contains(&Leftover::InTree((*path).clone()));
    let others = plan.tree.iter().filter(|(path, _)| is_other(path));
    let others: HashSet<Digest> = others.filter_map(|(_, entry)| entry.digest()).collect();
    // A copy of a template, such as config.def.h, is no match for what the user has made of it.
    let is_made = |path: &String| {
        let made = trial.built.after.get(path).and_then(|entry| entry.digest());
        made.is_some_and(|blob| !others.contains(&blob))
    };
    let lacks = |suspect: &&Leftover| !matches!(suspect, Leftover::InTree(path) if is_made(path));
    suspects.iter().filter(lacks).cloned().collect()
}

/// Those that a build which has just failed seems to have lacked. It is never none.
fn missed(context: &Context, suspects: &BTreeSet<Leftover>) -> Result<Vec<Leftover>> {
    let root = context.core.building.root();
    let is_absent = |suspect: &&Leftover| !matches!(suspect, Leftover::InTree(path) if root.join(path).exists());
    let name = |suspect: &Leftover| {
        let path = match suspect {
            Leftover::InTree(path) => Path::new(path),
            Leftover::Outside(path) => path,
        };
        path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    };
    let absent = Vec::from_iter(suspects.iter().filter(is_absent));
    let names: HashSet<String> = absent.iter().map(|suspect| name(suspect)).collect();
    // The last complaint names what is missing before it names what needs that.
    let named = context.output()?.lines().rev().find_map(|line| {
        let words = line.split(|c: char| !c.is_alphanumeric() && !"._+-".contains(c));
        let library = |word: &str| word.strip_prefix("-l").map(|name| format!("lib{name}"));
        let spellings = words.flat_map(|word| match library(word) {
            Some(library) => vec![format!("{library}.a"), format!("{library}.so")],
            None => vec![word.to_owned()],
        });
        spellings.into_iter().find(|word| names.contains(word))
    });
    let is_meant =
        |suspect: &&&Leftover| named.as_ref().is_none_or(|named| *named == name(suspect));
    let missed = Vec::from_iter(absent.iter().filter(is_meant).map(|suspect| (*suspect).clone()));
    Ok(if missed.is_empty() { suspects.iter().cloned().collect() } else { missed })
}
