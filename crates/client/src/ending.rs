//! How a command can end.

use anyhow::anyhow;
use perfsect_model::finding::{Report, Verdict};
use tonic::{Code, Status};

pub enum Ending {
    Done,
    Verdict(Verdict),
    /// An investigation's result, which has been printed.
    Reported(Box<Report>),
    Interrupted,
}

pub enum Error {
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
        let (Self::Usage(error)
        | Self::Unreachable(error)
        | Self::Refused(error)
        | Self::Failed(error)
        | Self::Stopped(error)
        | Self::Undelivered(error, _)) = self;
        let mut text = format!("{error:#}").into_bytes();
        perfsect_proto::Token::redact(&mut text);
        perfsect_report::printable(&String::from_utf8_lossy(&text))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::NotFound | Code::InvalidArgument => Self::Usage(anyhow!("{}", status.message())),
            _ if perfsect_proto::is_refusal(&status) => {
                Self::Refused(anyhow!("the farm refused: {}", status.message()))
            }
            Code::DataLoss => Self::Failed(anyhow!("{}", status.message())),
            _ => Self::Unreachable(anyhow!("lost the farm: {}", status.message())),
        }
    }
}
