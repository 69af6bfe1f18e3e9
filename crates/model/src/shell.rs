//! Commands and options as text that a user can paste into a shell.

/// Only the words that need quotes get them, so an ordinary option looks as it is typed.
pub fn shell_line<S: AsRef<str>>(words: &[S]) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=/.,:@%".contains(c);
    let quote = |word: &str| match !word.is_empty() && word.chars().all(plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_word_stays_one_word() {
        let line = shell_line(&["cc", "--param=a=1", "-DM=\"a; b\"", "it's", ""]);
        assert_eq!(line, r#"cc --param=a=1 '-DM="a; b"' 'it'\''s' ''"#);
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_line_splits_into_its_words(
            words in prop::collection::vec("[a=,'\"\\\\ \n#$~*é-]{0,5}", 0..5),
        ) {
            prop_assert_eq!(shlex::split(&shell_line(&words)), Some(words));
        }
    }
}
