//! A compiler's dumps as a stream of pieces, each the code of one function or module after one pass.

use std::io;
use std::path::{Path, PathBuf};

/// Which dumps are wanted. A compiler that cannot leave the others out sends them too.
#[derive(Default)]
pub struct DumpRequest {
    /// Only after the passes that change the code.
    pub changed: bool,
    /// The whole module each time.
    pub modules: bool,
    /// With each block's successors.
    pub blocks: bool,
    /// Empty for all functions.
    pub symbols: Vec<String>,
    /// With the executions that a listing names, and without debug information, which would be half
    /// of each diff. Otherwise the compile stays as the user typed it.
    pub is_controlled: bool,
}

/// The language of a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PieceForm {
    Ir,
    /// Only the blocks in and around one loop.
    Loop,
    Module,
    Machine,
    Gimple,
    Rtl,
}

impl PieceForm {
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Ir | Self::Module => "ll",
            Self::Loop => "loop.ll",
            Self::Machine => "mir",
            Self::Gimple => "gimple",
            Self::Rtl => "rtl",
        }
    }

    /// A file's name without its extension, and its form. A module passes for [`PieceForm::Ir`].
    pub(crate) fn of_file(name: &str) -> Option<(&str, Self)> {
        [Self::Loop, Self::Ir, Self::Machine, Self::Gimple, Self::Rtl]
            .into_iter()
            .find_map(|form| Some((name.strip_suffix(form.extension())?.strip_suffix('.')?, form)))
    }
}

/// What one text is a dump of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// `None` for a whole module after a pass on the module.
    pub function: Option<String>,
    /// As the compiler prints it.
    pub pass: String,
    /// For the file name.
    pub label: String,
    pub form: PieceForm,
    /// The compiler itself says that this pass changed this code.
    pub known_change: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PieceEnd {
    Whole,
    /// The log stops, or goes on to another dump, in the middle of the piece.
    CutShort,
}

/// Takes pieces one at a time, each in any number of parts.
pub trait Sink {
    fn begin(&mut self, piece: Piece);
    fn part(&mut self, text: &[u8]) -> Result<(), DumpError>;
    fn end(&mut self, ending: PieceEnd) -> Result<(), DumpError>;
}

#[derive(Debug, thiserror::Error)]
pub enum DumpError {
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

impl DumpError {
    /// Whether the command line is at fault, rather than the compile or the system.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Usage(_) | Self::InTheWay(_))
    }

    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::AlreadyExists => Self::InTheWay(path.to_owned()),
            _ => Self::Io { path: path.to_owned(), source },
        }
    }
}

impl From<crate::Error> for DumpError {
    fn from(error: crate::Error) -> Self {
        match error {
            crate::Error::Io(source) => Self::Io { path: std::env::temp_dir(), source },
            crate::Error::Failed(diagnostics) => Self::Compile(diagnostics),
            other => Self::Compile(other.to_string()),
        }
    }
}
