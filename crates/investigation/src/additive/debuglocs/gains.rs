//! What one file loses on the bad side beyond what it loses on the good side.

use std::{cmp::Reverse, collections::BTreeMap};

use perfsect_model::{Sides, debuglocs::Lost, task::ReportedLoss};

/// How often each function loses each thing, by whichever pass.
type Counts<'r> = BTreeMap<(&'r str, &'r Lost), u64>;

pub struct Gains<'r> {
    reported: &'r Sides<Vec<ReportedLoss>>,
    good: Counts<'r>,
    gained: Counts<'r>,
}

impl<'r> Gains<'r> {
    pub fn new(reported: &'r Sides<Vec<ReportedLoss>>) -> Self {
        let good = counts(&reported.good);
        Self { reported, gained: excess(counts(&reported.bad), &good), good }
    }

    pub fn is_empty(&self) -> bool {
        self.gained.is_empty()
    }

    /// How many of them a state between the two sides has.
    pub fn count_in(&self, state: &[ReportedLoss]) -> u64 {
        let own = excess(counts(state), &self.good);
        own.iter().filter_map(|(key, count)| Some(*count.min(self.gained.get(key)?))).sum()
    }

    /// Those that gain any, most first.
    pub fn functions(&self) -> Vec<&'r str> {
        let mut by_function: BTreeMap<&str, u64> = BTreeMap::new();
        for ((function, _), count) in &self.gained {
            *by_function.entry(function).or_default() += count;
        }
        let mut functions = Vec::from_iter(by_function);
        functions.sort_by_key(|(_, count)| Reverse(*count));
        functions.into_iter().map(|(function, _)| function).collect()
    }

    pub fn of(&self, function: &str) -> BTreeMap<&'r Lost, u64> {
        let own = self.gained.iter().filter(|((own, _), _)| *own == function);
        own.map(|((_, lost), count)| (*lost, *count)).collect()
    }

    /// The reports about what a function loses more often, but for those that both sides make alike.
    pub fn changed(&self, function: &str) -> Sides<Vec<&'r ReportedLoss>> {
        let gained = self.of(function);
        let is_gained = |r: &&ReportedLoss| r.function == function && gained.contains_key(&r.lost);
        let own = self.reported.as_ref().map(|all| Vec::from_iter(all.iter().filter(is_gained)));
        let key = |reported: &'r ReportedLoss| (&reported.lost, &reported.pass);
        let by_pass = own.as_ref().map(|own| tally(own.iter().copied(), key));
        let differs =
            |r: &&'r ReportedLoss| by_pass.as_ref().map(|counts| counts.get(&key(r))).differ();
        own.map(|own| own.into_iter().filter(differs).collect())
    }

    /// Of the overloads and clones that share each function's name, the one that gains the most.
    pub fn worst_symbols(&self) -> BTreeMap<&'r str, &'r str> {
        let key = |one: &'r ReportedLoss| (one.function.as_str(), one.symbol.as_deref(), &one.lost);
        let Sides { good, bad } = self.reported.as_ref().map(|all| tally(all, key));
        let mut by_symbol: BTreeMap<(&str, &str), u64> = BTreeMap::new();
        for ((function, symbol, _), count) in excess(bad, &good) {
            if let Some(symbol) = symbol {
                *by_symbol.entry((function, symbol)).or_default() += count;
            }
        }
        let mut ascending = Vec::from_iter(by_symbol);
        ascending.sort_by_key(|(_, count)| *count);
        let mut worst = BTreeMap::new();
        worst.extend(ascending.into_iter().map(|(names, _)| names));
        worst
    }
}

pub fn tally<'r, K: Ord>(
    reported: impl IntoIterator<Item = &'r ReportedLoss>,
    key: impl Fn(&'r ReportedLoss) -> K,
) -> BTreeMap<K, u64> {
    let mut counts = BTreeMap::new();
    for reported in reported {
        *counts.entry(key(reported)).or_default() += reported.checks.len() as u64;
    }
    counts
}

fn counts(reported: &[ReportedLoss]) -> Counts<'_> {
    tally(reported, |reported| (reported.function.as_str(), &reported.lost))
}

/// By how much each count exceeds its like in `base`, if it does.
pub fn excess<K: Ord>(mut counts: BTreeMap<K, u64>, base: &BTreeMap<K, u64>) -> BTreeMap<K, u64> {
    counts.retain(|key, count| {
        *count = count.saturating_sub(base.get(key).copied().unwrap_or_default());
        *count > 0
    });
    counts
}
