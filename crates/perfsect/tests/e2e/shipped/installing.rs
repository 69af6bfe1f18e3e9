//! Builds that strip and install what they have linked.

use super::{GCC_SCALAR, assert_ends_in, blend, built_by};
use crate::project::{GCC, Project, SIZE, assert_warns};

#[test]
fn a_program_is_relinked_though_cmake_strips_it_and_changes_its_library_path() {
    let project = blend();
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(b C)\nset(CMAKE_C_FLAGS -O2)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)\nadd_library(blend SHARED blend.c)\nadd_executable(b main.c)
target_link_libraries(b blend)\ninstall(TARGETS b blend)\n",
    );
    // Without its directory, the program runs only if it has the installed path.
    let build = "cmake -B out && cmake --build out && cmake --install out --strip --prefix dist && rm -r out";
    let options = "--metric instructions --run dist/bin/b";
    let result = project.bisect(&format!("{GCC_SCALAR} {options} --build '{build}'"));
    assert_ends_in(&result, "blend.c > blend");
}

#[test]
fn split_debug_information_costs_no_build_but_a_payload_does() {
    let project = Project::new(&[(
        "b.c",
        "int main(void) {\n#ifdef SLOW\n__asm__(\".skip 900, 0x90\");\n#endif\n}\n",
    )]);
    let after = |step: &str| {
        let build =
            format!("$CC -g b.c -o linked && objcopy --only-keep-debug linked b.debug && {step}");
        project.bisect(&format!("{GCC} {SIZE} --run ./b --build '{build}'"))
    };
    let split = "objcopy --strip-all --add-gnu-debuglink=b.debug linked b";
    assert_ends_in(&after(split), "b.c > main");
    assert_warns(&after("strip linked -o b && cat b.debug >> b"), "changes b after linking");
}

#[test]
fn a_python_extension_is_relinked_where_pip_put_it() {
    let project = blend();
    let module = "#include <Python.h>\nvoid blend(int *, const int *, int);\nint a[4096], b[4096];
static PyModuleDef module = {PyModuleDef_HEAD_INIT, \"native\"};
PyMODINIT_FUNC PyInit_native(void) { blend(a, b, 1); return PyModule_Create(&module); }\n";
    let setup = "from setuptools import Extension, setup
native = Extension('fast.native', ['module.c', 'blend.c'], extra_link_args=['-s'])
setup(name='fast', version='1', packages=['fast'], ext_modules=[native])\n";
    project.write("module.c", module);
    project.write("setup.py", setup);
    project.write("fast/__init__.py", "from . import native\n");
    let build = "/usr/bin/python3 -m pip install --no-index --no-build-isolation --target site .";
    let options =
        "--metric size --min-effect 0.1% --run 'cd site && /usr/bin/python3 -c \"import fast\"'";
    let compilers = "--good gcc-12 --bad 'gcc-12 -funroll-all-loops'";
    let result = project.bisect(&format!("{compilers} {options} --build '{build}'"));
    assert_ends_in(&result, "blend.c > blend");
}

#[test]
#[ignore = "slow"]
fn a_stripped_program_is_searched_down_to_a_pass() {
    let build = "$CC -O2 -flto *.c -o b && strip b";
    assert_ends_in(&built_by(&blend(), GCC_SCALAR, build), "blend > tree-vect");
}
