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

pub use gcc::divide_gcc;
pub use ledger::{Ledger, UserNames};
use perfsect_model::compile_time::Enlargement;
pub use stacks::{GDB_SCRIPT, compiler_proper, read_gdb, read_perf, unwound_share};
pub use trace::read_trace;

use crate::compile::{CompileDriver, read_text};
use crate::{CallInput, Error, args};

/// LLVM's option for its time trace, without a prefix. Shorter events than this many microseconds
/// count for the event around them, which keeps a large file's trace small.
pub const TRACE_GRANULARITY: &str = "time-trace-granularity=10";

/// A module with `count` renamed copies of the one whose text is in the file `ir`.
pub fn copy_ir(driver: CompileDriver<'_>, ir: &Path, count: u32) -> Result<Copies, Error> {
    let text = ir_copies::make(&read_text(ir)?, count).ok_or_else(nothing_to_copy)?;
    let file = driver.write("copies.ll", text)?;
    Ok(Copies { file, options: Vec::new(), by: Enlargement::IrCopies })
}

/// The compile's preprocessed C or C++, with `count` renamed copies of the user's own code.
pub fn copy_source(driver: CompileDriver<'_>, count: u32) -> Result<Copies, Error> {
    let is_cpp = driver.is_cpp(&[])?;
    let source = fs::read(driver.expect(CallInput::Own, &args!["-E"])?.output)?;
    let ways: &[source_copies::CopyMethod] = match is_cpp {
        true => &[source_copies::in_namespaces, source_copies::of_functions],
        false => &[source_copies::of_functions],
    };
    // Macros hide some warnings, which `-Werror` would turn fatal once they are expanded.
    let (options, name) = (args!["-w"], if is_cpp { "copies.ii" } else { "copies.i" });
    let mut why = nothing_to_copy();
    for way in ways {
        // Two copies clash wherever more would, so every size takes the same way.
        let Some((two, all)) = way(&source, 2).zip(way(&source, count)) else { continue };
        let trial = driver.write(name, two)?;
        let checked = driver.run(CallInput::Instead(&trial), &args!["-w", "-fsyntax-only"])?;
        if checked.status.success() {
            let file = driver.write(name, all)?;
            return Ok(Copies { file, options, by: Enlargement::SourceCopies });
        }
        let complaint = checked.complaint()?;
        let first = complaint.lines().next().unwrap_or_default();
        why = Error::Unsupported(format!("renamed copies of the source do not compile ({first})"));
    }
    Err(why)
}

/// A larger input for a compile, and the options that it needs.
pub struct Copies {
    /// In the scratch directory. Its extension gives its language.
    pub file: PathBuf,
    pub options: Vec<String>,
    pub by: Enlargement,
}

fn nothing_to_copy() -> Error {
    Error::Unsupported("the input defines no function to copy".into())
}
