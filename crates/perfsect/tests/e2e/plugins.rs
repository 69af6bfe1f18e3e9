//! The pass plugins in tests/fixtures, compiled once for all tests.

use std::{fs, path::PathBuf, sync::OnceLock};

use crate::project::{Project, workspace};

/// The name that each plugin's entry point gets, and its source.
const PLUGINS: [(&str, &str); 3] = [
    ("quadratic", "quadratic-plugin/plugin.cpp"),
    ("losing", "losing-plugin/plugin.cpp"),
    ("history", "plugin-history/compiler/plugin.cpp"),
];

/// Puts `plugins.o` beside the tree, and returns its path. It has all the plugins, because reading
/// LLVM's headers takes longer than a test does.
pub fn provide(project: &Project) -> PathBuf {
    static OBJECT: OnceLock<Vec<u8>> = OnceLock::new();
    let object = project.beside("plugins.o");
    let compile = || {
        let parts = PLUGINS.map(|(name, source)| {
            let source = workspace().join("tests/fixtures").join(source);
            let entry = "llvmGetPassPluginInfo";
            format!("#define {entry} {name}\n#include {source:?}\n#undef {entry}\n")
        });
        project.write("../plugins.cpp", &parts.concat());
        project.shell(
            "clang++-19 -std=c++17 -fno-rtti -fPIC -I$(llvm-config-19 --includedir) -c \
             ../plugins.cpp -o ../plugins.o",
        );
        fs::read(&object).unwrap()
    };
    fs::write(&object, OBJECT.get_or_init(compile)).unwrap();
    object
}
