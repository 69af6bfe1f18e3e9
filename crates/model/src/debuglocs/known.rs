//! The losses that a user has accepted. The fields are the keys of their file.

use serde::{Deserialize, Serialize};

use super::{Class, Lost, Site};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Known {
    /// The file, as the user named it.
    pub name: String,
    pub entries: Vec<KnownLoss>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownLoss {
    pub lost: Class,
    pub pass: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instruction: Option<String>,
    pub reason: String,
    /// None accepts any number, anywhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub places: Option<Vec<KnownPlace>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownPlace {
    pub file: String,
    pub function: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    #[serde(default = "one")]
    pub count: u32,
}

fn one() -> u32 {
    1
}

impl KnownLoss {
    /// What one of its places stands for, or else what is wrong with that place.
    pub fn site(&self, place: &KnownPlace) -> Result<Site, &'static str> {
        let lost = match (self.lost, self.instruction.clone(), place.variable.clone()) {
            (Class::Location, Some(instruction), None) => Lost::Location { instruction },
            (Class::Location, None, _) => return Err("it lists places, so give its `instruction`"),
            (Class::Variable, _, Some(variable)) => Lost::Variable { variable },
            (Class::Variable, _, None) => return Err("give each place its `variable`"),
            (Class::Subprogram, _, None) => Lost::Subprogram,
            (_, _, Some(_)) => return Err("only the places of a lost variable have a `variable`"),
        };
        let (file, function) = (place.file.clone(), place.function.clone());
        Ok(Site { file, function, pass: self.pass.clone(), lost })
    }

    /// Whether it has no places, and so accepts this loss however often it occurs.
    pub fn covers_everywhere(&self, site: &Site) -> bool {
        self.places.is_none()
            && (self.lost, &self.pass) == (site.lost.class(), &site.pass)
            && self.instruction.as_deref().is_none_or(|own| Some(own) == site.lost.instruction())
    }
}
