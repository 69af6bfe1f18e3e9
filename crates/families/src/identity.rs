//! Which compiler a side has, and which of the programs that a build runs it takes the place of.

use std::env::consts::ARCH;

use perfsect_model::{Digest, spec::Driver};
use serde::{Deserialize, Serialize};

use crate::{
    family::Family,
    language::Language,
    registry::{self, UNRECOGNISED},
};

/// What a compiler says about itself.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub family: &'static dyn Family,
    /// Its programs are for another kind of processor.
    pub cross: bool,
    /// The first number of its version.
    pub release: Option<u32>,
    /// Stands for all that it says of its version.
    pub version: Digest,
}

impl Identity {
    /// `version` is the output of `--version`. `ask` runs the compiler with other arguments, and
    /// gives what it prints, or nothing if it fails.
    pub fn of<E>(
        version: &str,
        flags: &[String],
        mut ask: impl FnMut(&[&str]) -> Result<String, E>,
    ) -> Result<Self, E> {
        let family = registry::detect(version, &mut ask)?.unwrap_or(UNRECOGNISED);
        let mut cross = false;
        if let Some(option) = family.target_option() {
            let said = ask(&Vec::from_iter(flags.iter().map(String::as_str).chain([option])))?;
            cross = said.lines().last().is_some_and(|target| {
                let is_32_bit = ARCH == "x86_64" && target.get(2..4) == Some("86");
                !target.starts_with(ARCH) && !is_32_bit
            });
        }
        Ok(Self {
            family,
            cross,
            release: release_of(version),
            version: Digest::of(version.as_bytes()),
        })
    }

    /// Whether the side's compiler runs in place of such a driver. A cross build keeps the host's own
    /// compilers, for the tools that it runs.
    pub fn replaces(&self, name: DriverName) -> bool {
        self.family.languages().contains(&name.language) && name.is_for_host != self.cross
    }

    /// Whether such a driver stays the host's, but has its calls recorded. A build in another language
    /// may link with a C driver, or have some C of its own.
    pub fn records(&self, name: DriverName) -> bool {
        !self.family.languages().contains(&name.language) && name.language.is_c_or_cxx()
    }

    /// What runs for a program that is replaced or recorded. Only a recorded one goes by its path.
    pub fn driver(&self, program: &str) -> Driver {
        if program.contains('/')
            || DriverName::parse(program).is_some_and(|name| self.records(name))
        {
            Driver::Host(program.to_owned())
        } else if program.contains("++") {
            Driver::Cxx
        } else {
            Driver::Main
        }
    }
}

/// A vendor's own version stands in brackets before GCC's.
fn release_of(version: &str) -> Option<u32> {
    let line = version.lines().next()?;
    let after =
        line.split_once("version ").or(line.split_once(") ")).map_or(line, |(_, rest)| rest);
    after.split(' ').find_map(|word| word.split_once('.')?.0.parse().ok())
}

/// What a name like `cc`, `clang++-19` or `aarch64-linux-gnu-gcc` says of a driver.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DriverName {
    pub language: &'static Language,
    /// It names no target, or the host's.
    pub is_for_host: bool,
}

impl DriverName {
    /// None if no language has a driver of this name.
    pub fn parse(name: &str) -> Option<Self> {
        let is_version = |end: &str| end.bytes().all(|c| c.is_ascii_digit() || c == b'.');
        let split = name.rsplit_once('-').filter(|(_, end)| !end.is_empty() && is_version(end));
        let unversioned = split.map_or(name, |(start, _)| start);
        // A target has two to four words, which tells it from the start of `c99-gcc` or `slow-gcc`.
        let is_target = |start: &str| {
            let is_word = |word: &str| {
                !word.is_empty() && word.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
            };
            start.strip_suffix('-').is_some_and(|target| {
                (2..=4).contains(&target.split('-').count()) && target.split('-').all(is_word)
            })
        };
        registry::languages().find_map(|language| {
            let mut starts =
                language.drivers.iter().filter_map(|own| unversioned.strip_suffix(own));
            let start = starts.find(|start| start.is_empty() || is_target(start))?;
            Some(Self { language, is_for_host: start.is_empty() || start.starts_with(ARCH) })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, process::Command};

    use super::*;

    /// `version` takes the place of the program's own, as a wrapper's may.
    fn identify(program: &str, flags: &[String], version: Option<&str>) -> Identity {
        let ask = |arguments: &[&str]| {
            let output = Command::new(program).args(arguments).output().unwrap();
            Ok::<_, Infallible>(String::from_utf8(output.stdout).unwrap())
        };
        let own = ask(&["--version"]).unwrap();
        Identity::of(version.unwrap_or(&own), flags, ask).unwrap()
    }

    #[test]
    fn a_compiler_is_known_by_its_version_or_else_by_its_macros() {
        for (program, version, family) in [
            ("cc", None, "gcc"),
            ("g++-11", None, "gcc"),
            ("clang-14", None, "clang"),
            ("rustc", None, "rust"),
            ("opt-19", None, "opt"),
            ("clang-19", Some("a wrapper 1.0"), "clang"),
            ("gcc-12", Some("a wrapper 1.0"), "gcc"),
        ] {
            let identity = identify(program, &[], version);
            assert_eq!((identity.family.name(), identity.cross), (family, false), "{program}");
        }
        assert!(identify("clang-19", &["--target=riscv64-linux-gnu".into()], None).cross);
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
    fn a_side_stands_in_for_the_drivers_of_its_own_languages_and_target() {
        let host = |program: &str| Some(Driver::Host(program.into()));
        let (c, rust) = (identify("gcc-12", &[], None), identify("rustc", &[], None));
        let cross = Identity { cross: true, ..c };
        for (side, program, expected) in [
            (c, "clang-19", Some(Driver::Main)),
            (c, &format!("{ARCH}-linux-gnu-g++-12.2"), Some(Driver::Cxx)),
            (c, "vax-dec-ultrix-gcc", None),
            (c, "rustc", None),
            (cross, "vax-dec-ultrix-gcc", Some(Driver::Main)),
            (cross, "cc", None),
            (rust, "rustc", Some(Driver::Main)),
            (rust, "c++", host("c++")),
        ] {
            let name = DriverName::parse(program).unwrap();
            let is_intercepted = side.replaces(name) || side.records(name);
            assert_eq!(is_intercepted.then(|| side.driver(program)), expected, "{program}");
        }
        for other in ["c99-gcc", "gcc-ar-12", "clang-format", "distcc", "gcc-", ""] {
            assert_eq!(DriverName::parse(other), None, "{other}");
        }
    }
}
