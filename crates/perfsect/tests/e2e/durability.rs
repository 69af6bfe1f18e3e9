//! Investigations that outlive their client, their workers, their budget and their coordinator.

use serde_json::Value;

use crate::{
    farm::{FARM, bisect, coordinator, held_client, project, worker},
    processes::{Background, eventually},
    project::{Project, assert_found},
};

fn status(project: &Project, farm: &str) -> Value {
    project.perfsect(&format!("status --json {farm}")).json(0)
}

#[test]
fn an_investigation_carries_on_after_its_coordinator_is_killed() {
    let (project, farm) = (project(), format!("--farm {FARM}"));
    let first = coordinator(&project);
    let _worker = worker(&project, "worker", "");
    let slowly = format!("{farm} --prepare 'sleep 0.05' --reconnect 5m");
    let client = Background::start(&project, "client", &bisect(&slowly));
    client.wait_to_hear("object:");
    first.signal("KILL");
    first.finish();
    let _second = coordinator(&project);
    let result = client.finish().json(0);
    assert_found(&result, &["hot.c"]);
    assert_eq!(result["cost"]["compiles"], 6, "what was done before still counts");
    assert_eq!(project.perfsect(&format!("report 1 --json --gate {farm}")).json(1), result);
}

#[test]
fn a_client_may_leave_and_come_back_and_a_worker_drains() {
    let (project, farm) = (project(), format!("--farm {FARM}"));
    let _coordinator = coordinator(&project);
    let first = worker(&project, "first", "");
    held_client(&project, &farm).signal("KILL");
    first.signal("TERM");
    first.wait_to_hear("draining");
    assert_eq!(status(&project, &farm)["workers"][0]["busy"], 1);
    project.shell("rm ../hold");
    assert_eq!(first.finish().status, 0);
    let waiting = || status(&project, &farm)["investigations"][0]["waiting_for"].is_string();
    eventually("the status to say what is missing", waiting);
    assert!(
        project.perfsect(&format!("status {farm}")).stdout.contains("waiting for a worker that")
    );

    assert_eq!(project.perfsect(&format!("cancel 1 {farm}")).status, 0);
    assert_eq!(status(&project, &farm)["investigations"][0]["state"], "stopped");
    let _second = worker(&project, "second", "");
    assert_found(&project.perfsect(&format!("resume 1 --json {farm}")).json(0), &["hot.c"]);
    project.perfsect(&format!("resume 7 {farm}")).fails(2, &["no investigation 7"]);
}

#[test]
fn more_budget_carries_on_from_where_it_ran_out() {
    let project = project();
    let short = project.perfsect(&bisect("--prepare 'sleep 0.1' --budget 4s")).json(3);
    let resumed = format!("resume {} --json --budget 5m", short["id"].as_str().unwrap());
    let result = project.perfsect(&resumed).json(0);
    assert_found(&result, &["hot.c"]);
    assert!(result["cost"]["runs"].as_u64() > short["cost"]["runs"].as_u64());
    assert_eq!(result["cost"]["compiles"], 6);
    assert_eq!(project.perfsect(&resumed).json(0), result);
}

#[test]
fn gc_frees_the_oldest_work_first_and_keeps_every_result() {
    let project = project();
    let compiles = |more: &str| project.perfsect(&bisect(more)).json(0)["cost"]["compiles"].clone();
    project.write("big", &"old".repeat(1 << 20));
    assert_eq!(compiles(""), 6);
    project.write("big", "new");
    assert_eq!(compiles(""), 6);
    assert!(project.perfsect("gc --max-size 2MiB").stdout.starts_with("Freed 3."));
    assert_eq!(compiles(""), 0);
    assert_eq!(project.perfsect("gc --max-size 0").status, 0);
    assert_found(&project.perfsect("report 1 --json").json(0), &["hot.c"]);
    assert_eq!(compiles(""), 6);
}

#[test]
fn corrupt_blobs_are_an_error_or_a_rebuild() {
    let project = project();
    assert_found(&project.perfsect(&bisect("")).json(0), &["hot.c"]);
    project
        .shell("grep -rl ELF ../state/perfsect/blobs | while read -r blob; do echo >> $blob; done");
    let mut runs = (0..3).map(|_| project.perfsect(&bisect("")));
    let mended = runs.find(|run| {
        assert!(run.status == 0 || run.stderr.contains("blob"), "{run}");
        run.status == 0
    });
    assert_found(&mended.expect("it mends itself").json(0), &["hot.c"]);
}

/// Each sample was written by the release that brought in its format, and must never be remade.
#[test]
fn a_stored_sample_of_each_format_still_opens() {
    let project = Project::fixture("states");
    project.shell("tar -xf format-1.tar.xz --no-same-owner");
    let run = |arguments: &str| project.perfsect(&format!("{arguments} --json --state format-1"));
    let states = run("status").json(0)["investigations"].clone();
    assert!(states[0]["state"] == "stopped" && states[1]["state"] == "finished", "{states:#}");
    assert_eq!(run("report 1").json(0)["typical"]["bad"], 150.0);
    assert_eq!(run("resume 2 --budget 5m").json(0)["verdict"], "found");
}
