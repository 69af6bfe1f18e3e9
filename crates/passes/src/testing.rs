//! What the property tests share.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use tempfile::NamedTempFile;

/// Draws the same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A proper prefix of the sample.
pub fn cut(sample: &str) -> impl Strategy<Value = &str> {
    (0..sample.len()).prop_map(|end| &sample[..sample.floor_char_boundary(end)])
}

/// The sample with a few stretches dropped, repeated or replaced by what breaks parsers.
pub fn damaged(sample: &str) -> impl Strategy<Value = String> {
    const ODD: &str = r#"[(){}<>"'\\:;,=@!# \né\x00]?|0|-1|NaN|4294967295|18446744073709551615"#;
    let edits = prop::collection::vec((any::<Index>(), 0..40usize, prop::option::of(ODD)), 1..4);
    edits.prop_map(|edits| {
        let mut text = sample.to_owned();
        for (at, length, odd) in edits {
            let mut start = text.floor_char_boundary(at.index(text.len() + 1));
            let mut end = text.floor_char_boundary(start + length);
            // Half of the edits aim at the next number.
            let is_digit = |c: char| c.is_ascii_digit();
            if let Some(gap) = text[start..].find(is_digit).filter(|_| length % 2 == 0) {
                start += gap;
                end = text.len() - text[start..].trim_start_matches(is_digit).len();
            }
            let new = odd.unwrap_or_else(|| text[start..end].repeat(2));
            text.replace_range(start..end, &new);
        }
        text
    })
}

pub fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}
