//! One run of a variant: a clean directory, `--prepare`, the command, and the checks that keep a
//! broken run from ever becoming a timing.

use std::{fs::File, path::PathBuf, sync::Arc};

use anyhow::Result;
use perfsect_model::{
    Entry, ROOT, TREE, Tree,
    spec::Metric,
    task::{Expected, Failure, Fault, Layout, Program, Setup},
};
use perfsect_store::Root;

use super::{command, meter::Meter};
use crate::{
    context::{Context, shell, skeleton, tail},
    launcher::{End, Finished, Launch},
};

/// What the `pass-fail` metric makes of a run.
const PASSED: f64 = 1.0;
const FAILED: f64 = 2.0;

/// The environment grows by up to a page, which moves the stack.
const MOST_PADDING: u64 = 4096;

pub struct Runner<'a, 'c> {
    pub context: &'a mut Context<'c>,
    pub meter: Meter,
    pub root: Root,
    pub setup: &'a Setup,
    layout: Layout,
}

/// A program whose files are all on this worker.
pub struct Variant {
    pub tree: Arc<Tree>,
    products: Tree,
    command: String,
}

impl<'a, 'c> Runner<'a, 'c> {
    pub fn new(context: &'a mut Context<'c>, setup: &'a Setup, layout: Layout) -> Result<Self> {
        if let Some(path) = setup.benchmark.data.iter().find(|path| !PathBuf::from(path).exists()) {
            let why = format!("--data {path} does not exist; put it on each worker that measures");
            return Err(Failure::Unfit(why).into());
        }
        // One in the tree is not laid out yet.
        let runner = setup.benchmark.runner.first().filter(|name| !name.starts_with(ROOT));
        let path = setup.benchmark.environment.get("PATH");
        let path = path.filter(|path| !path.contains(ROOT));
        if let Some((name, _)) =
            runner.zip(path).filter(|(name, path)| which::which_in(name, Some(path), "/").is_err())
        {
            let why = format!("--runner {name} cannot be found; install it, or give its path");
            return Err(Failure::Unfit(why).into());
        }
        let meter = Meter::new(&setup.benchmark)?;
        Ok(Self { root: context.core.running.root().clone(), context, meter, setup, layout })
    }

    pub fn needs_warmth(&self) -> bool {
        !self.meter.is_repeatable() && self.setup.benchmark.metric != Metric::PassFail
    }

    pub fn load(&mut self, program: &Program) -> Result<Variant> {
        let tree = match &self.context.core.last_tree {
            Some((digest, tree)) if *digest == program.tree => tree.clone(),
            _ => Arc::new(self.context.get_tree(program.tree)?),
        };
        self.context.core.last_tree = Some((program.tree, tree.clone()));
        self.context.fetch(program.products.values().copied())?;
        let mut products = skeleton();
        products.extend(
            program.products.iter().map(|(path, blob)| (path.clone(), Entry::Executable(*blob))),
        );
        Ok(Variant { tree, products, command: self.root.to_local(&program.command) })
    }

    /// The metric's value for one checked run.
    pub fn value(&mut self, variant: &Variant) -> Result<f64> {
        let run = self.run(variant);
        if self.setup.benchmark.metric != Metric::PassFail {
            return Ok(run?.0);
        }
        match run {
            Ok(_) => Ok(PASSED),
            Err(error) if is_failed_test(&error) => Ok(FAILED),
            Err(error) => Err(error),
        }
    }

    pub fn run(&mut self, variant: &Variant) -> Result<(f64, Expected)> {
        let mut launch = self.stage(variant)?;
        let reading = self.meter.attach(self.context, &variant.tree, &mut launch)?;
        let finished = self.launch(launch)?;
        let behaviour = self.judge(&finished)?;
        Ok((self.meter.read(reading, &finished, &self.root, &self.outputs())?, behaviour))
    }

    /// Gets everything ready, and returns the command to time.
    pub fn stage(&mut self, variant: &Variant) -> Result<Launch> {
        self.stage_under(variant, &[])
    }

    /// The same, with `--prepare` run by a command that starts with `prefix`.
    pub fn stage_under(&mut self, variant: &Variant, prefix: &[String]) -> Result<Launch> {
        // Both variants run at the same path, each time from a fresh copy: which pages of memory
        // hold a file is part of its layout too.
        let workspace = &mut self.context.core.running;
        variant.products.keys().for_each(|path| workspace.refresh(path));
        let program = variant.command.split(' ').next().unwrap_or_default();
        workspace.refresh(&format!("{TREE}/{}", program.trim_start_matches("./")));
        workspace.sync(&self.context.worker.store, &[&variant.tree, &variant.products])?;
        if let Some(prepare) = &self.setup.benchmark.prepare {
            let words = [prefix, &shell(self.root.to_local(prepare))].concat();
            self.untimed(self.command(words), Fault::Prepare, "--prepare")?;
        }
        let mut launch = self.command(Vec::new());
        let path = launch.environment.get("PATH");
        launch.words = command::words(&variant.command, &self.runner(), path, &launch.directory);
        [launch.stdout, launch.stderr] = self.outputs();
        Ok(launch)
    }

    pub fn launch(&mut self, launch: Launch) -> Result<Finished> {
        self.context.cost.runs += 1;
        self.context.core.launcher.run(launch)
    }

    /// Fails unless the run behaved as the good end does.
    pub fn judge(&mut self, finished: &Finished) -> Result<Expected> {
        let Setup { benchmark, expected, .. } = self.setup;
        let [stdout, stderr] = self.outputs();
        // Only a check can vouch for a good end that exits with something other than 0.
        let fine = |status| {
            expected
                .as_ref()
                .map_or(status == 0 || benchmark.check.is_some(), |e| e.status == status)
        };
        let status = match &finished.end {
            End::Exited(status) if *status != 127 && fine(*status) => *status,
            end => {
                let fault = match end {
                    End::Exited(127) | End::NotStarted(_) => Fault::NotFound,
                    End::Exited(_) | End::Aborted => Fault::Status,
                    End::Signalled(_) => Fault::Crash,
                    End::TimedOut(_) => Fault::Timeout,
                    End::Flooded => Fault::Flood,
                };
                let logs = [tail(&self.root, &stderr)?, tail(&self.root, &stdout)?];
                let log = logs.into_iter().find(|log| !log.is_empty() && fault != Fault::Flood);
                return Err(Failure::broken(
                    fault,
                    format!("the benchmark {end}"),
                    log.unwrap_or_default(),
                )
                .into());
            }
        };
        if let Some(check) = &benchmark.check {
            let mut launch = self.command(shell(self.root.to_local(check)));
            launch.environment.extend([
                ("PERFSECT_STDOUT".into(), stdout.display().to_string()),
                ("PERFSECT_STDERR".into(), stderr.display().to_string()),
                ("PERFSECT_STATUS".into(), status.to_string()),
            ]);
            launch.stdin = Some(stdout);
            self.untimed(launch, Fault::Check, "--check")?;
            return Ok(Expected { status, output: None, excerpt: String::new() });
        }
        let output = self.meter.output_digest(&self.root, File::open(&stdout)?)?;
        let excerpt = tail(&self.root, &stdout)?;
        if let Some(good) =
            expected.as_ref().filter(|e| e.output.is_some_and(|good| good != output))
        {
            let log = format!("good:\n{}\nthis one:\n{excerpt}", good.excerpt);
            let what = "the benchmark printed other output than the good build's";
            return Err(Failure::broken(Fault::Output, what, log).into());
        }
        Ok(Expected { status, output: Some(output), excerpt })
    }

    fn untimed(&mut self, launch: Launch, fault: Fault, what: &str) -> Result<()> {
        match self.context.core.launcher.run(launch)?.end {
            End::SUCCESS => Ok(()),
            end => Err(Failure::broken(
                fault,
                format!("{what} {end}"),
                tail(&self.root, &self.context.log())?,
            )
            .into()),
        }
    }

    fn command(&self, words: Vec<String>) -> Launch {
        let Setup { benchmark, timeout, .. } = self.setup;
        let mut launch = self.context.command(&self.root, words, &benchmark.environment, *timeout);
        launch.environment.extend([
            ("PERFSECT_PADDING".into(), "x".repeat((self.layout.0 % MOST_PADDING) as usize)),
            (command::RUNNER_VARIABLE.into(), self.runner().join(" ")),
        ]);
        launch
    }

    fn runner(&self) -> Vec<String> {
        self.setup.benchmark.runner.iter().map(|word| self.root.to_local(word)).collect()
    }

    fn outputs(&self) -> [PathBuf; 2] {
        ["stdout", "stderr"].map(|name| self.context.core.directory.join(name))
    }
}

/// Whether the test itself failed, rather than its set-up or the farm.
pub fn is_failed_test(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Failure::Broken(breakage))
        if !matches!(breakage.fault, Fault::Prepare | Fault::NotFound))
}
