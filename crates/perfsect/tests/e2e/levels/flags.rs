//! The flag level.

use super::{PLANT, bisect, bisect_size, number, planted};
use crate::project::{COST, Project, assert_found, chains, slow};

#[test]
fn only_the_flags_that_matter_are_named() {
    let project = planted(&[0, 300], "sum");
    let result = bisect(
        &project,
        "--good 'gcc -fno-plt' --bad 'gcc -fstack-protector-all -DSLOW -g' --until function",
    );
    assert_found(&result, &["-DSLOW > f1.c > f1"]);
    assert_found(&bisect(&project, "--good gcc --bad 'gcc -g -DSLOW' --until flag"), &["-DSLOW"]);
}

#[test]
fn each_of_two_flags_has_only_its_own_function() {
    let source = "#include \"plant.h\"\nvoid a(void) { GROW(A); }\nvoid b(void) { GROW(B); }";
    let project = Project::new(&[("plant.h", PLANT), ("k.c", source)]);
    let sides = "--good 'gcc -DA=1 -DB=2' --bad 'gcc -DA=300 -DB=200'";
    let result = bisect_size(&project, &format!("{sides} --until function"));
    assert_found(&result, &["-DA=300 > k.c > a", "-DB=200 > k.c > b"]);
    let flag = &result["culprits"][0];
    let function = &flag["culprits"][0]["culprits"][0];
    assert!((number(&flag["share"]) - number(&function["share"])).abs() < 0.05, "{result:#}");
}

#[test]
fn a_flag_gets_the_part_of_its_slowdown_that_is_spread_too() {
    let project = Project::new(&[("plant.h", PLANT)]);
    for (i, bytes) in [512].into_iter().chain([32; 16]).enumerate() {
        let source = format!("#include \"plant.h\"\nvoid f{i}(void) {{ GROW(EXTRA({bytes})); }}");
        project.write(&format!("f{i}.c"), &source);
    }
    let result = bisect_size(&project, "--good gcc --bad 'gcc -DIDLE -DSLOW' --until object");
    assert_found(&result, &["-DSLOW > f0.c"]);
    assert!(number(&result["culprits"][0]["share"]) > 0.9, "{result:#}");
}

#[test]
fn a_flag_for_the_whole_program_is_found_by_whole_builds() {
    let main = "int f(int);\nint main(void) { return f(0); }";
    let library = "int f(int x) { return 7 * x; }\nint unused(int x) { return x / 7 + x % 11; }";
    let project = Project::new(&[("main.c", main), ("f.c", library)]);
    let sides = "--good 'clang-22 -flto' --bad 'clang-22 -g -DUNUSED'";
    let build = "--build '$CC -O2 -c *.c && $CC -O2 -fuse-ld=lld *.o -o b'";
    let result = project.bisect(&format!("{sides} {build} --metric size --until flag"));
    assert_found(&result, &["without -flto"]);
}

#[test]
fn a_flag_is_not_blamed_for_what_the_cpp_drivers_do() {
    let source = "#include \"plant.h\"\nvoid f() { GROW(EXTRA(400)); }";
    let project =
        Project::new(&[("plant.h", PLANT), ("k.cpp", source), ("../slow-g++", &slow("g++"))]);
    let result = project.bisect(
        "--good gcc --bad 'gcc -g' --good-cxx g++ --bad-cxx ../slow-g++ --metric size \
         --build '$CXX -O2 -shared k.cpp -o k.so' --until object",
    );
    assert_found(&result, &["k.cpp"]);
}

#[test]
fn a_flag_that_a_level_or_a_release_implies_is_found() {
    let source = "void add(float *restrict a, float *restrict b, int n) { for (int i = 0; i < n; i++) a[i] += b[i]; }
void fixed(int *restrict a, int *restrict b) { for (int i = 0; i < 1024; i++) a[i] = a[i] * b[i] + b[i] / 7; }";
    let project = Project::new(&[("k.c", source)]);
    let build = "--metric size --min-effect 0.5% --build '$CC -O2 -shared k.c -o k.so'";
    let result = project.bisect(&format!("--good gcc-11 --bad gcc-12 --until flag {build}"));
    assert_found(&result, &["-ftree-loop-vectorize"]);
    assert_eq!(result["culprits"][0]["implied_by"], "gcc-12");
    assert_eq!(result["culprits"][0]["lowest_optimisation"], "-O2");

    let result =
        project.bisect(&format!("--good 'gcc-12 -O2' --bad 'gcc-12 -O3' --until function {build}"));
    assert_found(&result, &["-fvect-cost-model=dynamic > k.c > add"]);
    assert_eq!(result["culprits"][0]["implied_by"], "-O3");
}

/// GCC 11 lists -frename-registers as enabled and GCC 12 as disabled, but neither does it at -O2.
#[test]
fn an_option_that_a_release_misreports_is_not_blamed() {
    // The cost is high from GCC 12 on, unless the option is spelt out.
    let source = "#include <stdio.h>\nint main(void) { printf(\"cost %d\\n\", COST); }\n";
    let wrapper = |gcc: &str, cost: u32| {
        format!(
            "#!/bin/sh\ncase \"$*\" in *-frename-registers*) cost=101;; *) cost={cost};; esac\n\
             exec {gcc} -DCOST=$cost \"$@\"\n"
        )
    };
    let (good, bad) = (wrapper("gcc-11", 100), wrapper("gcc-12", 150));
    let project = Project::new(&[("main.c", source), ("../old-gcc", &good), ("../new-gcc", &bad)]);
    let result = project.bisect(&format!(
        "--good ../old-gcc --bad ../new-gcc --build '$CC -O2 main.c -o bench' --run ./bench {COST}"
    ));
    assert_found(&result, &["main.c > main"]);
    assert!(result["culprits"][0]["flags"].is_null(), "{result:#}");
}

#[test]
fn the_demo_reaches_its_function() {
    let result = Project::new(&[]).perfsect("demo --json --until function").json(0);
    assert!(
        chains(&result).contains(&"-fno-tree-vectorize > filters.c > blend".into()),
        "{result:#}"
    );
}
