//! The shapes that a history can have, and what its builds cost.

use perfsect_search::{
    Answer, HistoryConclusion, HistorySearch, Interval, Layouts, Noise, Rest, Subset,
};
use perfsect_testing::noise::{CALM, NOISY, uniform};

use crate::farm::{Bisection, Farm, Program, slowed_by};
use crate::{assert_mostly, even, mean, over_seeds};

/// Asserts that no other span is ever named, and that 95% end with just these and nothing left.
#[track_caller]
fn assert_finds(results: &[Bisection], spans: &[(usize, usize)]) {
    assert_mostly(100, results, |r| r.named().iter().all(|span| spans.contains(span)));
    assert_mostly(95, results, |r| r.named() == spans && conclusion(r).rest == Rest::Negligible);
}

#[track_caller]
fn conclusion(result: &Bisection) -> &HistoryConclusion {
    result.conclusion.as_ref().expect("the ends differ")
}

fn bisect(changes: usize, program: &impl Program) -> Vec<Bisection> {
    over_seeds(40, |farm| farm.bisect(&even(changes), program))
}

fn builds(results: &[Bisection]) -> f64 {
    mean(results, |r| r.builds() as f64)
}

fn broken_at(program: impl Program, is_broken: impl Fn(usize) -> bool) -> impl Program {
    move |variant: &Subset, layout| program(variant, layout).filter(|_| !is_broken(variant.len()))
}

#[test]
fn one_commit_is_found_and_measured_against_its_parent() {
    for (changes, culprit) in [(1, 0), (2, 1), (3, 1), (200, 0), (200, 77), (200, 199)] {
        let results = bisect(changes, &slowed_by(&[(culprit, 1.3)]));
        assert_finds(&results, &[(culprit, culprit + 1)]);
        assert_mostly(95, &results, |r| {
            let Interval { low, high, .. } = conclusion(r).culprits[0].effect;
            0.0 < low && low < 1.3f64.ln() && 1.3f64.ln() < high
        });
        assert!(mean(&results, |r| conclusion(r).culprits[0].share) > 0.93);
    }
}

#[test]
fn no_change_names_no_commit() {
    let results =
        over_seeds(100, |farm| Farm { trace: &CALM, ..farm }.bisect(&even(50), &slowed_by(&[])));
    assert_mostly(99, &results, |r| r.answer == Answer::Same);
}

#[test]
fn a_false_alarm_at_the_ends_names_no_commit() {
    let whole = Interval { estimate: 0.1, low: 0.01, high: 0.2 };
    let conclusions = over_seeds(300, |farm| {
        let changes = [1, 4, 50][farm.settings.seed as usize % 3];
        let mut search = HistorySearch::new(farm.settings, changes, whole);
        Farm { budget: 1000, ..farm }.drive(&mut search, &slowed_by(&[]), "search");
        search.conclusion()
    });
    assert_mostly(99, &conclusions, |c| c.culprits.is_empty());
    assert_mostly(95, &conclusions, |c| c.rest == Rest::Unfinished);
}

#[test]
fn a_whole_that_is_far_off_does_not_mislead() {
    for estimate in [0.03, 0.8] {
        let whole = Interval { estimate, low: 0.01, high: 1.5 };
        let conclusions = over_seeds(30, |farm| {
            let mut search = HistorySearch::new(farm.settings, 60, whole);
            farm.drive(&mut search, &slowed_by(&[(41, 1.1)]), "search");
            search.conclusion()
        });
        assert_mostly(95, &conclusions, |c| c.culprits.iter().map(|s| s.span.good).eq([41]));
    }
}

#[test]
fn several_regressions_get_their_shares() {
    let ratios = [(20, 1.3), (21, 1.2), (150, 1.2)];
    let results = bisect(200, &slowed_by(&ratios));
    assert_finds(&results, &[(20, 21), (21, 22), (150, 151)]);
    let largest = mean(&results, |r| conclusion(r).culprits[0].share);
    assert!((largest - 1.3f64.ln() / f64::ln(1.3 * 1.2 * 1.2)).abs() < 0.05, "{largest}");
}

#[test]
fn a_second_and_smaller_regression_is_seldom_missed() {
    let program = slowed_by(&[(40, 1.2), (150, 1.08)]);
    let results = over_seeds(100, |farm| farm.bisect(&even(200), &program));
    assert_mostly(88, &results, |r| r.named() == [(40, 41), (150, 151)]);
}

#[test]
fn a_slowdown_that_came_and_went_is_blamed_on_its_return() {
    let program = slowed_by(&[(10, 1.3), (110, 1.0 / 1.3), (190, 1.3)]);
    for cores in [1, 2, 8] {
        let results = over_seeds(40, |farm| {
            Farm { cores: vec![1.0; cores], ..farm }.bisect(&even(200), &program)
        });
        assert_mostly(95, &results, |r| r.named() == [(190, 191)]);
        assert_mostly(100, &results, |r| conclusion(r).undone.iter().all(|s| s.span.good == 10));
    }
}

#[test]
fn other_rises_and_falls_hide_nothing() {
    let reverted = slowed_by(&[(60, 3.0), (140, 1.0 / 3.0), (170, 1.3)]);
    let half_fixed = slowed_by(&[(30, 1.6), (120, 0.8)]);
    let after_a_gain = slowed_by(&[(40, 0.8), (160, 1.6)]);
    for (program, culprit) in [(reverted, 170), (half_fixed, 30), (after_a_gain, 160)] {
        assert_finds(&bisect(200, &program), &[(culprit, culprit + 1)]);
    }
}

#[test]
fn a_creeping_slowdown_is_spread() {
    let ratios: Vec<_> = (0..100).map(|change| (change, 1.005)).collect();
    let results = over_seeds(10, |farm| farm.bisect(&even(100), &slowed_by(&ratios)));
    assert_mostly(100, &results, |r| r.named().is_empty());
    assert_mostly(90, &results, |r| conclusion(r).rest == Rest::Spread);
}

#[test]
fn broken_commits_are_gone_around() {
    let is_broken = |position| (40..120).contains(&position) || position % 7 == 3;
    let results = bisect(200, &broken_at(slowed_by(&[(153, 1.3)]), is_broken));
    assert_finds(&results, &[(153, 154)]);
    assert!(builds(&results) < 18.0);
}

#[test]
fn a_hidden_culprit_gives_a_range() {
    for (good, bad) in [(100, 102), (97, 104), (300, 700), (0, 1000)] {
        let is_broken = |position| good < position && position < bad;
        let results = bisect(1000, &broken_at(slowed_by(&[(good + 1, 1.3)]), is_broken));
        assert_finds(&results, &[(good, bad)]);
        assert!(builds(&results) < 40.0);
    }
}

#[test]
fn a_rare_time_out_does_not_end_the_search() {
    let slow = slowed_by(&[(33, 1.3)]);
    let program = |variant: &Subset, layout| {
        slow(variant, layout).filter(|_| uniform((variant, layout)) > 0.003)
    };
    assert_mostly(90, &bisect(100, &program), |r| r.named() == [(33, 34)]);
}

#[test]
fn one_worker_needs_at_most_fourteen_builds() {
    let results = over_seeds(60, |farm| {
        let culprit = 17 * farm.settings.seed as usize;
        let result =
            Farm { cores: vec![1.0], ..farm }.bisect(&even(1024), &slowed_by(&[(culprit, 1.2)]));
        assert_eq!(result.named(), [(culprit, culprit + 1)]);
        result
    });
    assert!(builds(&results) < 14.0);
}

#[test]
fn thirty_two_workers_need_three_rounds() {
    for trace in [&CALM, &NOISY] {
        let results = over_seeds(20, |farm| {
            let farm = Farm { trace, cores: vec![1.0; 32], ..farm };
            farm.bisect(&even(1024), &slowed_by(&[(300, 1.2)]))
        });
        assert_finds(&results, &[(300, 301)]);
        assert_mostly(100, &results, |r| r.search.rounds <= 3);
    }
}

#[test]
fn expensive_builds_are_traded_for_runs() {
    let costs = |build_seconds| {
        let results = over_seeds(150, |farm| {
            let program = slowed_by(&[(farm.settings.seed as usize, 1.04)]);
            Farm { trace: &CALM, cores: vec![1.0], build_seconds, ..farm }
                .bisect(&even(256), &program)
        });
        (builds(&results), mean(&results, |r| r.runs() as f64))
    };
    let (expensive, cheap) = (costs(1200.0), costs(0.1));
    assert!(expensive.0 < cheap.0 && expensive.1 > cheap.1, "{expensive:?} {cheap:?}");
}

#[test]
fn a_path_filter_saves_builds_and_rules_nothing_out() {
    let filter: Vec<f64> = (0..1000).map(|change| f64::from(change % 125 == 60)).collect();
    let filtered = |culprit| {
        let results = over_seeds(30, |farm| {
            Farm { cores: vec![1.0], ..farm }.bisect(&filter, &slowed_by(&[(culprit, 1.3)]))
        });
        assert_finds(&results, &[(culprit, culprit + 1)]);
        builds(&results)
    };
    assert!(filtered(810) < 9.0 && filtered(700) < 17.0);
}

#[test]
fn exact_and_flaky_metrics_work() {
    let with = |noise, layouts, program: &dyn Program| {
        over_seeds(30, |mut farm| {
            (farm.settings.noise, farm.settings.layouts) = (noise, layouts);
            Farm { bias: 0.0, ..farm }.bisect(&even(100), &program)
        })
    };
    let two = slowed_by(&[(13, 1.21), (70, 1.1)]);
    let exact = with(Noise::Exact, Layouts::AsBuilt, &two);
    assert_finds(&exact, &[(13, 14), (70, 71)]);
    assert_mostly(100, &exact, |r| (conclusion(r).culprits[0].share - 2.0 / 3.0).abs() < 1e-9);
    assert_mostly(100, &exact, |r| r.runs() <= 2 * (r.builds() + 2));
    let equal = slowed_by(&[(13, 1.2), (70, 1.2)]);
    assert_finds(&with(Noise::Continuous, Layouts::AsBuilt, &equal), &[(13, 14), (70, 71)]);
    for (good, bad) in [(0.0, 1.0), (0.02, 0.3)] {
        let rate = |variant: &Subset, _| Some(if variant.contains(13) { bad } else { good });
        assert_finds(&with(Noise::PassFail, Layouts::Varied, &rate), &[(13, 14)]);
    }
}

/// The farm itself asserts that a search always wants something and builds nothing twice at once.
#[test]
fn random_histories_end_and_name_only_spans_that_are_slower() {
    let results = over_seeds(300, |mut farm| {
        let (seed, mut draws) = (farm.settings.seed, 0);
        let mut below = |bound: usize| {
            draws += 1;
            (uniform((seed, "history", draws)) * bound as f64) as usize
        };
        let changes = [2, 5, 30, 300][below(4)];
        let mut ratios = vec![(below(changes), 1.6)];
        ratios.extend((0..below(4)).map(|_| (below(changes), [1.2, 1.4, 0.85, 2.5][below(4)])));
        farm.cores = vec![1.0; [1, 2, 5, 32][below(4)]];
        farm.run_seconds = [0.1, 300.0][below(2)];
        if below(3) == 0 {
            (farm.settings.noise, farm.bias) = (Noise::Exact, 0.0);
        }
        let breakage = [0.0, 0.1, 0.5][below(3)];
        let is_broken = |position| position % changes > 0 && uniform((seed, position)) < breakage;
        let result = farm.bisect(&even(changes), &broken_at(slowed_by(&ratios), is_broken));
        assert!(result.search.runs < farm.budget, "{seed} did not end");
        let height = |position| slowed_by(&ratios)(&Subset::all(position), 0);
        assert!(result.named().iter().all(|&(good, bad)| height(bad) > height(good)), "{seed}");
        result
    });
    assert_mostly(95, &results, |r| r.conclusion.is_none() || !r.named().is_empty());
}
