//! A confirming comparison, written down so that it can be made again with new layouts and on other
//! hosts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Sides,
    task::{Program, Rebuild, Tools},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Experiment {
    /// The variant that was faster, and the one that was slower.
    pub variants: Sides<LinkPlan>,
    /// The finding is about the build's own layout, or the program allows no other.
    pub keeps_layout: bool,
}

/// How to make a variant for any layout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkPlan {
    /// Before anything is linked into it.
    pub program: Program,
    pub making: Making,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Making {
    Relink { tools: Tools, links: Vec<PlannedLink> },
    Rebuild(Box<Rebuild>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedLink {
    pub recipe: Digest,
    /// Where its product goes in the tree.
    pub paths: Vec<String>,
    /// What to put in a slot instead of what the build had there.
    pub objects: BTreeMap<usize, Digest>,
    /// The slots that take the product of an earlier link of the plan.
    pub products: BTreeMap<usize, usize>,
}
