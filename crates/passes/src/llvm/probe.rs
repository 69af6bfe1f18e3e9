//! Finds out what an LLVM-based compiler supports, by trying it on a small function.

use std::fs;

use super::log::{self, Gated};
use super::{LIST_RUNS, Llvm, plugin};
use crate::compile::{Driver, args, read_text};
use crate::{Error, Family, Input, Skip, Support, Ticks};

const C: &str = "int sum(int *a, int n) { int s = 0; while (n--) s += a[n] * 3; return s; }\n";
const RUST: &str =
    "#[inline(never)] pub fn scale(a: u32, b: u32) -> u32 { a.wrapping_mul(3) ^ b }\n";

pub(crate) fn probe(driver: Driver<'_>, family: Family) -> Result<Support, Error> {
    let mut support =
        Support { family, gate: false, intervals: false, opt_disable: false, counters: false };
    let llvm = Llvm { driver, support };
    let (source, mode) = match family {
        Family::Rust => {
            (driver.write("probe.rs", RUST)?, args!["-O", "--crate-type=lib", "--emit=obj"])
        }
        _ => (driver.write("probe.c", C)?, args!["-O2", "-c", "-x", "c"]),
    };
    let object = source.with_extension("o");
    let files = args![source.display(), "-o", object.display()];
    let compile =
        |options: Vec<String>| llvm.run(Input::Bare, &[&options[..], &mode, &files].concat());
    let listed = |options| -> Result<Vec<Gated>, Error> {
        let finished = compile(options)?;
        Ok(if finished.status.success() { log::gated(&finished.stderr)? } else { Vec::new() })
    };
    let said = |options| read_text(&compile(options)?.stderr);

    let plain = log::gated(&compile(llvm.llvm([LIST_RUNS]))?.succeeded()?.stderr)?;
    let plain_object = fs::read(&object)?;
    let Some(first) = plain.first().map(|gated| gated.ids[0].clone()) else { return Ok(support) };
    // The first pass is idle on this function, so skipping it must change one line and no code.
    let mut expected = plain;
    expected[0].ran = false;

    if family == Family::Clang
        && let Ok(plugin) = plugin::gate(driver, &[Skip::Execution(first.clone())], &[])
    {
        support.gate = listed([args![plugin], llvm.llvm([LIST_RUNS])].concat())? == expected
            && fs::read(&object)? == plain_object;
    }
    support.intervals = listed(llvm.llvm(["-opt-bisect=2-1000000"]))? == expected;
    let disable = [format!("-opt-disable={}", first.pass), "-opt-disable-enable-verbosity".into()];
    support.opt_disable = said(llvm.llvm(disable))?.contains("NOT running pass");
    let all: Vec<_> = llvm.counter_names()?.iter().map(|name| Ticks::none_skipped(name)).collect();
    support.counters = said(llvm.counting(&all))?.lines().any(|line| log::query(line).is_some());
    Ok(support)
}
