//! The grid of heights that a position can have: its log ratio over position 0, as a multiple of
//! the whole slowdown. Distances are counted in rungs of the grid.

pub(super) const RUNGS: usize = 39;

/// Tenths where a slowdown builds up, and coarser beyond, for other changes that come and go.
pub(super) const HEIGHTS: [f64; RUNGS] = [
    -30.0, -12.0, -6.0, -3.5, -2.2, -1.5, -1.0, -0.7, -0.45, -0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3,
    0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.35, 1.5, 1.7, 1.95, 2.25, 2.7, 3.3, 4.2, 5.5,
    7.5, 11.0, 17.0, 28.0, 50.0,
];

/// The rung of position 0.
pub(super) const GROUND: usize = 12;

/// Weights stay above this, so that evidence can always be outweighed.
const MIN_WEIGHT: f64 = 1e-40;

/// A number for each rung.
pub(super) type PerRung = [f64; RUNGS];

/// How far a height may lie from the rung that stands for it.
pub(super) fn blur(rung: usize) -> f64 {
    (HEIGHTS[(rung + 1).min(RUNGS - 1)] - HEIGHTS[rung.saturating_sub(1)]) / 4.0
}

/// Certainty about the rung nearest to `height`.
pub(super) fn exactly(height: f64) -> PerRung {
    let nearest = HEIGHTS.windows(2).filter(|pair| pair[0].midpoint(pair[1]) < height).count();
    std::array::from_fn(|rung| if rung == nearest { 1.0 } else { MIN_WEIGHT })
}

/// The weight of a truth at `distance` from an estimate with this standard error: Student's t
/// with seven degrees of freedom, up to a constant.
pub(super) fn near(distance: f64, error: f64) -> f64 {
    (1.0 + (distance / error).powi(2) / 7.0).powi(-4)
}

/// The product of two sets of weights, scaled to sum to one.
pub(super) fn product(a: &PerRung, b: &PerRung) -> PerRung {
    let product: PerRung = std::array::from_fn(|rung| a[rung] * b[rung]);
    let scale = 1.0 / product.iter().sum::<f64>();
    product.map(|weight| (weight * scale).max(MIN_WEIGHT))
}

pub(super) fn reversed(mut weights: PerRung) -> PerRung {
    weights.reverse();
    weights
}
