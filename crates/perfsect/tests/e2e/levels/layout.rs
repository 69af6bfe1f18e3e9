//! Slowdowns that come only from where the code lies.

use serde_json::{Value, json};

use super::{PLANT, bisect};
use crate::project::{COST, GCC, Project, assert_found};

#[test]
fn a_slowdown_that_other_layouts_lack_is_reported_as_layout() {
    // The cost is high only if `hot` starts just where the bad side's longer `cold` puts it.
    let cold = "#include \"plant.h\"\n#define TEXT(x) #x\n#define PAD(n) \".skip \" TEXT(n) \",0x90\"\nvoid cold(void) { __asm__(PAD(EXTRA(1040))); }";
    let main = "#include <stdio.h>\nvoid cold(void);\nvoid hot(void) {}
int main(void) { volatile long gap = (long)hot - (long)cold; printf(\"cost %d\\n\", gap == 1056 ? 1500 : 1000); }";
    let project = Project::new(&[("plant.h", PLANT), ("cold.c", cold), ("main.c", main)]);
    project.write("other.c", "#include \"plant.h\"\nint other(int x) { return OTHER(x); }");
    let options =
        format!("bisect {GCC} {COST} --build '$CC -O2 *.c -o bench' --run ./bench --out ../out");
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
