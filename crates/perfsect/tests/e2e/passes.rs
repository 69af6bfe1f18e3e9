//! The pass and transformation levels, the workaround, the evidence and `perfsect dump`.
//!
//! The real regressions are judged by their machine code: a script prints a cost that depends on
//! which instructions the culprit function has.

use std::fs;

use serde_json::{Value, json};

use crate::project::{COST, Project};

const ALL: &str = "--until transformation";

/// Three pairs of stores that can each be vectorised. The caller breaks the promise of `restrict`
/// for the second, on lines 6 and 7.
const PAIRS: &str = "typedef long *restrict out;
typedef const long *restrict in;
void pairs(out a, in b, out c, in d, out e, in f) {
  a[0] = b[0] ^ b[2];
  a[1] = b[1] ^ b[3];
  c[0] = d[0] + d[2];
  c[1] = d[1] + d[3];
  e[0] = f[0] - f[2];
  e[1] = f[1] - f[3];
}
";

const OVERLAPPING: &str = "#include <stdio.h>
void pairs(long *, const long *, long *, const long *, long *, const long *);
int main(void) {
  long x[4] = {0}, y[4] = {1, 2, 3, 4}, z[4] = {0};
  pairs(x, z, y + 1, y, x + 2, z);
  printf(\"%ld\\n\", y[2]);
  return y[2] != 8;
}
";

/// Investigates a case in which `cost` is a shell expression of `$n`, the number of instructions
/// of `function` that match `pattern`. Returns the function's culprit.
fn judged(case: &str, compilers: &str, function: &str, pattern: &str, cost: &str) -> Value {
    judged_in(&Project::fixture(&format!("cases/{case}")), compilers, function, pattern, cost)
}

fn judged_in(
    project: &Project,
    compilers: &str,
    function: &str,
    pattern: &str,
    cost: &str,
) -> Value {
    let count = format!("objdump --disassemble={function} bench | grep -cE '{pattern}'");
    project.write("cost", &format!("#!/bin/sh\nn=$({count})\necho cost $(({cost}))\n"));
    let from = format!("--from function:{function}");
    let result =
        project.bisect(&format!("{ALL} {compilers} {COST} {from} --build make --run ./cost"));
    result["culprits"][0]["culprits"][0].clone()
}

#[track_caller]
fn assert_pass(pass: &Value, name: &str, kind: &str) {
    assert_eq!((&pass["name"], &pass["kind"]), (&json!(name), &json!(kind)), "{pass:#}");
}

#[track_caller]
fn assert_recovers(pass: &Value, workaround: &str) {
    assert!(pass["workaround"].as_str().is_some_and(|text| text.contains(workaround)), "{pass:#}");
    assert!(pass["remedy"]["recovers"].as_f64() > Some(0.99), "{pass:#}");
}

#[test]
fn a_miscompile_ends_at_one_tick_and_its_evidence_shows_it_without_perfsect() {
    let project = Project::new(&[("pairs.c", PAIRS), ("main.c", OVERLAPPING)]);
    let build = "$CC -O2 -c pairs.c main.c && ar rcs all.a pairs.o main.o && $CC all.a -o t";
    let result = project.bisect(&format!(
        "{ALL} --good 'clang-22 -fno-slp-vectorize' --bad clang-22 --metric pass-fail --out ../out \
         --build '{build}' --run ./t"
    ));
    let function = &result["culprits"][0]["culprits"][0]["culprits"][0];
    let (pass, tick) = (&function["culprits"][0], &function["culprits"][0]["culprits"][0]);
    assert_pass(pass, "slp-vectorizer", "harmful");
    assert_eq!(tick["name"], "slp-vectorized:1", "{result:#}");
    assert_eq!(tick["change"]["lines"], json!(["pairs.c:6", "pairs.c:7"]));

    let read = |name| fs::read_to_string(project.beside("out/evidence/pairs").join(name)).unwrap();
    assert!(read("transformation.diff").contains("add nsw <2 x i64>"));
    assert!(
        read("bad.s").contains("pairs.c:6  c[0] = d[0] + d[2];") && read("bad.s").contains("paddq")
    );
    assert!(read("remarks.diff").contains("+pairs.c:6: Passed [slp-vectorizer]"));
    assert!(read("forks.txt").contains("slp-vectorizer"));
    assert!(read("summary.md").contains(tick["switch"].as_str().unwrap()));
    let shown = project.shell("cd / && \"$OLDPWD\"/../out/evidence/pairs/reproduce/reproduce.sh");
    assert!(
        shown.contains("good: exit status 0") && shown.contains("bad: exit status 1"),
        "{shown}"
    );
}

#[test]
fn a_gcc_regression_ends_at_one_tick() {
    let (compilers, function) = ("--good gcc-11 --bad gcc-12", "exchange_sort");
    let function = judged("neighbour-sort", compilers, function, "pshufd", "n ? 2000 : 1000");
    let pass = &function["culprits"][0];
    assert_pass(pass, "tree-slp1", "harmful");
    assert_recovers(pass, "-fdisable-tree-slp1=exchange_sort");
    assert_eq!(pass["culprits"][0]["name"], "vect_slp:1", "{pass:#}");
}

fn enlarge(project: &Project, file: &str) {
    let filler = "(void)0;".repeat(25_000);
    let large = format!("static int calls;\nint large(void) {{ {filler} return ++calls; }}\n");
    project.write(file, &(project.shell(&format!("cat {file}")) + &large));
}

#[test]
#[ignore = "slow"]
fn a_missed_pass_stands_out_in_a_function_apart_as_it_does_in_its_file() {
    let project = Project::fixture("cases/peak-position");
    enlarge(&project, "codec.c");
    let compilers = "--good clang-19 --bad clang-22 --until pass";
    let function = judged_in(&project, compilers, "peak_index", "cmov", "n > 3 ? 2000 : 1000");
    let mut passes = function["culprits"].as_array().unwrap().iter();
    assert!(passes.any(|pass| pass["canonical"] == "x86-cmov-conversion"), "{function:#}");
    assert!(function.to_string().contains("compiled apart"), "{function:#}");
}

#[test]
fn a_function_of_a_large_file_is_searched_apart_and_covering_passes_are_named_together() {
    let project = Project::fixture("cases/peak-position-gcc");
    enlarge(&project, "table.c");
    let compilers = "--good gcc-11 --bad gcc-12 --until pass";
    let function = judged_in(&project, compilers, "peak_index", "cmov", "n ? 2000 : 1000");
    let pass = &function["culprits"][0];
    assert_pass(pass, "rtl-ce1", "harmful");
    assert_eq!(pass["group"], json!(["rtl-ce2"]));
    assert!(pass.to_string().contains("compiled apart"), "{pass:#}");
    assert_recovers(pass, "-fdisable-rtl-ce1=peak_index");
}

#[test]
fn a_missed_pass_is_found_through_the_good_compiler_even_if_that_is_the_newer() {
    let compilers = "--good clang-22 --bad clang-19 --until pass";
    let function =
        judged("frame-checksum", compilers, "frame_check", "lea.*rip", "n ? 1000 : 2000");
    assert_pass(&function["culprits"][0], "loop-idiom", "missed");
}

#[test]
fn a_machine_pass_is_found_and_its_own_option_wins_the_time_back() {
    let compilers = "--good clang-19 --bad clang-16";
    let function = judged("hinted-search", compilers, "locate_hinted", "cmov", "n ? 1000 : 2000");
    assert_pass(&function["culprits"][0], "X86 cmov Conversion", "harmful");
    assert_recovers(&function["culprits"][0], "-x86-cmov-converter=false");
}

#[test]
fn a_switch_that_is_new_in_the_bad_compiler_is_tried_whatever_its_name() {
    // Clang 19 checks for overlap once for all rows. Going backwards, that check always fails.
    let rows = "void blend(char *to, const char *from, long rows, long width) {
  for (long row = rows - 1; row >= 0; row--)
    for (long i = 0; i < width; i++) to[row * width + i] += from[row * width + i];
}";
    let main = "void blend(char *, const char *, long, long);
char to[1 << 20], from[1 << 20];
int main(void) { blend(to, from, 1024, 1024); }";
    let project = Project::new(&[("rows.c", rows), ("main.c", main)]);
    let result = project.bisect(
        "--good clang-16 --bad clang-19 --until pass --metric instructions \
         --build '$CC -O2 -static rows.c main.c -o b' --run ./b",
    );
    let pass = &result["culprits"][0]["culprits"][0]["culprits"][0];
    assert_eq!(pass["name"], "LoopVectorizePass", "{result:#}");
    assert_recovers(pass, "-mllvm -hoist-runtime-checks=false");
}

/// The culprit function, where the bad compiler is the good one with one more option.
fn with_option(compiler: &str, option: &str, source: &str) -> Value {
    let main =
        "#include <stdio.h>\nint f(int);\nint main(void) { printf(\"cost %d\\n\", f(0)); }\n";
    let slow = format!("#!/bin/sh\nexec {compiler} {option} \"$@\"\n");
    let project = Project::new(&[("f.c", source), ("main.c", main), ("../slow-cc", &slow)]);
    // A command line this long goes through a response file.
    project.write("long", &format!("-DLONG={}", "x".repeat(70_000)));
    let build = "$CC -O2 $(cat long) -c f.c && $CC -O2 f.o main.c -o bench";
    let result = project.bisect(&format!(
        "{ALL} --good {compiler} --bad ../slow-cc {COST} --build '{build}' --run ./bench"
    ));
    result["culprits"][0]["culprits"][0].clone()
}

#[test]
fn a_difference_that_no_pass_makes_is_not_pinned_on_one() {
    let source = "int f(int x) { return (char)200 > 0 ? 2000 : 1000; }\n";
    let gcc = with_option("gcc", "-funsigned-char", source);
    assert!(gcc["stopped"].as_str().unwrap().starts_with("No pass explains it"), "{gcc:#}");
    assert!(gcc["evidence"].is_object());
    let clang = with_option("clang-19", "-funsigned-char", source);
    assert_pass(&clang["culprits"][0], "front end", "stage");
}

#[test]
fn a_pass_is_not_blamed_for_acting_on_other_source() {
    // It costs more only where a pass has found out that `y` is constant.
    let source = "int f(int x) {\n#ifdef SLOW\n  int y = 1;\n#else\n  int y = x;\n#endif\n  \
        return __builtin_constant_p(y) ? 2000 : 1000;\n}\n";
    for compiler in ["gcc", "clang-19"] {
        assert_pass(
            &with_option(compiler, "-DSLOW", source)["culprits"][0],
            "preprocessor",
            "stage",
        );
    }
}

#[test]
fn a_clang_regression_ends_at_one_tick() {
    let compilers = "--good clang-14 --bad clang-22";
    let function = judged("lagged-ring", compilers, "lag_next", "xmm", "n ? 2000 : 1000");
    let pass = &function["culprits"][0];
    assert_pass(pass, "slp-vectorizer", "harmful");
    let tick = pass["culprits"][0]["name"].as_str();
    assert!(tick.is_some_and(|tick| tick.starts_with("slp-vectorized:")), "{pass:#}");
}

#[test]
fn dump_writes_a_folder_for_each_function_and_tells_usage_from_failure() {
    let project = Project::new(&[("pairs.c", PAIRS), ("broken.c", "int f(")]);
    let dump = "dump --json --changed --find '2 x i64' --out passes -- clang-19 -O2 -c pairs.c";
    let summary = project.perfsect(dump).json(0);
    assert_eq!(summary["sightings"][0]["pass"], "SLPVectorizerPass", "{summary:#}");
    assert!(project.shell("ls passes/pairs").contains("-slp-vectorizer.ll"));
    project.perfsect("dump").fails(2, &["--log"]);
    project.perfsect("dump -- clang-19 -c broken.c").fails(1, &["broken.c:1"]);
}
