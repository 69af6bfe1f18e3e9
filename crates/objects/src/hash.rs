//! Hashing of structured values, such that different sequences of fields never run together.

pub(crate) type ContentHash = [u8; 32];

/// Collects fields and hashes them in one go: most are a few bytes, which BLAKE3 is slow to stream.
#[derive(Default)]
pub(crate) struct Fields(Vec<u8>);

impl Fields {
    pub fn number(&mut self, value: impl Into<u64>) -> &mut Self {
        self.0.extend(value.into().to_le_bytes());
        self
    }

    pub fn bytes(&mut self, value: &[u8]) -> &mut Self {
        self.number(value.len() as u64);
        self.0.extend(value);
        self
    }

    /// Adds digests whose order means nothing.
    pub fn set(&mut self, mut digests: Vec<ContentHash>) -> &mut Self {
        digests.sort_unstable();
        self.bytes(digests.as_flattened())
    }

    pub fn finish(&self) -> ContentHash {
        blake3::hash(&self.0).into()
    }
}
