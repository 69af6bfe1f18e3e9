//! The three answers of a comparison.

use perfsect_search::{Answer, Broken, Interval, Layouts, Noise, Subset};
use perfsect_testing::noise::{CALM, NOISY, uniform};

use crate::farm::{Farm, Program, slowed_by};
use crate::{assert_mostly, even, farm, mean, over_seeds};

#[derive(Debug)]
struct Ended {
    answer: Answer,
    interval: Option<Interval>,
    runs: u64,
}

fn compare(farm: Farm, program: &impl Program) -> Ended {
    let (comparison, cost) = farm.compare(1, program);
    Ended { answer: comparison.answer(), interval: comparison.interval(), runs: cost.runs }
}

fn covers(ended: &Ended, truth: f64) -> bool {
    ended.interval.is_some_and(|interval| interval.low <= truth && truth <= interval.high)
}

#[test]
fn no_change_names_no_culprit() {
    let results = over_seeds(1000, |farm| {
        let trace = [&CALM, &NOISY][farm.settings.seed as usize % 2];
        Farm { trace, ..farm }.investigate(even(30), &slowed_by(&[]))
    });
    assert_mostly(99, &results, |r| r.named().is_empty());
    assert_mostly(99, &results, |r| r.answer == Answer::Same);
}

#[test]
fn equal_programs_are_the_same_within_about_2500_runs() {
    for (layouts, link_seconds) in [(Layouts::Free, 0.0), (Layouts::Varied, 0.1)] {
        let results = over_seeds(60, |mut farm| {
            farm.settings.layouts = layouts;
            compare(Farm { bias: 0.0, run_seconds: 0.03, link_seconds, ..farm }, &slowed_by(&[]))
        });
        assert_mostly(98, &results, |r| r.answer == Answer::Same);
        assert!(mean(&results, |r| r.runs as f64) < 2700.0);
    }
}

#[test]
fn a_difference_has_its_direction_and_size() {
    for (ratio, answer) in [(1.3, Answer::Worse), (1.04, Answer::Worse), (0.8, Answer::Better)] {
        let results = over_seeds(200, |farm| compare(farm, &slowed_by(&[(0, ratio)])));
        assert_mostly(99, &results, |r| r.answer == answer && covers(r, f64::ln(ratio)));
        let estimate = mean(&results, |r| r.interval.unwrap().estimate);
        assert!((estimate - ratio.ln()).abs() < 0.015, "{estimate}");
    }
}

#[test]
fn a_tiny_difference_is_the_same_however_quiet_the_machine() {
    for scale in [0.0, 0.01, 0.1, 0.5] {
        let results = over_seeds(30, |farm| {
            compare(Farm { cores: vec![scale], bias: 0.0, ..farm }, &slowed_by(&[(0, 1.002)]))
        });
        assert_mostly(100, &results, |r| r.answer == Answer::Same);
    }
}

#[test]
fn differences_at_the_boundaries_end() {
    for ratio in [1.0025, 1.00625, 1.01] {
        let results = over_seeds(10, |farm| {
            compare(Farm { cores: vec![0.4], bias: 0.0, ..farm }, &slowed_by(&[(0, ratio)]))
        });
        assert_mostly(100, &results, |r| matches!(r.answer, Answer::Same | Answer::Worse));
    }
}

#[test]
fn a_quiet_worker_is_not_drowned_by_a_loud_one() {
    let runs = |cores: [f64; 2]| {
        let run = |farm| compare(Farm { cores: cores.into(), bias: 0.0, ..farm }, &slowed_by(&[]));
        let results = over_seeds(20, run);
        assert_mostly(100, &results, |r| r.answer == Answer::Same);
        mean(&results, |r| r.runs as f64)
    };
    assert!(runs([0.05, 3.0]) < 5.0 * runs([0.05, 0.05]));
}

#[test]
fn an_exact_metric_takes_one_pair() {
    let mut farm = Farm { bias: 0.0, ..farm(0) };
    farm.settings.noise = Noise::Exact;
    let cases = [(1.0, Answer::Same), (1.009, Answer::Same), (1.011, Answer::Worse)];
    for (ratio, answer) in cases.into_iter().chain([(0.5, Answer::Better)]) {
        let ended = compare(farm.clone(), &slowed_by(&[(0, ratio)]));
        let truth = f64::ln(ratio);
        assert_eq!((ended.answer, ended.runs), (answer, 2));
        assert_eq!(ended.interval, Some(Interval { estimate: truth, low: truth, high: truth }));
    }
}

#[test]
fn failure_rates_are_compared() {
    let cases = [(0.0, 1.0, Answer::Worse), (0.02, 0.2, Answer::Worse), (0.0, 0.0, Answer::Same)];
    for (good, bad, answer) in cases {
        let results = over_seeds(50, |mut farm| {
            farm.settings.noise = Noise::PassFail;
            let rate = |variant: &Subset, _| Some(if variant.is_empty() { good } else { bad });
            compare(Farm { bias: 0.0, ..farm }, &rate)
        });
        assert_mostly(98, &results, |r| r.answer == answer && covers(r, (bad - good) * 2f64.ln()));
    }
}

#[test]
fn a_broken_end_is_reported_but_a_rare_time_out_is_not() {
    let crashes = |variant: &Subset, _| variant.is_empty().then_some(0.0);
    assert_eq!(compare(farm(0), &crashes).answer, Answer::Broken(Broken::Candidate));

    let stalls = |_: &Subset, layout| (uniform(layout) > 0.005).then_some(0.0);
    assert_mostly(85, &over_seeds(20, |farm| compare(farm, &stalls)), |r| r.answer == Answer::Same);
}

#[test]
fn the_range_of_layouts_is_reported() {
    let program = |variant: &Subset, layout| {
        Some(variant.len() as f64 * f64::ln(if uniform(layout) < 0.5 { 1.06 } else { 1.73 }))
    };
    let mut farm = Farm { cores: vec![0.0], bias: 0.0, ..farm(0) };
    assert_eq!(farm.compare(1, &program).0.layout_range(), Some((1.06f64.ln(), 1.73f64.ln())));
    farm.settings.layouts = Layouts::AsBuilt;
    assert_eq!(farm.compare(1, &program).0.layout_range(), None);
}
