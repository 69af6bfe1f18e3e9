//! A sample of the sweep's mixes of Lua: a few files, with the rest unoptimised to save time.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use perfsect_model::task::Grain;

use crate::subject::{Compiled, Subject, Unit, linkers, output};
use crate::tools::{Scratch, own_source, succeed};

/// An interpreter with computed gotos, and a parser made of statics that GCC clones.
const MIXED: [&str; 2] = ["lvm.c", "lparser.c"];

fn sources() -> PathBuf {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let lua = workspace.join("target/lua");
    succeed(Command::new(workspace.join("scripts/fetch-lua")).arg(&lua));
    lua.join("src")
}

#[test]
fn lua_between_compilers() {
    let (sources, scratch) = (sources(), Scratch::new());
    let fixed: Vec<_> = (fs::read_dir(&sources).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|file| file.extension().is_some_and(|extension| extension == "c"))
        .filter(|file| !MIXED.iter().chain(&["luac.c"]).any(|name| file.ends_with(name)))
        .map(|file| scratch.compile("gcc-12 -DLUA_USE_POSIX", &file))
        .collect();
    let [clang_14, clang_22, gcc_11, gcc_12] =
        ["clang-14", "clang-22", "gcc-11", "gcc-12"].map(|compiler| {
            let compiler = format!("{compiler} -O2 -DLUA_USE_POSIX");
            MIXED.map(|name| Compiled::new(&compiler, &sources.join(name)))
        });
    let script = own_source("workout.lua");
    let (linkers, arguments) = (linkers("-lm"), [&*script]);
    let unmixed: Vec<_> = gcc_12.iter().map(|c| &c.object).chain(&fixed).map(|o| &**o).collect();
    let expected = output(&linkers[0], &unmixed, &arguments);

    for (good, bad) in [(&clang_14, &clang_22), (&gcc_11, &gcc_12), (&gcc_12, &clang_22)] {
        let subject = Subject {
            units: good.iter().zip(bad).map(|(g, b)| Unit::new([g, b], Grain::Fine)).collect(),
            fixed: fixed.clone(),
            linkers: &linkers,
            arguments: &arguments,
            expected: expected.clone(),
        };
        // Otherwise a search could not blame the interpreter alone.
        let mut groups = subject.units[0].mixer.groups().iter();
        assert!(
            groups.any(|group| matches!(&group.functions[..], [f] if f.name == "luaV_execute"))
        );
        (0..3).for_each(|seed| subject.check(seed).unwrap());
    }
}
