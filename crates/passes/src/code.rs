//! A function's text in some intermediate form, and the difference between two such texts.
//!
//! Compilers renumber values after nearly every change, so lines are compared with the numbers in
//! names masked.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;
use similar::{Algorithm, DiffTag};
use xxhash_rust::xxh3::xxh3_64;

use crate::SourceLine;

/// What a run or a tick did to a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub before: String,
    pub after: String,
    /// Unified, for reading: context comes from `after`. Empty if only numbers in names differ.
    pub diff: String,
    /// Where the added and removed instructions come from.
    pub lines: Vec<SourceLine>,
}

/// Lines of text, with their debug locations moved out of the text.
#[derive(Default, Debug)]
pub(crate) struct Code(pub Vec<(String, Option<SourceLine>)>);

impl Code {
    fn text(&self) -> String {
        self.0.iter().flat_map(|(text, _)| [text, "\n"]).collect()
    }

    fn masked(&self) -> Vec<String> {
        static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^\d+[:B]|\s*; preds.*|[%!#_.]\d+|<bb \d+>|^(\(\S+) \d+ \d+ \d+").unwrap()
        });
        self.0.iter().map(|(text, _)| NUMBERED.replace_all(text, "$1").into_owned()).collect()
    }

    pub fn change_to(&self, after: &Self) -> Change {
        let ops =
            similar::capture_diff_slices(Algorithm::Patience, &self.masked(), &after.masked());
        let (mut diff, mut lines) = (String::new(), BTreeSet::new());
        for hunk in similar::group_diff_ops(ops, 3) {
            let (first, last) = (hunk[0], hunk[hunk.len() - 1]);
            let old = first.old_range().start..last.old_range().end;
            let new = first.new_range().start..last.new_range().end;
            let _ = writeln!(
                diff,
                "@@ -{},{} +{},{} @@",
                old.start + 1,
                old.len(),
                new.start + 1,
                new.len()
            );
            for op in hunk {
                let (old, new) = (&self.0[op.old_range()], &after.0[op.new_range()]);
                let parts = match op.tag() {
                    DiffTag::Equal => vec![(' ', new)],
                    _ => vec![('-', old), ('+', new)],
                };
                for (sign, part) in parts {
                    for (text, source) in part {
                        let _ = writeln!(diff, "{sign}{text}");
                        lines.extend(source.clone().filter(|_| sign != ' '));
                    }
                }
            }
        }
        Change {
            before: self.text(),
            after: after.text(),
            diff,
            lines: lines.into_iter().collect(),
        }
    }
}

/// Accumulates a hash of operations that ignores their order.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shape(pub u64);

impl Shape {
    pub fn add(&mut self, operation: &str) {
        self.0 = self.0.wrapping_add(xxh3_64(operation.as_bytes()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(lines: &[&str]) -> Code {
        let located = |(i, text): (usize, &&str)| {
            (text.to_string(), SourceLine::new("x.c", &(i + 1).to_string()))
        };
        Code(lines.iter().enumerate().map(located).collect())
    }

    #[test]
    fn renumbering_is_no_change_but_a_constant_is() {
        let before = code(&["%1 = add i32 %0, 1", "%2 = mul i32 %1, 3"]);
        assert_eq!(before.change_to(&code(&["%5 = add i32 %4, 1", "%6 = mul i32 %5, 3"])).diff, "");
        let change = before.change_to(&code(&["%5 = add i32 %4, 1", "%6 = mul i32 %5, 4"]));
        assert_eq!(
            change.diff,
            "@@ -1,2 +1,2 @@\n %5 = add i32 %4, 1\n-%2 = mul i32 %1, 3\n+%6 = mul i32 %5, 4\n"
        );
        assert_eq!(change.lines, [SourceLine { file: "x.c".into(), line: 2 }]);
    }
}
