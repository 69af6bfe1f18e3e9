//! Draws the control-flow graph of a dumped function in Graphviz's language, from its text alone.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;

use super::Form;

/// Where blocks start and which they lead to; each pattern captures a block's name.
struct Syntax {
    label: Regex,
    /// The lines that name successors.
    exit: Regex,
    successor: Regex,
}

fn syntax(form: Form) -> &'static Syntax {
    fn of(label: &str, exit: &str, successor: &str) -> Syntax {
        let [label, exit, successor] =
            [label, exit, successor].map(|pattern| Regex::new(pattern).unwrap());
        Syntax { label, exit, successor }
    }
    static IR: LazyLock<Syntax> =
        LazyLock::new(|| of(r#"^("[^"]*"|[-\w$.]+):"#, "label %", r#"label %("[^"]*"|[-\w$.]+)"#));
    static MACHINE: LazyLock<Syntax> =
        LazyLock::new(|| of(r"^(?:\d+B\s+)?(bb\.\d+)", r"^\s+successors: ", r"%(bb\.\d+)"));
    // From GCC's `-blocks`, where further successors follow on lines of their own.
    static GCC: LazyLock<Syntax> = LazyLock::new(|| {
        of(r"^;;\s+basic block (\d+)", r"^;;\s+(succ:|\d+|EXIT)", r"^;;\s+(?:succ:\s+)?(\d+)")
    });
    match form {
        Form::Ir | Form::Loop | Form::Module => &IR,
        Form::Machine => &MACHINE,
        Form::Gimple | Form::Rtl => &GCC,
    }
}

fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\t', " ")
}

pub(super) fn dot(text: &str, form: Form) -> String {
    let syntax = syntax(form);
    let mut blocks: Vec<(&str, Vec<&str>, Vec<&str>)> = Vec::new();
    let mut in_predecessors = false;
    for line in text.lines().filter(|line| !line.is_empty()) {
        if let Some(label) = syntax.label.captures(line) {
            blocks.push((label.extract::<1>().1[0], Vec::new(), Vec::new()));
        } else if blocks.is_empty()
            && matches!(form, Form::Ir | Form::Loop)
            && line.starts_with("  ")
        {
            blocks.push(("(entry)", Vec::new(), Vec::new()));
        }
        let Some((_, lines, successors)) = blocks.last_mut() else { continue };
        in_predecessors = line.contains(" pred: ")
            || in_predecessors && !line.contains(" succ: ") && line.starts_with(";;");
        if syntax.exit.is_match(line) && !in_predecessors {
            successors.extend(
                syntax.successor.captures_iter(line).map(|found| found.extract::<1>().1[0]),
            );
        }
        if !line.starts_with([';', '}', '#']) || syntax.label.is_match(line) {
            lines.push(line);
        }
    }
    let mut dot = String::from("digraph {\n  node [shape=box, fontname=monospace];\n");
    for (name, lines, mut successors) in blocks {
        let label: String = lines.iter().map(|line| escaped(line) + "\\l").collect();
        let _ = writeln!(dot, "  \"{}\" [label=\"{label}\"];", escaped(name));
        successors.sort_unstable();
        successors.dedup();
        for successor in successors {
            let _ = writeln!(dot, "  \"{}\" -> \"{}\";", escaped(name), escaped(successor));
        }
    }
    dot + "}\n"
}
