//! What the object, flag and function levels make of each kind of slowdown.

use serde_json::{Value, json};

use crate::project::{COST, Project, assert_found, chains};

const GCC: &str = "--good gcc --bad ../slow-gcc";

/// With SLOW, `EXTRA(n)` is n, and `OTHER(x)` is x by other instructions. `GROW(n)` is n bytes of code.
const PLANT: &str = "#ifdef SLOW
#define EXTRA(n) n
#define OTHER(x) ({ volatile int same = (x); same; })
#else
#define EXTRA(n) 0
#define OTHER(x) (x)
#endif
#define APART __attribute__((noinline))
#define QUOTE(x) #x
#define GROW(n) __asm__ volatile(\".skip \" QUOTE(n) \",0x90\")
";

/// A program of files `f0.c`, `f1.c`… with one function each, whose code all differs between the
/// sides. Each adds `EXTRA` of its entry to `v[i]`, and `total` turns those into the cost.
fn planted(extras: &[u32], total: &str) -> Project {
    let project = Project::new(&[("plant.h", PLANT)]);
    let (mut declarations, mut calls) = (String::new(), String::new());
    for (i, extra) in extras.iter().enumerate() {
        let source = format!(
            "#include \"plant.h\"\nint f{i}(int x) {{ return OTHER(x) + EXTRA({extra}); }}\n"
        );
        project.write(&format!("f{i}.c"), &source);
        declarations += &format!("int f{i}(int);\n");
        calls += &format!("sum += v[{i}] = f{i}(0);\n");
    }
    let body = format!(
        "int v[{}], sum = 0;\n{calls}printf(\"cost %d\\n\", 1000 + ({total}));",
        extras.len()
    );
    project.write(
        "main.c",
        &format!("#include <stdio.h>\n{declarations}int main(void) {{ {body} }}\n"),
    );
    project
}

fn bisect(project: &Project, options: &str) -> Value {
    project.bisect(&format!("{COST} --build '$CC -O2 *.c -o bench' --run ./bench {options}"))
}

/// Size is exact, so this takes one link a variant.
fn bisect_size(project: &Project, options: &str) -> Value {
    project.bisect(&format!("--metric size --build '$CC -O2 -shared *.c -o k.so' {options}"))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[test]
fn several_culprits_get_their_shares_and_leave_a_rest() {
    let result =
        bisect(&planted(&[0, 300, 0, 0, 150, 20], "sum"), &format!("{GCC} --until object"));
    assert_found(&result, &["f1.c", "f4.c"]);
    let first = &result["culprits"][0];
    assert_eq!((&first["name"], &first["level"]), (&json!("f1.c"), &json!("object")));
    assert!((number(&result["effect"]["ratio"]) - 1.47).abs() < 1e-6, "{result:#}");
    assert!((number(&first["effect"]["ratio"]) - 1.3).abs() < 1e-6, "{result:#}");
    assert!((number(&first["removed"]["ratio"]) - 1470.0 / 1170.0).abs() < 1e-6, "{result:#}");
    assert!((0.55..0.72).contains(&number(&first["share"])), "{result:#}");
    assert!((0.01..0.1).contains(&number(&result["unexplained"])), "{result:#}");
}

#[test]
fn objects_that_are_slow_only_together_name_each_other_and_their_functions() {
    let result =
        bisect(&planted(&[0, 1, 0, 1, 0], "500 * v[1] * v[3]"), &format!("{GCC} --until function"));
    assert_found(&result, &["f1.c > f1", "f3.c > f3"]);
    let mut partners: Vec<&Value> = (0..2).map(|i| &result["culprits"][i]["with"][0]).collect();
    partners.sort_by_key(|name| name.as_str());
    assert_eq!(partners, ["f1.c", "f3.c"]);
}

#[test]
fn a_thinly_spread_slowdown_blames_nobody() {
    let result = bisect(&planted(&[10; 24], "sum"), &format!("{GCC} --until object"));
    assert_found(&result, &[]);
    assert_eq!(result["spread"], true);
    assert!(result["stopped"].as_str().unwrap().contains("spread thinly"));
}

#[test]
fn the_other_verdicts_and_their_exit_statuses() {
    let project = planted(&[0, 300], "sum");
    let run = |sides: &str, more: &str| {
        project.perfsect(&format!("bisect --json --until object {COST} --build '$CC -O2 *.c -o b' --run ./b {sides} {more}"))
    };
    assert_eq!(run(GCC, "--gate").json(1)["verdict"], "found");
    assert_eq!(run("--good ../slow-gcc --bad gcc", "--gate").json(0)["verdict"], "improved");
    assert_eq!(run(GCC, "--gate --min-effect 80%").json(0)["verdict"], "no-change");
    let identical = run("--good gcc --bad 'gcc -g'", "").json(0);
    assert_eq!(
        (&identical["verdict"], &identical["effect"]["high"]),
        (&json!("no-change"), &json!(1.0))
    );
    for (gate, status) in [("", 3), ("--gate", 125)] {
        let result = run(GCC, &format!("{gate} --budget 4s --prepare 'sleep 0.3'")).json(status);
        assert_eq!(result["verdict"], "inconclusive");
        assert!(result["stopped"].as_str().unwrap().contains("budget of 4s ran out"), "{result:#}");
    }
    // A build that leaves too little of the budget for one run is no fault of the benchmark.
    let late = "--build 'sleep 4; $CC -O2 *.c -o b' --budget 6s --prepare 'sleep 1.5'";
    assert_eq!(run(GCC, late).json(3)["verdict"], "inconclusive");
}

#[test]
fn a_flag_is_not_blamed_for_what_the_cpp_drivers_do() {
    let source = "#include \"plant.h\"\nvoid f() { GROW(EXTRA(400)); }";
    let slow = "#!/bin/sh\nexec g++ -DSLOW \"$@\"\n";
    let project = Project::new(&[("plant.h", PLANT), ("k.cpp", source), ("../slow-g++", slow)]);
    let result = project.bisect(
        "--good gcc --bad 'gcc -g' --good-cxx g++ --bad-cxx ../slow-g++ --metric size \
         --build '$CXX -O2 -shared k.cpp -o k.so' --until object",
    );
    assert_found(&result, &["k.cpp"]);
}

#[test]
fn a_source_that_only_one_side_compiles_twice_keeps_its_twin() {
    let source = "#include \"plant.h\"\nvoid NAME(void) { GROW(EXTRA(400)); }";
    let build = "$CC -E -dM plant.h | grep -q 'define SLOW' || $CC -c -DNAME=spare k.c -o a.o
$CC -c -DNAME=f k.c -o b.o && $CC -c user.c && $CC -shared -Wl,-z,defs *.o -o k.so";
    let user = "void f(void);\nvoid g(void) { f(); }";
    let project =
        Project::new(&[("plant.h", PLANT), ("k.c", source), ("user.c", user), ("build", build)]);
    let result = project.bisect(&format!("{GCC} --metric size --build 'sh build' --until object"));
    assert_found(&result, &["k.c"]);
}

#[test]
fn a_mix_that_gives_a_wrong_result_is_never_blamed() {
    // f0 and f1 must agree on a convention. Apart they print nonsense, and a huge cost with it.
    let project =
        planted(&[7, 7, 0, 300, 0], "v[3] + (v[0] != v[1] ? puts(\"nonsense\") * 9000 : 0)");
    assert_found(&bisect(&project, &format!("{GCC} --until object")), &["f3.c"]);
}

#[test]
fn the_link_and_a_generated_header_are_changes_too() {
    let main = "#include <stdio.h>\nextern char cost[];\nint main(void) { printf(\"cost %ld\\n\", (long)cost); }";
    let project = Project::new(&[("main.c", main)]);
    let sides =
        "--good 'gcc -no-pie -Wl,--defsym,cost=10' --bad 'gcc -no-pie -Wl,--defsym,cost=20'";
    let result =
        project.bisect(&format!("{sides} {COST} --build '$CC -fno-pie main.c -o b' --run ./b"));
    assert_eq!(result["culprits"][0]["culprits"][0]["name"], "(link)", "{result:#}");

    project.write("main.c", "#include <stdio.h>\n#include \"config.h\"\nint main(void) { printf(\"cost %d\\n\", N + 1); }");
    project.write(
        "configure",
        "#!/bin/sh\necho \"#define N $($CC -dM -E -xc /dev/null | grep -c SLOW)\" > config.h",
    );
    let result = project.bisect(&format!(
        "{GCC} {COST} --until object --build './configure && $CC main.c -o b' --run ./b"
    ));
    assert_found(&result, &["main.c"]);
    assert!(result["culprits"][0]["notes"][0].as_str().unwrap().contains("config.h"), "{result:#}");
}

const ONE_FILE: &str = "#include <stdio.h>
#include \"plant.h\"
static int calls;
APART static int quiet(int x) { calls++; return OTHER(x); }
APART static int hidden(int x) { calls += 2; return x * 5 + EXTRA(400); }
APART int exported(int x) { calls++; return OTHER(x) + 1; }
APART int unchanged(int x) { return x * 3; }
int main(int n, char **words) {
  int cost = quiet(n) + hidden(n) + exported(n) + unchanged(n) + quiet(n + 1) + hidden(n + 1);
  printf(\"cost %d\\n%d calls\\n\", 1000 + cost, calls);
}
";

#[test]
fn a_static_function_is_found_with_each_pair_of_families() {
    let slow_clang = "#!/bin/sh\nexec clang-22 -DSLOW \"$@\"\n";
    let project =
        Project::new(&[("plant.h", PLANT), ("main.c", ONE_FILE), ("../slow-clang", slow_clang)]);
    for sides in ["--good gcc-11 --bad ../slow-gcc", "--good clang-14 --bad ../slow-clang"] {
        let result = bisect(&project, &format!("{sides} --until function"));
        assert_found(&result, &["main.c > hidden"]);
        assert_eq!(result["culprits"][0]["lowest_optimisation"], "-O0");
    }
    // The two families may call a static differently, so there it moves with its caller. This
    // build also leaves the name of the object to the compiler.
    let result = project.bisect(&format!(
        "--good gcc --bad ../slow-clang {COST} --until function --build '$CC -O2 -c main.c && $CC main.o -o b' --run ./b"
    ));
    let function = &result["culprits"][0]["culprits"][0];
    let mut group = function["group"].as_array().unwrap().iter().chain([&function["name"]]);
    assert!(
        group.any(|name| name == "hidden") && !function.to_string().contains("exported"),
        "{result:#}"
    );
}

#[test]
fn a_clone_is_blamed_once_under_its_own_name_and_not_its_callers() {
    let source = "#include \"plant.h\"
APART static int hot(int x, int by) { GROW(EXTRA(400)); return x * by; }
int left(int x) { return hot(x, 77) + 1; }
int right(int x) { return hot(x + 1, 77) + 2; }
int quiet(int x) { return OTHER(x); }";
    let project = Project::new(&[("plant.h", PLANT), ("k.c", source)]);
    for from in ["", "--from function:hot"] {
        let result = bisect_size(&project, &format!("{GCC} --until function {from}"));
        assert_found(&result, &["k.c > hot"]);
        let function = &result["culprits"][0]["culprits"][0];
        assert_eq!(function["symbol"], "hot.constprop.0");
        assert_eq!(function["group"], json!(["left", "right"]));
    }
}

#[test]
fn a_name_that_means_several_functions_blames_only_the_slow_one() {
    let project = Project::new(&[("plant.h", PLANT)]);
    for (i, bytes) in [0, 400].into_iter().enumerate() {
        let source = format!(
            "#include \"plant.h\"
APART static int step(int x) {{ GROW(EXTRA({bytes})); return OTHER(x); }}
int f{i}(int x) {{ return step(x) + 1; }}"
        );
        project.write(&format!("f{i}.c"), &source);
    }
    let result = bisect_size(&project, &format!("{GCC} --from function:step --until function"));
    assert_found(&result, &["f1.c > step"]);
    assert!(!result["culprits"].to_string().contains("f0.c"), "{result:#}");
}

#[test]
fn each_of_two_flags_has_only_its_own_function() {
    let source = "#include \"plant.h\"\nvoid a(void) { GROW(A); }\nvoid b(void) { GROW(B); }";
    let project = Project::new(&[("plant.h", PLANT), ("k.c", source)]);
    let sides = "--good 'gcc -DA=1 -DB=2' --bad 'gcc -DA=300 -DB=200'";
    let result = bisect_size(&project, &format!("{sides} --until function"));
    assert_found(&result, &["-DA=300 > k.c > a", "-DB=200 > k.c > b"]);
    let flag = &result["culprits"][0];
    let function = &flag["culprits"][0]["culprits"][0];
    assert!((number(&flag["share"]) - number(&function["share"])).abs() < 0.05, "{result:#}");
}

#[test]
fn a_flag_gets_the_part_of_its_slowdown_that_is_spread_too() {
    let project = Project::new(&[("plant.h", PLANT)]);
    for (i, bytes) in [512].into_iter().chain([32; 16]).enumerate() {
        let source = format!("#include \"plant.h\"\nvoid f{i}(void) {{ GROW(EXTRA({bytes})); }}");
        project.write(&format!("f{i}.c"), &source);
    }
    let result = bisect_size(&project, "--good gcc --bad 'gcc -DIDLE -DSLOW' --until object");
    assert_found(&result, &["-DSLOW > f0.c"]);
    assert!(number(&result["culprits"][0]["share"]) > 0.9, "{result:#}");
}

#[test]
fn a_flag_for_the_whole_program_is_found_by_whole_builds() {
    let main = "int f(int);\nint main(void) { return f(0); }";
    let library = "int f(int x) { return 7 * x; }\nint unused(int x) { return x / 7 + x % 11; }";
    let project = Project::new(&[("main.c", main), ("f.c", library)]);
    let sides = "--good 'clang-22 -flto' --bad 'clang-22 -g -DUNUSED'";
    let build = "--build '$CC -O2 -c *.c && $CC -O2 -fuse-ld=lld *.o -o b'";
    let result = project.bisect(&format!("{sides} {build} --metric size --until flag"));
    assert_found(&result, &["without -flto"]);
}

#[test]
fn a_template_is_named_as_its_author_wrote_it() {
    let header = "#include \"plant.h\"\nnamespace n { template <class T> APART T twice(T x) { return 2 * x + EXTRA(400); } }";
    let main = "#include <cstdio>\n#include <stdexcept>\n#include \"twice.h\"
APART int risky(int x) { if (x) throw std::runtime_error(\"no\"); return OTHER(x); }
int main(int n, char **) { try { risky(n); } catch (std::exception &) { std::printf(\"cost %d\\n\", 1000 + n::twice(n)); } }";
    let slow_cxx = "#!/bin/sh\nexec g++ -DSLOW \"$@\"\n";
    let project = Project::new(&[
        ("plant.h", PLANT),
        ("twice.h", header),
        ("main.cpp", main),
        ("../slow-g++", slow_cxx),
    ]);
    let result = project.bisect(&format!(
        "{GCC} {COST} --until function --build '$CXX -O2 main.cpp -o b' --run ./b"
    ));
    assert_found(&result, &["main.cpp > int n::twice<int>(int)"]);
    assert_eq!(result["culprits"][0]["culprits"][0]["symbol"], "_ZN1n5twiceIiEET_S1_");
}

#[test]
fn a_cross_compiled_function_is_found_under_an_emulator() {
    let slow = "#!/bin/sh\nexec aarch64-linux-gnu-gcc -DSLOW \"$@\"\n";
    let project = Project::new(&[("plant.h", PLANT), ("main.c", ONE_FILE), ("../slow-arm", slow)]);
    let runner = "--runner 'qemu-aarch64 -L /usr/aarch64-linux-gnu'";
    let result = bisect(
        &project,
        &format!("--good aarch64-linux-gnu-gcc --bad ../slow-arm {runner} --until function"),
    );
    assert_found(&result, &["main.c > hidden"]);
}

#[test]
fn a_search_can_start_at_a_known_culprit_which_must_still_be_proven() {
    let project = planted(&[0, 300, 0], "sum");
    assert_found(
        &bisect(&project, &format!("{GCC} --from object:f1.c --until function")),
        &["f1.c > f1"],
    );
    assert_found(
        &bisect(&project, &format!("{GCC} --from function:f1 --until function")),
        &["f1.c > f1"],
    );
    let from = |start: &str| {
        project.perfsect(&format!(
            "bisect --json {GCC} {COST} --build '$CC -O2 *.c -o bench' --run ./bench --from {start}"
        ))
    };
    let innocent = from("object:f2.c").json(3);
    assert!(
        chains(&innocent).is_empty()
            && innocent["stopped"].as_str().unwrap().contains("without --from")
    );
    from("function:absent").fails(1, &["function:absent", "f0.c, f1.c, f2.c"]);
}

#[test]
fn only_the_flags_that_matter_are_named() {
    let project = planted(&[0, 300], "sum");
    let result = bisect(
        &project,
        "--good 'gcc -fno-plt' --bad 'gcc -fstack-protector-all -DSLOW -g' --until function",
    );
    assert_found(&result, &["-DSLOW > f1.c > f1"]);
    assert_found(&bisect(&project, "--good gcc --bad 'gcc -g -DSLOW' --until flag"), &["-DSLOW"]);
}

#[test]
fn a_flag_that_a_level_or_a_release_implies_is_found() {
    let source = "void add(float *restrict a, float *restrict b, int n) { for (int i = 0; i < n; i++) a[i] += b[i]; }
void fixed(int *restrict a, int *restrict b) { for (int i = 0; i < 1024; i++) a[i] = a[i] * b[i] + b[i] / 7; }";
    let project = Project::new(&[("k.c", source)]);
    let build = "--metric size --min-effect 0.5% --build '$CC -O2 -shared k.c -o k.so'";
    let result = project.bisect(&format!("--good gcc-11 --bad gcc-12 --until flag {build}"));
    assert_found(&result, &["-ftree-loop-vectorize"]);
    assert_eq!(result["culprits"][0]["implied_by"], "gcc-12");
    assert_eq!(result["culprits"][0]["lowest_optimisation"], "-O2");

    let result =
        project.bisect(&format!("--good 'gcc-12 -O2' --bad 'gcc-12 -O3' --until function {build}"));
    assert_found(&result, &["-fvect-cost-model=dynamic > k.c > add"]);
    assert_eq!(result["culprits"][0]["implied_by"], "-O3");
}

/// GCC 11 lists -frename-registers as enabled and GCC 12 as disabled, but neither does it at -O2.
#[test]
fn an_option_that_a_release_misreports_is_not_blamed() {
    // The cost is high from GCC 12 on, unless the option is spelt out.
    let source = "#include <stdio.h>\nint main(void) { printf(\"cost %d\\n\", COST); }\n";
    let wrapper = |gcc: &str, cost: u32| {
        format!(
            "#!/bin/sh\ncase \"$*\" in *-frename-registers*) cost=101;; *) cost={cost};; esac\n\
             exec {gcc} -DCOST=$cost \"$@\"\n"
        )
    };
    let (good, bad) = (wrapper("gcc-11", 100), wrapper("gcc-12", 150));
    let project = Project::new(&[("main.c", source), ("../old-gcc", &good), ("../new-gcc", &bad)]);
    let result = project.bisect(&format!(
        "--good ../old-gcc --bad ../new-gcc --build '$CC -O2 main.c -o bench' --run ./bench {COST}"
    ));
    assert_found(&result, &["main.c > main"]);
    assert!(result["culprits"][0]["flags"].is_null(), "{result:#}");
}

#[test]
fn a_slowdown_that_shows_in_half_of_the_runs_at_a_lower_level_does_not_take_the_budget() {
    // At -O0 the bad side is slow in every other run. The noise is a hash of the run's number.
    let source = "#include <stdio.h>
int main(int count, char **words) {
  FILE *runs = fopen(words[1], \"a\");
  int cost = 1000;
#if defined SLOW && defined __OPTIMIZE__
  cost += 500;
#elif defined SLOW
  fputc('x', runs);
  cost += ftell(runs) % 2 ? 900 : 0;
#endif
  FILE *all = fopen(words[2], \"a\");
  fputc('x', all);
  unsigned noise = ftell(all) * 2654435761u;
  printf(\"cost %d\\n\", cost + ((noise ^ noise >> 15) * 2246822519u >> 28));
}\n";
    let project = Project::new(&[("main.c", source)]);
    let result = project.bisect(&format!(
        "--good gcc --bad ../slow-gcc --build '$CC -O1 main.c -o bench' --run './bench {} {}' {COST} \
         --check true",
        project.beside("runs").display(),
        project.beside("all-runs").display()
    ));
    assert_found(&result, &["main.c > main"]);
    assert!(result["cost"]["runs"].as_u64().unwrap() < 2500, "{result:#}");
}

#[test]
fn a_helper_that_many_callers_inline_is_found_with_inlining_off() {
    let helper =
        "#include \"plant.h\"\nstatic inline int helper(int x) { return x + EXTRA(10); }\n";
    let caller = |i| format!("APART int f{i}(int x) {{ return helper(x * {i}); }}\n");
    let calls: String =
        (0..24).map(|i| format!("{{ int f{i}(int); sum += f{i}(n - 1); }}")).collect();
    let main = format!(
        "#include <stdio.h>\nint main(int n, char **w) {{ int sum = 1000; {calls} printf(\"cost %d\\n\", sum); }}"
    );
    let include = "#include \"helper.h\"\n";

    let together = Project::new(&[("plant.h", PLANT), ("helper.h", helper), ("main.c", &main)]);
    together.write("all.c", &(include.to_owned() + &(0..24).map(caller).collect::<String>()));
    assert_found(&bisect(&together, &format!("{GCC} --until function")), &["all.c > helper"]);

    let apart = Project::new(&[("plant.h", PLANT), ("helper.h", helper), ("main.c", &main)]);
    (0..24).for_each(|i| apart.write(&format!("f{i}.c"), &(include.to_owned() + &caller(i))));
    let result = bisect(&apart, &format!("{GCC} --until function"));
    assert_found(&result, &["helper"]);
    assert_eq!(result["spread"], true);
}

#[test]
fn real_time_leads_to_the_inlined_helper_and_its_line() {
    let source = "#include \"plant.h\"
static inline unsigned churn(unsigned x) {
  for (int i = 0; i < 1 + EXTRA(40); i++) { x = x * x + 7; __asm__ volatile(\"\" : \"+r\"(x)); }
  return x;
}
APART unsigned work(unsigned x) {
  for (int i = 0; i < 300000; i++) x = churn(x) ^ i;
  return x;
}
APART int other(int x) { return OTHER(x); }
int main(int n, char **words) { volatile unsigned sink = work(other(n)); return 0; }
";
    let project = Project::new(&[("plant.h", PLANT), ("main.c", source)]);
    let result = project.bisect(&format!(
        "{GCC} --metric cpu --until function --build '$CC -O2 main.c -o b' --run ./b"
    ));
    assert_found(&result, &["main.c > work"]);
    let function = &result["culprits"][0]["culprits"][0];
    assert_eq!(
        (&function["inlined"][0]["name"], &function["lines"][0]["name"]),
        (&json!("churn"), &json!("main.c:3"))
    );
    assert!(number(&function["layout_range"][0]) <= number(&function["layout_range"][1]));
}

#[test]
fn a_slowdown_that_other_layouts_lack_is_reported_as_layout() {
    // The cost is high only if `hot` starts just where the bad side's longer `cold` puts it.
    let cold = "#include \"plant.h\"\n#define TEXT(x) #x\n#define PAD(n) \".skip \" TEXT(n) \",0x90\"\nvoid cold(void) { __asm__(PAD(EXTRA(1040))); }";
    let main = "#include <stdio.h>\nvoid cold(void);\nvoid hot(void) {}
int main(void) { volatile long gap = (long)hot - (long)cold; printf(\"cost %d\\n\", gap == 1056 ? 1500 : 1000); }";
    let project = Project::new(&[("plant.h", PLANT), ("cold.c", cold), ("main.c", main)]);
    project.write("other.c", "#include \"plant.h\"\nint other(int x) { return OTHER(x); }");
    let options = format!(
        "bisect --seed 1 {GCC} {COST} --build '$CC -O2 *.c -o bench' --run ./bench --out ../out"
    );
    let run = project.perfsect(&options);
    assert!(run.stdout.replace('\n', " ").contains("only layout"), "{run}");
    let result: Value = serde_json::from_str(&project.shell("cat ../out/result.json")).unwrap();
    assert_found(&result, &["cold.c"]);
    assert_eq!((&result["layout"], &result["culprits"][0]["layout"]), (&json!(true), &json!(true)));
}

#[test]
fn the_same_instructions_with_other_alignment_are_layout() {
    let main = "#include <stdio.h>\nint hot(int);\nint main(void) { printf(\"cost %d\\n\", (long)hot % 256 ? 1500 : 1000); }";
    let hot =
        "#ifndef SLOW\n__attribute__((aligned(256)))\n#endif\nint hot(int x) { return x + 1; }";
    let project = Project::new(&[("main.c", main), ("hot.c", hot)]);
    let result = bisect(&project, GCC);
    assert_found(&result, &["hot.c > hot"]);
    let function = &result["culprits"][0]["culprits"][0];
    assert_eq!((&result["layout"], &function["layout"]), (&json!(true), &json!(true)));
    assert!(function["stopped"].as_str().unwrap().contains("alignment"));
}

#[test]
fn a_slowdown_that_the_flags_for_mixing_remove_is_said_to() {
    let project = planted(&[0, 300], "sum");
    let picky = "#!/bin/sh\ncase \"$*\" in *-ffunction-sections*) exec gcc \"$@\";; esac\nexec gcc -DSLOW \"$@\"\n";
    project.write("../slow-gcc", picky);
    let result = bisect(&project, GCC);
    assert_found(&result, &["f1.c"]);
    assert!(result["culprits"][0]["stopped"].as_str().unwrap().contains("vanishes"), "{result:#}");
}

/// Modules that use each other's statics and strings, so that ThinLTO must export them.
fn lto_project() -> Project {
    let library = "#include \"plant.h\"\n#include <string.h>\nstatic int calls;
APART static int count(const char *text) { return ++calls + strlen(text); }
int imported(int x) { return count(x ? \"some\" : \"no text\"); }
APART int calm(int x) { return OTHER(x); }";
    let slow = "#include \"plant.h\"\nint imported(int);\nAPART int slow(int x) { return imported(x) + EXTRA(400); }
APART int quiet(int x) { return OTHER(x); }";
    let main = "#include <stdio.h>\nint slow(int), quiet(int), calm(int), imported(int);
int main(int n, char **w) { printf(\"cost %d\\n\", 1000 + slow(n) + quiet(n) + calm(n) + imported(n - 1)); }";
    let compiler = "#!/bin/sh\nexec clang-22 -DSLOW \"$@\"\n";
    Project::new(&[
        ("plant.h", PLANT),
        ("library.c", library),
        ("slow.c", slow),
        ("main.c", main),
        ("../slow-clang", compiler),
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

#[test]
fn a_cargo_build_is_searched_by_crate_and_function() {
    let package = |name: &str, more: &str| {
        format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n{more}")
    };
    let library =
        |body: &str| format!("#![allow(unexpected_cfgs)]\nuse std::hint::black_box;\n{body}");
    let calm = "#[inline(never)] pub fn calm(x: u32) -> u32 { if cfg!(slow) { black_box(x) } else { x } }\n";
    let costly =
        "#[inline(never)] pub fn costly(x: u32) -> u32 { x + if cfg!(slow) { 400 } else { 1 } }\n";
    let dependencies = "[dependencies]\nkernel = { path = \"kernel\" }\nextras = { path = \"extras\" }\n[workspace]\n";
    let main = "fn main() { let n = std::env::args().count() as u32; println!(\"cost {}\", 1000 + kernel::costly(n) + kernel::calm(n) + extras::calm(n)); }";
    let project = Project::new(&[
        ("Cargo.toml", &package("app", dependencies)),
        ("build.rs", "fn main() {}"),
        ("src/main.rs", main),
        ("kernel/Cargo.toml", &package("kernel", "")),
        ("kernel/src/lib.rs", &library(&[calm, costly].concat())),
        ("extras/Cargo.toml", &package("extras", "")),
        ("extras/src/lib.rs", &library(calm)),
    ]);
    let build =
        "--build 'cargo build --release --offline' --run target/release/app --until function";
    let result = project.bisect(&format!(
        "--good rustc --bad 'rustc --cfg slow -C force-frame-pointers=yes' {COST} {build}"
    ));
    assert_found(&result, &["--cfg slow > kernel > kernel::costly"]);

    // With ThinLTO, a dependency's code is generated along with the program's.
    project.write(
        "Cargo.toml",
        &package("app", &format!("{dependencies}[profile.release]\nlto = \"thin\"\n")),
    );
    let result = project.bisect(&format!("--good rustc --bad 'rustc --cfg slow' {COST} {build}"));
    assert_found(&result, &["--cfg slow > kernel > kernel::costly"]);
}

#[test]
fn the_demo_reaches_its_function() {
    let result = Project::new(&[]).perfsect("demo --json --until function").json(0);
    assert!(
        chains(&result).contains(&"-fno-tree-vectorize > filters.c > blend".into()),
        "{result:#}"
    );
}
