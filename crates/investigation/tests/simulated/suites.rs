//! Whole suites, on simulated compilers and replayed noise.

use std::time::Duration;

use perfsect_model::{
    finding::{Halt, Stopped, Verdict},
    suite::BenchmarkVerdict,
};

use crate::compiler::{SuiteTally, SuiteWorld};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn slow_benchmarks_are_grouped_by_their_causes_and_the_same_code_is_not_timed() {
    let mut world = SuiteWorld::new(30, 2, 1);
    let report = world.triage(2, HOUR);
    let tally @ SuiteTally { slowed, found, grouped, wrong, causes, .. } = world.judge(&report);
    assert_eq!([slowed, found, grouped, wrong, causes], [6, 6, 6, 0, 2], "{tally:?}");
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
fn one_cause_of_many_benchmarks_takes_fewer_runs_than_their_bisections() {
    let mut world = SuiteWorld::new(40, 1, 2);
    let report = world.triage(2, HOUR);
    let (SuiteTally { runs, causes, .. }, apart) = (world.judge(&report), world.bisect_each());
    assert!(causes == 1 && runs < apart, "{causes} causes in {runs} runs, against {apart}");
}
