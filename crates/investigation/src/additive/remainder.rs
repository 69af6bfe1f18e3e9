//! What is known of the part of a slowdown that the culprits of one level leave unexplained.

use crate::shared::findings::listed;

/// Less than this part of a slowdown needs no explaining.
const MUCH: f64 = 0.35;

pub enum Remainder {
    /// These stand out and missed their proof, which is no sign of a slowdown in many.
    Unproven(Vec<String>),
    Spread,
    /// The survey saw it neither in one part nor in several.
    Unseen,
}

impl Remainder {
    /// None if it is small. All numbers are shares of the whole slowdown.
    pub fn of(share: f64, explained: f64, unproven: Vec<(String, f64)>) -> Option<Self> {
        let doubted: f64 = unproven.iter().map(|(_, share)| share).sum();
        let is_much = |left: f64| left >= MUCH * share;
        is_much(share - explained).then(|| match is_much(share - explained - doubted) {
            true => Self::Spread,
            false => Self::Unproven(unproven.into_iter().map(|(name, _)| name).collect()),
        })
    }

    /// `what` is the subject of a sentence, and `things` the plural of the level's parts.
    pub fn words(&self, what: &str, things: &str) -> String {
        match self {
            Self::Unproven(names) => format!("Suspected but not proven: {}.", listed(names)),
            Self::Spread => format!("{what} is spread over many {things}."),
            Self::Unseen => format!(
                "{what} did not show in a look at the {things} one by one. Try a quieter machine."
            ),
        }
    }
}
