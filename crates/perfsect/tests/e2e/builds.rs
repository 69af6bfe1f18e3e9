//! Each kind of build is captured as it is, and replayed faithfully.

mod caching;
mod isolation;
mod origins;

use serde_json::Value;

use crate::project::{COST, GCC, Project, Run, SIZE, assert_found, assert_warns, slow};

const USUAL: &str = "--until object --run ./bench";

/// The culprit, in cost and in size, and a source whose code differs as well but costs nothing.
const HOT: &str = "#ifdef SLOW
int hot(void) { __asm__(\".skip 900, 0x90\"); return 500; }
#else
int hot(void) { return 0; }
#endif
";
const COLD: &str = "#ifdef SLOW
int cold(void) { volatile int zero = 0; return zero; }
#else
int cold(void) { return 0; }
#endif
";
const MAIN: &str = r#"#include <stdio.h>
int hot(void), cold(void);
int main(void) { printf("cost %d\n", 1000 + hot() + cold()); }
"#;

/// A project with the three sources above at its top.
fn simple(files: &[(&str, &str)]) -> Project {
    Project::new(&[&[("hot.c", HOT), ("cold.c", COLD), ("main.c", MAIN)], files].concat())
}

/// Bisects, and checks that the tree is as it was, to the dates of its files.
fn bisect(project: &Project, options: &str) -> Value {
    let listing = || project.shell(r"find . -printf '%p %s %T@ %C@\n' | sort");
    let before = listing();
    let result = project.bisect(&format!("{COST} {GCC} {USUAL} {options}"));
    assert_eq!(listing(), before);
    result
}

/// For a case that is about what is captured, and not about what a variant loads when it runs.
fn bisect_size(project: &Project, options: &str) -> Value {
    bisect(project, &format!("{SIZE} {options}"))
}

/// Checks the culprit, and that nothing fell back to whole builds or went unseen.
#[track_caller]
fn assert_replayed(result: &Value, culprit: &str) {
    assert_found(result, &[culprit]);
    assert_eq!(result["warnings"].as_array().unwrap().len(), 0, "{result:#}");
}

#[test]
fn recursive_parallel_make_with_its_own_compilers_and_every_kind_of_archive() {
    let top = "CC = gcc
all: bench other
bench: main.o libs
\tg++ -o $@ @link.rsp
other: main.o libs
\t$(CC) -o $@ main.o lib/libsame.a
libs:
\t$(MAKE) -C lib
";
    let lib = "CC = cc
all: libsame.a libthin.a
libsame.a: a/util.o b/util.o
\trm -f $@; ar qcs $@ $^
libthin.a: words.o
\tar rcsT $@ $^
words.o: wörter\\ und.cpp
\tg++ -c 'wörter und.cpp' -o $@
";
    let words = "#include <string>\nstd::string word(100, 'x');\n";
    let link = "main.o -Llib -lsame\n-Wl,--whole-archive 'lib/libthin.a' -Wl,--no-whole-archive";
    let project = Project::named(
        "mein bäumchen",
        &[
            ("Makefile", top),
            ("link.rsp", link),
            ("main.c", MAIN),
            ("lib/Makefile", lib),
            ("lib/a/util.c", COLD),
            ("lib/b/util.c", HOT),
            ("lib/wörter und.cpp", words),
        ],
    );
    assert_replayed(&bisect(&project, "--build 'make -j4'"), "lib/b/util.c");
    project.shell("make");
    assert_replayed(&bisect_size(&project, "--build 'make -j4'"), "lib/b/util.c");
}

#[test]
fn a_script_that_compiles_a_generator_and_then_all_sources_in_one_command() {
    let generator = r##"#include <stdio.h>
int main(void) {
#ifdef SLOW
    puts("#define EXTRA 500");
#else
    puts("#define EXTRA 0");
#endif
}
"##;
    let script = "#!/bin/sh -e
cc generate.c -o generate
./generate > extra.h
printf '#include \"extra.h\"\\nint hot(void) { return EXTRA; }\\n' > 'made ü.c'
cc -O2 -MMD main.c cold.c 'made ü.c' -o bench -lm
";
    let project = simple(&[("generate.c", generator), ("build.sh", script)]);
    let result = bisect(&project, "--build ./build.sh");
    assert_replayed(&result, "made ü.c");
    assert!(result["culprits"][0]["notes"].to_string().contains("extra.h"), "{result:#}");
}

const CMAKE_LISTS: &str = "cmake_minimum_required(VERSION 3.16)
project(demo C)
set(BASE 1000)
configure_file(base.h.in base.h)
add_library(work SHARED hot.c cold.c)
set_target_properties(work PROPERTIES VERSION 1.2.3 SOVERSION 1)
add_executable(bench main.c)
target_include_directories(bench PRIVATE ${CMAKE_BINARY_DIR})
target_link_libraries(bench work)
";

fn cmake_project(name: &str) -> Project {
    let main = format!("#include \"base.h\"\n{}", MAIN.replace("1000", "BASE"));
    Project::named(
        name,
        &[
            ("CMakeLists.txt", CMAKE_LISTS),
            ("base.h.in", "#define BASE @BASE@\n"),
            ("hot.c", HOT),
            ("cold.c", COLD),
            ("main.c", &main),
        ],
    )
}

/// The second investigation has a new farm, so the sandboxes of the capture are gone.
fn check_replays_later(project: &Project, options: &str) {
    assert_replayed(&bisect(project, options), "hot.c");
    assert_eq!(project.shell("ls -A ../tmp"), "");
    let again = bisect(project, &format!("{options} --seed 2"));
    assert_replayed(&again, "hot.c");
    assert_eq!(again["cost"]["compiles"], 0);
}

#[test]
fn cmake_with_a_shared_library_and_a_generated_header() {
    let options = "--build 'cmake -GNinja -Bout && ninja -Cout' --run out/bench";
    check_replays_later(&cmake_project("tree"), options);
}

#[test]
fn a_cmake_tree_that_is_already_built_never_loads_its_old_library() {
    for generator in ["Ninja", "Unix Makefiles"] {
        let project = cmake_project("mein bäumchen");
        project.shell(&format!("cmake -G'{generator}' -Bout && cmake --build out"));
        assert_replayed(&bisect(&project, "--build 'cmake --build out' --run out/bench"), "hot.c");
    }
}

#[test]
fn autotools_with_libtool() {
    let configure = "AC_INIT([demo], [1])
AC_CONFIG_AUX_DIR([.])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
LT_INIT
AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
";
    let makefile = "lib_LTLIBRARIES = libwork.la
libwork_la_SOURCES = hot.c cold.c
bin_PROGRAMS = bench
bench_SOURCES = main.c
bench_LDADD = libwork.la
";
    let project = simple(&[("configure.ac", configure), ("Makefile.am", makefile)]);
    project.shell("autoreconf -i");
    check_replays_later(&project, "--build './configure && make'");
    project.shell("./configure && make");
    assert_replayed(&bisect(&project, "--build make"), "hot.c");
}

#[test]
fn meson_fresh_and_already_built() {
    let meson = "project('demo', 'c')
work = shared_library('work', 'hot.c', link_whole: static_library('cold', 'cold.c'))
executable('bench', 'main.c', link_with: work)
";
    let project = simple(&[("meson.build", meson)]);
    let fresh = "--build 'meson setup out && ninja -Cout' --run out/bench";
    assert_replayed(&bisect(&project, fresh), "hot.c");
    project.shell("meson setup out && ninja -Cout");
    assert_replayed(&bisect(&project, "--build 'meson compile -Cout' --run out/bench"), "hot.c");
}

#[test]
fn a_compilation_database_with_a_link_command() {
    let project = simple(&[]);
    let tree = project.tree.display();
    let database = format!(
        r#"[{{"directory": "{tree}/out", "file": "../hot.c", "command": "/usr/bin/cc -c {tree}/hot.c -o o/hot.o"}},
        {{"directory": "{tree}", "file": "cold.c", "arguments": ["ccache", "gcc", "-c", "cold.c"]}},
        {{"directory": ".", "file": "main.c", "command": "clang -cc1 -emit-obj main.c"}},
        {{"directory": ".", "file": "unused.s", "command": "as --noexecstack /dev/null -o out/unused.o"}},
        {{"directory": ".", "file": "main.c", "command": "clang -c main.c"}}]"#
    );
    project.write("compile_commands.json", &database);
    let options = "--compile-commands compile_commands.json --link '$CC *.o out/o/hot.o -o bench'";
    assert_replayed(&bisect_size(&project, options), "hot.c");
}

/// Goes down to the function, because that compiles again, and with other flags.
#[test]
fn precompiled_headers() {
    let hot = format!("#include \"all.h\"\n{}", HOT.replace("500", "EXTRA"));
    let hot = hot + &COLD.replace("cold", "idle");
    let header = "#pragma once\n#include \"extra.h\"\n";
    let project = simple(&[("hot.c", &hot), ("all.h", header), ("extra.h", "#define EXTRA 500\n")]);
    project.write("../slow-clang", &slow("clang-19"));
    let clang = "--good clang-19 --bad ../slow-clang";
    for (compilers, precompile, options) in [
        (GCC, "all.h", "-Winvalid-pch -Werror"),
        (clang, "-x c-header all.h -o all.pch", "-include-pch all.pch"),
    ] {
        let build = format!("$CC -O2 {precompile} && $CC -O2 {options} *.c -o bench");
        let result = bisect(&project, &format!("{compilers} --build '{build}' --until function"));
        assert_replayed(&result, "hot.c > hot");
        assert!(result["culprits"][0].get("notes").is_none(), "{result:#}");
    }
}

#[test]
fn a_build_that_changes_its_objects_or_its_program_is_run_whole() {
    let twice = "$CC -c *.c && $CC *.o -o bench && objcopy --add-section .more=hot.c bench && $CC -USLOW -c hot.c";
    let partial = "$CC -c *.c && ld -r hot.o cold.o -o both && $CC main.o both -o bench";
    for (metric, build, why) in [
        (COST, twice, "changes bench after linking"),
        (SIZE, partial, "both is made by"),
        (SIZE, "$CC -c *.c && $HOSTCC *.o -o bench", "changes bench after linking"),
    ] {
        let result = bisect(&simple(&[]), &format!("{metric} --build '{build}'"));
        assert_found(&result, &["hot.c"]);
        assert_warns(&result, why);
    }
}

#[test]
fn a_program_that_is_packed_by_the_build_and_unpacked_by_prepare_is_still_taken_apart() {
    let options = "--build '$CC *.c -o bench && gzip -k bench' --prepare 'gunzip -f bench.gz'";
    let result = bisect(&simple(&[]), options);
    assert_found(&result, &["hot.c"]);
    assert_warns(&result, "bench.gz differs");
}

#[test]
fn a_unit_that_only_one_side_has_goes_with_the_link() {
    let script = "#!/bin/sh -e
if echo SLOW | $CC -E - | grep -qx SLOW; then extra=quick.c; else extra=fallback.c; fi
$CC main.c cold.c $extra -o bench
";
    let project = simple(&[("quick.c", HOT), ("fallback.c", HOT), ("build.sh", script)]);
    let result = bisect(&project, "--build ./build.sh");
    assert_found(&result, &["(link)"]);
    let notes = result["culprits"][0]["notes"].to_string();
    assert!(notes.contains("Only the bad build has fallback.c"), "{notes}");
}

#[test]
fn two_sources_that_give_the_same_object_on_one_side_stay_apart() {
    let setter = "#ifdef SLOW\nint extra = 500;\n#endif\n";
    let hot = "int extra __attribute__((weak));\nint hot(void) { return extra; }\n";
    let build = "for d in a b c; do $CC -c $d/u.c -o $d/u.o; done; ar qcs libu.a */u.o; \
                 $CC *.c -Wl,--whole-archive libu.a -Wl,--no-whole-archive -o bench";
    let project = simple(&[("hot.c", hot), ("a/u.c", ""), ("b/u.c", setter), ("c/u.c", "")]);
    assert_replayed(&bisect(&project, &format!("--build '{build}'")), "b/u.c");
}

#[test]
fn a_benchmark_that_uses_the_original_instead_of_the_variant_is_refused() {
    let project = simple(&[]);
    // No relocation can see a path that is put together at run time.
    project.write("../where", &project.tree.display().to_string());
    let original = format!("$(cat {})", project.beside("where").display());
    let build = |rpath: &str| {
        format!(
            "cc -shared -fPIC hot.c cold.c -o libw.so && cc main.c -L. -lw -Wl,-rpath,{rpath} -o bench"
        )
    };
    project.shell(&build("$PWD"));
    for (build, run, file) in [
        (build("/none"), format!("LD_LIBRARY_PATH={original} ./bench"), "tree/libw.so"),
        (build("$PWD"), format!("{original}/bench"), "tree/bench"),
    ] {
        let run = project.perfsect(&format!("bisect {COST} {GCC} --build '{build}' --run '{run}'"));
        run.fails(1, &[file, "that the build made"]);
    }
}

#[test]
fn commands_reach_the_tree_from_home_and_the_files_beside_it() {
    let project = simple(&[("../run.sh", "#!/bin/sh\nexec \"$1\"\n")]);
    let arguments = format!(
        "bisect --json {COST} {GCC} --until object --build 'cd ~/tree && $CC *.c -o bench' \
         --run '../run.sh $HOME/tree/bench'"
    );
    let output = project.command(&arguments).env("HOME", project.beside("")).output().unwrap();
    assert_replayed(&Run::from(output).json(0), "hot.c");
    assert!(!project.tree.join("bench").exists());
}

#[test]
fn a_sides_flags_do_not_fail_an_assembly_file_under_werror() {
    let data = "#ifdef SLOW\nchar data[9999] = {1};\n#endif\nint main(void) { return 0; }";
    let project = Project::new(&[("main.c", data), ("empty.s", "")]);
    let build = "$CC -Werror -c empty.s && $CC main.c empty.o -o bench";
    let sides = "--good clang-19 --bad 'clang-19 -DSLOW' --metric size --until flag";
    assert_found(&project.bisect(&format!("{sides} --build '{build}'")), &["-DSLOW"]);
}
