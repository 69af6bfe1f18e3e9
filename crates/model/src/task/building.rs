//! Tasks that make or look at code.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Layout;
use crate::{
    Digest, Sides,
    spec::{BuildCommand, Compiler, Source},
};

/// Runs the user's build under the wrapper that records it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capture {
    pub source: Source,
    pub build: BuildCommand,
    pub compiler: Compiler,
}

/// Runs the whole build again, with the wrapper serving each object. Replies with the built tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rebuild {
    pub capture: Capture,
    pub toolchain: Digest,
    pub objects: Vec<Served>,
    pub layout: Layout,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Served {
    pub name: String,
    pub output: String,
    /// Knows the other files that the compile wrote, such as its list of dependencies.
    pub recipe: Digest,
    pub object: Digest,
}

/// A compiler, and the fingerprint that it had when its build was captured.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tools {
    pub compiler: Compiler,
    pub toolchain: Digest,
}

/// Replays one compile.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Compile {
    pub recipe: Digest,
    pub tools: Tools,
    pub emit: Emit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Emit {
    Object,
    /// An object whose functions can be mixed with another's.
    Mixable,
    /// The optimised IR of the mixable object, as text.
    MixableIr,
}

/// Replays one link, with the archives that it reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relink {
    pub recipe: Digest,
    pub tools: Tools,
    /// What to put in a slot instead of what the build had there.
    pub swaps: BTreeMap<usize, Digest>,
    pub layout: Layout,
}

/// Asks the compiler which options are in force for a compile, implied ones included.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListOptions {
    pub compile: Compile,
}

/// For each option, the flag that would set it as it is.
pub type Options = BTreeMap<String, String>;

/// Lists the groups of functions whose code differs between two objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListFunctions {
    pub objects: Sides<Digest>,
    pub ir: Sides<Option<Digest>>,
    pub grain: Grain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grain {
    Fine,
    /// Static functions move with their callers.
    Coarse,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunctionGroup {
    /// Those that must move together, largest first.
    pub functions: Vec<Function>,
    /// Clones, cold parts and static functions that come along.
    pub private: Vec<Function>,
    pub only_padding_differs: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub symbol: String,
    pub name: String,
}

impl Function {
    /// Whether a user could mean this function by `name`, with or without its parameters.
    pub fn answers_to(&self, name: &str) -> bool {
        let bare = self.name.split('(').next().unwrap_or_default();
        let unqualified = bare.rsplit("::").next().unwrap_or_default();
        [self.symbol.as_str(), &self.name, bare, unqualified].contains(&name)
    }
}

/// Makes one object with these groups from the bad side and the rest from the good.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mix {
    pub functions: ListFunctions,
    pub from_bad: Vec<usize>,
}

/// Finds which of these objects define a function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Locate {
    pub objects: Vec<Digest>,
    pub function: String,
}
