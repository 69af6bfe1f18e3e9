//! How files, tasks and code are named by their contents.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A BLAKE3 hash: the name of a blob, a cache key, or the identity of some code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        blake3::hash(bytes).into()
    }

    /// The digest of a value's JSON form.
    pub fn of_value(value: &impl Serialize) -> Self {
        Self::of(&serde_json::to_vec(value).expect("model types serialise"))
    }

    /// A seed that depends on the whole digest.
    pub fn seed(self) -> u64 {
        u64::from_le_bytes(*self.0.first_chunk().expect("a digest is 32 bytes"))
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.to_string()[..12])
    }
}

impl FromStr for Digest {
    type Err = blake3::HexError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        blake3::Hash::from_hex(hex).map(Self::from)
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = blake3::HexError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        hex.parse()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn only_a_whole_digest_is_read(
            bytes: [u8; 32],
            length in 0..64usize,
            odd in "[^0-9a-fA-F]",
        ) {
            let (digest, text) = (Digest(bytes), Digest(bytes).to_string());
            prop_assert_eq!(text.parse().ok(), Some(digest));
            let (start, end) = text.split_at(length);
            let spoilt = format!("{start}{odd}{}", &end[1..]);
            for wrong in [start.to_owned(), spoilt, format!("{text}0")] {
                prop_assert!(wrong.parse::<Digest>().is_err());
            }
        }
    }
}
