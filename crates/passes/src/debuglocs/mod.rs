//! Runs a compile under LLVM's check for preserved debug information.
//!
//! The check compares each function after a pass with what it saw last. It says `PASS` or `FAIL` on
//! stderr each time, and adds a line to its export for each `FAIL`. It never runs after a pass on a
//! loop or on the call graph, and so blames the next pass for their losses: [`LossCheck::check`] records which
//! passes those were, and [`LossCheck::explain`] tells from the IR which of them it was.

mod body;
mod canary;
mod explain;
mod export;
mod log;
mod name;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

pub use explain::{LossCause, Shown};
use export::ExportedLoss;
use log::LoggedCheck;
use perfsect_model::{
    debuglocs::{Lost, Origin, Rigour, Tracking, add_missing},
    task::{Checked, ReportedLoss},
};

pub use crate::llvm::names::canonical;
use crate::{CallInput, Error, args, compile::CompileDriver, llvm::FrontEnd, symbol};

/// What one compile under the check said.
struct CheckOutput {
    log: log::Log,
    /// For each check that failed, its number and what it found.
    failures: Vec<(u32, Vec<ExportedLoss>)>,
}

/// One compile by a driver that takes clang's options for the check.
#[derive(Clone, Copy)]
pub struct LossCheck<'a> {
    pub driver: CompileDriver<'a>,
    pub front_end: &'static FrontEnd,
}

impl LossCheck<'_> {
    /// [`Error::Unsupported`] unless the check is proven to work with this compile's options.
    pub fn check(self) -> Result<Checked, Error> {
        let (tracking, options) = canary::probe(self)?;
        let output = self.run(CallInput::Own, &options)?;
        if output.log.checks.is_empty() && output.log.lacks_debug_information {
            return Err(Error::Unsupported("the compile makes no debug information".into()));
        }
        if output.log.checks.is_empty() {
            return Err(Error::Unsupported("the check did not run on this file".into()));
        }
        Ok(gather(tracking, output))
    }

    /// Builds the library that makes [`LossCheck::check`] thorough when the compiler has it in `LD_PRELOAD`.
    pub fn quarantine(self) -> Result<PathBuf, Error> {
        let driver = self.driver;
        let library = driver.directory()?.join("quarantine.so");
        driver.build_library(CallInput::Bare, include_str!("quarantine.c"), &library)?;
        Ok(library)
    }

    /// The options that turn the check on. It covers no pass of the code generator, so none is run.
    fn checking(self) -> Vec<String> {
        let own = args!["-w", "-emit-llvm", "-Xclang", "-fverify-debuginfo-preserve"];
        [self.front_end.controlled(), own].concat()
    }

    fn run(self, input: CallInput<'_>, options: &[String]) -> Result<CheckOutput, Error> {
        let driver = self.driver;
        let path = driver.write("export.json", "")?;
        let export = format!("-fverify-debuginfo-preserve-export={}", path.display());
        let telling = args!["-Xclang", export, "-Xclang", "-fdebug-pass-manager"];
        let log = log::read(
            &driver.expect(input, &[&self.checking(), &telling, options].concat())?.stderr,
        )?;
        let exported = export::read(&path)?;
        let failed: Vec<_> = (0..).zip(&log.checks).filter(|(_, check)| check.failed).collect();
        if !failed.iter().map(|(_, check)| &check.pass).eq(exported.iter().map(|(pass, _)| pass)) {
            return Err(Error::Unsupported(format!(
                "the check's messages and its export disagree, with {} and {} failures",
                failed.len(),
                exported.len()
            )));
        }
        let failures =
            failed.iter().zip(exported).map(|((n, _), (_, found))| (*n, found)).collect();
        Ok(CheckOutput { log, failures })
    }
}

fn gather(tracking: Tracking, CheckOutput { log, failures }: CheckOutput) -> Checked {
    let symbols = log.checks.iter().filter_map(|check| check.function.as_deref());
    let mut namesakes: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for symbol in symbols.collect::<BTreeSet<_>>() {
        namesakes.entry(symbol::identifier(symbol)).or_default().push(symbol);
    }
    let (mut reported, mut origins) = (BTreeMap::new(), BTreeMap::<Origin, usize>::new());
    for (number, findings) in failures {
        let check = &log.checks[number as usize];
        for finding in findings {
            let (function, symbol) = function_of(&finding, check, &namesakes);
            let unchecked = check.unchecked_on(symbol.as_deref());
            let ExportedLoss { lost, kind, origin, .. } = finding;
            let pass = check.pass.clone();
            let key = (function.clone(), symbol.clone(), pass.clone(), lost.clone(), kind);
            let same = reported.entry(key).or_insert_with(|| {
                let (checks, unchecked_passes, origins) = Default::default();
                ReportedLoss {
                    function,
                    symbol,
                    pass,
                    lost,
                    kind,
                    checks,
                    unchecked_passes,
                    origins,
                }
            });
            same.checks.push(number);
            add_missing(&mut same.unchecked_passes, unchecked);
            if let Some(origin) = origin {
                let next = origins.len();
                add_missing(&mut same.origins, [*origins.entry(origin).or_insert(next)]);
            }
        }
    }
    let mut origins: Vec<_> = origins.into_iter().collect();
    origins.sort_by_key(|(_, index)| *index);
    Checked {
        tracking: if origins.is_empty() { tracking } else { Tracking::CoverageAndOrigin },
        rigour: Rigour::Stock,
        reported: reported.into_values().collect(),
        origins: origins.into_iter().map(|(origin, _)| origin).collect(),
        checks: log.checks.len() as u32,
        has_cpp: namesakes.values().flatten().any(|symbol| symbol.starts_with("_Z")),
    }
}

/// A name that stays when lines move, and the symbol. For a variable LLVM gives only its function's
/// name in the source, but a pass on one function says which that is.
fn function_of(
    finding: &ExportedLoss,
    check: &LoggedCheck,
    namesakes: &BTreeMap<String, Vec<&str>>,
) -> (String, Option<String>) {
    let symbol = match (&finding.lost, &check.function) {
        (Lost::Variable { .. }, Some(symbol)) => symbol,
        (Lost::Variable { .. }, None) => {
            let identifier = name::lasting(&finding.function);
            let symbol = match namesakes.get(&identifier).map(Vec::as_slice) {
                Some([only]) => Some((*only).to_owned()),
                _ => None,
            };
            return (identifier, symbol);
        }
        _ => &finding.function,
    };
    (name::lasting(&symbol::readable(symbol)), Some(symbol.clone()))
}
