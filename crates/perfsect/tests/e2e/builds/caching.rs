//! A cache key holds all that the build read.

use super::{USUAL, assert_replayed, bisect_size, simple};
use crate::project::{COST, Run, SIZE, slow};

#[test]
fn whatever_the_build_read_is_in_the_caches_key() {
    let shared = tempfile::tempdir_in("/dev/shm").unwrap();
    let wrapper = shared.path().join("slow-cc").display().to_string();
    // In a section of its own, which nothing pads.
    let hot = "__attribute__((section(\".table\"))) char table[1 + A + B + C + D] = {1};\n\
               int hot(void) { return 0; }\n";
    let project = simple(&[("hot.c", hot)]);
    let (config, more) = (project.beside("config.mk"), project.beside("more"));
    let makefile = format!(
        "-include {}\nB := $(shell generate)\nD := $(if $(wildcard {}),800,0)\n\
         bench:\n\t$(CC) -DA=$(or $(A),0)*S -DB=$(B)*S -DD=$(D)*S *.c -o $@\n",
        config.display(),
        more.display()
    );
    project.write("Makefile", &makefile);
    let (generate, compiler) = ("#!/bin/sh\necho @\n", "#!/bin/sh\nexec gcc -DS=1 -DC=@ \"$@\"\n");
    project.write("../tools/generate", &generate.replace('@', "0"));
    project.write(&wrapper, &compiler.replace("=@", "=100"));
    let path = ["early", "tools"].map(|name| format!("{}:", project.beside(name).display()));
    let path = path.concat() + &std::env::var("PATH").unwrap();
    let growth = || {
        let sides = format!("--good 'gcc -DS=0 -DC=0' --bad {wrapper}");
        let mut command =
            project.command(&format!("bisect --json {SIZE} {sides} {USUAL} --build make"));
        let result = Run::from(command.env("PATH", &path).output().unwrap()).json(0);
        let [good, bad] = ["good", "bad"].map(|side| result["typical"][side].as_f64().unwrap());
        (bad - good, result["cost"]["compiles"] == 0)
    };
    assert_eq!([growth(), growth()], [(100.0, false), (100.0, true)]);
    for (path, text, expected) in [
        ("../config.mk", "A = 100".to_owned(), 200.0),
        ("../tools/generate", generate.replace('@', "100"), 300.0),
        ("../early/generate", generate.replace('@', "200"), 400.0),
        (&wrapper, compiler.replace("=@", "=200"), 500.0),
        ("../more", String::new(), 1300.0),
    ] {
        project.write(path, &text);
        assert_eq!(growth().0, expected, "{path}");
    }
    project.write("Makefile", &makefile.replace("-include ", "-include $(realpath ../now)/a.mk #"));
    for (version, expected) in [(0, 1200.0), (300, 1500.0)] {
        project.write(&format!("../{version}/a.mk"), &format!("A = {version}"));
        project.shell(&format!("ln -sfn {version} ../now"));
        assert_eq!(growth().0, expected);
    }
}

#[test]
fn each_commit_is_built_from_its_own_files() {
    let project = simple(&[]);
    let tree = project.tree.display();
    let generate = "\tsed \"s/N/$$(cat cost)/\" hot.in > $@\n";
    let link = "\t$(CC) $^ -o bench\n";
    for makefile in [
        format!(
            "bench: {tree}/main.c cold.c {tree}/hot.c\n{link}{tree}/hot.c: {tree}/cost\n{generate}"
        ),
        format!("bench: main.c cold.c hot.c\n{link}hot.c:\n{generate}"),
    ] {
        project.shell("rm -rf .git hot.c bench && git init -q");
        project.write("Makefile", &makefile);
        project.write("hot.in", "int hot(void) { return N; }\n");
        for cost in [0, 500] {
            let commit = "git -c user.name=a -c user.email=a@example.com commit -qm";
            project.shell(&format!("echo {cost} > cost && git add . && {commit} {cost}"));
        }
        project.shell("make");
        let options = "--repo . --good HEAD~ --bad HEAD --build make --until commit";
        let result = project.bisect(&format!("{COST} {USUAL} {options}"));
        assert_eq!(result["verdict"], "found", "{result:#}");
        assert_eq!(result["typical"], serde_json::json!({"good": 1000.0, "bad": 1500.0}));
    }
}

#[test]
fn a_commit_is_not_built_with_todays_files_from_beside_its_directory() {
    let project = simple(&[("sub/Makefile", "bench:\n\t$(CC) ../*.c -o $@\n")]);
    let commit = "git add . && git -c user.name=a -c user.email=a@example.com commit -qm.";
    project.shell(&format!("git init -q && {commit} && sed -i 1s/ifdef/ifndef/ hot.c && {commit}"));
    let options = "--repo . --dir sub --good HEAD~ --bad HEAD --build make";
    let run = project.perfsect(&format!("bisect {COST} {USUAL} {options}"));
    run.fails(1, &["hot.c, which differs between the commits", "--dir that holds both"]);
}

#[test]
fn only_a_changed_toolchain_compiles_again() {
    let inner = slow("gcc");
    let project = simple(&[("../inner", &inner)]);
    let beside = |name| project.beside(name).display().to_string();
    project.write("../outer", &format!("#!/bin/sh\nexec {} \"$@\"\n", beside("inner")));
    let plugin = |version: u32| {
        let source = format!(
            "int plugin_is_GPL_compatible = {version}; int plugin_init(void) {{ return 0; }}"
        );
        project.shell(&format!("echo '{source}' | gcc -shared -fPIC -xc - -o ../plugin.so"));
    };
    let compiles = || {
        let build = format!("$CC -fplugin={} *.c -o bench", beside("plugin.so"));
        let result = bisect_size(&project, &format!("--bad ../outer --build '{build}'"));
        assert_replayed(&result, "hot.c");
        result["cost"]["compiles"].as_u64().unwrap()
    };
    plugin(1);
    assert_eq!([compiles(), compiles()], [6, 0]);
    project.write("../inner", &inner.replace("-DSLOW", "-DSLOW -DNEWER"));
    assert_eq!(compiles(), 3);
    plugin(2);
    assert_eq!(compiles(), 6);
}
