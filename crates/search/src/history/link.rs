//! How the height may change from one built position to the next.

use perfsect_model::finding::Estimate;

use super::heights::{HEIGHTS, PerRung, RUNGS, blur, near, reversed};
use crate::scales::dot;

/// A jump to a given lower rung is this much less likely than one to a given higher rung.
const FALL: f64 = 0.5;

pub(super) enum Link<'a> {
    /// The height stays, but for this chance of a jump to each higher rung.
    Open(f64),
    /// A confirmed regression.
    Measured(&'a Transitions),
}

/// The weight of going from each rung to each other.
pub(super) struct Transitions(Box<[PerRung; RUNGS]>);

impl Transitions {
    /// `jump` is in the units of the heights.
    pub(super) fn new(jump: Estimate) -> Self {
        let weight = |from: usize, to: usize| {
            let scale = jump.error.max(blur(from)).max(blur(to));
            near(HEIGHTS[to] - HEIGHTS[from] - jump.value, scale) * blur(to)
        };
        Self(Box::new(std::array::from_fn(|from| std::array::from_fn(|to| weight(from, to)))))
    }
}

/// The evidence for a jump of some size in one direction.
#[derive(Clone, Copy)]
pub(super) struct Jump {
    pub(super) probability: f64,
    /// The rung that such a jump passes halfway.
    pub(super) middle: f64,
}

impl Link<'_> {
    /// Carries weights from the earlier position to the later.
    pub(super) fn forward(&self, from: &PerRung) -> PerRung {
        match self {
            Link::Open(rise) => spread(from, *rise, FALL * rise),
            Link::Measured(Transitions(rows)) => {
                std::array::from_fn(|to| rows.iter().zip(from).map(|(row, p)| p * row[to]).sum())
            }
        }
    }

    pub(super) fn backward(&self, to: &PerRung) -> PerRung {
        match self {
            Link::Open(rise) => spread(to, FALL * rise, *rise),
            Link::Measured(Transitions(rows)) => std::array::from_fn(|from| dot(&rows[from], to)),
        }
    }

    /// The rises and the falls of at least each of `sizes` rungs, given the weights on both
    /// sides. `None` for a confirmed regression.
    pub(super) fn jumps(
        &self,
        from: &PerRung,
        to: &PerRung,
        sizes: [usize; 3],
    ) -> Option<[[Jump; 3]; 2]> {
        let Link::Open(rise) = self else { return None };
        let chance = rise / dot(&self.forward(from), to);
        let fall = |size| {
            let mirrored = rises(&reversed(*from), &reversed(*to), size, FALL * chance);
            Jump { middle: (RUNGS - 1) as f64 - mirrored.middle, ..mirrored }
        };
        Some([sizes.map(|size| rises(from, to, size, chance)), sizes.map(fall)])
    }
}

fn spread(weights: &PerRung, upwards: f64, downwards: f64) -> PerRung {
    let (mut spread, mut below, mut above) = (*weights, 0.0, 0.0);
    for (low, high) in (0..RUNGS).zip((0..RUNGS).rev()) {
        spread[low] += upwards * below;
        spread[high] += downwards * above;
        below += weights[low];
        above += weights[high];
    }
    spread
}

fn rises(from: &PerRung, to: &PerRung, size: usize, chance: f64) -> Jump {
    let (mut below, mut moment_below, mut total, mut moment) = (0.0, 0.0, 0.0, 0.0);
    for (low, (start, end)) in from.iter().zip(&to[size..]).enumerate() {
        below += start;
        moment_below += start * low as f64;
        total += end * below;
        moment += end * (moment_below + below * (low + size) as f64);
    }
    Jump { probability: chance * total, middle: moment / total / 2.0 }
}
