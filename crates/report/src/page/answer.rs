//! The top of a report: the answer, its cause, and what to do about it.

use maud::{Markup, html};
use perfsect_model::{
    Side,
    evidence::Kind,
    finding::{Culprit, ProvenWorkaround, Report},
    spec::Level,
};

use super::{chain, listing, room, tone};
use crate::{figures, html::badge, pass, words};

const MAX_WORKAROUNDS: usize = 3;
const REMARKS_ROOM: usize = 30_000;

pub fn header(report: &Report) -> Markup {
    let (verdict, headline) = words::headline_parts(report);
    let mut remedies = Vec::new();
    workarounds(&report.findings.culprits, &[], &mut remedies);
    remedies.dedup_by(|a, b| a.0 == b.0);
    html! {
        @if let Some(verdict) = verdict { p.verdict { (badge(report.verdict.into(), verdict)) } }
        h1 { (room::sentence(&headline)) }
        (cause(report))
        @for markup in remedies.iter().take(MAX_WORKAROUNDS) { (markup) }
        (room::left_out(remedies.len().saturating_sub(MAX_WORKAROUNDS), "workaround", "result.json"))
        (super::suite::overview(report))
        (facts(report))
        (room::list(&words::remarks(report), REMARKS_ROOM, "result.json"))
    }
}

/// The largest culprit of each level, from the pass up.
fn cause(report: &Report) -> Markup {
    let down =
        std::iter::successors(report.findings.culprits.first(), |culprit| culprit.culprits.first());
    let mut path = Vec::from_iter(down.take_while(|culprit| culprit.level() <= Level::Pass));
    path.dedup_by_key(|culprit| culprit.level());
    let Some((deepest, above)) = path.split_last() else { return html! {} };
    // Partners divide their share evenly, except for passes, which each have all of it.
    let sharers = if deepest.level() < Level::Pass { 1 + deepest.with.len() } else { 1 };
    let link = |culprit: &Culprit| match culprit.level() {
        Level::Commit => ", since ",
        Level::Flag => ", under ",
        Level::Object => " in ",
        _ => " on ",
    };
    html! {
        p.cause {
            (figures::share(deepest.share * sharers as f64)) " of it comes from the "
            @if let Some(kind @ (Kind::Harmful | Kind::Missed)) = deepest.kind() { (kind) " " }
            (chain::kind(deepest)) " "
            (room::name(&chain::name(deepest)))
            @if let Some(partner) = deepest.with.first() {
                " together with " (room::name(partner))
                @if deepest.with.len() > 1 { " and others" }
            }
            @for culprit in above.iter().rev() { (link(culprit)) (room::name(&chain::name(culprit))) }
            @if let Some(kind) = deepest.kind() { ": " (pass::meaning(kind)) }
            "."
        }
    }
}

/// `places` are the object and the function that lie above these culprits.
fn workarounds(culprits: &[Culprit], places: &[&str], cards: &mut Vec<Markup>) {
    for culprit in culprits {
        cards.extend(workaround(culprit, places));
        let is_place = matches!(culprit.level(), Level::Object | Level::Function);
        workarounds(
            &culprit.culprits,
            &[places, &[&*chain::name(culprit)][..usize::from(is_place)]].concat(),
            cards,
        );
    }
}

fn workaround(culprit: &Culprit, places: &[&str]) -> Option<Markup> {
    let ProvenWorkaround { text, remedy, .. } = culprit.workaround()?;
    Some(html! {
        .card.accent.workaround {
            p {
                strong { "Workaround" } " for " (room::name(&culprit.name))
                @for place in places.iter().rev() { " in " (room::name(place)) }
                ": " (pass::remedy(remedy)) "."
            }
            (listing::command(text))
            p.note {
                "It is proven to gain " (figures::effect(remedy.gain)) ", and leaves about "
                (format!("{:.2}×", remedy.left)) " against good."
                @for (index, other) in remedy.alternatives.iter().take(MAX_WORKAROUNDS).enumerate() {
                    @if index == 0 { " The same code comes from " } @else { " or " }
                    (room::name(other))
                }
            }
        }
    })
}

fn facts(report: &Report) -> Markup {
    let typical = report.ends.typical.filter(|_| report.losses().is_none());
    html! { @if let Some(typical) = typical {
        dl.facts {
            div { dt { "Metric" } dd { (room::short(&report.asked.metric.to_string())) } }
            @for side in Side::BOTH {
                div.(tone(side).class()) {
                    dt.key { @if side == Side::Good { "Good" } @else { "Bad" } }
                    dd { (figures::value(&report.asked.metric, typical[side])) }
                }
            }
            div { dt { "Confidence" } dd { (figures::setting(report.asked.confidence)) } }
            div { dt { "Runs" } dd { (report.cost.runs) } }
        }
    } }
}
