//! Which blobs a blob refers to.
//!
//! References are digests in JSON, so whatever reads like one is taken for one. That can give too
//! many but never too few, whatever release wrote the document.

use std::{
    collections::HashSet,
    io::{self, Read},
};

use perfsect_model::Digest;

use super::Store;

const DIGITS: usize = 64;
const CHUNK: u64 = 1 << 16;

/// What comes before the digest in an [`Entry`](perfsect_model::Entry) of a tree.
const ENTRIES: [&[u8]; 2] = [br#"{"file":""#, br#"{"executable":""#];

/// Of one chunk, this much is read again with the next, so that no entry is cut in two.
const OVERLAP: usize = 2 * DIGITS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BlobReference {
    /// A file of a tree. It is the user's, and refers to nothing whatever it holds.
    File(Digest),
    /// It may be a document with references of its own, or no blob at all.
    Other(Digest),
}

impl BlobReference {
    pub fn digest(self) -> Digest {
        let (Self::File(digest) | Self::Other(digest)) = self;
        digest
    }

    pub fn all_in(text: &[u8]) -> impl Iterator<Item = Self> {
        Self::ending_after(0, text)
    }

    /// The digests that end at `start` or later, and before the end of the text.
    fn ending_after(start: usize, text: &[u8]) -> impl Iterator<Item = Self> {
        let mut digits = 0;
        text.iter().enumerate().filter_map(move |(at, byte)| {
            if byte.is_ascii_hexdigit() {
                digits += 1;
                return None;
            }
            if std::mem::take(&mut digits) != DIGITS || at < start {
                return None;
            }
            let (before, word) = text[..at].split_at(at - DIGITS);
            let digest = std::str::from_utf8(word).ok()?.parse().ok()?;
            let is_file = ENTRIES.iter().any(|entry| before.ends_with(entry));
            Some(if is_file { Self::File(digest) } else { Self::Other(digest) })
        })
    }
}

impl Store {
    /// The references inside a blob. A blob that is missing or corrupt refers to nothing.
    pub fn references(&self, of: BlobReference) -> io::Result<HashSet<BlobReference>> {
        let BlobReference::Other(blob) = of else { return Ok(HashSet::new()) };
        match self.reader(blob).and_then(scan) {
            Err(e) if matches!(e.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData) => {
                Ok(HashSet::new())
            }
            scanned => scanned,
        }
    }
}

fn scan(mut reader: impl Read) -> io::Result<HashSet<BlobReference>> {
    let (mut found, mut window, mut scanned) = (HashSet::new(), Vec::new(), 0);
    reader.by_ref().take(2).read_to_end(&mut window)?;
    // Only JSON that perfsect wrote has references, and that has no spaces.
    if !matches!(window[..], [b'{', b'"'] | [b'[', b'"' | b'{' | b'[']) {
        return Ok(found);
    }
    while reader.by_ref().take(CHUNK).read_to_end(&mut window)? > 0 {
        found.extend(BlobReference::ending_after(scanned, &window));
        window.drain(..window.len().saturating_sub(OVERLAP));
        scanned = window.len();
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use perfsect_model::Entry;

    use super::*;

    #[test]
    fn a_reference_is_found_wherever_it_meets_the_end_of_a_chunk() {
        let [file, program, other] = [b"a", b"b", b"c"].map(|bytes| Digest::of(bytes));
        let expected =
            [BlobReference::File(file), BlobReference::File(program), BlobReference::Other(other)];
        for filler in CHUNK as usize - 400..CHUNK as usize + 2 {
            let too_long = format!("0{other}");
            let entries = [Entry::File(file), Entry::Executable(program)];
            let text = serde_json::to_vec(&(" ".repeat(filler), entries, too_long, other)).unwrap();
            assert_eq!(scan(&text[..]).unwrap(), expected.into(), "{filler}");
        }
    }
}
