//! What the optimiser says that it did or failed to do, and where.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}

impl SourceLine {
    /// Line 0 marks code that belongs to no line.
    pub fn new(file: &str, line: &str) -> Option<Self> {
        let line = line.parse().ok().filter(|&line| line > 0)?;
        Some(Self { file: file.to_owned(), line })
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RemarkKind {
    Passed,
    Missed,
    Analysis,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Remark {
    pub at: Option<SourceLine>,
    pub kind: RemarkKind,
    pub pass: String,
    pub message: String,
}
