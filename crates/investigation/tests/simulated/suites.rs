//! Whole suites, on simulated compilers and replayed noise.

use std::time::Duration;

use perfsect_model::{
    finding::{Halt, Stopped, Verdict},
    suite::{BenchmarkVerdict, JoinedBy, JudgedBenchmark},
};

use crate::compiler::{SuiteTally, SuiteWorld};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn slow_benchmarks_are_grouped_by_their_causes_and_the_same_code_is_not_timed() {
    let mut world = SuiteWorld::new(30, 2, 4);
    let report = world.triage(2, HOUR);
    let tally @ SuiteTally { slowed, found, grouped, causes, .. } = world.judge(&report);
    assert_eq!([slowed, found, grouped, causes], [6, 6, 6, 2], "{tally:?}");
    assert_eq!([tally.false_alarms, tally.misplaced], [0, 0]);
    let suite = report.suite().unwrap();
    assert_eq!(suite.benchmarks.iter().filter(|own| own.is_same_code).count(), 9);
    assert!(suite.causes[0].cost >= suite.causes[1].cost);
    assert!(suite.best.as_ref().unwrap().ratio < report.ends.effect.unwrap().ratio);
}

#[test]
fn a_pool_shares_the_benchmarks_out() {
    let [few, many] = [2, 16].map(|cores| SuiteWorld::new(30, 2, 1).triage(cores, HOUR).cost);
    assert!(3.0 * many.seconds < few.seconds && many.runs < 2 * few.runs, "{few:?} and {many:?}");
}

#[test]
fn a_budget_that_is_too_short_gives_no_false_verdict() {
    let mut world = SuiteWorld::new(30, 2, 1);
    let report = world.triage(2, Duration::from_secs(8));
    let suite = report.suite().unwrap();
    let is_untimed =
        |verdict| suite.benchmarks.iter().all(|own| own.verdict != verdict || own.is_same_code);
    assert!(is_untimed(BenchmarkVerdict::NoChange) && is_untimed(BenchmarkVerdict::Broken));
    assert!(
        report.verdict == Verdict::Inconclusive && report.resumable && suite.benchmarks.len() == 30
    );
    assert!(matches!(
        report.findings.stopped,
        Some(Stopped::Halted { halt: Halt::OutOfTime(_), .. })
    ));
}

#[test]
fn a_benchmark_joins_a_known_cause_in_fewer_runs_than_its_bisection_takes() {
    let mut world = SuiteWorld::new(40, 1, 7);
    let report = world.triage(2, HOUR);
    let [cause] = &report.suite().unwrap().causes[..] else { panic!("{:?}", world.judge(&report)) };
    let searched = cause.benchmarks.iter().filter(|own| own.proven_by == JoinedBy::Search);
    assert_eq!([searched.count(), cause.benchmarks.len()], [1, 8]);
    let SuiteTally { runs, runs_of_slowed, .. } = world.judge(&report);
    let apart = world.bisect_each();
    assert!(runs_of_slowed < apart, "{runs_of_slowed} of {runs} runs, against {apart}");
}

#[test]
fn it_ends_before_its_budget_only_if_each_slowdown_has_had_its_search() {
    let is_open = |own: &JudgedBenchmark| {
        matches!(
            own.stopped,
            Some(Stopped::NotSearched | Stopped::Halted { halt: Halt::TurnEnded(_), .. })
        )
    };
    let outcome = |budget| {
        let report = SuiteWorld::new(30, 5, 2).triage(2, Duration::from_secs(budget));
        (report.suite().unwrap().benchmarks.iter().any(is_open), report.resumable)
    };
    let outcomes = Vec::from_iter((24..40).step_by(3).map(outcome));
    assert!(outcomes.contains(&(true, true)) && !outcomes.contains(&(true, false)), "{outcomes:?}");
}
