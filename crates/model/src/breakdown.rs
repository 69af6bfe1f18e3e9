//! A metric of one compile, divided among the parts of its file and the passes that work on them.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::is_short_for;

/// Each second, or each thing counted, is in it exactly once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    /// For each canonical name of a pass, the name that this compiler prints.
    pub passes: BTreeMap<String, String>,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub kind: PartKind,
    /// The same for every compiler, since it is how the sides are matched. A function's is
    /// demangled, and that of its original if it is a clone.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// By canonical pass.
    pub amounts: BTreeMap<String, f64>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum PartKind {
    Function,
    Header,
    /// All instantiations of one.
    Template,
    /// Work on the file as a whole.
    File,
    /// All that is too small to list.
    Rest,
}

impl fmt::Display for PartKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Function => "function",
            Self::Header => "header",
            Self::Template => "template",
            Self::File => "the whole file",
            Self::Rest => "small parts",
        })
    }
}

impl Part {
    pub fn total(&self) -> f64 {
        self.amounts.values().sum()
    }

    /// Whether a user could mean this part by `name`.
    pub fn answers_to(&self, name: &str) -> bool {
        self.symbol.as_deref() == Some(name) || is_short_for(name, &self.name)
    }
}

impl Breakdown {
    pub fn total(&self) -> f64 {
        self.parts.iter().map(Part::total).sum()
    }

    /// The amount of each canonical pass, over all parts.
    pub fn by_pass(&self) -> BTreeMap<&str, f64> {
        let mut amounts = BTreeMap::new();
        for (pass, amount) in self.parts.iter().flat_map(|part| &part.amounts) {
            *amounts.entry(pass.as_str()).or_default() += amount;
        }
        amounts
    }

    pub fn printed<'a>(&'a self, canonical: &'a str) -> &'a str {
        self.passes.get(canonical).map_or(canonical, String::as_str)
    }
}
