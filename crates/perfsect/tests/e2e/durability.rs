//! Investigations that outlive their client, their workers, their budget and their coordinator.

use serde_json::Value;

use crate::{
    farm::{FARM, bisect, bisect_size, coordinator, held_client, project, worker},
    processes::{Background, eventually},
    project::{Project, SIZE, assert_found},
};

fn status(project: &Project, farm: &str) -> Value {
    project.perfsect(&format!("status --json {farm}")).json(0)
}

#[test]
fn an_investigation_carries_on_after_its_coordinator_is_killed() {
    let (project, farm) = (project(), format!("--farm {FARM}"));
    let first = coordinator(&project);
    let _worker = worker(&project, "worker", "");
    let slowly = format!("{farm} --prepare 'sleep 0.2' --reconnect 5m");
    let client = Background::start(&project, "client", &bisect(&slowly));
    let runs = || status(&project, &farm)["investigations"][0]["progress"]["cost"]["runs"].as_u64();
    eventually("some runs", || runs() > Some(8));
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
    let draining = &status(&project, &farm)["workers"][0];
    assert_eq!(draining["busy"], draining["cores"], "a first run has the whole worker");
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
fn a_client_attaches_again_to_an_investigation_that_is_still_running() {
    let (project, farm) = (project(), format!("--farm {FARM}"));
    let _coordinator = coordinator(&project);
    let _worker = worker(&project, "worker", "");
    held_client(&project, &format!("{SIZE} {farm}")).signal("KILL");
    let again = Background::start(&project, "again", &format!("resume 1 --json {farm}"));
    assert_eq!(status(&project, &farm)["investigations"][0]["state"], "running");
    project.shell("rm ../hold");
    let result = again.finish().json(0);
    assert_found(&result, &["hot.c"]);
    assert_eq!(result["cost"]["compiles"], 6);
}

#[test]
fn a_task_that_kills_its_workers_is_set_aside_and_the_pool_goes_on() {
    let (project, farm) = (project(), format!("--farm {FARM}"));
    let _coordinator = coordinator(&project);
    let mut workers = vec![worker(&project, "worker-0", "")];
    let client = held_client(&project, &farm);
    // Whichever worker runs the benchmark dies, as if that had used up its host's memory.
    for next in 1..=3 {
        eventually("the benchmark to begin", || project.beside("begun").exists());
        project.shell("rm ../begun");
        workers[next - 1].signal("KILL");
        workers.push(worker(&project, &format!("worker-{next}"), ""));
    }
    client.finish().fails(1, &["a task was set aside", "alone on worker-2", "memory"]);
    assert!(!project.beside("begun").exists());
    project.shell("rm ../hold");
    assert_found(&project.perfsect(&bisect_size(&farm)).json(0), &["hot.c"]);
}

#[test]
fn a_backup_of_a_running_farm_carries_on_elsewhere_and_a_damaged_one_is_refused() {
    let (project, farm) = (project(), format!("--farm {FARM}"));
    let _coordinator = coordinator(&project);
    let _worker = worker(&project, "worker", "");
    project.write("empty", "");
    let result = project.perfsect(&bisect_size(&farm)).json(0);
    let _client = held_client(&project, &farm);
    assert_eq!(project.perfsect(&format!("export ../backup.tar {farm}")).status, 0);
    project.shell("rm ../hold");

    let import = |file: &str| project.perfsect(&format!("import ../{file} --state ../restored"));
    let whole = std::fs::read(project.beside("backup.tar")).unwrap();
    let changed = |old: &str, new: &str| {
        let (mut bytes, at) =
            (whole.clone(), memchr::memmem::find(&whole, old.as_bytes()).unwrap());
        bytes[at..at + new.len()].copy_from_slice(new.as_bytes());
        bytes
    };
    let journal = memchr::memmem::rfind(&whole, b"journal/").unwrap();
    for (bytes, phrase) in [
        (whole[..journal].to_vec(), "cut short"),
        (whole[..journal + 1000].to_vec(), "cut short"),
        (changed("int hot(void)", "int not"), "damaged"),
        (changed("2\n\0", "9"), "upgrade perfsect"),
        (b"not a backup".to_vec(), "not a backup"),
    ] {
        std::fs::write(project.beside("bad.tar"), bytes).unwrap();
        import("bad.tar").fails(2, &[phrase]);
    }
    assert!(import("backup.tar").stdout.starts_with("Imported 2 investigations"));
    import("backup.tar").fails(2, &["has a journal already"]);

    let restored =
        |command: &str| project.perfsect(&format!("{command} --json --state ../restored"));
    assert_found(&restored("resume 2").json(0), &["hot.c"]);
    assert_eq!(restored("report 1").json(0), result);
}

#[test]
fn more_budget_carries_on_from_where_it_ran_out() {
    let project = project();
    let short = project.perfsect(&bisect("--prepare 'sleep 0.4' --budget 4s")).json(3);
    let resumed = format!("resume {} --json --budget 5m", short["id"].as_str().unwrap());
    let result = project.perfsect(&resumed).json(0);
    assert_found(&result, &["hot.c"]);
    assert!(result["cost"]["runs"].as_u64() > short["cost"]["runs"].as_u64());
    assert!(result["cost"]["compiles"].as_u64().unwrap() <= 6, "{result}");
    assert_eq!(project.perfsect(&resumed).json(0), result);
}

#[test]
fn gc_frees_the_oldest_work_first_and_keeps_every_result() {
    let project = project();
    let compiles =
        |more: &str| project.perfsect(&bisect_size(more)).json(0)["cost"]["compiles"].clone();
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
    let fixed = runs.find(|run| {
        assert!(run.status == 0 || run.stderr.contains("blob"), "{run}");
        run.status == 0
    });
    assert_found(&fixed.expect("it fixes itself").json(0), &["hot.c"]);
}

#[test]
fn a_damaged_record_fails_its_own_requests_and_not_the_farm() {
    let (project, farm) = (project(), format!("--farm {FARM}"));
    let first = coordinator(&project);
    // So long a description is kept as a blob.
    let long = format!("{farm} --env LONG={}", "x".repeat(5000));
    let client = Background::start(&project, "client", &bisect(&long));
    client.wait_to_hear("investigation ");
    drop((client, first));
    project
        .shell("grep -rl LONG ../coordinator/blobs | while read -r blob; do echo >> $blob; done");
    let _second = coordinator(&project);
    project.perfsect(&format!("report 1 {farm}")).fails(1, &["cannot read its records"]);
    assert_eq!(status(&project, &farm)["investigations"][0]["state"], "failed");
}

/// As a cluster does it: a job's processes get the signal one by one, the worker last or never.
#[test]
fn a_task_is_neither_broken_nor_blamed_when_its_workers_are_ended_from_below() {
    let (project, farm) = (project(), format!("--farm {FARM}"));
    let _coordinator = coordinator(&project);
    let mut current = worker(&project, "worker", "");
    let client = held_client(&project, &farm);
    for (signal, status) in [("TERM", 0), ("TERM", 0), ("TERM", 0), ("KILL", 1)] {
        eventually("the benchmark to begin", || project.beside("begun").exists());
        let children =
            |of: &str| project.shell(&format!("pgrep -d ' ' -P {}", of.trim().replace(' ', ",")));
        let launchers = children(&current.id().to_string());
        let commands = children(&launchers);
        project.shell(&format!(
            "rm ../begun; kill -{signal} {} {} || true",
            if signal == "TERM" { commands.trim() } else { "" },
            launchers.trim()
        ));
        assert_eq!(current.finish().status, status);
        current = worker(&project, "worker", "");
    }
    project.shell("rm ../hold");
    assert_found(&client.finish().json(0), &["hot.c"]);
}
