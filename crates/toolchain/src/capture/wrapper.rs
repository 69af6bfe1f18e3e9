//! What runs when a build calls a shim.

use std::{
    env,
    fs::{self, File},
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{self, Command, ExitStatus},
    time::SystemTime,
};

use anyhow::{Context, Result, anyhow};
use perfsect_model::{
    Digest, Entry, TREE, Tree,
    options::asks_for_native,
    shown,
    spec::{Driver, Environment},
    task::{Layout, Served},
};
use perfsect_store::Store;

use super::{BLOBS, Config, Mode, RECORDS, Record, SHIMS, Step, files::Files, lto, rustc, shims};
use crate::{
    Recipe,
    command_line::{CompileCommand, Invocation, LinkCommand, Stage, name_files_after_program},
    driver,
    environment::Used,
    observe::{
        View,
        build::{StepAccesses, mailbox},
    },
    processor, recipe,
    response_file::Syntax,
};

/// Set for the real compiler, in case it is a script that calls a shim by its path.
const INSIDE: &str = "PERFSECT_INSIDE_COMPILER";

/// These describe the build tool's own processes, which are gone when a step is replayed.
const NOT_REPLAYED: [&str; 7] =
    ["MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CARGO_MAKEFLAGS", "OLDPWD", "SHLVL", "_"];

/// Runs a compiler for a shim called `name`, and returns its exit status.
pub fn wrap(config: &Path, name: &str, arguments: &[String]) -> Result<ExitStatus> {
    if env::var_os(INSIDE).is_some() {
        return Err(Command::new(name).args(arguments).exec())
            .context(format!("cannot run {name}"));
    }
    let config = Config::read(config)?;
    let shims = config.root().join(SHIMS);
    let path = env::var("PATH").unwrap_or_default();
    let path =
        path.split(':').filter(|entry| Path::new(entry) != shims).collect::<Vec<_>>().join(":");
    let wrapper = Wrapper {
        store: Store::open(&config.root().join(BLOBS))?,
        driver: config.driver(name),
        directory: env::current_dir()?,
        path,
        relocated_variables: relocated_variables(&config.view),
        config,
    };
    match wrapper.driver {
        Driver::Rust => wrapper.rustc(&wrapper.relocated(arguments)),
        _ => wrapper.cc(arguments),
    }
}

/// The variables that name the user's tree, such as `PWD` after a `cd` to it.
fn relocated_variables(view: &View) -> Environment {
    let relocated = env::vars_os().filter_map(|(name, value)| {
        let (name, value) = (name.into_string().ok()?, value.into_string().ok()?);
        let moved = view.root().to_local(&view.aliases().relocate(&value));
        (moved != value && !name.ends_with("HOME")).then_some((name, moved))
    });
    relocated.collect()
}

struct Wrapper {
    config: Config,
    store: Store,
    driver: Driver,
    directory: PathBuf,
    /// The build's PATH without the shims.
    path: String,
    relocated_variables: Environment,
}

/// A step that has run.
struct Ran<'a> {
    status: ExitStatus,
    inputs: Files<'a>,
    written: Files<'a>,
    is_native: bool,
    /// It named a file by the user's own path for it.
    was_redirected: bool,
}

impl Wrapper {
    fn cc(&self, arguments: &[String]) -> Result<ExitStatus> {
        let root = self.config.root();
        let scratch = |output: &str, index| {
            let name =
                Digest::of_value(&root.to_stored(&self.directory.join(output).to_string_lossy()));
            root.join(format!("tmp/{name:?}-{index}.o")).display().to_string()
        };
        let expanded = self.relocated(&Syntax::Quoted.expand(arguments));
        let (mut compiles, link) = match Invocation::parse(&expanded, scratch) {
            Invocation::Builds { compiles, link } => (compiles, link),
            Invocation::Precompiles(header) => return self.precompile(&header),
            Invocation::Other => return self.record(self.run(arguments, Stage::Compile)?, None),
        };
        if link.is_some() && self.config.identity.names_files_after_program() {
            let whole = [&expanded[..], &self.config.compiler.flags].concat();
            name_files_after_program(&mut compiles, &whole);
        }
        for compile in &compiles {
            let status = self.compile(compile)?;
            if !status.success() {
                return Ok(status);
            }
        }
        link.map_or(Ok(ExitStatus::default()), |link| self.link(&link))
    }

    fn compile(&self, compile: &CompileCommand) -> Result<ExitStatus> {
        let source = self.source_name(&compile.source);
        if let Mode::Serve(layout) = self.config.mode
            && self.serve(&source, compile, layout)?
        {
            return Ok(ExitStatus::default());
        }
        let mut ran = self.run(&compile.arguments, Stage::Compile)?;
        let step = self.step(&mut ran, &compile.output, |ran, output, object| {
            Ok(Step::Compile {
                source,
                recipe: self.recipe(&compile.arguments, ran, output)?,
                object,
            })
        })?;
        self.record(ran, step)
    }

    fn precompile(&self, compile: &CompileCommand) -> Result<ExitStatus> {
        let header = self.config.root().to_stored(&self.resolve(&compile.source).to_string_lossy());
        let mut ran = self.run(&compile.arguments, Stage::Compile)?;
        let step = self.step(&mut ran, &compile.output, |ran, output, product| {
            let recipe = self.recipe(&compile.arguments, ran, output)?;
            Ok(Step::Precompile { header, recipe, product })
        })?;
        self.record(ran, step)
    }

    fn link(&self, link: &LinkCommand) -> Result<ExitStatus> {
        let keeps_natives = self.config.mode == Mode::Record
            && lto::uses_lld(link.arguments.iter().chain(&self.config.compiler.flags));
        let mut arguments = link.arguments.clone();
        arguments.extend(keeps_natives.then(|| lto::KEEP_NATIVE_OBJECTS.to_owned()));
        let mut ran = self.run(&arguments, Stage::Link)?;
        let step = self.step(&mut ran, &link.output, |ran, output, product| {
            let natives =
                lto::take_natives(self.config.root(), &self.store, &mut ran.written.inside)?;
            let slots = ran.inputs.take_slots()?;
            let recipe = Recipe { slots, ..self.recipe(&link.arguments, ran, output)? };
            Ok(Step::Link { recipe, product, natives })
        })?;
        self.record(ran, step)
    }

    fn rustc(&self, arguments: &[String]) -> Result<ExitStatus> {
        let arguments = &Syntax::Lines.expand(arguments);
        let compiled = rustc::CrateCommand::parse(arguments);
        let mut command = self.command(arguments, Stage::Compile)?;
        // One that links must find the linker's shim.
        if !compiled.as_ref().is_some_and(|compiled| compiled.links) {
            command.env("PATH", &self.path).env(INSIDE, "1");
        }
        let ran = self.observed(command)?;
        let step = match compiled.filter(|_| ran.status.success()) {
            Some(rustc::CrateCommand { name, stem, replay, .. }) => {
                let recipe = self.recipe(&replay, &ran, rustc::REPLAYED_OBJECT.to_owned())?;
                Some(Step::Crate { name, stem, recipe })
            }
            None => None,
        };
        self.record(ran, step)
    }

    fn files(&self) -> Files<'_> {
        Files::new(self.config.root(), &self.store)
    }

    fn command(&self, arguments: &[String], stage: Stage) -> Result<Command> {
        let call = driver::call(&self.config.compiler, &self.driver, arguments, stage, &self.path);
        let words = recipe::command_line(call, self.config.root())?;
        let program = which::which_in(&words[0], Some(&self.path), &self.directory)
            .map_err(|_| anyhow!("cannot find the compiler {}", words[0]))?;
        let mut command = Command::new(program);
        let variables = self.relocated_variables.iter().filter(|(name, _)| *name != "PATH");
        command.args(&words[1..]).envs(variables);
        Ok(command)
    }

    fn run(&self, arguments: &[String], stage: Stage) -> Result<Ran<'_>> {
        let mut command = self.command(arguments, stage)?;
        command.env("PATH", &self.path).env(INSIDE, "1");
        self.observed(command)
    }

    /// Runs a compiler, and asks the build's tracer which files it used.
    fn observed(&self, mut command: Command) -> Result<Ran<'_>> {
        let status = command.status()?;
        let mailbox = mailbox(&self.config, process::id());
        let answer = fs::read(&mailbox).context(
            "the compiler was called by a server that was running before the build began, where \
             perfsect cannot observe it; stop that server, or build without it",
        )?;
        fs::remove_file(mailbox)?;
        let StepAccesses { accesses, was_redirected } = serde_json::from_slice(&answer)?;
        let (mut inputs, mut written) = (self.files(), self.files());
        if self.config.mode == Mode::Record {
            inputs.add_inputs(&accesses, &self.path)?;
            inputs.outside.retain(|path| !self.config.view.has_copy(path));
            accesses.written.iter().try_for_each(|path| written.add(path))?;
        }
        let words = Vec::from_iter(command.get_args().map(|word| word.display().to_string()));
        let is_native = asks_for_native(&Syntax::of(&self.driver).expand(&words))
            || processor::is_asked_for_in(&accesses.executed, &accesses.read);
        Ok(Ran { status, inputs, written, is_native, was_redirected })
    }

    /// Arguments whose paths lead without the tracer where they lead with it. A replay has none, and
    /// neither has a program that finds its library or data by a path that was compiled into it.
    fn relocated(&self, arguments: &[String]) -> Vec<String> {
        let mut view = self.config.view.clone();
        arguments.iter().map(|word| view.relocate_argument(word, &self.directory)).collect()
    }

    /// Describes a step that succeeded, given where its output is and what that holds.
    fn step(
        &self,
        ran: &mut Ran,
        output: &str,
        describe: impl FnOnce(&mut Ran, String, Digest) -> Result<Step>,
    ) -> Result<Option<Step>> {
        let wanted = ran.status.success() && self.config.mode == Mode::Record;
        let Some(output) = fs::canonicalize(output).ok().filter(|_| wanted) else {
            return Ok(None);
        };
        let is_kept =
            |path: &&str| [TREE, "tmp"].iter().any(|top| Path::new(path).starts_with(top));
        let Some(relative) = self.config.root().relative(&output).filter(is_kept) else {
            return Ok(Some(Step::Outside(output)));
        };
        ran.inputs.add(&self.directory)?;
        ran.inputs.add(output.parent().unwrap_or(&self.directory))?;
        ran.inputs.inside.remove(relative);
        ran.written.inside.remove(relative);
        let blob = self.config.root().store_file(&self.store, &output)?;
        describe(ran, relative.to_owned(), blob).map(Some)
    }

    fn recipe(&self, arguments: &[String], ran: &Ran, output: String) -> Result<Recipe> {
        let root = self.config.root();
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, root.to_stored(value.to_str()?)))
        };
        let mut environment: Environment = env::vars_os().filter_map(text).collect();
        let relocated = self.relocated_variables.iter();
        environment.extend(relocated.map(|(name, value)| (name.clone(), root.to_stored(value))));
        environment.retain(|name, _| !NOT_REPLAYED.contains(&name.as_str()));
        environment.insert("PATH".into(), root.to_stored(&self.path));
        let inside = ran.inputs.inside.iter().map(|(path, entry)| {
            let may_have_run = matches!(entry, Entry::Executable(_));
            (root.join(path), if may_have_run { Used::Executed } else { Used::Read })
        });
        let outside = ran.inputs.outside.iter().map(|path| (path.clone(), Used::Executed));
        self.config.inherited.withhold(&mut environment, root, inside.chain(outside));
        // No tracer will send a replay to the copy, as for `#include "/the/tree/a.h"`.
        let aliases = self.config.view.aliases();
        let inputs =
            aliases.relocate_files(&ran.inputs.inside, &self.store, |_| ran.was_redirected)?;
        let mut byproducts: Tree = ran.written.inside.clone();
        byproducts.retain(|path, entry| entry.digest().is_some() && path.starts_with(TREE));
        Ok(Recipe {
            driver: self.driver.clone(),
            family: self.config.identity.family,
            arguments: arguments.iter().map(|word| root.to_stored(word)).collect(),
            directory: root.to_stored(&self.directory.to_string_lossy()),
            environment,
            inputs: self.store.put_value(&inputs)?,
            output,
            byproducts,
            slots: Vec::new(),
        })
    }

    fn record(&self, ran: Ran, step: Option<Step>) -> Result<ExitStatus> {
        let record = Record {
            host_read: ran.inputs.outside,
            host_written: ran.written.outside,
            is_native: ran.is_native,
            step,
        };
        // Names sort by time, so a step comes after those whose outputs it read.
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos();
        let path = self.config.root().join(format!("{RECORDS}/{now:024}-{}", process::id()));
        fs::write(path, serde_json::to_vec(&record)?)?;
        Ok(ran.status)
    }

    fn source_name(&self, source: &str) -> String {
        let path = self.resolve(source);
        self.config
            .root()
            .relative(&path)
            .map_or(path.display().to_string(), |p| shown(p).to_owned())
    }

    /// Resolves the directory only: the file may not exist yet, or be known by a symlink's name.
    fn resolve(&self, path: &str) -> PathBuf {
        let path = self.directory.join(path);
        match (path.parent().map(fs::canonicalize), path.file_name()) {
            (Some(Ok(directory)), Some(name)) => directory.join(name),
            _ => path,
        }
    }

    /// Writes the object and the byproducts of a compile, if they were given.
    fn serve(&self, source: &str, compile: &CompileCommand, layout: Layout) -> Result<bool> {
        let (root, output) = (self.config.root(), self.resolve(&compile.output));
        let arguments: Vec<String> = compile.arguments.iter().map(|w| root.to_stored(w)).collect();
        let relative = root.relative(&output).unwrap_or_default();
        let places = shims::served_paths(root, source, relative, &arguments);
        let Some(json) = places.iter().find_map(|path| fs::read(path).ok()) else {
            return Ok(false);
        };
        let served: Served = serde_json::from_slice(&json)?;
        let object = crate::lay_out(self.store.get(served.object)?, source, layout)?;
        root.copy_to_local(&object[..], &mut File::create(output)?)?;
        for (path, entry) in self.store.get_value::<Recipe>(served.recipe)?.byproducts {
            match (entry.digest(), File::create(root.join(path))) {
                (Some(blob), Ok(mut file)) => {
                    root.copy_to_local(self.store.reader(blob)?, &mut file)?
                }
                (_, Err(error)) if error.kind() != io::ErrorKind::NotFound => Err(error)?,
                _ => {}
            }
        }
        Ok(true)
    }
}
