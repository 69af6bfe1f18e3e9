//! Turns a side's compiler and a build's arguments into the command that really runs.

mod cc;
mod rustc;

use std::path::Path;

use perfsect_model::{
    build::Family,
    spec::{Compiler, Driver},
};
use serde::{Deserialize, Serialize};

use crate::{command_line::Stage, response_file::Syntax};

/// What a compiler says about itself.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub family: Family,
    /// Its programs are for another kind of processor.
    pub cross: bool,
    /// The first number of its version.
    pub release: Option<u32>,
}

impl Identity {
    /// Whether, in a command that compiles and links, profiles are named after the program.
    pub fn names_files_after_program(self) -> bool {
        self.family == Family::Gcc && self.release.is_some_and(|release| release >= 11)
    }
}

/// From the output of `--version`. A vendor's own version stands in brackets before GCC's.
pub fn release_of(version: &str) -> Option<u32> {
    let line = version.lines().next()?;
    let after =
        line.split_once("version ").or(line.split_once(") ")).map_or(line, |(_, rest)| rest);
    after.split(' ').find_map(|word| word.split_once('.')?.0.parse().ok())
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
    pub syntax: Syntax,
}

/// `path` is the build's PATH.
pub fn call(
    compiler: &Compiler,
    driver: &Driver,
    arguments: &[String],
    stage: Stage,
    path: &str,
) -> Call {
    let (own, flags) = (compiler.program.clone(), &compiler.flags);
    let (program, arguments) = match driver {
        Driver::Host(name) => (vec![name.clone()], arguments.to_vec()),
        Driver::Rust => (own, rustc::with_flags(arguments, flags)),
        Driver::C => (own, cc::with_flags(arguments, flags, stage, false)),
        Driver::Cxx => match cxx_driver(compiler, path) {
            Some(cxx) => (cxx, cc::with_flags(arguments, flags, stage, true)),
            None => {
                let mut arguments = cc::with_flags(arguments, flags, stage, false);
                // A C driver compiles C++ by its extension, but leaves out its library.
                if stage == Stage::Link {
                    arguments.extend(["-lstdc++".into(), "-lm".into()]);
                }
                (own, arguments)
            }
        },
    };
    Call { program, arguments, syntax: Syntax::of(driver) }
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
    fn the_release_is_the_compilers_own() {
        for (version, release) in [
            ("gcc-12 (Debian 12.2.0-14) 12.2.0", 12),
            ("gcc (crosstool-NG 1.25.0) 8.5.0 20210514 (Red Hat 8.5.0-4)", 8),
            ("Debian clang version 19.1.7 (3~deb12u1)", 19),
            ("rustc 1.95.0 (59807616e 2026-04-14)", 1),
        ] {
            assert_eq!(release_of(version), Some(release));
        }
    }

    #[test]
    fn the_cxx_driver_is_derived_and_the_sides_flags_come_last() {
        check("gcc-12", "-O3 -static", Stage::Compile, "g++-12 -O1 -O3");
        check("env /usr/bin/clang-19", "-DX -s", Stage::Link, "env /usr/bin/clang++-19 -O1 -s");
        check("/opt/slow-gcc", "", Stage::Link, "/opt/slow-gcc -O1 -lstdc++ -lm");
    }
}
