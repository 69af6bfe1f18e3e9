//! Cuts preprocessed C or C++ into tokens, and pairs its brackets.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Match, Regex};

/// Without line markers and pragmas.
pub(crate) struct Tokens<'a> {
    tokens: Vec<Match<'a>>,
    /// For each opening parenthesis or brace, the one that closes it.
    closings: Vec<Option<usize>>,
}

impl<'a> Tokens<'a> {
    pub fn of(source: &'a [u8]) -> Self {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            let kinds = [
                r"^#.*",
                r#"(?:u8|[uUL])?R"[^\s()\\"]*\((?s:.)*?\)[^\s()\\";,]*""#,
                r#""(?:[^"\\\n]|\\.)*""#,
                r"\d[\w'.]*",
                r"'(?:[^'\\\n]|\\.)*'",
                r"\w+|::|\S",
            ];
            Regex::new(&format!("(?m-u){}", kinds.join("|"))).unwrap()
        });
        let tokens: Vec<_> =
            TOKEN.find_iter(source).filter(|token| token.as_bytes()[0] != b'#').collect();
        let mut closings = vec![None; tokens.len()];
        let (mut parentheses, mut braces) = (Vec::new(), Vec::new());
        for (at, token) in tokens.iter().enumerate() {
            match token.as_bytes() {
                b"(" => parentheses.push(at),
                b"{" => braces.push(at),
                b")" if let Some(open) = parentheses.pop() => closings[open] = Some(at),
                b"}" if let Some(open) = braces.pop() => closings[open] = Some(at),
                _ => {}
            }
        }
        Self { tokens, closings }
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Empty beyond the end.
    pub fn text(&self, at: usize) -> &'a [u8] {
        self.tokens.get(at).map_or(b"", Match::as_bytes)
    }

    /// Its bytes in the source.
    pub fn span(&self, at: usize) -> Range<usize> {
        self.tokens[at].range()
    }

    /// The bracket that closes the one at `at`, if `open` stands there.
    pub fn closing(&self, at: usize, open: u8) -> Option<usize> {
        (self.text(at) == [open]).then(|| self.closings[at])?
    }
}
