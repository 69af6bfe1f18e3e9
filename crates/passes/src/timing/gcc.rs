//! GCC's own report knows no functions, so a plugin of ours does the timing where it can.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::ledger::{BETWEEN_PASSES, INSTANTIATION, Ledger, PARSING, Subject};
use crate::compile::{Driver, args, each_line, read_text};
use crate::gcc::dumps::canonical;
use crate::{Error, Input};

pub(super) fn divide(driver: Driver<'_>, ledger: &mut Ledger) -> Result<(), Error> {
    match plugin(driver)? {
        Some(plugin) => {
            let times = driver.directory()?.join("times");
            driver.expect(Input::Own, &loading(&plugin, &times))?;
            let mut files = HashMap::new();
            each_line(&times, |line| _ = charge_line(line, &mut files, ledger))?;
        }
        None => {
            let report = driver.expect(Input::Own, &args!["-ftime-report"])?.stderr;
            each_line(&report, |line| _ = charge_timer(line, ledger))?;
        }
    }
    Ok(())
}

fn loading(plugin: &Path, times: &Path) -> Vec<String> {
    let (plugin, times) = (plugin.display(), times.display());
    args![format!("-fplugin={plugin}"), format!("-fplugin-arg-timer-out={times}")]
}

/// None for a cross compiler, one without plugins, or one whose layouts are not the known ones.
fn plugin(driver: Driver<'_>) -> Result<Option<PathBuf>, Error> {
    let source = driver.write("timer.c", include_str!("timer.c"))?;
    let probe = driver.write("probe.c", "int known_symbol(int a) { return a * 3; }\n")?;
    let [plugin, times] = ["timer.so", "times"].map(|name| source.with_file_name(name));
    let (from, into) = (source.display(), plugin.display());
    let build = args!["-w", "-shared", "-fPIC", "-nostdlib", "-x", "c", from, "-o", into];
    let trial = [loading(&plugin, &times), args!["-S", "-x", "c", probe.display(), "-o", "-"]];
    let works = driver.run(Input::Bare, &build)?.status.success()
        && driver.run(Input::Bare, &trial.concat())?.status.success()
        && read_text(&times).is_ok_and(|times| times.contains("\trtl\texpand\tknown_symbol\n"));
    Ok(works.then_some(plugin))
}

/// `files` remembers what each path is.
fn charge_line(
    line: &str,
    files: &mut HashMap<String, Subject>,
    ledger: &mut Ledger,
) -> Option<()> {
    let [nanoseconds, kind, name, symbol] = line.split('\t').collect::<Vec<_>>()[..] else {
        return None;
    };
    let seconds = nanoseconds.parse::<f64>().ok()? / 1e9;
    let mut file = || match name {
        "" | "<built-in>" | "<command-line>" => Subject::File,
        path => files.entry(path.to_owned()).or_insert_with(|| ledger.file(path)).clone(),
    };
    // A star marks a name that the assembler takes as it is, and a pass that has no dump.
    let function = match symbol.trim_start_matches('*') {
        "" => Subject::File,
        symbol => Subject::Symbol(symbol.to_owned()),
    };
    match kind {
        "parse" => {
            let file = file();
            ledger.charge(file, [PARSING; 2], seconds);
        }
        "template" => {
            let file =
                if let Subject::Header(name) = file() { name } else { ledger.source().into() };
            ledger.charge(Subject::Template(format!("in {file}")), [INSTANTIATION; 2], seconds);
        }
        "between" => ledger.charge(function, [BETWEEN_PASSES; 2], seconds),
        _ => {
            let pass = canonical(&format!("{kind}-{}", name.trim_start_matches('*')));
            ledger.charge(function, [&pass; 2].map(String::as_str), seconds);
        }
    }
    Some(())
}

/// From a line of `-ftime-report` like ` tree PRE  :   0.25 ( 12%)   0.00 (  0%) …`.
fn charge_timer(line: &str, ledger: &mut Ledger) -> Option<()> {
    let (name, columns) = line.strip_prefix(' ')?.split_once(" : ")?;
    let (name, seconds) = (name.trim(), columns.split_whitespace().next()?.parse().ok()?);
    // These overlap the others.
    if !["phase ", "|", "TOTAL"].iter().any(|sum| name.starts_with(sum)) {
        let canonical = name.to_lowercase().replace(' ', "-");
        ledger.charge(Subject::File, [&canonical, name], seconds);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::super::ledger::tests::{Plain, rows};
    use super::*;

    #[test]
    fn the_report_counts_each_second_once() {
        let report = "Time variable                                   usr           sys
 phase opt and generate             :   0.90 ( 90%)   0.00 (  0%)   0.91 ( 90%)  1M ( 9%)
 |name lookup                       :   0.10 ( 10%)   0.00 (  0%)   0.10 ( 10%)  1M ( 9%)
 tree PRE                           :   0.75 ( 75%)   0.00 (  0%)   0.75 ( 75%)  1M ( 9%)
 TOTAL                              :   1.00          0.00          1.01         9M";
        let mut ledger = Ledger::new(&Plain, "a.c");
        report.lines().for_each(|line| _ = charge_timer(line, &mut ledger));
        assert_eq!(rows(ledger), [" (start-up and output) 250", " tree-pre 750"]);
    }
}
