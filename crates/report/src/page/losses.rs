//! The source locations and variables that passes lose.

use maud::{Markup, html};
use perfsect_model::{
    debuglocs::{Class, Example, Fixed, Group, Lines, Loss, Survey, Unchecked, Unlined},
    finding::Report,
};

use super::{
    PageSection,
    listing::{CodeListing, Highlighting},
    room,
};
use crate::{
    debuglocs::{self, caveats, examples},
    html::{Tone, badge, bar},
    text::counted,
};

const GROUPS_ROOM: usize = 250_000;
const EXAMPLES_ROOM: usize = 100_000;
/// For each list within those, and for each of the other lists.
const LIST_ROOM: usize = 15_000;
const WHOLE: &str = "losses.txt";

pub fn section(report: &Report) -> Option<PageSection> {
    let survey = report.losses()?;
    let (groups, examples) = (survey.groups(), examples(report));
    let max = groups.iter().map(|group| group.count).max().unwrap_or(0);
    let (listed, count) = room::fit(groups.iter().map(|one| group(survey, one, max)), GROUPS_ROOM);
    let (explained, told) =
        room::fit(examples.iter().map(|(folder, one)| example(folder, one)), EXAMPLES_ROOM);
    let fixed = |Fixed { site, count }: &Fixed| {
        html! { tr {
            td.figure { (count) }
            td { (room::plain(&site.pass)) }
            td.wraps { (room::sentence(&site.lost.to_string())) " in " (room::name(&site.function)) }
            td.wraps { (room::plain(&site.file)) }
        } }
    };
    let unchecked = |Unchecked { file, why }: &Unchecked| {
        html! { tr { td.wraps { (room::name(file)) } td.wraps { (room::sentence(why)) } } }
    };
    let body = html! {
        (facts(survey))
        p.note { (Vec::from_iter(caveats(survey)).join(" ")) }
        @if count > 0 {
            h3 { (debuglocs::listed(survey)) ", by pass" }
            .card.groups { (listed) }
        }
        (room::left_out(groups.len() - count, "group", WHOLE))
        (explained)
        (room::left_out(examples.len() - told, "example", "evidence/"))
        @if !survey.fixed.is_empty() {
            h3 { "Fixed" }
            (room::rows(&["#Count", "Pass", "No longer lost", "File"], survey.fixed.iter().map(fixed), LIST_ROOM, WHOLE))
        }
        @if !survey.unchecked.is_empty() {
            h3 { "Not checked" }
            (room::rows(&["File", "Why"], survey.unchecked.iter().map(unchecked), LIST_ROOM, "result.json"))
        }
    };
    Some(PageSection::new("Losses", "Lost debug information", body))
}

fn facts(survey: &Survey) -> Markup {
    let unlined = |what: &str, of: fn(Lines) -> Option<Unlined>| {
        html! { @if let Some(share) = debuglocs::unlined(survey, of) {
            div { dt { (what) " without a line" } dd { (share) } }
        } }
    };
    html! { dl.facts {
        div { dt { "Files checked" } dd { (survey.checked) } }
        @for class in Class::ALL { div { dt { "Lost " (class) "s" } dd { (survey.total(class)) } } }
        (unlined("Machine code", |lines| lines.code))
        (unlined("Hot code", |lines| lines.hot))
    } }
}

fn group(survey: &Survey, group: &Group, max: u64) -> Markup {
    let row = |loss: &&Loss| {
        html! { tr {
            td.figure { (loss.new) }
            td.wraps {
                @if let Some(variable) = loss.site.lost.variable() { (room::name(variable)) " in " }
                (room::name(&loss.site.function))
                @if !loss.unchecked_passes.is_empty() {
                    .note { "unchecked before it: " (room::plain(&loss.unchecked_passes.join(", "))) }
                }
            }
            td.wraps { (room::plain(&loss.site.file)) }
        } }
    };
    let origin = group.losses.iter().flat_map(|loss| &loss.origins).next();
    let stack =
        origin.and_then(|number| survey.origins.get(*number)?.first()).map(|s| s.join("\n"));
    html! { details {
        summary {
            span.figure { (group.count) } " " (bar(Tone::Bad, group.count as f64 / max as f64)) " "
            (room::plain(group.pass)) " " (badge(Tone::Plain, &format!("{} {}", group.class, group.kind))) " "
            @if let Some(instruction) = group.instruction { (room::name(instruction)) " " }
            span.note {
                "in " (counted(group.losses.len() as u64, "place"))
                @if group.losses.iter().any(|loss| !loss.unchecked_passes.is_empty()) {
                    ", or by an unchecked pass before it"
                }
            }
        }
        (room::rows(&["#Count", "Where", "File"], group.losses.iter().map(row), LIST_ROOM / 2, WHOLE))
        @if let Some(stack) = stack {
            p.note { "The compiler made the first of them at:" }
            (CodeListing::new(&stack, Highlighting::Plain, WHOLE).within(LIST_ROOM / 5))
        }
    } }
}

fn example(folder: &str, Example { site, caused_by, excerpt, .. }: &Example) -> Markup {
    html! {
        h3 {
            (room::plain(caused_by)) " loses " (room::sentence(&site.lost.to_string())) " in "
            (room::name(&site.function))
        }
        (CodeListing::new(excerpt, Highlighting::Diff, folder).within(LIST_ROOM))
        p.note {
            @if *caused_by != site.pass { "The check notices it only after " (room::plain(&site.pass)) ". " }
            "The module of " (room::name(&site.file)) " before and after is in " (room::name(folder)) "."
        }
    }
}
