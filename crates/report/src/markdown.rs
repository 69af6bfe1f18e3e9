//! Other people's text in Markdown. It cannot end its own quotation.

use crate::text::printable;

pub fn code(text: &str) -> String {
    let text = printable(text).replace('\n', "\\n");
    let fence = fence(&text, 1);
    let space = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

pub fn code_block(language: &str, text: &str) -> String {
    let fence = fence(text, 3);
    format!("{fence}{language}\n{}\n{fence}", printable(text.trim_end()))
}

/// More backticks than the text has in a row.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_code_cannot_leave_their_quotation() {
        assert_eq!(code("f<b>\n# x"), r"`f<b>\n# x`");
        assert_eq!(code("a``b\u{1b}"), r"``` a``b\u{1b} ```");
        assert_eq!(code_block("diff", "```\n"), "````diff\n```\n````");
    }
}
