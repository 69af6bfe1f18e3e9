//! Shows that a benchmark executes the same code on both sides, though its program differs.
//!
//! Samples cannot show that: a changed caller may be too quick to be sampled, and call an unchanged
//! function twice as often. So they only decide whether it is worth counting every instruction.

use std::collections::BTreeSet;

use perfsect_model::{
    Sides,
    spec::Benchmark,
    task::{ListChangedFunctions, Profiled, Profiler},
};

use super::{
    bench::Bench,
    hotspots::{self, Wanted},
    object::DifferingObjects,
};
use crate::farm::{lab::on_both, linking::Variant};

/// Changed functions such as `main` may run this part of `--min-effect` of the instructions. Each of
/// theirs could then take a thousand times the usual time, and it would not count.
const NEGLIGIBLE: f64 = 1e-3;

/// What valgrind calls code that has no symbol.
const UNNAMED: &str = "???";

/// `sampled` gives a profile of the bad end.
pub async fn is_same<'p>(
    bench: &Bench<'_>,
    objects: &DifferingObjects,
    sampled: impl Future<Output = &'p Profiled>,
) -> Option<bool> {
    // An emulator hides the program's functions, and a tool's amount of work varies by design.
    let Benchmark { runner, metric, .. } = &bench.timing.setup.benchmark;
    let is_indirect = !runner.is_empty() || metric.selection().is_some();
    if is_indirect || objects.link_differs() || !bench.linker.fixed_differences.is_empty() {
        return None;
    }
    let (sampled, min_effect) = (sampled.await, bench.timing.spec.min_effect);
    let Sides { good, bad } = objects.blobs(bench);
    let objects = good.into_iter().zip(bad).map(|(good, bad)| Sides { good, bad }).collect();
    let changed = bench.lab.run(ListChangedFunctions { objects }).await.ok()??;
    if sampled.functions.is_empty() || share_of(&changed, sampled) > min_effect {
        return Some(false);
    }
    let count = async |side| {
        hotspots::profile(bench, &Variant::end(side), Wanted::glance(Profiler::Valgrind)).await
    };
    is_same_work(&changed, &on_both(count).await.ok()?, min_effect)
}

fn is_same_work(
    changed: &BTreeSet<String>,
    counts: &Sides<Profiled>,
    min_effect: f64,
) -> Option<bool> {
    let Sides { good, bad } = counts.as_ref().map(|profile| &profile.functions);
    // Code without a symbol may be a changed function's.
    let changed = &changed.iter().cloned().chain([UNNAMED.into()]).collect();
    let share = share_of(changed, &counts.good).max(share_of(changed, &counts.bad));
    let total = Some(good.values().sum::<f64>()).filter(|total| *total > 0.0 && !bad.is_empty())?;
    let names = BTreeSet::from_iter(good.keys().chain(bad.keys()));
    let count = |name| [good, bad].map(|side| side.get(name).copied().unwrap_or(0.0));
    let moved: f64 = names.into_iter().map(count).map(|[good, bad]| (good - bad).abs()).sum();
    Some(share.max(moved / total) < NEGLIGIBLE * min_effect)
}

fn share_of(names: &BTreeSet<String>, profile: &Profiled) -> f64 {
    let total: f64 = profile.functions.values().sum();
    let own = profile.functions.iter().filter(|(name, _)| names.contains(*name));
    own.map(|(_, amount)| amount).sum::<f64>() / total
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(good: &[(&str, f64)], bad: &[(&str, f64)]) -> Option<bool> {
        let profile = |counts: &[(&str, f64)]| Profiled {
            functions: counts.iter().map(|(name, count)| (name.to_string(), *count)).collect(),
            ..Profiled::default()
        };
        let changed = BTreeSet::from(["main".to_owned(), "unused".to_owned()]);
        is_same_work(&changed, &Sides { good, bad }.map(profile), 0.01)
    }

    #[test]
    fn a_changed_caller_counts_only_if_it_does_much_or_changes_what_others_do() {
        let good = [("main", 40.0), ("work", 1e8)];
        assert_eq!(check(&good, &[("main", 45.0), ("work", 1e8)]), Some(true));
        assert_eq!(check(&good, &[("main", 45.0), ("work", 2e8)]), Some(false));
        assert_eq!(check(&good, &[("main", 1e5), ("work", 1e8)]), Some(false));
        assert_eq!(check(&[("???", 1e8)], &[("???", 1e8)]), Some(false));
        assert_eq!(check(&[], &[]), None);
    }
}
