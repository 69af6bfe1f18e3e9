//! A past investigation's confirming measurements, made again.

use crate::{
    farm::{FARM, coordinator, worker},
    project::{COST, Project, assert_found},
};

/// Two functions are slow with SLOW, but `second` only for as long as `../both` exists.
fn project() -> Project {
    let function = |name: &str, cost: u32| {
        format!("int {name}(void) {{\n#ifdef SLOW\nreturn {cost};\n#else\nreturn 0;\n#endif\n}}\n")
    };
    let main = "#include <stdio.h>\n#include <unistd.h>\nint first(void), second(void);\n\
        int main(int count, char **words) {\n\
        printf(\"cost %d\\n\", 100 + first() + (access(words[1], F_OK) ? 0 : second()));\n}\n";
    Project::new(&[
        ("first.c", &function("first", 50)),
        ("second.c", &function("second", 30)),
        ("main.c", main),
        ("../both", ""),
    ])
}

#[test]
fn a_replay_keeps_only_what_holds_again_here_or_on_another_pool() {
    let project = project();
    let past = project.bisect(&format!(
        "--good gcc --bad ../slow-gcc --build '$CC -O1 -c first.c second.c main.c && $CC -o bench \
         first.o second.o main.o' --run './bench {}' {COST}",
        project.beside("both").display()
    ));
    let both = ["first.c > first", "second.c > second"];
    assert_found(&past, &both);
    assert!(!past.to_string().contains("experiment"), "{past:#}");
    project.shell("rm *.c");

    let again = project.perfsect("replay 1 --json").json(0);
    assert_found(&again, &both);
    assert!(again["replays"] == past["id"] && again["cost"]["compiles"] == 0, "{again:#}");
    assert!(again["cost"]["runs"].as_u64() > Some(0));

    project.shell("rm ../both");
    let (_coordinator, _worker) = (coordinator(&project), worker(&project, "worker", ""));
    let elsewhere =
        format!("replay 1 --json --origin ../state/perfsect --state ../other --farm {FARM}");
    let elsewhere = project.perfsect(&elsewhere).json(0);
    assert_found(&elsewhere, &["first.c > first"]);
    assert_eq!(elsewhere["effect"]["ratio"].as_f64().map(|r| (r * 100.0).round()), Some(150.0));
    let stopped = elsewhere["stopped"].as_str().unwrap();
    assert!(stopped.contains("object second.c (1.00×, where it was 1.30×)"), "{stopped}");

    assert_eq!(project.perfsect("gc --max-size 0").status, 0);
    project.perfsect("replay 1").fails(2, &["gc"]);
}

#[test]
fn a_comparison_is_replayed_whole() {
    let project = Project::new(&[]);
    project.perfsect(&format!("compare 'echo cost 100' 'echo cost 120' --json {COST}")).json(0);
    let again = project.perfsect("replay 1 --json --gate").json(1);
    assert!(again["typical"]["bad"] == 120.0 && again["id"].as_str().unwrap() > "00000002");
}
