//! JUnit's XML, with a test case for an investigation or for each watched benchmark.

use std::io;

use perfsect_model::{
    finding::{Report, Verdict},
    watch::Track,
};
use quick_xml::{Writer, events::BytesText};

use super::Outcome;
use crate::{dashboard::words as watched, terminal, text::for_xml, words};

struct Case {
    name: String,
    seconds: f64,
    end: End,
    message: String,
    detail: String,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Passed,
    Failure,
    Skipped,
    Error,
}

pub fn junit(outcome: Outcome) -> String {
    let cases = match outcome {
        Outcome::Report(report) => vec![of_report(report)],
        Outcome::Tracks(tracks) => tracks.iter().map(of_track).collect(),
        Outcome::Failure(why) => {
            let (message, detail) = (why.lines().next().unwrap_or_default().into(), why.into());
            vec![Case { name: "perfsect".into(), seconds: 0.0, end: End::Error, message, detail }]
        }
    };
    let mut xml = b"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_vec();
    write(&mut Writer::new_with_indent(&mut xml, b' ', 2), &cases)
        .expect("a vector takes any write");
    String::from_utf8_lossy(&xml).into_owned() + "\n"
}

/// Its name has no commit in it, so that a CI system can follow it from one run to the next.
fn of_report(report: &Report) -> Case {
    let end = match report.verdict {
        _ if report.is_regression() => End::Failure,
        Verdict::Inconclusive => End::Skipped,
        _ => End::Passed,
    };
    let (message, detail) = (words::headline(report), terminal(report));
    Case { name: report.metric.to_string(), seconds: report.cost.seconds, end, message, detail }
}

fn of_track(track: &Track) -> Case {
    let end = match track.open_shifts().next() {
        Some(_) => End::Failure,
        None if track.is_in_doubt() => End::Error,
        None => End::Passed,
    };
    let lines = Vec::from_iter(watched::concerns(track).chain([watched::latest(track)]));
    let (message, detail) = (lines[0].clone(), lines.join("\n"));
    Case { name: track.benchmark.clone(), seconds: 0.0, end, message, detail }
}

fn write(xml: &mut Writer<&mut Vec<u8>>, cases: &[Case]) -> io::Result<()> {
    let count = |end| cases.iter().filter(|case| case.end == end).count().to_string();
    let totals = [
        ("name", "perfsect".to_owned()),
        ("tests", cases.len().to_string()),
        ("failures", count(End::Failure)),
        ("errors", count(End::Error)),
        ("skipped", count(End::Skipped)),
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

fn write_case(xml: &mut Writer<&mut Vec<u8>>, case: &Case) -> io::Result<()> {
    let (name, time) = (for_xml(&case.name), format!("{:.3}", case.seconds));
    let attributes = [("classname", "perfsect"), ("name", &name), ("time", &time)];
    xml.create_element("testcase").with_attributes(attributes).write_inner_content(|xml| {
        let element = xml.create_element(match case.end {
            End::Passed => "system-out",
            End::Failure => "failure",
            End::Skipped => "skipped",
            End::Error => "error",
        });
        let message = for_xml(&case.message);
        let element =
            element.with_attributes((case.end != End::Passed).then_some(("message", &*message)));
        element.write_text_content(BytesText::new(&for_xml(&case.detail))).map(drop)
    })?;
    Ok(())
}
