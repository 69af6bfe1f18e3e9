//! The contract of a search over a history, driven by hand.

use perfsect_search::{
    Block, Broken, Build, HistorySearch, Interval, Noise, Outcome, Phase, Request, Rest, Search,
    Settings, Span,
};

use crate::farm;

const CULPRIT: Span = Span { good: 70, bad: 71 };

fn search(capacity: usize) -> HistorySearch {
    let settings = Settings { noise: Noise::Exact, ..farm(0).settings };
    let whole = Interval { estimate: 0.3, low: 0.3, high: 0.3 };
    let mut search = HistorySearch::new(settings, 120, whole);
    search.set_capacity(capacity);
    search
}

fn answer(search: &mut HistorySearch, request: &Request) {
    let height = |position| 0.3 * f64::from(position >= CULPRIT.bad);
    let (baseline, candidate) = request.positions();
    let log_ratios = vec![height(candidate) - height(baseline)];
    let block = Block { log_ratios, build_seconds: 1200.0, run_seconds: 1.0, ..Block::default() };
    search.record(request.id, Outcome::Timed(block));
}

/// Every request that the search will make before it hears back, by ascending position.
fn drain(search: &mut HistorySearch) -> Vec<Request> {
    let mut requests: Vec<_> = std::iter::from_fn(|| search.request()).collect();
    requests.sort_by_key(Request::positions);
    requests
}

fn candidates(requests: &[Request]) -> Vec<usize> {
    requests.iter().map(|request| request.positions().1).collect()
}

#[test]
fn k_workers_cut_k_plus_one_ways() {
    assert_eq!(candidates(&drain(&mut search(1))), [60]);
    assert_eq!(candidates(&drain(&mut search(3))), [30, 60, 90]);
    assert_eq!(candidates(&drain(&mut search(500))), Vec::from_iter(1..120));
}

#[test]
fn builds_that_no_longer_matter_are_not_wanted() {
    let mut search = search(5);
    let requests = drain(&mut search);
    assert_eq!(candidates(&requests), [20, 40, 60, 80, 100]);
    answer(&mut search, &requests[2]);
    let wanted: Vec<_> = requests.iter().map(|request| search.wants(request.id)).collect();
    assert_eq!(wanted, [false, false, false, true, true]);
    assert!(drain(&mut search).is_empty(), "the builds under way will narrow the span");
}

#[test]
fn likely_builds_are_the_next_to_be_asked_for() {
    let mut search = search(1);
    assert_eq!(search.likely_builds(4), [60]);
    while search.progress().phase == Phase::Narrowing {
        let request = search.request().unwrap();
        let likely = search.likely_builds(2);
        answer(&mut search, &request);
        let next = search.likely_builds(1);
        assert!(next.iter().all(|position| likely.contains(position)), "{next:?} {likely:?}");
    }
}

#[test]
fn positions_built_elsewhere_are_used_first() {
    let mut search = search(1);
    search.record_build(69, Build::Cached);
    search.record_build(73, Build::Done { seconds: 1200.0 });
    search.record_build(72, Build::Broken);
    let mut asked = Vec::new();
    while let Some(request) = search.request() {
        answer(&mut search, &request);
        asked.push(request.positions().1);
    }
    assert!(asked.iter().all(|position| [69, 70, 71, 73, 96].contains(position)), "{asked:?}");
    assert_eq!(search.conclusion().culprits[0].span, CULPRIT);
}

#[test]
fn a_search_cut_short_names_only_a_suspect() {
    let mut search = search(1);
    assert_eq!(search.progress().candidates_left, 120);
    while search.progress().phase == Phase::Narrowing {
        let request = search.request().unwrap();
        answer(&mut search, &request);
    }
    let conclusion = search.conclusion();
    assert_eq!((conclusion.rest, conclusion.suspect), (Rest::Unfinished, Some(CULPRIT)));
    assert!(conclusion.culprits.is_empty());
    assert_eq!(search.request().unwrap().positions(), (CULPRIT.good, CULPRIT.bad));
}

#[test]
fn an_empty_history_is_finished_at_once() {
    let settings = Settings { min_effect: 0.0, ..farm(0).settings };
    let search = HistorySearch::new(settings, 0, Interval { estimate: 0.3, low: 0.2, high: 0.4 });
    assert!(search.is_finished() && search.conclusion().culprits.is_empty());
}

#[test]
fn an_end_that_keeps_breaking_ends_the_search() {
    let mut search = search(1);
    while let Some(request) = search.request() {
        search.record(request.id, Outcome::Broken(Broken::Baseline));
    }
    assert!(search.is_finished());
    assert_eq!(search.conclusion().rest, Rest::Unbuildable);
}
