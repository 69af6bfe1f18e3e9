//! A captured build: its translation units, and the links that they flow into.
//!
//! Paths are from the sandbox's root. Recipes are blobs that only workers read.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Digest, inputs::Source};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    pub family: Family,
    /// The [`crate::Tree`] as the build left it.
    pub tree: Digest,
    /// The fingerprint of every file outside the tree that a compile or link read.
    pub toolchain: Digest,
    pub units: Vec<Unit>,
    /// In the order they ran, so a link comes after those that it reads.
    pub links: Vec<Link>,
    #[serde(default)]
    pub origins: Box<Origins>,
}

/// What a build was made from, beside its compiles and links.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origins {
    /// The tree that it started from: the user's, less the products of earlier builds, and with the
    /// directories outside it that the build writes to.
    pub source: Option<Source>,
    /// A record of all that it learnt of its host. Without one, it is never used again.
    pub surroundings: Option<Digest>,
    /// If any step compiled for its host's own processor, a fingerprint of that alone.
    #[serde(default)]
    pub processor: Option<Digest>,
    /// The programs and libraries that came with the tree.
    pub inherited: BTreeSet<String>,
    pub unbuilt: Vec<Unbuilt>,
    /// The withheld variables whose values it put into its commands or its files.
    #[serde(default)]
    pub disclosed: BTreeSet<String>,
}

/// Code from a source of the tree, which this build did not compile with the side's compiler.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unbuilt {
    /// As the user knows it, which for an archive's member is not its path.
    pub name: String,
    pub path: String,
    pub source: String,
    /// The source's contents.
    pub text: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    Gcc,
    Clang,
    Rust,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    /// The source file as the user knows it, or the crate.
    pub name: String,
    pub output: String,
    pub object: Object,
    pub form: Form,
    pub recipe: Option<Digest>,
    /// The last `-O` option that the build itself gave.
    pub optimisation: Option<String>,
    /// Inputs that the build generated.
    pub generated: BTreeMap<String, Digest>,
}

/// What a unit's object holds, which decides how far it can be taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    /// Machine code from one compile.
    Compiled,
    /// Machine code from an assembly source.
    Assembled,
    /// A module's machine code, generated during a link.
    LinkTime,
    /// Intermediate code that only a link turns into machine code.
    Intermediate,
}

/// A compiled or linked file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Object {
    pub blob: Digest,
    /// Equal for two files that hold identical code.
    pub code: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    /// Where the built tree holds the product, copies included.
    pub paths: Vec<String>,
    pub product: Object,
    pub recipe: Digest,
    /// What fills each slot of the recipe.
    pub inputs: Vec<Input>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Input {
    Unit(usize),
    Link(usize),
    /// Something that the compiler adds to each link.
    Fixed,
    /// An object that came with the tree.
    Prebuilt(String),
    /// An object that the build made with some other tool, such as `objcopy` or `ld -r`.
    Foreign {
        name: String,
        code: Digest,
    },
}
