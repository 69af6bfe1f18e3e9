//! A side's flags win over the build's, and a compile that is run again gives the build's code.

use crate::project::{COST, Project, SIZE, assert_found, chains};

const MAIN: &str = r#"#include <stdio.h>
int cost(void);
int main(void) { printf("cost %d\n", cost()); }
"#;

fn project(makefile: &str, files: &[(&str, &str)]) -> Project {
    Project::new(&[&[("Makefile", makefile), ("main.c", MAIN)], files].concat())
}

fn bisect(project: &Project, sides: &str) -> serde_json::Value {
    project.bisect(&format!("{sides} --build make --run ./bench {COST}"))
}

#[test]
fn a_build_that_chooses_its_options_by_the_name_of_its_compiler_sees_the_familys() {
    let project = project(
        "bench: ; $(CC) -DCOST=$$(case $(CC),$(CXX) in */gcc,*/g++) echo 100;; */clang,*/clang++) echo 200;; \
         esac) main.c cost.c -o bench",
        &[("cost.c", "int cost(void) { return COST; }")],
    );
    let result = bisect(&project, "--good ../slow-gcc --bad clang-19 --until object");
    assert_eq!([&result["typical"]["good"], &result["typical"]["bad"]], [100.0, 200.0]);
}

#[test]
fn a_sides_headers_come_before_the_builds() {
    let project = project(
        "bench: ; $(CC) -Iown -c main.c cost.c && $(CC) main.o cost.o -o bench",
        &[
            ("cost.c", "#include <cost.h>\nint cost(void) { return COST; }"),
            ("own/cost.h", "#define COST 100"),
            ("a/cost.h", "#define COST 100"),
            ("b/cost.h", "#define COST 200"),
        ],
    );
    assert_found(&bisect(&project, "--good 'gcc -Ia' --bad 'gcc -Ib'"), &["-I./b > cost.c > cost"]);
}

#[test]
fn a_sides_libraries_come_before_the_builds() {
    let project = project(
        "bench: ; $(CC) main.c -Lown -lcost -o bench",
        &[("cost.c", "int cost(void) { return COST; }")],
    );
    project.shell(
        "for pair in own/libcost.a:100 b/libcost.a:200 b/libother.a:300; do \
         mkdir -p ${pair%/*} && gcc -DCOST=${pair#*:} -c cost.c && ar rc ${pair%:*} cost.o; done",
    );
    for (sides, ratio) in
        [("--good gcc --bad 'gcc -Lb'", 2.0), ("--good 'gcc -Lb' --bad 'gcc -Lb -lother'", 1.5)]
    {
        let result = bisect(&project, sides);
        assert!((result["effect"]["ratio"].as_f64().unwrap() - ratio).abs() < 0.01, "{result:#}");
    }
}

#[test]
fn a_strict_build_takes_flags_that_some_of_its_steps_do_not_need() {
    let cost = ("cost.cc", "extern \"C\" int cost() { return COST; }");
    for (compiler, end, flags) in [("clang-19", "--", "-rtlib=libgcc"), ("gcc-12", "", "-fno-rtti")]
    {
        let makefile = format!(
            "F = -Werror -DCOST=100 -c\nbench: ; $(CC) $F {end} main.c && $(CXX) $F {end} cost.cc \
             && $(CXX) -Werror -o bench {end} main.o cost.o"
        );
        let side = format!("{compiler} {flags} -std=c++17 -nostdinc++");
        let sides = format!("--good '{side}' --bad '{side} -DCOST=200'");
        assert_found(
            &bisect(&project(&makefile, &[cost]), &sides),
            &["-DCOST=200 > cost.cc > cost"],
        );
    }
}

#[test]
fn gcc_finds_its_profile_at_every_level() {
    let project = Project::fixture("profile-use");
    let result = project.bisect(
        "--good gcc-12 --bad 'gcc-12 -fno-unswitch-loops' --build make --run ./bench \
         --metric instructions --until pass --out ../out",
    );
    let [chain] = &chains(&result)[..] else { panic!("{result:#}") };
    assert!(chain.starts_with("-fno-unswitch-loops > kernel.c > blend > "), "{result:#}");
    assert!(!result["warnings"].to_string().contains("Compiled again"), "{result:#}");
    assert!(chain.rsplit(" > ").next().unwrap().contains("unswitch"), "{result:#}");

    // Without the profile, the two sides' code is the same.
    let counts = project.shell("sh $(find ../out -name reproduce.sh | head -1)");
    let count = |side: &str| -> f64 {
        let line = counts.lines().find_map(|line| line.strip_prefix(side));
        line.unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    assert!(count("bad:") > 1.1 * count("good:"), "{counts}");
}

/// `step` is inlined into the loop only if both are in one codegen unit.
const MODULES: &str = r#"mod a {
    pub fn step(x: u32) -> u32 { assert!(x != u32::MAX); (x ^ (x >> 3)).wrapping_mul(3) }
}
mod b {
    #[inline(never)]
    pub fn sum(n: u32) -> u32 { let mut sum = 0; for x in 0..n { sum ^= crate::a::step(x) } sum }
}
fn main() { println!("{}", b::sum(std::env::args().count() as u32 * 300_000)); }
"#;

#[test]
fn the_number_of_codegen_units_is_the_sides_own() {
    let project = Project::new(&[("m.rs", MODULES), ("arguments", "-O\n-Clto=off\nm.rs\n")]);
    let result = project.bisect(
        "--good 'rustc -Ccodegen-units=1' --bad 'rustc -Ccodegen-units=16' --metric instructions \
         --build 'rustc @arguments -o bench' --run ./bench",
    );
    let chains = chains(&result);
    assert!(chains.len() == 1 && chains[0].starts_with("-Ccodegen-units=16 > m > "), "{result:#}");
    assert!(!result["warnings"].to_string().contains("whole build"), "{result:#}");
}

#[test]
fn a_commit_that_changes_only_the_cargo_profile_is_found() {
    let manifest = |setting: &str| {
        format!(
            "[package]\nname = 'm'\nversion = '0.1.0'\n[workspace]\n\
             [profile.release]\nlto = 'off'\n{setting}\n"
        )
    };
    let project = Project::new(&[("src/main.rs", MODULES)]);
    project.shell("git init -q");
    for (setting, subject) in [("codegen-units = 1", "One"), ("incremental = true", "Many")] {
        project.write("Cargo.toml", &manifest(setting));
        project.shell(&format!(
            "git add . && git -c user.name=t -c user.email=t@t commit -qm {subject}"
        ));
    }
    let result = project.bisect(
        "--repo . --cc rustc --good HEAD~ --bad HEAD --metric instructions --until object \
         --build 'cargo build --release --offline' --run target/release/m",
    );
    let chains = chains(&result);
    assert!(result["verdict"] == "found" && chains[0].ends_with(" > m"), "{result:#}");
}

#[test]
fn flags_that_choose_other_headers_are_told_apart() {
    let project = project(
        "bench: ; mkdir o && cd o && $(CC) -I../own ../main.c ../cost.c -o ../bench",
        &[
            (
                "cost.c",
                "#include <cost.h>\n#include <more.h>\nint cost(void) { return COST + MORE; }",
            ),
            ("own/cost.h", "#define COST 100"),
            ("own/more.h", "#define MORE 0"),
            ("calm/more.h", "#define MORE (0)"),
            ("slow/cost.h", "#define COST 200"),
        ],
    );
    let result = bisect(&project, "--good gcc --bad 'gcc -Icalm -I slow'");
    assert_found(&result, &["-I ./slow > cost.c > cost"]);
}

#[test]
fn a_unit_that_compiles_differently_on_its_own_is_named_and_still_searched() {
    // `MAKELEVEL` belongs to the build's own processes, and no replay has it.
    let cc = "#!/bin/sh\nexec gcc ${MAKELEVEL:+-DIN_BUILD} \"$@\"\n";
    let cost = "int cost(void) {\n#if defined IN_BUILD && defined SLOW\nreturn 200;\n\
        #endif\nreturn 100; }\nconst char *when(void) { return __TIME__; }";
    let project =
        project("bench: ; $(CC) main.c cost.c -o bench", &[("cost.c", cost), ("../cc", cc)]);
    let result = bisect(&project, "--good ../cc --bad '../cc -DSLOW' --until pass");
    assert_found(&result, &["-DSLOW > cost.c > cost"]);
    let named = "Compiled again on its own, cost.c gives other code for ";
    let function = &result["culprits"][0]["culprits"][0]["culprits"][0];
    assert!(function["stopped"].as_str().unwrap().starts_with(named), "{result:#}");
}

#[test]
fn a_command_that_compiles_and_links_finds_the_profile_that_came_with_the_tree() {
    let project = Project::fixture("profile-use");
    project.shell("gcc-12 -O3 -fprofile-generate=prof main.c kernel.c -o bench && ./bench");
    let result = project.bisect(
        "--good gcc-12 --bad 'gcc-12 -fno-unswitch-loops' --metric instructions --run ./bench \
         --build '$CC -O3 -fprofile-use=prof -Werror main.c kernel.c -o bench'",
    );
    assert_found(&result, &["-fno-unswitch-loops > kernel.c > blend"]);
}

#[test]
fn a_build_for_the_hosts_processor_is_not_reused_on_another() {
    let project = project(
        "bench: ; $(CC) $(FLAGS) main.c cost.c -o bench",
        &[("cost.c", "char bytes[COST] = {1};\nint cost(void) { return COST; }")],
    );
    let compiles = |flags: &str, model: u32| {
        project.write("../system/proc/cpuinfo", &format!("model\t: {model}\n"));
        let result = project.bisect(&format!(
            "--good 'gcc -DCOST=100' --bad 'gcc -DCOST=200' --build 'make FLAGS={flags}' \
             --run ./bench {SIZE} --until object"
        ));
        result["cost"]["compiles"].as_u64().unwrap() > 0
    };
    let native = [1, 1, 2].map(|model| compiles("-mtune=native", model));
    assert_eq!(native, [true, false, true]);
    assert_eq!([1, 2].map(|model| compiles("-O1", model)), [true, false]);
}
