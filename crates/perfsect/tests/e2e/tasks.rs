//! Who a worker's tasks run as, and their limits.

use std::fs;

use crate::{
    farm::{FARM, bisect, bisect_size, coordinator, project, worker},
    processes::{assert_nothing_left, leftovers},
    project::{COST, Project, Run, assert_found},
};

fn is_root(project: &Project) -> bool {
    project.shell("id -u") == "0\n"
}

/// Anyone but root must be told that they cannot have a task user, which is then all there is to test.
fn can_have_a_task_user(project: &Project) -> bool {
    if !is_root(project) {
        let run = project.perfsect(&format!("worker --farm {FARM} --task-user nobody"));
        run.fails(2, &["only root can run tasks as nobody"]);
    }
    is_root(project)
}

#[test]
fn a_worker_that_is_root_goes_down_to_the_pass_as_nobody() {
    let source = "#include <stdio.h>\n#include <sys/stat.h>\n\
        static inline int five(void) { return 5; }\n\
        int hot(void) { int n = five(); return __builtin_constant_p(n) ? 1000 : 1500; }\n\
        int main(void) { int (*volatile f)(void) = hot; for (volatile int i = 0; i < 2000000; i++); \
        printf(\"cost %d\\n\", f()); }";
    let project = Project::new(&[("main.c", source)]);
    if !can_have_a_task_user(&project) {
        return;
    }
    let (coordinator, worker) = (coordinator(&project), worker(&project, "worker", ""));
    let is_confined = format!(
        "test $(id -un) = nobody && test $(id -G) = $(id -G nobody) && test -w . -a -w $HOME && \
         grep -q NoNewPrivs:.1 /proc/self/status && ! test -r {}",
        project.beside("worker").display()
    );
    let arguments = format!(
        "bisect --json --farm {FARM} {COST} --good 'gcc -O2' --bad '../gcc-no-inline -O2' --run ./bench \
         --build '{is_confined} && $CC -g main.c -o bench' --prepare '{is_confined}' --until pass \
         --out ../out"
    );
    project.write("../gcc-no-inline", "#!/bin/sh\nexec gcc \"$@\" -fno-inline\n");
    project.shell("mkdir -m 700 ../home");
    let run = project.command(&arguments).env("HOME", project.beside("home")).output().unwrap();
    let result = Run::from(run).json(0);
    let function = &result["culprits"][0]["culprits"][0];
    assert!(function["name"] == "hot" && function["evidence"].is_object(), "{result:#}");
    for daemon in [worker, coordinator] {
        daemon.signal("TERM");
        daemon.finish();
    }
    assert_nothing_left(&project);
}

#[test]
fn what_is_closed_to_the_task_user_stays_closed_and_is_named() {
    let project = project();
    if !can_have_a_task_user(&project) {
        return;
    }
    project
        .shell("mkdir -m 700 ../private; echo hush > ../private/file; cp ../slow-gcc ../private");
    let private = project.beside("private").display().to_string();
    let on_pool = |more: &str| project.perfsect(&bisect(&format!("--farm {FARM} {more}")));
    let _coordinator = coordinator(&project);
    let _worker = worker(&project, "worker", "--task-user 4321:4321");
    on_pool("--bad ../private/slow-gcc").fails(1, &["Permission denied", "4321", "--task-user"]);
    on_pool("--data ../private/file").fails(1, &["closed to the user"]);
    // The worker itself quotes this file when a check fails.
    let linked =
        on_pool(&format!("--check 'ln -sf {private}/file $(readlink /proc/$$/fd/2); false'"));
    linked.fails(1, &["Permission denied"]);
    assert!(!linked.stderr.contains("hush"), "{linked}");
    assert_found(&on_pool("").json(0), &["hot.c"]);
    // Root's own farm is root's.
    assert_found(&project.perfsect(&bisect_size("--bad ../private/slow-gcc")).json(0), &["hot.c"]);

    let refused = |more: &str| project.perfsect(&format!("worker --farm {FARM} {more}"));
    refused("--state ../w --task-user nemo").fails(2, &["no user nemo"]);
    project.shell("mkdir -m 777 ../open");
    refused("--state ../open").fails(1, &["nobody, who can write to", "--state"]);
}

#[test]
fn a_command_that_passes_a_limit_is_killed_and_told_which() {
    // It takes that many MiB, and then forks that many children, which share them.
    let hog = "#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n\
        int main(int n, char **w) { size_t size = (size_t)atoi(w[1]) << 20; memset(malloc(size), 1, size); \
        for (n = atoi(w[2]); n && fork(); n--); usleep(atoi(w[3]) * 1000); }";
    let project = Project::new(&[("hog.c", hog)]);
    project.shell("gcc hog.c -o hog");
    let _coordinator = coordinator(&project);
    let limits = "--task-memory 64MiB --task-processes 20 --task-output 1MiB --task-time 4s";
    let _worker = worker(&project, "worker", limits);
    let compare = |second: &str| {
        project.perfsect(&format!("compare --farm {FARM} --timeout 1m true '{second}'"))
    };
    for (command, what, option) in [
        ("./hog 100 0 60000", "used more than 64.0 MiB of memory", "--task-memory"),
        ("setsid ./hog 40 0 60000 & ./hog 40 0 60000", "64.0 MiB of memory", "--task-memory"),
        ("./hog 0 30 60000", "more than 20 processes", "--task-processes"),
        ("yes", "printed more than 1.0 MiB", "--task-output"),
        ("sleep 60", "ran for more than 4s", "--task-time"),
        // Shared pages count once, so it gets as far as this status.
        ("./hog 40 5 500; exit 7", "status 7", ""),
    ] {
        compare(command).fails(1, &[what, option]);
        assert!(!leftovers(&project).iter().any(|left| left.contains("hog")));
    }
    let build = bisect("--build './hog 100 0 60000'");
    let embedded = project.command(&build).env("PERFSECT_TASK_MEMORY", "64MiB").output().unwrap();
    Run::from(embedded).fails(1, &["the build used more than", "PERFSECT_TASK_MEMORY", "raise"]);
    let unclear = project.command(&build).env("PERFSECT_TASK_MEMORY", "64").output().unwrap();
    Run::from(unclear).fails(1, &["task-memory", "with its unit"]);
}

/// Only what a run has changed is put back, so each way to change something must be noticed.
#[test]
fn a_change_that_comes_late_or_hides_its_date_is_still_undone() {
    let bench = r#"#!/bin/sh -e
test "$(cat deep/input)" = fresh
echo >> "$LOG"
if test "$(wc -l < "$LOG")" -gt 40; then
  date=$(stat -c %y deep/input); printf stale 1<> deep/input; touch -d "$date" deep/input
fi
echo cost 1
"#;
    let project = Project::new(&[("bench", bench), ("deep/input", "fresh")]);
    let log = project.beside("log");
    let arguments =
        format!("compare --json {COST} --warmup 10 --env LOG={} ./bench ./bench", log.display());
    assert_eq!(project.perfsect(&arguments).json(0)["verdict"], "no-change");
    assert!(fs::read_to_string(log).unwrap().len() > 60);
}
