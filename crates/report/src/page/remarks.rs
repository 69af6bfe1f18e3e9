//! The optimisation remarks that only one compiler makes.

use maud::{Markup, html};
use perfsect_model::{Side, finding::Culprit};

use super::{room, tone};
use crate::{
    html::{badge, text},
    text::clip,
};

/// From the most telling down.
const KINDS: [&str; 3] = ["Passed", "Missed", "Analysis"];
const LONGEST_MESSAGE: usize = 300;

struct RemarkLine<'a> {
    side: Side,
    at: &'a str,
    /// Into [`KINDS`].
    kind: usize,
    pass: &'a str,
    message: &'a str,
}

/// From `+a.c:3: Passed [licm] hoisted`.
fn parse(line: &str) -> Option<RemarkLine<'_>> {
    let (sign, rest) = line.split_at_checked(1)?;
    let found =
        (0..).zip(KINDS).filter_map(|(kind, name)| Some((rest.find(&format!("{name} ["))?, kind)));
    let (start, kind) = found.min()?;
    let (pass, message) = rest[start..].split_once('[')?.1.split_once(']')?;
    let side = match sign {
        "-" => Side::Good,
        "+" => Side::Bad,
        _ => return None,
    };
    Some(RemarkLine {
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
    let canonical = culprit.and_then(|culprit| culprit.pass()?.canonical.as_deref());
    remarks.sort_by_key(|remark| (Some(remark.pass) != canonical, remark.kind));
    let row = |remark: &RemarkLine| {
        html! { tr {
            td { (badge(tone(remark.side), &remark.side.to_string())) }
            td { (room::plain(remark.at)) }
            td { (room::plain(remark.pass)) }
            td { (KINDS[remark.kind].to_lowercase()) }
            td.wraps { (text(&clip(remark.message, LONGEST_MESSAGE))) }
        } }
    };
    let headings = ["Only in", "Line", "Pass", "Kind", "Remark"];
    html! {
        h3 { "Remarks that only one compiler makes" }
        @if remarks.is_empty() { p.note { "There are none." } }
        .long { (room::rows(&headings, remarks.iter().map(row), room, file)) }
    }
}

#[cfg(test)]
mod tests {
    use perfsect_testing::{damaged, seeded};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_remark_reads_back(at in "[a é]{1,4}\\.c:[0-9]", kind in 0..3usize, message in "x( Missed \\[y\\]|é)?") {
            let line = format!("-{at}: {} [licm] {message}", KINDS[kind]);
            let read = parse(&line).map(|r| (r.side, r.at, r.kind, r.pass, r.message));
            prop_assert_eq!(read, Some((Side::Good, &*at, kind, "licm", &*message)));
        }

        #[test]
        fn a_damaged_remark_is_given_to_no_side_by_default(line in damaged("-a.c:3: Passed [licm] hoisted")) {
            prop_assert!(parse(&line).is_none_or(|remark| remark.side == Side::Good || line.starts_with('+')));
        }
    }
}
