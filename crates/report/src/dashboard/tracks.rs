//! Each watched benchmark's history.

use maud::{Markup, html};
use perfsect_model::{
    history::short,
    watch::{Reading, Shift, Standing, Track},
};

use super::{live, words};
use crate::{
    figures,
    html::{
        self, Tone, badge,
        chart::{At, Axis, Chart, PlotMark, PlotPoint, PlotSeries, PlotShape, Scale},
        code, prose, table,
    },
    text::name,
};

/// A chart shows no more than the latest points, and its table no more than the latest shifts.
const MAX_POINTS: usize = 500;
const MAX_SHIFTS: usize = 50;

/// Decides where the reports of investigations are.
#[derive(Clone, Copy, PartialEq)]
pub enum PageOrigin {
    ByCoordinator,
    /// From `--out`, where reports of earlier rounds may be missing.
    AsFile,
}

pub fn watch(tracks: &[Track], served: PageOrigin) -> String {
    let main = html! {
        h1 { (prose(&words::headline(tracks))) }
        p.note { "Each point is a commit against the first one watched, and higher is worse. Its bar is two standard errors each way. Only the marked shifts are proven." }
        @for track in tracks { section id=(track.benchmark) {
            h2 { (track.benchmark) " " (standing_badge(track)) }
            p { (prose(&words::latest(track))) " The metric is " (code(&track.metric.to_string())) "." }
            @for gap in track.open_gaps() { .card.warning { (prose(&words::gap(gap))) } }
            .card { (chart(track)) }
            @if !track.shifts.is_empty() {
                (table(&["Standing", "Between", "#Effect", "Cause", "Investigation"], html! {
                    @for one in track.shifts.iter().rev().take(MAX_SHIFTS) { (shift(one, served)) }
                }))
            }
        } }
    };
    let title = format!("perfsect watch {}", tracks.first().map_or("", |track| &track.watch));
    match served {
        PageOrigin::ByCoordinator => live(&title, "../", main),
        PageOrigin::AsFile => html::page(&title, html! { main { (main) } }),
    }
}

pub fn standing_badge(track: &Track) -> Markup {
    match track.open_shifts().count() {
        0 if track.is_in_doubt() => badge(Tone::Warning, "in doubt"),
        0 => badge(Tone::Good, "none open"),
        count => badge(Tone::Bad, &format!("{count} open")),
    }
}

fn tone(standing: Standing) -> Tone {
    match standing {
        Standing::New | Standing::Open => Tone::Bad,
        Standing::Accepted | Standing::Recovered => Tone::Plain,
        Standing::Improvement => Tone::Good,
    }
}

fn shift(shift: &Shift, served: PageOrigin) -> Markup {
    html! { tr {
        td { (badge(tone(shift.standing), words::standing(shift.standing))) }
        td { (code(&format!("{}..{}", short(&shift.good), short(&shift.bad)))) }
        td.figure { (figures::effect(shift.effect)) }
        td.wraps { (prose(&words::cause(shift))) }
        td { @if let Some(investigated) = &shift.investigation { @match served {
            PageOrigin::ByCoordinator => a href={ "../investigations/" (investigated.id) } { (investigated.id) },
            PageOrigin::AsFile => (code(&investigated.id)),
        } } }
    } }
}

fn chart(track: &Track) -> Chart {
    let shown = &track.points[track.points.len().saturating_sub(MAX_POINTS)..];
    let (mut measured, mut broken, mut level) = (Vec::new(), Vec::new(), 1.0);
    for point in shown {
        let (x, title) =
            (point.number as f64, format!("{} {}", short(&point.commit), name(&point.subject)));
        match &point.reading {
            Reading::Broken(why) => {
                broken.push(PlotPoint::new(x, level, format!("{title}: {}", name(why))))
            }
            Reading::QuickCheck(seen) | Reading::Examined(seen) | Reading::Unsettled(seen) => {
                level = seen.value.exp();
                let range =
                    Some([-2.0, 2.0].map(|errors| (seen.value + errors * seen.error).exp()));
                measured.push(PlotPoint {
                    range,
                    ..PlotPoint::new(x, level, format!("{title}: {level:.3}×"))
                });
            }
        }
    }
    let series =
        |name: &str, tone, shape, points| PlotSeries { name: name.into(), tone, shape, points };
    let broken = (!broken.is_empty())
        .then(|| series("not measured", Tone::Warning, PlotShape::Dots, broken));
    let first = shown.first().map_or(0, |point| point.number);
    let mark = |shift: &Shift| PlotMark {
        at: At::X(shift.point as f64),
        label: format!("{:.2}×", shift.effect.ratio),
        tone: tone(shift.standing),
    };
    Chart {
        description: format!("{} over the commits that were watched", track.benchmark),
        x: Axis::new("commits watched", Scale::Whole, |number| format!("{number:.0}")),
        y: Axis::new("against the first", Scale::Linear, |ratio| format!("{ratio:.3}×")),
        series: [series("", Tone::Accent, PlotShape::Line, measured)]
            .into_iter()
            .chain(broken)
            .collect(),
        marks: track.shifts.iter().filter(|shift| shift.point >= first).map(mark).collect(),
    }
}
