//! All code that the benchmark runs has a known origin.

use super::{USUAL, assert_replayed, bisect, bisect_size, simple};
use crate::project::{COST, GCC, assert_found, assert_warns};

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
        assert_replayed(&bisect_size(&project, &format!("--build '{build}'")), "hot.c");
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
        assert_replayed(&bisect_size(&project, &options), "hot.c");
    }
}

#[test]
fn the_hosts_compiler_makes_the_builds_own_tools() {
    let tool = "int main(void) {\n#ifdef SLOW\nreturn 1;\n#endif\n}";
    let project = simple(&[("tools/check.c", tool)]);
    let build = "$HOSTCC tools/check.c -o check && ./check && $CC *.c -o bench";
    assert_replayed(&bisect_size(&project, &format!("--build '{build}'")), "hot.c");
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
        assert_replayed(&bisect_size(&project, "--build make"), culprit);
    }
}

#[test]
fn a_prebuilt_library_stays_beside_a_stale_one_that_goes() {
    let makefile = "bench: main.c libcold.a libhot.a\n\t$(CC) $^ -o $@\n\
                    libhot.a:\n\t$(CC) -c hot.c && ar rc $@ hot.o\n";
    let project = simple(&[("Makefile", makefile)]);
    project.shell("gcc -c cold.c && ar rc libcold.a cold.o && rm cold.[co] && make");
    let result = bisect_size(&project, "--build make");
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
    project.shell("gcc -flto -c hot.c -o lto.o");
    assert_eq!(verdict("-flto lto.o", 125)["verdict"], "inconclusive");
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
    assert!(result["cost"]["compiles"].as_u64().unwrap() > 4, "{result:#}");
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
