//! The adapter for clang and rustc, which differ only in how options reach LLVM.

mod handover;
pub(crate) mod ir;
pub(crate) mod log;
pub(crate) mod names;
mod options;
mod plugin;
mod probe;
mod remarks;
mod skip;
mod trace;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io;
use std::path::Path;

pub use plugin::GATE;
pub(crate) use probe::probe;

use crate::code::Code;
use crate::compile::{Driver, Finished, args, each_line, read_text};
use crate::compiler::Adapter;
use crate::{
    Counter, Error, ExecutionId, Family, Input, Listing, Outcome, Point, Remark, Skip, Support,
    Ticks, Workaround, symbol,
};
use log::{Banner, BannerKind};
use names::Arguments;

/// Lists every optional execution and skips none.
pub(crate) const LIST_RUNS: &str = "-opt-bisect-limit=-1";
const LIST_CODEGEN: &str = "-debug-pass=Executions";
/// LLVM walks the whole module each time that it prints a function, which `-print-changed` does
/// around every pass. This bounds functions to compare times executions in the file, at a minute or
/// two.
const MOST_COMPARING: usize = 2_000_000;

/// The arguments that hand options to LLVM.
pub(crate) fn pass_on(
    family: Family,
    options: impl IntoIterator<Item = impl Display>,
) -> Vec<String> {
    let wrap = |option: String| match family {
        Family::Rust => args![format!("-Cllvm-args={option}")],
        _ => args!["-mllvm", option],
    };
    options.into_iter().flat_map(|option| wrap(option.to_string())).collect()
}

/// See [`Adapter::common`].
pub(crate) fn common(family: Family) -> Vec<String> {
    match family {
        // Several units would be optimised in parallel, on one stderr and one counter.
        Family::Rust => args!["-Ccodegen-units=1"],
        // A named loop cannot be told from a function in some releases' lines.
        _ => args![
            "-Wno-unused-command-line-argument",
            "-fdiscard-value-names",
            "-fno-crash-diagnostics",
            "-fno-color-diagnostics"
        ],
    }
}

/// What makes a bare driver start LLVM, and so read its options, without compiling anything.
pub(crate) fn no_input(family: Family) -> Vec<String> {
    match family {
        Family::Rust => args!["--print=target-cpus"],
        _ => args!["-fsyntax-only", "-x", "c", "/dev/null"],
    }
}

pub(crate) fn counter_option(ticks: &Ticks) -> String {
    let chunk = |range: std::ops::Range<u32>| match range.len() {
        1 => range.start.to_string(),
        _ => format!("{}-{}", range.start, range.end - 1),
    };
    let chunks: Vec<_> = ticks.allowed().into_iter().map(chunk).collect();
    // An empty list is an error, so it gets a tick that never comes.
    let chunks = if chunks.is_empty() { u32::MAX.to_string() } else { chunks.join(":") };
    format!("-debug-counter={}={chunks}", ticks.counter)
}

/// From the log of a compile with [`Llvm::telling_inlining`].
fn scope_in(log: &Path, function: &str) -> io::Result<BTreeSet<String>> {
    let mut edges = Vec::new();
    each_line(log, |line| edges.extend(log::inlining(line)))?;
    Ok(symbol::contributors(function, &edges))
}

pub(crate) struct Llvm<'a> {
    pub driver: Driver<'a>,
    pub support: Support,
}

impl Llvm<'_> {
    fn llvm(&self, options: impl IntoIterator<Item = impl Display>) -> Vec<String> {
        pass_on(self.support.family, options)
    }

    fn run(&self, input: Input<'_>, options: &[String]) -> io::Result<Finished> {
        self.driver.run(input, &[&self.common(), options].concat())
    }

    fn observe(&self, options: &[&[String]]) -> Result<Finished, Error> {
        self.run(Input::Own, &options.concat())?.succeeded()
    }

    /// The function and all that is inlined into it. Much of their optimisation precedes that.
    fn scope(&self, function: &str) -> Result<BTreeSet<String>, Error> {
        Ok(scope_in(&self.observe(&[&self.telling_inlining()])?.stderr, function)?)
    }

    fn telling_inlining(&self) -> Vec<String> {
        match self.support.family {
            Family::Rust => args!["-Cremark=inline"],
            _ => args!["-Rpass=inline", "-fno-caret-diagnostics", "-fmessage-length=0"],
        }
    }

    fn arguments(&self) -> io::Result<Arguments> {
        Arguments::ask(self.driver, self.support.family)
    }

    fn require_counters(&self) -> Result<(), Error> {
        match self.support.counters {
            true => Ok(()),
            false => {
                Err(Error::Unsupported("debug counters do nothing in this build of LLVM".into()))
            }
        }
    }

    /// The options that apply these settings and print each tick.
    fn counting(&self, settings: &[Ticks]) -> Vec<String> {
        self.llvm(
            settings.iter().map(counter_option).chain(["-print-debug-counter-queries".into()]),
        )
    }

    /// A function as it stands once the executions up to `limit` are done.
    fn function_at(&self, function: &str, limit: u32, options: &[String]) -> Result<Code, Error> {
        let limit = self.llvm([format!("-opt-bisect-limit={limit}")]);
        let module = if self.support.family == Family::Rust {
            let path = self.driver.directory()?.join("module.ll");
            self.observe(&[options, &limit, &args![format!("--emit=llvm-ir={}", path.display())]])?;
            path
        } else {
            self.observe(&[options, &limit, &args!["-S", "-emit-llvm"]])?.output
        };
        Ok(ir::function(&read_text(&module)?, function))
    }

    /// For executions at which the compile cannot be stopped: what LLVM prints before and after
    /// them.
    fn printed_around(
        &self,
        function: &str,
        id: &ExecutionId,
        options: &[String],
    ) -> Result<[Code; 2], Error> {
        let arguments = self.arguments()?;
        let is_argument = !id.pass.contains(' ') && id.pass.starts_with(char::is_lowercase);
        let argument = match arguments.get(&id.pass) {
            Some(argument) => argument.to_owned(),
            None if is_argument => id.pass.clone(),
            None => names::canonical(&id.pass),
        };
        let print = ["-print-before", "-print-after"].map(|option| format!("{option}={argument}"));
        let filter = self.llvm([format!("-filter-print-funcs={function}")]);
        let log = read_text(&self.observe(&[options, &self.llvm(print), &filter])?.stderr)?;
        let section = |kind: BannerKind| {
            let is_it = |banner: Banner<'_>| {
                banner.kind == kind && (banner.pass == id.pass || banner.argument == Some(&id.pass))
            };
            let mut lines = log.lines();
            lines
                .by_ref()
                .filter(|line| Banner::parse(line).is_some_and(is_it))
                .nth(id.occurrence.checked_sub(1)? as usize)?;
            let body = lines
                .take_while(|line| Banner::parse(line).is_none())
                .filter(|line| log::query(line).is_none());
            Some(ir::located(&body.collect::<Vec<_>>(), &ir::Metadata::default()))
        };
        let both = section(BannerKind::Before).zip(section(BannerKind::After));
        both.map(Into::into).ok_or_else(|| Error::NotFound(format!("a dump of {id}")))
    }
}

impl Adapter for Llvm<'_> {
    fn list(&self, function: &str, skips: &[Skip]) -> Result<Listing, Error> {
        let options = match skips {
            [] => self.llvm([LIST_RUNS]),
            skips => self.settle_skips(skips)?.options,
        };
        let survey = self.observe(&[&options, &self.telling_inlining()])?.stderr;
        let scope = scope_in(&survey, function)?;
        let compares_all = scope.len() * log::gated(&survey)?.len() <= MOST_COMPARING;
        let compared = scope.iter().filter(|other| compares_all || *other == function);
        let filters = compared.map(|function| format!("-filter-print-funcs={function}"));
        let log = self
            .observe(&[
                &options,
                &self.llvm(["-print-changed", LIST_CODEGEN]),
                &self.llvm(filters),
            ])?
            .stderr;
        let mut executions = trace::read(&log, function, &scope, &self.arguments()?)?.executions;
        executions.retain(|execution| !skip::is_scaffolding(&execution.id));
        if !compares_all && scope.len() > 1 {
            trace::doubt_all_but(function, &mut executions);
        }
        Ok(Listing { function: function.to_owned(), executions })
    }

    fn skip(&self, skips: &[Skip]) -> Result<Outcome, Error> {
        self.settle_skips(skips)?.outcome()
    }

    fn stop_at(&self, point: &Point) -> Result<Outcome, Error> {
        self.export(point)
    }

    fn resume(&self, ir: &Path, from: &Point) -> Result<Outcome, Error> {
        self.import(ir, from)
    }

    fn counters(&self, function: &str, setting: Option<&Ticks>) -> Result<Vec<Counter>, Error> {
        self.require_counters()?;
        let settings = match setting {
            Some(setting) => vec![setting.clone()],
            None => self.counter_names()?.iter().map(|name| Ticks::none_skipped(name)).collect(),
        };
        let log = self
            .observe(&[&self.counting(&settings), &self.llvm([LIST_RUNS, LIST_CODEGEN])])?
            .stderr;
        Ok(trace::read(&log, function, &self.scope(function)?, &Arguments::default())?.counters)
    }

    fn ticks(&self, ticks: &Ticks) -> Result<Outcome, Error> {
        self.require_counters()?;
        let finished = self.run(Input::Own, &self.counting(std::slice::from_ref(ticks)))?;
        let (mut suppressed, mut refused) = (false, false);
        each_line(&finished.stderr, |line| {
            suppressed |= log::query(line).is_some() && line.ends_with(" skip");
            refused |= line.starts_with("DebugCounter Error");
        })?;
        // LLVM reports an unknown counter and then exits with success.
        if refused {
            return Ok(Outcome::Rejected(finished.complaint()?));
        }
        Ok(match Outcome::of(finished)? {
            Outcome::Built(_) if !suppressed => Outcome::NoEffect,
            outcome => outcome,
        })
    }

    fn around(
        &self,
        function: &str,
        id: &ExecutionId,
        setting: Option<&Ticks>,
    ) -> Result<[Code; 2], Error> {
        let mut options = match self.support.family {
            Family::Rust => args!["-Cdebuginfo=line-tables-only"],
            _ => args!["-gline-tables-only"],
        };
        options.extend(
            setting.into_iter().flat_map(|setting| self.counting(std::slice::from_ref(setting))),
        );
        match self.middle_number(id, &options)? {
            Some(number) => Ok([
                self.function_at(function, number - 1, &options)?,
                self.function_at(function, number, &options)?,
            ]),
            None => self.printed_around(function, id, &options),
        }
    }

    fn remarks(&self, function: &str) -> Result<Vec<Remark>, Error> {
        if self.support.family == Family::Rust {
            return Err(Error::Unsupported("stable rustc writes no optimisation record".into()));
        }
        let record = self.driver.directory()?.join("remarks.yaml");
        self.observe(&[&args![
            "-fsave-optimization-record",
            format!("-foptimization-record-file={}", record.display())
        ]])?;
        remarks::parse(&read_text(&record)?, &self.scope(function)?)
    }

    fn switches(&self) -> Result<Vec<Vec<String>>, Error> {
        self.switches_off()
    }

    fn workarounds(
        &self,
        function: &str,
        pass: &str,
        skips: &[Skip],
    ) -> Result<Vec<Workaround>, Error> {
        self.candidates(function, pass, skips)
    }

    fn common(&self) -> Vec<String> {
        common(self.support.family)
    }
}
