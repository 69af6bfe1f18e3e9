//! Ticks as a compiler writes them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Ticks;

/// How a compiler's option lists the ticks of a debug counter that may run, as in
/// `-fdbg-cnt=dce:1-3:5-9`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TickSyntax {
    /// The counter's name is joined to the last of these words.
    pub option: Vec<String>,
    pub after_name: char,
    /// The number of the first tick.
    pub first: u32,
    /// One tick is written `3`, and not `3-3`.
    pub has_lone_ticks: bool,
    /// The number that stands for a list with no tick.
    pub nothing: u32,
}

/// Some suppressed ticks, for a user to read.
pub struct Spelling {
    /// The counter and the suppressed ticks, as in `vect_slp:2-3:7`.
    pub ticks: String,
    /// The options that suppress them.
    pub options: String,
}

impl TickSyntax {
    /// The options that let only these ticks of a counter run.
    pub fn options(
        &self,
        counter: &str,
        allowed: impl IntoIterator<Item = Range<u32>>,
    ) -> Vec<String> {
        let ranges = allowed.into_iter().map(|range| self.range(&range, self.has_lone_ticks));
        let list = ranges.reduce(|list, range| list + ":" + &range);
        let list = list.unwrap_or_else(|| self.nothing.to_string());
        let mut words = self.option.clone();
        let last = words.pop().unwrap_or_default();
        words.push(format!("{last}{counter}{}{list}", self.after_name));
        words
    }

    pub fn spell(&self, ticks: &Ticks) -> Spelling {
        let skipped = ticks.skip.iter().map(|range| format!(":{}", self.range(range, true)));
        Spelling {
            ticks: format!("{}{}", ticks.counter, String::from_iter(skipped)),
            options: self.options(&ticks.counter, ticks.allowed()).join(" "),
        }
    }

    fn range(&self, range: &Range<u32>, may_be_lone: bool) -> String {
        match range.len() {
            1 if may_be_lone => (range.start + self.first).to_string(),
            _ => format!("{}-{}", range.start + self.first, range.end - 1 + self.first),
        }
    }
}
