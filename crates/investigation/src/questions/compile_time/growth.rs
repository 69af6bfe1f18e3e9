//! Fits a power law to the time that each pass takes at several sizes of input.

use std::collections::BTreeMap;

use perfsect_model::{
    Side, Sides,
    breakdown::Breakdown,
    compile_time::{Curve, Enlargement, Fit, Growth, Series},
};

/// Shorter times are mostly the noise of measuring them.
const SHORTEST_SECONDS: f64 = 0.001;

/// Fixed and linear costs hide a worse term at small sizes, so only this many of the largest count.
const FITTED_SIZES: usize = 4;
pub const FEWEST_SIZES: usize = 3;

/// Caches that fill up make linear work look like a power of up to about this.
const LINEAR: f64 = 1.25;

/// At the largest size, a pass must have this much of the time to be flagged, or listed at all.
const FLAGGED_SHARE: f64 = 0.02;
const LISTED_SHARE: f64 = 0.005;

/// And it must take this long, or a few interruptions could make its curve.
const FLAGGED_SECONDS: f64 = 0.1;

/// Repeated measurements of one size.
pub struct MeasuredSize {
    pub size: u32,
    pub looks: Vec<Sides<Breakdown>>,
}

impl MeasuredSize {
    /// Noise only adds time, so the least of each is the best guess.
    pub fn total(&self, side: Side) -> f64 {
        self.looks.iter().map(|look| look[side].total()).fold(f64::INFINITY, f64::min)
    }

    fn mean(&self, pass: &str) -> f64 {
        let parts = self.looks.iter().flat_map(|look| &look.bad.parts);
        parts.filter_map(|part| part.amounts.get(pass)).sum::<f64>() / self.looks.len() as f64
    }

    pub fn by_pass(&self, side: Side) -> BTreeMap<&str, f64> {
        let mut least: BTreeMap<&str, f64> = BTreeMap::new();
        for (pass, seconds) in self.looks.iter().flat_map(|look| look[side].by_pass()) {
            least.entry(pass).and_modify(|least| *least = least.min(seconds)).or_insert(seconds);
        }
        least
    }
}

/// `points` ascend, and there is at least one.
pub fn of(points: &[MeasuredSize], by: Enlargement, has_good: bool) -> Growth {
    let sizes: Vec<u32> = points.iter().map(|point| point.size).collect();
    let series = |seconds: Vec<f64>| Series { fit: fit(&sizes, &seconds), seconds };
    let passes =
        Sides::from_fn(|side| Vec::from_iter(points.iter().map(|point| point.by_pass(side))));
    let (largest, total) = (&points[points.len() - 1], points[points.len() - 1].total(Side::Bad));
    let curve = |(canonical, seconds): (&str, f64)| {
        let of = |side: Side| {
            series(
                passes[side].iter().map(|at| at.get(canonical).copied().unwrap_or(0.0)).collect(),
            )
        };
        let series = of(Side::Bad);
        // On a busy core a short pass often escapes being interrupted and a long one never does,
        // which makes the quickest times look steep. Means do not have that bias.
        let means: Vec<f64> = points.iter().map(|point| point.mean(canonical)).collect();
        let is_steep = |fit: Option<Fit>| fit.is_some_and(|fit| fit.exponent - fit.error > LINEAR);
        Curve {
            name: largest.looks[0].bad.printed(canonical).to_owned(),
            canonical: canonical.to_owned(),
            superlinear: seconds >= FLAGGED_SECONDS.max(FLAGGED_SHARE * total)
                && [series.fit, fit(&sizes, &means)].into_iter().all(is_steep),
            series,
            good: has_good.then(|| of(Side::Good)),
        }
    };
    let mut listed = Vec::from_iter(largest.by_pass(Side::Bad));
    listed.retain(|(_, seconds)| *seconds >= LISTED_SHARE * total);
    listed.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut passes: Vec<Curve> = listed.into_iter().map(curve).collect();
    passes.sort_by_key(|curve| !curve.superlinear);
    let total = series(points.iter().map(|point| point.total(Side::Bad)).collect());
    Growth { by, sizes, total, passes }
}

/// Least squares on the logarithms.
fn fit(sizes: &[u32], seconds: &[f64]) -> Option<Fit> {
    let largest = sizes.iter().zip(seconds).rev().take(FITTED_SIZES);
    let logs: Vec<(f64, f64)> = largest
        .take_while(|(_, seconds)| **seconds >= SHORTEST_SECONDS)
        .map(|(size, seconds)| (f64::from(*size).ln(), seconds.ln()))
        .collect();
    if logs.len() < FEWEST_SIZES {
        return None;
    }
    let sum = |term: &dyn Fn(f64, f64) -> f64| logs.iter().map(|(x, y)| term(*x, *y)).sum::<f64>();
    let count = logs.len() as f64;
    let (mean_x, mean_y) = (sum(&|x, _| x) / count, sum(&|_, y| y) / count);
    let spread = sum(&|x, _| (x - mean_x).powi(2));
    let exponent = sum(&|x, y| (x - mean_x) * (y - mean_y)) / spread;
    let intercept = mean_y - exponent * mean_x;
    let residue = sum(&|x, y| (y - intercept - exponent * x).powi(2));
    Some(Fit {
        exponent,
        error: (residue / (count - 2.0) / spread).sqrt(),
        factor: intercept.exp(),
    })
}

#[cfg(test)]
mod tests {
    use perfsect_model::breakdown::{Part, PartKind};

    use super::*;

    #[test]
    fn only_a_pass_that_grows_faster_than_its_input_and_matters_is_flagged() {
        let point = |size: u32| {
            let n = f64::from(size);
            let look = |stall: f64, luck: f64| {
                let amounts = [
                    ("linear", 0.2 * n),
                    ("hidden-quadratic", 0.004 * n + 0.002 * n * n),
                    ("cache-bound", 0.1 * n.powf(1.15)),
                    ("stalled-once", 0.05 * n + stall),
                    ("lucky-while-short", 0.05 * n * luck),
                    ("constant", 0.5),
                    ("tiny-cubic", 4e-6 * n.powi(3)),
                ];
                let amounts = amounts.map(|(pass, seconds)| (pass.to_owned(), seconds)).into();
                let part =
                    Part { kind: PartKind::File, name: String::new(), symbol: None, amounts };
                Sides::from_fn(|_| Breakdown { parts: vec![part.clone()], ..Default::default() })
            };
            MeasuredSize {
                size,
                looks: vec![
                    look(0.0, n / 32.0),
                    look(if size == 32 { 9.0 } else { 0.0 }, 2.0 - n / 32.0),
                ],
            }
        };
        let growth = of(&[1, 2, 4, 8, 16, 32].map(point), Enlargement::IrCopies, false);
        let flagged: Vec<_> = growth.passes.iter().filter(|curve| curve.superlinear).collect();
        assert_eq!(flagged.len(), 1, "{flagged:?}");
        assert_eq!(growth.passes[0].name, "hidden-quadratic");
        assert!((1.8..2.0).contains(&flagged[0].series.fit.unwrap().exponent));
        let linear = growth.passes[1].series.fit.unwrap();
        assert!((linear.exponent - 1.0).abs() < 1e-9 && (linear.factor - 0.2).abs() < 1e-9);
    }

    #[test]
    fn times_too_short_to_measure_get_no_fit() {
        assert_eq!(fit(&[1, 2, 4, 8], &[1e-5, 1e-4, 2e-3, 2e-2]), None);
    }
}
