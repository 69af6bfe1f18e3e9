//! What a track's points suggest. Nothing here proves anything.

use perfsect_model::{
    finding::Estimate,
    watch::{Point, Reading, Shape, Track},
};

/// Creep is looked for in the mean of up to this many of the latest points.
const LONGEST_WINDOW: usize = 64;

/// A proof costs many quick checks, so a suspicion needs this many standard errors.
const SUSPICIOUS: f64 = 3.0;

/// From this many, another quick check is worth its cost.
const DOUBTFUL: f64 = 1.5;

/// A slope over fewer points than this is hard to tell from a jump in noise.
const LONG_SLOPE: usize = 8;

pub(super) fn mean(estimates: &[Estimate]) -> Estimate {
    let count = estimates.len() as f64;
    Estimate {
        value: estimates.iter().map(|estimate| estimate.value).sum::<f64>() / count,
        error: estimates.iter().map(|estimate| estimate.error.powi(2)).sum::<f64>().sqrt() / count,
    }
}

fn exceeds(seen: Estimate, min_effect: f64, errors: f64) -> bool {
    seen.value.abs() >= min_effect.ln_1p() && seen.value.abs() > errors * seen.error
}

pub(super) fn is_doubtful(seen: Estimate, min_effect: f64) -> bool {
    seen.error > 0.0 && exceeds(seen, min_effect, DOUBTFUL)
}

/// Whether the last point, or the mean of the last few, is away from the anchor.
pub(super) fn is_suspicious(track: &Track, min_effect: f64) -> bool {
    if !matches!(track.points.last(), Some(Point { reading: Reading::QuickCheck(_), .. })) {
        return false;
    }
    // What came before a proof has had its answer.
    let unexamined = since_anchor(track).rev();
    let unexamined =
        unexamined.take_while(|(point, _)| matches!(point.reading, Reading::QuickCheck(_)));
    let least = usual_error(track) / 2.0;
    // A few pairs may agree by chance. Identical code and exact metrics really have no error.
    let believed = |(_, seen): (_, Estimate)| match seen.error {
        0.0 => seen,
        error => Estimate { error: error.max(least), ..seen },
    };
    let latest: Vec<Estimate> = unexamined.take(LONGEST_WINDOW).map(believed).collect();
    (1..=latest.len()).any(|count| exceeds(mean(&latest[..count]), min_effect, SUSPICIOUS))
}

/// Which fits the points since the anchor better: a jump, or a slope that lasts to the end.
pub(super) fn shape(track: &Track) -> Shape {
    let (points, values): (Vec<&Point>, Vec<f64>) =
        since_anchor(track).map(|(point, seen)| (point, seen.value)).unzip();
    // How much of the points' sum of squares the best multiple of a curve from `start` explains.
    let explained = |start: usize, curve: fn(usize) -> f64| {
        let curve = (1..=values.len() - start).map(curve);
        let along: f64 = curve.clone().zip(&values[start..]).map(|(x, y)| x * y).sum();
        along * along / curve.map(|x| x * x).sum::<f64>()
    };
    let best = |curve| {
        let fits = (0..values.len()).map(|start| (start, explained(start, curve)));
        fits.max_by(|a, b| a.1.total_cmp(&b.1)).expect("the last point has just been measured")
    };
    let ((jump, by_jump), (slope, by_slope)) = (best(|_| 1.0), best(|jumps| jumps as f64));
    let doubt = match values.len() - slope {
        ..LONG_SLOPE => (2.0 * usual_error(track)).powi(2),
        _ => 0.0,
    };
    match values.len() - slope > 2 && by_slope > by_jump + doubt {
        true => Shape::Creep(points[slope].commit.clone()),
        false => Shape::Step(points[jump].commit.clone()),
    }
}

/// The points that were measured against the anchor, with their distance from it.
fn since_anchor(track: &Track) -> impl DoubleEndedIterator<Item = (&Point, Estimate)> {
    let first = track.points.partition_point(|point| point.number < track.anchor.since);
    track.points[first..].iter().filter_map(|point| {
        let seen = point.reading.estimate()?;
        Some((point, Estimate { value: seen.value - track.anchor.level, ..seen }))
    })
}

/// The median of the latest quick checks that had any.
fn usual_error(track: &Track) -> f64 {
    let checks = track.points.iter().rev().filter_map(|point| match point.reading {
        Reading::QuickCheck(seen) if seen.error > 0.0 => Some(seen.error),
        _ => None,
    });
    perfsect_stats::median(checks.take(LONGEST_WINDOW)).unwrap_or(0.0)
}
