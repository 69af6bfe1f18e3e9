//! Slow compiles: `bisect --metric compile-time`, and `perfsect compile-time`.
//!
//! These time real compilers, so each effect is several times what any check here needs. Small
//! shares and close calls are for `investigation`'s simulated tests.

use std::fs;

use serde_json::Value;

use crate::{
    plugins,
    project::{Project, Run, assert_found, assert_warns},
};

const BISECT: &str = "--metric compile-time --until pass --min-effect 20% --budget 20m";

fn many_functions(count: usize) -> String {
    (0..count).map(|n| format!("int f{n}(int a, int b) {{ return a * {n} + b; }}\n")).collect()
}

/// perfsect, with this script in place of perf.
fn with_perf_as(project: &Project, script: &str, arguments: &str) -> Run {
    project.write("../bin/perf", script);
    let path = format!("{}:{}", project.beside("bin").display(), std::env::var("PATH").unwrap());
    project.command(arguments).env("PATH", path).output().unwrap().into()
}

/// The result without the culprits that have less than a quarter of the slowdown. Beside a planted
/// cost a compiler has real ones near the tenth from which a part is named, and either answer is
/// right for those.
fn major(mut result: Value) -> Value {
    let culprits = result["culprits"].as_array().unwrap().iter().cloned();
    let large = culprits.filter(|culprit| culprit["share"].as_f64().unwrap() >= 0.25);
    result["culprits"] = large.map(major).collect();
    result
}

#[track_caller]
fn assert_quadratic(result: &Value, sampler: &str) {
    let (study, number) = (&result["compile_time"], |value: &Value| value.as_f64().unwrap());
    let (curve, profile) = (&study["growth"]["passes"][0], &study["profile"]);
    assert!(result["verdict"] == "found" && curve["name"] == "DistinctPass", "{result:#}");
    assert!(curve["superlinear"] == true && curve["fit"]["exponent"].is_f64(), "{curve:#}");
    assert!(profile["sampler"] == sampler && profile["starts_at_pass"] == true, "{result:#}");
    let call = &profile["calls"][number(&profile["costly_call"]) as usize];
    let name = |end: &str| &profile["functions"][number(&call[end]) as usize]["name"];
    assert!(name("caller") == "keyOf" && name("callee") == "llvm::operator<<", "{profile:#}");
}

#[test]
fn a_quadratic_pass_is_traced_to_its_costly_call_by_perf_and_by_gdb() {
    // Enough that on a fast host the smallest size outlasts a time slice, and gdb gets its samples.
    let project = Project::new(&[("x.c", &many_functions(200))]);
    plugins::provide(&project);
    project.shell(
        "clang++-19 -shared ../plugins.o -Wl,--defsym=llvmGetPassPluginInfo=quadratic \
         -o plugin.so && clang-19 -emit-llvm -c x.c",
    );
    let study = "compile-time --json --sizes 2,4,8,16";
    let clang = "clang-19 -fpass-plugin=./plugin.so -c x.c";
    let result = project.perfsect(&format!("{study} --out ../out -- {clang}")).json(0);
    assert_quadratic(&result, "perf");
    let saved = |name: &str| fs::read_to_string(project.beside("out/profile").join(name)).unwrap();
    assert!(saved("flame.svg").contains("keyOf") && saved("calls.dot").contains("color=red"));
    // A sample may also land in another function that has the pass's name, such as its `name`.
    let stacks = saved("stacks.folded");
    assert!(stacks.lines().any(|line| line.starts_with("DistinctPass::run;")), "{stacks}");
    assert!(!stacks.contains("cc1_main") && !stacks.contains("PassManager::run"), "{stacks}");

    let forbidden =
        "#!/bin/sh\necho 'Access to performance monitoring is limited.' >&2; exit 255\n";
    let opt = "opt-19 -load-pass-plugin=./plugin.so -passes=default<O0> x.bc -o x.out";
    let result = with_perf_as(&project, forbidden, &format!("{study} -- {opt}")).json(0);
    assert_quadratic(&result, "gdb");
    assert_warns(&result, "monitoring is limited");
    assert!(!project.tree.join("x.out").exists());
}

#[test]
fn garbage_stacks_are_noticed_and_gcc_is_enlarged_in_its_source() {
    let source = "#include <stdio.h>\nstatic int twice(int x) { return 2 * x; }\n\
        int (*const table[])(int) = { twice };\n";
    let project = Project::new(&[("src/x.c", &(source.to_owned() + &many_functions(12)))]);
    let garbage = "#!/bin/sh\n[ $1 = record ] || printf 'cc1\\n\\t 1 f (cc1)\\n\\t 0 [unknown] ([unknown])\\n'\n";
    // gdb samples every 10 ms, and the largest size takes some thirty times as long.
    let arguments = "compile-time --json --sizes 2,8,32 --good gcc-11 -- gcc-12 -O2 -c src/x.c";
    let result = with_perf_as(&project, garbage, arguments).json(0);
    let study = &result["compile_time"];
    assert!(study["profile"]["sampler"] == "gdb" && study["profile"]["time"]["good"].is_f64());
    assert_warns(&result, "perf unwound only 0%");
    assert_eq!(study["growth"]["by"], "source-copies");
    let passes = study["passes"].as_array().unwrap();
    let shares: f64 = passes.iter().map(|pass| pass["share"].as_f64().unwrap()).sum();
    assert!((shares - 1.0).abs() < 1e-6 && passes.iter().any(|pass| pass["name"] == "rtl-ira"));
}

#[test]
fn a_generator_sets_the_sizes_and_its_mistakes_are_named() {
    // Each level of the template instantiates itself twice.
    let generator =
        "#!/bin/sh\necho '#include \"tree.h\"'; echo \"int v = Tree<$PERFSECT_SIZE, 1>::v;\"\n";
    let header = "template <int D, long N> struct Tree {\n\
        static const int v = Tree<D - 1, 2 * N>::v + Tree<D - 1, 2 * N + 1>::v; };\n\
        template <long N> struct Tree<0, N> { static const int v = 1; };\n";
    let project = Project::new(&[("generate", generator), ("src/tree.h", header)]);
    let study = |options: &str| {
        project.perfsect(&format!("compile-time {options} -- clang++-19 -c src/x.cpp"))
    };
    // A pass is flagged only from 0.1 s on, which a fast host barely takes at 13.
    let result = study("--json --gate --generator ./generate --sizes 10,12,14").json(1);
    let most_expensive = &result["compile_time"]["passes"][0];
    assert!(
        most_expensive["name"] == "template instantiation"
            && most_expensive["parts"][0]["name"] == "Tree"
    );
    assert_eq!(result["compile_time"]["growth"]["passes"][0]["name"], "template instantiation");

    study("").fails(2, &["there is no file src/x.cpp"]);
    study("--generator ./generate --sizes 4,4,8").fails(2, &["at least three"]);
    study("--generator 'echo no >&2; exit 3'")
        .fails(1, &["--generator exited with status 3", "| no"]);
    study("--generator 'echo nonsense'").fails(1, &["the compile failed", "nonsense"]);
    let missing = "compile-time --generator ./generate -- no-such-cc -c x.c";
    project.perfsect(missing).fails(1, &["no-such-cc", "install it"]);
    project.perfsect("compare --metric compile-time true true").fails(2, &["perfsect bisect"]);
}

#[test]
fn a_real_regression_gives_its_file_function_pass_and_workaround() {
    let project = Project::fixture("cases/rule-matcher");
    // Half of the rules and one other function show it as well, in a quarter of the time.
    project.shell("sed -i '68,127d; 139,$d' stream.c");
    project.write("nothing.s", "");
    let sides = "--good clang-14 --bad clang-22 --build '$CC -O2 -c stream.c nothing.s'";
    // Each pair takes seconds, and a false claim would have to be of a quarter of them to count.
    let result = major(project.bisect(&format!("{BISECT} --confidence 50% {sides}")));
    assert_found(&result, &["stream.c > apply_rules > SLPVectorizerPass"]);
    let pass = &result["culprits"][0]["culprits"][0]["culprits"][0];
    assert_eq!(pass["workaround"], "-fno-slp-vectorize");
    assert!(
        pass["remedy"]["recovers"].as_f64().unwrap() > 0.3
            && pass["profile"]["starts_at_pass"] == true
    );
    assert_eq!(result["cost"]["runs"], 0);
}

#[test]
fn a_commit_that_only_slows_the_front_end_is_traced_to_its_header() {
    let project = Project::new(&[("a.c", "int a(int x) { return x + 1; }\n")]);
    let commit = "git add -A && git -c user.name=t -c user.email=t@example.invalid commit -qm";
    project.write("table.h", "");
    project.write("b.c", "#include \"table.h\"\nint b(int x) { return x + 2; }\n");
    project.shell(&format!("git init -q && {commit} first && git tag first"));
    project.shell(&format!("echo 'int more;' >> a.c && {commit} harmless"));
    // Declarations leave the object as it was. GCC goes over them again at the end of b.c, which
    // is about a tenth of what they cost.
    let declarations: String =
        (0..40_000).map(|n| format!("extern int d{n}(int, long);\n")).collect();
    project.write("table.h", &declarations);
    let slow = project.shell(&format!("{commit} slow && git rev-parse HEAD"));
    project.shell(&format!("echo 'int most;' >> a.c && {commit} harmless"));
    let history = "--repo . --good first --bad HEAD --cc gcc-12 --build '$CC -c a.c b.c'";
    let result = major(project.bisect(&format!("{BISECT} {history}")));
    assert_found(&result, &[&format!("{} > b.c > table.h > parsing", slow.trim())]);
    assert_eq!(result["culprits"][0]["culprits"][0]["culprits"][0]["part"], "header");
}
