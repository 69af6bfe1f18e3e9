//! Random programs that mix every difficulty, on random farms.

use perfsect_search::{Layouts, Noise, Rest, Subset};
use perfsect_testing::noise::uniform;

use crate::farm::{Farm, Investigation};
use crate::{assert_mostly, even, over_seeds};

/// Changes that alter the run time when at least `needed` of them are taken.
#[derive(Debug)]
struct Cause {
    changes: Vec<usize>,
    needed: usize,
    effect: f64,
}

#[derive(Debug)]
struct Mixture {
    causes: Vec<Cause>,
    result: Investigation,
}

fn mixture(mut farm: Farm) -> Mixture {
    let (seed, mut draws) = (farm.settings.seed, 0);
    let mut below = |bound: usize| {
        draws += 1;
        (uniform((seed, "mixture", draws)) * bound as f64) as usize
    };
    let changes = [6, 8, 30, 100][below(4)];
    let mut unused: Vec<usize> = (0..changes).collect();
    let mut causes = Vec::new();
    for _ in 0..1 + below(3) {
        let size = [1, 1, 1, 2][below(4)];
        let changes = (0..size).map(|_| unused.swap_remove(below(unused.len()))).collect();
        let effect =
            [0.5, 0.3, 0.2, 0.15, -0.1, -0.3][below(if causes.is_empty() { 3 } else { 6 })];
        causes.push(Cause { changes, needed: 1 + below(size), effect });
    }
    // Usually the same change twice, which binds nothing.
    let first = below(changes);
    let bound = [first, if below(4) == 0 { below(changes) } else { first }];

    farm.cores = (0..[1, 2, 8, 64][below(4)]).map(|_| [0.05, 1.0, 1.0, 2.0][below(4)]).collect();
    farm.link_seconds = [0.03, 0.3][below(2)];
    (farm.settings.noise, farm.settings.layouts, farm.bias) = [
        (Noise::Continuous, Layouts::Varied, 0.01),
        (Noise::Continuous, Layouts::Varied, 0.05),
        (Noise::Continuous, Layouts::AsBuilt, 0.0),
        (Noise::Exact, Layouts::AsBuilt, 0.0),
    ][below(4)];

    let program = |variant: &Subset, _| {
        let taken = |cause: &Cause| cause.changes.iter().filter(|&&c| variant.contains(c)).count();
        let time = causes.iter().filter(|c| taken(c) >= c.needed).map(|c| c.effect).sum();
        (variant.contains(bound[0]) == variant.contains(bound[1])).then_some(time)
    };
    let result = farm.investigate(even(changes), &program);
    // A change that cannot be parted from a slow one is rightly named with it.
    for cause in causes.iter_mut().filter(|cause| bound.iter().any(|c| cause.changes.contains(c))) {
        cause.changes.extend(bound);
    }
    Mixture { causes, result }
}

#[test]
fn only_slow_changes_are_named_and_most_slowdowns_are_explained() {
    let mut mixtures = over_seeds(600, mixture);
    assert_mostly(100, &mixtures, |Mixture { causes, result }| {
        let is_slow = |change| causes.iter().any(|c| c.effect > 0.0 && c.changes.contains(change));
        result.named().concat().iter().all(is_slow)
    });

    mixtures.retain(|mixture| mixture.causes.iter().map(|c| c.effect).sum::<f64>() > 0.01);
    assert_mostly(95, &mixtures, |Mixture { result, .. }| {
        result.conclusion.as_ref().is_some_and(|conclusion| conclusion.rest == Rest::Negligible)
    });
}
