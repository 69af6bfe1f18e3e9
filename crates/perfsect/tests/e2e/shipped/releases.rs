//! Real releases from conda-forge. These need micromamba and the network.

use super::{
    assert_ends_in, blend, built_by,
    languages::{FORTRAN_BUILD, blend_crate, blend_module},
};
use crate::project::{Project, SIZE, assert_found};

const TO_TICK: &str = "--until transformation";

#[test]
#[ignore = "slow"]
fn gcc_13_to_16_are_searched_down_to_a_tick() {
    for release in 13..=16 {
        let gcc = format!("conda:gcc={release}");
        let compilers = format!("{TO_TICK} --good {gcc} --bad '{gcc} -fno-tree-vectorize'");
        let result = built_by(&blend(), &compilers, "$CC -O2 *.c -o b");
        assert_ends_in(&result, "blend.c > blend > tree-vect > vect_loop:1");
        assert!(result["good"].as_str().unwrap().starts_with(&format!("{gcc}.")), "{result:#}");
    }
}

#[test]
#[ignore = "slow"]
fn clang_17_to_23_are_searched_down_to_a_pass_and_from_22_to_a_tick() {
    for release in 17..=23 {
        let project = blend();
        let straight = "(a[0] ^ b[0]) + w, a[1] = (a[1] ^ b[1]) + w, a[2] = (a[2] ^ b[2]) + w, a[3] = (a[3] ^ b[3]) + w";
        project.shell(&format!(
            "sed -i 's/i++) a.i. = .*/i += 4, a += 4, b += 4) a[0] = {straight};/' blend.c"
        ));
        let clang = format!("conda:clang={release}");
        let compilers = format!("{TO_TICK} --good {clang} --bad '{clang} -fno-slp-vectorize'");
        let result =
            built_by(&project, &compilers, "$CC -O2 -fno-vectorize -fno-unroll-loops *.c -o b");
        let end =
            if release < 22 { "SLPVectorizerPass" } else { "slp-vectorizer > slp-vectorized:0-1" };
        assert_ends_in(&result, &format!("blend.c > blend > {end}"));
    }
}

#[test]
#[ignore = "slow"]
fn a_fetched_fortran_compiler_brings_its_library_to_the_runs() {
    let compilers = "--good conda:gfortran=15 --bad 'conda:gfortran=13 -fno-tree-vectorize'";
    assert_ends_in(
        &built_by(&blend_module(), compilers, FORTRAN_BUILD),
        "__kernels_MOD_blend > tree-vect",
    );
}

#[test]
#[ignore = "slow"]
fn two_releases_of_rustc_are_searched_down_to_a_pass() {
    let compilers = "--good conda:rust=1.80 --bad 'conda:rust=1.85 -Cno-vectorize-loops'";
    let result = built_by(&blend_crate(), compilers, "$RUSTC -O b.rs");
    assert_ends_in(&result, "b > b::blend > LoopVectorizePass");
}

#[test]
#[ignore = "slow"]
fn a_worker_fetches_the_releases_between_the_ends() {
    let source = "int main(void) {\n#if __GNUC__ > 13\n__asm__(\".skip 900, 0x90\");\n#endif\n}\n";
    let releases = "--releases conda:gcc=13.4.0,conda:gcc=14.3.0,conda:gcc=15.2.0 --until commit";
    let project = Project::new(&[("b.c", source)]);
    let result = project.bisect(&format!("{SIZE} {releases} --build '$CC b.c -o b'"));
    assert_found(&result, &["conda:gcc=14.3.0"]);
}
