//! The first runs of an end: how it behaves, how long it takes, and which cores and files it uses.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;
use perfsect_model::{
    Digest,
    spec::Metric,
    task::{Breakage, Expected, Failure, Fault, Layout, Opened, Probe, Probed, Sharing, Usage},
};
use perfsect_objects::LinkerFileKind;
use perfsect_store::Root;
use perfsect_toolchain::{Aliases, observe::run::Observed, trace::Accesses};

use super::{
    escapes,
    parallelism::Parallelism,
    retry::{is_worth_repeating, persist},
    runner::{LoadedProgram, Runner, is_failed_test},
    sharing,
};
use crate::context::Context;

/// How often a flaky test may fail on the good side before it counts as broken.
const TRIES_TO_PASS: usize = 10;

pub fn probe(context: &mut Context, task: &Probe) -> Result<Probed> {
    context.warm_up();
    let physical = context.cpus.len();
    let mut runner = Runner::new(context, &task.setup, Layout::AS_BUILT)?;
    let all = runner.context.cpus.clone();
    runner.parallelism = task.setup.benchmark.cores.is_none().then(Parallelism::default);
    let variant = runner.load(&task.program)?;
    let mut prober = Prober { task, runner, variant, failures: Vec::new() };
    let (guarded, failed_first) = prober.guard()?;
    let (first, duration) = prober.first_run()?;
    let parallelism = prober.runner.parallelism;
    // Later runs get only the cores that it used, so the rest of these do too.
    let cores = parallelism.map(|seen| seen.cores).filter(|cores| *cores <= physical);
    let cores = cores.unwrap_or(all.len());
    prober.confine(&all[..cores])?;
    // The good end has shown what fewer cores do to a program with one thread.
    let is_known =
        task.setup.expected.is_some() && parallelism.is_none_or(|seen| seen.threads <= 1);
    let mut traced = guarded.filter(|_| is_known).map_or_else(|| prober.trace(), Ok)?;
    if let Some((first, wide)) = first.as_ref().zip(parallelism)
        && cores < all.len()
        && prober.misses_its_cores(&first.behaviour, (wide, &all), &traced)?
    {
        prober.confine(&all)?;
        traced = prober.trace()?;
    }
    let Traced { behaviour, accesses, sharing } = traced;
    // If the traced run passed this time, its first failure was by chance and is reported as such.
    prober.failures.extend(failed_first.filter(|_| behaviour.is_ok()));
    let mut second = behaviour.ok();
    // Some programs, such as those that start a debugger, refuse to run while traced.
    let accesses = accesses.filter(|_| second.is_some() || prober.may_fail());
    let Prober { runner, variant, .. } = &prober;
    let opened = accesses.as_ref().map(|seen| opened_files(runner, variant, seen)).transpose()?;
    let mut shadowed =
        accesses.map(|seen| shadowed_files(&runner.root, variant, &seen)).unwrap_or_default();
    shadowed.retain(|path, _| opened.as_ref().is_some_and(|opened| !opened.contains_key(path)));

    let cpus = runner.context.cpus.len();
    let mut exact = false;
    if runner.meter.is_repeatable() || (second.is_none() && !prober.may_fail()) {
        let again = prober.run()?;
        if prober.runner.meter.is_repeatable() {
            // Merely asking how many cores there are can take a few instructions more or less.
            exact = first.as_ref().is_some_and(|first| first.value == again.value)
                || cpus < all.len() && prober.run()?.value == again.value;
        }
        second = Some(again.behaviour);
    }
    let first = first.map(|first| first.behaviour).or(task.setup.expected.clone());
    let mut behaviour = first.expect("the good end has passed");
    if second.is_none_or(|second| second.output != behaviour.output) {
        behaviour.output = None;
    }
    let at_once = parallelism.map_or(0, |seen| seen.often);
    let processes = prober.runner.meter.processes();
    let usage = Usage { cores: cpus.min(physical), cpus, at_once, sharing, processes };
    Ok(Probed { behaviour, duration, exact, opened, shadowed, usage, failures: prober.failures })
}

/// Runs a program that has not run before, for what it prints and writes.
pub fn run_once<'a, 'c>(context: &'a mut Context<'c>, task: &'a Probe) -> Result<Runner<'a, 'c>> {
    let mut runner = Runner::new(context, &task.setup, Layout::AS_BUILT)?;
    let variant = runner.load(&task.program)?;
    let mut prober = Prober { task, runner, variant, failures: Vec::new() };
    if prober.guard()?.0.is_none() {
        prober.run()?;
    }
    Ok(prober.runner)
}

struct Prober<'a, 'c> {
    task: &'a Probe,
    runner: Runner<'a, 'c>,
    variant: LoadedProgram,
    failures: Vec<Breakage>,
}

struct ProbeRun {
    value: f64,
    behaviour: Expected,
    duration: Duration,
}

/// One run under the tracer.
struct Traced {
    behaviour: Result<Expected, Breakage>,
    /// None if the tracer wrote no report.
    accesses: Option<Accesses>,
    sharing: Option<Sharing>,
}

impl Prober<'_, '_> {
    fn may_fail(&self) -> bool {
        self.task.setup.benchmark.metric == Metric::PassFail
    }

    fn run_once(runner: &mut Runner, variant: &LoadedProgram) -> Result<ProbeRun> {
        let started = Instant::now();
        let (value, behaviour) = runner.run(variant)?;
        Ok(ProbeRun { value, behaviour, duration: started.elapsed() })
    }

    fn run(&mut self) -> Result<ProbeRun> {
        persist(&mut self.failures, || Self::run_once(&mut self.runner, &self.variant))
    }

    /// Runs a build's benchmark under the tracer before any run that could harm the user's tree.
    /// Returns that run if it passed, and how it failed if it may have done so by chance.
    fn guard(&mut self) -> Result<(Option<Traced>, Option<Breakage>)> {
        if Aliases::of_tree(&self.variant.tree, &self.runner.context.worker.store)?.is_empty() {
            return Ok((None, None));
        }
        // The tracer's own process must not count as one of the benchmark's.
        let parallelism = self.runner.parallelism.take();
        let traced = self.trace_once();
        self.runner.parallelism = parallelism;
        let breakage = match traced.map_err(anyhow::Error::downcast) {
            Ok(traced @ Traced { behaviour: Ok(_), .. }) => return Ok((Some(traced), None)),
            Ok(Traced { behaviour: Err(breakage), .. }) | Err(Ok(Failure::Broken(breakage))) => {
                breakage
            }
            Err(Ok(failure)) => return Err(failure.into()),
            Err(Err(error)) => return Err(error),
        };
        // The untraced run that follows gives a better message for any other failure.
        let is_final = match breakage.fault {
            Fault::WrongFile | Fault::BuildsInRun => true,
            // Only a limit that the user set can be so tight that the tracer is to blame.
            Fault::Timeout => !self.may_fail() && self.task.setup.benchmark.timeout.is_none(),
            _ => false,
        };
        if is_final {
            return Err(Failure::Broken(breakage).into());
        }
        Ok((None, (!self.may_fail() && is_worth_repeating(breakage.fault)).then_some(breakage)))
    }

    /// The first run and its duration. None for a test that fails at the bad end.
    fn first_run(&mut self) -> Result<(Option<ProbeRun>, Duration)> {
        let mut tries = 0;
        loop {
            let started = Instant::now();
            tries += 1;
            let run = match self.may_fail() {
                true => Self::run_once(&mut self.runner, &self.variant),
                false => self.run(),
            };
            match run {
                Ok(run @ ProbeRun { duration, .. }) => return Ok((Some(run), duration)),
                Err(error) if !self.may_fail() || !is_failed_test(&error) => return Err(error),
                Err(_) if self.task.setup.expected.is_some() => {
                    return Ok((None, started.elapsed()));
                }
                Err(mut error) if tries == TRIES_TO_PASS => {
                    if let Some(Failure::Broken(breakage)) = error.downcast_mut() {
                        breakage.fault = Fault::NeverPasses;
                    }
                    return Err(error);
                }
                Err(_) => {}
            }
        }
    }

    fn confine(&mut self, cpus: &[u32]) -> Result<()> {
        self.runner.context.cpus = cpus.to_vec();
        self.variant = self.runner.load(&self.task.program)?;
        Ok(())
    }

    /// Whether it behaves differently now that it has fewer cores, as one does that starts a thread
    /// for every second core.
    fn misses_its_cores(
        &mut self,
        first: &Expected,
        (wide, all): (Parallelism, &[u32]),
        traced: &Traced,
    ) -> Result<bool> {
        let traced = traced.behaviour.as_ref().ok().map(|behaviour| behaviour.output);
        if wide.cores == 1 && traced == Some(first.output) {
            return Ok(false);
        }
        let output = match self.run() {
            Ok(narrow) => narrow.behaviour.output,
            Err(error) if is_failed_test(&error) => return Ok(true),
            Err(error) => return Err(error),
        };
        let has_fewer = self.runner.parallelism.is_some_and(|narrow| narrow.threads < wide.threads);
        if wide.cores > 1 && has_fewer || output == first.output || traced != Some(output) {
            return Ok(wide.cores > 1 && has_fewer);
        }
        // Output that varies anyway, as a rounded time does, may have come out the same twice.
        let fewer = self.runner.context.cpus.clone();
        self.confine(all)?;
        let again = self.run();
        self.confine(&fewer)?;
        match again {
            Err(error) if !is_failed_test(&error) => Err(error),
            again => Ok(again.is_ok_and(|again| again.behaviour.output == first.output)),
        }
    }

    /// A run that fails may have done so by chance, and not for being traced.
    fn trace(&mut self) -> Result<Traced> {
        let traced = self.trace_once()?;
        match &traced.behaviour {
            Err(breakage) if !self.may_fail() && is_worth_repeating(breakage.fault) => {
                let again = self.trace_once()?;
                self.failures.extend(again.behaviour.is_ok().then(|| breakage.clone()));
                Ok(again)
            }
            _ => Ok(traced),
        }
    }

    fn trace_once(&mut self) -> Result<Traced> {
        let Self { runner, variant, .. } = self;
        let reports = ["run.json", "prepare.json", "check.json"].map(|name| runner.root.join(name));
        let [run, prepare, check] = reports.each_ref().map(|report| {
            [runner.context.helper("trace"), vec![report.display().to_string()]].concat()
        });
        // --prepare may unpack or install the program. The tools that it runs are no part of a size.
        let prepare =
            if runner.setup.benchmark.metric == Metric::Size { &[][..] } else { &prepare };
        let (root, store) = (runner.root.clone(), &runner.context.worker.store);
        let observed = |report: &PathBuf| {
            let observed: Option<Observed> =
                fs::read(report).ok().and_then(|json| serde_json::from_slice(&json).ok());
            observed
                .iter()
                .try_for_each(|seen| escapes::check(&root, store, &variant.tree, seen))?;
            anyhow::Ok(observed.map(|seen| seen.accesses))
        };
        // A command is run again without the tracer only if that refused it nothing.
        let staged = runner.stage_under(variant, prepare);
        let prepared = observed(&reports[1])?;
        let mut launch = staged.or_else(|_| runner.stage(variant))?;
        launch.words.splice(..0, run);
        runner.context.core.stage.forget();
        let finished = runner.launch(launch)?;
        let ran = observed(&reports[0])?;
        let judged = runner.judge(&finished, &check);
        let seen = [ran, prepared, observed(&reports[2])?];
        let judged = judged.or_else(|_| runner.judge(&finished, &[]));
        let behaviour = match judged.and_then(|status| runner.behaviour(status)) {
            Err(error) if !is_failed_test(&error) => return Err(error),
            Err(error) => match error.downcast()? {
                Failure::Broken(breakage) => Err(breakage),
                other => return Err(other.into()),
            },
            Ok(behaviour) => Ok(behaviour),
        };
        let shared =
            seen.iter().flatten().map(|seen| sharing::of(seen, &runner.context.core.directory));
        let sharing = shared.max().filter(|_| seen[0].is_some());
        let [mut accesses, prepared, _] = seen;
        if let Some((accesses, prepared)) = accesses.as_mut().zip(prepared) {
            accesses.read.extend(prepared.read);
        }
        Ok(Traced { behaviour, accesses, sharing })
    }
}

/// The tree's files that have the name of a program or library which was used from outside it.
fn shadowed_files(
    root: &Root,
    variant: &LoadedProgram,
    accesses: &Accesses,
) -> BTreeMap<String, String> {
    let is_outside = |path: &Path| {
        fs::canonicalize(path).is_ok_and(|real| real.is_file() && root.relative(&real).is_none())
    };
    let used = accesses.read.iter().chain(&accesses.executed).filter(|path| is_outside(path));
    let used: HashMap<_, _> = used.filter_map(|path| Some((path.file_name()?, path))).collect();
    let shadowed_by = |path: &String| {
        let (theirs, ours) = (used.get(Path::new(path).file_name()?)?, root.join(path));
        // A library is asked for by the name of a symlink.
        let ours = fs::canonicalize(ours).ok()?;
        let code = fs::read(&ours)
            .ok()
            .filter(|b| perfsect_objects::kind(b) == Some(LinkerFileKind::Linked))?;
        // An equal file may be a copy that the benchmark has just installed.
        (fs::read(theirs).ok()? != code).then_some(())?;
        Some((root.relative(&ours)?.to_owned(), theirs.display().to_string()))
    };
    variant.tree.keys().filter_map(shadowed_by).collect()
}

const PYC_HEADER: usize = 16;

fn opened_files(
    runner: &Runner,
    variant: &LoadedProgram,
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
            Some(
                LinkerFileKind::Linked | LinkerFileKind::Relocatable | LinkerFileKind::Archive,
            ) => Opened::Code(perfsect_toolchain::describe(store, blob)?.code),
            // Python's bytecode starts with the date of its source, which an installer has just set.
            _ if path.ends_with(".pyc") => {
                Opened::Data(Digest::of(store.get(blob)?.get(PYC_HEADER..).unwrap_or_default()))
            }
            _ if head.contains(&0) => Opened::Binary(blob),
            _ => Opened::Data(blob),
        };
        opened.insert(path.clone(), file);
    }
    Ok(opened)
}
