//! The states that lie between the good end and the bad one, for the commit level.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Sides,
    inputs::{Compiler, Environment},
};

/// Stands in `--cc` for the directory that `--make-compiler` filled.
pub const PREFIX: &str = "$PERFSECT_PREFIX";

/// The variable that gives `--make-compiler` the top of its checkout.
pub const CHECKOUT: &str = "PERFSECT_SOURCE";

/// With a tree's digest after it, the directory of a built or fetched compiler in any task. Each worker puts
/// the place where it has unpacked that tree instead.
pub const INSTALLED: &str = "/perfsect-compiler/";

/// A commit's full hash.
pub type CommitId = String;

/// Enough of a commit's hash for a message.
pub fn short(commit: &str) -> String {
    commit.chars().take(12).collect()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum History {
    /// From the good end to the bad one.
    Releases(Vec<Release>),
    Git(Box<Commits>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    /// As the user gave it, or with its full version if it is fetched.
    pub name: String,
    pub compiler: Compiler,
}

/// A released compiler, as files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FetchedCompiler {
    /// With its full version.
    pub name: String,
    pub tree: Digest,
    /// Its program's path in that tree.
    pub driver: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commits {
    pub repository: Repository,
    pub ends: Sides<CommitId>,
    /// The newest commit that both ends descend from. Usually that is the good end.
    pub base: CommitId,
    /// For each commit that only one end has, with its first parent first.
    pub parents: BTreeMap<CommitId, Vec<CommitId>>,
    /// Those that pass `--path`, if that was given.
    pub likely: Option<BTreeSet<CommitId>>,
    /// For some commits, later ones that seem to take them back.
    #[serde(default)]
    pub reverts: BTreeMap<CommitId, BTreeSet<CommitId>>,
    pub content: Content,
    /// Where the user named no compiler: the one to take if the build never calls the spec's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_compiler: Option<Compiler>,
}

/// What a commit is. For a range, it is the last commit, with the files of them all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub author: String,
    pub date: String,
    pub subject: String,
    pub files: Vec<String>,
    /// Whether one of the files is named after a culprit pass or defines it. None without a pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub touches_pass: Option<bool>,
}

/// Git packs with the trees of all the commits and their parents, submodules included.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Repository {
    pub packs: Vec<Digest>,
}

/// What a repository is the history of.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Content {
    Compiler(CompilerRecipe),
    /// The program, in this directory of the repository; empty for its top.
    Program(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompilerRecipe {
    pub command: String,
    pub environment: Environment,
    /// The user's files that the command names, by their path on the client or, if that is
    /// relative, in the checkout.
    pub scripts: BTreeMap<String, Digest>,
}

impl Compiler {
    /// This compiler, with [`PREFIX`] meaning the tree that was built for one commit.
    pub fn installed_as(&self, tree: Digest) -> Self {
        let directory = format!("{INSTALLED}{tree}");
        self.map_words(|word| word.replace(PREFIX, &directory))
    }

    /// This compiler, with the files that were fetched for its name.
    pub fn fetched(&self, FetchedCompiler { name, tree, driver }: &FetchedCompiler) -> Self {
        let program = vec![format!("{INSTALLED}{tree}/{driver}")];
        Self { program, fetched_as: Some(name.clone()), ..self.clone() }
    }

    /// Its name, if it has yet to be fetched.
    pub fn to_fetch(&self) -> Option<&str> {
        self.fetched_as.as_deref().filter(|_| self.installed().is_none())
    }

    /// The word that names its tree, if it was built or fetched.
    pub fn installed(&self) -> Option<String> {
        self.program.iter().find(|word| word.contains(INSTALLED)).cloned()
    }
}
