//! Other linkers, and builds whose units are not the user's source files.

use super::{GCC_SCALAR, assert_ends_in, blend, built_by};
use crate::project::Project;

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
