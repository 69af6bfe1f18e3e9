//! The three rules of a build: all code that the benchmark runs has a known origin, a cache key
//! holds all that was read, and nothing of the user's is written.

use std::os::unix::process::CommandExt;

use super::{GCC, HOT, MAIN, assert_replayed, assert_warns, bisect, cmake_project, simple};
use crate::project::{COST, Project, Run, assert_found};

const USUAL: &str = "--until object --confidence 80% --run ./bench";

/// The names, sizes and dates of the files in a directory.
fn listing(project: &Project, directory: &str) -> String {
    project.shell(&format!(r"find {directory}/ -printf '%p %s %T@ %C@\n' | sort"))
}

#[test]
fn a_compiler_is_captured_by_whatever_path_it_is_called() {
    let project = simple(&[("../by-script", "#!/bin/sh\nexec /usr/bin/gcc-12 \"$@\"\n")]);
    project.shell("cp /usr/bin/gcc ../translate");
    for build in [
        "/usr/bin/gcc -c hot.c && $CC main.c cold.c hot.o -o bench",
        "/usr/bin/clang-19 -shared -fPIC hot.c -o libhot.so && $CC main.c cold.c $PWD/libhot.so -o bench",
        "../by-script *.c -o bench",
        "../translate -c hot.c && /opt/gone/cc main.c cold.c hot.o -o bench",
    ] {
        assert_replayed(&bisect(&project, &format!("--build '{build}'")), "hot.c");
    }
}

#[test]
fn a_launcher_is_left_out() {
    // It answers from its cache, whichever compiler it is given.
    let cached = "#!/bin/sh\ncp \"$(dirname \"$0\")/cached.o\" hot.o\n";
    for launcher in ["sccache", "distcc"] {
        let project = simple(&[(&format!("../{launcher}"), cached)]);
        project.shell("gcc -c hot.c -o ../cached.o");
        let build = format!("../{launcher} gcc -c hot.c && $CC main.c cold.c hot.o -o bench");
        let options = format!("--bad '../{launcher} ../slow-gcc' --build '{build}'");
        assert_replayed(&bisect(&project, &options), "hot.c");
    }
}

#[test]
fn the_hosts_compiler_makes_the_builds_own_tools() {
    let tool = "int main(void) {\n#ifdef SLOW\nreturn 1;\n#endif\n}";
    let project = simple(&[("tools/check.c", tool)]);
    let build = "$HOSTCC tools/check.c -o check && ./check && $CC *.c -o bench";
    assert_replayed(&bisect(&project, &format!("--build '{build}'")), "hot.c");
}

#[test]
fn no_product_of_an_earlier_build_survives() {
    let link = "\t$(CC) main.c cold.c $(HOT) -o bench\n";
    let archive = "\t$(CC) -c hot.c && ar rc libhot.a hot.o\n";
    for (makefile, culprit) in [
        (format!("HOT = hot.s\nbench: hot.s\n{link}hot.s: hot.c\n\t$(CC) -S hot.c\n"), "hot.s"),
        (format!("HOT = libhot.a\nbench: libhot.a\n{link}libhot.a:\n{archive}"), "hot.c"),
        (format!("HOT = libhot.a\nbench: done\n{link}done: hot.c\n{archive}\ttouch $@\n"), "hot.c"),
        (format!("HOT = hot.c\nall: cold.o bench\nbench:\n{link}"), "hot.c"),
        (format!("HOT = l.a\nbench: hot.o\n\tar qc l.a hot.o\n{link}"), "hot.c"),
    ] {
        let project = simple(&[("Makefile", &makefile)]);
        project.shell("make");
        assert_replayed(&bisect(&project, "--build make"), culprit);
    }
}

#[test]
fn a_prebuilt_library_stays_beside_a_stale_one_that_goes() {
    let makefile = "bench: main.c libcold.a libhot.a\n\t$(CC) $^ -o $@\n\
                    libhot.a:\n\t$(CC) -c hot.c && ar rc $@ hot.o\n";
    let project = simple(&[("Makefile", makefile)]);
    project.shell("gcc -c cold.c && ar rc libcold.a cold.o && rm cold.[co] && make");
    let result = bisect(&project, "--build make");
    assert_found(&result, &["hot.c"]);
    assert_warns(&result, "libcold.a(cold.o)");
}

#[test]
fn code_from_the_trees_sources_that_neither_side_compiled_rules_out_no_change() {
    let project = simple(&[]);
    project.shell("gcc -c hot.c && gcc -shared hot.o -o libhot.so");
    let verdict = |hot: &str, status| {
        let build = format!("--build '$CC -USLOW main.c cold.c {hot} -o bench'");
        project.perfsect(&format!("bisect --json --gate {COST} {GCC} {USUAL} {build}")).json(status)
    };
    for hot in ["hot.o", "$PWD/libhot.so"] {
        let result = verdict(hot, 125);
        assert_eq!(result["verdict"], "inconclusive");
        assert!(
            result["stopped"].as_str().unwrap().contains("from hot.c by neither"),
            "{result:#}"
        );
    }
    // Without its source, it is a part of the program that no compiler could change.
    project.shell("rm hot.c");
    project.write("../slow-gcc", "#!/bin/sh\nexec gcc \"$@\"\n");
    assert_eq!(verdict("hot.o", 0)["verdict"], "no-change");
}

#[test]
fn compile_times_that_leave_out_the_links_of_lto_rule_out_no_change() {
    let options = "--good gcc --bad gcc --metric compile-time --min-effect 500% --confidence 80%";
    let build = "--build '$CC -O2 -flto *.c -o bench'";
    let result = simple(&[]).perfsect(&format!("bisect --json {options} {build}")).json(3);
    assert!(result["stopped"].as_str().unwrap().contains("-fno-lto"), "{result:#}");
}

#[test]
fn a_benchmark_that_runs_nothing_of_the_builds_is_refused() {
    let project = simple(&[]);
    project.shell("gcc *.c -o old && cp old ../other");
    for (build, run, phrase) in [
        ("$CC *.c -o new", "./old", "runs old, which the build did not make"),
        ("$CC *.c -o new && $HOSTCC *.c -o host", "./host", "runs host, which the build did not"),
        ("$CC *.c -o new", "../other", "uses no program or library that the build made"),
    ] {
        let run = project.perfsect(&format!("bisect {COST} {GCC} --build '{build}' --run {run}"));
        run.fails(1, &[phrase]);
    }
}

#[test]
fn the_build_sees_its_copy_at_the_trees_own_path() {
    let project = simple(&[("../flags.mk", "FLAGS = -I../include\n"), ("../include/zero.h", "")]);
    let tree = project.tree.display();
    // No rewriting of text could find this path.
    let (start, end) = project.tree.to_str().unwrap().split_at(7);
    project.write(
        "../build.sh",
        &format!("#!/bin/sh -e\na='{start}'\ncd \"$a\"'{end}'\nmake -C {tree} TOP=\"$PWD\"\n"),
    );
    // As `$(TOP)/src/hot.c` does in a tree at /src.
    project.shell(&format!("mkdir -p .{tree} && mv hot.c .{tree}"));
    let makefile = format!(
        "-include $(abspath ../flags.mk)\nbench:\n\techo '#include \"$(TOP)/cold.c\"' > $(TOP)/made.c\n\
         \t$(CC) $(FLAGS) -include zero.h $(TOP){tree}/hot.c made.c main.c -o $(TOP)/bench\n"
    );
    project.write("Makefile", &makefile);
    let result = bisect(&project, "--build ../build.sh --until function");
    assert_replayed(&result, &format!("{}/hot.c > hot", &project.tree.to_str().unwrap()[1..]));
}

#[test]
fn the_symlinks_and_interpreters_of_a_build_lead_to_the_copy() {
    let project = simple(&[("hot.c", "#include <cost.h>\n"), ("include/cost.h", "")]);
    let tree = project.tree.display();
    project.write("generate", &format!("#!{tree}/interpreter\n"));
    project.write("interpreter.c", "int puts(const char *); int main(void) { puts(TEXT); }");
    project.write("text.h", &format!("#define TEXT {HOT:?}\n"));
    let makefile = format!(
        "all:\n\t$(HOSTCC) -include text.h interpreter.c -o interpreter\n\
         \t./generate > include/cost.h && ln -s {tree}/include linked\n\
         \t$(CC) -Ilinked hot.c cold.c main.c -o real && ln -s {tree}/real bench\n"
    );
    project.write("Makefile", &makefile);
    assert_replayed(&bisect(&project, "--build make --until function"), "hot.c > hot");
}

#[test]
fn a_cmake_tree_that_was_configured_through_a_symlink() {
    let project = cmake_project("tree");
    project
        .shell("ln -s tree ../link && cd ../link && cmake -S$PWD -B$PWD/out && cmake --build out");
    assert_replayed(&bisect(&project, "--build 'cmake --build out' --run out/bench"), "hot.c");
}

#[test]
fn a_directory_behind_a_symlink_is_built_in_a_copy() {
    let makefile = "bin/bench: out/hot.o out/cold.o main.c\n\t$(CC) $^ -o $@\n\
                    out/%.o: %.c\n\t$(CC) -c $< -o $@\n";
    let project = simple(&[("Makefile", makefile), ("../bin/mine", "mine"), ("../out/keep", "")]);
    project.shell("ln -s ../out out && ln -s \"$(realpath ../bin)\" bin");
    for earlier in ["true", "make"] {
        project.shell(earlier);
        let before = [listing(&project, "../out"), listing(&project, "../bin")];
        assert_replayed(&bisect(&project, "--build make --run bin/bench"), "hot.c");
        assert_eq!([listing(&project, "../out"), listing(&project, "../bin")], before);
    }
}

#[test]
fn a_build_that_would_write_the_users_files_is_refused_before_it_does() {
    let manifest = "[package]\nname = 'bench'\nedition = '2021'\n";
    let project = simple(&[("Cargo.toml", manifest), ("src/main.rs", "fn main() {}")]);
    project.write("../mine/notes", "mine");
    let mine = project.beside("mine").display().to_string();
    project.write(".cargo/config.toml", &format!("build.target-dir = '{mine}'\n"));
    project.write("Makefile", &format!("bench: {mine}/hot.o\n\t$(CC) main.c cold.c $^ -o $@\n{mine}/hot.o: hot.c\n\t$(CC) -c $< -o $@\n"));
    project.write("notes.sh", &format!("#!/bin/sh -e\necho ours > {mine}/notes\n"));
    project.shell(&format!("make && cp bench {mine} && cargo build"));
    let contents = || project.shell(&format!("find {mine} -type f | sort | xargs cksum"));
    let before = contents();
    for (sides, build) in [
        (GCC, "make".to_owned()),
        (GCC, "./notes.sh && $CC *.c -o bench".to_owned()),
        (GCC, format!("$CC *.c -o bench; cp bench {mine}/bench; true")),
        (GCC, format!("$CC *.c -o bench && cp bench {mine}/new")),
        (GCC, format!("echo > {mine}/new.h && $CC -include {mine}/new.h *.c -o bench")),
        ("--good rustc --bad 'rustc -O'", "cargo build".to_owned()),
    ] {
        let run = project.perfsect(&format!("bisect {sides} --build '{build}' --run ./bench"));
        run.fails(1, &[&mine, "outside its tree"]);
        assert_eq!(contents(), before, "{build}");
    }
}

#[test]
fn whatever_the_build_read_is_in_the_caches_key() {
    let shared = tempfile::tempdir_in("/dev/shm").unwrap();
    let wrapper = shared.path().join("slow-cc").display().to_string();
    let project = simple(&[("hot.c", "int hot(void) { return A + B + C + D; }\n")]);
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
    let cost = || {
        let sides = format!("--good 'gcc -DS=0 -DC=0' --bad {wrapper}");
        let mut command =
            project.command(&format!("bisect --json {COST} {sides} {USUAL} --build make"));
        let result = Run::from(command.env("PATH", &path).output().unwrap()).json(0);
        (result["typical"]["bad"].as_f64().unwrap(), result["cost"]["compiles"] == 0)
    };
    assert_eq!([cost(), cost()], [(1100.0, false), (1100.0, true)]);
    for (path, text, expected) in [
        ("../config.mk", "A = 100".to_owned(), 1200.0),
        ("../tools/generate", generate.replace('@', "100"), 1300.0),
        ("../early/generate", generate.replace('@', "200"), 1400.0),
        (&wrapper, compiler.replace("=@", "=200"), 1500.0),
        ("../more", String::new(), 2300.0),
    ] {
        project.write(path, &text);
        assert_eq!(cost().0, expected, "{path}");
    }
    project.write("Makefile", &makefile.replace("-include ", "-include $(realpath ../now)/a.mk #"));
    for (version, expected) in [(0, 2200.0), (300, 2500.0)] {
        project.write(&format!("../{version}/a.mk"), &format!("A = {version}"));
        project.shell(&format!("ln -sfn {version} ../now"));
        assert_eq!(cost().0, expected);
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
fn a_benchmark_is_kept_from_the_users_tree_and_from_another_compiler() {
    let project = simple(&[("notes", "mine"), ("made", "old")]);
    project.write("../where", &project.tree.display().to_string());
    let original = format!("$(cat {})", project.beside("where").display());
    for (run, phrase) in [
        (format!("./bench > {original}/notes; ./bench"), "tried to write"),
        (format!("./bench; cat {original}/made"), "tree/made, not the made that the build made"),
        ("cc *.c -o bench && ./bench".to_owned(), "builds bench again"),
    ] {
        let build = "$CC *.c -o bench && echo new > made";
        let run = project.perfsect(&format!("bisect {COST} {GCC} --build '{build}' --run '{run}'"));
        run.fails(1, &[phrase]);
    }
    assert_eq!(project.shell("cat notes"), "mine");
}

#[test]
fn a_link_that_libtool_puts_off_until_the_first_run() {
    let makefile = "LT = ./libtool --silent --tag=CC\nbench:\n\
                    \t$(LT) --mode=compile $(CC) -c hot.c\n\
                    \t$(LT) --mode=link $(CC) -o libhot.la hot.lo -rpath /usr/local/lib\n\
                    \t$(CC) -c main.c cold.c\n\
                    \t$(LT) --mode=link $(CC) -o bench main.o cold.o libhot.la\n";
    let project = simple(&[("Makefile", makefile)]);
    // As libtool is configured where the linker writes RPATH and not RUNPATH.
    let relinks = "s/^fast_install=.*/fast_install=yes/; s/^shlibpath_overrides_runpath=.*/shlibpath_overrides_runpath=no/";
    project.shell(&format!("sed '{relinks}' /usr/bin/libtool > libtool && chmod +x libtool"));
    assert_replayed(&bisect(&project, "--build make"), "hot.c");
}

/// The tracer needs no privilege, and makes no namespace.
#[test]
fn the_rules_hold_for_a_user_without_privileges() {
    let makefile = "include ../cost.mk\nbench: out/hot.o\n\tcd $(TREE) && /usr/bin/gcc main.c $^ -o $@\n\
                    out/hot.o:\n\t/usr/bin/gcc -DCOST=$(COST) -c hot.c -o $@\n";
    let (hot, main) = (HOT.replace("500", "COST"), MAIN.replace("+ cold()", ""));
    let project = Project::new(&[("Makefile", makefile), ("hot.c", &hot), ("main.c", &main)]);
    let program = project.beside("perfsect");
    let settings = |cost| format!("TREE = {}\nCOST = {cost}\n", project.tree.display());
    project.write("../cost.mk", &settings(1));
    project.shell(&format!(
        "cp {} ..; mkdir ../out; ln -s ../out .; make",
        env!("CARGO_BIN_EXE_perfsect")
    ));
    let usual = project.command(&format!("bisect --json {COST} {GCC} {USUAL} --build make"));
    let mut command = std::process::Command::new(program);
    command.args(usual.get_args()).current_dir(&project.tree);
    command.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("HOME", project.beside("")).env("PATH", "/usr/bin:/bin");
    if rustix::process::geteuid().is_root() {
        project.shell("chown -hR 65534:65534 ..");
        command.uid(65534).gid(65534);
    }
    let before = [listing(&project, "."), listing(&project, "../out")];
    for cost in [500, 700] {
        project.write("../cost.mk", &settings(cost));
        let result = Run::from(command.output().unwrap()).json(0);
        assert_replayed(&result, "hot.c");
        assert_eq!(result["typical"]["bad"], f64::from(1000 + cost));
    }
    assert_eq!([listing(&project, "."), listing(&project, "../out")], before);
}
