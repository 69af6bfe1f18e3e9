//! What a farm is doing and has done.

use std::time::SystemTime;

use maud::{Markup, html};
use perfsect_model::{
    Event,
    status::{State, Status, Summary, WorkerStatus},
    watch::Track,
};

use super::{live, tracks::standing_badge, words};
use crate::{
    html::{Tone, badge, bar, code, prose, steadiness, table, text},
    news, reasons,
    status::{age, ends, state},
    text::name,
};

const MAX_PAST: usize = 100;

pub fn overview(status: &Status, tracks: &[Track], now: SystemTime) -> String {
    let (running, past): (Vec<&Summary>, Vec<_>) =
        status.investigations.iter().partition(|summary| summary.state == State::Running);
    let total = |count: fn(&WorkerStatus) -> usize| status.workers.iter().map(count).sum::<usize>();
    let waiting: usize = running.iter().flat_map(|summary| summary.tasks).map(|t| t.waiting).sum();
    let open = tracks.iter().flat_map(Track::open_shifts).count();
    let main = html! {
        h1 { "The farm" }
        dl.facts {
            div { dt { "Investigations running" } dd { (running.len()) } }
            div { dt { "Tasks in the queue" } dd #queue { (waiting) } }
            div { dt { "Cores busy" } dd { (total(|w| w.busy)) " of " (total(|w| w.cores)) } }
            div { dt { "Open slowdowns" } dd { (open) } }
        }
        (section("running", "Running", running.is_empty().then_some("Nothing is running."), table(
            &["Investigation", "Ends", "Doing", "#Tasks running", "#In the queue", "#Started"],
            html! { @for summary in &running { tr {
                (identity(summary))
                td.wraps { (prose(&state(summary))) }
                td.figure { (summary.tasks.unwrap_or_default().running) }
                td.figure { (summary.tasks.unwrap_or_default().waiting) }
                td.figure { (age(summary.submitted, now)) " ago" }
            } } },
        )))
        (section("workers", "Workers", status.workers.is_empty().then_some("None is connected. `perfsect worker` starts one."), table(
            &["Worker", "Processor", "#Cores busy", "#Noise", "#Bias", "State"],
            html! { @for one in &status.workers { (worker(one)) } },
        )))
        (section("watches", "Watched benchmarks", tracks.is_empty().then_some("There are none. `perfsect watch` follows a branch."), table(
            &["Watch", "Benchmark", "Latest", "Slowdowns"],
            html! { @for track in tracks { tr {
                td { (track.watch) }
                td { a href={ "watches/" (track.watch) "#" (track.benchmark) } { (track.benchmark) } }
                td.wraps { (prose(&words::latest(track))) }
                td { (standing_badge(track)) }
            } } },
        )))
        (section("past", "Past investigations", past.is_empty().then_some("None has ended yet."), html! {
            (table(&["Investigation", "Ends", "Result", "#Started"], html! {
                @for summary in past.iter().take(MAX_PAST) { tr {
                    (identity(summary))
                    td { (badge(tone(summary), &state(summary))) }
                    td.figure { (age(summary.submitted, now)) " ago" }
                } }
            }))
            @if past.len() > MAX_PAST { p.note { (prose("`perfsect status --json` lists older ones.")) } }
        }))
    };
    live("perfsect", "./", main)
}

/// One that has no report, or none yet.
pub fn investigation(summary: &Summary, events: &[Event]) -> String {
    let main = html! {
        h1 { (code(&ends(summary))) }
        p #state { (badge(tone(summary), &summary.id)) " " (prose(&state(summary))) }
        section #events { @for event in events { @match event {
            Event::Confirmed { level, name } => .card.bad { "Confirmed: " (level.to_string()) " " (code(name)) },
            Event::Warning(warning) => .card.warning { (prose(&reasons::warning(warning))) },
            Event::Failed(why) => .card.warning { .scrolls tabindex="0" { pre { (text(why)) } } },
            Event::Judged { .. } | Event::Explained { .. } => .card { (text(&news(event).unwrap_or_default())) },
            Event::Progress(_) | Event::Finished(_) => {}
        } } }
        p.note { @if summary.state == State::Running { "This page turns into the report when there is one." } }
    };
    live(&format!("perfsect {}", summary.id), "../", main)
}

fn section(id: &str, heading: &str, instead: Option<&str>, content: Markup) -> Markup {
    html! { section id=(id) {
        h2 { (heading) }
        @match instead {
            Some(sentence) => p.note { (prose(sentence)) },
            None => (content),
        }
    } }
}

fn identity(summary: &Summary) -> Markup {
    html! {
        td {
            a href={ "investigations/" (summary.id) } { (summary.id) }
            @if summary.is_watch_comparison { " " (badge(Tone::Plain, "watch")) }
        }
        td.wraps { (code(&ends(summary))) }
    }
}

fn tone(summary: &Summary) -> Tone {
    match summary.state {
        State::Running => Tone::Accent,
        _ => summary.verdict.map_or(Tone::Warning, Tone::from),
    }
}

fn worker(worker: &WorkerStatus) -> Markup {
    html! { tr {
        td { (text(&name(&worker.name))) @for label in &worker.labels { " " (badge(Tone::Plain, &name(label))) } }
        td.wraps { (text(&name(&worker.cpu_model))) }
        td.figure { (bar(Tone::Accent, worker.busy as f64 / worker.cores as f64)) " " (worker.busy) " of " (worker.cores) }
        (steadiness(worker.host.as_ref().and_then(|host| host.steadiness)))
        td.wraps { @match &worker.quarantined {
            _ if worker.draining => (badge(Tone::Warning, "draining")),
            Some(why) => { (badge(Tone::Warning, "quarantined")) " " (text(why)) }
            None => (badge(Tone::Good, "ready")),
        } }
    } }
}
