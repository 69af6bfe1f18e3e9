//! Matches a compiler's options to a pass by their words, to find candidates for a workaround.
//!
//! No list of known answers exists. A candidate is a guess until it has been built and measured.

pub(crate) fn words(name: &str) -> Vec<&str> {
    name.split(['-', '_', ' ']).filter(|word| !word.is_empty()).collect()
}

/// Whether one word stands for the other, as `fold` does for `folder` and `converter` for `conversion`.
pub(crate) fn alike(option: &str, pass: &str) -> bool {
    let shared = option.bytes().zip(pass.bytes()).take_while(|(a, b)| a == b).count();
    let stem = shared == option.len() || shared == pass.len() || shared >= 6;
    option == pass || stem && shared >= 4 && shared * 5 >= pass.len() * 2
}

/// Whether an option's name has this word of a pass, perhaps split in two as in `tail-dup`.
pub(crate) fn mentions(option: &str, word: &str) -> bool {
    let parts = words(option);
    parts.iter().any(|part| alike(part, word))
        || parts.windows(2).any(|pair| alike(&pair.concat(), word))
}

/// The indices of the options that have the rarest word of a pass's name, best match first.
pub(crate) fn related(options: &[&str], pass: &str) -> Vec<usize> {
    // These say where a pass runs, not what it does.
    const QUALIFIERS: [&str; 5] = ["early", "late", "loop", "machine", "simple"];
    let words = words(pass);
    let hits: Vec<Vec<bool>> = words
        .iter()
        .map(|word| options.iter().map(|option| mentions(option, word)).collect())
        .collect();
    let count = |hits: &&Vec<bool>| hits.iter().filter(|&&hit| hit).count();
    let telling = hits
        .iter()
        .zip(&words)
        .filter(|(_, word)| !QUALIFIERS.contains(word))
        .map(|(hits, _)| hits);
    let Some(rarest) = telling.filter(|hits| count(hits) > 0).min_by_key(count) else {
        return Vec::new();
    };
    let mut found: Vec<_> = (0..options.len()).filter(|&i| rarest[i]).collect();
    found.sort_by_key(|&i| (hits.iter().filter(|hits| !hits[i]).count(), options[i].len()));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rarest_word_decides() {
        let options = [
            "loop-size",
            "loop-depth",
            "loop-unroll-count",
            "unroll-max",
            "tail-dup-size",
            "tail-merge",
        ];
        assert_eq!(related(&options, "loop-unroll"), [2, 3]);
        assert_eq!(related(&options, "early-tailduplication"), [4]);
        assert!(related(&options, "gvn").is_empty());
    }
}
