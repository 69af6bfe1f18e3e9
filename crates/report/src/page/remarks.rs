//! The optimisation remarks that only one compiler makes.

use maud::{Markup, html};
use perfsect_model::{Side, finding::Culprit};

use super::{room, tone};
use crate::html::{badge, text};

/// From the most telling down.
const KINDS: [&str; 3] = ["Passed", "Missed", "Analysis"];
const LONGEST_MESSAGE: usize = 300;

struct Remark<'a> {
    side: Side,
    at: &'a str,
    /// Into [`KINDS`].
    kind: usize,
    pass: &'a str,
    message: &'a str,
}

/// From `+a.c:3: Passed [licm] hoisted`.
fn parse(line: &str) -> Option<Remark<'_>> {
    let (sign, rest) = line.split_at_checked(1)?;
    let found =
        (0..).zip(KINDS).filter_map(|(kind, name)| Some((rest.find(&format!("{name} ["))?, kind)));
    let (start, kind) = found.min()?;
    let (pass, message) = rest[start..].split_once('[')?.1.split_once(']')?;
    let side = if sign == "-" { Side::Good } else { Side::Bad };
    Some(Remark {
        side,
        at: rest[..start].trim_end_matches(": "),
        kind,
        pass,
        message: message.trim(),
    })
}

/// `diff` is the evidence's `remarks.diff`. The remarks of the culprit pass come first.
pub fn table(diff: &str, culprit: Option<&Culprit>, room: usize, file: &str) -> Markup {
    let mut remarks = Vec::from_iter(diff.lines().filter_map(parse));
    let canonical = culprit.and_then(|culprit| culprit.canonical.as_deref());
    remarks.sort_by_key(|remark| (Some(remark.pass) != canonical, remark.kind));
    let row = |remark: &Remark| {
        html! { tr {
            td { (badge(tone(remark.side), &remark.side.to_string())) }
            td { (room::plain(remark.at)) }
            td { (room::plain(remark.pass)) }
            td { (KINDS[remark.kind].to_lowercase()) }
            td.wraps { (text(&room::clip(remark.message, LONGEST_MESSAGE))) }
        } }
    };
    let headings = ["Only in", "Line", "Pass", "Kind", "Remark"];
    html! {
        h3 { "Remarks that only one compiler makes" }
        @if remarks.is_empty() { p.note { "There are none." } }
        .long { (room::rows(&headings, remarks.iter().map(row), room, file)) }
    }
}
