//! Metrics from the results that the real Google Benchmark, hyperfine and lit write.

use crate::project::{Project, assert_found};

pub const KERNEL: (&str, &str) =
    ("kernel.c", "int cost(void) {\n#ifdef SLOW\nreturn 30;\n#endif\nreturn 20; }");

/// Its times are given by hand, so they have no noise.
pub const GOOGLE: &str = r#"#include <benchmark/benchmark.h>
#include <cstdlib>
extern "C" int cost(void);
template <class T> void timed(benchmark::State &state) {
  for (auto _ : state) state.SetIterationTime(cost() * 1e-3);
  state.counters["nothing"] = 0;
}
BENCHMARK(timed<char *>)->Arg(8)->UseManualTime()->Iterations(2)->Repetitions(2)->Unit(benchmark::kMicrosecond);
void other(benchmark::State &state) { state.SkipWithError("no input"); }
BENCHMARK(other);
BENCHMARK_MAIN();"#;

/// A suite that reports as LLVM's test-suite does. lit needs its format in a module of its own.
pub const LIT_FORMAT: &str = r#"import os, lit.formats, lit.Test
class Timed(lit.formats.ShTest):
    def execute(self, test, _):
        result = lit.Test.Result(lit.Test.PASS, "")
        result.addMetric("exec_time", lit.Test.toMetricValue(float(os.environ["SECONDS_TAKEN"])))
        return result
"#;
pub const LIT_CONFIG: &str = r#"import os, sys
sys.path.append(os.path.dirname(__file__))
from timed import Timed
config.name, config.suffixes, config.test_format = "test-suite", [".test"], Timed()
"#;

#[test]
fn google_benchmark_leads_to_the_culprit() {
    let project = Project::new(&[KERNEL, ("../main.cc", GOOGLE)]);
    project.shell("g++ -c ../main.cc -o ../main.o");
    let build = format!(
        "$CC kernel.c {} -lbenchmark -lstdc++ -o bench",
        project.beside("main.o").display()
    );
    let name = "timed<char *>/8/iterations:2/repeats:2/manual_time";
    let options =
        format!("--good gcc --bad ../slow-gcc --build '{build}' --run ./bench --until object");
    let result = project.bisect(&format!("{options} --metric 'google-benchmark:{name}'"));
    assert_found(&result, &["kernel.c"]);
    assert_eq!([&result["typical"]["good"], &result["typical"]["bad"]], [0.02, 0.03]);
    let refused = |metric| project.perfsect(&format!("bisect {options} --metric {metric}"));
    refused("google-benchmark:other").fails(1, &["`other` failed: no input"]);
    refused("google-benchmark:none").fails(1, &["wrote no results"]);
}

#[test]
fn hyperfine_gives_the_time_of_the_named_command() {
    let project = Project::new(&[]);
    let run = |seconds| {
        format!(
            "'hyperfine -N -r 1 --export-json \"$PERFSECT_RESULTS\" -n nap \"sleep {seconds}\" -n other true'"
        )
    };
    let compare = |metric| {
        project.perfsect(&format!(
            "compare --json --min-effect 50% --metric {metric} {} {}",
            run(0.0),
            run(0.2)
        ))
    };
    let result = compare("hyperfine:nap").json(0);
    assert!(
        result["verdict"] == "found" && result["typical"]["bad"].as_f64() >= Some(0.2),
        "{result}"
    );
    compare("hyperfine:").fails(1, &["one of `nap`, `other`"]);
    project
        .perfsect("compare --metric hyperfine: 'hyperfine -r 1 true' true")
        .fails(1, &["--export-json"]);
}

#[test]
fn lit_gives_a_test_of_llvms_suite() {
    let project = Project::new(&[
        ("lit.cfg", LIT_CONFIG),
        ("timed.py", LIT_FORMAT),
        ("Misc/pi.test", ""),
        ("Misc/api.test", ""),
    ]);
    let run = |seconds| {
        format!(
            "'SECONDS_TAKEN={seconds} /usr/bin/python3 /usr/lib/llvm-19/build/utils/lit/lit.py -j 1 -o \"$PERFSECT_RESULTS\" .'"
        )
    };
    let result = project
        .perfsect(&format!("compare --json --metric test-suite:pi {} {}", run(2), run(3)))
        .json(0);
    assert_eq!([&result["typical"]["good"], &result["typical"]["bad"]], [2.0, 3.0]);
}
