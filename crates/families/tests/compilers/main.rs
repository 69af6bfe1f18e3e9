//! Drives the real compilers. A missing one fails its tests.

mod cases;
mod control;
mod dump;
mod evidence;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection, ObjectSymbol};
use perfsect_families::CompileProcess;
use perfsect_model::{
    Digest,
    pass::{Alteration, Listing, PipelinePoint, Support},
};
use perfsect_passes::{CompileDriver, CompileOutcome, ControlledCompile};
use tempfile::TempDir;

const CLANGS: [&str; 4] = ["clang-14", "clang-16", "clang-19", "clang-22"];
const GCCS: [&str; 2] = ["gcc-11", "gcc-12"];

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(path)
}

fn kernel(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels").join(name)
}

/// One source file and one compiler, with optimisation on.
struct Subject {
    process: CompileProcess,
    scratch: TempDir,
    support: Support,
}

impl Subject {
    fn new(driver: &str, source: &Path) -> Self {
        let options: &[&str] = match source.extension().unwrap().to_str() {
            Some("rs") => &["-O", "--crate-type=lib"],
            Some("cpp") => &["-O2", "-std=c++17", "-ffunction-sections", "-c"],
            _ => &["-O2", "-Werror", "-ffunction-sections", "-c"],
        };
        let scratch = tempfile::tempdir().unwrap();
        let arguments = [options, &[source.to_str().unwrap()]].concat();
        let family = CompileProcess::detect(&[driver], scratch.path()).unwrap();
        let process = CompileProcess::new(family, &[driver], &arguments, scratch.path()).unwrap();
        let support = family
            .probe(CompileDriver { compile: &process, scratch: scratch.path() })
            .unwrap_or_else(|error| panic!("{driver}: {error}"));
        Self { process, scratch, support }
    }

    fn compiler(&self) -> ControlledCompile<'_> {
        let driver = CompileDriver { compile: &self.process, scratch: self.scratch.path() };
        self.process.family().control(driver, self.support).unwrap()
    }

    fn list(&self, function: &str) -> Listing {
        self.compiler().list(function, &[]).unwrap()
    }

    fn outcome(&self, alteration: &Alteration) -> CompileOutcome {
        self.compiler().build(alteration).unwrap()
    }

    #[track_caller]
    fn build(&self, alteration: &Alteration) -> PathBuf {
        match self.outcome(alteration) {
            CompileOutcome::Built(path) => path,
            other => panic!("{alteration:?} gave {other:?}"),
        }
    }

    fn resume(&self, bitcode: &Path, from: PipelinePoint) -> PathBuf {
        let ir = Digest::of(&fs::read(bitcode).unwrap());
        fs::copy(bitcode, self.scratch.path().join(ir.to_string())).unwrap();
        self.build(&Alteration::Resume { ir, from })
    }

    fn plain(&self) -> PathBuf {
        self.build(&Alteration::Skip(Vec::new()))
    }
}

/// The machine code of a function.
fn code(object: &Path, function: &str) -> Vec<u8> {
    let bytes = fs::read(object).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let symbol = file.symbol_by_name(function).unwrap();
    let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
    section.data_range(symbol.address(), symbol.size()).unwrap().unwrap().to_vec()
}

fn disassembly(object: &Path, function: &str) -> String {
    let output = Command::new("objdump")
        .arg(format!("--disassemble={function}"))
        .arg(object)
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap()
}
