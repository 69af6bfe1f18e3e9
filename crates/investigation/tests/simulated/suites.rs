//! Whole suites, on simulated compilers and replayed noise.

use std::{thread, time::Duration};

use perfsect_model::{
    finding::{Halt, Report, Stopped, Verdict},
    suite::{BenchmarkVerdict, JoinedBy, JudgedBenchmark},
};

use crate::compiler::{SuiteTally, SuiteWorld};

/// Unoptimised, the levels under a suite need more than a test's usual stack, as they do in the farm.
fn triage(world: &mut SuiteWorld, cores: usize, budget: Duration) -> Report {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(64 << 20);
        thread.spawn_scoped(scope, || world.triage(cores, budget)).unwrap().join().unwrap()
    })
}

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn slow_benchmarks_are_grouped_by_their_causes_and_the_same_code_is_not_timed() {
    let mut world = SuiteWorld::new(30, 2, 4);
    let report = triage(&mut world, 2, HOUR);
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
    let [few, many] = [2, 16].map(|cores| triage(&mut SuiteWorld::new(30, 2, 1), cores, HOUR).cost);
    assert!(3.0 * many.seconds < few.seconds && many.runs < 2 * few.runs, "{few:?} and {many:?}");
}

#[test]
fn a_budget_that_is_too_short_gives_no_false_verdict() {
    let mut world = SuiteWorld::new(30, 2, 1);
    let report = triage(&mut world, 2, Duration::from_secs(8));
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
fn one_search_serves_all_benchmarks_of_a_cause() {
    let report = triage(&mut SuiteWorld::new(40, 1, 4), 2, HOUR);
    let [cause] = &report.suite().unwrap().causes[..] else { panic!("{:?}", report.suite()) };
    let count = |how| cause.benchmarks.iter().filter(|own| own.proven_by == how).count();
    assert_eq!([count(JoinedBy::Search), count(JoinedBy::SameWorkaround)], [1, 7]);
}

#[test]
fn a_search_that_its_turn_cut_short_gets_the_time_that_is_left() {
    let cut_short = |budget| {
        let report = triage(&mut SuiteWorld::new(10, 2, 4), 2, Duration::from_secs(budget));
        let is_cut_short = |own: &&JudgedBenchmark| {
            matches!(own.stopped, Some(Stopped::Halted { halt: Halt::TurnEnded(_), .. }))
        };
        (report.suite().unwrap().benchmarks.iter().filter(is_cut_short).count(), report.resumable)
    };
    let outcomes = Vec::from_iter((10..40).step_by(3).map(cut_short));
    assert!(outcomes.iter().any(|(count, _)| *count > 0), "{outcomes:?}");
    assert!(outcomes.iter().all(|(count, resumable)| *count == 0 || *resumable), "{outcomes:?}");
}
