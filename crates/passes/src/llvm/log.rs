//! The lines that LLVM writes to stderr about its passes.

use std::{collections::HashMap, io, path::Path};

use crate::{ExecutionId, PassUnit, PipelinePart, compile::each_line};

/// What a line says that a pass ran on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PassTarget<'a> {
    Module,
    Function(&'a str),
    /// A strongly connected component of the call graph.
    Cycle(Vec<&'a str>),
    /// One with too many functions for LLVM to list. Any function may be among them.
    LargeCycle,
    /// Only newer releases name the function.
    Loop(Option<&'a str>),
}

impl<'a> PassTarget<'a> {
    /// In the syntax of the middle end.
    pub fn parse(text: &'a str) -> Self {
        const LOOPS: [&str; 3] = ["Loop at depth", "Parallel Loop at depth", "<unnamed loop>"];
        if text == "[module]" {
            Self::Module
        } else if let Some((_, function)) = text.split_once(" in function ") {
            Self::Loop(Some(function))
        } else if LOOPS.iter().any(|start| text.starts_with(start)) {
            Self::Loop(None)
        } else if let Some(members) = enclosed(text, "(", ")") {
            match members.contains(", ..., ") {
                true => Self::LargeCycle,
                false => Self::Cycle(members.split(", ").collect()),
            }
        } else {
            Self::Function(text)
        }
    }

    /// In the syntax of either pass manager.
    fn with_stage(pass: &str, text: &'a str) -> (Self, PipelinePart) {
        if let Some(function) = enclosed(text, "function (", ")") {
            (Self::Function(function), PipelinePart::Back)
        } else if text.starts_with("module (") {
            (Self::Module, PipelinePart::Back)
        } else if text == "loop" && pass.contains(' ') {
            // In the middle end, where names have no spaces, this is a function called `loop`.
            (Self::Loop(None), PipelinePart::Back)
        } else {
            (Self::parse(text), PipelinePart::Middle)
        }
    }
}

fn enclosed<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    text.strip_prefix(start)?.strip_suffix(end)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BannerKind {
    Start,
    Before,
    After,
    /// From `-print-changed`, as are the next two.
    Unchanged,
    /// The pass deleted its loop or function.
    Invalidated,
    /// A function or a pass that was not asked for.
    Filtered,
    /// A pass manager.
    Ignored,
}

/// The line above a dump.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Banner<'a> {
    pub kind: BannerKind,
    pub pass: &'a str,
    /// The option that names a pass of the code generator.
    pub argument: Option<&'a str>,
    pub target: Option<PassTarget<'a>>,
}

impl<'a> Banner<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = line.strip_prefix("; ").or(line.strip_prefix("# ")).unwrap_or(line);
        let (text, suffix) = line.strip_prefix("*** IR ")?.rsplit_once(" ***")?;
        let (kind, text) = if text.starts_with("Dump At Start") {
            (BannerKind::Start, "")
        } else {
            [
                ("Dump After ", " omitted because no change", BannerKind::Unchanged),
                ("Dump After ", " filtered out", BannerKind::Filtered),
                ("Dump After ", " (invalidated)", BannerKind::Invalidated),
                ("Dump After ", "", BannerKind::After),
                ("Dump Before ", "", BannerKind::Before),
                ("Deleted After ", "", BannerKind::Invalidated),
                ("Pass ", " invalidated", BannerKind::Invalidated),
                ("Pass ", " ignored", BannerKind::Ignored),
                ("Pass ", "", BannerKind::Ignored),
            ]
            .into_iter()
            .find_map(|(start, end, kind)| Some((kind, enclosed(text, start, end)?)))?
        };
        let (name, target) = match text.split_once(" on ") {
            Some((name, target)) => (name, Some(PassTarget::parse(target))),
            None if suffix.starts_with(" (loop: ") => (text, Some(PassTarget::Loop(None))),
            None => (text, enclosed(suffix, " (function: ", ")").map(PassTarget::Function)),
        };
        let (pass, argument) = match name.strip_suffix(')').and_then(|name| name.rsplit_once(" ("))
        {
            Some((pass, argument)) if !argument.contains(' ') => {
                (pass, Some(argument).filter(|a| !a.is_empty()))
            }
            _ => (name, None),
        };
        Some(Self { kind, pass, argument, target })
    }
}

/// A line of `-opt-bisect-limit`.
pub(super) struct BisectLine<'a> {
    ran: bool,
    number: u32,
    pass: &'a str,
    target: &'a str,
}

impl<'a> BisectLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = line.strip_prefix("BISECT: ")?;
        let skipped = line.strip_prefix("NOT ");
        let (number, rest) =
            skipped.unwrap_or(line).strip_prefix("running pass (")?.split_once(") ")?;
        let (pass, target) = rest.split_once(" on ")?;
        let number = count(number).filter(|&number| number > 0)?;
        Some(Self { ran: skipped.is_none(), number, pass, target })
    }
}

/// One time that LLVM asked whether to run a pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Gated {
    pub(super) number: u32,
    pub(super) ran: bool,
    pub(super) stage: PipelinePart,
    pub(super) on_loop: bool,
    /// One for each function of a cycle.
    pub ids: Vec<ExecutionId>,
}

/// Reads the lines of `-opt-bisect-limit` in a log, and gives each its function and occurrence.
pub(crate) fn gated(log: &Path) -> io::Result<Vec<Gated>> {
    let mut found: Vec<Gated> = Vec::new();
    // A nameless loop belongs to the function named last in the middle end, and to the one named
    // next in the code generator, whose first optional passes are loop passes.
    let (mut last, mut waiting) = (String::new(), Vec::<usize>::new());
    each_line(log, |line| {
        let Some(line) = BisectLine::parse(line) else { return };
        let (target, stage) = PassTarget::with_stage(line.pass, line.target);
        let function = |name: &str| PassUnit::Function(name.to_owned());
        let units = match &target {
            PassTarget::Module | PassTarget::LargeCycle => vec![PassUnit::Module],
            PassTarget::Cycle(members) => members.iter().map(|name| function(name)).collect(),
            PassTarget::Loop(Some(name)) => vec![function(name)],
            PassTarget::Loop(None) => {
                waiting.extend((stage == PipelinePart::Back).then_some(found.len()));
                vec![function(&last)]
            }
            PassTarget::Function(name) => {
                last = (*name).to_owned();
                for index in waiting.drain(..) {
                    found[index].ids[0].unit = function(name);
                }
                vec![function(name)]
            }
        };
        let id = |unit| ExecutionId {
            before_link: None,
            pass: line.pass.to_owned(),
            unit,
            occurrence: 0,
        };
        found.push(Gated {
            number: line.number,
            ran: line.ran,
            stage,
            on_loop: matches!(target, PassTarget::Loop(_)),
            ids: units.into_iter().map(id).collect(),
        });
    })?;
    let mut seen = Occurrences::default();
    for id in found.iter_mut().flat_map(|gated| &mut gated.ids) {
        *id = seen.next(&id.pass, id.unit.clone());
    }
    Ok(found)
}

#[derive(Default)]
pub(super) struct Occurrences(HashMap<(String, PassUnit), u32>);

impl Occurrences {
    pub fn next(&mut self, pass: &str, unit: PassUnit) -> ExecutionId {
        let count = self.0.entry((pass.to_owned(), unit.clone())).or_default();
        *count += 1;
        ExecutionId { before_link: None, pass: pass.to_owned(), unit, occurrence: *count }
    }
}

/// A line of `-debug-pass=Executions`, which covers the code generator.
pub(super) struct CodegenLine<'a> {
    /// The pass has finished and claims a change; otherwise it is starting.
    pub modified: bool,
    pub title: &'a str,
    pub target: PassTarget<'a>,
}

impl<'a> CodegenLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (verb, rest) = line.strip_prefix('[')?.split_once(" '")?;
        let modified = verb.ends_with("Made Modification");
        let (title, on) =
            rest.split_once("' on ").filter(|_| modified || verb.ends_with("Executing Pass"))?;
        let target = match enclosed(on, "Function '", "'...") {
            Some(function) => PassTarget::Function(function),
            None if on.starts_with("Loop ") => PassTarget::Loop(None),
            None => PassTarget::Module,
        };
        Some(Self { modified, title, target })
    }
}

/// The callee and the caller in a remark of the inliner.
pub(super) fn inlining(line: &str) -> Option<(String, String)> {
    let (before, after) = line.split_once("' inlined into '")?;
    Some((before.rsplit_once('\'')?.1.to_owned(), after.split_once('\'')?.0.to_owned()))
}

/// The counter and tick on a line of `-print-debug-counter-queries`.
pub(super) fn query(line: &str) -> Option<(&str, u32)> {
    let (counter, rest) = line.strip_prefix("DebugCounter ")?.split_once('=')?;
    Some((counter, count(rest.split_once(' ')?.0)?))
}

/// LLVM's options take nothing larger, and this leaves room to count on.
fn count(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&count| count < i32::MAX as u32)
}

#[cfg(test)]
mod tests {
    use perfsect_testing::file;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn banners_round_trip(
            prefix in "(|; |# )",
            pass in "[A-Z][a-z]{2,6}( [A-Z>/-][a-z]{0,5}){0,3}",
            argument in prop::option::of("[a-z][a-z0-9-]{1,9}"),
            function in prop::option::of("[a-zA-Z_$.][a-zA-Z0-9_$.]{0,20}"),
        ) {
            let in_brackets = argument.as_ref().map(|a| format!(" ({a})")).unwrap_or_default();
            let on = function.as_ref().map(|f| format!(" on {f}")).unwrap_or_default();
            let line = format!("{prefix}*** IR Dump After {pass}{in_brackets}{on} ***:");
            let target = function.as_deref().map(PassTarget::Function);
            let expected = Banner { kind: BannerKind::After, pass: &pass, argument: argument.as_deref(), target };
            prop_assert_eq!(Banner::parse(&line), Some(expected));
        }

        #[test]
        fn damaged_lines_never_panic(line in r"(\*\*\* IR |BISECT: |\[|DebugCounter )(Dump After |running pass \(| on |\(|\)| \*\*\*| '|' on |=|é|1| ){0,9}") {
            let _ = (Banner::parse(&line), BisectLine::parse(&line), CodegenLine::parse(&line), query(&line));
        }
    }

    fn executions(lines: &[&str]) -> Vec<String> {
        let line = |line: &&str| format!("BISECT: running pass (1) {line}\n");
        let log = gated(file(String::from_iter(lines.iter().map(line))).path()).unwrap();
        log.iter().flat_map(|gated| &gated.ids).map(ExecutionId::to_string).collect()
    }

    #[test]
    fn nameless_loops_find_their_function() {
        let lines = [
            "LCSSAPass on loop",
            "LICMPass on <unnamed loop>",
            "LICMPass on <unnamed loop>",
            "Loop Strength Reduction on loop",
            "CodeGen Prepare on function (g)",
        ];
        assert_eq!(
            executions(&lines)[2..4],
            ["execution 2 of LICMPass on loop", "execution 1 of Loop Strength Reduction on g"]
        );
    }

    #[test]
    fn a_cycle_that_is_not_listed_in_full_counts_for_the_module() {
        assert_eq!(
            executions(&["inline on (a, b)", "inline on (c, d, ..., z)"]),
            [
                "execution 1 of inline on a",
                "execution 1 of inline on b",
                "execution 1 of inline on the module"
            ]
        );
    }
}
