//! What can come of an altered compile.

use std::{io, path::PathBuf};

use crate::compile::FinishedCall;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CompileOutcome {
    /// The file, in the scratch directory.
    Built(PathBuf),
    /// The compiler took the switch, and says that it did nothing with it.
    NoEffect,
    /// With the compiler's message.
    Crashed(String),
    /// The compiler refused the switch or the input, with this message.
    Rejected(String),
    /// This compiler cannot be altered in that way, for this reason.
    Unsupported(String),
}

impl CompileOutcome {
    pub fn of(finished: FinishedCall) -> io::Result<Self> {
        Ok(if finished.status.success() && finished.output.exists() {
            Self::Built(finished.output)
        } else if finished.crashed()? {
            Self::Crashed(finished.complaint()?)
        } else {
            Self::Rejected(finished.complaint()?)
        })
    }
}
