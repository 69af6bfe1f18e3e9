//! Knows a compiler when a build executes one, by whatever path.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use memchr::memmem;
use perfsect_families::{DriverName, language::C};

/// Programs that take a compiler's command, and run it elsewhere or answer from a cache.
const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "icecc", "buildcache"];

/// Text that GCC's and clang's drivers hold, and none of their subprograms.
const MARKS: [&str; 2] = ["-print-prog-name=<prog>", "CCC_OVERRIDE_OPTIONS"];

const GCC_SUBPROGRAMS: [&str; 3] = ["cc1", "cc1plus", "lto1"];

/// Programs with those marks that are no C or C++ drivers. They are left alone unless a family has them.
const OTHER_DRIVERS: &str = "cpp cl gfortran f95 flang gccgo gdc gm2 gccrs gnat gcobol ga68 zig";

/// Static builds of clang reach 200 MB.
const LARGEST_DRIVER: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProgramKind {
    Driver(DriverName),
    Launcher,
    Other,
}

pub fn is_launcher(program: &Path) -> bool {
    LAUNCHERS.contains(&name(program))
}

/// Remembers each program, since a build runs the same few again and again.
#[derive(Default)]
pub struct Programs(HashMap<PathBuf, ProgramKind>);

impl Programs {
    /// `asked` is the path that is executed, and `real` the file that it leads to. A script is none
    /// of these, since the compiler that it calls is seen in its turn.
    pub fn recognise(&mut self, asked: &Path, real: &Path) -> ProgramKind {
        let by_name = DriverName::parse(name(asked)).map(ProgramKind::Driver);
        if name(asked).split(['-', '.']).any(is_other_driver) && by_name.is_none() {
            return ProgramKind::Other;
        }
        let program = match self.0.get(real) {
            Some(known) => *known,
            None => match identify(real) {
                Some(program) => *self.0.entry(real.to_owned()).or_insert(program),
                None => return ProgramKind::Other,
            },
        };
        match program {
            // ccache and distcc stand in for the compiler whose name they are called by.
            ProgramKind::Launcher => by_name.unwrap_or(program),
            _ => program,
        }
    }
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_other_driver(word: &str) -> bool {
    OTHER_DRIVERS.split(' ').any(|other| other == word)
}

/// None if there is no such file yet.
fn identify(real: &Path) -> Option<ProgramKind> {
    let file = fs::metadata(real).ok()?;
    if is_launcher(real) {
        return Some(ProgramKind::Launcher);
    }
    // Every build runs these, and they are too large to search each time. The shims are this program.
    let is_this = |ours: fs::Metadata| (ours.dev(), ours.ino()) == (file.dev(), file.ino());
    let is_known =
        GCC_SUBPROGRAMS.contains(&name(real)) || fs::metadata("/proc/self/exe").is_ok_and(is_this);
    if is_known || !crate::products::is_machine_code(real) {
        return Some(ProgramKind::Other);
    }
    let has_mark = || {
        let bytes = fs::read(real).unwrap_or_default();
        let holds = |text: &str| memmem::find(&bytes, text.as_bytes()).is_some();
        // Any perfsect holds both, as the lines above do.
        MARKS.iter().filter(|mark| holds(mark)).count() == 1
    };
    Some(match DriverName::parse(name(real)) {
        Some(driver) => ProgramKind::Driver(driver),
        None if file.len() <= LARGEST_DRIVER && has_mark() => {
            // A target may be one word, as in `avr-gcc`.
            let has_target = ["-gcc", "-g++"].iter().any(|end| name(real).contains(end));
            ProgramKind::Driver(DriverName { language: &C, is_for_host: !has_target })
        }
        None => ProgramKind::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For a driver, whether it compiles for the host.
    fn recognise(path: impl AsRef<Path>) -> Option<bool> {
        match Programs::default().recognise(path.as_ref(), &path.as_ref().canonicalize().unwrap()) {
            ProgramKind::Driver(name) => Some(name.is_for_host),
            ProgramKind::Launcher | ProgramKind::Other => None,
        }
    }

    #[test]
    fn a_driver_is_known_by_its_name_or_its_contents() {
        let directory = tempfile::tempdir().unwrap();
        for driver in ["/usr/bin/cc", "/usr/bin/g++-11", "/usr/bin/clang-19"] {
            let renamed = directory.path().join("translate");
            fs::copy(driver, &renamed).unwrap();
            assert_eq!(recognise(driver), Some(true));
            assert_eq!(recognise(&renamed), Some(true));
        }
        fs::copy("/usr/bin/gcc", directory.path().join("avr-gcc")).unwrap();
        let avr = recognise(directory.path().join("avr-gcc"));
        assert_eq!(avr, Some(false));
        let cross = recognise("/usr/bin/aarch64-linux-gnu-gcc");
        assert_eq!(cross, Some(std::env::consts::ARCH == "aarch64"));
        for other in ["/usr/bin/cpp", "/usr/bin/gcc-ar", "/usr/bin/ld", "/usr/bin/c99", "/bin/sh"] {
            assert_eq!(recognise(other), None, "{other}");
        }
    }
}
