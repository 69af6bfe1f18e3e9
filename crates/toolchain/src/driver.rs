//! Turns a side's compiler and a build's arguments into the command that really runs.

use std::path::Path;

use perfsect_model::{
    build::Family,
    spec::{Compiler, Driver},
};
use serde::{Deserialize, Serialize};

use crate::command_line::{Stage, is_assembly, options_for};

/// What a compiler says about itself.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub family: Family,
    /// Its programs are for another kind of processor.
    pub cross: bool,
}

/// From the output of `--version`. GCC's names only the program, which may be `cc`.
pub fn family_of(version: &str) -> Family {
    if version.starts_with("rustc ") {
        Family::Rust
    } else if version.contains("clang version") || version.contains("\nInstalledDir:") {
        Family::Clang
    } else {
        Family::Gcc
    }
}

/// A command in the parts that a response file must keep apart.
pub struct Call {
    pub program: Vec<String>,
    pub arguments: Vec<String>,
}

/// `path` is the build's PATH.
pub fn call(
    compiler: &Compiler,
    driver: &Driver,
    arguments: &[String],
    stage: Stage,
    path: &str,
) -> Call {
    let mut arguments = arguments.to_vec();
    let program = match driver {
        Driver::Host(name) => return Call { program: vec![name.clone()], arguments },
        Driver::Rust => {
            // One object for each crate, so that a crate is the same unit on both sides.
            arguments.extend(compiler.flags.iter().cloned().chain(["-Ccodegen-units=1".into()]));
            return Call { program: compiler.program.clone(), arguments };
        }
        Driver::C => compiler.program.clone(),
        Driver::Cxx => cxx_driver(compiler, path).unwrap_or_else(|| {
            // A C driver compiles C++ by its extension, but leaves out its library.
            if stage == Stage::Link {
                arguments.extend(["-lstdc++".into(), "-lm".into()]);
            }
            compiler.program.clone()
        }),
    };
    let flags = options_for(&compiler.flags, stage);
    // An assembler has no use for most of a side's flags, and under `-Werror` clang then fails.
    if !flags.is_empty() && arguments.iter().any(|word| is_assembly(word)) {
        arguments.push("-Wno-unused-command-line-argument".into());
    }
    arguments.extend(flags);
    Call { program, arguments }
}

fn cxx_driver(compiler: &Compiler, path: &str) -> Option<Vec<String>> {
    if compiler.cxx.is_some() {
        return compiler.cxx.clone();
    }
    let (last, wrappers) = compiler.program.split_last()?;
    let name = Path::new(last).file_name()?.to_str()?;
    if name.contains("++") {
        return Some(compiler.program.clone());
    }
    let (start, c, cxx) = [("clang", "clang++"), ("gcc", "g++"), ("cc", "c++")]
        .into_iter()
        .find_map(|(c, cxx)| Some((name.rfind(c)?, c, cxx)))?;
    let sibling = Path::new(last).with_file_name(format!(
        "{}{cxx}{}",
        &name[..start],
        &name[start + c.len()..]
    ));
    which::which_in(&sibling, Some(path), "/").ok()?;
    Some([wrappers, &[sibling.to_str()?.to_owned()]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(program: &str, flags: &str, stage: Stage, expected: &str) {
        let words = |text| shlex::split(text).unwrap();
        let compiler = Compiler { program: words(program), cxx: None, flags: words(flags) };
        let call = call(&compiler, &Driver::Cxx, &words("-O1"), stage, "/usr/bin");
        assert_eq!([call.program, call.arguments].concat().join(" "), expected);
    }

    #[test]
    fn the_cxx_driver_is_derived_and_the_sides_flags_come_last() {
        check("gcc-12", "-O3 -static", Stage::Compile, "g++-12 -O1 -O3");
        check("env /usr/bin/clang-19", "-DX -s", Stage::Link, "env /usr/bin/clang++-19 -O1 -s");
        check("/opt/slow-gcc", "", Stage::Link, "/opt/slow-gcc -O1 -lstdc++ -lm");
    }
}
