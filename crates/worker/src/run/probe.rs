//! The first runs of an end: how it behaves, how long it takes, and which files it uses.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
    time::Instant,
};

use anyhow::Result;
use perfsect_model::{
    spec::Metric,
    task::{Expected, Failure, Fault, Layout, Opened, Probe, Probed},
};
use perfsect_objects::Kind;
use perfsect_store::Root;
use perfsect_toolchain::trace::Accesses;

use super::runner::{Runner, Variant, is_failed_test};
use crate::context::Context;

/// How often a flaky test may fail on the good side before it counts as broken.
const TRIES_TO_PASS: usize = 10;

pub fn probe(context: &mut Context, task: &Probe) -> Result<Probed> {
    context.core.warm_for.clone_from(&context.investigation);
    let mut runner = Runner::new(context, &task.setup, Layout::AS_BUILT)?;
    let variant = runner.load(&task.program)?;
    let may_fail = task.setup.benchmark.metric == Metric::PassFail;
    let mut tries = 0;
    let (first, duration) = loop {
        let started = Instant::now();
        tries += 1;
        match (runner.run(&variant), &task.setup.expected) {
            (Err(error), Some(good)) if may_fail && is_failed_test(&error) => {
                break ((0.0, good.clone()), started.elapsed());
            }
            (Err(mut error), None) if may_fail && is_failed_test(&error) => {
                if tries == TRIES_TO_PASS {
                    if let Some(Failure::Broken(breakage)) = error.downcast_mut() {
                        breakage.fault = Fault::NeverPasses;
                    }
                    return Err(error);
                }
            }
            (run, _) => break (run?, started.elapsed()),
        }
    };
    let (value, mut behaviour) = first;
    let (traced, accesses) = trace(&mut runner, &variant)?;
    // Some programs, such as those with a leak checker, refuse to run while traced.
    let accesses = accesses.filter(|_| traced.is_some() || may_fail);
    let opened = accesses.as_ref().map(|seen| opened_files(&runner, &variant, seen)).transpose()?;
    let mut decoys = accesses.map(|seen| decoys(&runner.root, &variant, &seen)).unwrap_or_default();
    decoys.retain(|path, _| opened.as_ref().is_some_and(|opened| !opened.contains_key(path)));
    let mut second = traced;
    let mut exact = false;
    if runner.meter.is_repeatable() || (second.is_none() && !may_fail) {
        let (again, behaviour) = runner.run(&variant)?;
        exact = runner.meter.is_repeatable() && again == value;
        second = Some(behaviour);
    }
    if second.is_none_or(|second| second.output != behaviour.output) {
        behaviour.output = None;
    }
    Ok(Probed { behaviour, duration, exact, opened, decoys })
}

/// One run under the tracer: how it behaved if it passed, and what it opened if it ended.
fn trace(runner: &mut Runner, variant: &Variant) -> Result<(Option<Expected>, Option<Accesses>)> {
    let reports = ["run.json", "prepare.json"].map(|name| runner.root.join(name));
    let [run, prepare] = reports.each_ref().map(|report| {
        [runner.context.helper("trace"), vec![report.display().to_string()]].concat()
    });
    // --prepare may unpack or install the program. The tools that it runs are no part of a size.
    let prepare = if runner.setup.benchmark.metric == Metric::Size { &[][..] } else { &prepare };
    let mut launch = runner.stage_under(variant, prepare).or_else(|_| runner.stage(variant))?;
    launch.words.splice(..0, run);
    runner.context.core.stage.forget();
    let finished = runner.launch(launch)?;
    let [mut accesses, prepared] =
        reports.map(|report| serde_json::from_slice::<Accesses>(&fs::read(report).ok()?).ok());
    if let Some((accesses, prepared)) = accesses.as_mut().zip(prepared) {
        accesses.read.extend(prepared.read);
    }
    match runner.judge(&finished).and_then(|status| runner.behaviour(status)) {
        Err(error) if !is_failed_test(&error) => Err(error),
        behaviour => Ok((behaviour.ok(), accesses)),
    }
}

/// The tree's files that have the name of a program or library which was used from outside it.
fn decoys(root: &Root, variant: &Variant, accesses: &Accesses) -> BTreeMap<String, String> {
    let is_outside = |path: &Path| {
        fs::canonicalize(path).is_ok_and(|real| real.is_file() && root.relative(&real).is_none())
    };
    let used = accesses.read.iter().chain(&accesses.executed).filter(|path| is_outside(path));
    let used: HashMap<_, _> = used.filter_map(|path| Some((path.file_name()?, path))).collect();
    let decoy = |path: &String| {
        let (theirs, ours) = (used.get(Path::new(path).file_name()?)?, root.join(path));
        // A library is asked for by the name of a symlink.
        let ours = fs::canonicalize(ours).ok()?;
        let code =
            fs::read(&ours).ok().filter(|b| perfsect_objects::kind(b) == Some(Kind::Linked))?;
        // An equal file may be a copy that the benchmark has just installed.
        (fs::read(theirs).ok()? != code).then_some(())?;
        Some((root.relative(&ours)?.to_owned(), theirs.display().to_string()))
    };
    variant.tree.keys().filter_map(decoy).collect()
}

fn opened_files(
    runner: &Runner,
    variant: &Variant,
    accesses: &Accesses,
) -> Result<BTreeMap<String, Opened>> {
    let store = &runner.context.worker.store;
    let mut opened = BTreeMap::new();
    for path in accesses.read.iter().chain(&accesses.executed).chain(&accesses.written) {
        let path = fs::canonicalize(path).unwrap_or(path.clone());
        let Some((path, entry)) =
            runner.root.relative(&path).and_then(|p| variant.tree.get_key_value(p))
        else {
            continue;
        };
        let Some(blob) = entry.digest() else { continue };
        let mut head = Vec::new();
        std::io::copy(&mut std::io::Read::take(store.reader(blob)?, 1024), &mut head)?;
        let file = match perfsect_objects::kind(&head) {
            Some(Kind::Linked | Kind::Relocatable | Kind::Archive) => {
                Opened::Code(perfsect_toolchain::describe(store, blob)?.code)
            }
            _ if head.contains(&0) => Opened::Binary(blob),
            _ => Opened::Data(blob),
        };
        opened.insert(path.clone(), file);
    }
    Ok(opened)
}
