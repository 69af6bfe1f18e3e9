//! Divides the time of one compile among its functions, headers, templates and passes, and makes
//! larger inputs for it. The caller measures the whole.

mod gcc;
mod ir_copies;
mod ledger;
mod source_copies;
mod stacks;
mod trace;

use std::fs;
use std::path::{Path, PathBuf};

pub use ledger::{Ledger, Names};
use perfsect_model::compile_time::Enlargement;
pub use stacks::{GDB_SCRIPT, compiler_proper, read_gdb, read_perf, unwound_share};

use crate::compile::{Driver, args, read_text};
use crate::llvm::{self, names::Arguments};
use crate::{Compile, Error, Family, Input, Process};

/// Shorter events count for the event around them, which keeps a large file's trace small.
const SHORTEST_EVENT_MICROSECONDS: u32 = 10;

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Clang,
    Gcc,
    Opt,
}

pub struct Timer<'a> {
    driver: Driver<'a>,
    tool: Tool,
    process: &'a Process,
}

impl<'a> Timer<'a> {
    /// `compile` runs the words of `process`.
    pub fn new(
        compile: &'a dyn Compile,
        process: &'a Process,
        scratch: &'a Path,
        family: Family,
    ) -> Result<Self, Error> {
        let tool = match family {
            _ if process.is_opt() => Tool::Opt,
            Family::Clang => Tool::Clang,
            Family::Gcc => Tool::Gcc,
            Family::Rust => {
                return Err(Error::Unsupported(
                    "rustc's time cannot be divided by function".into(),
                ));
            }
        };
        Ok(Self { driver: Driver { compile, scratch }, tool, process })
    }

    /// The compile itself is the last call that this makes.
    pub fn divide<'n>(&self, names: &'n dyn Names) -> Result<Ledger<'n>, Error> {
        let mut ledger = Ledger::new(names, &self.process.source().to_string_lossy());
        let granularity = format!("time-trace-granularity={SHORTEST_EVENT_MICROSECONDS}");
        match self.tool {
            Tool::Gcc => gcc::divide(self.driver, &mut ledger)?,
            Tool::Clang => {
                let arguments = Arguments::ask(self.driver, Family::Clang)?;
                let options = args!["-ftime-trace", format!("-f{granularity}")];
                let output = self.driver.expect(Input::Own, &options)?.output;
                trace::read(&output.with_extension("json"), &arguments, &mut ledger)?;
            }
            Tool::Opt => {
                let file = self.driver.directory()?.join("trace.json");
                let into = format!("-time-trace-file={}", file.display());
                self.driver
                    .expect(Input::Own, &args!["-time-trace", format!("-{granularity}"), into])?;
                trace::read(&file, &Arguments::default(), &mut ledger)?;
            }
        }
        Ok(ledger)
    }

    /// An input with `count` renamed copies of the compile's own, and the options that it needs.
    pub fn copies(&self, count: u32) -> Result<Copies, Error> {
        let (ir, options) = match self.tool {
            Tool::Gcc => return self.source_copies(count),
            Tool::Clang => {
                let options = args!["-Wno-unused-command-line-argument"];
                let front_end = args!["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"];
                let extra = [llvm::common(Family::Clang), front_end].concat();
                (self.driver.expect(Input::Own, &extra)?.output, options)
            }
            // Printed anew, since the user's may be bitcode, or laid out by hand.
            Tool::Opt => {
                let ir = self.driver.directory()?.join("input.ll");
                let print = args!["-S", self.process.source().display(), "-o", ir.display()];
                self.driver.expect(Input::Bare, &print)?;
                (ir, Vec::new())
            }
        };
        let text = ir_copies::make(&read_text(&ir)?, count).ok_or_else(nothing_to_copy)?;
        Ok(Copies {
            file: self.driver.write("copies.ll", text)?,
            options,
            by: Enlargement::IrCopies,
        })
    }

    fn source_copies(&self, count: u32) -> Result<Copies, Error> {
        let is_cpp = self.driver.is_cpp(&[])?;
        let source = fs::read(self.driver.expect(Input::Own, &args!["-E"])?.output)?;
        let ways: &[source_copies::Way] = match is_cpp {
            true => &[source_copies::in_namespaces, source_copies::of_functions],
            false => &[source_copies::of_functions],
        };
        // Macros hide some warnings, which `-Werror` would turn fatal once they are expanded.
        let (options, name) = (args!["-w"], if is_cpp { "copies.ii" } else { "copies.i" });
        let mut why = nothing_to_copy();
        for way in ways {
            // Two copies clash wherever more would, so every size takes the same way.
            let Some((two, all)) = way(&source, 2).zip(way(&source, count)) else { continue };
            let trial = self.driver.write(name, two)?;
            let checked = self.driver.run(Input::Instead(&trial), &args!["-w", "-fsyntax-only"])?;
            if checked.status.success() {
                let file = self.driver.write(name, all)?;
                return Ok(Copies { file, options, by: Enlargement::SourceCopies });
            }
            let complaint = checked.complaint()?;
            let first = complaint.lines().next().unwrap_or_default();
            why = Error::Unsupported(format!(
                "renamed copies of the source do not compile ({first})"
            ));
        }
        Err(why)
    }
}

pub struct Copies {
    /// In the scratch directory. Its extension gives its language.
    pub file: PathBuf,
    pub options: Vec<String>,
    pub by: Enlargement,
}

fn nothing_to_copy() -> Error {
    Error::Unsupported("the input defines no function to copy".into())
}
