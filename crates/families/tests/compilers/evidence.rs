//! Diffs, forks, remarks and preprocessed source.

use std::fs;

use perfsect_model::pass::{PassEffect, PipelinePart, Remark, RemarkKind};
use perfsect_passes::{RemarkDiff, forks};

use crate::{Subject, fixture, kernel};

#[test]
fn a_run_shows_its_change_and_source_lines() {
    let clang = ["slp-vectorizer", "block-placement", "greedy"];
    for (driver, passes) in [
        ("clang-14", clang),
        ("clang-22", clang),
        ("gcc-12", ["tree-slp", "rtl-combine", "rtl-reload"]),
    ] {
        let subject = Subject::new(driver, &kernel("kernel.c"));
        for (pass, function, lines) in [
            (passes[0], "pair", 17..=20),
            (passes[1], "second", 10..=15),
            (passes[2], "second", 10..=15),
        ] {
            let listing = subject.list(function);
            let execution = listing.executions.iter().find(|execution| {
                execution.canonical == pass && execution.effect != PassEffect::Unchanged
            });
            let execution = execution.unwrap_or_else(|| panic!("{driver} {pass}"));
            assert_eq!(execution.stage == PipelinePart::Middle, function == "pair");
            let change = subject.compiler().execution_change(function, &execution.id).unwrap();
            assert!(!change.before.is_empty() && change.before != change.after, "{driver} {pass}");
            assert!(
                !change.lines.is_empty() && change.lines.iter().all(|at| lines.contains(&at.line)),
                "{driver} {pass} {:?}",
                change.lines
            );
        }
    }
}

#[test]
fn good_and_bad_part_at_the_culprit() {
    for (good, bad, source, function, culprit) in [
        ("clang-19", "clang-22", "short-tokens/stream.c", "token_lengths", "loop-idiom"),
        ("clang-14", "clang-16", "lagged-ring/table.c", "lag_next", "SLPVectorizerPass"),
    ] {
        let [good, bad] = [good, bad].map(|driver| {
            Subject::new(driver, &fixture(&format!("cases/{source}"))).list(function)
        });
        assert_eq!(forks(&good, &good), []);
        let forks = forks(&good, &bad);
        let mut lasting = forks.iter().filter(|fork| fork.lasting);
        assert!(
            lasting.any(|fork| fork.bad.iter().any(|id| id.pass == culprit)),
            "{source}: {forks:?}"
        );
    }
}

#[test]
fn gcc_parts_from_itself_at_a_skipped_pass() {
    let subject = Subject::new("gcc-12", &fixture("cases/neighbour-sort/stream.c"));
    let bad = subject.list("exchange_sort");
    let good = subject.compiler().list("exchange_sort", &bad.skips("tree-slp")).unwrap();
    let forks = forks(&good, &bad);
    assert!(forks[0].lasting && forks[0].bad[0].pass == "tree-slp1", "{forks:?}");
}

#[test]
fn remarks_differ_by_the_vectorisation() {
    for (good, bad, source, function) in [
        ("clang-14", "clang-16", "lagged-ring/table.c", "lag_next"),
        ("gcc-11", "gcc-12", "neighbour-sort/stream.c", "exchange_sort"),
    ] {
        let remarks = |driver| {
            Subject::new(driver, &fixture(&format!("cases/{source}")))
                .compiler()
                .remarks(function)
                .unwrap()
        };
        let diff = RemarkDiff::between(&remarks(good), &remarks(bad));
        let is_it = |remark: &Remark| {
            remark.kind == RemarkKind::Passed && remark.pass.contains("slp") && remark.at.is_some()
        };
        assert!(diff.only_bad.iter().any(is_it) && !diff.only_good.iter().any(is_it), "{diff:?}");
    }
}

#[test]
fn preprocessed_source_is_named_after_its_language() {
    let subject = Subject::new("clang++-19", &fixture("cases/level-clamp/codec.cpp"));
    let path = subject.compiler().preprocess().unwrap();
    assert!(
        path.ends_with("source.ii") && fs::read_to_string(path).unwrap().contains("namespace std")
    );
}
