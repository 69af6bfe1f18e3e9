//! Why a level has no answer, or not the whole one, in a report's words.

use perfsect_model::task::Breakage;
use perfsect_search::Rest;

use super::{Compared, Timing};
use crate::{farm::lab::Trouble, shared::findings::listed};

const UNSETTLED: &str = "The variants that this needs are slow in some layouts or runs and not in \
    others, and many more pairs than usual did not settle it.";

impl Timing<'_> {
    /// Why a comparison that should have shown a slowdown gave no answer.
    pub fn why_not(&self, compared: Compared) -> String {
        match compared {
            Compared::Broken(breakage) => self.why_no_reply(Trouble::Broken(breakage)),
            Compared::Unsettled => UNSETTLED.into(),
            _ => self.why_no_reply(Trouble::Halted),
        }
    }

    pub fn why_no_reply(&self, trouble: Trouble) -> String {
        match trouble {
            Trouble::Broken(Breakage { what, log, .. }) => {
                let line =
                    log.lines().find(|line| line.contains("error") || line.contains("undefined"));
                let detail = line.map(|line| format!(" ({})", line.trim())).unwrap_or_default();
                format!("A variant that this needs is broken: {what}{detail}.")
            }
            Trouble::Halted => self.why_halted().unwrap_or_default(),
        }
    }

    /// `what` is the subject of the sentence.
    pub fn why_rest(
        &self,
        rest: Rest,
        what: &str,
        things: &str,
        suspects: &[String],
    ) -> Option<String> {
        let why = match rest {
            Rest::Negligible => return None,
            Rest::Spread => return Some(format!("{what} is spread thinly over many {things}.")),
            Rest::Unbuildable => format!(
                "{what} cannot be narrowed: the variants that would tell the {things} apart fail \
                 to build or run."
            ),
            Rest::Unfinished => self.why_halted().unwrap_or_else(|| {
                format!("{what} could not be pinned on any of the {things}: no suspect held up.")
            }),
        };
        Some(match suspects.is_empty() {
            true => why,
            false => format!("{why} Suspected but not proven: {}.", listed(suspects)),
        })
    }
}
