//! GCC's debug counters, whose own syntax counts from 1.

use std::{collections::HashMap, ops::Range};

use super::{
    GccPasses,
    dumps::{DumpDetail, Dumps, PassKind},
    tracing::{TickPlace, TickTrace},
};
use crate::{
    CallInput, CompileOutcome, Counter, Error, ExecutionId, PassUnit, TickSyntax, Ticks, args,
    compile::read_text, symbol,
};

/// The driver passes all options on in one environment variable, which Linux caps at 128 KiB.
const MARKS_A_COMPILE: usize = 6000;

/// GCC sorts a counter's intervals again for each one that it reads.
const MARKS_A_COUNTER: usize = 500;

/// Each narrows the ticks in doubt about a hundredfold, even if dozens of counters share the marks.
const MAX_COMPILES: usize = 5;

pub(super) fn syntax() -> TickSyntax {
    // A number alone would allow all ticks up to it.
    TickSyntax {
        option: args!["-fdbg-cnt="],
        after_name: ':',
        first: 1,
        has_lone_ticks: false,
        nothing: 0,
    }
}

pub(super) fn option(counter: &str, allowed: impl IntoIterator<Item = Range<u32>>) -> String {
    syntax().options(counter, allowed).concat()
}

/// The counters with a total above zero in the table of `-fdbg-cnt-list`.
pub(super) fn totals(report: &str) -> Vec<Counter> {
    let rows = report.lines().skip_while(|line| !line.trim_start().starts_with("counter name"));
    rows.filter_map(|row| {
        let mut cells = row.split_whitespace();
        let (name, total) = (cells.next()?, cells.next()?.parse().ok()?);
        (total > 0).then(|| Counter { total, ..Counter::new(name) })
    })
    .collect()
}

impl GccPasses<'_> {
    /// The counters, with the ticks of a function and of all that is inlined into it.
    pub(super) fn count(
        &self,
        function: &str,
        setting: Option<&Ticks>,
    ) -> Result<Vec<Counter>, Error> {
        let mut options = args!["-fdbg-cnt-list"];
        options.extend(setting.map(|ticks| option(&ticks.counter, ticks.allowed())));
        let mut counters =
            totals(&read_text(&self.driver.expect(CallInput::Own, &options)?.stderr)?);
        counters.retain(|counter| setting.is_none_or(|ticks| ticks.counter == counter.name));
        counters.sort_by_key(|counter| counter.total);

        let trace = |counter: Counter| {
            let ticks = setting.cloned().unwrap_or_else(|| Ticks::none_skipped(&counter.name));
            TickTrace::new(counter, ticks.allowed())
        };
        let mut traces = Vec::from_iter(counters.into_iter().map(trace));
        for _ in 0..MAX_COMPILES {
            if traces.iter().any(|trace| trace.open() > 0) {
                self.mark(function, &mut traces)?;
            }
        }
        Ok(traces.into_iter().map(TickTrace::finish).collect())
    }

    /// One compile, whose marks go evenly to the counters that can use them.
    fn mark(&self, function: &str, traces: &mut [TickTrace]) -> Result<(), Error> {
        let mut order = Vec::from_iter(traces.iter_mut());
        order.sort_by_key(|trace| trace.open());
        let (mut options, mut marks, count) = (Vec::new(), MARKS_A_COMPILE, order.len());
        for (index, trace) in order.into_iter().enumerate() {
            let own = trace.open().min(marks / (count - index)).min(MARKS_A_COUNTER);
            marks -= own;
            let intervals = trace.mark(own);
            options.push(option(trace.name(), intervals));
        }
        let dumps = Dumps::make(self, DumpDetail::None, &options)?;
        let (scope, mut sweep) = (dumps.scope(function)?, 0);
        let (mut marks, mut ranks) = (Vec::new(), HashMap::new());
        for dump in &dumps.passes {
            sweep += usize::from(dump.kind == PassKind::Ipa);
            let mut wanted_before = 0;
            dump.sections(|name, section| {
                // A pass that skips a wanted function does not count it, but another pass does.
                let rank = ranks.entry((sweep, name.to_owned())).or_default();
                *rank = wanted_before.max(*rank);
                wanted_before += usize::from(scope.contains(symbol::origin(name)));
                for (counter, tick) in section.lines().filter_map(interval_start) {
                    marks.push((counter.to_owned(), tick, (sweep, name.to_owned()), &dump.pass));
                }
            })?;
        }
        for (counter, tick, section, pass) in marks {
            let (wanted_before, (sweep, name)) = (ranks[&section], section);
            let execution = scope.contains(symbol::origin(&name)).then(|| ExecutionId {
                before_link: None,
                pass: pass.clone(),
                unit: PassUnit::Function(name),
                occurrence: 1,
            });
            if let Some(trace) = traces.iter_mut().find(|trace| trace.name() == counter) {
                trace.saw(tick, TickPlace { sweep, wanted_before, execution });
            }
        }
        traces.iter_mut().for_each(TickTrace::settle);
        Ok(())
    }

    pub(super) fn suppress(&self, ticks: &Ticks) -> Result<CompileOutcome, Error> {
        let finished = self.driver.run(
            CallInput::Own,
            &args!["-fdbg-cnt-list", option(&ticks.counter, ticks.allowed())],
        )?;
        let counters = totals(&read_text(&finished.stderr)?);
        let total = counters
            .iter()
            .find(|counter| counter.name == ticks.counter)
            .map_or(0, |counter| counter.total);
        let suppressed = ticks.skip.iter().any(|range| !range.is_empty() && range.start < total);
        Ok(match CompileOutcome::of(finished)? {
            CompileOutcome::Built(_) if !suppressed => CompileOutcome::NoEffect,
            outcome => outcome,
        })
    }
}

fn interval_start(line: &str) -> Option<(&str, u32)> {
    let (_, note) = line.split_once("***dbgcnt: lower limit ")?;
    let (tick, counter) = note.strip_suffix(".***")?.split_once(" reached for ")?;
    Some((counter, tick.parse::<u32>().ok()?.checked_sub(1)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn a_table_and_a_note_give_their_counter(name in "[a-z_]{1,9}", total in 1..u32::MAX) {
            let table = format!("x 1\n  counter name  counter value  closed intervals\n-----\n  idle 0 unset\n  {name} {total} [1, 2]\n");
            prop_assert_eq!(totals(&table), [Counter { total, ..Counter::new(&name) }]);
            let note = format!("***dbgcnt: lower limit {total} reached for {name}.***");
            prop_assert_eq!(interval_start(&note), Some((&*name, total - 1)));
            prop_assert!((0..note.len()).all(|end| interval_start(&note[..end]).is_none()));
        }
    }
}
