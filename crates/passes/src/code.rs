//! A function's text in some intermediate form, and the difference between two such texts.
//!
//! Compilers renumber values after nearly every change, so lines are compared with the numbers in
//! names masked.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;
use similar::{Algorithm, DiffTag};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::SourceLine;

/// A diff that takes longer is still right, but not the shortest.
const PATIENCE: Duration = Duration::from_secs(5);

/// What an execution or a tick did to a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeChange {
    pub before: String,
    pub after: String,
    /// Unified, for reading: context comes from `after`. Empty if only numbers in names differ.
    pub diff: String,
    /// Where the added and removed instructions come from.
    pub lines: Vec<SourceLine>,
}

/// Lines of text, with their debug locations moved out of the text.
#[derive(Default, Debug)]
pub struct Code(pub Vec<(String, Option<SourceLine>)>);

impl Code {
    fn text(&self) -> String {
        self.0.iter().flat_map(|(text, _)| [text, "\n"]).collect()
    }

    pub fn change_to(&self, after: &Self) -> CodeChange {
        let (old, new) = (Keyed::new(self.text()), Keyed::new(after.text()));
        let mut lines = BTreeSet::new();
        let diff = old.diff_by(&new, None, |sign, index| {
            let code = if sign == '-' { self } else { after };
            lines.extend(code.0.get(index).and_then(|(_, source)| source.clone()));
        });
        CodeChange { before: old.text, after: new.text, diff, lines: lines.into_iter().collect() }
    }
}

/// A text, with a hash of each line that ignores the numbers in names.
pub(crate) struct Keyed {
    text: String,
    keys: Vec<u64>,
}

impl Keyed {
    pub fn new(text: String) -> Self {
        Self { keys: text.lines().map(key).collect(), text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// For a listing, which is not worth a long wait.
    pub fn diff_to(&self, after: &Self) -> String {
        self.diff_by(after, Some(Instant::now() + PATIENCE), |_, _| {})
    }

    /// `changed` is told the sign and the index of each line that is removed or added.
    fn diff_by(
        &self,
        after: &Self,
        deadline: Option<Instant>,
        mut changed: impl FnMut(char, usize),
    ) -> String {
        let ops = similar::capture_diff_slices_deadline(
            Algorithm::Patience,
            &self.keys,
            &after.keys,
            deadline,
        );
        let [old_lines, new_lines] = [self, after].map(|side| Vec::from_iter(side.text.lines()));
        let mut diff = String::new();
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
                let parts = match op.tag() {
                    DiffTag::Equal => vec![(' ', &new_lines, op.new_range())],
                    _ => vec![('-', &old_lines, op.old_range()), ('+', &new_lines, op.new_range())],
                };
                for (sign, lines, range) in parts {
                    for index in range {
                        let _ = writeln!(diff, "{sign}{}", lines[index]);
                        if sign != ' ' {
                            changed(sign, index);
                        }
                    }
                }
            }
        }
        diff
    }
}

fn key(line: &str) -> u64 {
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\d+[:B]|\s*; preds.*|[%!#_.]\d+|<bb \d+>|^\(\S+ \d+ \d+ \d+").unwrap()
    });
    // What follows the point of a constant is no number in a name.
    static FRACTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\.\d+e[+-]").unwrap());
    // The match at the start of an RTL instruction includes its code, which counts.
    let code = line.split(' ').next().filter(|word| word.starts_with('(')).unwrap_or_default();
    // Machine IR is indented differently while it has slot numbers.
    let parts = NUMBERED.split(line).map(str::trim).filter(|part| !part.is_empty());
    let parts = parts.chain(FRACTION.find_iter(line).map(|fraction| fraction.as_str()));
    parts.fold(xxh3_64(code.as_bytes()), |key, part| xxh3_64_with_seed(part.as_bytes(), key))
}

/// Accumulates a hash of operations that ignores their order.
#[derive(Clone, Copy, Default)]
pub(crate) struct OperationHash(pub u64);

impl OperationHash {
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
        assert_ne!(key("fmul double %0, 2.500000e-01"), key("fmul double %0, 2.000000e-01"));
        assert_eq!(change.lines, [SourceLine { file: "x.c".into(), line: 2 }]);
    }
}
