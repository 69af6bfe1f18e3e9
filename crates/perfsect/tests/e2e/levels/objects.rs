//! The object level, and the verdicts that come before it.

use serde_json::{Value, json};

use super::{PLANT, bisect, number, planted};
use crate::project::{COST, GCC, Project, assert_found, chains};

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
