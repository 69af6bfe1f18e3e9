//! Tells a variant that is broken from a run that failed by chance.

use anyhow::Result;
use perfsect_model::task::{Breakage, Failure, Fault};

/// A variant is broken once it has failed so many times in a row.
const TRIES: usize = 3;

/// Repeats what fails. The failures before a success go to `failures`, for the user to hear of.
pub fn persist<T>(
    failures: &mut Vec<Breakage>,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let mut failed: Vec<Breakage> = Vec::new();
    loop {
        let error = match attempt() {
            Ok(value) => {
                failures.append(&mut failed);
                return Ok(value);
            }
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Failure::Broken(breakage))
                if is_worth_repeating(breakage.fault)
                    && failed.iter().filter(|past| past.side == breakage.side).count() + 1
                        < TRIES =>
            {
                failed.push(breakage.clone());
            }
            _ => return Err(error),
        }
    }
}

/// Reaching a time-out or a limit again takes long, and searches forgive a few of those.
pub fn is_worth_repeating(fault: Fault) -> bool {
    use Fault::*;
    matches!(fault, Prepare | Crash | Status | Check | Output | NoValue | NoResults)
}
