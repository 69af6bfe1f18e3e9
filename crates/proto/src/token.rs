//! The secret that admits a caller. It has a prefix of its own, so that one which strays into
//! other text can be found there.

use std::{fmt, io, str::FromStr};

use perfsect_model::Digest;

const PREFIX: &str = "pfst_";
const DIGITS: usize = 64;

/// Cannot be displayed or serialised; only [`Token::reveal`] gives its text.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub fn generate() -> io::Result<Self> {
        let mut random = [0; DIGITS / 2];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(format!("{PREFIX}{}", Digest(random))))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// What a coordinator stores. 256 random bits cannot be guessed, so a fast hash needs no salt.
    pub fn hash(&self) -> Digest {
        Digest::of(self.0.as_bytes())
    }

    /// Whether some text holds any farm's token.
    pub fn is_in(text: &[u8]) -> bool {
        secrets(text).next().is_some()
    }

    /// Overwrites every token in some text.
    pub fn redact(text: &mut [u8]) {
        for start in secrets(text).collect::<Vec<_>>() {
            text[start..start + DIGITS].fill(b'*');
        }
    }
}

/// Where the digits of each token start.
fn secrets(text: &[u8]) -> impl Iterator<Item = usize> {
    let starts = memchr::memmem::find_iter(text, PREFIX).map(|found| found + PREFIX.len());
    starts.filter(|start| {
        text.get(*start..start + DIGITS).is_some_and(|d| d.iter().all(u8::is_ascii_hexdigit))
    })
}

impl FromStr for Token {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.len() == PREFIX.len() + DIGITS && Self::is_in(text.as_bytes()) {
            return Ok(Self(text.to_owned()));
        }
        Err(format!(
            "expected a token, which is {PREFIX} and {DIGITS} hexadecimal digits; `perfsect token \
             add` makes one"
        ))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

#[cfg(test)]
mod tests {
    use perfsect_testing::{damaged, seeded};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_token_is_found_and_overwritten_in_other_text() {
        let token = Token::generate().unwrap();
        let mut text = format!("pfst_12 A={0}\"{0}", token.reveal()).into_bytes();
        assert!(Token::is_in(&text));
        Token::redact(&mut text);
        let stars = "*".repeat(DIGITS);
        assert_eq!(text, format!("pfst_12 A=pfst_{stars}\"pfst_{stars}").as_bytes());
        assert!(!Token::is_in(&text));
    }

    #[test]
    fn neither_a_token_nor_a_mistyped_one_is_shown() {
        let token = Token::generate().unwrap();
        let digits = &token.reveal()[PREFIX.len()..][..16];
        assert!(!format!("{token:?}").contains(digits));
        assert!(!token.reveal()[1..].parse::<Token>().unwrap_err().contains(digits));
        let reread: Token = format!("{}\n", token.reveal()).parse().unwrap();
        assert_eq!(reread.hash(), token.hash());
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn whatever_reads_as_a_token_is_hidden_and_nothing_else(
            text in damaged(&format!("{PREFIX}{}\n", "c0de".repeat(DIGITS / 4))),
        ) {
            let mut redacted = text.clone().into_bytes();
            Token::redact(&mut redacted);
            prop_assert!(!Token::is_in(&redacted));
            prop_assert_eq!(redacted != text.as_bytes(), Token::is_in(text.as_bytes()));
            if let Ok(token) = text.parse::<Token>() {
                prop_assert!(token.reveal() == text.trim() && redacted != text.as_bytes());
            }
        }
    }
}
