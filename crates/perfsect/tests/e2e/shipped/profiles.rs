//! Builds that instrument, train and build again.

use std::fs;

use super::{
    CLANG_SCALAR, GCC_SCALAR, assert_ends_in, assert_notes, blend, built_by, languages::blend_crate,
};

const GCC_BUILD: &str = "$CC -O2 $LTO -fprofile-generate -c *.c && $CC $LTO -fprofile-generate *.o -o b && \
                         ./b && $CC -O2 $LTO -fprofile-use -c *.c && $CC -O2 $LTO *.o -o b";
const CLANG_BUILD: &str = "$CC -O2 $LTO -fprofile-instr-generate *.c -o b && ./b && \
                           llvm-profdata merge default.profraw -o b.profdata && \
                           $CC -O2 $LTO -fno-unroll-loops -fprofile-instr-use=b.profdata *.c -o b";

#[test]
#[ignore = "slow"]
fn each_side_trains_once_and_a_pass_is_found_under_its_profile() {
    let project = blend();
    let log = project.beside("trainings");
    let build = GCC_BUILD.replace("./b &&", &format!("./b >> {} &&", log.display()));
    assert_ends_in(&built_by(&project, GCC_SCALAR, &build), "blend.c > blend > tree-vect");
    assert_eq!(fs::read_to_string(log).unwrap().lines().count(), 2);
}

#[test]
fn a_profile_that_differs_is_told_from_a_compiler_that_does() {
    let project = blend();
    // The bad side's training never calls `blend`, which is then optimised for size.
    let main = fs::read_to_string(project.tree.join("main.c")).unwrap();
    project.write("main.c", &main.replace("r < 200", "r < (n > 1 ? TRAINED : 200)"));
    project.write("../slow-gcc", "#!/bin/sh\nexec gcc-12 \"$@\" -UTRAINED -DTRAINED=0\n");
    let build = GCC_BUILD.replace("$LTO", "-DTRAINED=200").replace("./b &&", "./b train &&");
    let result = built_by(&project, "--good gcc-12 --bad ../slow-gcc", &build);
    assert_notes(assert_ends_in(&result, "blend > profile"), "different counts");
}

#[test]
#[ignore = "slow"]
fn each_release_of_clang_gets_its_own_llvm_profdata() {
    // Neither release reads the other's raw profiles.
    let compilers = "--good clang-22 --bad 'clang-19 -fno-vectorize'";
    let result = built_by(&blend(), compilers, CLANG_BUILD);
    assert_ends_in(&result, "blend.c > blend > loop-vectorize");
}

#[test]
#[ignore = "slow"]
fn profiles_and_lto_go_together() {
    let project = blend();
    assert_ends_in(
        &built_by(&project, GCC_SCALAR, &GCC_BUILD.replace("$LTO", "-flto")),
        "blend > tree-vect",
    );
    let build = CLANG_BUILD.replace("$LTO", "-flto=thin -fuse-ld=lld");
    assert_ends_in(&built_by(&project, CLANG_SCALAR, &build), "blend > LoopVectorizePass");
}

#[test]
#[ignore = "slow"]
fn rustc_is_searched_under_its_profile() {
    let build = "rustc -O -Cprofile-generate=raw b.rs && ./b && llvm-profdata merge raw -o b.profdata && \
                 rustc -O -Cprofile-use=$PWD/b.profdata b.rs";
    let compilers = "--good conda:rust=1.85.1 --bad 'conda:rust=1.85.1 -Cno-vectorize-loops'";
    assert_ends_in(&built_by(&blend_crate(), compilers, build), "b::blend > LoopVectorizePass");
}
