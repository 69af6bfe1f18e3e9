//! Bad input gets one message, with the cause and the next step, and the documented exit status.

use crate::project::{COST, Project, assert_found};

const USUAL: &str = "--good gcc --bad ../slow-gcc --build '$CC main.c -o bench' --run ./bench";

/// The exit statuses without and with `--gate`.
const BROKEN_END: [i32; 2] = [1, 125];
const BAD_USAGE: [i32; 2] = [2, 128];

/// A program that does `bad` on the bad side, and then prints its cost.
fn project(bad: &str) -> Project {
    let main = format!(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n\
         int main(void) {{\nint cost = 100;\n#ifdef SLOW\n{bad}\n#endif\nprintf(\"cost %d\\n\", cost); }}"
    );
    Project::new(&[("main.c", &main)])
}

#[track_caller]
fn check(project: &Project, arguments: &str, statuses: [i32; 2], phrases: &[&str]) {
    for (gate, status) in ["", "--gate"].into_iter().zip(statuses) {
        let run = project.perfsect(&format!("bisect {gate} {arguments}"));
        run.fails(status, phrases);
        let messages = run.stderr.lines().filter(|line| line.starts_with("error:"));
        assert!(messages.count() == 1 && run.stdout.is_empty(), "{run}");
        assert!(!run.stderr.contains("______"), "a sandbox's path shows in {run}");
    }
}

#[track_caller]
fn check_end(project: &Project, options: &str, phrases: &[&str]) {
    check(project, &format!("{USUAL} {options}"), BROKEN_END, phrases);
}

#[test]
fn a_missing_compiler() {
    let project = project("");
    check_end(&project, "--bad gcc-99", &["`gcc-99` is not on PATH", "install it", "conda:gcc=99"]);
    check_end(&project, "--good /opt/none/cc", &["`/opt/none/cc` cannot be run", "its path"]);
    check_end(&project, "--good ./none/cc", &["none/cc` cannot be run"]);
}

#[test]
fn a_build_that_fails_shows_the_end_of_its_log() {
    let project = project("#error no luck");
    check_end(
        &project,
        "",
        &["the bad compiler", "| main.c:7:2: error: #error no luck", "--build"],
    );
    check_end(&project, "--good 'gcc -fnonsense' --bad gcc", &["the good compiler", "-fnonsense"]);
    check_end(&project, "--build 'seq 1000; mkae'", &["| 1000", "mkae: not found"]);
}

#[test]
fn a_build_that_perfsect_cannot_follow() {
    let project = project("");
    check_end(&project, "--build true", &["never called"]);
    let probes = "cp main.c conftest.c; $CC -c conftest.c; rm conftest*";
    check_end(&project, &format!("--build '{probes}'"), &["only to test it"]);
    let outside = format!("--build '$CC main.c -o {}'", project.beside("bench").display());
    check_end(&project, &outside, &["outside its tree", "inside it"]);
    check_end(&project, "--build 'mkdir ../out; $CC main.c -o ../out/b'", &["../out/b, outside"]);
}

#[test]
fn a_benchmark_that_cannot_run() {
    let project = project("");
    check_end(&project, "--run ./nothing", &["could not be started", "./NAME"]);
    check_end(&project, "--run bench", &["bench: not found", "./NAME"]);
    check_end(&project, "--run 'bench; true' --check false", &["--check exited with status 1"]);
    check_end(&project, "--prepare 'echo no input; exit 4'", &["--prepare exited", "| no input"]);
    check_end(&project, "--data /no/such/input", &["--data /no/such/input does not exist"]);
    check_end(&project, "--run false --metric pass-fail", &["status 1", "swap the sides"]);
    check_end(&project, "--cores 4000", &["4000 cores"]);
    check_end(&project, "--runner no-emulator", &["--runner no-emulator", "install it"]);
}

#[test]
fn a_benchmark_that_misbehaves_on_the_bad_side() {
    let flood = "static char line[1 << 20]; for (;;) write(1, line, sizeof line);";
    for (bad, options, phrases) in [
        ("abort();", "", ["SIGABRT", "--metric pass-fail"]),
        (r#"fputs("no disk\n", stderr); return 3;"#, "", ["status 3", "| no disk"]),
        ("pause();", "--timeout 2s", ["timed out after 2s", "raise --timeout"]),
        (flood, "--timeout 5m", ["printed more than", "/dev/null"]),
        ("cost = 101;", "", ["| cost 101", "--check"]),
    ] {
        check_end(&project(bad), options, &[&phrases[..], &["the bad compiler"]].concat());
    }
}

#[test]
fn a_regex_that_finds_no_number() {
    let project = project("");
    check_end(&project, r"--metric 'output:time (\d+)'", &["never matched", "| cost 100"]);
    check_end(&project, "--metric output:cost", &["`cost`, which is not", "first group"]);
}

#[test]
fn bad_options() {
    let project = project("");
    for (options, phrase) in [
        ("--metrik cpu", "--metric"),
        ("--metric speed", "expected one of wall"),
        ("--metric 'output:('", "unclosed group"),
        ("--higher-is-better", "only for a number that the benchmark gives"),
        ("--min-effect 2", "such as 2%"),
        ("--confidence 100%", "below 100%"),
        ("--budget 30", "with its unit"),
        ("--cores 0", "at least 1"),
        ("--env NAME", "NAME=VALUE"),
        ("--dir nowhere", "cannot open --dir nowhere"),
        ("--good=-O2", "start with a compiler"),
        ("--farm https://example.invalid", "https://HOST:PORT"),
        ("--farm http://example.invalid:1", "only for loopback"),
        ("--compile-commands none.json", "none.json"),
    ] {
        check(&project, &format!("{USUAL} {options}"), BAD_USAGE, &[phrase]);
    }
    check(&project, "--good gcc --bad gcc --run x", BAD_USAGE, &["give --build"]);
}

#[test]
fn a_wrong_compilation_database() {
    let project = project("");
    for (text, phrase) in [
        ("", "must be a JSON list"),
        ("[]", "lists no compiles"),
        (r#"[{"directory": "."}]"#, "entry 1: it has neither"),
        (r#"[{"directory": "/usr", "command": "cc -c a.c"}]"#, "outside --dir"),
    ] {
        project.write("db.json", text);
        check(&project, &format!("{USUAL} --compile-commands db.json"), BAD_USAGE, &[phrase]);
    }
}

#[test]
fn a_wrong_perfsect_toml() {
    let project = project("");
    for (text, phrase) in [
        ("metrik = 'cpu'", "unknown key `metrik`; did you mean `metric`?"),
        ("[bisect]\ngood = 'gcc'", "under no [section]"),
        ("budget = 30", "the key `budget` cannot be 30"),
        ("json = 'yes'", "expected true or false"),
        ("run = ./bench", "line 1"),
    ] {
        project.write("perfsect.toml", text);
        check(&project, USUAL, BAD_USAGE, &["in perfsect.toml", phrase]);
    }
    // `git bisect run` would take status 2 for a regression.
    project.write("perfsect.toml", "gate = true\nmetrik = 'cpu'");
    project.perfsect("bisect").fails(128, &["unknown key"]);
    project.perfsect("bisect --metrik cpu").fails(128, &["unexpected argument"]);
}

#[test]
fn perfsect_toml_gives_options_and_the_command_line_wins() {
    let project = project("cost = atoi(getenv(\"COST\"));");
    let text = "\u{feff}good = 'gcc'\r\nbad = '../slow-gcc'\r\nbuild = '$CC main.c -o bench'\r\n\
                run = './nothing'\r\nmin_effect = '5%'\r\nuntil = 'object'\r\n[env]\r\nCOST = 200\r\n";
    project.write("perfsect.toml", text);
    assert_found(&project.bisect(&format!("{COST} --run ./bench")), &["main.c > main"]);

    let verdict =
        |sides: &str| project.bisect(&format!("{COST} --run ./bench {sides}"))["verdict"].clone();
    assert_eq!(verdict("--releases ../slow-gcc,gcc"), "improved");
    project.write(
        "perfsect.toml",
        &text.replace("good = 'gcc'\r\nbad =", "releases = ['gcc',").replace("gcc'\r", "gcc']\r"),
    );
    assert_eq!(verdict("--good ../slow-gcc --bad gcc"), "improved");
    assert_eq!(verdict("--releases ../slow-gcc,gcc"), "improved");
}
