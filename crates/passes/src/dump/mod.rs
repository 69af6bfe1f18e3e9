//! `perfsect dump`: the code after each pass, in numbered files with a folder for each function.
//!
//! `capture` runs a compile and `split` reads an LLVM log; both hand pieces to `tree`, which
//! chooses among them and writes through `folder`. Logs are streamed, never held in memory.
//! `pipeline` compares one function's pieces, for the page that `overview` adds and for reports.

mod capture;
mod folder;
mod graph;
mod history;
mod overview;
mod pipeline;
mod split;
mod tree;

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use regex::bytes::RegexBuilder;
use serde::Serialize;

pub(crate) use capture::follow;
pub use overview::add_page;
use tree::Tree;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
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
    /// A clang, GCC or rustc command for one source file
    #[arg(last = true, value_name = "COMPILE")]
    pub command: Vec<OsString>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request cannot work as given. The text ends with what to do instead.
    #[error("{0}")]
    Usage(String),
    #[error("the compile failed; make it work without perfsect first:\n{0}")]
    Compile(String),
    #[error("{} is in the way, and is not as perfsect wrote it; move it, or choose another --out", .0.display())]
    InTheWay(PathBuf),
    #[error("cannot use {}: {source}; check the path, its permissions and the free space", path.display())]
    Io { path: PathBuf, source: io::Error },
}

impl Error {
    /// Whether the command line is at fault, rather than the compile or the system.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Usage(_) | Self::InTheWay(_))
    }

    fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::AlreadyExists => Self::InTheWay(path.to_owned()),
            _ => Self::Io { path: path.to_owned(), source },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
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
    pub event: Event,
    pub pass: String,
    /// Loop passes print only their loop, so one that ran just before `pass` may be the cause.
    pub after_loop_passes: bool,
    /// Relative to [`Summary::out`].
    pub file: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// In the function's first dump.
    Present,
    Appears,
    Disappears,
}

impl fmt::Display for Summary {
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
            Event::Present => "is there from the start".to_owned(),
            Event::Appears => format!("appears at {pass}"),
            Event::Disappears => format!("disappears at {pass}"),
        };
        let doubt = if *after_loop_passes { ", or at a loop pass just before it" } else { "" };
        format!("{function}: the pattern {what}{doubt}: {}", out.join(file).display())
    }
}

pub fn run(options: Options) -> Result<Summary, Error> {
    let pattern = options
        .find
        .as_deref()
        .map(|find| RegexBuilder::new(find).multi_line(true).build())
        .transpose();
    let pattern = pattern
        .map_err(|error| Error::Usage(format!("--find needs a regular expression: {error}")))?;
    let mut tree = Tree::new(&options, pattern);
    match (&options.log, &options.command[..]) {
        (Some(path), []) if path == Path::new("-") => {
            split::split(io::stdin().lock(), path, options.modules, &mut tree)?
        }
        (Some(path), []) => {
            let log = File::open(path).map_err(|error| {
                Error::Usage(format!(
                    "cannot open {}: {error}; give --log a file, or - for stdin",
                    path.display()
                ))
            })?;
            split::split(log, path, options.modules, &mut tree)?;
        }
        (None, [_, ..]) => capture::capture(&options, &mut tree)?,
        _ => {
            let advice =
                "give either a compile, as in `perfsect dump -- clang -O2 -c x.c`, or --log FILE";
            return Err(Error::Usage(advice.into()));
        }
    }
    tree.finish()
}

/// The language of a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Ir,
    /// Only the blocks in and around one loop.
    Loop,
    Module,
    Machine,
    Gimple,
    Rtl,
}

impl Form {
    fn extension(self) -> &'static str {
        match self {
            Self::Ir | Self::Module => "ll",
            Self::Loop => "loop.ll",
            Self::Machine => "mir",
            Self::Gimple => "gimple",
            Self::Rtl => "rtl",
        }
    }

    /// A file's name without its extension, and its form. A module passes for [`Form::Ir`].
    fn of_file(name: &str) -> Option<(&str, Self)> {
        [Self::Loop, Self::Ir, Self::Machine, Self::Gimple, Self::Rtl]
            .into_iter()
            .find_map(|form| Some((name.strip_suffix(form.extension())?.strip_suffix('.')?, form)))
    }
}

/// What one text is a dump of.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Piece {
    /// `None` for a whole module after a pass on the module.
    function: Option<String>,
    /// As the compiler prints it.
    pass: String,
    /// For the file name.
    label: String,
    form: Form,
    /// The compiler itself says that this pass changed this code.
    known_change: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Whole,
    /// The log stops, or goes on to another dump, in the middle of the piece.
    CutShort,
}

/// The legend's note on such a piece.
const CUT_SHORT: &str = "cut short";

/// Takes pieces one at a time, each in any number of parts.
trait Sink {
    fn begin(&mut self, piece: Piece);
    fn part(&mut self, text: &[u8]) -> Result<(), Error>;
    fn end(&mut self, ending: Ending) -> Result<(), Error>;
}
