//! `perfsect doctor`. It examines this host, and needs no farm.

use std::{
    collections::{BTreeSet, HashSet},
    env, fs,
    path::Path,
    sync::Once,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use perfsect_client::{Ending, Error, fetching::Unpacked, output, words};
use perfsect_families::{CompileProcess, DriverName, language::CXX};
use perfsect_model::{
    host::{CompilerSupport, Diagnosis, Effort, Resolution},
    pass::Support,
};
use perfsect_passes::CompileDriver;
use perfsect_search::{FIRST_VERDICT, Layouts, Noise, Settings, pairs_to_decide};
use perfsect_worker::{Cpus, Examination};

use crate::arguments::{
    hosting::NoiseLimits,
    values::{confidence, duration},
};

const SCHEMA: u32 = 1;
const EFFECTS: [f64; 5] = [0.1, 0.05, 0.02, 0.01, 0.005];

#[derive(clap::Args)]
pub struct DoctorCommand {
    /// A compiler to try; may be repeated [default: every gcc, clang and rustc on PATH]
    #[arg(long, value_name = "COMPILER")]
    cc: Vec<String>,
    /// The CPUs that a worker would get, such as 2-7,10 [default: all that it may use]
    #[arg(long, value_name = "LIST")]
    cpus: Option<Cpus>,
    /// How long to measure the noise for
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = duration)]
    budget: Duration,
    /// How sure the answers that it forecasts must be
    #[arg(long, value_name = "PERCENT", default_value = "99%", value_parser = confidence)]
    confidence: f64,
    #[command(flatten)]
    steadiness: NoiseLimits,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: DoctorCommand) -> Result<Ending, Error> {
    let DoctorCommand { cc, cpus, budget, confidence, steadiness, json } = options;
    let check = || {
        ensure!((0.5..1.0).contains(&confidence), "--confidence must be from 50% to below 100%");
        cpus.iter().try_for_each(Cpus::check)
    };
    check().map_err(Error::Usage)?;
    eprintln!("Timing a program against itself for {}", humantime::format_duration(budget));
    let once = Once::new();
    let on_wait = || once.call_once(|| eprintln!("Waiting for a core that no other perfsect uses"));
    let examination =
        perfsect_worker::examine(cpus.as_ref(), budget, steadiness.tolerance(), on_wait);
    let examination = examination.map_err(Error::Failed)?;
    let resolution = EFFECTS.map(|effect| resolution(&examination, effect, confidence)).to_vec();
    let compilers = if cc.is_empty() { installed_compilers() } else { cc };
    let Examination { host, checks, log_ratios, run_seconds } = examination;
    let diagnosis = Diagnosis {
        schema: SCHEMA,
        host,
        checks,
        pairs: log_ratios.len(),
        run_seconds,
        confidence,
        resolution,
        compilers: compilers.into_iter().map(describe).collect(),
    };
    output::finish(&match json {
        true => output::json(&diagnosis),
        false => perfsect_report::diagnosis(&diagnosis),
    })
}

/// For `compare` with this effect as its `--min-effect`.
fn resolution(examination: &Examination, effect: f64, confidence: f64) -> Resolution {
    let Examination { log_ratios, run_seconds, .. } = examination;
    let (alpha, noise, layouts) =
        ((1.0 - confidence) * FIRST_VERDICT, Noise::Continuous, Layouts::Free);
    let settings = Settings { min_effect: effect, alpha, noise, layouts, seed: 0 };
    let effort = |truth| {
        let pairs = pairs_to_decide(log_ratios, *run_seconds, truth, settings);
        Effort { pairs, seconds: 2.0 * run_seconds * pairs as f64 }
    };
    Resolution { effect, find: effort(effect.ln_1p()), rule_out: effort(0.0) }
}

/// Each under its shortest name.
fn installed_compilers() -> Vec<String> {
    // A target may be one word, as in `avr-gcc`. `c99-gcc` is only a script around `gcc`.
    let is_driver = |name: &str| {
        let after_target =
            name.split_once('-').filter(|(first, _)| !["c89", "c99"].contains(first));
        let driver = DriverName::parse(name).or_else(|| DriverName::parse(after_target?.1));
        driver.is_some_and(|driver| *driver.language != CXX)
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let files = env::split_paths(&path).flat_map(fs::read_dir).flatten().flatten();
    let names = files.filter_map(|file| file.file_name().into_string().ok());
    let names: BTreeSet<_> =
        names.filter(|name| is_driver(name)).map(|name| (name.len(), name)).collect();
    let mut seen = HashSet::new();
    let is_new = |name: &String| {
        let file = env::split_paths(&path).find_map(|place| place.join(name).canonicalize().ok());
        // A wrapper such as ccache is one file for many compilers.
        let is_compiler =
            |file: &Path| file.file_name().is_some_and(|n| is_driver(&n.to_string_lossy()));
        file.is_some_and(|file| !is_compiler(&file) || seen.insert(file))
    };
    let mut names: Vec<String> = names.into_iter().map(|(_, name)| name).filter(is_new).collect();
    names.sort();
    names
}

fn describe(command: String) -> CompilerSupport {
    let (found, error) = match probe(&command) {
        Ok(found) => (Some(found), None),
        Err(error) => (None, Some(format!("{error:#}"))),
    };
    let (version, support) = found.unzip();
    let pass_control = support.is_some_and(|support| support.can_skip());
    CompilerSupport { command, version, pass_control, support, error }
}

fn probe(command: &str) -> Result<(String, Support)> {
    let words = words::as_written(command).filter(|words| !words.is_empty());
    let mut words = words.context("expected a compiler with optional flags")?;
    let fetched = Unpacked::named(&words[0])?;
    if let Some(fetched) = &fetched {
        words[0] = fetched.driver.display().to_string();
    }
    let scratch = tempfile::tempdir().context("cannot make a scratch directory; check TMPDIR")?;
    let failed = |error: perfsect_passes::Error| anyhow!("{error}");
    let family = CompileProcess::detect(&words, Path::new(".")).map_err(failed)?;
    // Probing brings its own sources, so this one is never read.
    let process = CompileProcess::new(family, &words, &["unused.c".into()], Path::new("."));
    let driver = CompileDriver { compile: &process.map_err(failed)?, scratch: scratch.path() };
    let support = family.probe(driver).map_err(failed)?;
    let version = family.control(driver, support).and_then(|compile| compile.version());
    Ok((version.map_err(failed)?, support))
}
