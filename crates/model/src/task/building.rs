//! Tasks that make or look at code.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Layout;
use crate::{
    Digest, Sides,
    build::Object,
    inputs::{BuildCommand, Compiler, Source},
    names::is_short_for,
};

/// Runs the user's build under the wrapper that records it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capture {
    pub source: Source,
    pub build: BuildCommand,
    pub compiler: Compiler,
    /// The [`processor`](crate::build::Origins::processor) that its host must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub processor: Option<Digest>,
}

/// Runs the whole build again, with the wrapper serving each object. Replies with the built tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rebuild {
    pub capture: Capture,
    pub toolchain: Digest,
    /// Those of the captured build, so that an answer is not used again once they have changed.
    #[serde(default)]
    pub surroundings: Option<Digest>,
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

impl Compile {
    pub fn with(&self, flags: &[String]) -> Self {
        let tools = Tools { compiler: self.tools.compiler.with(flags), ..self.tools };
        Self { tools, ..*self }
    }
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

/// Makes a compile's recipe that has all of a tree at hand, for flags under which it reads more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AddInputs {
    pub recipe: Digest,
    pub tree: Digest,
}

/// Makes the recipe of a unit that a link generates, with other intermediate code in some slots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplaceIntermediate {
    pub recipe: Digest,
    pub objects: BTreeMap<usize, Digest>,
}

/// Replays one compile unchanged, and compares its object with the build's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckReplay {
    pub recipe: Digest,
    pub tools: Tools,
    pub built: Object,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplayDifference {
    pub cause: ReplayCause,
    /// Those whose code may differ. None where that is not known.
    pub functions: Option<Vec<Function>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReplayCause {
    /// With this error.
    Fails(String),
    /// Two replays differ from each other too.
    Varies,
    /// Under this option.
    HashesPaths(String),
    Unrecorded,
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

/// Lists the paths of a built tree that match a glob, from the top of the user's tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListFiles {
    pub tree: Digest,
    pub glob: String,
}

/// Gives the [names](Function::name) of the functions whose machine code may differ within these
/// pairs of objects, or None if an object has no machine code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListChangedFunctions {
    pub objects: Vec<Sides<Digest>>,
}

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub symbol: String,
    /// As its author wrote it, so a clone or a cold part has the name of its original.
    pub name: String,
    /// Its own code is the same on both sides.
    #[serde(default)]
    pub is_unchanged: bool,
}

impl Function {
    /// Whether a user could mean this function by `name`.
    pub fn answers_to(&self, name: &str) -> bool {
        self.symbol == name || is_short_for(name, &self.name)
    }
}

/// Makes one object with these groups from the bad side and the rest from the good.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mix {
    pub functions: ListFunctions,
    pub from_bad: Vec<usize>,
}

/// Makes one object of two mixes, in which their variants of a function take turns as
/// [`TakeTurns`](super::TakeTurns) says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interleave {
    pub objects: Sides<Digest>,
    /// The symbol through which all calls come.
    pub entry: String,
    /// The other functions that may differ.
    pub helpers: Vec<String>,
}

/// Makes one object of the two that come from an [`Isolate`](super::Isolate).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub alone: Digest,
    pub rest: Digest,
    /// The whole file's object. What this does not export becomes static again.
    pub whole: Digest,
}

/// Counts the places where an object refers to some functions by a name that any object may define.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountReferences {
    pub object: Digest,
    /// Symbols without the suffix of a clone.
    pub functions: Vec<String>,
}

/// Finds where these objects define functions that answer to any of some names. Replies with each
/// one and the position of its object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Locate {
    pub objects: Vec<Digest>,
    pub names: Vec<String>,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_function_answers_to_what_its_author_calls_it() {
        let answers = |full: &str, name| {
            Function { symbol: "_Z".into(), name: full.into(), is_unchanged: false }
                .answers_to(name)
        };
        for name in ["twice", "n::twice", "twice<a::b>", "int n::twice<a::b>(int)", "_Z"] {
            assert!(answers("int n::twice<a::b>(int)", name), "{name}");
        }
        assert!(answers("(anonymous namespace)::Pool<8>::get()", "Pool::get"));
        assert!(answers("Less<int>::operator()(int, int) const", "Less::operator()"));
        assert!(answers("my_operator(int)", "my_operator"));
        assert!(!answers("int n::twice<a::b>(int)", "ice") && !answers("f<a::b>(int)", "b"));
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn any_function_answers_to_its_own_name(name in "(operator|[a:<>() é]){1,8}") {
            let function = Function { symbol: "_Z".into(), name, is_unchanged: false };
            prop_assert!(function.answers_to(&function.name) && !function.answers_to("b"));
        }
    }
}
