//! A build works in a copy of the tree, and nothing of the user's is written.

use std::{fs, os::unix::process::CommandExt};

use super::{HOT, MAIN, USUAL, assert_replayed, bisect, cmake_project, simple};
use crate::{
    processes::{Background, eventually},
    project::{COST, GCC, Project, Run, SIZE},
};

/// The names, sizes and dates of the files in a directory.
fn listing(project: &Project, directory: &str) -> String {
    project.shell(&format!(r"find {directory}/ -printf '%p %s %T@ %C@\n' | sort"))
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
        (GCC, format!("echo > {mine}/new$$.h && $CC -include {mine}/new$$.h *.c -o bench")),
        ("--good rustc --bad 'rustc -O'", "cargo build".to_owned()),
    ] {
        let run = project.perfsect(&format!("bisect {sides} --build '{build}' --run ./bench"));
        run.fails(1, &[&mine, "outside its tree"]);
        assert_eq!(contents(), before, "{build}");
    }
}

/// Both sides write the same file, and the first to be refused removes it. Here the test removes it.
#[test]
fn an_output_outside_the_tree_is_refused_though_it_is_gone_when_the_build_ends() {
    let project = simple(&[]);
    let [output, written] = ["output", "written"].map(|name| project.beside(name));
    let build = format!(
        "$CC *.c -o bench && $CC *.c -o {output:?}$$ && echo {output:?}$$ >> {written:?} && \
         while test -e {output:?}$$; do sleep 0.05; done"
    );
    let arguments = format!("bisect {SIZE} {GCC} {USUAL} --build '{build}'");
    let mut client = Background::start(&project, "client", &arguments);
    eventually("the builds to end", || {
        for path in fs::read_to_string(&written).unwrap_or_default().lines() {
            let _ = fs::remove_file(path);
        }
        client.has_ended()
    });
    client.finish().fails(1, &[output.to_str().unwrap(), "outside its tree"]);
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
