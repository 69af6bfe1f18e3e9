//! The part of a slowdown that the culprits of one level leave unexplained.

use perfsect_model::{
    finding::{Culprit, RestCause, Stopped, Unexplained},
    spec::Level,
};
use perfsect_search::Rest;

use crate::shared::findings;

/// A rest of at least this part of a slowdown is worth looking into.
pub const MUCH: f64 = 0.35;

/// The rest of a search among variants, if it is not negligible. `halted` is why the investigation
/// had to end, if it did.
pub fn of_search(
    level: Level,
    rest: Rest,
    has_culprits: bool,
    suspects: Vec<String>,
    halted: Option<Stopped>,
) -> Option<Stopped> {
    let (cause, suspects, obstacle) = match rest {
        Rest::Negligible => return None,
        Rest::Spread => (RestCause::Spread, Vec::new(), None),
        Rest::Unbuildable => (RestCause::Unbuildable, suspects, None),
        Rest::Unfinished => (RestCause::Unproven, suspects, halted.map(Box::new)),
    };
    Some(Stopped::Rest(Unexplained { level, has_culprits, cause, suspects, obstacle }))
}

/// The rest of a slowdown that adds up over its parts, if it is much. `share` is what the level set
/// out to explain, and `unproven` has the name and share of each suspect that missed its proof.
pub fn of_sum(
    level: Level,
    share: f64,
    culprits: &[Culprit],
    unproven: Vec<(String, f64)>,
) -> Option<Unexplained> {
    let left = share - findings::explained(culprits);
    let suspected: f64 = unproven.iter().map(|(_, share)| share).sum();
    // A suspect that missed its proof is no sign that the slowdown lies in many parts.
    let (cause, suspects) = match left - suspected >= MUCH * share {
        true => (RestCause::Spread, Vec::new()),
        false => (RestCause::Unproven, unproven.into_iter().map(|(name, _)| name).collect()),
    };
    let has_culprits = !culprits.is_empty();
    (left >= MUCH * share).then_some(Unexplained {
        level,
        has_culprits,
        cause,
        suspects,
        obstacle: None,
    })
}
