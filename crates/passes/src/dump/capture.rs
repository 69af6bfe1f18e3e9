//! Runs a compile with its dumps on. All that the compiler writes goes to a temporary directory.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;

use perfsect_model::pipeline::Pipeline;

use super::pipeline::Follower;
use super::tree::require_functions;
use super::{Ending, Error, Form, Options, Piece, Sink, split};
use crate::compile::{Driver, args};
use crate::gcc::dumps::{Detail, Dumps, Kind};
use crate::llvm::names::Arguments;
use crate::llvm::{self, log};
use crate::{Family, Input, Process, Unit, compiler, symbol};

pub(super) fn capture(options: &Options, sink: &mut impl Sink) -> Result<(), Error> {
    let process = Process::typed(&options.command, Path::new("."))
        .map_err(|error| Error::Usage(format!("{error}; write it as in `clang -O2 -c x.c`")))?;
    let scratch = tempfile::tempdir().map_err(Error::at(&std::env::temp_dir()))?;
    let driver = Driver { compile: &process, scratch: scratch.path() };
    let family = compiler::family(driver).map_err(|error| {
        let program = options.command[0].display();
        Error::Usage(format!(
            "cannot use `{program}`: {error}; start the command with the compiler itself"
        ))
    })?;
    let failed = |error| match error {
        crate::Error::Io(source) => Error::Io { path: scratch.path().to_owned(), source },
        crate::Error::Failed(diagnostics) => Error::Compile(diagnostics),
        other => Error::Compile(other.to_string()),
    };
    if family == Family::Gcc {
        if options.modules {
            return Err(Error::Usage("GCC has no text for a whole module; drop --modules".into()));
        }
        let detail = if options.cfg { Detail::Blocks } else { Detail::None };
        let dumps = Dumps::make(driver, detail, &[]).map_err(failed)?;
        return send_gcc(&dumps, scratch.path(), sink);
    }
    let mut print = printing(driver, family, options).map_err(failed)?;
    if !options.functions.is_empty() {
        // LLVM filters by symbol, and users give names.
        let symbols = symbols(driver, family).map_err(failed)?;
        require_functions(&options.functions, symbols.iter().map(String::as_str))?;
        let wanted = symbols
            .iter()
            .filter(|symbol| options.functions.iter().any(|name| symbol::is_called(symbol, name)));
        print.extend(wanted.map(|symbol| format!("-filter-print-funcs={symbol}")));
    }
    let extra = [quiet(family), llvm::pass_on(family, print)].concat();
    let log = driver.expect(Input::Own, &extra).map_err(failed)?.stderr;
    split::split(File::open(&log).map_err(Error::at(&log))?, &log, options.modules, sink)
}

/// What each pass does to one symbol in a compile that is under control.
pub(crate) fn follow(
    driver: Driver<'_>,
    family: Family,
    symbol: &str,
) -> Result<Pipeline, crate::Error> {
    // Debug information would be half of each diff.
    let plain = if family == Family::Rust { args!["-Cdebuginfo=0"] } else { args!["-g0"] };
    let mut follower = Follower::new(symbol);
    let sent = if family == Family::Gcc {
        send_gcc(&Dumps::make(driver, Detail::Blocks, &plain)?, driver.scratch, &mut follower)
    } else {
        let mut print = printing(driver, family, &Options { changed: true, ..Options::default() })?;
        print.push(format!("-filter-print-funcs={symbol}"));
        let extra = [llvm::common(family), plain, llvm::pass_on(family, print)].concat();
        let log = driver.expect(Input::Own, &extra)?.stderr;
        split::split(File::open(&log)?, &log, false, &mut follower)
    };
    sent.map_err(io::Error::other)?;
    Ok(follower.recorder.finish())
}

/// The usual options, except that the user's own choice about the names of values stands.
fn quiet(family: Family) -> Vec<String> {
    llvm::common(family).into_iter().filter(|option| option != "-fdiscard-value-names").collect()
}

/// LLVM's options for the dumps that are wanted.
fn printing(
    driver: Driver<'_>,
    family: Family,
    options: &Options,
) -> Result<Vec<String>, crate::Error> {
    const WHOLE_FUNCTIONS: &str = "-print-loop-func-scope";
    let mut print = if options.changed {
        // `-print-changed` covers the code generator in part or not at all. The middle end has a
        // `loop-simplify` too, which must not print.
        let arguments = Arguments::ask(driver, family)?;
        let generator = arguments.all().filter(|&argument| argument != "loop-simplify");
        generator
            .map(|argument| format!("-print-after={argument}"))
            .chain(args!["-print-changed"])
            .collect()
    } else {
        args!["-print-after-all"]
    };
    if options.modules {
        print.push("-print-module-scope".into());
    } else if driver
        .run(
            Input::Bare,
            &[llvm::pass_on(family, [WHOLE_FUNCTIONS]), llvm::no_input(family)].concat(),
        )?
        .status
        .success()
    {
        print.push(WHOLE_FUNCTIONS.into());
    }
    Ok(print)
}

fn symbols(driver: Driver<'_>, family: Family) -> Result<BTreeSet<String>, crate::Error> {
    let listing = driver.expect(
        Input::Own,
        &[llvm::common(family), llvm::pass_on(family, [llvm::LIST_RUNS])].concat(),
    )?;
    let units =
        log::gated(&listing.stderr)?.into_iter().flat_map(|gated| gated.ids).map(|id| id.unit);
    Ok(units
        .filter_map(|unit| if let Unit::Function(symbol) = unit { Some(symbol) } else { None })
        .collect())
}

fn send_gcc(dumps: &Dumps, scratch: &Path, sink: &mut impl Sink) -> Result<(), Error> {
    for dump in &dumps.passes {
        let mut sent = Ok(());
        let read: io::Result<()> = dump.sections(|function, section| {
            if let (Ok(()), Some(body)) = (&sent, dump.body(section)) {
                sink.begin(Piece {
                    function: Some(function.to_owned()),
                    pass: dump.pass.clone(),
                    label: dump.pass.clone(),
                    form: if dump.kind == Kind::Rtl { Form::Rtl } else { Form::Gimple },
                    known_change: false,
                });
                sent = sink
                    .part(format!("{body}\n").as_bytes())
                    .and_then(|()| sink.end(Ending::Whole));
            }
        });
        read.map_err(Error::at(scratch)).and(sent)?;
    }
    Ok(())
}
