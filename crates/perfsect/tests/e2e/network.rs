//! A pool of hosts that share no directory, over TLS, and what happens when things go wrong there.

use std::fs;

use crate::{
    farm::{self, bisect},
    namespaces::{ADDRESS, Host, own_user},
    processes::{Background, eventually},
    project::{Project, assert_found, chains},
};

const PLENTY: usize = 1_000_000;

/// Its `gate` counts its calls on each host, and holds those past that host's `allowed`.
fn project() -> Project {
    let project = farm::project();
    let [calls, allowed] =
        ["calls", "allowed"].map(|name| project.beside(name).display().to_string());
    project.write(
        "gate",
        &format!(
            "#!/bin/sh\necho >> {calls}\n\
             until test $(wc -l < {calls}) -le $(cat {allowed}); do sleep 0.1; done\n"
        ),
    );
    project.write("../allowed", &PLENTY.to_string());
    assert_eq!(
        project.perfsect(&format!("setup --credentials ../keys --host {ADDRESS}")).status,
        0
    );
    project.shell("cp ../keys/ca.pem ../keys/*.token ..");
    project
}

fn reach(role: &str) -> String {
    format!("--farm https://{ADDRESS}:7443 --ca ../ca.pem --token-file ../{role}.token")
}

fn coordinator(host: &Host) -> Background {
    let coordinator = host.start(
        "coordinator --listen https://0.0.0.0:7443 --state ../state --credentials ../keys \
         --silence 8s",
    );
    coordinator.wait_to_hear("listening");
    coordinator
}

fn worker_host<'a>(hub: &Host<'a>, name: &str, disk: &str) -> Host<'a> {
    hub.join(name).with_disk(disk, &["ca.pem", "work.token", "slow-gcc", "allowed"])
}

fn worker(host: &Host, options: &str) -> Background {
    let worker = host.start(&format!("worker --state ../cache {} {options}", reach("work")));
    worker.wait_to_hear("working for");
    worker
}

fn allow(host: &Host, calls: usize) {
    fs::write(host.file("allowed"), calls.to_string()).unwrap();
}

/// Lets a host get so far, and returns once it is held there.
fn advance(host: &Host, calls: usize) {
    allow(host, calls);
    eventually("a task to be held", || host.lines("calls") > calls);
}

#[test]
fn the_culprit_is_the_same_though_workers_the_coordinator_and_the_network_fail() {
    let project = project();
    let investigation = bisect(
        "--build './gate; $CC *.c -o bench' --prepare ./gate --run ./bench --until function \
         --reconnect 5m",
    );
    let undisturbed = project.perfsect(&investigation).json(0);
    assert_found(&undisturbed, &["hot.c > hot"]);
    let runs = project.shell("wc -l < ../calls").trim().parse::<usize>().unwrap();

    let hub = Host::first(&project, "hub").with_disk("1g", &["keys"]);
    let laptop = hub.join("laptop");
    let [first, second, board] = ["first", "second", "board"].map(|n| worker_host(&hub, n, "1g"));
    board.shell("mount -t tmpfs none /usr/lib/gcc; ! gcc -c -xc /dev/null -o /dev/null");
    allow(&first, 0);
    allow(&board, 0);
    let doomed_coordinator = coordinator(&hub);
    let doomed_builder = worker(&first, "--role build");
    let doomed_measurer = worker(&board, "--role measure --name board");
    let client = laptop.start(&format!("{investigation} {}", reach("submit")));

    advance(&first, 0);
    doomed_builder.signal("KILL");
    let _builder = worker(&second, "--role build");

    advance(&board, runs / 5);
    doomed_measurer.signal("KILL");
    doomed_measurer.finish();
    let measurer = worker(&board, "--role measure --name board");

    advance(&board, runs * 2 / 5);
    doomed_coordinator.signal("KILL");
    doomed_coordinator.finish();
    let coordinator = coordinator(&hub);

    advance(&board, runs * 3 / 5);
    [&board, &laptop].iter().for_each(|host| hub.set_link(host, "down"));
    // It finishes its tasks meanwhile, and cannot say so.
    allow(&board, PLENTY);
    coordinator.wait_to_hear(r#"a worker left name="board""#);
    [&board, &laptop].iter().for_each(|host| hub.set_link(host, "up"));

    let result = client.finish().json(0);
    assert_eq!(
        (chains(&result), &result["verdict"]),
        (chains(&undisturbed), &undisturbed["verdict"])
    );
    assert_eq!(result["culprits"][0]["effect"], undisturbed["culprits"][0]["effect"]);
    assert_eq!(measurer.log().matches("working for").count(), 3, "{}", measurer.log());
}

#[test]
fn a_full_disk_is_an_error_that_says_so_and_never_a_verdict() {
    let project = project();
    let hub = Host::first(&project, "hub").with_disk("80m", &["keys"]);
    let _coordinator = coordinator(&hub);
    let laptop = hub.join("laptop");
    let ask =
        |options: &str| laptop.start(&bisect(&format!("{} {options}", reach("submit")))).finish();
    let [small, large] =
        [("small", "50m"), ("large", "1g")].map(|(n, size)| worker_host(&hub, n, size));

    // For any other user it would need a copy of itself, and that alone would fill its disk.
    let _small = worker(&small, &format!("--task-user {}", own_user()));
    let fill = "head -c 60M /dev/zero > big";
    // The first cleans up after itself, as compilers do, and the second takes no notice.
    let tidy = format!("--build '{fill}; s=$?; rm big; test $s = 0 && $CC *.c -o bench'");
    ask(&tidy).fails(1, &["disk", "full", "free space"]);
    ask(&format!("--run '{fill} 2> /dev/null; ./bench'")).fails(1, &["disk", "full", "free space"]);
    let _large = worker(&large, "");
    assert_found(&ask(&tidy).json(0), &["hot.c"]);

    project.shell("head -c 60M /dev/zero > data");
    ask("").fails(1, &["disk", "full", "perfsect gc"]);
    project.shell("rm data");
    fs::write(hub.file("filler"), vec![0; 60 << 20]).unwrap();
    ask("").fails(1, &["disk", "full"]);
    fs::remove_file(hub.file("filler")).unwrap();
    assert_found(&ask("").json(0), &["hot.c"]);
}

#[test]
fn a_certificate_for_other_names_says_how_to_add_one() {
    let project = project();
    let hub = Host::first(&project, "hub");
    let laptop = hub.join("laptop");
    let status =
        || laptop.start(&format!("status {} --farm https://10.77.1.1:7443", reach("read")));
    let first = coordinator(&hub);
    status().finish().fails(1, &["--host 10.77.1.1"]);
    drop(first);
    assert_eq!(project.perfsect("setup --credentials ../keys --host 10.77.1.1").status, 0);
    let _second = coordinator(&hub);
    assert_eq!(status().finish().status, 0, "the old ca.pem and token still serve");
}
