//! The ways to alter one compile.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{ExecutionId, Skip, Ticks};
use crate::{Digest, shell_line};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Alteration {
    /// Turns these executions off. With none, this is the plain compile.
    Skip(Vec<Skip>),
    /// Suppresses ticks of one debug counter.
    Ticks(Ticks),
    /// Adds options.
    Flags(Vec<String>),
    /// Changes one function, given by symbol, in a preprocessed copy of the source.
    Edit { function: String, edit: Edit },
    /// Yields the preprocessed source in place of an object.
    Preprocess,
    /// Compiles the source from a `Preprocess` of this or another compiler.
    Source(Digest),
    /// Puts other contents into those of these files that the compile reads, by their paths in the tree.
    Files(BTreeMap<String, Digest>),
    /// Yields bitcode in place of an object. rustc stops only at the start, and GCC nowhere.
    StopAt(PipelinePoint),
    /// Compiles the bitcode from a `StopAt` of this or an older release, leaving out what the
    /// pipeline does before `from`.
    Resume { ir: Digest, from: PipelinePoint },
}

/// A place in the middle end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PipelinePoint {
    /// Before the first pass.
    Start,
    Before(ExecutionId),
    After(ExecutionId),
    /// Before code generation.
    End,
}

impl fmt::Display for PipelinePoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Start => f.write_str("before the first pass"),
            Self::Before(id) => write!(f, "before {id}"),
            Self::After(id) => write!(f, "after {id}"),
            Self::End => f.write_str("before code generation"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Edit {
    /// Goes before the name in the function's definition.
    Attribute(String),
    /// Goes before each loop in the function's own body.
    LoopPragma(String),
}

/// How much a workaround affects, narrowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reach {
    /// One function.
    Function,
    /// One behaviour of the pass, in the whole file.
    Setting,
    /// The whole pass, in the whole file.
    Pass,
    /// A limit pushed to an extreme, which may well do more than turn the pass off.
    Threshold,
    /// The whole pass, by a switch that is meant for debugging the compiler.
    Debugging,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Workaround {
    pub reach: Reach,
    /// What the user pastes: options, or the text of an [`Edit`].
    pub text: String,
    pub alteration: Alteration,
}

impl Workaround {
    pub fn flags(reach: Reach, flags: Vec<String>) -> Self {
        Self { reach, text: shell_line(&flags), alteration: Alteration::Flags(flags) }
    }

    /// Its options, unless they name a function or it has none.
    pub fn for_any_file(&self) -> Option<&[String]> {
        match &self.alteration {
            Alteration::Flags(flags) if self.reach != Reach::Function => Some(flags),
            _ => None,
        }
    }

    pub fn edit(function: &str, edit: Edit) -> Self {
        let (Edit::Attribute(text) | Edit::LoopPragma(text)) = edit.clone();
        let alteration = Alteration::Edit { function: function.to_owned(), edit };
        Self { reach: Reach::Function, text, alteration }
    }
}
