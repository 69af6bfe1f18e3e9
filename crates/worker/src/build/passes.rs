//! Replays one compile under the control of `perfsect_passes`.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    ffi::OsString,
    fs, io,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::ExitStatus,
    time::Duration,
};

use anyhow::Result;
use perfsect_families::CompileProcess;
use perfsect_model::{
    Digest, Tree,
    pass::{Alteration, Counter, Listing, SourceLine, Workaround},
    relative, shown,
    spec::{self, Driver},
    task::{
        Alter, Altered, Breakage, Changer, Compile, Controlled, Emit, Exhibit, Exhibited, Failure,
        Fault, FollowPasses, ListCounters, ListPasses, ListSwitches, ListWorkarounds, Preprocessed,
        ShowChange, ShownChange, StoredPipeline, TakeControl,
    },
};
use perfsect_passes::{
    CallInput, CompileDriver, CompileOutcome, CompilerCall, ControlledCompile, Error, GATE,
    RunCompiler, dump,
};
use perfsect_store::Root;
use perfsect_toolchain::Recipe;
use tempfile::TempDir;

use super::{NO_TIMEOUT, assembly, defined_functions, identify::identify, replay::stage_compile};
use crate::{context::Context, launcher::Termination};

/// An altered compile may take this many times the plain one, and this much longer still.
const PATIENCE: (u32, Duration) = (20, Duration::from_secs(20));
const EXCERPT_LINES: usize = 60;

pub fn take_control(context: &mut Context, task: &TakeControl) -> Result<Controlled> {
    let replay = StagedCompile::stage(context, &task.compile, NO_TIMEOUT)?;
    let family = replay.process.family();
    let support = replay.settle(family.probe(replay.driver()))?;
    let compiler = replay.settle(family.control(replay.driver(), support))?;
    let version = replay.settle(compiler.version())?;
    let plain = Some(replay.keep(&replay.built(compiler.build(&Alteration::Skip(Vec::new())))?)?);
    let patience = Duration::from_secs((PATIENCE.0 * replay.last.get() + PATIENCE.1).as_secs());
    let gate = support.gate.then(|| replay.keep(&replay.scratch.path().join(GATE))).transpose()?;
    let tick_syntax = compiler.tick_syntax();
    Ok(Controlled {
        compile: task.compile.clone(),
        support,
        tick_syntax,
        gate,
        version,
        patience,
        plain,
    })
}

pub fn list_passes(context: &mut Context, task: &ListPasses) -> Result<Listing> {
    ask(context, &task.controlled, |compiler| compiler.list(&task.function, &task.skips))
}

pub fn list_counters(context: &mut Context, task: &ListCounters) -> Result<Vec<Counter>> {
    ask(context, &task.controlled, |compiler| compiler.counters(&task.function))
}

pub fn list_workarounds(context: &mut Context, task: &ListWorkarounds) -> Result<Vec<Workaround>> {
    let ListWorkarounds { controlled, function, canonical, skips } = task;
    ask(context, controlled, |compiler| compiler.workarounds(function, canonical, skips))
}

pub fn list_switches(context: &mut Context, task: &ListSwitches) -> Result<Vec<Vec<String>>> {
    ask(context, &task.controlled, |compiler| compiler.switches())
}

pub fn alter(context: &mut Context, task: &Alter) -> Result<Altered> {
    let blob = match (&task.alteration, task.controlled.plain) {
        (Alteration::Skip(skips), Some(plain)) if skips.is_empty() => plain,
        _ => altered(context, task)?,
    };
    Ok(Altered { blob, functions: defined_functions(&context.get(blob)?).into_iter().collect() })
}

fn altered(context: &mut Context, task: &Alter) -> Result<Digest> {
    let replay = StagedCompile::stage(context, &task.controlled.compile, task.controlled.patience)?;
    if let Alteration::Resume { ir: input, .. } | Alteration::Source(input) = task.alteration {
        replay.place(input, &input.to_string())?;
    }
    let compiler = replay.compiler(&task.controlled)?;
    let path = replay.built(match (compiler.build(&task.alteration), &task.alteration) {
        // Runs and ticks that do not happen anyway are off, which is no failure.
        (Ok(CompileOutcome::NoEffect), Alteration::Skip(_) | Alteration::Ticks(_)) => {
            compiler.build(&Alteration::Skip(Vec::new()))
        }
        (outcome, _) => outcome,
    })?;
    replay.keep(&path)
}

pub fn show_change(context: &mut Context, task: &ShowChange) -> Result<ShownChange> {
    let change = ask(context, &task.controlled, |compiler| match &task.by {
        Changer::Execution(id) => compiler.execution_change(&task.function, id),
        Changer::Tick { setting, tick } => {
            Ok(compiler.tick_change(&task.function, setting, *tick)?.1)
        }
    })?;
    let recipe: Recipe = context.get_value(task.controlled.compile.recipe)?;
    let root = context.core.building.root().clone();
    let lines = change.lines.into_iter().map(|line| in_tree(&root, &recipe, line)).collect();
    let [diff, before, after] =
        [change.diff, change.before, change.after].map(|t| root.to_shown(&t));
    Ok(ShownChange {
        lines,
        excerpt: diff.split_inclusive('\n').take(EXCERPT_LINES).collect(),
        diff: keep_text(context, &diff)?,
        before: keep_text(context, &before)?,
        after: keep_text(context, &after)?,
    })
}

pub fn exhibit(context: &mut Context, task: &Exhibit) -> Result<Exhibited> {
    let as_built = Compile { emit: Emit::Object, ..task.controlled.compile.clone() };
    let replay = StagedCompile::stage(context, &as_built, NO_TIMEOUT)?;
    let compiler = replay.compiler(&task.controlled)?;
    let source = compiler.preprocess().ok().map(|path| {
        let (words, files) = replay.standing_alone()?;
        // Line markers name the sandbox, which will be gone.
        let text = replay.root.to_shown(&String::from_utf8_lossy(&fs::read(&path)?));
        anyhow::Ok(Preprocessed {
            blob: keep_text(&mut replay.context.borrow_mut(), &text)?,
            extension: path.extension().unwrap_or_default().to_string_lossy().into_owned(),
            words,
            files,
        })
    });
    let mut remarks = compiler.remarks(&task.function).ok();
    for remark in remarks.iter_mut().flatten() {
        remark.at = remark.at.take().map(|at| in_tree(&replay.root, &replay.recipe, at));
    }
    replay.settle(Ok(()))?;
    drop(compiler);
    let StagedCompile { recipe, .. } = replay;
    let assembly = assembly::annotated(context, &recipe, task)?;
    let assembly = assembly.map(|text| keep_text(context, &text)).transpose()?;
    Ok(Exhibited { source: source.transpose()?, assembly, remarks })
}

pub fn follow_passes(context: &mut Context, task: &FollowPasses) -> Result<StoredPipeline> {
    let as_built = Compile { emit: Emit::Object, ..task.controlled.compile.clone() };
    let replay = StagedCompile::stage(context, &as_built, NO_TIMEOUT)?;
    let pipeline = dump::follow(&replay.compiler(&task.controlled)?, &task.function);
    replay.settle(Ok(()))?;
    let mut pipeline = pipeline.map_err(|error| unbuildable(error.to_string()))?;
    let StagedCompile { root, .. } = replay;
    pipeline.stages.iter_mut().for_each(|stage| stage.text = root.to_shown(&stage.text));
    let text = keep_text(context, &pipeline.to_string())?;
    let json = context.worker.store.put_value(&pipeline.abridged())?;
    context.produced.insert(json);
    Ok(StoredPipeline { text, json })
}

fn ask<T>(
    context: &mut Context,
    controlled: &Controlled,
    question: impl FnOnce(&ControlledCompile) -> Result<T, Error>,
) -> Result<T> {
    let replay = StagedCompile::stage(context, &controlled.compile, NO_TIMEOUT)?;
    replay.settle(question(&replay.compiler(controlled)?))
}

pub(super) fn keep_text(context: &mut Context, text: &str) -> Result<Digest> {
    let blob = context.worker.store.put(text.as_bytes())?;
    context.produced.insert(blob);
    Ok(blob)
}

/// Names a file of the user's by its path from the top of their tree.
fn in_tree(root: &Root, recipe: &Recipe, line: SourceLine) -> SourceLine {
    let path = Path::new(&root.to_local(&recipe.directory)).join(&line.file).canonicalize();
    let Ok(path) = path else { return line };
    let file = root.relative(&path).map_or(path.display().to_string(), |own| shown(own).to_owned());
    SourceLine { file, ..line }
}

/// One compile, laid out in the sandbox and ready to be run any number of times.
pub(super) struct StagedCompile<'c, 'w> {
    pub context: RefCell<&'c mut Context<'w>>,
    pub recipe: Recipe,
    pub root: Root,
    pub process: CompileProcess,
    pub scratch: TempDir,
    timeout: Duration,
    /// How long the latest call took.
    pub last: Cell<Duration>,
    pub last_cpu: Cell<Duration>,
    /// What went wrong with the worker rather than with the compile, such as a revoked lease.
    ours: RefCell<Option<anyhow::Error>>,
}

impl<'c, 'w> StagedCompile<'c, 'w> {
    pub fn stage(
        context: &'c mut Context<'w>,
        compile: &Compile,
        timeout: Duration,
    ) -> Result<Self> {
        let recipe: Recipe = context.get_value(compile.recipe)?;
        let root = stage_compile(context, &recipe)?;
        let compiler = compile.tools.compiler.with(&recipe.family.emit_flags(compile.emit));
        let call = recipe.compile_call(&compiler, &root);
        let directory = root.to_local(&recipe.directory);
        let family = match (&recipe.driver, &compiler.cxx) {
            (Driver::Main, _) | (Driver::Cxx, None) => recipe.family,
            // It need not be of the same family as the side's own program.
            (Driver::Cxx | Driver::Host(_), _) => {
                let program = call.program.clone();
                let alone = spec::Compiler { program, cxx: None, flags: Vec::new() };
                identify(context, &alone, &recipe.environment)?.family
            }
        };
        let process =
            CompileProcess::new(family, &call.program, &call.arguments, directory.as_ref())
                .map_err(|error| unbuildable(error.to_string()))?
                .in_sandbox();
        Ok(Self {
            scratch: tempfile::tempdir_in(&context.core.directory)?,
            context: RefCell::new(context),
            recipe,
            root,
            process,
            timeout,
            last: Cell::default(),
            last_cpu: Cell::default(),
            ours: RefCell::default(),
        })
    }

    pub fn compiler(&self, controlled: &Controlled) -> Result<ControlledCompile<'_>> {
        controlled.gate.iter().try_for_each(|gate| self.place(*gate, GATE))?;
        // A recipe that an earlier release stored may name GCC where the probe found clang.
        let family = perfsect_families::named(controlled.support.family);
        let family = family.unwrap_or(self.process.family());
        self.settle(family.control(self.driver(), controlled.support))
    }

    pub fn driver(&self) -> CompileDriver<'_> {
        CompileDriver { compile: self, scratch: self.scratch.path() }
    }

    /// The options with which the preprocessed source compiles at the top of the tree, and the files
    /// that they need there.
    fn standing_alone(&self) -> Result<(Vec<String>, BTreeMap<String, Digest>)> {
        let inputs: Tree = self.context.borrow().get_value(self.recipe.inputs)?;
        let blob = |path: &str| inputs.get(path)?.digest();
        let profile = inputs.keys().filter(|path| path.ends_with(".gcda")).find_map(|p| blob(p));
        let directory = Path::new(&self.root.to_local(&self.recipe.directory)).to_owned();
        let from_top = |word: &str| relative(&self.root.to_stored(word));
        let (mut words, mut files) = (Vec::new(), BTreeMap::new());
        for word in self.process.bare().iter().map(|word| word.to_string_lossy()) {
            let (option, value) = word.split_once('=').unwrap_or((&word, ""));
            let path = directory.join(value).canonicalize().unwrap_or_default();
            // Clang takes a directory for the profile of this name in it.
            let path = if path.is_dir() { path.join("default.profdata") } else { path };
            match self.root.relative(&path).and_then(blob).filter(|_| !value.is_empty()) {
                _ if profile.is_some() && option == "-fprofile-dir" => {}
                _ if profile.is_some() && option == "-fprofile-use" => words.push(option.into()),
                Some(file) if option.starts_with("-f") => {
                    let path = from_top(&path.to_string_lossy());
                    words.push(format!("{option}={path}"));
                    files.insert(path, file);
                }
                _ => words.push(from_top(&word)),
            }
        }
        if let Some(profile) = profile {
            let name = from_top(&self.process.auxiliary_name());
            files.insert(format!("{name}.gcda"), profile);
            words.extend(["-dumpdir".into(), String::new(), "-dumpbase".into(), name]);
        }
        Ok((words, files))
    }

    /// Puts a blob into the scratch directory.
    fn place(&self, blob: Digest, name: &str) -> Result<()> {
        let mut file = fs::File::create(self.scratch.path().join(name))?;
        Ok(self.root.copy_to_local(&self.context.borrow().get(blob)?[..], &mut file)?)
    }

    /// A question without an answer is an outcome, unless the worker is at fault.
    pub fn settle<T>(&self, answer: Result<T, Error>) -> Result<T> {
        match (self.ours.take(), answer) {
            (Some(error), _) => Err(error),
            (None, Ok(answer)) => Ok(answer),
            (None, Err(Error::Failed(log))) => Err(self.broken("the compile failed", &log)),
            (None, Err(error)) => Err(unbuildable(self.root.to_shown(&error.to_string()))),
        }
    }

    pub fn built(&self, outcome: Result<CompileOutcome, Error>) -> Result<std::path::PathBuf> {
        match self.settle(outcome)? {
            CompileOutcome::Built(path) => Ok(path),
            CompileOutcome::NoEffect => Err(unbuildable("the compiler ignored the switch".into())),
            CompileOutcome::Crashed(log) => Err(self.broken("the compiler crashed", &log)),
            CompileOutcome::Rejected(log) => Err(self.broken("the compiler refused", &log)),
            CompileOutcome::Unsupported(why) => Err(unbuildable(why)),
        }
    }

    fn broken(&self, what: &str, log: &str) -> anyhow::Error {
        Failure::broken(Fault::Build, what, self.root.to_shown(log)).into()
    }

    fn keep(&self, path: &Path) -> Result<Digest> {
        let mut context = self.context.borrow_mut();
        let blob = self.root.store_file(&context.worker.store, path)?;
        context.produced.insert(blob);
        Ok(blob)
    }
}

fn unbuildable(what: String) -> anyhow::Error {
    Failure::Broken(Breakage::unbuildable(what)).into()
}

impl RunCompiler for StagedCompile<'_, '_> {
    fn run(&self, call: &CompilerCall<'_>) -> io::Result<ExitStatus> {
        self.process.run_with(call, |words| self.launch(call, &words))
    }
}

impl StagedCompile<'_, '_> {
    fn launch(&self, call: &CompilerCall<'_>, words: &[OsString]) -> io::Result<ExitStatus> {
        let mut context = self.context.borrow_mut();
        let mut program = Vec::from_iter(words.iter().map(|word| word.display().to_string()));
        let arguments = program.split_off(self.process.program().len());
        let words = self.recipe.command(program, arguments, &self.root)?;
        let mut launch = context.step_command(&self.recipe, words, self.timeout);
        launch.environment.insert(CompileProcess::LOCALE.0.into(), CompileProcess::LOCALE.1.into());
        (launch.stdout, launch.stderr) = (call.stdout.to_owned(), call.stderr.to_owned());
        context.cost.compiles += u64::from(!matches!(call.input, CallInput::Bare));
        let finished = context.core.launcher.run(launch).map_err(|error| {
            self.ours.replace(Some(error));
            io::Error::other("the worker failed")
        })?;
        self.last.set(finished.wall);
        self.last_cpu.set(finished.cpu);
        match finished.end {
            Termination::Exited(status) => Ok(ExitStatus::from_raw(status << 8)),
            Termination::Signalled(number) => Ok(ExitStatus::from_raw(number)),
            end => Err(io::Error::other(format!("it {end}"))),
        }
    }
}
