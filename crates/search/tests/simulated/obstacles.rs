//! Broken variants.

use perfsect_search::{Bond, Rest, Subset};
use perfsect_testing::noise::uniform;

use crate::farm::{Program, slowed_by};
use crate::{assert_finds, assert_mostly, conclusion, even, over_seeds};

/// 30% slower with `culprit`, and broken whenever one of the `groups` is split.
fn bound(culprit: usize, groups: Vec<Vec<usize>>) -> impl Program {
    let program = slowed_by(&[(culprit, 1.3)]);
    move |variant: &Subset, layout| {
        let whole =
            |g: &Vec<usize>| g.iter().all(|&c| variant.contains(c) == variant.contains(g[0]));
        program(variant, layout).filter(|_| groups.iter().all(whole))
    }
}

#[test]
fn innocents_that_must_move_together_are_routed_around() {
    // Only one random half in a thousand would work.
    let program = bound(50, (0..10).map(|i| vec![i, 99 - i]).collect());
    let results = over_seeds(40, |farm| farm.investigate(even(100), &program));
    assert_finds(&results, &[&[50]], Rest::Negligible);
}

#[test]
fn a_culprit_that_cannot_be_split_off_is_named_with_its_group() {
    for (changes, group) in [(2, vec![0, 1]), (12, vec![1, 7]), (60, vec![1, 2, 40])] {
        let program = bound(1, vec![group.clone()]);
        let results = over_seeds(40, |farm| farm.investigate(even(changes), &program));
        assert_finds(&results, &[&group], Rest::Negligible);
        assert_mostly(100, &results, |r| conclusion(r).culprits[0].bond == Bond::Inseparable);
    }
}

#[test]
fn variants_that_break_without_a_pattern_are_routed_around() {
    let slow = slowed_by(&[(4, 1.3)]);
    let results = over_seeds(60, |farm| {
        let program = |variant: &Subset, layout| {
            let breaks = uniform((farm.settings.seed, variant)) < 0.25;
            slow(variant, layout).filter(|_| !breaks || variant.len().is_multiple_of(30))
        };
        farm.investigate(even(30), &program)
    });
    assert_finds(&results, &[&[4]], Rest::Negligible);
}

#[test]
fn nothing_is_named_when_only_the_ends_work() {
    for changes in [3, 40] {
        let program = bound(1, vec![(0..changes).collect()]);
        let results = over_seeds(20, |farm| farm.investigate(even(changes), &program));
        assert_finds(&results, &[], Rest::Unbuildable);
        assert_mostly(100, &results, |r| r.runs() < 250 && conclusion(r).unexplained == 1.0);
    }
}

#[test]
fn a_large_unsplittable_group_is_only_suspected() {
    let group: Vec<usize> = (10..18).collect();
    let program = bound(12, vec![group.clone()]);
    let results = over_seeds(20, |farm| farm.investigate(even(30), &program));
    assert_finds(&results, &[], Rest::Unbuildable);
    assert_mostly(95, &results, |r| conclusion(r).suspects == group);
}
