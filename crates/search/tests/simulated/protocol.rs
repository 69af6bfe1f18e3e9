//! The contract of the `Search` trait, driven by hand.

use std::collections::HashSet;

use perfsect_search::{
    Block, Comparison, Interval, Layouts, Noise, Outcome, Phase, Request, Rest, Search, Settings,
    Subset, SubsetSearch,
};

use crate::{even, farm};

const CULPRIT: usize = 5;

fn search(settings: Settings) -> SubsetSearch {
    SubsetSearch::new(settings, even(64), Interval { estimate: 0.3, low: 0.2, high: 0.4 })
}

fn timed(log_ratios: Vec<f64>) -> Outcome {
    Outcome::Timed(Block { log_ratios, run_seconds: 1.0, ..Block::default() })
}

fn answer(request: &Request) -> Outcome {
    let cost = |variant: &Subset| 0.3 * f64::from(variant.contains(CULPRIT));
    timed(vec![cost(&request.candidate) - cost(&request.baseline); request.pairs as usize])
}

fn requests(settings: Settings) -> Vec<Request> {
    let (mut search, mut requests) = (search(settings), Vec::new());
    while let Some(request) = search.request() {
        search.record(request.id, answer(&request));
        requests.push(request);
    }
    requests
}

#[test]
fn the_seed_decides_the_requests() {
    assert_eq!(requests(farm(1).settings), requests(farm(1).settings));
    assert_ne!(requests(farm(1).settings), requests(farm(2).settings));
}

#[test]
fn layouts_are_fresh_or_zero() {
    let varied = farm(1).settings;
    let layouts = |settings| requests(settings).iter().map(|r| r.layout).collect::<HashSet<_>>();
    let fresh = layouts(varied);
    assert!(fresh.len() == requests(varied).len() && !fresh.contains(&0));
    assert!(!fresh.contains(&Comparison::new(varied).request().unwrap().layout));
    assert_eq!(layouts(Settings { layouts: Layouts::AsBuilt, ..varied }), [0].into());
    assert_eq!(layouts(Settings { noise: Noise::Exact, ..varied }), [0].into());
}

#[test]
fn stale_and_repeated_results_are_ignored() {
    let mut search = search(farm(1).settings);
    let straggler = search.request().unwrap();
    while let Some(request) = search.request() {
        assert!(search.wants(request.id));
        search.record(request.id, answer(&request));
        assert!(!search.wants(request.id));
        search.record(request.id, timed(vec![-9.0]));
        if search.progress().phase == Phase::Confirming {
            assert!(!search.wants(straggler.id));
            search.record(straggler.id, timed(vec![-9.0]));
        }
    }
    assert_eq!(search.conclusion().culprits[0].layout_range, Some((0.3, 0.3)));
}

#[test]
fn a_search_cut_short_names_only_suspects() {
    let mut search = search(farm(1).settings);
    let first = search.progress();
    assert_eq!((first.phase, first.candidates_left), (Phase::Narrowing, 64));
    while search.progress().phase == Phase::Narrowing {
        let request = search.request().unwrap();
        search.record(request.id, answer(&request));
    }
    let (conclusion, later) = (search.conclusion(), search.progress());
    assert_eq!((conclusion.rest, conclusion.unexplained), (Rest::Unfinished, 1.0));
    assert_eq!((conclusion.culprits, conclusion.suspects), (vec![], vec![CULPRIT]));
    assert_eq!(later.candidates_left, 1);
    assert!(later.pairs_needed < first.pairs_needed);
}

#[test]
fn the_forecast_is_of_the_right_order() {
    let program = |_: &Subset, _| Some(0.0);
    let results = crate::over_seeds(10, |farm| {
        let needed = farm.compare(1, &program).1.runs / 2;
        let (early, cost) = crate::farm::Farm { budget: 200, ..farm }.compare(1, &program);
        (cost.runs / 2 + early.progress().pairs_needed.unwrap(), needed)
    });
    crate::assert_mostly(70, &results, |&(told, took)| took / 4 < told && told < took * 4);
}

#[test]
fn values_that_are_not_finite_do_no_harm() {
    let mut comparison = Comparison::new(farm(1).settings);
    let mut blocks = [vec![], vec![f64::NAN], vec![f64::INFINITY]].into_iter();
    while let Some(request) = comparison.request() {
        comparison.record(request.id, timed(blocks.next().unwrap_or(vec![0.25])));
    }
    assert_eq!(comparison.interval().unwrap().estimate, 0.25);
}

#[test]
fn subsets_are_equal_however_they_were_made() {
    let subset: Subset = [130, 0, 64, 0].into_iter().collect();
    assert_eq!((subset.len(), subset.iter().collect()), (3, vec![0, 64, 130]));
    assert!(subset.contains(64) && !subset.contains(65) && !subset.contains(9999));
    assert_eq!(Subset::all(65), (0..65).rev().collect());
    assert!(Subset::all(0) == Subset::none() && Subset::none().is_empty());
}
