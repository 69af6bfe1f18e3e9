//! Tasks about lost debug information.

use serde::{Deserialize, Serialize};

use super::{Compile, Program, Setup};
use crate::{
    Digest,
    debuglocs::{LossKind, Lost, Origin, Rigour, Site, Tracking},
};

/// Replays one compile under LLVM's check. A check that does nothing is a breakage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckLosses {
    pub compile: Compile,
    pub rigour: Rigour,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checked {
    pub tracking: Tracking,
    /// Less than was asked for, if the compiler does not allow that.
    pub rigour: Rigour,
    pub reported: Vec<ReportedLoss>,
    pub origins: Vec<Origin>,
    /// How often the check ran, which is a measure of the file's size.
    pub checks: u32,
    /// Whether a function has a mangled name.
    #[serde(default)]
    pub has_cpp: bool,
}

/// The reports of one compile that say the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportedLoss {
    pub function: String,
    /// None where the check gave only a name from the source, and several functions have it.
    pub symbol: Option<String>,
    pub pass: String,
    pub lost: Lost,
    pub kind: LossKind,
    /// For each report, the number of the check that made it, from 0.
    pub checks: Vec<u32>,
    pub unchecked_passes: Vec<String>,
    /// Into [`Checked::origins`].
    pub origins: Vec<usize>,
}

impl ReportedLoss {
    pub fn site(&self, file: &str) -> Site {
        let Self { function, pass, lost, .. } = self.clone();
        Site { file: file.into(), function, pass, lost }
    }
}

/// Looks in the IR for the passes that caused some losses of one function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExplainLosses {
    pub compile: Compile,
    pub symbol: String,
    pub reported: Vec<ReportedLoss>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    /// Into [`ExplainLosses::reported`].
    pub reported: usize,
    pub pass: String,
    /// How many of those reports it accounts for. The IR may leave some without a cause.
    pub count: u64,
    /// The part of a diff that shows it, and a [`Tree`](crate::Tree) with the rest. LLVM prints
    /// nothing after a pass that deletes its loop.
    pub shown: Option<(String, Digest)>,
}

/// Adds up the bytes of these objects' code that have no source line. Replies with None where
/// their line tables cannot be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountLines {
    pub objects: Vec<Digest>,
}

/// Counts the samples of a program's own code that have no source line. Replies with None where
/// the host forbids sampling.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SampleLines {
    pub setup: Setup,
    pub program: Program,
}
