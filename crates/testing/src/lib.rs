//! What the property tests of parsers share. Only tests depend on it.

use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};

/// Draws the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A sample that is cut short, or has a few characters replaced by others that parsers trip over.
pub fn damaged(sample: &str) -> impl Strategy<Value = String> + use<> {
    let sample = Vec::from_iter(sample.chars());
    let odd = r#"[\]\[{}<>"'`\\=,:;.@/#%+ \t\r\n\x000-9aé\u{feff}-]{0,3}|9{25}|4294967295"#;
    let removed = prop_oneof![3 => 0..8usize, 1 => Just(sample.len())];
    (any::<Index>(), removed, odd).prop_map(move |(start, removed, odd)| {
        let (before, rest) = sample.split_at(start.index(sample.len() + 1));
        let after = rest.iter().copied().skip(removed);
        before.iter().copied().chain(odd.chars()).chain(after).collect()
    })
}

/// A text with `\n`, and the same as other editors save it: with CRLF, with a byte-order mark, and
/// with other ends.
pub fn resaved(text: &str) -> [String; 6] {
    let crlf = text.replace('\n', "\r\n");
    let (marked, both) = (format!("\u{feff}{text}"), format!("\u{feff}{crlf}"));
    [text.into(), crlf, marked, both, format!("\n \n{text}\n\t\n\n"), text.trim_end().into()]
}
