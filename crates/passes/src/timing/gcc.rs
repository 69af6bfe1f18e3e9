//! GCC's own report knows no functions, so a plugin of ours does the timing where it can.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use super::ledger::{BETWEEN_PASSES, ChargedPart, INSTANTIATION, Ledger, PARSING};
use crate::{
    CallInput, Error, args,
    compile::{CompileDriver, each_line, read_text},
    gcc::dumps::canonical,
};

/// Runs a compile by GCC, as its last call, and charges its time.
pub fn divide_gcc(driver: CompileDriver<'_>, ledger: &mut Ledger) -> Result<(), Error> {
    match plugin(driver)? {
        Some(plugin) => {
            let times = driver.directory()?.join("times");
            driver.expect(CallInput::Own, &loading(&plugin, &times))?;
            let mut files = HashMap::new();
            each_line(&times, |line| _ = charge_line(line, &mut files, ledger))?;
        }
        None => {
            let report = driver.expect(CallInput::Own, &args!["-ftime-report"])?.stderr;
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
fn plugin(driver: CompileDriver<'_>) -> Result<Option<PathBuf>, Error> {
    let probe = driver.write("probe.c", "int known_symbol(int a) { return a * 3; }\n")?;
    let [plugin, times] = ["timer.so", "times"].map(|name| probe.with_file_name(name));
    let trial = [loading(&plugin, &times), args!["-S", "-x", "c", probe.display(), "-o", "-"]];
    let is_built = match driver.build_library(CallInput::Bare, include_str!("timer.c"), &plugin) {
        Err(Error::Failed(_)) => false,
        built => built.map(|()| true)?,
    };
    let works = is_built
        && driver.run(CallInput::Bare, &trial.concat())?.status.success()
        && read_text(&times).is_ok_and(|times| times.contains("\trtl\texpand\tknown_symbol\n"));
    Ok(works.then_some(plugin))
}

/// `files` remembers what each path is.
fn charge_line(
    line: &str,
    files: &mut HashMap<String, ChargedPart>,
    ledger: &mut Ledger,
) -> Option<()> {
    let [nanoseconds, kind, name, symbol] = line.split('\t').collect::<Vec<_>>()[..] else {
        return None;
    };
    let seconds = Duration::from_nanos(nanoseconds.parse().ok()?).as_secs_f64();
    let mut file = || match name {
        "" | "<built-in>" | "<command-line>" => ChargedPart::File,
        path => files.entry(path.to_owned()).or_insert_with(|| ledger.file(path)).clone(),
    };
    // A star marks a name that the assembler takes as it is, and a pass that has no dump.
    let function = match symbol.trim_start_matches('*') {
        "" => ChargedPart::File,
        symbol => ChargedPart::Symbol(symbol.to_owned()),
    };
    match kind {
        "parse" => {
            let file = file();
            ledger.charge(file, [PARSING; 2], seconds);
        }
        "template" => {
            let file =
                if let ChargedPart::Header(name) = file() { name } else { ledger.source().into() };
            ledger.charge(ChargedPart::Template(format!("in {file}")), [INSTANTIATION; 2], seconds);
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
    /// These overlap the others.
    const SUMS: [&str; 5] =
        ["phase ", "|", "TOTAL", "callgraph functions expansion", "callgraph ipa passes"];
    // A long name or a long time leaves no space beside the colon.
    let (name, columns) = line.strip_prefix(' ')?.split_once(':')?;
    let (seconds, _) = columns.split_once('(').filter(|_| columns.contains("%)"))?;
    let seconds = Duration::try_from_secs_f64(seconds.trim().parse().ok()?).ok()?.as_secs_f64();
    let name = name.trim();
    if !SUMS.iter().any(|sum| name.starts_with(sum)) {
        let canonical = name.to_lowercase().replace(' ', "-");
        ledger.charge(ChargedPart::File, [&canonical, name], seconds);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use perfsect_testing::damaged;
    use proptest::prelude::*;

    use super::{
        super::ledger::tests::{Plain, is_sound, rows},
        *,
    };

    const REPORT: &str = "Time variable                                   usr           sys
 phase opt and generate             :   0.90 ( 90%)   0.00 (  0%)   0.91 ( 90%)  1M ( 9%)
 |name lookup                       :   0.10 ( 10%)   0.00 (  0%)   0.10 ( 10%)  1M ( 9%)
 callgraph functions expansion      :   0.80 ( 80%)   0.00 (  0%)   0.80 ( 80%)  1M ( 9%)
 tree PRE                           :   0.75 ( 75%)   0.00 (  0%)   0.75 ( 75%)  1M ( 9%)
 a name that is as wide as its field:   0.05 (  5%)   0.00 (  0%)   0.05 (  5%)  1M ( 9%)
 TOTAL                              :   1.00          0.00          1.01         9M";
    const TIMES: &str = "5000000\tparse\ta.h\t\n7000000\ttree\tfre3\t*f\n9000000\tbetween\t\tf\n";

    #[test]
    fn the_report_counts_each_second_once() {
        let mut ledger = Ledger::new(&Plain, "a.c");
        REPORT.lines().for_each(|line| _ = charge_timer(line, &mut ledger));
        let expected = [
            " (start-up and output) 200",
            " a-name-that-is-as-wide-as-its-field 50",
            " tree-pre 750",
        ];
        assert_eq!(rows(ledger), expected);
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn damaged_times_leave_a_sound_ledger(report in damaged(REPORT), times in damaged(TIMES)) {
            let mut ledger = Ledger::new(&Plain, "a.c");
            report.lines().for_each(|line| _ = charge_timer(line, &mut ledger));
            times.lines().for_each(|line| _ = charge_line(line, &mut HashMap::new(), &mut ledger));
            prop_assert!(is_sound(ledger));
        }
    }
}
