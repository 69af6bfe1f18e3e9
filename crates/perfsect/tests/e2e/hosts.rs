//! Cores, tuning, noise checks and `doctor`. Every `/sys` here is the project's own, of plain files.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use crate::{
    farm::{FARM, bisect, coordinator, project, worker},
    processes::{Background, assert_nothing_left, eventually},
    project::{COST, Project, assert_found, slow},
};

const CPU: &str = "../system/sys/devices/system/cpu";

/// The CPUs that a worker of this test will have.
fn cpus(project: &Project) -> Vec<u32> {
    let list = project.shell(r"grep -oP 'Cpus_allowed_list:\s*\K.*' /proc/self/status");
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        first.parse::<u32>().unwrap()..=last.parse().unwrap()
    };
    list.trim().split(',').flat_map(range).collect()
}

/// A host that saves power and has turbo. Its CPUs make up as many cores as asked, or as there are.
fn describe_host(project: &Project, cores: usize) {
    let cpus = cpus(project);
    for (place, cpu) in cpus.iter().enumerate() {
        let siblings = cpus.iter().skip(place % cores).step_by(cores).map(u32::to_string);
        let siblings = siblings.collect::<Vec<_>>().join(",");
        project.write(&format!("{CPU}/cpu{cpu}/topology/thread_siblings_list"), &siblings);
        project.write(&format!("{CPU}/cpu{cpu}/cpufreq/scaling_governor"), "powersave\n");
    }
    project.write(&format!("{CPU}/cpufreq/boost"), "1\n");
}

fn workers(project: &Project) -> Vec<Value> {
    let status = project.perfsect(&format!("status --json --farm {FARM}")).json(0);
    status["workers"].as_array().unwrap().clone()
}

fn compare_on_the_pool(project: &Project, more: &str) -> Value {
    let arguments =
        format!("compare --json --farm {FARM} {COST} 'echo cost 1' 'echo cost 2' {more}");
    project.perfsect(&arguments).json(0)
}

fn measured_on(result: &Value) -> BTreeSet<&str> {
    result["hosts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|host| host["worker"].as_str().unwrap())
        .collect()
}

#[test]
fn two_local_runs_with_their_own_states_never_share_a_core() {
    // A run fails if another has marked its CPU. One lasts until both investigations have begun.
    // The first runs have no layout and leave no marks, so that the rest do not just take turns.
    let bench = r#"#!/bin/sh -e
test -n "$PERFSECT_PADDING" || exec echo cost $2
cpu=$(grep -oP 'Cpus_allowed_list:\s*\K.*' /proc/self/status)
exec 9> "$MARKS/cpu-$cpu"
flock --nonblock 9
touch "$MARKS/$1"
if mkdir "$MARKS/held" 2> /dev/null; then
  while test -e "$MARKS/hold"; do sleep 0.05; done
fi
sleep 0.02
echo cost $2
"#;
    for cores in [1, 2] {
        let project = Project::new(&[("bench", bench), ("../marks/hold", "")]);
        describe_host(&project, cores);
        let marks = project.beside("marks");
        let start = |name: &str| {
            let arguments = format!(
                "compare --json {COST} --state ../{name} --env MARKS={} --timeout 5m --cores 1 \
                 './bench {name} 1' './bench {name} 2'",
                marks.display()
            );
            Background::start(&project, name, &arguments)
        };
        let first = start("first");
        eventually("the first to run", || marks.join("held").exists());
        let second = start("second");
        match cores.min(cpus(&project).len()) {
            1 => second.wait_to_hear("cores that another perfsect was using"),
            _ => eventually("the second to take the other core", || marks.join("second").exists()),
        }
        fs::remove_file(marks.join("hold")).unwrap();
        for run in [first, second] {
            let result = run.finish().json(0);
            assert_eq!(result["verdict"], "found");
            assert_eq!(result["hosts"][0]["smt"], cpus(&project).len() > cores, "{result:#}");
        }
        assert_nothing_left(&project);
    }
}

#[test]
fn tuning_reaches_the_result_and_is_undone_after_an_exit_or_a_crash() {
    let project = project();
    describe_host(&project, 1);
    let settings = || project.shell(&format!("cat {CPU}/*/boost {CPU}/*/*/*governor | sort -u"));
    let (plain, tuned) = ("1\npowersave\n", "0\nperformance\n");
    let _coordinator = coordinator(&project);

    let first = worker(&project, "worker", "--tune");
    assert_eq!(settings(), tuned);
    let result = compare_on_the_pool(&project, "");
    let host = &result["hosts"][0];
    assert!(host["governor"] == "performance" && host["turbo"] == false && host["tuned"] == true);
    assert_eq!(host["kernel"], project.shell("uname -r").trim());
    first.signal("TERM");
    assert_eq!((first.finish().status, &*settings()), (0, plain));

    let second = worker(&project, "worker", "--tune");
    second.signal("KILL");
    second.finish();
    assert_eq!(settings(), tuned);
    let _third = worker(&project, "worker", "");
    assert_eq!(settings(), plain);
    assert_eq!(compare_on_the_pool(&project, "")["hosts"][0]["turbo"], true);
    assert_eq!(project.perfsect(&format!("report 1 --json --farm {FARM}")).json(0), result);
}

#[test]
fn a_noisy_worker_rests_unless_it_is_the_only_one() {
    let project = project();
    let _coordinator = coordinator(&project);
    let _noisy = worker(&project, "noisy", "--max-noise 0% --label odd");
    let _steady = worker(&project, "steady", "");
    eventually("both noise checks", || {
        workers(&project).iter().filter(|worker| worker["host"]["noise"].is_f64()).count() == 2
    });
    let status = project.perfsect(&format!("status --farm {FARM}")).stdout;
    let quarantined: Vec<&str> =
        status.lines().filter(|line| line.contains("quarantined, because equal")).collect();
    assert!(quarantined.len() == 1 && quarantined[0].starts_with("worker noisy"), "{status}");

    assert_eq!(Vec::from_iter(measured_on(&compare_on_the_pool(&project, ""))), ["steady"]);
    let result = compare_on_the_pool(&project, "--run-on odd");
    assert_eq!(result["verdict"], "found");
    assert!(result["hosts"][0]["unwell"].as_str().unwrap().contains("differ by"), "{result:#}");
}

/// An emulator stands in for the board's processor, and a mount namespace hides its compilers.
#[test]
fn a_cross_compiler_on_one_worker_feeds_another_that_has_none() {
    let project = project();
    project.write("../slow-arm", &slow("aarch64-linux-gnu-gcc"));
    let _coordinator = coordinator(&project);
    let _server = worker(&project, "server", "--label cross");
    let is_root = project.shell("id -u") == "0\n";
    let hide = "for tools in /usr/lib/gcc /usr/lib/gcc-cross /usr/aarch64-linux-gnu; do \
                mount -t tmpfs none $tools; done; exec \"$@\"";
    let mut wrapper = vec!["unshare", "--mount"];
    wrapper.extend((!is_root).then_some("--map-root-user"));
    wrapper.extend(["sh", "-ec", hide, "sh"]);
    let user = if is_root { "" } else { "--task-user root" };
    let arguments = format!(
        "worker --farm {FARM} --state ../board --name board --role measure --label board {user}"
    );
    let _board = Background::spawn(&project, "board", project.command_under(&wrapper, &arguments));

    let options = format!(
        "--farm {FARM} --build-on cross --run-on board --good aarch64-linux-gnu-gcc \
         --bad ../slow-arm --build '$CC -static *.c -o bench' --run ./bench --runner qemu-aarch64 \
         --prepare '! test -e /usr/aarch64-linux-gnu/bin/as' --until function"
    );
    let result = project.perfsect(&bisect(&options)).json(0);
    assert_found(&result, &["hot.c > hot"]);
    assert_eq!(Vec::from_iter(measured_on(&result)), ["board"]);
}

#[test]
fn the_doctor_advises_forecasts_and_tries_compilers() {
    let project = project();
    describe_host(&project, 1);
    let found =
        project.perfsect("doctor --json --budget 0s --cc gcc-12 --cc clang-19 --cc no-cc").json(0);
    let check = |name: &str| {
        found["checks"].as_array().unwrap().iter().find(|c| c["name"] == name).unwrap()
    };
    assert_eq!(check("governor")["finding"], "powersave");
    assert!(check("turbo")["advice"].as_str().unwrap().contains("--tune"));
    assert!(check("quota")["advice"].is_null() && found["host"]["noise"].as_f64().unwrap() > 0.0);
    let seconds = |step: usize| found["resolution"][step]["rule_out"]["seconds"].as_f64().unwrap();
    assert!(0.0 < seconds(0) && seconds(0) <= seconds(4), "{found:#}");
    let [gcc, clang, missing] = &found["compilers"].as_array().unwrap()[..] else { panic!() };
    assert!(gcc["family"] == "gcc" && gcc["counters"] == true, "{gcc:#}");
    assert!(clang["pass_control"] == true && clang["gate"] == true, "{clang:#}");
    assert!(missing["pass_control"] == false && missing["error"].is_string(), "{missing:#}");

    project.shell("mkdir ../bin; ln -s /usr/bin/gcc-12 ../bin/cc; ln -s cc ../bin/gcc; ln -s /usr/bin/as ../bin");
    let text = project.command("doctor --budget 0s").env("PATH", project.beside("bin")).output();
    let text = String::from_utf8(text.unwrap().stdout).unwrap();
    assert!(text.contains("!   turbo") && text.contains("to rule it out"), "{text}");
    assert_eq!(text.matches("passes by -fdisable").count(), 1, "{text}");
    project.perfsect("doctor --cpus 60000").fails(2, &["CPU 60000", "choose from"]);
    assert_nothing_left(&project);
}
