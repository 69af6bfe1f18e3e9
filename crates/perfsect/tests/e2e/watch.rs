//! `perfsect watch` on real histories. The statistics have their own tests, in simulation.

use serde_json::{Value, json};

use crate::{
    generated::assert_valid,
    history::{commit, program, save},
    processes::Background,
    project::Project,
    receiver::Receiver,
};

const TWO: &str = "glance = 6\n[benchmarks.a]\n[benchmarks.b]\nrun = './bench b'\n";

fn round(project: &Project, more: &str, status: i32) -> Value {
    project.perfsect(&format!("watch --once --json --gate --repo . {more}")).json(status)
}

fn investigations(project: &Project) -> usize {
    project.perfsect("status --json").json(0)["investigations"].as_array().unwrap().len()
}

/// For each benchmark, its shifts' standings and culprits.
fn shifts(result: &Value) -> Value {
    let shift = |shift: &Value| json!([shift["standing"], shift["investigation"]["culprits"]]);
    let track =
        |track: &Value| track["shifts"].as_array().unwrap().iter().map(shift).collect::<Value>();
    result["tracks"].as_array().unwrap().iter().map(track).collect()
}

#[test]
fn a_step_is_investigated_once_for_all_benchmarks_until_it_is_accepted() {
    let (project, receiver) = (program(TWO), Receiver::start(&[]));
    let more = format!("--since start --most-commits 1 --out ../out --notify-url {}", receiver.url);
    save(&project, "Before");
    let slow = commit(&project, "Slow", [1200, 1100]);
    save(&project, "After");
    let first = round(&project, &more, 1);
    assert_eq!(shifts(&first), json!([[["open", [slow]]], [["open", [slow]]]]));
    assert_valid(&project, "watch", &first);
    let id = first["tracks"][1]["shifts"][0]["investigation"]["id"].as_str().unwrap();
    assert!(project.beside(&format!("out/{id}/report.html")).exists());
    assert_eq!(project.shell("xmllint --xpath 'count(//failure)' ../out/junit.xml").trim(), "2");

    save(&project, "Later");
    assert_eq!(project.perfsect("gc --max-size 0").status, 0);
    let second = round(&project, &more, 1);
    assert_eq!(shifts(&second), shifts(&first));
    assert_eq!(second["tracks"][0]["points"].as_array().unwrap().len(), 3);
    assert_eq!((investigations(&project), receiver.posts().len()), (1, 1));
    assert_eq!(receiver.posts()[0].json()["result"]["culprits"][0]["name"], slow);

    round(&project, &format!("--accept {slow} --benchmark a"), 0);
    assert_eq!(
        shifts(&round(&project, "", 1)),
        json!([[["accepted", [slow]]], [["open", [slow]]]])
    );
    let other_metric = project.perfsect("watch --once --repo . --metric size");
    other_metric.fails(2, &["has the metric output:", "--name"]);
}

#[test]
fn a_scheduled_watch_finds_creep_in_an_exact_metric_past_a_broken_commit() {
    let project = program("");
    let grow = |bytes: u32| {
        project.write("data.c", &format!("char data[{bytes}] = {{1}};"));
        save(&project, "Grow")
    };
    let (start, first) = (grow(100_000), grow(100_400));
    let options = format!("watch --remote . --since {start} --every 100ms --metric size");
    let watch = Background::start(&project, "watch", &options);
    watch.wait_to_hear(&first[..12]);
    project.write("data.c", "broken");
    save(&project, "Break");
    watch.wait_to_hear("could not be measured");
    grow(100_800);
    let last = grow(101_200);
    watch.wait_to_hear(&format!("investigating {}..{}", &start[..12], &last[..12]));
    // Stopped in the middle of its investigation, it carries on with the same one.
    watch.signal("INT");
    watch.finish();
    let result = project.perfsect(&format!("{options} --once --json")).json(0);
    assert_eq!(result["tracks"][0]["shifts"][0]["shape"], json!({"creep": first}));
    assert_eq!(result["tracks"][0]["shifts"][0]["standing"], "open");
    assert_eq!(investigations(&project), 1);
}

#[test]
fn a_result_that_cannot_be_delivered_is_sent_again_in_the_next_round() {
    let (project, receiver) = (program(""), Receiver::start(&[404]));
    project.write("data.c", "char data[9999] = {1};");
    save(&project, "Grow");
    let receivers = format!("--notify-url {} --notify-command 'echo >> ../told'", receiver.url);
    let options = format!("watch --once --repo . --metric size {receivers}");
    project.perfsect(&options).fails(1, &["404"]);
    for _ in 0..2 {
        let summary = project.perfsect(&options).stdout;
        assert!(summary.contains("The culprit is") && summary.contains("(`Grow`)"), "{summary}");
    }
    let ids =
        Vec::from_iter(receiver.posts().iter().map(|post| post.headers["webhook-id"].clone()));
    assert!(ids.len() == 2 && ids[0] == ids[1], "{ids:?}");
    assert_eq!((investigations(&project), &*project.shell("cat ../told")), (1, "\n"));

    project.shell("rm -rf .git; git init -q -b main");
    save(&project, "Another project");
    project
        .perfsect("watch --once --repo . --metric size")
        .fails(2, &["another project", "--name"]);
}

#[test]
fn mistakes_in_a_watchs_options_are_named() {
    let project = program("[benchmarks.a]\n");
    for (options, phrase) in [
        ("", "give --repo"),
        ("--repo . --branch trunk", "no `trunk`"),
        ("--repo . --since nowhere", "--since nowhere"),
        ("--repo . --benchmark c", "no [benchmarks.c]; there is a"),
        ("--repo . --name a/b", "a letter or a digit"),
        ("--remote ../nothing", "cannot fetch --remote"),
        ("--repo . --notify-url example", "https://"),
    ] {
        project.perfsect(&format!("watch {options}")).fails(2, &[phrase]);
    }
    for (text, phrase) in [
        ("[benchmarks.a]\nbranch = 'x'", "`branch` is the same for all"),
        ("[benchmarks.a]\nrnu = 'x'", "under [benchmarks.a]: unknown key `rnu`"),
        ("[benchmarks.'a b']", "in its name"),
        ("benchmarks = ['a']", "a section [benchmarks.NAME]"),
    ] {
        project.write("perfsect.toml", text);
        project.perfsect("watch --repo .").fails(2, &[phrase]);
    }
}

#[test]
fn a_compilers_history_is_watched_for_a_miscompile_and_its_mend_is_no_culprit() {
    let main = "#include <stdio.h>\nint main(void) { printf(\"%d\\n\", ANSWER); }";
    let project = Project::new(&[("../program/main.c", main)]);
    project.shell("git init -q -b main");
    let answer = |number: u32| {
        project.write("cc", &format!("#!/bin/sh\nexec gcc -DANSWER={number} \"$@\"\n"));
        save(&project, "Answer")
    };
    let (start, wrong, _) = (answer(42), answer(41), answer(42));
    let compiler = "--make-compiler 'cp cc $PERFSECT_PREFIX' --cc cc --dir ../program";
    let benchmark = "--build '$CC main.c' --run ./a.out --metric pass-fail --min-effect 50%";
    let result =
        round(&project, &format!("--since {start} {compiler} {benchmark} --until commit"), 0);
    assert_eq!(shifts(&result), json!([[["recovered", [wrong]]]]));
}
