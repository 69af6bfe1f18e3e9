//! What property tests and simulations share. Only tests and benchmarks depend on it.

pub mod noise;

use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};
use tempfile::NamedTempFile;

/// Draws the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A proper prefix of the sample.
pub fn cut(sample: &str) -> impl Strategy<Value = &str> {
    (0..sample.len()).prop_map(|end| &sample[..sample.floor_char_boundary(end)])
}

/// The sample with a few stretches dropped, repeated or replaced by what breaks parsers, and
/// sometimes cut short.
pub fn damaged(sample: &str) -> impl Strategy<Value = String> + use<> {
    const ODD: &str = r#"[\]\[(){}<>"'`\\=,:;.@!/#%+ \t\r\n\x00aé\u{feff}-]{0,2}|0|-1|NaN|4294967295|18446744073709551615|9{25}"#;
    let sample = sample.to_owned();
    let edits = prop::collection::vec((any::<Index>(), 0..40usize, prop::option::of(ODD)), 1..4);
    (edits, prop::option::weighted(0.25, any::<Index>())).prop_map(move |(edits, end)| {
        let mut text = sample.clone();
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
        if let Some(end) = end {
            text.truncate(text.floor_char_boundary(end.index(text.len() + 1)));
        }
        text
    })
}

pub fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

/// A text with `\n`, and the same as other editors save it: with CRLF, with a byte-order mark, and
/// with other ends.
pub fn resaved(text: &str) -> [String; 6] {
    let crlf = text.replace('\n', "\r\n");
    let (marked, both) = (format!("\u{feff}{text}"), format!("\u{feff}{crlf}"));
    [text.into(), crlf, marked, both, format!("\n \n{text}\n\t\n\n"), text.trim_end().into()]
}
