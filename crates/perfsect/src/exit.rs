//! How a command can end, and the exit status for each. Scripts depend on these.

use std::process::ExitCode;

use perfsect_model::finding::{Report, Verdict};

pub enum Ending {
    Done,
    Verdict(Verdict),
    /// An investigation's result, which has been printed.
    Reported(Box<Report>),
    Interrupted,
}

pub enum Error {
    /// Includes a request for help or for the version.
    Arguments(clap::Error),
    Usage(anyhow::Error),
    Unreachable(anyhow::Error),
    /// The farm is there, and said no.
    Refused(anyhow::Error),
    /// An end does not build or run, or the work itself failed.
    Failed(anyhow::Error),
    /// The farm could not do the work, which can be resumed.
    Stopped(anyhow::Error),
    /// There is a verdict, but somebody who should have got it has not.
    Undelivered(anyhow::Error, Verdict),
}

impl Error {
    /// With its causes, and no token.
    pub fn message(&self) -> String {
        let mut text = match self {
            Self::Arguments(error) => error.to_string(),
            Self::Usage(error)
            | Self::Unreachable(error)
            | Self::Refused(error)
            | Self::Failed(error)
            | Self::Stopped(error)
            | Self::Undelivered(error, _) => {
                format!("{error:#}")
            }
        }
        .into_bytes();
        perfsect_proto::Token::redact(&mut text);
        perfsect_report::printable(&String::from_utf8_lossy(&text))
    }
}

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
        Err(Error::Arguments(help)) if !help.use_stderr() => (0, 0),
        Err(Error::Arguments(_) | Error::Usage(_)) => (2, 128),
        Err(Error::Unreachable(_) | Error::Refused(_)) => (1, 128),
        Err(Error::Failed(_) | Error::Stopped(_)) => (1, 125),
        Err(Error::Undelivered(_, Verdict::Found)) => (1, 1),
        Err(Error::Undelivered(..)) => (1, 128),
    };
    match result {
        Ok(_) => {}
        Err(Error::Arguments(error)) => _ = error.print(),
        Err(error) => crate::logging::last_words(&error.message()),
    }
    ExitCode::from(if gate { gated } else { plain })
}
