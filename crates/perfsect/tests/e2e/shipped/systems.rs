//! Other linkers, and builds whose units are not the user's source files.

use super::{COUNTED, GCC_SCALAR, assert_ends_in, blend, built_by};
use crate::project::{Project, assert_found, workspace};

#[test]
#[ignore = "slow"]
fn a_unity_build_that_mold_links_is_searched_inside_its_one_file() {
    let project = blend();
    let build = "printf \"#include \\\"%s\\\"\\n\" $PWD/blend.c $PWD/main.c > unity.c && \
                 $CC -O2 -fuse-ld=mold unity.c -o b";
    assert_ends_in(&built_by(&project, GCC_SCALAR, build), "unity.c > blend > tree-vect");
}

#[test]
fn a_module_that_is_compiled_in_two_steps_is_one_unit() {
    let compilers = "--good clang-19 --bad 'clang-19 -fno-vectorize'";
    let result = built_by(&Project::fixture("modules"), compilers, "make && mv bench b");
    assert_ends_in(&result, "mix.cppm > blend@mix(unsigned int const*, int) > LoopVectorizePass");
}

#[test]
#[ignore = "slow"]
fn bazel_is_made_to_build_in_its_copy_of_the_tree() {
    let project = blend();
    let bazel = workspace().join("tests/fixtures/bazel");
    // An earlier build has left its link to outputs elsewhere.
    project.shell(&format!(
        "cp -r '{}'/. . && mkdir ../old && ln -s $PWD/../old bazel-bin",
        bazel.display()
    ));
    let build =
        "bazel build --experimental_repository_disable_download -c opt //:b && cp bazel-bin/b b";
    let result = built_by(&project, "--good gcc-12 --bad gcc-11", build);
    assert_found(&result, &["blend.c > blend > tree-vect"]);
}

#[test]
fn a_whole_build_is_served_the_object_of_a_module() {
    let compilers = "--good clang-19 --bad 'clang-19 -fno-vectorize' --until object";
    let build = "--build 'make && cat bench Makefile > b && chmod +x b'";
    let result = Project::fixture("modules").bisect(&format!("{COUNTED} {compilers} {build}"));
    assert_found(&result, &["-fno-vectorize > mix.cppm"]);
    assert!(result["warnings"].to_string().contains("whole"), "{result:#}");
}
