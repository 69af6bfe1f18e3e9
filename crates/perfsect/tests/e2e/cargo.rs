//! The history of a Rust program.

use crate::{
    history::save,
    project::{COST, Project, assert_found},
};

fn manifest(name: &str, version: &str, more: &str) -> String {
    format!("[package]\nname = \"{name}\"\nversion = \"{version}\"\nedition = \"2021\"\n{more}")
}

/// Its first commit is tagged `start`.
fn repository(files: &[(&str, &str)]) -> Project {
    let project = Project::new(files);
    project.write(".gitignore", "target\nCargo.lock\n");
    project.shell("git init -q -b main");
    save(&project, "Start");
    project.shell("git tag start");
    project
}

#[test]
fn a_build_that_calls_cargo_needs_no_cc() {
    let main = "#[inline(never)] fn cost(n: usize) -> usize { n + 1000 }
        fn main() { println!(\"cost {}\", cost(std::env::args().count())); }";
    // Its C files make cc the first guess.
    let project = repository(&[
        ("Cargo.toml", &manifest("app", "0.1.0", "")),
        ("src/main.rs", main),
        ("Makefile", "all:\n\tcargo build --offline\n"),
        ("examples/a.c", ""),
        ("examples/b.c", ""),
    ]);
    project.write("src/main.rs", &main.replace("1000", "1300"));
    let slow = save(&project, "Slow");
    let options = format!("--repo . {COST} --run target/debug/app");
    for build in ["'cargo build --offline'", "make"] {
        let result = project.bisect(&format!("{options} --good start --bad HEAD --build {build}"));
        assert_found(&result, &[&format!("{slow} > app > app::cost")]);
    }
    let watch = format!("watch --once --json --gate {options} --build make --until commit");
    let shift = &project.perfsect(&watch).json(1)["tracks"][0]["shifts"][0];
    assert_eq!(shift["investigation"]["culprits"][0], slow);
}
