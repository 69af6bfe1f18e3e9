//! Turns a run into a metric's value.

mod counter;
mod printed;
pub(super) mod valgrind;

use std::{
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Result;
pub use counter::has_instruction_counter;
use counter::{Counters, Partial};
use perfsect_model::{
    Digest, Tree,
    spec::{Metric, RESULTS, Reported, Selection, Tool},
    task::{Failure, Fault, Printed, Processes, Program, Setup},
};
use perfsect_store::Root;
use printed::UnreadableValue;
use regex::bytes::{Regex, RegexBuilder};

use super::results;
use crate::{
    context::{Context, tail},
    launcher::{FinishedCommand, Launch},
};

/// After so many runs in a row, another program is taken to hold the processor's counters.
const MAX_PARTIAL_COUNTS: u32 = 3;

/// All of LLVM's test-suite gives a few megabytes.
const MAX_RESULT_BYTES: u64 = 256 << 20;

pub enum Meter {
    Wall,
    Cpu,
    Rss,
    /// With the number of runs in a row that it has counted only in part.
    InstructionCounter(u32),
    Valgrind(String, Processes),
    /// With what the good end printed, or else the first run.
    Output(Regex, Option<Printed>),
    Results(Selection),
    /// The value comes from the checks, or from files, not from the run.
    None,
}

/// What a meter set up for one run.
pub enum AttachedMeter {
    Counters(Counters),
    Valgrind(valgrind::Reports),
    None,
}

impl Meter {
    pub fn new(setup: &Setup, cpus: &[u32]) -> Result<Self> {
        Ok(match &setup.benchmark.metric {
            Metric::Wall => Self::Wall,
            Metric::Cpu => Self::Cpu,
            Metric::Rss => Self::Rss,
            Metric::Output(Reported::Pattern(pattern)) => {
                let first = setup.expected.as_ref().and_then(|good| good.printed.clone());
                Self::Output(RegexBuilder::new(pattern).multi_line(true).build()?, first)
            }
            Metric::Output(Reported::Results(selection)) => Self::Results(selection.clone()),
            Metric::Size | Metric::PassFail | Metric::CompileTime | Metric::Debuglocs => Self::None,
            Metric::Instructions if has_instruction_counter(cpus) => Self::InstructionCounter(0),
            Metric::Instructions => match which::which("valgrind") {
                Ok(valgrind) => Self::Valgrind(valgrind.display().to_string(), setup.processes),
                Err(_) => Err(Failure::Unfit(
                    "there is neither an instruction counter nor valgrind; install valgrind".into(),
                ))?,
            },
        })
    }

    /// Whether a deterministic program gives the same value every time.
    pub fn is_repeatable(&self) -> bool {
        matches!(self, Self::Valgrind(..))
    }

    /// Whether the benchmark is one process or several, as far as valgrind has shown.
    pub fn processes(&self) -> Processes {
        if let Self::Valgrind(_, processes) = self { *processes } else { Processes::One }
    }

    /// The number whose unit and notation all later ones are read in.
    pub fn first_printed(&self) -> Option<Printed> {
        if let Self::Output(_, first) = self { first.clone() } else { None }
    }

    pub fn attach(
        &self,
        context: &Context,
        tree: &Tree,
        launch: &mut Arc<Launch>,
    ) -> Result<AttachedMeter> {
        Ok(match self {
            Self::InstructionCounter(_) => AttachedMeter::Counters(Counters::of_children(
                context.core.launcher.pid(),
                &launch.cpus,
            )?),
            Self::Valgrind(valgrind, processes) => {
                let (root, launch) = (context.core.running.root(), Arc::make_mut(launch));
                AttachedMeter::Valgrind(valgrind::attach(
                    (valgrind, *processes),
                    root,
                    tree,
                    launch,
                )?)
            }
            _ => AttachedMeter::None,
        })
    }

    /// None if the run must be made again, through no fault of its own.
    pub fn read(
        &mut self,
        attached: AttachedMeter,
        finished: &FinishedCommand,
        root: &Root,
        outputs: &[PathBuf; 2],
    ) -> Result<Option<f64>> {
        Ok(Some(match (self, attached) {
            (Self::InstructionCounter(partial), AttachedMeter::Counters(mut counters)) => {
                let count = counters.read();
                *partial = if count.is_ok() { 0 } else { *partial + 1 };
                match count {
                    Ok(count) => count as f64,
                    Err(_) if *partial < MAX_PARTIAL_COUNTS => return Ok(None),
                    Err(Partial(part)) => Err(Failure::Unfit(format!(
                        "the instruction counter ran for only {}% of a run; stop the program that \
                         holds the processor's counters, and keep the benchmark on its cores",
                        (part * 100.0).floor()
                    )))?,
                }
            }
            (Self::Valgrind(_, processes), AttachedMeter::Valgrind(reports)) => {
                let Some(count) = reports.instructions()? else {
                    *processes = Processes::Several;
                    return Ok(None);
                };
                count as f64
            }
            (Self::Output(pattern, first), _) => printed_value(pattern, first, root, outputs)?,
            (Self::Results(selection), _) => written_value(selection, root, outputs)?,
            (Self::Cpu, _) => finished.cpu.as_secs_f64().max(1e-6),
            (Self::Rss, _) => finished.peak_bytes as f64,
            _ => finished.wall.as_secs_f64(),
        }))
    }

    /// The digest of an output, without what varies by design: the sandbox's path and the metric.
    pub fn output_digest(&self, root: &Root, mut output: File) -> io::Result<Digest> {
        let mut hasher = blake3::Hasher::new();
        if let Self::Output(pattern, _) = self {
            let mut text = Vec::new();
            output.read_to_end(&mut text)?;
            let lines = text.split(|byte| *byte == b'\n').filter(|line| !pattern.is_match(line));
            text = pattern.replace_all(&lines.collect::<Vec<_>>().join(&b'\n'), b"").into_owned();
            root.copy_to_stored(&text[..], &mut hasher)?;
        } else if !matches!(self, Self::Results(_)) {
            // Those tools print times throughout, and their results say whether a run was right.
            root.copy_to_stored(output, &mut hasher)?;
        }
        Ok(hasher.finalize().into())
    }
}

/// From standard output, or else from standard error.
fn printed_value(
    pattern: &Regex,
    first: &mut Option<Printed>,
    root: &Root,
    outputs: &[PathBuf; 2],
) -> Result<f64> {
    for path in outputs {
        let Some(found) = printed::last(pattern, &fs::read(path)?) else { continue };
        match found.and_then(|found| printed::value(&found, first.get_or_insert(found.clone()))) {
            Ok(value) => return Ok(value),
            Err(UnreadableValue { fault, what }) => {
                Err(Failure::broken(fault, what, tail(root, path)?))?
            }
        }
    }
    let what = format!("the regex `{pattern}` never matched the benchmark's output");
    let log = [tail(root, &outputs[0])?, tail(root, &outputs[1])?].join("\n");
    Err(Failure::broken(Fault::NoValue, what, log.trim().to_owned()).into())
}

fn written_value(selection: &Selection, root: &Root, outputs: &[PathBuf; 2]) -> Result<f64> {
    let path = root.join(RESULTS);
    let size = fs::metadata(&path).ok().filter(fs::Metadata::is_file).map_or(0, |file| file.len());
    let value = match size {
        _ if matches!(selection.tool, Tool::Criterion | Tool::Libtest) => {
            results::printed(selection, &fs::read(&outputs[0])?)
        }
        0 => Err(results::why_none(selection.tool, &selection.name)),
        1..=MAX_RESULT_BYTES => results::read(selection, &fs::read(path)?),
        _ => Err(format!("the results are over {} MiB, the limit", MAX_RESULT_BYTES >> 20)),
    };
    value.or_else(|what| {
        Err(Failure::broken(Fault::NoResults, what, tail(root, &outputs[1])?).into())
    })
}

/// The code and data of a program's files, in bytes.
pub fn size(context: &Context, program: &Program) -> Result<f64> {
    let tree: Tree = context.get_value(program.tree)?;
    let mut total = 0;
    for path in &program.sized {
        if let Some(blob) = program.products.get(path).copied().or_else(|| tree.get(path)?.digest())
        {
            total += perfsect_objects::loaded_size(&context.get(blob)?)?;
        }
    }
    if total == 0 {
        let what = "the benchmark ran no program from its tree, so there is no size to measure";
        return Err(Failure::broken(Fault::NotFound, what, String::new()).into());
    }
    Ok(total as f64)
}
