//! Adds an attribute or pragmas to one function in preprocessed C or C++.
//!
//! The function is found by its tokens alone. Unless exactly one definition has its name, there is
//! no edit: overloads are never guessed at.

use crate::Edit;
use crate::tokens::Tokens;

/// `None` if there is no single place for the edit.
pub(crate) fn apply(edit: &Edit, source: &[u8], name: &str) -> Option<Vec<u8>> {
    let tokens = Tokens::of(source);
    let mut definitions = (0..tokens.len()).filter_map(|at| tokens.definition(at, name));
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
    let (mut edited, mut copied) = (Vec::new(), 0);
    for offset in places.iter().map(|&at| tokens.span(at).start) {
        edited.extend([&source[copied..offset], text.as_bytes()].concat());
        copied = offset;
    }
    edited.extend(&source[copied..]);
    (!places.is_empty()).then_some(edited)
}

impl Tokens<'_> {
    /// The name and both braces of a definition of `name` that starts at `at`.
    fn definition(&self, at: usize, name: &str) -> Option<(usize, usize, usize)> {
        if self.text(at) != name.as_bytes() {
            return None;
        }
        let mut open = self.closing(at + 1, b'(')? + 1;
        while matches!(self.text(open), b"const" | b"noexcept" | b"override" | b"final") {
            open += 1;
        }
        Some((at, open, self.closing(open, b'{')?))
    }

    fn starts_loop(&self, at: usize) -> bool {
        match self.text(at) {
            b"for" | b"do" => true,
            // The `while` that ends a `do` takes no pragma.
            b"while" => self.closing(at + 1, b'(').is_some_and(|end| self.text(end + 1) != b";"),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use perfsect_testing::damaged;

    const SOURCE: &str =
        "# 1 \"a.c\"\nint S::f(int n) const { for (;;) while (n != '}') n = 1'0; }";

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
    fn a_raw_string_holds_no_code() {
        let source = "auto s = R\"x(\nvoid f() { \" \n)x\"; void f() {}";
        let edited = apply(Edit::Attribute("A".into()), source).unwrap();
        assert!(edited.ends_with("; void A f() {}"), "{edited}");
    }

    #[test]
    fn pragmas_go_before_its_own_loops() {
        let source = "void g() { for (;;); } void f() { do {} while (0); while (1) {} }";
        let expected =
            "void g() { for (;;); } void f() { \nP\ndo {} while (0); \nP\nwhile (1) {} }";
        assert_eq!(apply(Edit::LoopPragma("P".into()), source).unwrap(), expected);
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn an_edit_adds_its_text_and_nothing_else(source in damaged(SOURCE)) {
            for (edit, added) in [(Edit::Attribute("§".into()), "§ "), (Edit::LoopPragma("§".into()), "\n§\n")] {
                if let Some(edited) = apply(edit, &source) {
                    prop_assert!(edited != source && edited.replace(added, "") == source);
                }
            }
        }
    }
}
