//! Why a file could not be read or rewritten.

use perfsect_model::Side;

/// Why a file could not be read or rewritten.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The bytes break the rules of their format, or are cut short.
    #[error("the file is damaged: {0}")]
    Malformed(String),
    /// The file is sound, but the operation does not apply to it.
    #[error("{0}")]
    Unsupported(String),
    /// A mix asked for a position beyond [`Mixer::groups`](crate::Mixer::groups).
    #[error("there is no group {0}")]
    NoSuchGroup(usize),
}

impl Error {
    pub(crate) fn malformed(what: impl Into<String>) -> Self {
        Self::Malformed(what.into())
    }

    pub(crate) fn unsupported(why: impl Into<String>) -> Self {
        Self::Unsupported(why.into())
    }

    /// Says which of two objects is the damaged one.
    pub(crate) fn on(self, side: Side) -> Self {
        match self {
            Self::Malformed(what) => {
                Self::Malformed(format!("{what}, in the {side} side's object"))
            }
            other => other,
        }
    }

    /// Not a `From`, which would make the parser's version part of this crate's interface.
    pub(crate) fn parsing(error: object::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}
