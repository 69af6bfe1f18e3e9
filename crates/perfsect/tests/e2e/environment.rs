//! A build gets the user's variables, and what may be a secret among them stays in memory.

use serde_json::Value;

use crate::project::{COST, Project, Run, assert_found};

const SECRETS: [(&str, &str); 3] = [
    ("DB_PASS", "hunter2-of-db"),
    ("DATABASE_URL", "postgres://app:hunter2-of-url@db/app"),
    ("CI_JOB_TOKEN", "hunter2-of-the-job"),
];

const BISECT: &str = "bisect --json --seed 1 --budget 5m --until object --good gcc \
    --bad ../slow-gcc --build make --run ./bench";

/// Its cost is what make gives for `cost`, and twice that with SLOW.
fn project(cost: &str) -> Project {
    let main = "#include <stdio.h>\nint main(void) {\n#ifdef SLOW\n\
        printf(\"cost %d\\n\", 2 * (COST));\n#else\nprintf(\"cost %d\\n\", COST);\n#endif\n}\n";
    let rules = format!("bench: main.c\n\t$(CC) -DCOST='{cost}' main.c -o bench\n");
    Project::new(&[("main.c", main), ("Makefile", &rules)])
}

fn with(project: &Project, variables: &[(&str, &str)], arguments: &str) -> Run {
    project.command(arguments).envs(variables.iter().copied()).output().unwrap().into()
}

fn bisect(project: &Project, variables: &[(&str, &str)], more: &str) -> Run {
    with(project, variables, &format!("{BISECT} {COST} {more}"))
}

#[track_caller]
fn good_cost(result: &Value) -> f64 {
    assert_found(result, &["main.c"]);
    result["typical"]["good"].as_f64().unwrap().round()
}

/// In the state, a backup, the evidence, the logs and whatever else lies beside the tree.
#[track_caller]
fn assert_no_secret(project: &Project, runs: &[&Run]) {
    assert_eq!(project.shell("grep -rlaD skip hunter2 .. || true"), "");
    runs.iter().for_each(|run| assert!(!run.to_string().contains("hunter2"), "{run}"));
}

#[test]
fn a_build_gets_variables_of_any_name_but_not_the_repository_of_a_hook() {
    let project = project(
        "$(MAX_KEY_LEN) + $(CI_SHARDS) + $(TERMS) + $(words $(API_TOKEN)) + $(OVERRIDDEN) \
         + $(shell cat $(word 2,$(INPUT))) + $(words $(GIT_DIR) $(GIT_INDEX_FILE) $(GIT_COMMON_DIR))",
    );
    project.write("input", "7");
    let input = format!("--from {}/input", project.tree.display());
    let variables = [
        ("MAX_KEY_LEN", "200"),
        ("CI_SHARDS", "4000"),
        ("TERMS", "50000"),
        ("API_TOKEN", "one two three"),
        ("MAKEFLAGS", "-j2 --jobserver-auth=3,4 -- OVERRIDDEN=10"),
        ("INPUT", &input),
        ("GIT_DIR", "/elsewhere/.git"),
        ("GIT_COMMON_DIR", "/elsewhere/.git"),
        ("GIT_INDEX_FILE", ".git/index"),
    ];
    assert_eq!(good_cost(&bisect(&project, &variables, "").json(0)), 54220.0);
}

#[test]
fn what_a_failed_build_or_run_prints_is_shown_without_secrets() {
    let project = project("1");
    let build = bisect(
        &project,
        &SECRETS,
        "--out ../out --build 'env | grep -E \"^(DB|DATA|CI_J)\"; false'",
    );
    build.fails(1, &["DB_PASS=${DB_PASS}", "DATABASE_URL=${DATABASE_URL}"]);
    let run = project.perfsect(
        "compare --out ../out --env SERVICE_TOKEN=hunter2-given true 'echo denied: $SERVICE_TOKEN; false'",
    );
    run.fails(1, &["denied: ${SERVICE_TOKEN}"]);
    assert_no_secret(&project, &[&build, &run]);
}

#[test]
fn a_programs_history_is_built_with_the_compiler_that_the_shell_names() {
    let main = "#include <stdio.h>\nint main(void) { printf(\"cost %d\\n\", 100 * SCALE); }\n";
    let project = Project::new(&[("main.c", main)]);
    let commit = "git add -A && git -c user.name=t -c user.email=t@example.invalid commit -qm";
    project.shell(&format!("git init -q && {commit} a && sed -i s/100/200/ main.c && {commit} b"));
    let history = "--repo . --good HEAD^ --bad HEAD --until commit --build '$CC main.c -o bench'";
    let result = bisect(&project, &[("CC", "gcc -DSCALE=3")], history).json(0);
    assert_eq!(result["typical"]["good"].as_f64().map(f64::round), Some(300.0));
}
