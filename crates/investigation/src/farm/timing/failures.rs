//! Runs that fail only now and then. A few are left out and reported; many end the investigation.

use perfsect_model::{Side, Sides, finding::Warning, task::Breakage};

use super::Seen;
use crate::farm::{
    Stop, advice,
    lab::{Lab, Trouble},
};

/// An end is broken if it has failed this often, and in more than this part of its runs.
const TOO_MANY: (usize, f64) = (3, 0.05);

/// `end` names what ran, if that was an end.
pub fn warn_of_chance(lab: &Lab, end: Option<&str>, Breakage { what, .. }: &Breakage) {
    lab.warn(Warning::FailsAtTimes { end: end.map(str::to_owned), what: what.clone() });
}

impl Seen {
    /// The timings of an end that often fails say little, and must not pass a gate.
    pub fn check_failures(&self, names: &Sides<String>) -> Result<(), Stop> {
        for side in [Side::Good, Side::Bad] {
            let own = Vec::from_iter(self.failures.iter().filter(|run| run.side == Some(side)));
            let (failed, runs) = (own.len(), own.len() + self.values.len());
            if failed >= TOO_MANY.0 && failed as f64 > TOO_MANY.1 * runs as f64 {
                let what = format!("{} ({failed} of {runs} runs failed)", own[0].what);
                let breakage = Breakage { what, ..own[0].clone() };
                return Err(advice::explain(&names[side], Trouble::Broken(breakage)));
            }
        }
        Ok(())
    }
}
