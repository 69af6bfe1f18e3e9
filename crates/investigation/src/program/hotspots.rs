//! Profiles. They steer the search and point at source lines, and never prove anything.

use std::collections::BTreeMap;

use perfsect_model::{
    Activity, Digest, Side, Sides,
    finding::Hotspot,
    spec::Metric,
    task::{Frame, Layout, Profile, Profiled, Profiler},
};

use crate::{
    farm::{
        lab::{Trouble, on_both},
        linking::Variant,
    },
    program::bench::{Bench, Scope},
};

/// Being hot at all is this much of a reason for suspicion, beside having become hotter.
const HEAT: f64 = 0.1;

/// A place with less of a function's extra time than this is not worth showing.
const LEAST_SHARE: f64 = 0.15;
const MAX_SHOWN: usize = 3;

/// Empty where time is not what is measured, or the host forbids sampling.
#[derive(Default)]
pub struct Profiles(Sides<Profiled>);

impl Profiles {
    /// A weight for the search's prior, from the seconds that each profile gives something.
    pub fn suspicion(&self, seconds: impl Fn(&Profiled) -> Option<f64>) -> f64 {
        let Sides { good, bad } = self.0.as_ref().map(|profile| seconds(profile).unwrap_or(0.0));
        (bad - good).max(0.0) + HEAT * good.max(bad)
    }

    /// How much longer a function takes on the bad side.
    pub fn extra(&self, function: &str) -> f64 {
        let seconds = self.0.as_ref().map(|p| p.functions.get(function).copied().unwrap_or(0.0));
        seconds.bad - seconds.good
    }

    /// Scales the bad side to the proven ratio. A host that ran slower during one profile would
    /// otherwise make whatever is hottest look guilty.
    fn calibrate(&mut self, ratio: f64) {
        let totals = self.0.as_ref().map(|profile| profile.functions.values().sum::<f64>());
        let factor = ratio * totals.good / totals.bad;
        if factor.is_normal() {
            let Profiled { objects, functions, .. } = &mut self.0.bad;
            objects.iter_mut().chain(functions.values_mut()).for_each(|seconds| *seconds *= factor);
        }
    }
}

/// Profiles both ends, with totals for these objects. `ratio` is their proven slowdown.
pub async fn of_ends(bench: &Bench<'_>, objects: Sides<Vec<Digest>>, ratio: f64) -> Profiles {
    let one = async |side: Side| sample(bench, &Variant::end(side), &objects[side], &[]).await;
    let mut profiles = Profiles(on_both(one).await.unwrap_or_default());
    // A printed number need not be in proportion to time.
    if !matches!(bench.timing.setup.benchmark.metric, Metric::Output(_)) {
        profiles.calibrate(ratio);
    }
    profiles
}

async fn sample(
    bench: &Bench<'_>,
    variant: &Variant,
    objects: &[Digest],
    focus: &[String],
) -> Result<Profiled, Trouble> {
    profile(bench, variant, objects, focus, Profiler::Sampling).await
}

/// Empty where the metric is not of time, or the host has no such profiler.
pub async fn profile(
    bench: &Bench<'_>,
    variant: &Variant,
    objects: &[Digest],
    focus: &[String],
    profiler: Profiler,
) -> Result<Profiled, Trouble> {
    if !measures_time(bench) {
        return Ok(Profiled::default());
    }
    bench.lab.report(Activity::Profiling, None);
    let program = bench.linker.link(variant, Layout::AS_BUILT).await?.program;
    let (setup, objects, focus) = (bench.timing.setup.clone(), objects.to_vec(), focus.to_vec());
    Ok(bench
        .lab
        .run(Profile { setup, program, objects, focus, profiler })
        .await?
        .unwrap_or_default())
}

fn measures_time(bench: &Bench) -> bool {
    let metric = &bench.timing.setup.benchmark.metric;
    matches!(metric, Metric::Wall | Metric::Cpu | Metric::Instructions | Metric::Output(_))
}

/// Profiles both sides of a scope with debug information, for the places inside these functions.
pub async fn within(bench: &Bench<'_>, scope: &Scope, symbols: &[String]) -> Sides<Profiled> {
    if !measures_time(bench) {
        return Sides::default();
    }
    let with_lines = async |side: Side| {
        let compiler = scope.compilers[side].with(&["-g"]);
        sample(bench, &bench.recompiled(scope, side, &compiler).await?, &[], symbols).await
    };
    on_both(with_lines).await.unwrap_or_default()
}

/// The source lines where the extra time goes.
pub fn lines(profiles: &Sides<Profiled>) -> Vec<Hotspot> {
    extra_time(profiles, |frames| frames.iter().find_map(|frame| frame.line.clone()))
}

/// The inlined helpers where the extra time goes.
pub fn inlined(profiles: &Sides<Profiled>) -> Vec<Hotspot> {
    // Frames outside the user's tree have no line, so a helper of theirs wins over std::max.
    extra_time(profiles, |frames| {
        let (_, inlined) = frames.split_last()?;
        Some(inlined.iter().find(|frame| frame.line.is_some())?.function.clone())
    })
}

/// The places that take longer on the bad side, as shares of all that do.
fn extra_time(
    profiles: &Sides<Profiled>,
    name: impl Fn(&[Frame]) -> Option<String>,
) -> Vec<Hotspot> {
    let mut extra: BTreeMap<Option<String>, f64> = BTreeMap::new();
    for (side, sign) in [(Side::Good, -1.0), (Side::Bad, 1.0)] {
        for place in &profiles[side].places {
            *extra.entry(name(&place.frames)).or_default() += sign * place.seconds;
        }
    }
    let total: f64 = extra.values().map(|seconds| seconds.max(0.0)).sum();
    let hotspot = |(name, seconds): (Option<String>, f64)| {
        Some(Hotspot { name: name?, share: seconds / total })
    };
    let mut hotspots: Vec<Hotspot> = extra.into_iter().filter_map(hotspot).collect();
    hotspots.retain(|hotspot| hotspot.share >= LEAST_SHARE);
    hotspots.sort_by(|a, b| b.share.total_cmp(&a.share));
    hotspots.truncate(MAX_SHOWN);
    hotspots
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_moment_of_the_host_does_not_make_the_hottest_function_guilty() {
        let profile = |hot, guilty| Profiled {
            functions: [("hot".into(), hot), ("guilty".into(), guilty)].into(),
            ..Profiled::default()
        };
        let mut profiles = Profiles(Sides { good: profile(0.9, 0.1), bad: profile(1.35, 0.3) });
        profiles.calibrate(1.1);
        assert!(profiles.extra("hot").abs() < 1e-9 && profiles.extra("guilty") > 0.09);
    }
}
