//! Ticks as each compiler writes them. LLVM counts from 0 and GCC from 1.

use std::ops::Range;

use crate::{Family, Ticks, gcc, llvm};

pub struct Spelling {
    /// The counter and the suppressed ticks, as in `vect_slp:2-3:7`.
    pub ticks: String,
    /// The options that suppress them.
    pub options: String,
}

impl Spelling {
    pub fn of(family: Family, ticks: &Ticks) -> Self {
        let (first, options) = match family {
            Family::Gcc => (1, gcc::counters::option(&ticks.counter, ticks.allowed())),
            _ => (0, llvm::pass_on(family, [llvm::counter_option(ticks)]).join(" ")),
        };
        let stretch = |range: &Range<u32>| match range.len() {
            1 => format!(":{}", range.start + first),
            _ => format!(":{}-{}", range.start + first, range.end - 1 + first),
        };
        let stretches: String = ticks.skip.iter().map(stretch).collect();
        Self { ticks: format!("{}{stretches}", ticks.counter), options }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_family_counts_in_its_own_way() {
        let ticks = Ticks { counter: "c".into(), skip: vec![1..3, 6..7] };
        let spelt = |family| {
            let Spelling { ticks, options } = Spelling::of(family, &ticks);
            [ticks, options]
        };
        assert_eq!(spelt(Family::Gcc), ["c:2-3:7", "-fdbg-cnt=c:1-1:4-6:8-2147483647"]);
        assert_eq!(spelt(Family::Clang), ["c:1-2:6", "-mllvm -debug-counter=c=0:3-5:7-2147483646"]);
    }
}
