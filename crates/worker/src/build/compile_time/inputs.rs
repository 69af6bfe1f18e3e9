//! Makes recipes that no build has captured: a typed command's, and those of larger inputs.

use std::{ffi::OsString, fs, path::Path};

use anyhow::Result;
use perfsect_families::CompileProcess;
use perfsect_model::{
    Entry, ROOT, TREE, Tree,
    compile_time::Enlargement,
    spec::{Compiler, Driver, environment::Withheld},
    task::{Adopt, Breakage, Compile, Emit, Enlarge, Enlarged, Failure, Fault, Tools},
};
use perfsect_passes::{CallInput, CompilerCall};
use perfsect_store::Root;
use perfsect_toolchain::{Fingerprint, Recipe, trace::Accesses};

use super::staged;
use crate::{
    build::{NO_TIMEOUT, identify::identify, replay::stage, staged::StagedCompile},
    context::{Context, shell, tail},
    environment,
    launcher::Termination,
};

const OUTPUT: &str = "tmp/output.o";

pub fn adopt(context: &mut Context, task: &Adopt) -> Result<Compile> {
    let root = stage(context, context.get_tree(task.tree)?)?;
    let local = |words: &[String]| words.iter().map(|word| root.to_local(word)).collect::<Vec<_>>();
    let program = local(&task.compiler.program);
    let arguments = local(&[&task.arguments[..], &task.compiler.flags].concat());
    let compiler = Compiler { flags: Vec::new(), ..task.compiler.clone() };
    let family = identify(context, &compiler, &task.environment)?.family;
    let process = CompileProcess::new(family, &program, &arguments, &root.tree())
        .map_err(|error| Failure::Broken(Breakage::unbuildable(error.to_string())))?;

    // An empty input shows the compiler's own files, in no time. Whether it compiles is no matter.
    let empty =
        root.join("tmp/empty").with_extension(process.source().extension().unwrap_or_default());
    let report = root.join("tmp/accesses.json");
    fs::write(&empty, "")?;
    let tracer = [context.helper("trace"), vec![report.display().to_string()]].concat();
    let traced = [tracer, words(&process, CallInput::Instead(&empty), &[], &root)].concat();
    let launch = context.command(&root, traced, &task.environment, NO_TIMEOUT);
    context.core.launcher.run(launch)?;
    let accesses: Accesses = serde_json::from_slice(&fs::read(report).unwrap_or_default())
        .map_err(|_| Failure::Unfit("cannot trace the compiler; perfsect needs ptrace".into()))?;
    let command = [&program[..], &arguments].concat().join(" ");
    let build = (&*command, &task.environment);
    let referred = environment::check_build(context, &root, build, environment::used(&accesses))?;
    let mut environment = task.environment.clone();
    environment.extend(
        referred.withheld.iter().map(|(name, stored)| (name.clone(), Withheld::needed(stored))),
    );
    let host_files = accesses.read.difference(&accesses.written).chain(&accesses.executed);
    let host_files = host_files.filter(|path| !path.starts_with(root.path())).cloned();
    let mut fingerprint = Fingerprint::take(host_files, &context.worker.hashes);
    if perfsect_model::options::asks_for_native(&arguments) {
        fingerprint = fingerprint.with_processor(&context.worker.hashes);
    }
    let toolchain = context.keep(&fingerprint)?;

    let recipe = Recipe {
        driver: Driver::Main,
        family,
        arguments: arguments_for(&process, CallInput::Own, &[], &root),
        directory: format!("{ROOT}/{TREE}"),
        environment,
        inputs: task.tree,
        output: OUTPUT.into(),
        byproducts: Tree::new(),
        slots: Vec::new(),
        link_time: None,
        library_path: None,
        step_source: None,
    };
    let tools = Tools { compiler, toolchain };
    Ok(Compile { recipe: context.keep(&recipe)?, tools, emit: Emit::Object })
}

pub fn enlarge(context: &mut Context, task: &Enlarge) -> Result<Enlarged> {
    let replay = staged(context, &task.compile, task.timeout)?;
    let (file, options, by) = match &task.generator {
        Some(command) => {
            let (file, options) = generate(&replay, command, task)?;
            (file, options, Enlargement::Generator)
        }
        None => {
            let (family, source) = (replay.process.family(), replay.process.source());
            let copies = replay.settle(family.copies(replay.driver(), source, task.size))?;
            (copies.file, copies.options, copies.by)
        }
    };
    Ok(Enlarged { compile: replay.of_other_source(&task.compile, &file, &options)?, by })
}

impl StagedCompile<'_, '_> {
    /// `compile`, which this is, with another file as its source and with more options.
    pub fn of_other_source(
        &self,
        compile: &Compile,
        file: &Path,
        more: &[String],
    ) -> Result<Compile> {
        let path = format!("tmp/{}", file.file_name().unwrap_or_default().display());
        let Self { root, process, recipe, .. } = self;
        let arguments = arguments_for(process, CallInput::Instead(&root.join(&path)), more, root);
        let context = &mut self.context.borrow_mut();
        let input = root.store_file(&context.worker.store, file)?;
        let mut inputs: Tree = context.get_value(recipe.inputs)?;
        inputs.insert(path, Entry::File(input));
        let inputs = context.publish(&inputs)?;
        let recipe = Recipe { arguments, inputs, output: OUTPUT.into(), ..recipe.clone() };
        Ok(Compile { recipe: context.keep(&recipe)?, ..compile.clone() })
    }
}

/// The generator's output, and the options that make it stand in for the compile's own source.
fn generate(
    replay: &StagedCompile,
    command: &str,
    task: &Enlarge,
) -> Result<(std::path::PathBuf, Vec<String>)> {
    let (StagedCompile { root, process, recipe, .. }, context) =
        (replay, &mut replay.context.borrow_mut());
    let file = replay.scratch.path().join(process.source().file_name().unwrap_or_default());
    let command = root.to_local(command);
    let typed = shlex::split(&command).unwrap_or_default();
    let scripts = environment::named(root, &typed);
    environment::check_build(context, root, (&command, &recipe.environment), scripts)?;
    let words = shell(command);
    let mut launch = context.command(root, words, &recipe.environment, task.timeout);
    launch.environment.insert("PERFSECT_SIZE".into(), task.size.to_string());
    launch.stdout.clone_from(&file);
    let what = match context.core.launcher.run(launch)?.end {
        Termination::SUCCESS if fs::metadata(&file)?.len() > 0 => {
            let home = root.tree().join(process.source()).with_file_name("");
            let search = ["-iquote".to_owned(), home.display().to_string()];
            let is_driver = process.family().compiler_proper().is_some();
            return Ok((file, if is_driver { search.into() } else { Vec::new() }));
        }
        Termination::SUCCESS => "--generator printed nothing; it must print the source".into(),
        end => format!("--generator {end}"),
    };
    Err(Failure::broken(Fault::Prepare, what, tail(root, &context.log())?).into())
}

/// The whole command, with its output in the sandbox.
pub(super) fn words(
    process: &CompileProcess,
    input: CallInput,
    extra: &[String],
    root: &Root,
) -> Vec<String> {
    let (output, unused) = (&root.join(OUTPUT), Path::new(""));
    let words =
        process.words(&CompilerCall { input, extra, output, stdout: unused, stderr: unused });
    words.iter().map(|word: &OsString| word.to_string_lossy().into_owned()).collect()
}

fn arguments_for(
    process: &CompileProcess,
    input: CallInput,
    extra: &[String],
    root: &Root,
) -> Vec<String> {
    let words = words(process, input, extra, root);
    words[process.program().len()..].iter().map(|word| root.to_stored(word)).collect()
}
