//! The shapes that a slowdown can have.

use perfsect_search::{Bond, Interval, Layouts, Noise, Rest, Subset, SubsetSearch};
use perfsect_testing::noise::uniform;

use crate::farm::{Farm, Investigation, Program, slowed_by};
use crate::{assert_finds, assert_mostly, conclusion, even, mean, over_seeds};

fn share(result: &Investigation, change: usize) -> f64 {
    let culprit = conclusion(result).culprits.iter().find(|c| c.changes.contains(&change));
    culprit.map_or(0.0, |culprit| culprit.share)
}

fn has_bond(result: &Investigation, bond: Bond) -> bool {
    conclusion(result).culprits.iter().all(|culprit| culprit.bond == bond)
}

/// 30% slower when at least `needed` of `group` are taken.
fn slow_with(needed: usize, group: &[usize]) -> impl Program {
    move |variant: &Subset, _| {
        let taken = group.iter().filter(|&&change| variant.contains(change)).count();
        Some(if taken >= needed { 1.3f64.ln() } else { 0.0 })
    }
}

#[test]
fn one_culprit_is_found_and_measured_both_ways() {
    for changes in [1, 2, 5, 600] {
        let culprit = changes / 2;
        let program = slowed_by(&[(culprit, 1.3)]);
        let results = over_seeds(100, |farm| farm.investigate(even(changes), &program));
        assert_finds(&results, &[&[culprit]], Rest::Negligible);
        let covers = |i: Interval| 0.0 < i.low && i.low < 1.3f64.ln() && 1.3f64.ln() < i.high;
        assert_mostly(95, &results, |r| {
            let found = &conclusion(r).culprits[0];
            found.bond == Bond::Alone && covers(found.added) && covers(found.removed)
        });
        assert!(mean(&results, |r| share(r, culprit)) > 0.93);
    }
}

#[test]
fn several_culprits_get_their_shares() {
    let ratios = [(3, 1.4), (11, 1.2), (20, 1.15)];
    let results = over_seeds(60, |farm| farm.investigate(even(30), &slowed_by(&ratios)));
    assert_finds(&results, &[&[3], &[11], &[20]], Rest::Negligible);
    for (change, ratio) in ratios {
        let truth = ratio.ln() / f64::ln(1.4 * 1.2 * 1.15);
        assert!((mean(&results, |r| share(r, change)) - truth).abs() < 0.04);
    }
    assert_mostly(100, &results, |r| {
        let found = conclusion(r);
        let total: f64 = found.culprits.iter().map(|culprit| culprit.share).sum();
        found.culprits.is_sorted_by(|a, b| a.share >= b.share)
            && (total + found.unexplained - 1.0).abs() < 1e-9
    });
}

#[test]
fn two_equal_culprits_do_not_cancel() {
    for changes in [2, 5] {
        let program = slowed_by(&[(0, 1.4), (1, 1.4)]);
        let results = over_seeds(60, |farm| farm.investigate(even(changes), &program));
        assert_finds(&results, &[&[0], &[1]], Rest::Negligible);
    }
}

#[test]
fn shares_do_not_depend_on_a_stale_whole() {
    let program = slowed_by(&[(1, 1.5), (4, 1.5)]);
    let whole = Interval { estimate: 0.5, low: 0.45, high: 0.55 };
    let shares = over_seeds(40, |farm| {
        let mut search = SubsetSearch::new(farm.settings, even(8), whole);
        farm.drive(&mut search, &program, "search");
        search.conclusion().culprits.iter().map(|culprit| culprit.share).collect::<Vec<_>>()
    });
    assert_mostly(95, &shares, |s| s.len() == 2 && s.iter().all(|share| (share - 0.5).abs() < 0.1));
}

#[test]
fn three_among_ten_thousand() {
    let program = slowed_by(&[(17, 1.2), (5000, 1.2), (9999, 1.2)]);
    let results = over_seeds(5, |farm| farm.investigate(even(10_000), &program));
    assert_finds(&results, &[&[17], &[5000], &[9999]], Rest::Negligible);
}

#[test]
fn partners_are_named_together() {
    let cases: [(usize, &[usize]); 4] =
        [(2, &[0, 1]), (200, &[7, 150]), (3, &[0, 1, 2]), (40, &[2, 3, 31])];
    for (changes, group) in cases {
        let program = slow_with(group.len(), group);
        let results = over_seeds(60, |farm| farm.investigate(even(changes), &program));
        assert_finds(&results, &[group], Rest::Negligible);
        // A way that shows nothing passes with probability alpha, which names a member alone.
        assert_mostly(98, &results, |r| has_bond(r, Bond::SlowOnlyTogether));
    }
}

#[test]
fn a_pair_is_told_from_a_lone_culprit_beside_it() {
    let (pair, lone) = (slow_with(2, &[1, 8]), slowed_by(&[(5, 1.2)]));
    let program = |variant: &Subset, layout| Some(pair(variant, layout)? + lone(variant, layout)?);
    let results = over_seeds(60, |farm| farm.investigate(even(20), &program));
    assert_finds(&results, &[&[1, 8], &[5]], Rest::Negligible);
}

#[test]
fn redundant_culprits_are_named_together() {
    let cases: [(usize, &[usize]); 3] = [(2, &[0, 1]), (100, &[9, 70]), (20, &[0, 5, 6])];
    for (changes, group) in cases {
        let results = over_seeds(60, |farm| farm.investigate(even(changes), &slow_with(1, group)));
        assert_finds(&results, &[group], Rest::Negligible);
        assert_mostly(98, &results, |r| has_bond(r, Bond::Redundant));
    }
}

#[test]
fn speed_ups_are_not_blamed_and_hide_nothing() {
    let program = slowed_by(&[(2, 0.8), (6, 1.7), (9, 0.9)]);
    let results = over_seeds(60, |farm| farm.investigate(even(12), &program));
    assert_finds(&results, &[&[6]], Rest::Negligible);
    let added = mean(&results, |r| conclusion(r).culprits[0].added.estimate);
    assert!((added - 1.7f64.ln()).abs() < 0.02);
}

/// Each of `changes` takes an equal part of `ratio`.
fn thin(changes: usize, ratio: f64) -> Vec<(usize, f64)> {
    (0..changes).map(|change| (change, ratio.powf(1.0 / changes as f64))).collect()
}

#[test]
fn a_thin_slowdown_is_spread() {
    for changes in [20, 30, 600] {
        let program = slowed_by(&thin(changes, 1.3));
        let results = over_seeds(40, |farm| farm.investigate(even(changes), &program));
        // Each change is truly slow, so a lucky one may be named.
        assert_mostly(95, &results, |r| r.named().is_empty() && conclusion(r).rest == Rest::Spread);
        assert!(mean(&results, |r| r.runs() as f64) < 1500.0);
    }
}

#[test]
fn a_culprit_is_named_above_a_thin_rest() {
    let program = slowed_by(&[thin(100, 1.25), vec![(100, 1.25)]].concat());
    let results = over_seeds(40, |farm| farm.investigate(even(101), &program));
    assert_finds(&results, &[&[100]], Rest::Spread);
    assert!((mean(&results, |r| conclusion(r).unexplained) - 0.5).abs() < 0.05);
}

#[test]
fn crumbs_are_not_chased() {
    let program = slowed_by(&[(0, 1.012), (3, 1.5), (4, 1.012)]);
    let results = over_seeds(60, |farm| farm.investigate(even(6), &program));
    assert_finds(&results, &[&[3]], Rest::Negligible);

    // Against a whole this far too low, the crumbs would look large.
    let whole = Interval { estimate: 0.06, low: 0.02, high: 0.5 };
    let conclusions = over_seeds(40, |farm| {
        let mut search = SubsetSearch::new(farm.settings, even(6), whole);
        Farm { cores: vec![0.05], bias: 0.0, ..farm }.drive(&mut search, &program, "search");
        search.conclusion()
    });
    assert_mostly(100, &conclusions, |c| c.culprits.len() == 1 && c.rest == Rest::Negligible);
}

#[test]
fn a_false_alarm_at_the_ends_names_nobody() {
    let whole = Interval { estimate: 0.1, low: 0.01, high: 0.2 };
    let conclusions = over_seeds(300, |farm| {
        let changes = [1, 2, 5][farm.settings.seed as usize % 3];
        let mut search = SubsetSearch::new(farm.settings, even(changes), whole);
        Farm { bias: 0.05, budget: 1000, ..farm }.drive(&mut search, &slowed_by(&[]), "search");
        search.conclusion()
    });
    assert_mostly(99, &conclusions, |conclusion| conclusion.culprits.is_empty());
}

#[test]
fn layouts_that_swing_every_variant_do_not_mislead() {
    let program = |variant: &Subset, layout| {
        let unlucky = uniform((variant, layout)) < 0.25;
        let ratio: f64 = [1.06, 1.35, 1.35, 1.73][(uniform(layout) * 4.0) as usize];
        Some(f64::from(variant.contains(2)) * ratio.ln() + f64::from(unlucky) * 1.2f64.ln())
    };
    let results = over_seeds(200, |farm| farm.investigate(even(5), &program));
    assert_finds(&results, &[&[2]], Rest::Negligible);
    assert!(mean(&results, |r| share(r, 2)) > 0.9);
    assert_mostly(90, &results, |r| {
        let range = conclusion(r).culprits.first().and_then(|culprit| culprit.layout_range);
        range.is_some_and(|(low, high)| low < 0.1 && high > 0.5)
    });
}

#[test]
fn noiseless_and_exact_metrics_work() {
    for (noise, layouts) in [(Noise::Exact, Layouts::Varied), (Noise::Continuous, Layouts::AsBuilt)]
    {
        let investigate = |changes, program: &dyn Program| {
            over_seeds(40, |mut farm| {
                (farm.settings.noise, farm.settings.layouts) = (noise, layouts);
                Farm { cores: vec![0.0; 2], bias: 0.0, ..farm }.investigate(even(changes), &program)
            })
        };
        let results = investigate(300, &slowed_by(&[(1, 1.21), (100, 1.1), (200, 1.001)]));
        assert_finds(&results, &[&[1], &[100]], Rest::Negligible);
        assert_mostly(100, &results, |r| (share(r, 1) - 2.0 / 3.0).abs() < 0.01);
        assert_finds(&investigate(2, &slow_with(2, &[0, 1])), &[&[0, 1]], Rest::Negligible);
        assert_finds(&investigate(9, &slow_with(3, &[0, 4, 8])), &[&[0, 4, 8]], Rest::Negligible);
        assert_finds(&investigate(50, &slowed_by(&thin(50, 1.3))), &[], Rest::Spread);
    }
}

#[test]
fn a_failing_test_is_traced_even_if_flaky() {
    for (good, bad) in [(0.0, 1.0), (0.0, 0.2), (0.02, 0.2)] {
        let rate = |variant: &Subset, _| Some(if variant.contains(13) { bad } else { good });
        let results = over_seeds(60, |mut farm| {
            farm.settings.noise = Noise::PassFail;
            Farm { bias: 0.0, ..farm }.investigate(even(30), &rate)
        });
        assert_finds(&results, &[&[13]], Rest::Negligible);
    }
}
