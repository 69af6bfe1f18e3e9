//! Finds out what an LLVM-based compiler supports, by trying it on a small function.

use std::fs;

use super::{
    LIST_EXECUTIONS, LlvmPasses,
    log::{self, Gated},
    plugin, words,
};
use crate::{CallInput, Error, Skip, Support, Ticks, args, compile::read_text};

impl LlvmPasses<'_> {
    pub(super) fn try_features(&self) -> Result<Support, Error> {
        let Self { driver, mut support, front_end } = *self;
        support.resumes = front_end.without_middle_end.is_some();
        let small = front_end.small_function;
        let (source, mode) = (driver.write(small.file, small.text)?, words(small.options));
        let object = source.with_extension("o");
        let files = args![source.display(), "-o", object.display()];
        let compile = |options: Vec<String>| {
            self.run(CallInput::Bare, &[&options[..], &mode, &files].concat())
        };
        let listed = |options| -> Result<Vec<Gated>, Error> {
            let finished = compile(options)?;
            Ok(if finished.status.success() { log::gated(&finished.stderr)? } else { Vec::new() })
        };
        let said = |options| read_text(&compile(options)?.stderr);

        let listing = compile(self.llvm([LIST_EXECUTIONS]))?.succeeded()?.stderr;
        support.lists_blocks = read_text(&listing)?.contains(" containing: ");
        let plain = log::gated(&listing)?;
        let plain_object = fs::read(&object)?;
        let Some(first) = plain.first().map(|gated| gated.ids[0].clone()) else {
            return Ok(support);
        };
        // The first pass is idle on this function, so skipping it must change one line and no code.
        let mut expected = plain;
        expected[0].ran = false;

        support.intervals = listed(self.llvm(["-opt-bisect=2-1000000"]))? == expected;
        if let Ok(plugin) =
            plugin::gate(&Self { support, ..*self }, &[Skip::Execution(first.clone())], &[])
        {
            support.gate = listed([args![plugin], self.llvm([LIST_EXECUTIONS])].concat())?
                == expected
                && fs::read(&object)? == plain_object;
        }
        let disable =
            [format!("-opt-disable={}", first.pass), "-opt-disable-enable-verbosity".into()];
        support.opt_disable = said(self.llvm(disable))?.contains("NOT running pass");
        let all: Vec<_> =
            self.counter_names()?.iter().map(|name| Ticks::none_skipped(name)).collect();
        support.counters =
            said(self.counting(&all))?.lines().any(|line| log::query(line).is_some());
        Ok(support)
    }
}
