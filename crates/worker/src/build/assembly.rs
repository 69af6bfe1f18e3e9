//! Reads machine code through objdump: to count its instructions, and to show it with its source.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Write,
    fs,
};

use anyhow::Result;
use perfsect_model::{
    Digest, Tree,
    pass::origin,
    task::{Compile, CountOpcodes, Exhibit, Opcodes},
};
use perfsect_store::Root;
use perfsect_toolchain::Recipe;

use super::{NO_TIMEOUT, replay::stage};
use crate::{context::Context, launcher::Termination};

/// Words that precede a mnemonic, or only fill space.
const FILLERS: [&str; 5] = ["data16", "cs", "notrack", "bnd", "int3"];
/// How the mnemonics start that end with a condition.
const CONDITIONALS: [&str; 4] = ["j", "cmov", "set", "b."];

pub fn count_opcodes(context: &mut Context, task: &CountOpcodes) -> Result<Opcodes> {
    let recipe: Recipe = context.get_value(task.compile.recipe)?;
    stage(context, Tree::new())?;
    let text = disassemble(context, &recipe, &task.compile, task.object, &[])?;
    let text = text.unwrap_or_default();
    // An empty line ends each function.
    let is_wanted = |function: &&str| {
        let symbol = function.lines().next().and_then(heading).map(|(_, symbol)| origin(symbol));
        task.only.is_empty() || task.only.iter().any(|wanted| Some(origin(wanted)) == symbol)
    };
    Ok(opcodes(&Vec::from_iter(text.split("\n\n").filter(is_wanted)).join("\n")))
}

/// The sources must be in the sandbox.
pub fn annotated(context: &mut Context, recipe: &Recipe, task: &Exhibit) -> Result<Option<String>> {
    let options = ["--line-numbers", "--reloc"];
    let text = disassemble(context, recipe, &task.controlled.compile, task.object, &options)?;
    Ok(text.map(|text| annotate(&text, &task.samples, context.core.building.root())))
}

/// Tries the objdump that goes with the compiler, then LLVM's, which knows every target.
fn disassemble(
    context: &mut Context,
    recipe: &Recipe,
    compile: &Compile,
    object: Digest,
    options: &[&str],
) -> Result<Option<String>> {
    let root = context.core.building.root().clone();
    let path = root.join("tmp/disassembled.o");
    root.copy_to_local(&context.get(object)?[..], &mut fs::File::create(&path)?)?;
    let mut output = |words: Vec<String>| -> Result<Option<String>> {
        let mut launch = context.command(&root, words, &recipe.environment, NO_TIMEOUT);
        launch.stderr = "/dev/null".into();
        let succeeded = context.core.launcher.run(launch)?.end == Termination::SUCCESS;
        succeeded.then(|| context.output()).transpose()
    };
    let program = compile.tools.compiler.program.iter().map(|word| root.to_local(word));
    for tool in ["objdump", "llvm-objdump"] {
        let found = output(program.clone().chain([format!("-print-prog-name={tool}")]).collect())?;
        let words =
            [found.as_deref().map_or(tool, str::trim), "--disassemble", "--no-show-raw-insn"];
        let words = words.iter().chain(options).map(|word| (*word).to_owned());
        if let Some(text) = output(words.chain([path.display().to_string()]).collect())? {
            return Ok(Some(text));
        }
    }
    Ok(None)
}

/// The address and symbol of a line like `0000000000000000 <main>:`.
fn heading(line: &str) -> Option<(&str, &str)> {
    line.strip_suffix(">:")?.split_once(" <")
}

/// The address and text of a line like `  1f:\tadd %eax,%ebx`.
fn instruction(line: &str) -> Option<(u64, &str)> {
    let (address, text) = line.strip_prefix(' ')?.split_once(':')?;
    Some((u64::from_str_radix(address.trim(), 16).ok()?, text.trim()))
}

fn opcodes(disassembly: &str) -> Opcodes {
    let mut counts = Opcodes::new();
    for (_, text) in disassembly.lines().filter_map(instruction) {
        let mut words = text.split_whitespace().skip_while(|word| FILLERS.contains(word));
        let Some(mnemonic) = words.next().filter(|word| !word.starts_with("nop")) else { continue };
        // Compilers invert conditions freely.
        let family = CONDITIONALS.into_iter().find(|start| mnemonic.starts_with(start));
        let mnemonic = family.filter(|_| !mnemonic.starts_with("jmp")).unwrap_or(mnemonic);
        // An indirect jump, and arithmetic on memory, cost nothing like their namesakes.
        let operands: String = words.take_while(|word| *word != "#").collect();
        let class = ['*', '(', '['].into_iter().find(|sign| operands.contains(*sign));
        *counts.entry(mnemonic.chars().chain(class).collect()).or_default() += 1;
    }
    counts
}

fn annotate(
    disassembly: &str,
    samples: &BTreeMap<String, BTreeMap<u64, u64>>,
    root: &Root,
) -> String {
    let mut shown = String::from("samples  offset  instruction\n");
    let mut sources: HashMap<&str, String> = HashMap::new();
    let mut function = None;
    for line in disassembly.lines() {
        if let Some((start, symbol)) = heading(line) {
            function = u64::from_str_radix(start, 16).ok().zip(samples.get(symbol));
            if function.is_some() {
                let _ = writeln!(shown, "\n{symbol}:");
            }
        }
        let Some((start, counts)) = function else { continue };
        if let Some((_, relocation)) = line.split_once(": R_").or(line.split_once(":  R_")) {
            let target = relocation.split_whitespace().last().unwrap_or_default();
            shown.pop();
            let _ = writeln!(shown, "  # {target}");
        } else if let Some((address, text)) = instruction(line) {
            let offset = address.saturating_sub(start);
            let count = counts.get(&offset).map(u64::to_string).unwrap_or_default();
            let _ = writeln!(shown, "{count:>7}  {offset:>6x}  {text}");
        } else if let Some((file, number)) = location(line) {
            let path = root.source(file);
            let source = sources.entry(file).or_insert_with(|| {
                String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned()
            });
            let text = source.lines().nth(number - 1).unwrap_or_default().trim();
            let file = root.to_shown(&path.to_string_lossy());
            let _ = writeln!(shown, "{:17}; {file}:{number}  {text}", "");
        }
    }
    shown
}

/// From `/a/b.c:12 (discriminator 3)`, which LLVM's objdump starts with `; `.
fn location(line: &str) -> Option<(&str, usize)> {
    let (file, number) = line.trim_start_matches("; ").split(" (").next()?.rsplit_once(':')?;
    Some((file, number.parse().ok().filter(|number| *number > 0)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const DISASSEMBLY: &str = "0000000000000000 <other>:\n   0:\tret\n\n\
        0000000000000010 <f>:\nf():\n/nowhere/x.c:3 (discriminator 1)\n\
        \x20 10:\tadd    (%rdi),%eax\n  12:\tdata16 cs nopw 0x0(%rax,%rax,1)\n\
        \x20 1d:\tnotrack jmp *%rax\n";

    #[test]
    fn padding_is_not_counted_and_operands_tell_namesakes_apart() {
        let counts = opcodes(DISASSEMBLY);
        assert_eq!(Vec::from_iter(counts.keys()), ["add(", "jmp*", "ret"]);
    }

    #[test]
    fn samples_go_by_offset_in_the_function() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::create(directory.path(), "a").unwrap();
        let samples = BTreeMap::from([("f".into(), BTreeMap::from([(0xd, 42)]))]);
        let shown = annotate(DISASSEMBLY, &samples, &root);
        assert!(shown.contains("; /nowhere/x.c:3") && !shown.contains("other"), "{shown}");
        assert!(shown.ends_with("     42       d  notrack jmp *%rax\n"), "{shown}");
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_damaged_listing_gives_no_more_instructions_than_it_has_lines(
            cut in 0..DISASSEMBLY.len(),
            noise in "([ \t\n:;#<>(0fé]|: R_|>:\n| <f>:\n|/x.c:0|/x.c:99999999999999999999){0,8}",
            resume in 0..DISASSEMBLY.len(),
        ) {
            let text = [&DISASSEMBLY[..cut], &noise, &DISASSEMBLY[resume..]].concat();
            prop_assert!(opcodes(&text).values().sum::<u32>() as usize <= text.lines().count());
            let directory = tempfile::tempdir().unwrap();
            let root = Root::create(directory.path(), "a").unwrap();
            let samples = BTreeMap::from([("f".into(), BTreeMap::new())]);
            prop_assert!(annotate(&text, &samples, &root).lines().count() <= 2 * text.lines().count() + 1);
        }
    }
}
