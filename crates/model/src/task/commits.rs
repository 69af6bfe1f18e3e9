//! Tasks that work on one state of a history: a commit, or a release.

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Sides,
    history::{CommitId, CompilerRecipe, Repository},
};

/// Runs `--make-compiler` in a checkout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MakeCompiler {
    pub repository: Repository,
    pub commit: CommitId,
    pub recipe: CompilerRecipe,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum MadeCompiler {
    /// The [`crate::Tree`] that it installed, and a record of the host's files that it read.
    Reusable { tree: Digest, surroundings: Digest },
    /// Where it is not known what those files held.
    Once(Digest),
}

impl MadeCompiler {
    pub fn tree(self) -> Digest {
        let (Self::Reusable { tree, .. } | Self::Once(tree)) = self;
        tree
    }
}

/// Makes the program's source as of one commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckOut {
    pub repository: Repository,
    pub commit: CommitId,
    pub directory: String,
    /// A [`crate::Tree`] of the user's untracked files, which stay as they would in `git bisect`.
    pub untracked: Digest,
}

/// Tells what a commit, or a range of them, changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Describe {
    pub repository: Repository,
    /// The older and the newer commit.
    pub span: Sides<CommitId>,
    /// Look for these passes among the files that it changes.
    pub passes: Vec<String>,
}

/// Downloads the compiler that has a name such as `rustup:nightly-2026-03-01`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FetchCompiler {
    pub name: String,
}

/// Lists the builds from one such compiler to the next: the nightlies of a release, or the merges of a
/// nightly. Empty if there are no finer ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListBuilds {
    pub between: Sides<String>,
}
