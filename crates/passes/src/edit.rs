//! Adds an attribute or pragmas to one function in preprocessed C or C++.
//!
//! The function is found by its tokens alone. Unless exactly one definition has its name, there is
//! no edit: overloads are never guessed at.

use std::sync::LazyLock;

use regex::bytes::{Match, Regex};

use crate::Edit;

/// `None` if there is no single place for the edit.
pub(crate) fn apply(edit: &Edit, source: &[u8], name: &str) -> Option<Vec<u8>> {
    let tokens = Tokens::of(source);
    let mut definitions = (0..tokens.0.len()).filter_map(|at| tokens.definition(at, name));
    let (mut start, open, close) = definitions.next().filter(|_| definitions.next().is_none())?;
    let (places, text) = match edit {
        Edit::Attribute(text) => {
            while start >= 2 && tokens.text(start - 1) == b"::" {
                start -= 2;
            }
            (vec![start], format!("{text} "))
        }
        Edit::LoopPragma(text) => {
            ((open..close).filter(|&at| tokens.starts_loop(at)).collect(), format!("\n{text}\n"))
        }
    };
    let mut edited = source.to_vec();
    for &at in places.iter().rev() {
        let offset = tokens.0[at].start();
        edited.splice(offset..offset, text.bytes());
    }
    (!places.is_empty()).then_some(edited)
}

pub(crate) struct Tokens<'a>(pub Vec<Match<'a>>);

impl<'a> Tokens<'a> {
    pub fn of(source: &'a [u8]) -> Self {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?m-u)^#.*|"(?:[^"\\\n]|\\.)*"|\d[\w'.]*|'(?:[^'\\\n]|\\.)*'|\w+|::|\S"#)
                .unwrap()
        });
        Self(TOKEN.find_iter(source).filter(|token| token.as_bytes()[0] != b'#').collect())
    }

    pub fn text(&self, at: usize) -> &[u8] {
        self.0.get(at).map_or(b"", Match::as_bytes)
    }

    /// The bracket that closes the one at `at`, if `open` stands there.
    pub fn closing(&self, at: usize, [open, close]: [u8; 2]) -> Option<usize> {
        let mut depth = 0;
        (at..self.0.len()).take_while(|_| self.text(at) == [open]).find(|&i| {
            depth += i32::from(self.text(i) == [open]) - i32::from(self.text(i) == [close]);
            depth == 0
        })
    }

    /// The name and both braces of a definition of `name` that starts at `at`.
    fn definition(&self, at: usize, name: &str) -> Option<(usize, usize, usize)> {
        if self.text(at) != name.as_bytes() {
            return None;
        }
        let mut open = self.closing(at + 1, *b"()")? + 1;
        while matches!(self.text(open), b"const" | b"noexcept" | b"override" | b"final") {
            open += 1;
        }
        Some((at, open, self.closing(open, *b"{}")?))
    }

    fn starts_loop(&self, at: usize) -> bool {
        match self.text(at) {
            b"for" | b"do" => true,
            // The `while` that ends a `do` takes no pragma.
            b"while" => self.closing(at + 1, *b"()").is_some_and(|end| self.text(end + 1) != b";"),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(edit: Edit, source: &str) -> Option<String> {
        super::apply(&edit, source.as_bytes(), "f").map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn only_the_one_definition_is_edited() {
        let attribute = || Edit::Attribute("A".into());
        let source = r#"int f(); char *s = "f(){}"; int S::f() const { if (f()) {} }"#;
        assert_eq!(apply(attribute(), source).unwrap(), source.replace("S::f", "A S::f"));
        assert_eq!(apply(attribute(), "void f(int) {} void f(long) {}"), None);
    }

    #[test]
    fn pragmas_go_before_its_own_loops() {
        let source = "void g() { for (;;); } void f() { do {} while (0); while (1) {} }";
        let expected =
            "void g() { for (;;); } void f() { \nP\ndo {} while (0); \nP\nwhile (1) {} }";
        assert_eq!(apply(Edit::LoopPragma("P".into()), source).unwrap(), expected);
    }
}
