//! The levels at which a culprit can be named.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::as_text::one_of;

/// The levels, from the top down.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Commit,
    Flag,
    Object,
    Function,
    Pass,
    Transformation,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Commit => "commit",
            Self::Flag => "flag",
            Self::Object => "object",
            Self::Function => "function",
            Self::Pass => "pass",
            Self::Transformation => "transformation",
        })
    }
}

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use Level::*;
        one_of(&[Commit, Flag, Object, Function, Pass, Transformation], text)
    }
}
