//! Why a question about a compile has no answer.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run the compiler or use its files: {0}")]
    Io(#[from] io::Error),
    #[error("the compile failed:\n{0}")]
    Failed(String),
    /// The compiler lacks the feature. The text is fit to show as the reason for stopping.
    #[error("{0}")]
    Unsupported(String),
    #[error("no pass runs on `{0}` in this compile; give the symbol as the object file spells it")]
    NoSuchFunction(String),
    #[error("{0} does not occur in this compile")]
    NotFound(String),
    #[error("cannot read the compiler's optimisation record: {0}")]
    Record(String),
}
