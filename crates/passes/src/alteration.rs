//! An altered compile, and what can come of it.

use std::fs;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::compile::Finished;
use crate::{Edit, Run, Skip, Ticks};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Alteration {
    /// Turns these runs off. With none, this is the plain compile.
    Skip(Vec<Skip>),
    /// Suppresses ticks of one debug counter.
    Ticks(Ticks),
    /// Adds options.
    Flags(Vec<String>),
    /// Changes one function, given by symbol, in a preprocessed copy of the source.
    Edit { function: String, edit: Edit },
    /// Yields bitcode in place of an object. Clang only.
    StopAt(Point),
    /// Compiles the bitcode from a `StopAt` of this or an older clang, leaving out what the
    /// pipeline does before `from`. A relative `ir` lies in the scratch directory.
    Resume { ir: PathBuf, from: Point },
}

/// A place in the middle end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Point {
    /// Before the first pass.
    Start,
    Before(Run),
    After(Run),
    /// Before code generation.
    End,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Outcome {
    /// The file, in the scratch directory.
    Built(PathBuf),
    /// The compiler took the switch and did nothing with it.
    NoEffect,
    /// With the compiler's message.
    Crashed(String),
    /// The compiler refused the switch or the input, with this message.
    Rejected(String),
    /// This compiler cannot be altered in that way, for this reason.
    Unsupported(String),
}

impl Outcome {
    pub(crate) fn of(finished: Finished) -> io::Result<Self> {
        Ok(if finished.status.success() && finished.output.exists() {
            Self::Built(finished.output)
        } else if finished.crashed()? {
            Self::Crashed(finished.complaint()?)
        } else {
            Self::Rejected(finished.complaint()?)
        })
    }

    /// For switches that give no sign of having worked: compares the object with the plain one.
    pub(crate) fn unless_same_as(
        self,
        plain: impl FnOnce() -> io::Result<Finished>,
    ) -> io::Result<Self> {
        if let Self::Built(object) = &self {
            let plain = plain()?;
            if plain.status.success() && fs::read(object)? == fs::read(plain.output)? {
                return Ok(Self::NoEffect);
            }
        }
        Ok(self)
    }
}
