//! Knows a compiler when a build executes one, by whatever path.

use std::{
    collections::HashMap,
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use memchr::memmem;
use regex::Regex;

/// Programs that take a compiler's command, and run it elsewhere or answer from a cache.
const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "icecc", "buildcache"];

/// Text that GCC's and clang's drivers hold, and none of their subprograms.
const MARKS: [&str; 2] = ["-print-prog-name=<prog>", "CCC_OVERRIDE_OPTIONS"];

const GCC_SUBPROGRAMS: [&str; 3] = ["cc1", "cc1plus", "lto1"];

/// Programs with those marks that are not called as a C or C++ driver is.
const OTHER_DRIVERS: &str = "cpp cl gfortran f95 flang gccgo gdc gm2 gccrs gnat gcobol ga68 zig";

/// Static builds of clang reach 200 MB.
const LARGEST_DRIVER: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    /// GCC's or clang's. `is_for_host` goes by the target in its name.
    Driver {
        is_for_host: bool,
    },
    Rustc,
    Launcher,
    Other,
}

/// The driver that a name like `cc`, `clang++-19` or `aarch64-linux-gnu-gcc` stands for.
pub fn driver_named(name: &str) -> Option<Program> {
    static DRIVER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^((\w+-){2,4})?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[0-9.]+)?$")
            .expect("a valid pattern")
    });
    if !["cc", "++", "clang"].iter().any(|part| name.contains(part)) {
        return None;
    }
    let is_for_host =
        DRIVER.captures(name)?.get(1).is_none() || name.starts_with(env::consts::ARCH);
    Some(Program::Driver { is_for_host })
}

pub fn is_launcher(program: &Path) -> bool {
    LAUNCHERS.contains(&name(program))
}

/// Remembers each program, since a build runs the same few again and again.
#[derive(Default)]
pub struct Programs(HashMap<PathBuf, Program>);

impl Programs {
    /// `asked` is the path that is executed, and `real` the file that it leads to. A script is none
    /// of these, since the compiler that it calls is seen in its turn.
    pub fn recognise(&mut self, asked: &Path, real: &Path) -> Program {
        let by_name = driver_named(name(asked));
        if name(asked).split(['-', '.']).any(is_other_driver) && by_name.is_none() {
            return Program::Other;
        }
        let program = match self.0.get(real) {
            Some(known) => *known,
            None => match identify(real) {
                Some(program) => *self.0.entry(real.to_owned()).or_insert(program),
                None => return Program::Other,
            },
        };
        match program {
            // ccache and distcc stand in for the compiler whose name they are called by.
            Program::Launcher => by_name.unwrap_or(program),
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
fn identify(real: &Path) -> Option<Program> {
    let file = fs::metadata(real).ok()?;
    if is_launcher(real) {
        return Some(Program::Launcher);
    }
    // Every build runs these, and they are too large to search each time. The shims are this program.
    let is_this = |ours: fs::Metadata| (ours.dev(), ours.ino()) == (file.dev(), file.ino());
    let is_known =
        GCC_SUBPROGRAMS.contains(&name(real)) || fs::metadata("/proc/self/exe").is_ok_and(is_this);
    if is_known || !crate::products::is_machine_code(real) {
        return Some(Program::Other);
    }
    let has_mark = || {
        let bytes = fs::read(real).unwrap_or_default();
        let holds = |text: &str| memmem::find(&bytes, text.as_bytes()).is_some();
        // Any perfsect holds both, as the lines above do.
        MARKS.iter().filter(|mark| holds(mark)).count() == 1
    };
    Some(match driver_named(name(real)) {
        Some(driver) => driver,
        None if name(real) == "rustc" => Program::Rustc,
        None if file.len() <= LARGEST_DRIVER && has_mark() => {
            // A target may be one word, as in `avr-gcc`.
            let has_target = ["-gcc", "-g++"].iter().any(|end| name(real).contains(end));
            Program::Driver { is_for_host: !has_target }
        }
        None => Program::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recognise(path: impl AsRef<Path>) -> Program {
        Programs::default().recognise(path.as_ref(), &path.as_ref().canonicalize().unwrap())
    }

    #[test]
    fn a_driver_is_known_by_its_name_or_its_contents() {
        let directory = tempfile::tempdir().unwrap();
        for driver in ["/usr/bin/cc", "/usr/bin/g++-11", "/usr/bin/clang-19"] {
            let renamed = directory.path().join("translate");
            fs::copy(driver, &renamed).unwrap();
            assert_eq!(recognise(driver), Program::Driver { is_for_host: true });
            assert_eq!(recognise(&renamed), Program::Driver { is_for_host: true });
        }
        fs::copy("/usr/bin/gcc", directory.path().join("avr-gcc")).unwrap();
        let avr = recognise(directory.path().join("avr-gcc"));
        assert_eq!(avr, Program::Driver { is_for_host: false });
        let cross = recognise("/usr/bin/aarch64-linux-gnu-gcc");
        assert_eq!(cross, Program::Driver { is_for_host: env::consts::ARCH == "aarch64" });
        for other in ["/usr/bin/cpp", "/usr/bin/gcc-ar", "/usr/bin/ld", "/usr/bin/c99", "/bin/sh"] {
            assert_eq!(recognise(other), Program::Other, "{other}");
        }
    }
}
