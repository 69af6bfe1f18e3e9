//! What a search costs, and how it adapts to the farm.

use perfsect_search::Rest;
use perfsect_testing::noise::{CALM, NOISY};

use crate::farm::{Farm, slowed_by};
use crate::{assert_finds, conclusion, even, mean, over_seeds};

#[test]
fn five_objects_take_about_150_runs() {
    let program = slowed_by(&[(3, 1.3)]);
    let results = over_seeds(100, |farm| {
        Farm { run_seconds: 0.05, link_seconds: 0.07, ..farm }.investigate(even(5), &program)
    });
    assert_finds(&results, &[&[3]], Rest::Negligible);
    assert!(mean(&results, |r| r.runs() as f64) < 150.0);
    let width = mean(&results, |r| {
        let added = conclusion(r).culprits[0].added;
        added.high - added.low
    });
    assert!(width < 1.2 * 1.3f64.ln());
}

#[test]
fn thirty_two_cores_are_twelve_times_as_fast() {
    let program = slowed_by(&[(700, 1.2)]);
    for trace in [&CALM, &NOISY] {
        let seconds = |cores| {
            let results = over_seeds(40, |farm| {
                let cores = vec![1.0; cores];
                Farm { trace, cores, run_seconds: 300.0, link_seconds: 1.0, ..farm }
                    .investigate(even(1024), &program)
            });
            assert_finds(&results, &[&[700]], Rest::Negligible);
            mean(&results, |r| r.seconds())
        };
        assert!(seconds(1) > 12.0 * seconds(32));
    }
}

#[test]
fn expensive_links_are_traded_for_cheap_runs() {
    let program = slowed_by(&[(9, 1.03)]);
    let costs = |run_seconds, link_seconds| {
        let results = over_seeds(20, |farm| {
            Farm { run_seconds, link_seconds, bias: 0.003, budget: 200_000, ..farm }
                .investigate(even(20), &program)
        });
        assert_finds(&results, &[&[9]], Rest::Negligible);
        (mean(&results, |r| r.search.links as f64), mean(&results, |r| r.search.runs as f64))
    };
    let (expensive_runs, expensive_links) = (costs(300.0, 1.0), costs(0.03, 60.0));
    assert_eq!(expensive_runs.0, expensive_runs.1, "each layout gets one pair");
    assert!(expensive_links.0 < expensive_runs.0 / 3.0);
}

#[test]
fn a_good_prior_saves_runs_and_a_wrong_one_costs_few() {
    let program = slowed_by(&[(9, 1.1)]);
    let runs = |weight, favourite: usize| {
        let mut prior = even(600);
        prior[favourite] = weight;
        let results = over_seeds(80, |farm| farm.investigate(prior.clone(), &program));
        assert_finds(&results, &[&[9]], Rest::Negligible);
        let mut runs: Vec<f64> = results.iter().map(|r| r.search.runs as f64).collect();
        runs.sort_by(f64::total_cmp);
        runs[runs.len() / 2]
    };
    let (flat, right, wrong) = (runs(1.0, 9), runs(1e9, 9), runs(1e9, 300));
    assert!(right < flat && wrong < 1.25 * flat, "{right} {flat} {wrong}");
}
