//! JUnit's XML, with a test case for an investigation, or for each benchmark of a suite or a watch.

use std::io;

use perfsect_model::{
    finding::{Report, Verdict, Warning},
    suite::{BenchmarkVerdict, JudgedBenchmark, Suite},
    watch::Track,
};
use quick_xml::{Writer, events::BytesText};

use super::Outcome;
use crate::{dashboard::words as watched, reasons, suite, terminal, text::for_xml, words};

struct TestCase {
    name: String,
    seconds: f64,
    end: TestResult,
    message: String,
    detail: String,
}

#[derive(Clone, Copy, PartialEq)]
enum TestResult {
    Passed,
    Failure,
    Skipped,
    Error,
}

pub fn junit(outcome: Outcome) -> String {
    let cases = match outcome {
        Outcome::Report(report) => match report.suite() {
            Some(suite) => of_suite(report, suite),
            None => vec![of_report(report)],
        },
        Outcome::Tracks(tracks) => tracks.iter().map(of_track).collect(),
        Outcome::Failure(why) => vec![of_failure("perfsect", why)],
    };
    let mut xml = b"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_vec();
    write(&mut Writer::new_with_indent(&mut xml, b' ', 2), &cases)
        .expect("a vector takes any write");
    String::from_utf8_lossy(&xml).into_owned() + "\n"
}

/// Its name has no commit in it, so that a CI system can follow it from one run to the next.
fn of_report(report: &Report) -> TestCase {
    let end = match report.verdict {
        _ if report.is_regression() => TestResult::Failure,
        Verdict::Inconclusive => TestResult::Skipped,
        _ => TestResult::Passed,
    };
    let (message, detail) = (words::headline(report), terminal(report));
    TestCase {
        name: report.asked.metric.to_string(),
        seconds: report.cost.seconds,
        end,
        message,
        detail,
    }
}

fn of_suite(report: &Report, suite: &Suite) -> Vec<TestCase> {
    let mut cases = Vec::from_iter(suite.benchmarks.iter().map(|own| of_benchmark(suite, own)));
    // What was not built may not be among the benchmarks, and must not pass unseen.
    if let Some(failure) =
        report.warnings.iter().find(|own| matches!(own, Warning::BuiltInPart { .. }))
        && suite.count(BenchmarkVerdict::Broken) == 0
    {
        cases.push(of_failure("build", &reasons::warning(failure)));
    }
    cases
}

fn of_failure(name: &str, why: &str) -> TestCase {
    let (message, detail) = (why.lines().next().unwrap_or_default().into(), why.into());
    TestCase { name: name.into(), seconds: 0.0, end: TestResult::Error, message, detail }
}

fn of_benchmark(all: &Suite, benchmark: &JudgedBenchmark) -> TestCase {
    let end = match benchmark.verdict {
        BenchmarkVerdict::Found => TestResult::Failure,
        BenchmarkVerdict::Broken => TestResult::Error,
        BenchmarkVerdict::Inconclusive => TestResult::Skipped,
        BenchmarkVerdict::NoChange | BenchmarkVerdict::Improved => TestResult::Passed,
    };
    let message =
        format!("{} {}", suite::verdict(all, benchmark.verdict), suite::effect(benchmark));
    let mut lines = vec![message.trim_end().to_owned()];
    lines.extend(
        suite::causes_of(all, benchmark)
            .map(|(_, cause)| format!("Cause: {}", suite::title(cause))),
    );
    lines.extend(suite::remark(benchmark));
    lines.extend((end == TestResult::Failure).then(|| words::suite::CERTAINTY.to_owned()));
    let (message, detail) = (lines[0].clone(), lines.join("\n"));
    TestCase { name: benchmark.name.clone(), seconds: 0.0, end, message, detail }
}

fn of_track(track: &Track) -> TestCase {
    let end = match track.open_shifts().next() {
        Some(_) => TestResult::Failure,
        None if track.is_in_doubt() => TestResult::Error,
        None => TestResult::Passed,
    };
    let lines = Vec::from_iter(watched::concerns(track).chain([watched::latest(track)]));
    let (message, detail) = (lines[0].clone(), lines.join("\n"));
    TestCase { name: track.benchmark.clone(), seconds: 0.0, end, message, detail }
}

fn write(xml: &mut Writer<&mut Vec<u8>>, cases: &[TestCase]) -> io::Result<()> {
    let count = |end| cases.iter().filter(|case| case.end == end).count().to_string();
    let totals = [
        ("name", "perfsect".to_owned()),
        ("tests", cases.len().to_string()),
        ("failures", count(TestResult::Failure)),
        ("errors", count(TestResult::Error)),
        ("skipped", count(TestResult::Skipped)),
    ];
    xml.create_element("testsuites").write_inner_content(|xml| {
        let suite = xml.create_element("testsuite");
        let suite = suite.with_attributes(totals.iter().map(|(key, value)| (*key, &**value)));
        suite
            .write_inner_content(|xml| cases.iter().try_for_each(|case| write_case(xml, case)))
            .map(drop)
    })?;
    Ok(())
}

fn write_case(xml: &mut Writer<&mut Vec<u8>>, case: &TestCase) -> io::Result<()> {
    let (name, time) = (for_xml(&case.name), format!("{:.3}", case.seconds));
    let attributes = [("classname", "perfsect"), ("name", &name), ("time", &time)];
    xml.create_element("testcase").with_attributes(attributes).write_inner_content(|xml| {
        let element = xml.create_element(match case.end {
            TestResult::Passed => "system-out",
            TestResult::Failure => "failure",
            TestResult::Skipped => "skipped",
            TestResult::Error => "error",
        });
        let message = for_xml(&case.message);
        let element = element
            .with_attributes((case.end != TestResult::Passed).then_some(("message", &*message)));
        element.write_text_content(BytesText::new(&for_xml(&case.detail))).map(drop)
    })?;
    Ok(())
}
