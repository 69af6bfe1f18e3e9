//! Reads and writes the files that a driver takes as `@FILE`.

use std::fs;

/// The syntax of such a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResponseFiles {
    /// GCC's and clang's: words with quotes and backslashes. Files may name other files.
    Quoted,
    /// rustc's: each line is one argument, as it stands.
    Lines,
}

impl ResponseFiles {
    /// Replaces each `@FILE` by the words in it. One that cannot be read stays as it is.
    pub fn expand(self, arguments: &[String]) -> Vec<String> {
        let lines = |word: &String| match word.strip_prefix('@').map(fs::read_to_string) {
            Some(Ok(text)) => text.lines().map(str::to_owned).collect(),
            _ => vec![word.clone()],
        };
        match self {
            Self::Quoted => expand(arguments),
            Self::Lines => arguments.iter().flat_map(lines).collect(),
        }
    }

    /// The text of a file with these words. None if one of them cannot be written in a file.
    pub fn join(self, words: &[String]) -> Option<String> {
        let line = |word: &String| match self {
            Self::Quoted => {
                Some(format!("\"{}\"\n", word.replace('\\', r"\\").replace('"', "\\\"")))
            }
            Self::Lines if word.contains(['\n', '\r']) || word.starts_with('@') => None,
            Self::Lines => Some(format!("{word}\n")),
        };
        words.iter().map(line).collect()
    }
}

fn expand(arguments: &[String]) -> Vec<String> {
    // GCC's own limit, which also ends a file that includes itself.
    let mut files_left = 2000;
    let mut pending: Vec<String> = arguments.iter().rev().cloned().collect();
    let mut expanded = Vec::new();
    while let Some(word) = pending.pop() {
        match word.strip_prefix('@').filter(|_| files_left > 0).map(fs::read_to_string) {
            Some(Ok(text)) => {
                files_left -= 1;
                // Clang passes over a byte-order mark.
                pending.extend(split(text.trim_start_matches('\u{feff}')).into_iter().rev());
            }
            _ => expanded.push(word),
        }
    }
    expanded
}

/// Unlike a shell, GCC knows no comments here, and a backslash escapes inside any quotes.
fn split(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.get_or_insert_default().extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => {
                word.get_or_insert_default();
                quote = Some(character);
            }
            _ if quote.is_none() && character.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn files_nest_and_one_that_includes_itself_ends() {
        let directory = tempfile::tempdir().unwrap();
        let [outer, inner] = ["outer", "inner"].map(|name| directory.path().join(name));
        let at = |path: &std::path::Path| format!("@{}", path.display());
        fs::write(&outer, format!("\u{feff}-c\r\n\r\n{} 'a b.c'", at(&inner))).unwrap();
        fs::write(&inner, "-O2").unwrap();
        assert_eq!(expand(&[at(&outer)]), ["-c", "-O2", "a b.c"]);
        fs::write(&inner, at(&inner)).unwrap();
        assert_eq!(expand(&[at(&inner)]), [at(&inner)]);
    }

    #[test]
    fn rustc_reads_back_what_was_written_for_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let words = ["--print=cfg", "--cfg", r#"feature="a b\\c""#].map(str::to_owned);
        fs::write(&file, ResponseFiles::Lines.join(&words).unwrap()).unwrap();
        let at = [format!("@{}", file.path().display())];
        let printed = std::process::Command::new("rustc").args(&at).output().unwrap().stdout;
        assert!(String::from_utf8(printed).unwrap().contains("feature=\"a b"));
        assert_eq!(ResponseFiles::Lines.expand(&at), words);
        assert_eq!(ResponseFiles::Lines.join(&["two\nlines".into()]), None);
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn words_round_trip(words in prop::collection::vec("[a'\"\\\\ \n#é]{0,5}", 0..6)) {
            prop_assert_eq!(split(&ResponseFiles::Quoted.join(&words).unwrap()), words);
        }
    }
}
