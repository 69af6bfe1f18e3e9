//! GCC's debug counters, whose own syntax counts from 1.

use std::ops::Range;

use super::GccPasses;
use super::dumps::{DumpDetail, Dumps};
use crate::compile::read_text;
use crate::{
    CallInput, CompileOutcome, Counter, Error, ExecutionId, PassUnit, TickSyntax, Ticks, args,
    symbol,
};

/// The driver passes all options on in one environment variable, which Linux caps at 128 KiB.
const MAX_TRACED_TICKS: u32 = 8000;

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
    /// GCC notes in the current dump where an interval starts, so one interval for each tick
    /// places them all. Ticks in the gate of a pass fall in no dump.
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

        let (mut options, mut traced) = (Vec::new(), 0);
        for counter in &counters {
            traced += counter.total;
            let allowed =
                setting.cloned().unwrap_or_else(|| Ticks::none_skipped(&counter.name)).allowed();
            let ticks =
                (0..counter.total).filter(|tick| allowed.iter().any(|range| range.contains(tick)));
            if traced <= MAX_TRACED_TICKS {
                options.push(option(&counter.name, ticks.map(|tick| tick..tick + 1)));
            }
        }
        let dumps = Dumps::make(self.driver, DumpDetail::None, &options)?;
        let scope = dumps.scope(function)?;
        for dump in &dumps.passes {
            dump.sections(|name, section| {
                if !scope.contains(symbol::origin(name)) {
                    return;
                }
                let id = ExecutionId {
                    pass: dump.pass.clone(),
                    unit: PassUnit::Function(name.to_owned()),
                    occurrence: 1,
                };
                for (name, tick) in section.lines().filter_map(interval_start) {
                    if let Some(counter) = counters.iter_mut().find(|counter| counter.name == name)
                    {
                        counter.attribute(tick, &id);
                    }
                }
            })?;
        }
        Ok(counters)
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
