//! Suites: which benchmarks are worse, and for how many reasons.

mod harnesses;

use std::fs;

use serde_json::{Value, json};

use crate::{
    levels::PLANT,
    project::{COST, GCC, Project, assert_warns, chains, slow},
};

const MAKEFILE: &str = "all: $(patsubst main-%.c,bin/%,$(wildcard main-*.c))
bin/%: main-%.o library.a\n\tmkdir -p bin && $(CC) $^ -o $@
library.a: parse.o hash.o tidy.o\n\tar rcs $@ $^
CFLAGS = -O2\n";

/// Programs that each print the sum of some calls into one library, and grow with it.
pub fn programs(mains: &[(&str, &str)]) -> Project {
    let function = |name, extra, size| {
        format!("#include \"plant.h\"\nint {name}(void) {{ GROW({size}); return {extra}; }}\n")
    };
    let project = Project::new(&[
        ("plant.h", PLANT),
        ("Makefile", MAKEFILE),
        ("parse.c", &function("parse", "EXTRA(400)", "1+EXTRA(900)")),
        ("hash.c", &function("hash", "EXTRA(250)", "1+EXTRA(500)")),
        ("tidy.c", &function("tidy", "-EXTRA(300)", "700-EXTRA(600)")),
    ]);
    for (name, sum) in mains {
        let head =
            "#include <stdio.h>\n#include \"plant.h\"\nint parse(void), hash(void), tidy(void);\n";
        let main = format!("{head}int main(void) {{ printf(\"cost %d\\n\", 1000 + {sum}); }}\n");
        project.write(&format!("main-{name}.c"), &main);
    }
    project
}

pub const TWO_CAUSES: [(&str, &str); 5] =
    [("a", "parse()"), ("b", "parse() + hash()"), ("c", "hash()"), ("d", "tidy()"), ("e", "0")];

const SIZES: &str = "--build make --each 'bin/*' --metric size";

fn triage(project: &Project, options: &str) -> Value {
    project.perfsect(&format!("triage --json --budget 5m --until function {options}")).json(0)
}

/// As `name verdict`.
fn verdicts(result: &Value) -> Vec<String> {
    let line = |own: &Value| {
        format!("{} {}", own["name"].as_str().unwrap(), own["verdict"].as_str().unwrap())
    };
    let mut lines = Vec::from_iter(result["benchmarks"].as_array().unwrap().iter().map(line));
    lines.sort();
    lines
}

/// As `culprits: benchmarks`, in the order of the result.
fn groups(result: &Value) -> Vec<String> {
    let line = |cause: &Value| {
        let names = cause["benchmarks"].as_array().unwrap().iter();
        let mut names = Vec::from_iter(names.map(|name| name.as_str().unwrap()));
        names.sort_unstable();
        format!("{}: {}", chains(cause).join(", "), names.join(" "))
    };
    result["causes"].as_array().unwrap().iter().map(line).collect()
}

fn benchmark<'r>(result: &'r Value, name: &str) -> &'r Value {
    result["benchmarks"].as_array().unwrap().iter().find(|own| own["name"] == name).unwrap()
}

#[test]
fn a_suite_falls_into_its_causes_and_goes_on_past_what_is_broken() {
    let broken =
        [("f", "sizeof(char[1 - EXTRA(2)])"), ("g", "(EXTRA(1) ? *(volatile int *)0 : 0)")];
    let project = programs(&[&TWO_CAUSES[..], &broken].concat());
    let options = format!("{GCC} {COST} --build make --each 'bin/*' --until function --out ../out");
    let run = project.perfsect(&format!("triage --json --gate {options}"));
    let result = run.json(1);
    let expected =
        ["a found", "b found", "c found", "d improved", "e no-change", "f broken", "g broken"];
    assert_eq!(verdicts(&result), expected.map(|line| format!("bin/{line}")), "{result:#}");
    assert_eq!(
        groups(&result),
        ["parse.c > parse: bin/a bin/b", "hash.c > hash: bin/b bin/c"],
        "{result:#}"
    );
    assert_eq!(result["causes"][0]["proofs"][0]["proven_by"], "same-code", "{result:#}");
    assert_eq!(benchmark(&result, "bin/e")["same_code"], true);
    assert!(benchmark(&result, "bin/b")["unexplained"].as_f64() < Some(0.05), "{result:#}");
    for (name, why) in [("bin/f", "the build does not make bin/f"), ("bin/g", "SIGSEGV")] {
        assert!(benchmark(&result, name)["stopped"].to_string().contains(why), "{result:#}");
    }
    assert_warns(&result, "main-f.c");
    let mean = (1.4f64 * 1.65 * 1.25 * 0.7).powf(0.2);
    assert!((result["effect"]["ratio"].as_f64().unwrap() - mean).abs() < 1e-6, "{result:#}");
    assert!(
        run.stderr.contains("worse: bin/b, 1.65×")
            && run.stderr.contains("explained: bin/a by function parse")
    );

    let read = |name| fs::read_to_string(project.beside("out").join(name)).unwrap();
    assert!(read("junit.xml").contains(r#"tests="7" failures="3" errors="2" skipped="0""#));
    assert!(read("result.md").contains("| `bin/d` | better | 0.70× |"), "{}", read("result.md"));
    let alone =
        benchmark(&result, "bin/c")["command"].as_str().unwrap().strip_prefix("perfsect ").unwrap();
    assert_eq!(chains(&project.perfsect(&format!("{alone} --json")).json(0)), ["hash.c > hash"]);
}

#[test]
fn a_broken_benchmark_never_passes_a_gate() {
    let project = programs(&[("e", "0"), ("g", "(EXTRA(1) ? *(volatile int *)0 : 0)")]);
    let run = |only| {
        project.perfsect(&format!("triage {GCC} --gate --build make --each 'bin/*' --only {only}"))
    };
    assert_eq!(run("e").status, 0);
    assert!(run(".").stdout.starts_with("Inconclusive.") && run(".").status == 125);
    run("g").fails(125, &["no benchmark can be measured", "SIGSEGV"]);
    run("z").fails(125, &["--only z matches no benchmark"]);
    let refused = |options| project.perfsect(&format!("triage {GCC} --build make {options}"));
    refused("--each 'lib/*'").fails(1, &["matches nothing"]);
    refused("--each 'bin/*' --run bin/e").fails(2, &["needs {}"]);
    refused("--each '/bin/*'").fails(2, &["from the top of the tree"]);
}

#[test]
fn one_workaround_ties_other_functions_to_its_pass_and_is_measured_on_all() {
    let kernel = |name: &str, body: &str| {
        format!(
            "void {name}(int *a, int *b, int n) {{ for (int i = 0; i < n; i++) {body}; }}\nint main() {{}}\n"
        )
    };
    let project = Project::new(&[
        ("add.c", &kernel("add", "a[i] += b[i] * b[i] * n")),
        ("mask.c", &kernel("mask", "a[i] &= b[i]")),
        ("walk.c", &kernel("walk", "a[b[i]] = a[i]")),
    ]);
    let build = "mkdir bin; for f in *.c; do $CC -O3 $f -o bin/${f%.c}; done";
    let ends = "--good 'gcc-12 -fno-tree-vectorize' --bad gcc-12 --until pass";
    let result =
        triage(&project, &format!("{ends} --build '{build}' --each 'bin/*' --metric size"));
    let groups = groups(&result);
    assert!(
        matches!(&groups[..], [one] if one.ends_with("add > tree-vect: bin/add bin/mask")),
        "{result:#}"
    );
    assert_eq!(result["causes"][0]["proofs"][1]["proven_by"], "same-workaround", "{result:#}");
    assert_eq!(result["best_flags"]["flags"], json!(["-fno-tree-loop-vectorize"]), "{result:#}");
    assert!(result["best_flags"]["ratio"].as_f64() < Some(1.01), "{result:#}");
}

#[test]
fn an_object_does_not_stand_for_the_functions_in_it() {
    let project = programs(&TWO_CAUSES[..3]);
    project.shell("cat hash.c >> parse.c && echo > hash.c && sed -i '1!{/include/d}' parse.c");
    let groups_at = |level| {
        let command =
            format!("triage --json {GCC} {COST} --build make --each 'bin/*' --until {level}");
        groups(&project.perfsect(&command).json(0))
    };
    assert_eq!(groups_at("object"), ["parse.c: bin/a bin/b bin/c"]);
    assert_eq!(
        groups_at("function"),
        ["parse.c > parse: bin/a bin/b", "parse.c > hash: bin/b bin/c"]
    );
}

#[test]
fn a_release_is_divided_into_the_causes_inside_it() {
    let project = programs(&TWO_CAUSES);
    project.write("../slower-gcc", &slow("gcc -g"));
    let result = triage(&project, &format!("--releases gcc,../slow-gcc,../slower-gcc {SIZES}"));
    let inside = ["parse.c > parse: bin/a bin/b", "hash.c > hash: bin/b bin/c"];
    assert_eq!(groups(&result), inside.map(|rest| format!("../slow-gcc > {rest}")), "{result:#}");
}

#[test]
fn the_sections_of_a_file_are_grouped_by_their_commits() {
    let project = programs(&TWO_CAUSES[..3]);
    let section = |name| format!("[benchmarks.{name}]\nrun = 'bin/{name}'\n");
    let shared = "build = 'make'\nmetric = 'size'\ncheck = 'true'\n";
    project.write("perfsect.toml", &(shared.to_owned() + &["a", "b", "c"].map(section).concat()));
    project.shell(
        "git init -q && git config user.name A && git config user.email a@example.org && git add . &&
         git commit -qm Start && git tag v1 && for f in parse tidy hash; do
           sed -i '1i #define SLOW' $f.c && git commit -qam \"Change $f\"; done",
    );
    let result = triage(&project, "--repo . --good v1 --bad HEAD");
    let causes = result["causes"].as_array().unwrap();
    assert_eq!(causes.len(), 2, "{result:#}");
    for ((cause, group), (name, members)) in
        causes.iter().zip(groups(&result)).zip([("parse", "a b"), ("hash", "b c")])
    {
        assert!(group.ends_with(&format!("{name}.c > {name}: {members}")), "{result:#}");
        assert!(
            cause["title"].as_str().unwrap().ends_with(&format!("(`Change {name}`)")),
            "{result:#}"
        );
    }
    assert_eq!(
        verdicts(&triage(&project, "--repo . --good v1 --bad HEAD~2 --benchmark a --benchmark c")),
        ["a found", "c no-change"]
    );
}

#[test]
fn each_source_file_can_be_a_benchmark_of_compile_time() {
    let heavy = "#ifdef SLOW\n#include <immintrin.h>\n#endif\nint main(void) {}\n";
    let project = Project::new(&[("heavy.c", heavy), ("light.c", "int light;\n")]);
    let options = "--build '$CC -O1 -c *.c' --each '*.c' --metric compile-time --min-effect 150% --until object";
    let result = triage(&project, &format!("{GCC} {options}"));
    assert_eq!(groups(&result), ["heavy.c: heavy.c"], "{result:#}");
    assert_ne!(benchmark(&result, "light.c")["verdict"], "found", "{result:#}");
}

#[test]
fn a_benchmark_that_never_reaches_the_changed_code_is_not_timed() {
    let main = "#include \"plant.h\"\nAPART int steady(void) { for (volatile int i = 0; i < 9000000; i++); return 0; }
APART int changed(void) { for (volatile int i = 0; i < 2000000 + EXTRA(40000000); i++); return 0; }
int main(int n, char **words) { return words[1][0] == 's' ? steady() : changed(); }\n";
    let project = Project::new(&[
        ("plant.h", PLANT),
        ("main.c", main),
        ("steady.in", ""),
        ("changed.in", ""),
    ]);
    let options = "--build '$CC -O1 -static main.c -o b' --each '*.in' --run './b {}' --min-effect 50% --until object";
    let result = triage(&project, &format!("{GCC} {options}"));
    assert_eq!(verdicts(&result), ["changed.in found", "steady.in no-change"], "{result:#}");
    assert_eq!(benchmark(&result, "steady.in")["same_code"], true, "{result:#}");

    project.write("main.c", &format!("{main}_Alignas(8 << EXTRA(4)) long table[2] = {{1}};\n"));
    let result = project.perfsect(&format!("triage --json {GCC} {options} --only steady")).json(0);
    assert_ne!(benchmark(&result, "steady.in")["same_code"], true, "{result:#}");
}

#[test]
fn a_suite_that_ran_out_of_budget_is_resumed() {
    let project = programs(&TWO_CAUSES[..3]);
    let first = project
        .perfsect(&format!("triage --json {GCC} {SIZES} --until object --budget 50ms"))
        .json(3);
    let result = project
        .perfsect(&format!("resume {} --json --budget 5m", first["id"].as_str().unwrap()))
        .json(0);
    assert_eq!(groups(&result), ["parse.c: bin/a bin/b", "hash.c: bin/b bin/c"], "{result:#}");
}
