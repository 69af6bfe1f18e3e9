//! Why a comparison or a task gave a level nothing to go on.

use perfsect_model::{
    finding::{BrokenTask, Stopped},
    task::Breakage,
};

use super::{Compared, Timing};
use crate::farm::lab::Trouble;

impl Timing<'_> {
    /// Why a comparison that should have shown a slowdown gave no answer.
    pub fn why_not(&self, compared: Compared) -> Stopped {
        match compared {
            Compared::Broken(breakage) => self.why_no_reply(Trouble::Broken(breakage)),
            Compared::Unsettled => Stopped::Unsettled,
            _ => self.why_no_reply(Trouble::Halted),
        }
    }

    pub fn why_no_reply(&self, trouble: Trouble) -> Stopped {
        let Trouble::Broken(Breakage { what, log, .. }) = trouble else {
            return self.why_halted().unwrap_or(Stopped::Unsettled);
        };
        let error = log.lines().find(|line| line.contains("error") || line.contains("undefined"));
        Stopped::BrokenVariant(BrokenTask { what, error: error.map(|line| line.trim().to_owned()) })
    }
}
