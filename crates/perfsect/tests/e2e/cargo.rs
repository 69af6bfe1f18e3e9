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
    let bisect = format!("{options} --good start --bad HEAD --build 'cargo build --offline'");
    assert_found(&project.bisect(&bisect), &[&format!("{slow} > app > app::cost")]);
    let watch = format!("watch --once --json --gate {options} --build make --until commit");
    let shift = &project.perfsect(&watch).json(1)["tracks"][0]["shifts"][0];
    assert_eq!(shift["investigation"]["culprits"][0], slow);
}

/// Several of its functions share a name once their hashes are gone.
const KERNEL: &str = "use std::hint::black_box;
#[inline(never)] pub fn widen<T: Into<u64>>(x: T) -> u64 { black_box(x).into() }
#[inline(never)] fn spin(n: u64) -> u64 { (0..n).fold(0, |sum, i| black_box(sum ^ i)) }
#[inline(never)] fn helper(n: u64) -> u64 { black_box(n) + 1000 }
#[inline(never)] pub fn calm(n: u8) -> u64 { widen(n) + widen(u32::from(n)) + spin(9) }
#[inline(never)] pub fn costly(n: u64) -> u64 { helper(n) + widen(n as u16) }
";

const APP: &str = "fn main() {
    let n = std::env::args().count();
    let rest = kernel::calm(n as u8) + kernel::widen(n as u8) + kernel::widen(n as u32);
    println!(\"cost {}\", kernel::costly(n as u64) + rest);
}";

#[test]
fn a_new_version_of_a_crate_leaves_its_functions_apart() {
    let dependency = "[dependencies]\nkernel = { path = \"kernel\" }\n[workspace]\n";
    let project = repository(&[
        ("Cargo.toml", &manifest("app", "0.1.0", dependency)),
        ("src/main.rs", APP),
        ("kernel/Cargo.toml", &manifest("kernel", "0.1.0", "")),
        ("kernel/src/lib.rs", KERNEL),
    ]);
    project.write("kernel/Cargo.toml", &manifest("kernel", "0.2.0", ""));
    project.write("kernel/src/lib.rs", &KERNEL.replace("1000", "1300"));
    let slow = save(&project, "Release 0.2");
    for (option, profile) in [("--release", "release"), ("", "debug")] {
        let build = format!("--build 'cargo build --offline {option}' --run target/{profile}/app");
        let result = project.bisect(&format!("--repo . --good start --bad HEAD {COST} {build}"));
        assert_found(&result, &[&format!("{slow} > kernel > kernel::helper")]);
        let function = &result["culprits"][0]["culprits"][0]["culprits"][0];
        assert!(function["named_by"].is_null(), "{function:#}");
        assert!(!function["group"].to_string().contains("calm"), "{function:#}");
    }
}
