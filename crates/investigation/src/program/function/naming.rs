//! Which member a group of functions is named after. Only the group is proven, so a name needs a
//! profile that leaves no doubt, and without one the group gets none.

use std::collections::BTreeSet;

use perfsect_model::{
    Sides,
    spec::Metric,
    task::{Profiled, Profiler},
};

use crate::{
    farm::{lab::on_both, linking::Variant},
    program::{bench::Bench, hotspots, hotspots::Wanted},
};

/// The part of a group's slowdown that one member must have to give it its name.
const LEAST_SHARE: f64 = 2.0 / 3.0;

/// A profile that shows less than this part of the proven slowdown does not see its cause, which
/// may be waiting or, for valgrind, a miss of a cache.
const LEAST_SEEN: f64 = 0.25;

/// A smaller difference, in standard errors, may be the luck of sampling.
const CLEAR: f64 = 3.0;

pub struct ProvenGroup<'g, 'n> {
    /// The program without it and with it.
    pub variants: Sides<Variant>,
    /// What was proven between those.
    pub ratio: f64,
    pub symbols: &'g [String],
    /// The names of the members whose own code differs.
    pub changed: &'g BTreeSet<&'n str>,
}

impl<'n> ProvenGroup<'_, 'n> {
    pub async fn slowest_member(&self, bench: &Bench<'_>) -> Option<&'n str> {
        let wanted = |profiler| Wanted::detailed(self.symbols, profiler);
        let pick = |profiles: &_, ratio| slowest(profiles, ratio, self.changed);
        from_profiles(bench, (&self.variants, self.ratio), wanted, pick).await
    }
}

/// What `pick` finds in profiles of two variants that show the ratio which was proven between them.
pub async fn from_profiles<T>(
    bench: &Bench<'_>,
    (variants, proven): (&Sides<Variant>, f64),
    wanted: impl Fn(Profiler) -> Wanted,
    pick: impl Fn(&Sides<Profiled>, f64) -> Option<T>,
) -> Option<T> {
    let profilers = match bench.timing.setup.benchmark.metric {
        Metric::Instructions => [Profiler::Valgrind, Profiler::Sampling],
        _ => [Profiler::Sampling, Profiler::Valgrind],
    };
    for profiler in profilers {
        let one = async |side| hotspots::profile(bench, &variants[side], wanted(profiler)).await;
        let Ok(profiles) = on_both(one).await else { continue };
        if let Some(ratio) = seen_ratio(&profiles, proven) {
            // Exact counts that name nobody leave nothing for samples to add.
            match pick(&profiles, ratio) {
                None if profiler == Profiler::Sampling => {}
                found => return found,
            }
        }
    }
    None
}

fn totals(profiles: &Sides<Profiled>) -> Sides<f64> {
    profiles.as_ref().map(|profile| profile.functions.values().sum())
}

/// The ratio of the profiles' totals, if they show the slowdown. Samples of time take the proven
/// one, since a host that ran slower during one profile makes whatever is hottest look guilty.
fn seen_ratio(profiles: &Sides<Profiled>, proven: f64) -> Option<f64> {
    let Sides { good, bad } = totals(profiles);
    let is_exact = profiles.good.resolution == 0.0;
    (good > 0.0 && bad / good - 1.0 > LEAST_SEEN * (proven - 1.0)).then_some(if is_exact {
        bad / good
    } else {
        proven
    })
}

/// The one of `changed` that has most of the slowdown, if that is clear.
pub fn slowest<'n>(
    profiles: &Sides<Profiled>,
    ratio: f64,
    changed: &BTreeSet<&'n str>,
) -> Option<&'n str> {
    let totals = totals(profiles);
    let scales = Sides { good: 1.0, bad: ratio * totals.good / totals.bad };
    let extra = |name: &str| {
        let Sides { good, bad } = Sides::from_fn(|side| {
            let amount = scales[side] * profiles[side].functions.get(name).unwrap_or(&0.0);
            (amount, amount * scales[side] * profiles[side].resolution)
        });
        let (extra, variance) = (bad.0 - good.0, bad.1 + good.1);
        if extra.abs() > CLEAR * variance.sqrt() { extra } else { 0.0 }
    };
    // Time that only moved, as when a function is renamed or no longer inlined, is no slowdown.
    let moved: f64 = profiles.good.functions.keys().map(|name| (-extra(name)).max(0.0)).sum();
    let whole = (ratio - 1.0) * totals.good;
    let member = changed.iter().max_by(|a, b| extra(a).total_cmp(&extra(b)))?;
    (extra(member) - moved >= LEAST_SHARE * whole).then_some(*member)
}

#[cfg(test)]
mod tests {
    use super::*;

    type Amounts<'a> = &'a [(&'a str, f64)];

    fn named(good: Amounts, bad: Amounts, resolution: f64, proven: f64) -> Option<&'static str> {
        let profiles = Sides { good, bad }.map(|amounts| Profiled {
            functions: amounts.iter().map(|(name, amount)| (name.to_string(), *amount)).collect(),
            resolution,
            ..Profiled::default()
        });
        slowest(&profiles, seen_ratio(&profiles, proven)?, &["a", "b", "new"].into())
    }

    #[test]
    fn a_member_names_its_group_only_if_it_clearly_has_most_of_the_slowdown() {
        let good = [("a", 800.0), ("b", 100.0), ("unchanged", 100.0)];
        let check = |[a, b, new, unchanged]: [f64; 4], resolution, expected| {
            let bad = [("a", a), ("b", b), ("new", new), ("unchanged", unchanged)];
            assert_eq!(named(&good, &bad, resolution, 1.3), expected, "{bad:?}");
        };
        check([800.0, 400.0, 0.0, 100.0], 0.0, Some("b"));
        check([800.0, 400.0, 0.0, 100.0], 1.0, Some("b"));
        // Too few samples, and a slow moment of the host.
        check([800.0, 400.0, 0.0, 100.0], 100.0, None);
        check([1600.0, 800.0, 0.0, 200.0], 1.0, Some("b"));
        // Two share it; it is in a callee; no profile shows it.
        check([960.0, 240.0, 0.0, 100.0], 0.0, None);
        check([810.0, 100.0, 0.0, 390.0], 0.0, None);
        check([810.0, 100.0, 0.0, 100.0], 0.0, None);
        // `a` was renamed, and is no slower or else is.
        check([0.0, 400.0, 800.0, 100.0], 0.0, None);
        check([0.0, 100.0, 1100.0, 100.0], 0.0, Some("new"));
        assert_eq!(named(&[], &[], 0.0, 1.3), None);
    }
}
