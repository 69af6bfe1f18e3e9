//! How the remarks of two compilers differ.

use std::collections::HashSet;

use crate::Remark;

/// The remarks that only one side makes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemarkDiff {
    pub only_good: Vec<Remark>,
    pub only_bad: Vec<Remark>,
}

impl RemarkDiff {
    /// Numbers in messages (costs, temporaries, node ids) and directories are ignored, since they
    /// differ between any two releases.
    pub fn between(good: &[Remark], bad: &[Remark]) -> Self {
        let key = |remark: &Remark| {
            let at = remark
                .at
                .as_ref()
                .map(|at| (at.file.rsplit('/').next().map(str::to_owned), at.line));
            let words = remark.message.replace(|c: char| c.is_ascii_digit() || c == '-', "");
            (at, remark.kind, remark.pass.clone(), words)
        };
        let only = |these: &[Remark], those: &[Remark]| {
            let mut seen: HashSet<_> = those.iter().map(key).collect();
            these.iter().filter(|remark| seen.insert(key(remark))).cloned().collect()
        };
        Self { only_good: only(good, bad), only_bad: only(bad, good) }
    }
}
