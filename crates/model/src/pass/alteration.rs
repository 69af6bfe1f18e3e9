//! The ways to alter one compile.

use serde::{Deserialize, Serialize};

use super::{Run, Skip, Ticks};
use crate::Digest;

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
    /// pipeline does before `from`.
    Resume { ir: Digest, from: Point },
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
    /// One behaviour or threshold of the pass, in the whole file.
    Setting,
    /// The whole pass, in the whole file.
    Pass,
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
        Self { reach, text: flags.join(" "), alteration: Alteration::Flags(flags) }
    }

    pub fn edit(function: &str, edit: Edit) -> Self {
        let (Edit::Attribute(text) | Edit::LoopPragma(text)) = edit.clone();
        let alteration = Alteration::Edit { function: function.to_owned(), edit };
        Self { reach: Reach::Function, text, alteration }
    }
}
