//! `perfsect dump`, from its command line to its files.

use std::fs;
use std::path::Path;
use std::process::Command;

use clap::Parser;
use perfsect_passes::dump::{DumpError, DumpOptions, DumpSummary, SightingKind};

use crate::{CLANGS, kernel};

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    options: DumpOptions,
}

/// In `line`, `C` and `RUST` stand for the kernels and `TMP` for the parent of `out`.
fn dump(out: &Path, line: &str) -> Result<DumpSummary, DumpError> {
    let word = |word: &str| match word {
        "C" => kernel("kernel.c").display().to_string(),
        "RUST" => kernel("kernel.rs").display().to_string(),
        _ => word.replace("TMP", out.parent().unwrap().to_str().unwrap()),
    };
    let start = ["dump", "--out", out.to_str().unwrap()].map(String::from);
    perfsect_families::dump(
        &Line::parse_from(start.into_iter().chain(line.split_whitespace().map(word))).options,
    )
}

fn names(directory: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn read(directory: &Path, suffix: &str) -> String {
    let names = names(directory);
    let name = names
        .iter()
        .find(|name| name.ends_with(suffix))
        .unwrap_or_else(|| panic!("no {suffix} in {names:?}"));
    fs::read_to_string(directory.join(name)).unwrap()
}

#[test]
fn every_compiler_gives_changes_graphs_and_sightings() {
    let clang =
        |driver| (driver, "2.x.double", "SLPVectorizerPass", ["-loop-unroll", "-x86-isel"], ".mir");
    let gcc = ("gcc-12", r"^..vector\(2\)", "tree-slp2", ["-tree-ivopts", "-rtl-expand"], ".rtl");
    for (driver, pattern, culprit, passes, last) in CLANGS.map(clang).into_iter().chain([gcc]) {
        let tmp = tempfile::tempdir().unwrap();
        let out = tmp.path().join("out");
        let line = format!(
            "--changed --cfg --function second --function pair --find {pattern} -- {driver} -O2 -c C -o TMP/x.o"
        );
        let summary = dump(&out, &line).unwrap();
        assert_eq!(names(tmp.path()), ["out"]);
        assert_eq!(names(&out), ["legend.tsv", "pair", "second"]);
        let files = names(&out.join("second"));
        assert!(
            files.last().unwrap().ends_with(last) && !files.iter().any(|name| name.contains("slp")),
            "{driver} {files:?}"
        );
        for pass in passes {
            let graph = read(&out.join("second"), &format!("{pass}.dot"));
            let edges: Vec<_> = graph
                .lines()
                .filter_map(|line| line.trim().strip_suffix("\";")?.split_once("\" -> "))
                .collect();
            assert!(
                edges.len() >= 4
                    && edges.iter().all(|(_, to)| graph.contains(&format!("{to}\" [label"))),
                "{graph}"
            );
        }
        let sightings = summary.sightings.unwrap();
        let seen: Vec<_> =
            sightings.iter().map(|sighting| (&*sighting.function, sighting.event)).collect();
        assert_eq!(
            seen,
            [("pair", SightingKind::Appears), ("pair", SightingKind::Disappears)],
            "{driver}"
        );
        assert_eq!(sightings[0].pass, culprit);
        assert_eq!(fs::read_to_string(summary.legend).unwrap().lines().count(), summary.files + 1);
    }
}

#[test]
fn rustc_is_dumped() {
    let tmp = tempfile::tempdir().unwrap();
    let out = tmp.path().join("out");
    dump(&out, "--changed --function first -- rustc -O --crate-type=lib RUST").unwrap();
    assert!(read(&out.join("first"), "-loop-vectorize.ll").contains("x i32>"));
    assert!(
        read(&out.join("first"), "-greedy.mir").starts_with("# Machine code for function first")
    );
}

#[test]
fn whole_modules_compile() {
    let tmp = tempfile::tempdir().unwrap();
    let out = tmp.path().join("out");
    dump(&out, "--modules --changed --function second -- clang-19 -O2 -c C").unwrap();
    fs::write(tmp.path().join("m.ll"), read(&out.join("second"), "-loop-rotate.ll")).unwrap();
    assert!(
        Command::new("clang-19").args(["-c", "m.ll"]).current_dir(&tmp).status().unwrap().success()
    );
}

#[test]
fn a_log_splits_like_its_compile() {
    let tmp = tempfile::tempdir().unwrap();
    let mut compile = Command::new("clang-16");
    let log = compile
        .args(["-O2", "-c", "-mllvm", "-print-after-all"])
        .arg(kernel("kernel.c"))
        .current_dir(&tmp)
        .output()
        .unwrap();
    fs::write(tmp.path().join("log"), String::from_utf8(log.stderr).unwrap().replace('\n', "\r\n"))
        .unwrap();
    let [split, direct] = ["split", "direct"].map(|name| tmp.path().join(name));
    assert_eq!(dump(&split, "--log TMP/log").unwrap().functions, 5);
    dump(&direct, "--function second -- clang-16 -O2 -c C").unwrap();
    let [split, direct] = [split, direct].map(|out| out.join("second"));
    for suffix in ["-gvn.ll", "-licm.loop.ll", "-loop-reduce.loop.ll", "-greedy.mir"] {
        assert_eq!(read(&split, suffix), read(&direct, suffix));
    }
    let changed = tmp.path().join("changed");
    dump(&changed, "--changed --log TMP/log").unwrap();
    let kept = names(&changed.join("second")).concat();
    assert!(
        kept.contains("-loop-rotate.loop.ll")
            && !kept.contains("-loop-idiom")
            && !kept.contains("-slp"),
        "{kept}"
    );
}

#[test]
fn only_its_own_files_are_replaced() {
    let tmp = tempfile::tempdir().unwrap();
    let out = tmp.path().join("out");
    let split = |function: &str| {
        let log = format!(
            "*** IR Dump After GVNPass on {function} ***\ndefine void @{function}() {{\n}}\n"
        );
        fs::write(tmp.path().join("log"), log).unwrap();
        dump(&out, "--log TMP/log")
    };
    split("f").unwrap();
    fs::write(out.join("f/notes"), "mine").unwrap();
    split("g").unwrap();
    assert_eq!(names(&out.join("f")), ["notes"]);

    for mine in ["g/00000-gvn.ll", "legend.tsv"] {
        fs::write(out.join(mine), "mine").unwrap();
        assert!(matches!(split("g"), Err(DumpError::InTheWay(path)) if path == out.join(mine)));
        assert_eq!(fs::read_to_string(out.join(mine)).unwrap(), "mine");
    }
    fs::remove_file(out.join("legend.tsv")).unwrap();
    assert!(matches!(split("g"), Err(DumpError::InTheWay(_))));
    assert_eq!(fs::read_to_string(out.join("g/00000-gvn.ll")).unwrap(), "mine");
}

#[test]
fn errors_tell_usage_from_failure_and_write_nothing() {
    let tmp = tempfile::tempdir().unwrap();
    fs::write(tmp.path().join("bad.c"), "int f() { return undeclared; }").unwrap();
    for (line, is_usage, cause) in [
        ("", true, "either a compile"),
        ("--find ( --log TMP/bad.c", true, "regular expression"),
        ("--log TMP/absent", true, "cannot open"),
        ("--log TMP/bad.c", true, "holds no dump"),
        ("-- no-such-compiler C", true, "no-such-compiler"),
        ("-- gcc-12 C C", true, "one source file"),
        ("--function secnd -- clang-19 -O2 C", true, "second"),
        ("--function secnd -- gcc-12 -O2 C", true, "second"),
        ("-- clang-19 -c TMP/bad.c", false, "undeclared"),
        ("-- gcc-12 -c TMP/bad.c", false, "undeclared"),
    ] {
        let error = dump(&tmp.path().join("out"), line).unwrap_err();
        assert!(
            error.is_usage() == is_usage && error.to_string().contains(cause),
            "{line}: {error}"
        );
        assert_eq!(names(tmp.path()), ["bad.c"]);
    }
}

#[test]
fn a_log_that_is_cut_short_says_so_and_loses_no_pattern() {
    let tmp = tempfile::tempdir().unwrap();
    let start = "*** IR Dump After GVNPass on f ***\ndefine void @f() {\n";
    fs::write(tmp.path().join("log"), format!("{start}  fence\n}}\n{start}")).unwrap();
    let summary = dump(&tmp.path().join("out"), "--find fence --log TMP/log").unwrap();
    assert!(summary.to_string().contains("only a part of 1 dump"), "{summary}");
    assert_eq!(summary.cut_short, [Path::new("f/00001-gvn.ll")]);
    let events = summary.sightings.unwrap().into_iter().map(|sighting| sighting.event);
    assert_eq!(Vec::from_iter(events), [SightingKind::Present]);
}
