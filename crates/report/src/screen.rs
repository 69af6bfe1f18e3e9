//! Lines of text, wrapped for a terminal.

use crate::text::printable;

const WIDTH: usize = 100;

#[derive(Default)]
pub struct Screen {
    pub lines: Vec<String>,
}

impl Screen {
    pub fn paragraph(&mut self, indent: usize, text: &str) {
        let margin = " ".repeat(indent);
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(&margin)
            .subsequent_indent(&margin)
            // Flags and paths are for pasting.
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        self.lines.extend(textwrap::wrap(&printable(text), options).into_iter().map(String::from));
    }
}
