//! Links, audits and runs seeded random mixes of the mixing fixtures and of Lua, and prints a table.
//!
//! Usage: `sweep LUA_DIR [MIXES]`, after `scripts/fetch-lua LUA_DIR`. It fails if any mix does.

#[path = "../../tests/objects/audit.rs"]
mod audit;
#[path = "../../tests/objects/subject.rs"]
mod subject;
#[path = "../../tests/objects/tools.rs"]
mod tools;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use perfsect_model::task::Grain;
use subject::{Compiled, Subject, Unit, linkers, output};
use tools::{Scratch, fixture, own_source};

const PAIRS: [[&str; 2]; 3] =
    [["clang-14", "clang-22"], ["gcc-11", "gcc-12"], ["gcc-12", "clang-22"]];
const OPTIONS: &str = "-O2 -DLUA_USE_POSIX";

struct Program {
    name: &'static str,
    mixed: Vec<PathBuf>,
    driver: Option<PathBuf>,
    script: Option<PathBuf>,
}

fn main() -> ExitCode {
    let mut arguments = env::args().skip(1);
    let (Some(lua), Ok(mixes)) =
        (arguments.next(), arguments.next().map_or(Ok(200), |n| n.parse()))
    else {
        eprintln!("usage: sweep LUA_DIR [MIXES]");
        return ExitCode::from(2);
    };
    let lua = fs::canonicalize(Path::new(&lua).join("src")).expect("LUA_DIR/src");
    let scratch = Scratch::new();
    println!("| Program | Good + bad | Groups | Largest | Failed mixes |");
    println!("|---|---|---|---|---|");
    let mut failures = 0;
    for program in programs(&lua, &scratch) {
        let mut builds = HashMap::new();
        for pair in PAIRS {
            for compiler in pair {
                builds.entry(compiler).or_insert_with(|| compile(compiler, &program.mixed));
            }
            failures += sweep(&program, pair, pair.map(|compiler| &*builds[compiler]), mixes);
        }
    }
    ExitCode::from(u8::from(failures > 0))
}

fn programs(lua: &Path, scratch: &Scratch) -> [Program; 4] {
    let mut files: Vec<_> = fs::read_dir(lua).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|e| e == "c") && !file.ends_with("luac.c"));
    files.sort();
    // In one unit nearly every function is static, which is the hard case.
    let mut whole = format!(
        "#define LUA_CORE\n#define LUA_LIB\n#include {:?}\n#include {:?}\n\
         #undef LUAI_FUNC\n#undef LUAI_DDEC\n#undef LUAI_DDEF\n\
         #define LUAI_FUNC static\n#define LUAI_DDEC(declaration) static declaration;\n\
         #define LUAI_DDEF static\n",
        lua.join("lprefix.h"),
        lua.join("luaconf.h"),
    );
    whole.extend(files.iter().map(|file| format!("#include {file:?}\n")));

    let script = own_source("workout.lua");
    let lua = |name, mixed| Program { name, mixed, driver: None, script: Some(script.clone()) };
    let nasty = |name, driver| Program {
        name,
        mixed: vec![fixture("mixing").join(name)],
        driver: Some(fixture("mixing").join(driver)),
        script: None,
    };
    [
        nasty("nasty.c", "nasty_main.c"),
        nasty("nastyxx.cpp", "nastyxx_main.cpp"),
        lua("Lua, every file mixed", files),
        lua("Lua as one file", vec![scratch.write("whole.c", whole)]),
    ]
}

fn compile(compiler: &str, sources: &[PathBuf]) -> Vec<Compiled> {
    sources.iter().map(|source| Compiled::new(&format!("{compiler} {OPTIONS}"), source)).collect()
}

/// Prints one row, and returns how many mixes failed.
fn sweep(program: &Program, pair: [&str; 2], [good, bad]: [&[Compiled]; 2], mixes: u64) -> usize {
    let linkers = linkers("-lm -lstdc++");
    let fixed: Vec<_> =
        compile(pair[0], program.driver.as_slice()).into_iter().map(|c| c.object).collect();
    let arguments: Vec<_> = program.script.as_deref().into_iter().collect();
    let unmixed: Vec<_> = good.iter().map(|c| &c.object).chain(&fixed).map(Vec::as_slice).collect();
    let subject = Subject {
        units: good
            .iter()
            .zip(bad)
            .map(|(good, bad)| Unit::new([good, bad], Grain::Fine))
            .collect(),
        expected: output(&linkers[0], &unmixed, &arguments),
        fixed,
        linkers: &linkers,
        arguments: &arguments,
    };
    let failures = (0..mixes)
        .filter_map(|seed| subject.check(seed).err().map(|why| eprintln!("seed {seed}: {why}")))
        .count();

    let groups = || subject.units.iter().flat_map(|unit| unit.mixer.groups());
    println!(
        "| {} | {} | {} | {} | {failures} of {mixes} |",
        program.name,
        pair.join(" + "),
        groups().count(),
        groups().map(|group| group.functions.len()).max().unwrap_or(0),
    );
    failures
}
