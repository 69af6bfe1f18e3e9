//! Other people's text. It cannot become markup, hide itself, or turn its neighbours around.

use maud::{Markup, html};

use crate::printable;

pub fn text(text: &str) -> Markup {
    match text.is_ascii() {
        true => html! { (printable(text)) },
        false => html! { bdi { (printable(text)) } },
    }
}

pub fn code(text: &str) -> Markup {
    html! { code { (printable(text)) } }
}

/// A sentence with names in backticks. A backtick within a word belongs to that word.
pub fn prose(sentence: &str) -> Markup {
    let (mut parts, mut rest) = (Vec::new(), sentence);
    while let Some((before, name, after)) = quoted(rest) {
        parts.extend([text(before), code(name)]);
        rest = after;
    }
    html! { @for part in parts { (part) } (text(rest)) }
}

fn quoted(text: &str) -> Option<(&str, &str, &str)> {
    let ticks = || text.match_indices('`').map(|(at, _)| at);
    let open = ticks().find(|&at| at == 0 || text[..at].ends_with([' ', '(']))?;
    let ends_word =
        |rest: &str| rest.is_empty() || rest.starts_with([' ', '.', ',', ':', ';', ')']);
    let close = ticks().find(|&at| at > open && ends_word(&text[at + 1..]))?;
    Some((&text[..open], &text[open + 1..close], &text[close + 1..]))
}

#[cfg(test)]
mod tests {
    use perfsect_testing::seeded;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_stay_text() {
        assert_eq!(text("<b>\u{202e}\0").0, r"<bdi>&lt;b&gt;\u{202e}\u{0}</bdi>");
        assert_eq!(prose("`a`b`c` is `<i>`.").0, "<code>a`b`c</code> is <code>&lt;i&gt;</code>.");
        assert_eq!(prose("a ` alone").0, "a ` alone");
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn prose_loses_only_backticks(sentence in "[`a .()]{0,12}") {
            prop_assert_eq!(prose(&sentence).0.replace("<code>", "`").replace("</code>", "`"), sentence);
        }
    }
}
