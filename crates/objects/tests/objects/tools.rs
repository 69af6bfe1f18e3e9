//! Compiles, links and runs programs. Anything that goes wrong panics with the tool's own words.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(path)
}

/// A file that only this crate's tests use.
pub fn own_source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/objects/sources").join(name)
}

/// A command from words separated by spaces.
pub fn command(words: &str) -> Command {
    let mut words = words.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// The standard output of a command that succeeds, or else what went wrong.
pub fn attempt(command: &mut Command) -> Result<Vec<u8>, String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    Err(format!("{command:?}: {}\n{stdout}{stderr}", output.status))
}

pub fn succeed(command: &mut Command) -> Vec<u8> {
    attempt(command).unwrap_or_else(|failure| panic!("{failure}"))
}

/// A directory to build in.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn compile(&self, compiler: &str, source: &Path) -> Vec<u8> {
        succeed(command(compiler).arg("-c").arg(source).arg("-o").arg(self.path("compiled")));
        fs::read(self.path("compiled")).unwrap()
    }

    /// Links objects and archives into the file `name`. Options come after the inputs.
    pub fn link(&self, linker: &str, inputs: &[&[u8]], name: &str) -> Result<PathBuf, String> {
        let (driver, options) = linker.split_once(' ').unwrap_or((linker, ""));
        let inputs =
            inputs.iter().enumerate().map(|(i, bytes)| self.write(&format!("{i}.o"), bytes));
        let mut link = command(driver);
        link.current_dir(self.path("")).args(inputs).args(options.split_whitespace());
        attempt(link.arg("-o").arg(name)).map(|_| self.path(name))
    }
}

/// The command that runs a program which `linker` made.
pub fn runner(linker: &str, program: &Path) -> Command {
    if linker.contains("aarch64") {
        let mut qemu = command("qemu-aarch64 -L /usr/aarch64-linux-gnu");
        qemu.arg(program);
        qemu
    } else {
        Command::new(program)
    }
}
