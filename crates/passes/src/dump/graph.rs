//! Finds the control-flow graph of a dumped function from its text alone, and writes it for Graphviz.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::LazyLock;

use perfsect_model::pipeline::{Block, Flow};
use regex::Regex;

use super::PieceForm;

/// Where blocks start and which they lead to; each pattern captures a block's name.
struct BlockSyntax {
    label: Regex,
    /// The lines that name successors.
    exit: Regex,
    successor: Regex,
}

fn syntax(form: PieceForm) -> &'static BlockSyntax {
    fn of(label: &str, exit: &str, successor: &str) -> BlockSyntax {
        let [label, exit, successor] =
            [label, exit, successor].map(|pattern| Regex::new(pattern).unwrap());
        BlockSyntax { label, exit, successor }
    }
    static IR: LazyLock<BlockSyntax> =
        LazyLock::new(|| of(r#"^("[^"]*"|[-\w$.]+):"#, "label %", r#"label %("[^"]*"|[-\w$.]+)"#));
    static MACHINE: LazyLock<BlockSyntax> =
        LazyLock::new(|| of(r"^(?:\d+B\s+)?(bb\.\d+)", r"^\s+successors: ", r"%(bb\.\d+)"));
    // From GCC's `-blocks`, where further successors follow on lines of their own.
    static GCC: LazyLock<BlockSyntax> = LazyLock::new(|| {
        of(r"^;;\s+basic block (\d+)", r"^;;\s+(succ:|\d+|EXIT)", r"^;;\s+(?:succ:\s+)?(\d+)")
    });
    match form {
        PieceForm::Ir | PieceForm::Loop | PieceForm::Module => &IR,
        PieceForm::Machine => &MACHINE,
        PieceForm::Gimple | PieceForm::Rtl => &GCC,
    }
}

fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\t', " ")
}

/// The name, the lines and the successors of each block.
fn parse(text: &str, form: PieceForm) -> Vec<(&str, Vec<&str>, Vec<&str>)> {
    let syntax = syntax(form);
    let mut blocks: Vec<(&str, Vec<&str>, Vec<&str>)> = Vec::new();
    let mut in_predecessors = false;
    for line in text.lines().filter(|line| !line.is_empty()) {
        if let Some(label) = syntax.label.captures(line) {
            blocks.push((label.extract::<1>().1[0], Vec::new(), Vec::new()));
        } else if blocks.is_empty()
            && matches!(form, PieceForm::Ir | PieceForm::Loop)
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
    for (_, _, successors) in &mut blocks {
        successors.sort_unstable();
        successors.dedup();
    }
    blocks
}

/// A module has none, since its functions' blocks cannot be told apart by name.
pub(super) fn blocks(text: &str, form: PieceForm) -> Vec<Block> {
    let parsed = if form == PieceForm::Module { Vec::new() } else { parse(text, form) };
    let indices: HashMap<&str, usize> = parsed.iter().map(|(name, ..)| *name).zip(0..).collect();
    let block = |(name, lines, successors): &(&str, Vec<&str>, Vec<&str>)| Block {
        name: (*name).to_owned(),
        lines: lines.len(),
        successors: successors.iter().filter_map(|name| indices.get(name).copied()).collect(),
    };
    parsed.iter().map(block).collect()
}

/// None where there is nothing to draw.
pub(super) fn flow(blocks: Vec<Block>) -> Option<Flow> {
    match blocks.len() {
        many if many > Flow::MAX_BLOCKS => Some(Flow::Large(many)),
        _ if blocks.iter().all(|block| block.successors.is_empty()) => None,
        _ => Some(Flow::Blocks(blocks)),
    }
}

pub(super) fn dot(text: &str, form: PieceForm) -> String {
    let mut dot = String::from("digraph {\n  node [shape=box, fontname=monospace];\n");
    for (name, lines, successors) in parse(text, form) {
        let label: String = lines.iter().map(|line| escaped(line) + "\\l").collect();
        let _ = writeln!(dot, "  \"{}\" [label=\"{label}\"];", escaped(name));
        for successor in successors {
            let _ = writeln!(dot, "  \"{}\" -> \"{}\";", escaped(name), escaped(successor));
        }
    }
    dot + "}\n"
}

#[cfg(test)]
mod tests {
    use perfsect_testing::damaged;
    use proptest::prelude::*;

    use super::*;

    const TEXT: &str = "  br label %a\na:\n  br label %a\n0B\tbb.0:\n  successors: %bb.1\n16B\tbb.1:\n\
        ;; basic block 2\n;;  succ: 3\n;; basic block 3\n";

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn every_edge_of_a_damaged_dump_leads_to_a_block(text in damaged(TEXT)) {
            for form in [PieceForm::Ir, PieceForm::Machine, PieceForm::Gimple] {
                let blocks = blocks(&text, form);
                prop_assert!(blocks.iter().flat_map(|block| &block.successors).all(|to| *to < blocks.len()));
            }
        }
    }
}
