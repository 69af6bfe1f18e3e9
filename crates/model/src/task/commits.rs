//! Tasks that work on one commit of a repository.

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
