//! Joins LLVM's separate reports on one compile, which share stderr, into executions.
//!
//! `-opt-bisect-limit` names the optional executions. `-print-changed` says which executions change
//! the function. `-debug-pass=Executions` adds the required passes of the code generator, and each
//! pass's own claim of a change, which stands where `-print-changed` is silent. Counter queries
//! fall between those lines.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::vec;

use super::ir;
use super::log::{
    self, Banner, BannerKind, BisectLine, CodegenLine, Gated, Occurrences, PassTarget,
};
use super::names::{self, CodegenNames};
use crate::code::OperationHash;
use crate::compile::each_line;
use crate::{Counter, Execution, ExecutionId, PassEffect, PassUnit, PipelinePart};

pub(super) struct ExecutionTrace {
    pub executions: Vec<Execution>,
    pub counters: Vec<Counter>,
}

/// `scope` holds `function` and what is inlined into it.
pub(super) fn read(
    log: &Path,
    function: &str,
    scope: &BTreeSet<String>,
    arguments: &CodegenNames,
) -> io::Result<ExecutionTrace> {
    let mut reader = LogReader {
        function,
        scope,
        arguments,
        gated: log::gated(log)?.into_iter(),
        required: Occurrences::default(),
        generating: None,
        open: None,
        body: None,
        shapes: HashMap::new(),
        executions: Vec::new(),
        counters: BTreeMap::new(),
    };
    each_line(log, |line| reader.line(line))?;
    reader.close();
    Ok(ExecutionTrace {
        executions: reader.executions,
        counters: reader.counters.into_values().collect(),
    })
}

/// For a log in which only `function` was compared: any other execution of the middle end may have
/// changed what is inlined into it.
pub(super) fn doubt_all_but(function: &str, executions: &mut [Execution]) {
    let own = PassUnit::Function(function.to_owned());
    for execution in executions.iter_mut().filter(|execution| execution.id.unit != own) {
        if (execution.stage, execution.effect) == (PipelinePart::Middle, PassEffect::Unchanged) {
            execution.effect = PassEffect::Unknown;
        }
        execution.shape.take_if(|_| execution.id.unit != PassUnit::Module);
    }
}

/// The execution whose lines are being read.
struct Open {
    execution: Execution,
    /// Its title in the code generator.
    title: Option<String>,
    /// `-print-changed` has spoken.
    compared: bool,
}

struct LogReader<'a> {
    function: &'a str,
    scope: &'a BTreeSet<String>,
    arguments: &'a CodegenNames,
    gated: vec::IntoIter<Gated>,
    required: Occurrences,
    /// The function that the code generator is working on.
    generating: Option<String>,
    open: Option<Open>,
    /// The function being printed, whether in machine IR, and its shape so far.
    body: Option<(String, bool, OperationHash)>,
    shapes: HashMap<String, u64>,
    executions: Vec<Execution>,
    counters: BTreeMap<String, Counter>,
}

impl LogReader<'_> {
    fn line(&mut self, line: &str) {
        if let Some((function, machine, mut shape)) = self.body.take() {
            if ir::ends_function(line.as_bytes()) {
                self.shapes.insert(function, shape.0);
            } else {
                ir::add_operation(&mut shape, line, machine);
                self.body = Some((function, machine, shape));
            }
        } else if BisectLine::parse(line).is_some() {
            if let Some(gated) = self.gated.next() {
                self.gate(gated);
            }
        } else if let Some(banner) = Banner::parse(line) {
            self.banner(&banner);
        } else if let Some(line) = CodegenLine::parse(line) {
            self.codegen(&line);
        } else if let Some((name, tick)) = log::query(line) {
            let counter =
                self.counters.entry(name.to_owned()).or_insert_with(|| Counter::new(name));
            counter.total = tick + 1;
            if let Some(open) = &self.open {
                counter.attribute(tick, &open.execution.id);
            }
        } else if let Some(function) =
            ir::defined(line).filter(|function| self.scope.contains(function))
        {
            self.body = Some((function, line.starts_with('#'), OperationHash::default()));
        }
    }

    fn concerns(&self, unit: &PassUnit) -> bool {
        match unit {
            PassUnit::Module => true,
            PassUnit::Function(function) => self.scope.contains(function),
        }
    }

    fn begin(
        &mut self,
        id: ExecutionId,
        stage: PipelinePart,
        optional: bool,
        on_loop: bool,
        title: Option<String>,
    ) {
        let canonical = self.arguments.canonical(&id.pass);
        let execution = Execution {
            id,
            canonical,
            stage,
            optional,
            on_loop,
            effect: PassEffect::Unchanged,
            shape: None,
        };
        self.open = Some(Open { execution, title, compared: false });
    }

    fn gate(&mut self, gated: Gated) {
        // The code generator announces a pass and then asks about it: one execution, not two.
        let announced = self.open.take_if(|open| open.title.is_some() && !open.execution.optional);
        self.close();
        let own = PassUnit::Function(self.function.to_owned());
        let id = gated
            .ids
            .into_iter()
            .filter(|id| self.concerns(&id.unit))
            .min_by_key(|id| id.unit != own);
        if let Some(id) = id.filter(|_| gated.ran) {
            self.begin(id, gated.stage, true, gated.on_loop, announced.and_then(|open| open.title));
        }
    }

    fn codegen(&mut self, line: &CodegenLine<'_>) {
        if line.modified {
            let claimed =
                |open: &&mut Open| !open.compared && open.title.as_deref() == Some(line.title);
            if let Some(open) = self.open.as_mut().filter(claimed) {
                open.execution.effect = PassEffect::Claimed;
                self.forget_shape();
            }
            return;
        }
        self.close();
        match line.target {
            PassTarget::Function(function) => self.generating = Some(function.to_owned()),
            PassTarget::Loop(_) => {}
            PassTarget::Module | PassTarget::Cycle(_) | PassTarget::LargeCycle => {
                self.generating = None
            }
        }
        if let Some(unit) =
            self.generating.clone().map(PassUnit::Function).filter(|unit| self.concerns(unit))
        {
            let id = self.required.next(line.title, unit);
            let on_loop = matches!(line.target, PassTarget::Loop(_));
            self.begin(id, PipelinePart::Back, false, on_loop, Some(line.title.to_owned()));
        }
    }

    fn banner(&mut self, banner: &Banner<'_>) {
        if self.open.as_ref().is_none_or(|open| open.compared) {
            self.close();
            // Nothing announced this execution, so it is a required pass of the middle end.
            let unit = match banner.target {
                Some(PassTarget::Module) => PassUnit::Module,
                Some(PassTarget::Function(function)) => PassUnit::Function(function.to_owned()),
                _ => return,
            };
            if self.generating.is_some() || !self.concerns(&unit) {
                return;
            }
            let id = self.required.next(banner.pass, unit);
            self.begin(id, PipelinePart::Middle, false, false, None);
        }
        // The start is printed between the announcement of the first pass and its result.
        let Some(open) = self.open.as_mut().filter(|_| banner.kind != BannerKind::Start) else {
            return;
        };
        open.compared = true;
        if banner.argument.is_some() {
            open.execution.canonical = names::of_banner(banner.pass, banner.argument);
        }
        if matches!(banner.kind, BannerKind::After | BannerKind::Invalidated) {
            open.execution.effect = PassEffect::Changed;
            self.forget_shape();
        } else if banner.kind == BannerKind::Filtered && open.execution.optional {
            open.execution.effect = PassEffect::Unknown;
            self.forget_shape();
        }
    }

    /// The shape is unknown until the whole function is printed, which a loop pass does not do.
    fn forget_shape(&mut self) {
        if let Some(PassUnit::Function(function)) =
            self.open.as_ref().map(|open| &open.execution.id.unit)
        {
            self.shapes.remove(function);
        }
    }

    /// Idle required executions are dropped: most of them are analyses.
    fn close(&mut self) {
        let Some(Open { mut execution, .. }) = self.open.take() else { return };
        let function = match &execution.id.unit {
            PassUnit::Module => self.function,
            PassUnit::Function(function) => function,
        };
        execution.shape = self.shapes.get(function).copied();
        if execution.optional || execution.effect != PassEffect::Unchanged {
            self.executions.push(execution);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use perfsect_testing::{damaged, file};

    const LOG: &str = "BISECT: running pass (1) instcombine on g
BISECT: running pass (2) instcombine on f
DebugCounter visit=7 execute
*** IR Dump After InstCombinePass on f ***
define i32 @f(i32 %0) {
  %2 = shl i32 %0, 3
}
BISECT: NOT running pass (3) gvn on f
BISECT: running pass (4) inline on (g, f)
*** IR Dump After InlinerPass on (g, f) omitted because no change ***
[2026-01-01] 0x1     Executing Pass 'Machine LICM' on Function 'f'...
BISECT: running pass (5) Machine LICM on function (f)
[2026-01-01] 0x1     Made Modification 'Machine LICM' on Function 'f'...
";

    fn trace(log: &str) -> ExecutionTrace {
        read(file(log).path(), "f", &BTreeSet::from(["f".into()]), &CodegenNames::default())
            .unwrap()
    }

    #[test]
    fn a_run_that_was_not_compared_stays_a_candidate() {
        let scope = BTreeSet::from(["f".into(), "g".into()]);
        let mut executions =
            read(file(LOG).path(), "f", &scope, &CodegenNames::default()).unwrap().executions;
        doubt_all_but("f", &mut executions);
        let effects = Vec::from_iter(executions.iter().map(|execution| execution.effect));
        assert_eq!(
            effects,
            [PassEffect::Unknown, PassEffect::Changed, PassEffect::Unchanged, PassEffect::Claimed]
        );
    }

    #[test]
    fn so_does_a_run_of_a_pass_that_was_filtered_out() {
        let executions =
            trace(&LOG.replace("omitted because no change", "filtered out")).executions;
        assert_eq!((executions[1].effect, executions[1].shape), (PassEffect::Unknown, None));
    }

    #[test]
    fn the_reports_on_one_run_make_one_step() {
        let ExecutionTrace { executions, counters } = trace(LOG);
        let seen = Vec::from_iter(
            executions.iter().map(|execution| (&*execution.canonical, execution.effect)),
        );
        let expected = [
            ("instcombine", PassEffect::Changed),
            ("inline", PassEffect::Unchanged),
            ("machine-licm", PassEffect::Claimed),
        ];
        assert_eq!(seen, expected);
        assert_eq!((counters[0].total, &counters[0].spans[0].id), (8, &executions[0].id));
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn a_damaged_log_gives_only_steps_in_scope(log in damaged(LOG)) {
            let ExecutionTrace { executions, counters } = trace(&log);
            let units = [PassUnit::Module, PassUnit::Function("f".into())];
            prop_assert!(executions.iter().all(|execution| units.contains(&execution.id.unit) && execution.id.occurrence > 0));
            prop_assert!(counters.iter().flat_map(|counter| &counter.spans).all(|span| !span.ticks.is_empty()));
        }
    }
}
