//! What the specs of all commands share, from the options that they share.

use std::{
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use perfsect_model::{
    Digest,
    spec::{Benchmark, BuildCommand, Environment, Metric, Question, Source, Spec},
};

use crate::{
    arguments::{Common, Subject},
    compile_commands, config,
    environment::{self, Destination},
    snapshot::{self, Files, Origin, Purpose},
    words,
};

/// Short enough to retype, and for JSON readers that have only doubles.
pub fn fresh_seed() -> u64 {
    RandomState::new().hash_one(()) % 1_000_000
}

/// From `--build` or `--link`, and `--compile-commands`. It gets its variables in [`spec`].
pub fn build(
    command: Option<&str>,
    listed: Option<&Path>,
    origin: &Origin,
) -> Result<BuildCommand> {
    let compiles = listed.map(|file| {
        // It may be named from here or, like the commands, from the top of the tree.
        let file = if file.exists() { file.to_path_buf() } else { origin.path.join(file) };
        compile_commands::read(&file, origin).with_context(|| format!("in {}", file.display()))
    });
    let compiles = compiles.transpose()?.unwrap_or_default();
    let command = match command {
        Some(command) => origin.build_command(command),
        None if compiles.is_empty() => {
            bail!("give --build, the command that builds the program, such as make")
        }
        None => bail!("give --link, the command that links what --compile-commands compiles"),
    };
    Ok(BuildCommand { compiles, command, environment: Environment::new() })
}

pub fn spec(
    question: Question,
    subject: &Subject,
    common: &Common,
    (origin, purpose): (&Origin, &Purpose),
    files: &mut Files,
) -> Result<Spec> {
    let metric = subject.metric();
    ensure!(
        !subject.higher_is_better || matches!(metric, Metric::Output(_)),
        "--higher-is-better is only for a number that the benchmark gives, as with --metric output:REGEX"
    );
    let place = |path: &PathBuf| {
        snapshot::resolved(&if path.exists() { path.clone() } else { origin.path.join(path) })
    };
    let data = subject.data.iter().map(place).collect::<Result<Vec<_>, _>>()?;
    let benchmark = Benchmark {
        metric,
        higher_is_better: subject.is_a_score(),
        prepare: subject.prepare.as_ref().map(|command| origin.command(command)),
        check: subject.check.as_ref().map(|command| origin.command(command)),
        runner: subject
            .runner
            .as_ref()
            .map_or(Ok(Vec::new()), |runner| words::split("--runner", runner, origin))?,
        environment: Environment::new(),
        data: data.iter().map(|path| path.display().to_string()).collect(),
        cores: subject.cores,
        warmup: subject.warmup,
        timeout: subject.timeout,
    };
    let mut spec = Spec {
        question,
        source: Source { tree: Digest::of(b""), modified: Digest::of(b"") },
        benchmark,
        min_effect: common.min_effect,
        confidence: common.confidence,
        budget: common.budget,
        seed: common.seed.unwrap_or_else(fresh_seed),
        priority: common.priority,
        build_on: None,
        run_on: subject.run_on.clone(),
        warnings: Vec::new(),
    };
    // Copying a large tree takes a while, so a mistake should be told first.
    spec.check().map_err(anyhow::Error::msg)?;
    let destination = match common.place.farm {
        Some(_) => Destination::Pool,
        None => Destination::Embedded(environment::key(&files.state)?),
    };
    let warnings = environment::fill(&mut spec, subject, origin, &destination);
    files.warnings.extend(warnings);
    // It may hold a URL with a password, and is no part of the program.
    files.own.extend(
        config::locate(subject.config.as_ref(), subject.dir.as_ref())
            .and_then(|file| snapshot::resolved(&file).ok()),
    );
    spec.source = files.snapshot(origin, &data, purpose)?;
    spec.warnings.clone_from(&files.warnings);
    Ok(spec)
}
