//! The function level.

use serde_json::json;

use super::{PLANT, bisect, bisect_size, number, planted};
use crate::project::{COST, GCC, Project, assert_found, slow};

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
    let project = Project::new(&[
        ("plant.h", PLANT),
        ("main.c", ONE_FILE),
        ("../slow-clang", &slow("clang-22")),
    ]);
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
fn a_template_is_named_as_its_author_wrote_it() {
    let header = "#include \"plant.h\"\nnamespace n { template <class T> APART T twice(T x) { return 2 * x + EXTRA(400); } }";
    let main = "#include <cstdio>\n#include <stdexcept>\n#include \"twice.h\"
APART int risky(int x) { if (x) throw std::runtime_error(\"no\"); return OTHER(x); }
int main(int n, char **) { try { risky(n); } catch (std::exception &) { std::printf(\"cost %d\\n\", 1000 + n::twice(n)); } }";
    let project = Project::new(&[
        ("plant.h", PLANT),
        ("twice.h", header),
        ("main.cpp", main),
        ("../slow-g++", &slow("g++")),
    ]);
    let result = project.bisect(&format!(
        "{GCC} {COST} --until function --build '$CXX -O2 main.cpp -o b' --run ./b"
    ));
    assert_found(&result, &["main.cpp > int n::twice<int>(int)"]);
    assert_eq!(result["culprits"][0]["culprits"][0]["symbol"], "_ZN1n5twiceIiEET_S1_");
}

#[test]
fn a_cross_compiled_function_is_found_under_an_emulator() {
    let project = Project::new(&[
        ("plant.h", PLANT),
        ("main.c", ONE_FILE),
        ("../slow-arm", &slow("aarch64-linux-gnu-gcc")),
    ]);
    let runner = "--runner 'qemu-aarch64 -L /usr/aarch64-linux-gnu'";
    let result = bisect(
        &project,
        &format!("--good aarch64-linux-gnu-gcc --bad ../slow-arm {runner} --until function"),
    );
    assert_found(&result, &["main.c > hidden"]);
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
        (0..16).map(|i| format!("{{ int f{i}(int); sum += f{i}(n - 1); }}")).collect();
    let main = format!(
        "#include <stdio.h>\nint main(int n, char **w) {{ int sum = 1000; {calls} printf(\"cost %d\\n\", sum); }}"
    );
    let include = "#include \"helper.h\"\n";

    let together = Project::new(&[("plant.h", PLANT), ("helper.h", helper), ("main.c", &main)]);
    together.write("all.c", &(include.to_owned() + &(0..16).map(caller).collect::<String>()));
    assert_found(&bisect(&together, &format!("{GCC} --until function")), &["all.c > helper"]);

    let apart = Project::new(&[("plant.h", PLANT), ("helper.h", helper), ("main.c", &main)]);
    (0..16).for_each(|i| apart.write(&format!("f{i}.c"), &(include.to_owned() + &caller(i))));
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
    // The guess has one interval for both ways, and the object has it too.
    assert_eq!([&function["removed"], &result["culprits"][0]["effect"]], [&function["effect"]; 2]);
    assert!(number(&function["layout_range"][0]) <= number(&function["layout_range"][1]));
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
