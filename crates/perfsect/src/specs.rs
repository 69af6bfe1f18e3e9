//! From a command's options to the spec that a coordinator takes.

use std::{
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use perfsect_model::{
    Digest, Sides,
    spec::{
        Benchmark, Bisect, BuildCommand, Compiler, Level, Metric, Question, Source, Spec, Start,
    },
};

use crate::{
    arguments::{self, Common, Subject},
    compile_commands, environment,
    snapshot::{self, Files, Origin, Purpose},
};

pub fn bisect(options: &arguments::Bisect, files: &mut Files) -> Result<Spec> {
    let origin = origin(&options.subject)?;
    let compiler =
        |name: &str, command: &Option<String>, cxx: &Option<String>| -> Result<Compiler> {
            let command = command.as_ref().with_context(|| {
                format!("give {name}, a compiler with optional flags, as in {name} 'gcc -O2'")
            })?;
            let mut program = words(name, command, &origin)?;
            let flags =
                program.split_off(program.iter().take_while(|w| !w.starts_with('-')).count());
            let cxx =
                cxx.as_ref().map(|cxx| words(&format!("{name}-cxx"), cxx, &origin)).transpose()?;
            Ok(Compiler { program, cxx, flags })
        };
    let compilers = Sides {
        good: compiler("--good", &options.good, &options.good_cxx)?,
        bad: compiler("--bad", &options.bad, &options.bad_cxx)?,
    };
    let compiles = options.compile_commands.iter().map(|file| {
        // It may be named from here or, like the commands, from the top of the tree.
        let file = if file.exists() { file.clone() } else { origin.path.join(file) };
        compile_commands::read(&file, &origin).with_context(|| format!("in {}", file.display()))
    });
    let compiles = compiles.collect::<Result<Vec<_>>>()?.concat();
    let command = match &options.build {
        Some(command) => origin.build_command(command)?,
        None if compiles.is_empty() => {
            bail!("give --build, the command that builds the program, such as make")
        }
        None => bail!("give --link, the command that links what --compile-commands compiles"),
    };
    let start = match &options.from {
        Some(Start::Object(_)) => Level::Object,
        Some(Start::Function(_)) => Level::Function,
        None => Level::Flag,
    };
    ensure!(
        options.until >= start,
        "--until {} is above where this search starts, the {start} level",
        options.until
    );
    let bisect = Bisect {
        compilers,
        build: BuildCommand { compiles, command, environment: environment::for_builds(&origin) },
        run: options.run.as_ref().map(|command| origin.command(command)),
        from: options.from.clone(),
        until: options.until,
    };
    let question = Question::Bisect(Box::new(bisect));
    let spec = spec(question, &options.subject, &options.common, &origin, files)?;
    Ok(Spec { build_on: options.build_on.clone(), ..spec })
}

pub fn compare(options: &arguments::Compare, files: &mut Files) -> Result<Spec> {
    let origin = origin(&options.subject)?;
    let commands = Sides { good: &options.first, bad: &options.second };
    let question = Question::Compare(commands.map(|command| origin.command(command)));
    spec(question, &options.subject, &options.common, &origin, files)
}

fn origin(subject: &Subject) -> Result<Origin> {
    Origin::new(subject.dir.as_deref().unwrap_or(Path::new(".")))
}

fn spec(
    question: Question,
    subject: &Subject,
    common: &Common,
    origin: &Origin,
    files: &mut Files,
) -> Result<Spec> {
    let metric = subject.metric.clone().unwrap_or(Metric::Wall);
    ensure!(
        !subject.higher_is_better || matches!(metric, Metric::Output(_)),
        "--higher-is-better is only for --metric output:REGEX"
    );
    let place = |path: &PathBuf| {
        snapshot::resolved(&if path.exists() { path.clone() } else { origin.path.join(path) })
    };
    let data = subject.data.iter().map(place).collect::<Result<Vec<_>, _>>()?;
    let benchmark = Benchmark {
        metric,
        higher_is_better: subject.higher_is_better,
        prepare: subject.prepare.as_ref().map(|command| origin.command(command)),
        check: subject.check.as_ref().map(|command| origin.command(command)),
        runner: subject
            .runner
            .as_ref()
            .map_or(Ok(Vec::new()), |runner| words("--runner", runner, origin))?,
        environment: environment::for_runs(origin, &subject.env),
        data: data.iter().map(|path| path.display().to_string()).collect(),
        cores: subject.cores.unwrap_or(1),
        warmup: subject.warmup,
        timeout: subject.timeout,
    };
    let purpose =
        if matches!(question, Question::Compare(_)) { Purpose::Compare } else { Purpose::Build };
    let mut spec = Spec {
        question,
        source: Source { tree: Digest::of(b""), modified: Digest::of(b"") },
        benchmark,
        min_effect: common.min_effect,
        confidence: common.confidence,
        budget: common.budget,
        // Short enough to retype, and for JSON readers that have only doubles.
        seed: common.seed.unwrap_or_else(|| RandomState::new().hash_one(()) % 1_000_000),
        build_on: None,
        run_on: subject.run_on.clone(),
        warnings: Vec::new(),
    };
    // Copying a large tree takes a while, so a mistake should be told first.
    spec.check().map_err(anyhow::Error::msg)?;
    spec.source = files.snapshot(origin, &data, purpose)?;
    spec.warnings.clone_from(&files.warnings);
    Ok(spec)
}

/// Splits a command that will run in many directories, and so needs its files by absolute path.
fn words(option: &str, command: &str, origin: &Origin) -> Result<Vec<String>> {
    let words = shlex::split(command)
        .with_context(|| format!("{option} has a quote that is never closed"))?;
    Ok(words.iter().map(|word| origin.relocate(&anchored(word, origin))).collect())
}

/// A word with the relative path in it made absolute, as in `./cc`, `-Idir` or `-fplugin=p.so`.
fn anchored(word: &str, origin: &Origin) -> String {
    let takes_directory = ["-I", "-L", "-B"].iter().any(|option| word.starts_with(option));
    let start = match word.find('=') {
        _ if takes_directory => 2,
        _ if word.starts_with("-D") => word.len(),
        Some(equals) => equals + 1,
        None => 0,
    };
    let (option, path) = word.split_at(start);
    let looks_like_path = !path.is_empty() && (takes_directory || path.contains(['/', '.']));
    let mut places = [Path::new("."), &origin.path].into_iter().map(|base| base.join(path));
    match places.find(|place| looks_like_path && Path::new(path).is_relative() && place.exists()) {
        Some(place) => format!("{option}{}", snapshot::resolved(&place).unwrap_or(place).display()),
        None => word.to_owned(),
    }
}
