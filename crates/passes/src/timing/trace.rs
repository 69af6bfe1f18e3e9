//! Reads LLVM's time trace. Each moment is charged to the pass and the part that it lies in, and an
//! analysis counts for the pass that asked for it.

use std::cmp::Reverse;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::Deserialize;

use super::ledger::{BETWEEN_PASSES, ChargedPart, INSTANTIATION, Ledger, PARSING};
use crate::llvm::names::CodegenNames;
use crate::{Error, symbol};

/// Words in the names of passes that only run others.
const MANAGERS: [&str; 5] =
    ["PassManager", "Pass Manager", "PassAdaptor", "InlinerWrapperPass", "RepeatedPass"];

#[derive(Deserialize)]
struct TimeTrace {
    #[serde(rename = "traceEvents")]
    events: Vec<TraceEvent>,
}

#[derive(Deserialize)]
struct TraceEvent {
    ph: char,
    name: String,
    /// In microseconds.
    ts: u64,
    #[serde(default)]
    dur: u64,
    #[serde(default)]
    args: Details,
}

#[derive(Default, Deserialize)]
struct Details {
    #[serde(default)]
    detail: String,
}

/// What an event's time is charged to, and hands on to the events within it.
#[derive(Clone)]
struct Account {
    subject: ChargedPart,
    /// As printed. None between passes.
    pass: Option<String>,
    scope: TraceScope,
}

/// What the events within one are about.
#[derive(Clone, PartialEq)]
enum TraceScope {
    FrontEnd,
    /// Outside any pass manager.
    Top,
    /// With the module's name, which some releases give where others say `[module]`.
    Module(String),
    /// Its loops have names too, which could pass for a function's.
    Function,
}

pub fn read_trace(path: &Path, arguments: &CodegenNames, ledger: &mut Ledger) -> Result<(), Error> {
    let unreadable = |why: String| Error::Unsupported(format!("the compiler's time trace {why}"));
    let file = File::open(path).map_err(|_| unreadable("was not written".into()))?;
    let trace: TimeTrace = serde_json::from_reader(BufReader::new(file))
        .map_err(|error| unreadable(format!("cannot be read ({error})")))?;
    charge(trace.events, arguments, ledger);
    Ok(())
}

fn charge(events: Vec<TraceEvent>, arguments: &CodegenNames, ledger: &mut Ledger) {
    ledger.is_wall_time = true;
    // Each with its end, and the time that no event within it has taken.
    let mut open: Vec<(Account, u64, u64)> = Vec::new();
    let settle = |ledger: &mut Ledger, (account, _, own): (Account, u64, u64)| {
        let printed = account.pass.as_deref().unwrap_or(BETWEEN_PASSES);
        let canonical = match account.scope == TraceScope::FrontEnd || account.pass.is_none() {
            true => printed.to_owned(),
            false => arguments.canonical(printed),
        };
        ledger.charge(account.subject, [&canonical, printed], own as f64 / 1e6);
    };
    let top = Account { subject: ChargedPart::File, pass: None, scope: TraceScope::Top };
    for event in outermost_first(events) {
        while let Some(closed) = open.pop_if(|(_, end, _)| *end <= event.ts) {
            settle(ledger, closed);
        }
        let around = open.last_mut();
        let Some(account) = around.as_ref().map_or(&top, |around| &around.0).within(&event, ledger)
        else {
            continue;
        };
        // A header may end in the middle of a declaration.
        let end = event
            .ts
            .saturating_add(event.dur)
            .min(around.as_ref().map_or(u64::MAX, |around| around.1));
        around.into_iter().for_each(|around| around.2 = around.2.saturating_sub(end - event.ts));
        open.push((account, end, end - event.ts));
    }
    open.into_iter().for_each(|closed| settle(ledger, closed));
}

fn outermost_first(events: Vec<TraceEvent>) -> Vec<TraceEvent> {
    let mut spans: Vec<TraceEvent> = Vec::new();
    for event in events {
        match (event.ph, spans.last_mut()) {
            // Since LLVM 19 a header is two events in a row.
            ('e', Some(begun)) if begun.ph == 'b' => begun.dur = event.ts.saturating_sub(begun.ts),
            ('X' | 'b', _) if !event.name.starts_with("Total ") => spans.push(event),
            _ => {}
        }
    }
    // They are written as they end, so of two with the same span the later is around the other.
    spans.reverse();
    spans.sort_by_key(|span| (span.ts, Reverse(span.dur)));
    spans
}

impl Account {
    /// The account of an event within this one. None if its time is this one's own.
    fn within(&self, event: &TraceEvent, ledger: &Ledger) -> Option<Self> {
        let (name, detail) = (event.name.as_str(), event.args.detail.as_str());
        let front_end = |subject, pass: &str| {
            Some(Self { subject, pass: Some(pass.to_owned()), scope: TraceScope::FrontEnd })
        };
        let manager = |subject, scope| Some(Self { subject, pass: None, scope });
        let is_system = matches!(&self.subject, ChargedPart::Header(name) if name.starts_with('<'));
        match name {
            "ExecuteCompiler" => None,
            "Frontend" => front_end(ChargedPart::File, PARSING),
            // What a system header includes is no choice of the user's.
            "Source" if is_system => None,
            "Source" => front_end(ledger.file(detail), PARSING),
            "InstantiateClass" | "InstantiateFunction" => {
                front_end(ChargedPart::Template(symbol::without_arguments(detail)), INSTANTIATION)
            }
            "CodeGen Function" => {
                front_end(ChargedPart::Declaration(detail.into()), "IR generation")
            }
            "Backend" | "Optimizer" | "CodeGenPasses" | "OptModule" => {
                manager(ChargedPart::File, TraceScope::Top)
            }
            // Releases differ in which other events their front ends have.
            _ if self.scope == TraceScope::FrontEnd => None,
            "OptFunction" => manager(ChargedPart::Symbol(detail.into()), TraceScope::Function),
            "RunPass" | "RunLoopPass" => self.run(detail, self.subject.clone(), self.scope.clone()),
            _ => {
                let cycle = detail.strip_prefix('(').and_then(|list| list.split([',', ')']).next());
                let (subject, scope) = match (&self.scope, cycle) {
                    (TraceScope::Top, _) => (ChargedPart::File, TraceScope::Module(detail.into())),
                    (TraceScope::Module(_), Some(first)) => {
                        (ChargedPart::Symbol(first.into()), self.scope.clone())
                    }
                    (TraceScope::Module(module), None)
                        if !["", "[module]", module].contains(&detail) =>
                    {
                        (ChargedPart::Symbol(detail.into()), TraceScope::Function)
                    }
                    _ => (self.subject.clone(), self.scope.clone()),
                };
                self.run(name, subject, scope)
            }
        }
    }

    fn run(&self, name: &str, subject: ChargedPart, scope: TraceScope) -> Option<Self> {
        let name = name.trim_start_matches("(anonymous namespace)::");
        let name = name.trim_start_matches("{anonymous}::");
        let pass = match &self.pass {
            _ if MANAGERS.iter().any(|word| name.contains(word)) => None,
            Some(_) => return None,
            None => Some(name.to_owned()),
        };
        Some(Self { subject, pass, scope })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::ledger::tests::{Plain, is_sound, rows};
    use super::*;
    use perfsect_testing::{cut, damaged, file};

    const TRACE: &str = r#"{"traceEvents":[
        {"ph":"b","name":"Source","ts":10000,"args":{"detail":"a.h"}},
        {"ph":"e","name":"Source","ts":30000},
        {"ph":"X","name":"Frontend","ts":10000,"dur":20000},
        {"ph":"X","name":"RunPass","ts":40000,"dur":5000,"args":{"detail":"Greedy"}},
        {"ph":"X","name":"OptFunction","ts":40000,"dur":5000,"args":{"detail":"f"}}]}"#;

    fn ledger(trace: &str) -> Result<Ledger<'static>, Error> {
        let mut ledger = Ledger::new(&Plain, "a.c");
        read_trace(file(trace).path(), &CodegenNames::default(), &mut ledger).map(|()| ledger)
    }

    #[test]
    fn a_header_may_be_two_events() {
        assert_eq!(rows(ledger(TRACE).unwrap())[..2], ["f greedy 5", "a.h parsing 20"]);
    }

    /// Events are `name`, `detail`, and start and end in milliseconds.
    fn check(events: &[(&str, &str, u64, u64)], expected: &[&str]) {
        let event = |&(name, detail, start, end): &(&str, &str, u64, u64)| TraceEvent {
            ph: 'X',
            name: name.into(),
            ts: start * 1000,
            dur: (end - start) * 1000,
            args: Details { detail: detail.into() },
        };
        let mut ledger = Ledger::new(&Plain, "a.c");
        charge(events.iter().rev().map(event).collect(), &CodegenNames::default(), &mut ledger);
        assert_eq!(rows(ledger), expected);
    }

    #[test]
    fn loops_and_analyses_count_for_their_function_and_pass() {
        let events = [
            ("Optimizer", "", 0, 1000),
            ("ModuleToFunctionPassAdaptor", "a.c", 0, 900),
            ("PassManager<llvm::Function>", "f", 0, 900),
            ("GVNPass", "f", 0, 500),
            ("MemorySSAAnalysis", "f", 100, 400),
            ("FunctionToLoopPassAdaptor", "f", 500, 900),
            ("LICMPass", "for.body", 500, 900),
            ("GlobalOptPass", "a.c", 900, 1000),
        ];
        check(&events, &["f gvn 500", "f licm 400", " globalopt 100"]);
    }

    #[test]
    fn a_system_header_has_what_it_includes_and_a_template_all_its_instances() {
        let events = [
            ("Frontend", "", 0, 1000),
            ("Source", "own.h", 0, 600),
            ("Source", "/usr/include/c++/12/regex", 100, 600),
            ("Source", "/usr/include/c++/12/bits/regex.h", 200, 500),
            ("InstantiateClass", "n::Fib<3>", 700, 1000),
            ("InstantiateClass", "n::Fib<2>", 800, 900),
        ];
        let expected = [
            "<regex> parsing 500",
            "own.h parsing 100",
            "n::Fib template instantiation 300",
            " parsing 100",
        ];
        check(&events, &expected);
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn a_trace_that_is_cut_short_is_an_error(trace in cut(TRACE)) {
            prop_assert!(ledger(trace).is_err_and(|error| error.to_string().contains("time trace")));
        }

        #[test]
        fn a_damaged_trace_is_an_error_or_leaves_a_sound_ledger(trace in damaged(TRACE)) {
            prop_assert!(ledger(&trace).map_or(true, is_sound));
        }
    }
}
