//! Other people's text, made safe to show and short enough.

use std::borrow::Cow;

const LONGEST_NAME: usize = 160;

/// Text with no character that a terminal would obey, other than ends of lines.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => shown.push(c),
            _ if c.is_control() || moves_text(c) => shown.extend(c.escape_unicode()),
            _ => shown.push(c),
        }
    }
    shown
}

/// XML has no way to write control characters or these two.
pub fn for_xml(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// Unicode's marks of direction, and its own ends of lines.
fn moves_text(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// At most so many characters, and a mark where there were more.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// A user's name for something, on one line and of a length that leaves room for the rest.
pub fn name(text: &str) -> String {
    clip(&text.replace('\n', "\\n"), LONGEST_NAME).into_owned()
}

/// The same, to stand between the backticks of a sentence.
pub fn quotable(text: &str) -> String {
    name(text).replace('`', "'")
}

/// As in `1 file` and `2 files`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
