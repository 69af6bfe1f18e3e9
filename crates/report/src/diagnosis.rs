//! What `perfsect doctor` found, for a terminal.

use perfsect_model::host::{CompilerSupport, Diagnosis, Effort};

use crate::{figures, text::printable};

const WIDTH: usize = 100;

pub fn diagnosis(diagnosis: &Diagnosis) -> String {
    let Diagnosis { host, checks, pairs, run_seconds, confidence, resolution, compilers, .. } =
        diagnosis;
    let mut lines = vec![format!("{}: {}, Linux {}", host.name, host.cpu_model, host.kernel)];
    lines.push(String::new());
    for check in checks {
        let mark = if check.advice.is_some() { "!" } else { "ok" };
        let label = format!("{mark:<4}{:<11}", check.name);
        let indent = " ".repeat(label.len());
        lines.extend(wrap(&check.finding, &label, &indent));
        lines.extend(check.advice.iter().flat_map(|advice| wrap(advice, &indent, &indent)));
    }
    lines.push(String::new());
    lines.push(format!(
        "One comparison on one core, with runs of {:.0} ms, at {} confidence (from {pairs} pairs):",
        run_seconds * 1e3,
        figures::setting(*confidence)
    ));
    let row = |cells: [&str; 3]| format!("  {:>8}  {:>24}  {:>24}", cells[0], cells[1], cells[2]);
    lines.push(row(["slowdown", "to find it", "to rule it out"]));
    for step in resolution {
        lines.push(row([
            &figures::setting(step.effect),
            &effort(step.find),
            &effort(step.rule_out),
        ]));
    }
    lines.push(String::new());
    let longest = compilers.iter().map(|compiler| compiler.command.chars().count()).max();
    for compiler in compilers {
        let label = format!("{:<1$}", compiler.command, longest.unwrap_or(0) + 2);
        let indent = " ".repeat(label.chars().count());
        let title = compiler.version.as_deref().unwrap_or("cannot be tried");
        lines.extend(wrap(title, &label, &indent));
        lines.extend(wrap(&abilities(compiler), &indent, &indent));
    }
    if compilers.is_empty() {
        lines.push("No compiler is on PATH. A worker that only measures needs none.".into());
    }
    printable(&lines.join("\n")) + "\n"
}

fn wrap(text: &str, first: &str, rest: &str) -> Vec<String> {
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(rest);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}

fn effort(Effort { pairs, seconds }: Effort) -> String {
    let time = if seconds < 10.0 { format!("{seconds:.1} s") } else { figures::rough(seconds) };
    format!("{pairs} pairs, {time}")
}

fn abilities(compiler: &CompilerSupport) -> String {
    let Some(support) = compiler.support else { return compiler.error.clone().unwrap_or_default() };
    let means = [
        (support.disables_instances, "passes by -fdisable"),
        (support.gate, "passes by a plugin"),
        (support.intervals, "passes by -opt-bisect"),
    ];
    let passes = means.into_iter().find_map(|(works, text)| works.then_some(text));
    let passes = passes.unwrap_or("no control of passes, so a search stops at the function");
    let transformations = match (compiler.pass_control, support.counters) {
        (true, true) => "; transformations by debug counters",
        (true, false) => "; no debug counters, so a search stops at the pass",
        (false, _) => "",
    };
    format!("{passes}{transformations}")
}
