//! The exit status for each way that a command can end. Scripts depend on these.

use std::process::ExitCode;

use perfsect_client::{Ending, Error};
use perfsect_model::finding::Verdict;

use crate::logging;

/// Prints an error, and gives the status. With `gate` it is as `git bisect run` expects.
pub fn conclude(result: Result<Ending, Error>, gate: bool) -> ExitCode {
    let (plain, gated) = match &result {
        Ok(Ending::Done | Ending::Verdict(Verdict::NoChange | Verdict::Improved)) => (0, 0),
        Ok(Ending::Verdict(Verdict::Found)) => (0, 1),
        Ok(Ending::Verdict(Verdict::Inconclusive)) => (3, 125),
        // A gate must not let a slowdown through for want of a culprit.
        Ok(Ending::Reported(report))
            if report.verdict == Verdict::Inconclusive && report.is_regression() =>
        {
            (3, 1)
        }
        Ok(Ending::Reported(report)) => return conclude(Ok(Ending::Verdict(report.verdict)), gate),
        Ok(Ending::Interrupted) => (130, 130),
        Err(error) if is_help(error) => (0, 0),
        Err(Error::Usage(_)) => (2, 128),
        Err(Error::Unreachable(_) | Error::Refused(_)) => (1, 128),
        Err(Error::Failed(_) | Error::Stopped(_)) => (1, 125),
        Err(Error::Undelivered(_, Verdict::Found)) => (1, 1),
        Err(Error::Undelivered(..)) => (1, 128),
    };
    if let Err(error) = &result {
        match of_clap(error) {
            Some(error) => _ = error.print(),
            None => logging::fatal(&error.message()),
        }
    }
    ExitCode::from(if gate { gated } else { plain })
}

/// Whether the "error" is only clap's answer to `--help` or `--version`.
pub fn is_help(error: &Error) -> bool {
    of_clap(error).is_some_and(|error| !error.use_stderr())
}

fn of_clap(error: &Error) -> Option<&clap::Error> {
    if let Error::Usage(error) = error { error.downcast_ref() } else { None }
}
