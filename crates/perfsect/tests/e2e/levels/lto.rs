//! Builds whose code is generated when they link.

use super::PLANT;
use crate::project::{COST, Project, assert_found, slow};

/// Modules that use each other's statics and strings, so that ThinLTO must export them.
fn lto_project() -> Project {
    let library = "#include \"plant.h\"\n#include <string.h>\nstatic int calls;
APART static int count(const char *text) { return ++calls + strlen(text); }
int imported(int x) { return count(x ? \"some\" : \"no text\"); }
APART int calm(int x) { return OTHER(x); }";
    let costly = "#include \"plant.h\"\nint imported(int);\nAPART int slow(int x) { return imported(x) + EXTRA(400); }
APART int quiet(int x) { return OTHER(x); }";
    let main = "#include <stdio.h>\nint slow(int), quiet(int), calm(int), imported(int);
int main(int n, char **w) { printf(\"cost %d\\n\", 1000 + slow(n) + quiet(n) + calm(n) + imported(n - 1)); }";
    Project::new(&[
        ("plant.h", PLANT),
        ("library.c", library),
        ("slow.c", costly),
        ("main.c", main),
        ("../slow-clang", &slow("clang-22")),
    ])
}

#[test]
fn link_time_optimisation_with_lld_is_searched_by_its_native_code() {
    let project = lto_project();
    let run = |lto: &str| {
        let build = format!("$CC -O2 {lto} -c *.c && $CC -O2 {lto} -fuse-ld=lld *.o -o b");
        project.bisect(&format!("--good clang-19 --bad ../slow-clang {COST} --until function --build '{build}' --run ./b"))
    };
    assert_found(&run("-flto=thin"), &["slow.c > slow"]);
    let merged = run("-flto");
    let function = &merged["culprits"][0]["culprits"][0];
    assert_eq!(merged["culprits"][0]["name"], "(all LTO code of b)");
    assert!(function.to_string().contains("\"slow\""), "{merged:#}");
}

#[test]
fn gcc_lto_says_why_it_goes_no_deeper() {
    let project = lto_project();
    let options = format!("bisect --json {COST} --build '$CC -O2 -flto *.c -o b' --run ./b");
    let mixed = project.perfsect(&format!("{options} --good gcc-11 --bad ../slow-gcc")).json(3);
    assert!(mixed["stopped"].as_str().unwrap().contains("-flto"), "{mixed:#}");
    let flagged = project.perfsect(&format!("{options} --good gcc --bad 'gcc -DSLOW'")).json(0);
    assert_found(&flagged, &["-DSLOW > slow.c"]);
    assert!(flagged["culprits"][0]["culprits"][0]["stopped"].as_str().unwrap().contains("lld"));
}
