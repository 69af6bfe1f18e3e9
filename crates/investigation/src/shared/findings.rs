//! From what the statistics proved to culprits and their figures.

use perfsect_model::{
    Side, Sides,
    finding::{Culprit, Detail, Effect, Intervals, Note, Proof},
    spec::Metric,
};
use perfsect_search::{Bond, Interval};

pub fn effect(interval: Interval) -> Effect {
    Effect { ratio: interval.estimate.exp(), low: interval.low.exp(), high: interval.high.exp() }
}

/// What fresh pairs showed of adding a culprit and of removing it, in log ratios.
pub fn proven(added: Interval, removed: Interval, layout_range: Option<(f64, f64)>) -> Proof {
    let (effect, removed) = (effect(added), effect(removed));
    Proof::Proven(Intervals { effect, removed, layout_range: layout_range.map(ratios) })
}

/// A range of log ratios, as a report gives it.
pub fn ratios((low, high): (f64, f64)) -> [f64; 2] {
    [low.exp(), high.exp()]
}

/// The median at each end; for `pass-fail`, the share of runs that failed.
pub fn typical(metric: &Metric, pairs: &[Sides<f64>]) -> Option<Sides<f64>> {
    let of = |side: Side| {
        let values = pairs.iter().map(|pair| pair[side]);
        match metric {
            Metric::PassFail => {
                (!pairs.is_empty()).then(|| values.sum::<f64>() / pairs.len() as f64 - 1.0)
            }
            _ => perfsect_stats::median(values),
        }
    };
    Some(Sides { good: of(Side::Good)?, bad: of(Side::Bad)? })
}

/// The median of each side, of at least one pair. Noise adds time, so of two it takes the lower.
pub fn medians(pairs: impl Iterator<Item = Sides<f64>> + Clone) -> Sides<f64> {
    Sides::from_fn(|side| {
        let mut values: Vec<f64> = pairs.clone().map(|pair| pair[side]).collect();
        values.sort_by(f64::total_cmp);
        values[(values.len() - 1) / 2]
    })
}

/// The culprits for changes that were proven together, each with the changes that it stands for.
/// `parent_share` is the part of the whole slowdown that their level set out to explain.
pub fn culprits(
    detail: &Detail,
    proven: &perfsect_search::Culprit,
    parent_share: f64,
    name: impl Fn(usize) -> String,
) -> Vec<(Vec<usize>, Culprit)> {
    let members: Vec<Vec<usize>> = match proven.bond {
        Bond::Alone | Bond::Inseparable => vec![proven.changes.clone()],
        Bond::SlowOnlyTogether | Bond::Redundant => {
            proven.changes.iter().map(|change| vec![*change]).collect()
        }
    };
    let share = parent_share * proven.share / members.len() as f64;
    let describe = |changes: Vec<usize>| {
        let proof = self::proven(proven.added, proven.removed, proven.layout_range);
        let mut culprit = Culprit::new(detail.clone(), name(changes[0]), share, proof);
        let others = proven.changes.iter().filter(|other| **other != changes[0]);
        let others: Vec<String> = others.map(|other| name(*other)).collect();
        match proven.bond {
            Bond::Alone => {}
            Bond::Inseparable if others.is_empty() => {}
            Bond::Inseparable => culprit.leave_unnamed(changes.iter().map(|c| name(*c)).collect()),
            Bond::SlowOnlyTogether => culprit.with = others,
            Bond::Redundant => culprit.notes.push(Note::RedundantWith(others)),
        }
        (changes, culprit)
    };
    members.into_iter().map(describe).collect()
}

/// The sum of their shares.
pub fn explained(culprits: &[Culprit]) -> f64 {
    culprits.iter().map(|culprit| culprit.share).sum()
}

/// Sorts by share, largest first.
pub fn rank(culprits: &mut [Culprit]) {
    culprits.sort_by(|a, b| b.share.total_cmp(&a.share));
}

/// Makes shares of a part into shares of the whole.
pub fn scale(culprits: &mut [Culprit], part: f64) {
    for culprit in culprits {
        culprit.share *= part;
        scale(&mut culprit.flags, part);
        scale(&mut culprit.culprits, part);
    }
}

/// Shrinks shares that add up to more than `whole`, as they do where other parts got better.
pub fn fit(culprits: &mut [Culprit], whole: f64) {
    let sum = explained(culprits);
    if sum > whole {
        scale(culprits, whole / sum);
    }
}

/// A few names for a sentence.
pub fn listed<S: AsRef<str>>(names: &[S]) -> String {
    perfsect_model::first_few(names.iter().map(|name| name.as_ref().to_owned()), 3)
}
