//! What `--out` holds after the budget or Ctrl-C has ended an investigation.

use std::fs;

use serde_json::Value;

use crate::{
    farm::{bisect_size, held_client, project},
    processes::{Background, eventually},
    project::{COST, Project},
};

const MAIN: &str = r#"#include <stdio.h>
int hot(void);
int main(void) { printf("cost %d\n", 1000 + hot()); }"#;
const HOT: &str = "int hot(void) {\n#ifdef SLOW\nreturn 500;\n#endif\nreturn 0; }";

/// The bad compiler waits, when it is first asked about its passes, for as long as `hold` exists.
fn held_at_the_pass_level(project: &Project) -> Background {
    let home = project.beside("").display().to_string();
    let compiler = format!(
        "#!/bin/sh\ncase \"$*\" in *-fdump-*|*-fdbg-cnt*) touch {home}/begun\n\
         while test -e {home}/hold; do sleep 0.05; done; esac\nexec gcc -DSLOW \"$@\"\n"
    );
    project.write("../slow-gcc", &compiler);
    project.write("../hold", "");
    let arguments = format!(
        "bisect --json {COST} --good gcc --bad ../slow-gcc --build '$CC -O1 *.c -o bench' \
         --run ./bench --until pass --out ../out"
    );
    let client = Background::start(project, "client", &arguments);
    eventually("the pass level", || project.beside("begun").exists());
    client
}

#[track_caller]
fn assert_has_evidence(project: &Project, result: &Value, why: &str) {
    let function = &result["culprits"][0]["culprits"][0];
    assert!(function["stopped"].as_str().unwrap().contains(why), "{result:#}");
    for name in ["summary.md", "good.s", "bad.s", "bad.passes.diff", "reproduce/reproduce.sh"] {
        assert!(project.beside("out/evidence/hot").join(name).exists(), "{name}: {result:#}");
    }
}

#[test]
fn ctrl_c_at_the_pass_level_leaves_the_evidence() {
    let project = Project::new(&[("main.c", MAIN), ("hot.c", HOT)]);
    let client = held_at_the_pass_level(&project);
    client.signal("INT");
    client.wait_to_hear("Ctrl-C again");
    project.shell("rm ../hold");
    assert_has_evidence(&project, &client.finish().json(130), "interrupted");
    let resumed = project.perfsect("resume 1 --json").json(0);
    assert!(!resumed.to_string().contains("interrupted"), "{resumed:#}");
    assert!(!resumed["warnings"].to_string().contains("journal"), "{resumed:#}");
}

#[test]
fn a_second_ctrl_c_does_not_wait_for_the_evidence() {
    let project = Project::new(&[("main.c", MAIN), ("hot.c", HOT)]);
    let client = held_at_the_pass_level(&project);
    client.signal("INT");
    client.wait_to_hear("Ctrl-C again");
    client.signal("INT");
    assert_eq!(client.finish().json(130)["culprits"][0]["culprits"][0]["name"], "hot");
}

#[test]
fn a_budget_that_ends_at_the_pass_level_leaves_the_evidence() {
    let project = Project::new(&[("main.c", MAIN), ("hot.c", HOT)]);
    let client = held_at_the_pass_level(&project);
    let other = Background::start(&project, "other", "resume 1 --budget 1ms");
    other.wait_to_hear("confirmed: function hot");
    project.shell("rm ../hold");
    assert_has_evidence(&project, &client.finish().json(0), "budget");
}

#[test]
fn nothing_of_an_earlier_run_passes_for_this_ones() {
    let project = project();
    let read = |name: &str| fs::read_to_string(project.beside("out").join(name)).unwrap();
    let listing = || project.shell("cd ../out; find . -type f | LC_ALL=C sort | xargs");
    assert_eq!(project.perfsect(&bisect_size("--out ../out")).status, 0);
    for name in ["losses.txt", "evidence/old/summary.md", "evidence/mine/notes"] {
        project.write(&format!("../out/{name}"), "");
    }
    let (markdown, junit) = (read("result.md"), read("junit.xml"));
    let client = held_client(&project, "--out ../out");
    // This is all that a command would leave if it were killed now.
    let earlier = "./earlier-losses.txt ./earlier-report.html ./earlier-result.json \
        ./evidence/mine/notes ./evidence/old.old1/summary.md";
    assert_eq!(listing().trim(), earlier);
    client.signal("INT");
    assert_eq!(client.finish().json(130)["verdict"], "inconclusive");
    assert!(read("result.md") != markdown && read("result.md").contains("interrupted"));
    assert!(read("junit.xml") != junit && read("junit.xml").contains("interrupted"));
}

#[test]
fn options_that_are_refused_leave_no_earlier_verdict() {
    let project = project();
    let junit = || fs::read_to_string(project.beside("out/junit.xml")).unwrap();
    for (options, file, status) in [
        ("--help --out ../out", "", 0),
        ("--mispelt --out ../out", "", 2),
        ("true true", "out = '../out'\n[unclosed", 2),
    ] {
        project.write("../out/junit.xml", "passed");
        project.write("perfsect.toml", file);
        assert_eq!(project.perfsect(&format!("compare {options}")).status, status);
        assert_eq!(junit().contains("<error"), status != 0, "{options}");
    }
}
