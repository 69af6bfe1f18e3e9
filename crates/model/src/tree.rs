//! The files of a sandbox, and how its paths are stored and shown.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Digest;

/// Stands for a sandbox's absolute path in every stored file, command and variable.
///
/// Every real sandbox has a path of exactly this length, so one can be swapped for the other even
/// inside a binary: a RUNPATH, a `__FILE__` and a libtool script all follow the tree around.
pub const ROOT: &str = "/perfsect-sandbox/_________________________________________________\
                        _____________________________________________________";

/// The same for the directory in which a worker unpacks compilers. Each lies there in a sandbox of its own,
/// whose name has twelve letters.
pub const COMPILERS: &str = "/perfsect-compilers/_______________________________________________\
                             ________________________________________";
const _: () = assert!(COMPILERS.len() + 13 == ROOT.len());

/// Where the user's tree lies in a sandbox.
pub const TREE: &str = "tree";

/// The contents of a sandbox, by path from its root. Parent directories are implied.
pub type Tree = BTreeMap<String, Entry>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Entry {
    File(Digest),
    Executable(Digest),
    Symlink(String),
    Directory,
}

impl Entry {
    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::File(digest) | Self::Executable(digest) => Some(*digest),
            Self::Symlink(_) | Self::Directory => None,
        }
    }
}

/// A path from a sandbox's root as its user knows it: relative to their own tree.
pub fn shown(path: &str) -> &str {
    path.strip_prefix(TREE).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
}

/// Stored text as its user would write it at the top of their tree.
pub fn relative(text: &str) -> String {
    text.replace(&format!("{ROOT}/{TREE}"), ".")
}
