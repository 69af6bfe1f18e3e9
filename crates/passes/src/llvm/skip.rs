//! Turns executions off, and proves from the compiler's listing that exactly those were skipped.
//!
//! The gate matches names as the compile goes, which nearly always takes one compile. Where it
//! cannot tell the function, and with `-opt-bisect=`, executions are skipped by number. A skipped
//! execution renumbers later ones, so the compile is repeated with the numbers of its last listing.
//! Each round makes a longer prefix right.

use super::{
    LIST_EXECUTIONS, LlvmPasses,
    log::{self, Gated},
    mir, plugin,
};
use crate::{
    CallInput, CompileOutcome, Error, ExecutionId, PipelinePart, Skip, args, compile::FinishedCall,
};

const MAX_ROUNDS: usize = 64;

/// The last compile of a search for the options that skip the wanted executions.
pub(super) struct SettledCompile {
    pub options: Vec<String>,
    pub finished: FinishedCall,
    pub skipped: usize,
}

impl SettledCompile {
    pub fn outcome(self) -> Result<CompileOutcome, Error> {
        Ok(match CompileOutcome::of(self.finished)? {
            CompileOutcome::Built(_) if self.skipped == 0 => CompileOutcome::NoEffect,
            outcome => outcome,
        })
    }
}

impl LlvmPasses<'_> {
    pub(super) fn settle_skips(&self, skips: &[Skip]) -> Result<SettledCompile, Error> {
        let early = mir::disabling(skips);
        let mut settled = self.settle((CallInput::Own, &early), skips, |listing| {
            let covered = |gated: &&Gated| {
                gated.ids.iter().any(|id| skips.iter().any(|skip| skip.covers(id)))
            };
            listing.iter().filter(covered).map(|gated| gated.number).collect()
        })?;
        settled.skipped += early.len();
        settled.options.extend(early);
        Ok(settled)
    }

    /// `wanted` gives the numbers to skip in a listing; `rules` are the gate's first guess at them.
    pub(super) fn settle(
        &self,
        (input, more): (CallInput<'_>, &[String]),
        rules: &[Skip],
        wanted: impl Fn(&[Gated]) -> Vec<u32>,
    ) -> Result<SettledCompile, Error> {
        if !self.support.can_skip() {
            return Err(Error::Unsupported(
                "this compiler has no -opt-bisect= and does not load the pass gate".into(),
            ));
        }
        let mut options = self.skipping(rules, &[])?;
        for round in 0..MAX_ROUNDS {
            let finished = self.run(input, &[&options, more].concat())?;
            let listing = log::gated(&finished.stderr)?;
            let skipped: Vec<_> =
                listing.iter().filter(|gated| !gated.ran).map(|gated| gated.number).collect();
            let wanted = wanted(&listing);
            // A crash after a wrong guess says nothing about the executions that were asked for.
            if skipped == wanted {
                return Ok(SettledCompile { options, finished, skipped: skipped.len() });
            }
            if round > 0 && skipped.is_empty() {
                return Err(Error::Unsupported("LLVM skipped none of the executions".into()));
            }
            if !wanted.is_sorted_by(|a, b| a < b) {
                let why = "the compile starts LLVM more than once, so an execution has no number of its own";
                return Err(Error::Unsupported(why.into()));
            }
            options = self.skipping(&[], &wanted)?;
        }
        Err(Error::Unsupported(format!(
            "the executions to skip were still renumbering after {MAX_ROUNDS} compiles"
        )))
    }

    fn skipping(&self, rules: &[Skip], numbers: &[u32]) -> Result<Vec<String>, Error> {
        if self.support.gate && !rules.is_empty() || !self.support.intervals && !numbers.is_empty()
        {
            return Ok(
                [args![plugin::gate(self, rules, numbers)?], self.llvm([LIST_EXECUTIONS])].concat()
            );
        }
        Ok(if numbers.is_empty() {
            self.llvm([LIST_EXECUTIONS])
        } else {
            self.llvm([all_but(numbers)])
        })
    }

    /// The number of an optional execution of the middle end, in a compile with these options.
    pub(super) fn middle_number(
        &self,
        id: &ExecutionId,
        options: &[String],
    ) -> Result<Option<u32>, Error> {
        let finished = self
            .run(CallInput::Own, &[options, &self.llvm([LIST_EXECUTIONS])].concat())?
            .succeeded()?;
        let is_it = |gated: &Gated| gated.stage == PipelinePart::Middle && gated.ids.contains(id);
        Ok(log::gated(&finished.stderr)?.into_iter().find(is_it).map(|gated| gated.number))
    }
}

/// An execution that holds a nested pipeline or manages analyses. It must happen for later
/// executions to.
pub(super) fn is_scaffolding(id: &ExecutionId) -> bool {
    const SIGNS: [&str; 6] =
        ["InlinerWrapper", "inliner-", "Devirt", "devirt", "AnalysisPass<", "invalidate<"];
    SIGNS.iter().any(|sign| id.pass.contains(sign))
}

/// The option that runs everything but these ascending numbers.
fn all_but(numbers: &[u32]) -> String {
    let mut intervals = Vec::new();
    let mut next = 1;
    for &number in numbers.iter().chain(&[i32::MAX as u32]) {
        match number - next {
            0 => {}
            1 => intervals.push(next.to_string()),
            _ => intervals.push(format!("{next}-{}", number - 1)),
        }
        next = number + 1;
    }
    format!("-opt-bisect={}", intervals.join(","))
}
