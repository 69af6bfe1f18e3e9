//! What a task or an investigation took.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Work really done; what came from the cache is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    pub runs: u64,
    pub compiles: u64,
    pub links: u64,
    pub seconds: f64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, more: Self) {
        self.runs += more.runs;
        self.compiles += more.compiles;
        self.links += more.links;
        self.seconds += more.seconds;
    }
}

/// What an investigation spends its time on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    #[default]
    Runs,
    Links,
    /// Of single files.
    Compiles,
    Builds,
}
