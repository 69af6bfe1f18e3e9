//! Coordinators, workers and clients as separate processes, and what happens when one goes.

use crate::{
    processes::{Background, assert_nothing_left, eventually, leftovers},
    project::{COST, Project, Run, SIZE, assert_found},
};

pub const FARM: &str = "unix:../socket/farm";

/// Its `gated` runs the benchmark, but first says that it has begun and waits while `hold` exists.
pub fn project() -> Project {
    let source = |name: &str, extra: u32| {
        format!(
            "int {name}(void) {{\n#ifdef SLOW\n__asm__(\".skip {extra}, 0x90\");\n\
             volatile int x = {extra}; return x;\n#endif\nreturn 0; }}"
        )
    };
    let main = r#"#include <stdio.h>
int hot(void), cold(void);
int main(void) { printf("cost %d\n", 1000 + hot() + cold()); }"#;
    let project = Project::new(&[
        ("hot.c", &source("hot", 500)),
        ("cold.c", &source("cold", 0)),
        ("main.c", main),
    ]);
    let [begun, hold] = ["begun", "hold"].map(|name| project.beside(name).display().to_string());
    let gated = format!(
        "#!/bin/sh\ntrue > {begun}\nwhile test -e {hold}; do sleep 0.1; done\nexec ./bench\n"
    );
    project.write("gated", &gated);
    project
}

pub fn bisect(more: &str) -> String {
    format!(
        "bisect --json --seed 1 {COST} --good gcc --bad ../slow-gcc --build '$CC *.c -o bench' \
         --run ./gated --timeout 5m --until object {more}"
    )
}

/// The same at half the cost, for a test that needs no more than the first runs of each end.
pub fn bisect_size(more: &str) -> String {
    bisect(&format!("{SIZE} {more}"))
}

/// Starts a client, and returns once its benchmark is running and held.
pub fn held_client(project: &Project, more: &str) -> Background {
    project.shell("rm -f ../begun; touch ../hold");
    let client = Background::start(project, "client", &bisect(more));
    eventually("the benchmark to begin", || project.beside("begun").exists());
    client
}

pub fn coordinator(project: &Project) -> Background {
    let arguments = format!("coordinator --listen {FARM} --state ../coordinator");
    let coordinator = Background::start(project, "coordinator", &arguments);
    coordinator.wait_to_hear("listening");
    coordinator
}

pub fn worker(project: &Project, name: &str, more: &str) -> Background {
    let arguments = format!("worker --farm {FARM} --state ../{name} --name {name} {more}");
    let worker = Background::start(project, name, &arguments);
    worker.wait_to_hear("working for");
    worker
}

#[test]
fn one_worker_builds_and_another_measures_with_no_directory_in_common() {
    let project = project();
    let coordinator = coordinator(&project);
    let builder = worker(&project, "builder", "--role build --label big");
    let bystander = worker(&project, "bystander", "");
    let options = format!("--farm {FARM} --build-on big --run-on board");
    let client = Background::start(&project, "client", &bisect(&options));
    client.wait_to_hear("a worker that measures and has the label `board`");
    let board = worker(&project, "board", "--role measure --label board");
    assert_found(&client.finish().json(0), &["hot.c"]);
    assert_eq!(project.shell("find ../bystander/blobs -type f"), "");

    for daemon in [builder, bystander, board, coordinator] {
        daemon.signal("TERM");
        assert_eq!(daemon.finish().status, 0);
    }
    assert_nothing_left(&project);
}

#[test]
fn another_worker_takes_over_from_one_that_is_killed() {
    let project = project();
    let _coordinator = coordinator(&project);
    let first = worker(&project, "first", "");
    let client = held_client(&project, &format!("--farm {FARM}"));
    first.signal("KILL");
    eventually("the worker's benchmark and sandboxes to go", || {
        leftovers(&project)
            .iter()
            .all(|left| !left.starts_with("/bin/sh") && !left.contains("/tmp/perfsect-"))
    });
    project.shell("rm ../hold");
    let _second = worker(&project, "second", "");
    assert_found(&client.finish().json(0), &["hot.c"]);
}

#[test]
fn a_farm_that_is_not_there_or_goes_away_is_unreachable() {
    let project = project();
    let absent = ["cannot reach the farm", "coordinator running"];
    project.perfsect(&bisect(&format!("--farm {FARM}"))).fails(1, &absent);
    project.perfsect(&bisect(&format!("--farm {FARM} --gate"))).fails(128, &absent);
    project.perfsect(&format!("worker --farm {FARM} --state ../worker")).fails(1, &absent);
    assert_nothing_left(&project);

    let coordinator = coordinator(&project);
    let _worker = worker(&project, "worker", "");
    let client = held_client(&project, &format!("--farm {FARM} --gate --reconnect 1s"));
    coordinator.signal("KILL");
    client.finish().fails(128, &["lost the farm", "perfsect resume"]);
}

#[test]
fn a_socket_that_others_could_reach_is_refused() {
    let project = project();
    for mode in ["755", "701"] {
        project.shell(&format!("mkdir -p ../socket && chmod {mode} ../socket"));
        let run = project.perfsect(&format!("coordinator --listen {FARM}"));
        run.fails(1, &["other users can enter", "mode 700"]);
    }
    project.shell("chmod 1777 ../socket");
    project.perfsect(&format!("worker --farm {FARM} --state ../w")).fails(1, &["any user could"]);
}

#[test]
fn two_clients_share_an_embedded_farm_that_outlives_the_one_that_started_it() {
    let project = project();
    let first = held_client(&project, SIZE);
    let second = Background::start(&project, "second", &bisect_size("--seed 2"));
    second.wait_to_hear("ends:");
    let farms = leftovers(&project).into_iter().filter(|left| left.contains("\0embedded\0"));
    assert_eq!(farms.count(), 1);
    first.signal("INT");
    assert_eq!(first.finish().status, 130);
    project.shell("rm ../hold");
    assert_found(&second.finish().json(0), &["hot.c"]);
    assert_nothing_left(&project);
}

#[test]
fn ctrl_c_prints_what_is_known_and_leaves_nothing() {
    let project = project();
    // The ends are compared by the time that a variant with a slow and a quick source runs.
    let gate = "./bench | grep -q 1500 && ! objdump -d bench | grep -A5 '<cold>:' | grep -q movl";
    project.write("mixed", &format!("#!/bin/sh\nif {gate}; then exec ./gated; fi\nexec ./bench\n"));
    let client = held_client(&project, "--run ./mixed");
    client.signal("INT");
    let result = client.finish().json(130);
    assert_eq!(result["verdict"], "inconclusive");
    assert!(result["effect"]["ratio"].as_f64().unwrap() > 1.4, "{result:#}");
    assert!(result["stopped"].as_str().unwrap().contains("interrupted"), "{result:#}");
    assert_nothing_left(&project);
}

#[test]
fn a_client_that_is_killed_leaves_nothing() {
    let project = project();
    for more in ["", "--build './gated; $CC *.c -o bench'"] {
        held_client(&project, more).signal("KILL");
        eventually("the farm to go", || leftovers(&project).is_empty());
    }
}

#[test]
fn an_ordinary_user_needs_no_rights_and_is_left_no_read_only_files() {
    let project = project();
    project.shell(&format!(
        "cp {} ../perfsect; mkdir ../tmp; chmod -R a+rwX ..",
        env!("CARGO_BIN_EXE_perfsect")
    ));
    let is_root = project.shell("id -u") == "0\n";
    let mut command = std::process::Command::new("setpriv");
    command.args(["--reuid=65534", "--regid=65534", "--clear-groups"].iter().filter(|_| is_root));
    let build = "--build '$CC *.c -o bench && mkdir -p cache/a && chmod -R a-w cache'";
    let arguments =
        bisect(&format!("{build} --state ../state --run './bench && chmod a-w . cache'"));
    command.arg("../perfsect").args(shlex::split(&arguments).unwrap());
    let output = command.current_dir(&project.tree).env("TMPDIR", project.beside("tmp")).output();
    assert_found(&Run::from(output.unwrap()).json(0), &["hot.c"]);
    assert_nothing_left(&project);
}

#[test]
fn a_printed_number_that_never_varies_needs_one_pair_for_each_variant() {
    let result = project().perfsect(&bisect("")).json(0);
    assert_found(&result, &["hot.c"]);
    assert!(result["culprits"][0]["layout_range"].is_null(), "{result:#}");
}
