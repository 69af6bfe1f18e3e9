//! Turns a run into a metric's value.

mod valgrind;

use std::{
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Result;
use perf_event::{
    Builder, Counter,
    events::{Event, Hardware},
};
use perfsect_model::{
    Digest, Tree,
    spec::{Benchmark, Metric, RESULTS, Reported, Selection},
    task::{Failure, Fault, Program},
};
use perfsect_store::Root;
use regex::bytes::{Regex, RegexBuilder};

use super::results;
use crate::{
    context::{Context, tail},
    launcher::{Finished, Launch},
};

/// All of LLVM's test-suite gives a few megabytes.
const MOST_RESULT_BYTES: u64 = 256 << 20;

pub enum Meter {
    Wall,
    Cpu,
    Rss,
    InstructionCounter,
    Valgrind(String),
    Output(Regex),
    Results(Selection),
    /// The value comes from the checks, or from files, not from the run.
    None,
}

/// What a meter set up for one run.
pub enum Reading {
    Counter(Counter),
    ValgrindReports(PathBuf),
    None,
}

impl Meter {
    pub fn new(benchmark: &Benchmark) -> Result<Self> {
        Ok(match &benchmark.metric {
            Metric::Wall => Self::Wall,
            Metric::Cpu => Self::Cpu,
            Metric::Rss => Self::Rss,
            Metric::Output(Reported::Pattern(pattern)) => {
                Self::Output(RegexBuilder::new(pattern).multi_line(true).build()?)
            }
            Metric::Output(Reported::Results(selection)) => Self::Results(selection.clone()),
            Metric::Size | Metric::PassFail | Metric::CompileTime | Metric::Debuglocs => Self::None,
            Metric::Instructions if has_instruction_counter() => Self::InstructionCounter,
            Metric::Instructions => match which::which("valgrind") {
                Ok(valgrind) => Self::Valgrind(valgrind.display().to_string()),
                Err(_) => Err(Failure::Unfit(
                    "there is neither an instruction counter nor valgrind; install valgrind".into(),
                ))?,
            },
        })
    }

    /// Whether a deterministic program gives the same value every time.
    pub fn is_repeatable(&self) -> bool {
        matches!(self, Self::Valgrind(_))
    }

    pub fn attach(
        &self,
        context: &Context,
        tree: &Tree,
        launch: &mut Arc<Launch>,
    ) -> Result<Reading> {
        Ok(match self {
            Self::InstructionCounter => Reading::Counter(count_children(
                Hardware::INSTRUCTIONS,
                context.core.launcher.pid(),
            )?),
            Self::Valgrind(valgrind) => {
                let root = context.core.running.root();
                let reports = valgrind::attach(valgrind, root, tree, Arc::make_mut(launch))?;
                Reading::ValgrindReports(reports)
            }
            _ => Reading::None,
        })
    }

    pub fn read(
        &self,
        reading: Reading,
        finished: &Finished,
        root: &Root,
        outputs: &[PathBuf; 2],
    ) -> Result<f64> {
        Ok(match (self, reading) {
            (_, Reading::Counter(mut counter)) => counter.read()? as f64,
            (_, Reading::ValgrindReports(reports)) => valgrind::instructions(&reports)? as f64,
            (Self::Output(pattern), _) => printed_value(pattern, root, outputs)?,
            (Self::Results(selection), _) => written_value(selection, root, outputs)?,
            (Self::Cpu, _) => finished.cpu.as_secs_f64().max(1e-6),
            (Self::Rss, _) => finished.peak_bytes as f64,
            _ => finished.wall.as_secs_f64(),
        })
    }

    /// The digest of an output, without what varies by design: the sandbox's path and the metric.
    pub fn output_digest(&self, root: &Root, mut output: File) -> io::Result<Digest> {
        let mut hasher = blake3::Hasher::new();
        if let Self::Output(pattern) = self {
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

pub fn has_instruction_counter() -> bool {
    count_children(Hardware::INSTRUCTIONS, 0).is_ok()
}

/// Counts in the children that a process starts from now on, from their exec. 0 is this thread.
fn count_children(event: impl Event, pid: i32) -> io::Result<Counter> {
    Builder::new(event).observe_pid(pid).inherit(true).enable_on_exec(true).build()
}

/// From standard output, or else from standard error.
fn printed_value(pattern: &Regex, root: &Root, outputs: &[PathBuf; 2]) -> Result<f64> {
    for path in outputs {
        match last_number(pattern, &fs::read(path)?) {
            None => {}
            Some(Ok(value)) => return Ok(value),
            Some(Err(what)) => Err(Failure::broken(Fault::NoValue, what, tail(root, path)?))?,
        }
    }
    let what = format!("the regex `{pattern}` never matched the benchmark's output");
    let log = [tail(root, &outputs[0])?, tail(root, &outputs[1])?].join("\n");
    Err(Failure::broken(Fault::NoValue, what, log.trim().to_owned()).into())
}

/// The last match's first group, or else all of that match. An error is a clause.
fn last_number(pattern: &Regex, text: &[u8]) -> Option<Result<f64, String>> {
    let found = pattern.captures_iter(text).last()?;
    let found = found.iter().skip(1).flatten().next().unwrap_or(found.get_match());
    let number = String::from_utf8_lossy(found.as_bytes());
    Some(match number.trim().parse::<f64>() {
        Ok(value) if value > 0.0 && value.is_finite() => Ok(value),
        _ => {
            Err(format!("the regex `{pattern}` matched `{number}`, which is not a number above 0"))
        }
    })
}

fn written_value(selection: &Selection, root: &Root, outputs: &[PathBuf; 2]) -> Result<f64> {
    let path = root.join(RESULTS);
    let size = fs::metadata(&path).ok().filter(fs::Metadata::is_file).map_or(0, |file| file.len());
    let value = match size {
        0 => Err(format!("the run wrote no results; {}", results::how_to_write(selection.tool))),
        1..=MOST_RESULT_BYTES => results::read(selection, &fs::read(path)?),
        _ => Err(format!("the results are over {} MiB, the limit", MOST_RESULT_BYTES >> 20)),
    };
    value
        .or_else(|what| Err(Failure::broken(Fault::NoValue, what, tail(root, &outputs[1])?).into()))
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

#[cfg(test)]
mod tests {
    use std::process::Command;

    use perf_event::events::Software;
    use proptest::prelude::*;

    use super::*;

    /// Virtual machines seldom have an instruction counter, so this counts with a software one.
    #[test]
    fn a_counter_covers_children_and_not_their_parent() {
        let mut counter =
            count_children(Software::PAGE_FAULTS, 0).expect("perf events are allowed");
        std::hint::black_box(vec![1u8; 64 << 20]);
        assert_eq!(counter.read().unwrap(), 0);
        Command::new("sh").args(["-c", "true"]).status().unwrap();
        assert!(counter.read().unwrap() > 10);
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn the_last_printed_number_counts_or_is_refused_by_name(
            noise: Vec<u8>,
            value in 1e-9..1e9f64,
            odd in "-1|0|inf|NaN|1e999|1,5|1\\.2\\.3|é|",
        ) {
            let pattern = Regex::new(r"took (\S*) s").unwrap();
            let last = |number: &str| {
                let lines = format!("took 7 s\r\ntook {number} s\r\n");
                last_number(&pattern, &[&noise, lines.as_bytes(), &noise].concat()).unwrap()
            };
            prop_assert_eq!(last(&value.to_string()), Ok(value));
            prop_assert_eq!(last(&format!("{value:e}")), Ok(value));
            let named = format!("matched `{odd}`");
            prop_assert!(last(&odd).unwrap_err().contains(&named));
        }
    }
}
