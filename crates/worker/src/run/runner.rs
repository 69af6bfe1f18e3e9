//! One run of a variant: a clean directory, `--prepare`, the command, and the checks that keep a
//! broken run from ever becoming a timing.

use std::{
    cell::OnceCell,
    fs::{self, File},
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use perfsect_model::{
    Digest, Entry, ROOT, TREE, Tree,
    spec::Metric,
    task::{Expected, Failure, Fault, Layout, Program, Setup, Spread},
};
use perfsect_store::Root;

use super::{
    command,
    meter::Meter,
    parallelism::{self, Parallelism},
};
use crate::{
    context::{Context, shell, skeleton, tail},
    host::{self, System},
    launcher::{Excess, FinishedCommand, Launch, Termination},
    stage::SandboxContents,
};

/// What the `pass-fail` metric makes of a run.
const PASSED: f64 = 1.0;
const FAILED: f64 = 2.0;

/// The environment grows by up to a page, which moves the stack.
const MAX_PADDING: u64 = 4096;

/// A pair this short is little but the start of two processes. Copying would take much of its time,
/// and its noise is far larger than the effect of where one copy lies in memory. So such pairs
/// share a copy for a while.
const BRIEF_PAIR: Duration = Duration::from_millis(5);
const COPY_LASTS: Duration = Duration::from_millis(50);

pub struct Runner<'a, 'c> {
    pub context: &'a mut Context<'c>,
    pub meter: Meter,
    pub root: Root,
    pub setup: &'a Setup,
    layout: Layout,
    /// Standard output and error.
    pub outputs: [PathBuf; 2],
    /// The digest of no output at all.
    silence: Digest,
    /// When the latest pair began, and the latest that got fresh copies.
    pairs_began: Option<[Instant; 2]>,
    /// Whether this pair gets a fresh copy even of a program that is the same in both variants.
    copies: bool,
    /// While this is set, runs are watched, and it describes the latest.
    pub parallelism: Option<Parallelism>,
}

/// A program whose files are all on this worker.
pub struct LoadedProgram {
    pub tree: Arc<Tree>,
    digest: Digest,
    products: Tree,
    command: String,
    /// The path that the command starts with.
    program: String,
    launch: OnceCell<Arc<Launch>>,
}

impl<'a, 'c> Runner<'a, 'c> {
    pub fn new(context: &'a mut Context<'c>, setup: &'a Setup, layout: Layout) -> Result<Self> {
        for path in &setup.benchmark.data {
            let why = match fs::metadata(path) {
                Ok(_) => continue,
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    format!("--data {path} is closed to the user that the worker runs tasks as")
                }
                Err(_) => {
                    format!("--data {path} does not exist; put it on each worker that measures")
                }
            };
            return Err(Failure::Unfit(why).into());
        }
        // A runner inside the tree cannot be looked for, since the tree is not laid out yet.
        let runner = setup.benchmark.runner.first().filter(|name| !name.starts_with(ROOT));
        let path = setup.benchmark.environment.get("PATH");
        let path = path.filter(|path| !path.contains(ROOT));
        if let Some((name, _)) =
            runner.zip(path).filter(|(name, path)| which::which_in(name, Some(path), "/").is_err())
        {
            let why = format!("--runner {name} cannot be found; install it, or give its path");
            return Err(Failure::Unfit(why).into());
        }
        if setup.spread != Spread::Nowhere {
            let isolated = host::isolated(&System::from_environment());
            if context.cpus.iter().any(|cpu| isolated.contains(cpu)) {
                let why = "the benchmark is parallel, and the kernel does not spread threads over \
                           isolated CPUs; use other CPUs, or give --cores if it places its own threads";
                return Err(Failure::Unfit(why.into()).into());
            }
        }
        if setup.spread == Spread::Siblings || setup.benchmark.cores.is_none() {
            let siblings = context.worker.topology.siblings(&context.cpus);
            context.cpus.extend(siblings);
        }
        let meter = Meter::new(setup, &context.cpus)?;
        context.core.stage.enter(&context.investigation);
        Ok(Self {
            root: context.core.running.root().clone(),
            outputs: ["stdout", "stderr"].map(|name| context.core.directory.join(name)),
            silence: Digest::of(b""),
            context,
            meter,
            setup,
            layout,
            pairs_began: None,
            copies: true,
            parallelism: None,
        })
    }

    /// Both runs of a pair are treated alike.
    pub fn begin_pair(&mut self) {
        let now = Instant::now();
        let is_shared =
            |[last, copied]: &[Instant; 2]| now - *last < BRIEF_PAIR && now - *copied < COPY_LASTS;
        let shared = self.pairs_began.filter(is_shared);
        self.copies = shared.is_none();
        self.pairs_began = Some([now, shared.map_or(now, |[_, copied]| copied)]);
    }

    pub fn needs_warmup(&self) -> bool {
        !self.meter.is_repeatable() && self.setup.benchmark.metric != Metric::PassFail
    }

    pub fn load(&mut self, program: &Program) -> Result<LoadedProgram> {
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
        let (digest, command) = (program.tree, self.root.to_local(&program.command));
        let first = command.split(' ').next().unwrap_or_default();
        let program = format!("{TREE}/{}", first.trim_start_matches("./"));
        Ok(LoadedProgram { tree, digest, products, command, program, launch: OnceCell::new() })
    }

    /// The metric's value for one checked run.
    pub fn value(&mut self, variant: &LoadedProgram) -> Result<f64> {
        let run = self.time(variant);
        if self.setup.benchmark.metric != Metric::PassFail {
            return Ok(run?.0);
        }
        match run {
            Ok(_) => Ok(PASSED),
            Err(error) if is_failed_test(&error) => Ok(FAILED),
            Err(error) => Err(error),
        }
    }

    pub fn run(&mut self, variant: &LoadedProgram) -> Result<(f64, Expected)> {
        let (value, status) = self.time(variant)?;
        Ok((value, self.behaviour(status)?))
    }

    /// The metric's value and the exit status.
    fn time(&mut self, variant: &LoadedProgram) -> Result<(f64, i32)> {
        loop {
            let mut launch = self.prepare(variant, &[])?;
            let attached = self.meter.attach(self.context, &variant.tree, &mut launch)?;
            self.context.cost.runs += 1;
            let launcher = &mut self.context.core.launcher;
            let finished = match &mut self.parallelism {
                None => launcher.repeat(&launch)?,
                Some(latest) => {
                    let pid = launcher.pid() as u32;
                    let (finished, seen) = parallelism::during(pid, || launcher.repeat(&launch))?;
                    *latest = seen;
                    finished
                }
            };
            let status = self.judge(&finished, &[])?;
            if let Some(value) = self.meter.read(attached, &finished, &self.root, &self.outputs)? {
                return Ok((value, status));
            }
        }
    }

    /// Gets everything ready, and returns the command to time.
    pub fn stage(&mut self, variant: &LoadedProgram) -> Result<Launch> {
        self.stage_under(variant, &[])
    }

    /// The same, with `--prepare` run by a command that starts with `prefix`.
    pub fn stage_under(&mut self, variant: &LoadedProgram, prefix: &[String]) -> Result<Launch> {
        self.prepare(variant, prefix).map(Arc::unwrap_or_clone)
    }

    fn prepare(&mut self, variant: &LoadedProgram, prefix: &[String]) -> Result<Arc<Launch>> {
        self.lay_out(variant)?;
        if let Some(prepare) = &self.setup.benchmark.prepare {
            let words = [prefix, &shell(self.root.to_local(prepare))].concat();
            self.untimed(self.command(words), Fault::Prepare, "--prepare")?;
        }
        let launch = variant.launch.get_or_init(|| {
            let mut launch = self.command(Vec::new());
            let path = launch.environment.get("PATH");
            launch.words =
                command::words(&variant.command, &self.runner(), path, &launch.directory);
            [launch.stdout, launch.stderr] = self.outputs.clone();
            Arc::new(Launch { weighs_memory: matches!(self.meter, Meter::Rss), ..launch })
        });
        Ok(launch.clone())
    }

    /// Both variants run at the same path, each time from a fresh copy: which pages of memory hold
    /// a file is part of its layout too.
    fn lay_out(&mut self, variant: &LoadedProgram) -> Result<()> {
        let Context { core, worker, .. } = &mut *self.context;
        let LoadedProgram { tree, digest, products, program, .. } = variant;
        let fresh = self.copies.then_some(program.as_str());
        let scene = SandboxContents { tree, digest: *digest, products, fresh };
        Ok(core.stage.set(&mut core.running, &worker.store, scene)?)
    }

    pub fn launch(&mut self, launch: Launch) -> Result<FinishedCommand> {
        self.context.cost.runs += 1;
        self.context.core.launcher.run(launch)
    }

    /// Fails unless the run behaved as the good end does. Returns its exit status. `--check` is run
    /// by a command that starts with `prefix`.
    pub fn judge(&mut self, finished: &FinishedCommand, prefix: &[String]) -> Result<i32> {
        let Setup { benchmark, expected, .. } = self.setup;
        let [stdout, stderr] = &self.outputs;
        // Only a check can vouch for a good end that exits with something other than 0.
        let fine = |status| {
            expected
                .as_ref()
                .map_or(status == 0 || benchmark.check.is_some(), |e| e.status == status)
        };
        let status = match &finished.end {
            Termination::Exited(status) if *status != 127 && fine(*status) => *status,
            end => {
                let fault = match end {
                    Termination::Exited(127) | Termination::NotStarted(_) => Fault::NotFound,
                    Termination::Exited(_) | Termination::Aborted => Fault::Status,
                    Termination::Signalled(_) => Fault::Crash,
                    Termination::TimedOut(_) => Fault::Timeout,
                    Termination::Exceeded(Excess::Output(_)) => Fault::Flood,
                    Termination::Exceeded(_) => Fault::Limit,
                };
                let logs = [tail(&self.root, stderr)?, tail(&self.root, stdout)?];
                let log = logs.into_iter().find(|log| !log.is_empty() && fault != Fault::Flood);
                return Err(Failure::broken(
                    fault,
                    self.root.to_shown(&format!("the benchmark {end}")),
                    log.unwrap_or_default(),
                )
                .into());
            }
        };
        if let Some(check) = &benchmark.check {
            let mut launch = self.command([prefix, &shell(self.root.to_local(check))].concat());
            launch.environment.extend([
                ("PERFSECT_STDOUT".into(), stdout.display().to_string()),
                ("PERFSECT_STDERR".into(), stderr.display().to_string()),
                ("PERFSECT_STATUS".into(), status.to_string()),
            ]);
            launch.stdin = Some(stdout.clone());
            self.untimed(launch, Fault::Check, "--check")?;
        } else if let Some(Expected { output: Some(good), excerpt, .. }) = expected
            && *good != if finished.is_silent { self.silence } else { self.output()? }
        {
            let log = format!("good:\n{excerpt}\nthis one:\n{}", tail(&self.root, stdout)?);
            let what = "the benchmark printed other output than the good build's";
            return Err(Failure::broken(Fault::Output, what, log).into());
        }
        Ok(status)
    }

    /// What the latest run did, for others to be judged by.
    pub fn behaviour(&self, status: i32) -> Result<Expected> {
        let printed = self.meter.first_printed();
        if self.setup.benchmark.check.is_some() {
            return Ok(Expected { status, output: None, excerpt: String::new(), printed });
        }
        let excerpt = tail(&self.root, &self.outputs[0])?;
        Ok(Expected { status, output: Some(self.output()?), excerpt, printed })
    }

    fn output(&self) -> io::Result<Digest> {
        self.meter.output_digest(&self.root, File::open(&self.outputs[0])?)
    }

    fn untimed(&mut self, launch: Launch, fault: Fault, what: &str) -> Result<()> {
        match self.context.core.launcher.run(launch)?.end {
            Termination::SUCCESS => Ok(()),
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
            ("PERFSECT_PADDING".into(), "x".repeat((self.layout.0 % MAX_PADDING) as usize)),
            (command::RUNNER_VARIABLE.into(), self.runner().join(" ")),
        ]);
        launch
    }

    fn runner(&self) -> Vec<String> {
        self.setup.benchmark.runner.iter().map(|word| self.root.to_local(word)).collect()
    }
}

/// Whether the test itself failed, rather than its set-up or the farm.
pub fn is_failed_test(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Failure::Broken(breakage))
        if !matches!(breakage.fault, Fault::Prepare | Fault::NotFound))
}
