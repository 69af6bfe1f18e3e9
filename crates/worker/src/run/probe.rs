//! The first runs of an end: how it behaves, how long it takes, and which files it uses.

use std::{collections::BTreeMap, fs, time::Instant};

use anyhow::Result;
use perfsect_model::{
    spec::Metric,
    task::{Expected, Layout, Opened, Probe, Probed},
};
use perfsect_objects::Kind;
use perfsect_toolchain::trace::Accesses;

use super::runner::{Runner, Variant, is_failed_test};
use crate::{context::Context, internal};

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
            (Err(error), None) if may_fail && is_failed_test(&error) && tries < TRIES_TO_PASS => {}
            (run, _) => break (run?, started.elapsed()),
        }
    };
    let (value, mut behaviour) = first;
    let (traced, accesses) = trace(&mut runner, &variant)?;
    // Some programs, such as those with a leak checker, refuse to run while traced.
    let opened = accesses.filter(|_| traced.is_some() || may_fail);
    let opened = opened.map(|accesses| opened_files(&runner, &variant, accesses)).transpose()?;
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
    Ok(Probed { behaviour, duration, exact, opened })
}

/// One run under the tracer: how it behaved if it passed, and what it opened if it ended.
fn trace(runner: &mut Runner, variant: &Variant) -> Result<(Option<Expected>, Option<Accesses>)> {
    let mut launch = runner.stage(variant)?;
    let report = runner.root.join("accesses.json");
    launch
        .words
        .splice(..0, internal::command("trace").into_iter().chain([report.display().to_string()]));
    let finished = runner.launch(launch)?;
    let accesses = fs::read(report).ok().and_then(|json| serde_json::from_slice(&json).ok());
    match runner.judge(&finished) {
        Err(error) if !is_failed_test(&error) => Err(error),
        behaviour => Ok((behaviour.ok(), accesses)),
    }
}

fn opened_files(
    runner: &Runner,
    variant: &Variant,
    accesses: Accesses,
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
        std::io::copy(&mut std::io::Read::take(store.reader(blob)?, 64), &mut head)?;
        let file = match perfsect_objects::kind(&head) {
            Some(Kind::Linked | Kind::Relocatable | Kind::Archive) => {
                Opened::Code(perfsect_toolchain::describe(store, blob)?.code)
            }
            _ => Opened::Data(blob),
        };
        opened.insert(path.clone(), file);
    }
    Ok(opened)
}
