//! Finds the flags and parameters of a GCC pass.
//!
//! Names are no guide to flags: `-fif-conversion` controls `rtl-ce2`. So flags are flipped, half at
//! a time, and `-fdump-passes` shows which of them turn an instance of the pass off.

use std::collections::BTreeSet;
use std::path::Path;

use super::dumps::{canonical, pass_states};
use super::{GccPasses, disabling};
use crate::compile::read_text;
use crate::workaround::{mentions, words};
use crate::{CallInput, Edit, Error, Reach, Skip, Workaround, args};

/// Each is tried with two values, and every candidate costs a compile.
const MAX_PARAMETERS: usize = 10;

impl GccPasses<'_> {
    pub(super) fn candidates(
        &self,
        function: &str,
        pass: &str,
        skips: &[Skip],
    ) -> Result<Vec<Workaround>, Error> {
        let source = self.write_small_function()?;
        let query = args!["-w", "-Q", "--help=optimizers", "--help=params"];
        let help = read_text(&self.driver.expect(CallInput::Instead(&source), &query)?.stdout)?;
        let rows: Vec<_> = help
            .lines()
            .filter_map(|line| {
                Some((line.split_whitespace().next()?, line.split_whitespace().last()?))
            })
            .collect();
        let enabled =
            rows.iter().filter(|(flag, state)| *state == "[enabled]" && !flag.contains('='));
        let enabled: Vec<_> = enabled.filter_map(|(flag, _)| flag.strip_prefix("-f")).collect();

        let mut flags = Vec::new();
        if let Some(on) = self.instances_on(&source, pass, &[])? {
            self.controlling(&source, pass, on, &enabled, &mut flags)?;
        }
        // Some passes always run, and look at their flag inside.
        let own = words(pass).into_iter().skip(1).collect::<Vec<_>>();
        let named = |name: &str, words: &[&str]| {
            !words.is_empty() && words.iter().all(|word| mentions(name, word))
        };
        let by_name: Vec<_> =
            enabled.iter().filter(|flag| named(flag, &own) && !flags.contains(flag)).collect();
        flags.extend(by_name);

        let mut found = Vec::new();
        for flag in &flags {
            found.push(Workaround::edit(
                function,
                Edit::Attribute(format!("__attribute__((optimize(\"no-{flag}\")))")),
            ));
            found.push(Workaround::flags(Reach::Pass, args![format!("-fno-{flag}")]));
        }
        if !skips.is_empty() {
            let on_functions = skips
                .iter()
                .all(|skip| matches!(skip.pattern().1, Some(crate::PassUnit::Function(_))));
            found.push(Workaround::flags(
                if on_functions { Reach::Function } else { Reach::Debugging },
                disabling(skips),
            ));
        }
        let topics: BTreeSet<Vec<&str>> = flags
            .iter()
            .map(|flag| words(flag).into_iter().filter(|word| *word != "tree").collect())
            .chain([own.clone()])
            .collect();
        let parameters = rows.iter().filter_map(|(option, value)| Parameter::parse(option, value));
        for parameter in parameters
            .filter(|p| topics.iter().any(|topic| named(p.name, topic)))
            .take(MAX_PARAMETERS)
        {
            let flag = |value| {
                Workaround::flags(
                    Reach::Threshold,
                    args![format!("--param={}={value}", parameter.name)],
                )
            };
            found.extend(parameter.extremes.iter().map(flag));
        }
        Ok(found)
    }

    /// How many instances of the pass are on without `flags`; `None` if GCC refuses that.
    fn instances_on(
        &self,
        source: &Path,
        pass: &str,
        flags: &[&str],
    ) -> Result<Option<usize>, Error> {
        let mut options = args!["-w", "-S", "-fdump-passes"];
        options.extend(flags.iter().map(|flag| format!("-fno-{flag}")));
        let finished = self.driver.run(CallInput::Instead(source), &options)?;
        let report = read_text(&finished.stderr)?;
        let on = pass_states(&report).filter(|&(name, on)| on && canonical(name) == pass).count();
        Ok(finished.status.success().then_some(on))
    }

    fn controlling<'f>(
        &self,
        source: &Path,
        pass: &str,
        on: usize,
        flags: &[&'f str],
        found: &mut Vec<&'f str>,
    ) -> Result<(), Error> {
        match (self.instances_on(source, pass, flags)?, flags) {
            (Some(left), _) if left >= on => {}
            (Some(_), [flag]) => found.push(flag),
            (_, [] | [_]) => {}
            _ => {
                let (front, back) = flags.split_at(flags.len() / 2);
                self.controlling(source, pass, on, front, found)?;
                self.controlling(source, pass, on, back, found)?;
            }
        }
        Ok(())
    }
}

struct Parameter<'a> {
    name: &'a str,
    /// A low and a high value within its range, other than the current one.
    extremes: Vec<u64>,
}

impl<'a> Parameter<'a> {
    /// From a row like `--param=max-unroll-times=<0,99>  8`.
    fn parse(option: &'a str, value: &str) -> Option<Self> {
        let (name, range) = option.strip_prefix("--param=")?.split_once('=')?;
        let value: u64 = value.parse().ok()?;
        let bounds = range.trim_matches(['<', '>']).split_once(',');
        let (low, high) = bounds
            .and_then(|(low, high)| low.parse().ok().zip(high.parse().ok()))
            .unwrap_or((0, i32::MAX as u64));
        let extremes = [low, high.min(value.max(1).saturating_mul(10))]
            .into_iter()
            .filter(|&other| other != value)
            .collect();
        Some(Self { name, extremes })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn a_parameter_is_tried_within_its_range(low in 0..9u64, above in 0..99u64, spare in 0..99u64) {
            let (value, high) = (low + above, low + above + spare);
            let option = format!("--param=p=<{low},{high}>");
            let Parameter { name, extremes } = Parameter::parse(&option, &value.to_string()).unwrap();
            prop_assert!(name == "p" && extremes.is_empty() == (low == high));
            prop_assert!(extremes.iter().all(|other| (low..=high).contains(other) && *other != value));
        }
    }
}
