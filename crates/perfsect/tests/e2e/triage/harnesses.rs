//! The benchmarks of the real Google Benchmark, lit, hyperfine, libtest and criterion are found, and
//! each is run alone.

use super::{benchmark, groups, triage, verdicts};
use crate::{
    project::{GCC, Project, assert_found},
    results::{GOOGLE, KERNEL, LIT_CONFIG, LIT_FORMAT},
};

#[test]
fn google_benchmark_lists_its_own() {
    let project = Project::new(&[KERNEL, ("../main.cc", GOOGLE)]);
    project.shell("g++ -c ../main.cc -o ../main.o");
    let build = format!(
        "$CC kernel.c {} -lbenchmark -lstdc++ -o bench",
        project.beside("main.o").display()
    );
    let result = triage(
        &project,
        &format!("{GCC} --build '{build}' --run ./bench --metric google-benchmark"),
    );
    let timed = "timed<char *>/8/iterations:2/repeats:2/manual_time";
    assert_eq!(verdicts(&result), ["other broken".into(), format!("{timed} found")], "{result:#}");
    assert_eq!(groups(&result), [format!("kernel.c > cost: {timed}")]);
    project.write("bench-that-fails", "#!/bin/sh\nexit 1\n");
    let each = "--each 'bench*' --metric google-benchmark --only 'fails|timed' --until object";
    let result = project.perfsect(&format!("triage --json {GCC} --build '{build}' {each}")).json(0);
    assert_eq!(
        verdicts(&result),
        ["bench-that-fails broken".into(), format!("bench/{timed} found")]
    );
    let filtered = "--run './bench --benchmark_filter=timed' --metric google-benchmark";
    project.perfsect(&format!("triage {GCC} --build '{build}' {filtered}")).fails(1, &["--only"]);
}

/// Both sides make the same program, so these show only that each benchmark runs by itself.
fn unchanged(files: &[(&str, &str)], options: &str, status: i32) -> Vec<String> {
    let project =
        Project::new(&[files, &[("b.c", "int main(int n, char **w) { return n > 1; }")]].concat());
    let command = format!("triage --json {GCC} --build '$CC b.c -o b' {options}");
    verdicts(&project.perfsect(&command).json(status))
}

#[test]
fn lit_lists_its_tests_and_runs_only_the_chosen_one() {
    let format = LIT_FORMAT.replace(
        "        return result",
        "        assert os.system('./b') == 0 and test.getFullName()[-7:] in os.environ['LIT_FILTER'].replace('\\\\', '')\n        return result",
    );
    let files =
        [("lit.cfg", LIT_CONFIG), ("timed.py", &format), ("A/pi.test", ""), ("A/pi2.test", "")];
    let lit =
        "/usr/bin/python3 /usr/lib/llvm-19/build/utils/lit/lit.py -j 1 -o \"$PERFSECT_RESULTS\" .";
    let found =
        unchanged(&files, &format!("--metric test-suite --env SECONDS_TAKEN=1 --run '{lit}'"), 0);
    assert_eq!(found, ["test-suite :: A/pi.test no-change", "test-suite :: A/pi2.test no-change"]);
}

#[test]
fn each_command_of_hyperfine_is_a_benchmark() {
    let run = "hyperfine -N -r 1000000 --export-json \"$PERFSECT_RESULTS\" -n fine -n failing ./b \"./b 1\"";
    assert_eq!(
        unchanged(&[], &format!("--metric hyperfine --run '{run}'"), 3),
        ["failing broken", "fine no-change"]
    );
}

/// A package in a workspace, whose benchmarks read a file beside its manifest.
fn package(manifest: &str, bench: &str) -> Project {
    let library = "pub fn work() { for i in 0..if cfg!(slow) { 30_000 } else { 1000 } { std::hint::black_box(i); } }";
    Project::new(&[
        ("Cargo.toml", "[workspace]\nmembers = ['inner']\nresolver = '2'\n"),
        (
            "inner/Cargo.toml",
            &format!("[package]\nname = 'inner'\nversion = '0.1.0'\nedition = '2021'\n{manifest}"),
        ),
        ("inner/input", ""),
        ("inner/src/lib.rs", &format!("#![allow(unexpected_cfgs)]\n#[inline(never)]\n{library}")),
        ("inner/benches/inner.rs", bench),
    ])
}

const CARGO: &str = "--good rustc --bad 'rustc --cfg slow' --min-effect 200% --until object";

#[test]
#[ignore = "slow"]
fn libtest_is_found_in_what_cargo_built() {
    let bench = "#![feature(test)]\nextern crate test;\n#[test] fn no_benchmark() {}
#[bench] fn work(b: &mut test::Bencher) { std::fs::read(\"input\").unwrap(); b.iter(inner::work) }";
    let build = "--build 'RUSTC_BOOTSTRAP=1 cargo bench --no-run'";
    let project = package("", bench);
    let result = triage(&project, &format!("{CARGO} {build} --metric libtest"));
    assert_eq!(verdicts(&result), ["work found"], "{result:#}");
    project
        .perfsect(&format!("triage {CARGO} {build} --metric criterion"))
        .fails(1, &["--metric is libtest"]);
}

#[test]
#[ignore = "slow"]
fn criterion_serves_a_suite_and_a_bisection() {
    let manifest = "[dev-dependencies]\ncriterion = { version = '0.5', default-features = false }
[[bench]]\nname = 'inner'\nharness = false\n";
    let bench = "fn all(c: &mut criterion::Criterion) {
  std::fs::read(\"input\").unwrap();
  let mut group = c.benchmark_group(\"it's\");
  group.measurement_time(std::time::Duration::from_secs(600));
  group.bench_function(\"work (1)\", |b| b.iter(inner::work));
  group.bench_function(\"work (1)+\", |b| b.iter(|| std::hint::black_box(1)));
}\ncriterion::criterion_group!(benches, all);\ncriterion::criterion_main!(benches);";
    let (project, options) =
        (package(manifest, bench), format!("{CARGO} --build 'cargo bench --no-run'"));
    project.shell("cargo generate-lockfile --quiet && cargo fetch --quiet");
    let result = triage(&project, &format!("{options} --metric criterion"));
    assert_eq!(groups(&result), ["--cfg slow > inner: it's/work (1)"], "{result:#}");
    assert_ne!(benchmark(&result, "it's/work (1)+")["verdict"], "broken", "{result:#}");
    assert_found(
        &project.bisect(&format!("{options} --metric \"criterion:it's/work (1)\"")),
        &["--cfg slow > inner"],
    );
    project.perfsect(&format!("bisect {options} --metric criterion")).fails(1, &["could mean"]);
}
