//! `perfsect dump`: the code after each pass, in numbered files with a folder for each function.
//!
//! A compile or an LLVM log hands [pieces](crate::pieces) to `tree`, which
//! chooses among them and writes through `folder`. Logs are streamed, never held in memory.
//! `pipeline` compares one function's pieces, for the page that `overview` adds and for reports.

mod folder;
mod graph;
mod history;
mod overview;
mod pipeline;
mod tree;

use std::{
    ffi::OsString,
    fmt,
    fs::File,
    io,
    path::{Path, PathBuf},
};

pub use overview::add_page;
pub use pipeline::follow;
use regex::bytes::RegexBuilder;
use serde::Serialize;
use tree::{DumpTree, require_functions};

pub use crate::pieces::DumpError;
use crate::{
    ControlledCompile,
    llvm::split,
    pieces::{DumpRequest, Piece, PieceEnd, PieceForm, Sink},
    symbol,
};

/// The legend's note on a piece that the log does not hold in full.
const CUT_SHORT: &str = "cut short";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct DumpOptions {
    /// Folder to write to; an earlier dump in it is replaced, and nothing else is touched
    #[arg(long, value_name = "DIR", default_value = "passes")]
    pub out: PathBuf,
    /// Keep only the passes that change the code
    #[arg(long)]
    pub changed: bool,
    /// Keep only this function, by name or symbol; may be repeated
    #[arg(long = "function", value_name = "NAME")]
    pub functions: Vec<String>,
    /// Write the whole module after each pass, as `opt` can read it (LLVM only)
    #[arg(long, conflicts_with = "cfg")]
    pub modules: bool,
    /// Also write each control-flow graph, as a Graphviz file
    #[arg(long)]
    pub cfg: bool,
    /// Report the first pass at which this pattern appears in each function, and disappears
    #[arg(long, value_name = "REGEX")]
    pub find: Option<String>,
    /// Split this log of -print-after-all or -print-changed instead of compiling; `-` is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    pub log: Option<PathBuf>,
    /// With a cargo command, the crate to dump [default: the last one of its package]
    #[arg(long = "crate", value_name = "NAME", conflicts_with = "log")]
    pub crate_name: Option<String>,
    /// A clang, GCC or rustc command for one source file, or a cargo command
    #[arg(last = true, value_name = "COMPILE")]
    pub command: Vec<OsString>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DumpSummary {
    pub out: PathBuf,
    pub legend: PathBuf,
    /// Once [`add_page`] has written it.
    pub page: Option<PathBuf>,
    pub functions: usize,
    pub files: usize,
    pub bytes: u64,
    /// With `--find`: the first appearance and first disappearance in each function.
    pub sightings: Option<Vec<Sighting>>,
    /// The files whose dump the log does not hold in full, relative to `out`.
    pub cut_short: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Sighting {
    pub function: String,
    pub event: SightingKind,
    pub pass: String,
    /// Loop passes print only their loop, so one that ran just before `pass` may be the cause.
    pub after_loop_passes: bool,
    /// Relative to [`DumpSummary::out`].
    pub file: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SightingKind {
    /// In the function's first dump.
    Present,
    Appears,
    Disappears,
}

impl fmt::Display for DumpSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        let (files, functions) = (count(self.files, "file"), count(self.functions, "function"));
        write!(f, "Wrote {files} for {functions}; {} lists them.", self.legend.display())?;
        if let Some(first) = self.cut_short.first() {
            let (dumps, first) = (count(self.cut_short.len(), "dump"), self.out.join(first));
            write!(
                f,
                "\nThe log holds only a part of {dumps}, starting with {}.",
                first.display()
            )?;
        }
        if self.sightings.as_ref().is_some_and(Vec::is_empty) {
            write!(f, "\nThe pattern never appears.")?;
        }
        for sighting in self.sightings.iter().flatten() {
            write!(f, "\n{}", sighting.sentence(&self.out))?;
        }
        self.page.iter().try_for_each(|page| write!(f, "\nReport: {}", page.display()))
    }
}

impl Sighting {
    fn sentence(&self, out: &Path) -> String {
        let Self { function, event, pass, after_loop_passes, file } = self;
        let what = match event {
            SightingKind::Present => "is there from the start".to_owned(),
            SightingKind::Appears => format!("appears at {pass}"),
            SightingKind::Disappears => format!("disappears at {pass}"),
        };
        let doubt = if *after_loop_passes { ", or at a loop pass just before it" } else { "" };
        format!("{function}: the pattern {what}{doubt}: {}", out.join(file).display())
    }
}

/// `compile` is that of [`DumpOptions::command`], if there is one.
pub fn run(
    options: &DumpOptions,
    compile: Option<&ControlledCompile>,
) -> Result<DumpSummary, DumpError> {
    let pattern = options
        .find
        .as_deref()
        .map(|find| RegexBuilder::new(find).multi_line(true).build())
        .transpose();
    let pattern = pattern
        .map_err(|error| DumpError::Usage(format!("--find needs a regular expression: {error}")))?;
    let mut tree = DumpTree::new(options, pattern);
    match (&options.log, compile) {
        (Some(path), None) if path == Path::new("-") => {
            split::split(io::stdin().lock(), path, options.modules, &mut tree)?
        }
        (Some(path), None) => {
            let log = File::open(path).map_err(|error| {
                DumpError::Usage(format!(
                    "cannot open {}: {error}; give --log a file, or - for stdin",
                    path.display()
                ))
            })?;
            split::split(log, path, options.modules, &mut tree)?;
        }
        (None, Some(compile)) => compile.control.dump(&request(options, compile)?, &mut tree)?,
        _ => {
            let advice =
                "give either a compile, as in `perfsect dump -- clang -O2 -c x.c`, or --log FILE";
            return Err(DumpError::Usage(advice.into()));
        }
    }
    tree.finish()
}

fn request(options: &DumpOptions, compile: &ControlledCompile) -> Result<DumpRequest, DumpError> {
    let DumpOptions { changed, modules, cfg, ref functions, .. } = *options;
    let mut request = DumpRequest { changed, modules, blocks: cfg, ..DumpRequest::default() };
    // Compilers filter by symbol, and users give names.
    if !functions.is_empty()
        && let Some(symbols) = compile.control.symbols()?
    {
        require_functions(functions, symbols.iter().map(String::as_str))?;
        let is_wanted = |own: &String| functions.iter().any(|name| symbol::is_called(own, name));
        request.symbols = symbols.into_iter().filter(is_wanted).collect();
    }
    Ok(request)
}
