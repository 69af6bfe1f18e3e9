//! The adapter for GCC. Each instance of a pass has its own name and runs once on a function.

pub(crate) mod counters;
pub(crate) mod dumps;
mod options;
mod remarks;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use crate::code::Code;
use crate::compile::{Driver, args, read_text};
use crate::compiler::Adapter;
use crate::{
    Counter, Effect, Error, Execution, ExecutionId, Family, Input, Listing, Outcome, Point, Remark,
    Skip, Stage, Support, Ticks, Unit, Workaround, symbol,
};
use dumps::{Detail, Dumps, Kind};

const SMALL_FUNCTION: &str = "int scale(int a, int b) { return a * 3 + b; }\n";

pub(crate) struct Gcc<'a> {
    pub driver: Driver<'a>,
}

impl Gcc<'_> {
    pub fn probe(&self) -> Result<Support, Error> {
        let source = self.driver.write("probe.c", SMALL_FUNCTION)?;
        let assembly = source.with_extension("s");
        let options = args![
            "-O2",
            "-S",
            "-fdbg-cnt-list",
            "-x",
            "c",
            source.display(),
            "-o",
            assembly.display()
        ];
        let counters =
            !counters::totals(&read_text(&self.driver.run(Input::Bare, &options)?.stderr)?)
                .is_empty();
        Ok(Support {
            family: Family::Gcc,
            gate: false,
            intervals: false,
            opt_disable: false,
            counters,
        })
    }
}

/// One `-fdisable-` option for each pass, with the functions that it is limited to.
fn disabling(skips: &[Skip]) -> Vec<String> {
    let mut passes: BTreeMap<&str, Option<BTreeSet<&str>>> = BTreeMap::new();
    for (pass, unit, occurrence) in skips.iter().map(Skip::pattern) {
        if occurrence.is_some_and(|occurrence| occurrence != 1) {
            continue;
        }
        match (passes.entry(pass).or_insert(Some(BTreeSet::new())), unit) {
            (Some(functions), Some(Unit::Function(function))) => drop(functions.insert(function)),
            (functions, _) => *functions = None,
        }
    }
    let option = |(pass, functions): (&str, Option<BTreeSet<&str>>)| match functions {
        Some(functions) => format!("-fdisable-{pass}={}", Vec::from_iter(functions).join(",")),
        None => format!("-fdisable-{pass}"),
    };
    passes.into_iter().map(option).collect()
}

fn no_stages() -> Error {
    Error::Unsupported("GCC cannot read the intermediate code of another release".into())
}

impl Adapter for Gcc<'_> {
    fn list(&self, function: &str, skips: &[Skip]) -> Result<Listing, Error> {
        let dumps = Dumps::make(self.driver, Detail::None, &disabling(skips))?;
        let scope = dumps.scope(function)?;
        let (mut executions, mut last) = (Vec::new(), HashMap::new());
        for dump in &dumps.passes {
            let execution = |unit, effect, shape| Execution {
                id: ExecutionId { pass: dump.pass.clone(), unit, occurrence: 1 },
                canonical: dumps::canonical(&dump.pass),
                stage: if dump.kind == Kind::Rtl { Stage::Back } else { Stage::Middle },
                optional: true,
                on_loop: false,
                effect,
                shape,
            };
            let first = executions.len();
            dump.sections(|name, section| {
                let Some(body) =
                    scope.contains(symbol::origin(name)).then(|| dump.body(section)).flatten()
                else {
                    return;
                };
                let mut text = Xxh3::new();
                dumps::statements(body)
                    .for_each(|line| text.update(line.trim_end_matches(')').as_bytes()));
                let text = text.digest();
                let (effect, shape) = match last.get(name) {
                    Some(&(before, shape)) if before == text => (Effect::Unchanged, shape),
                    _ => (Effect::Changed, dumps::shape(body, dump.kind)),
                };
                last.insert(name.to_owned(), (text, shape));
                executions.push(execution(Unit::Function(name.to_owned()), effect, Some(shape)));
            })?;
            // An IPA pass is on or off for the whole file, and its dump rarely shows a function.
            if dump.kind == Kind::Ipa {
                let changed =
                    executions.drain(first..).any(|execution| execution.effect == Effect::Changed);
                executions.push(execution(
                    Unit::Module,
                    if changed { Effect::Changed } else { Effect::Unknown },
                    None,
                ));
            }
        }
        Ok(Listing { function: function.to_owned(), executions })
    }

    fn skip(&self, skips: &[Skip]) -> Result<Outcome, Error> {
        Ok(Outcome::of(self.driver.run(Input::Own, &disabling(skips))?)?)
    }

    fn stop_at(&self, _: &Point) -> Result<Outcome, Error> {
        Err(no_stages())
    }

    fn resume(&self, _: &Path, _: &Point) -> Result<Outcome, Error> {
        Err(no_stages())
    }

    fn counters(&self, function: &str, setting: Option<&Ticks>) -> Result<Vec<Counter>, Error> {
        self.count(function, setting)
    }

    fn ticks(&self, ticks: &Ticks) -> Result<Outcome, Error> {
        self.suppress(ticks)
    }

    fn around(
        &self,
        function: &str,
        id: &ExecutionId,
        setting: Option<&Ticks>,
    ) -> Result<[Code; 2], Error> {
        let options =
            Vec::from_iter(setting.map(|ticks| counters::option(&ticks.counter, ticks.allowed())));
        let dumps = Dumps::make(self.driver, Detail::Lines, &options)?;
        let mut latest_first =
            dumps.passes.iter().rev().skip_while(|dump| dump.pass != id.pass).map(|dump| {
                let mut code = None;
                dump.sections(|name, section| {
                    if name == function {
                        code = dump.body(section).map(dumps::located);
                    }
                })
                .map(|()| code)
            });
        let after = latest_first
            .next()
            .transpose()?
            .flatten()
            .ok_or_else(|| Error::NotFound(format!("a dump of {id}")))?;
        let before = latest_first.find_map(Result::transpose).transpose()?;
        Ok([before.unwrap_or_default(), after])
    }

    fn remarks(&self, function: &str) -> Result<Vec<Remark>, Error> {
        let directory = self.driver.directory()?;
        let options = args!["-fsave-optimization-record", "-fdump-ipa-clones"];
        self.driver.expect(Input::Dumped(&directory), &options)?;
        remarks::read(&directory.join("d.opt-record.json.gz"), &dumps::scope(&directory, function)?)
    }

    /// GCC hides none: its switches are the flags that it lists as in force.
    fn switches(&self) -> Result<Vec<Vec<String>>, Error> {
        Ok(Vec::new())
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
        Vec::new()
    }
}
