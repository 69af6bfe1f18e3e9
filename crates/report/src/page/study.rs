//! Where a compile spends its time, how that grows, and the compiler's own profile.

use maud::{Markup, html};
use perfsect_model::{
    compile_time::{
        CompilerFunction, CompilerProfile, Curve, Growth, PassShare, Series as Times, Study, Time,
    },
    finding::Report,
    spec::Metric,
};

use super::{PageSection, plots, room};
use crate::{
    compile_time::{self, Colouring, flame, time},
    figures,
    html::{
        Tone, badge, bar,
        chart::{Axis, Chart, PlotPoint, PlotSeries, PlotShape, Scale},
    },
    text::{name, printable},
};

const PASSES_ROOM: usize = 60_000;
const CURVES_ROOM: usize = 60_000;
const MAX_CURVES: usize = 4;
const MAX_PARTS: usize = 3;
const MAX_PROFILES: usize = 2;
const FLAME_ROOM: usize = 200_000;
const MAX_HOT: usize = 12;

pub fn sections(report: &Report) -> Vec<PageSection> {
    let study = report.study();
    let mut sections = Vec::from_iter(study.and_then(|study| study.growth.as_ref()).map(growth));
    let profiles = compile_time::profiles(report);
    let body = html! {
        @for (folder, one) in profiles.iter().take(MAX_PROFILES) { (profile(folder, one)) }
        @if let Some((folder, _)) = profiles.get(MAX_PROFILES) {
            (room::left_out(profiles.len() - MAX_PROFILES, "profile", folder))
        }
    };
    sections.extend(
        (!profiles.is_empty()).then(|| PageSection::new("Profile", "Inside the compiler", body)),
    );
    sections.splice(..0, study.map(passes));
    sections
}

fn passes(study: &Study) -> PageSection {
    let row = |pass: &PassShare| {
        let parts = compile_time::named_parts(pass).take(MAX_PARTS);
        html! { tr {
            td.wraps { (room::plain(&pass.name)) }
            td.figure { (time(Time { seconds: pass.seconds, good: pass.good })) }
            td.figure { (figures::share(pass.share)) " " (bar(Tone::Accent, pass.share)) }
            td.wraps { @for (index, part) in parts.enumerate() {
                @if index > 0 { ", " } (room::name(&part.name)) " " (figures::share(part.share))
            } }
        } }
    };
    let headings = ["Pass", "#Time", "#Share", "Most of it in"];
    let table = room::rows(&headings, study.passes.iter().map(row), PASSES_ROOM, "result.json");
    PageSection::new("Passes", "Where the time goes", html! { .long { (table) } })
}

fn growth(growth: &Growth) -> PageSection {
    let curves = growth.passes.iter().take(MAX_CURVES - 1).map(|one| curve(growth, one));
    let total = Curve {
        name: "The whole compile".into(),
        canonical: String::new(),
        series: growth.total.clone(),
        good: None,
        superlinear: false,
    };
    let (cards, count) = room::fit(curves.chain([curve(growth, &total)]), CURVES_ROOM);
    let body = html! {
        p.note { "Both axes are logarithmic, so a curve that is steeper than the grey line is worse than linear." }
        .columns { (cards) }
        (room::left_out(growth.passes.len() + 1 - count, "curve", "result.json"))
    };
    PageSection::new("Growth", "How the time grows", body)
}

fn curve(growth: &Growth, curve: &Curve) -> Markup {
    let seconds = |seconds| figures::run(&Metric::CompileTime, seconds);
    let series = |name: &str, tone, times: &Times| {
        let point = |(&size, &time): (&u32, &f64)| {
            PlotPoint::new(size.into(), time, format!("size {size}: {}", seconds(time)))
        };
        let points = growth.sizes.iter().zip(&times.seconds).map(point).collect();
        PlotSeries { name: name.into(), tone, shape: PlotShape::Line, points }
    };
    let own =
        series(if curve.good.is_some() { "bad" } else { "measured" }, Tone::Bad, &curve.series);
    let first = own.points.iter().find(|point| point.y > 0.0);
    let linear = first.zip(own.points.last()).map(|(first, last)| {
        let end = PlotPoint::new(last.x, first.y * last.x / first.x, "if it grew linearly".into());
        let points = vec![first.clone(), end];
        PlotSeries { name: "linear".into(), tone: Tone::Plain, shape: PlotShape::Line, points }
    });
    let good = curve.good.as_ref().map(|good| series("good", Tone::Good, good));
    let chart = Chart {
        description: "The time at each size of the input".into(),
        x: Axis::new(compile_time::unit(growth), Scale::Logarithmic, figures::brief),
        y: Axis::new("CPU time", Scale::Logarithmic, seconds),
        series: linear.into_iter().chain(good).chain([own]).collect(),
        marks: Vec::new(),
    };
    let note = html! {
        @if curve.superlinear { (badge(Tone::Bad, "worse than linear")) " " }
        @match curve.series.fit {
            Some(fit) => (format!("The exponent is {:.2} ± {:.2}", fit.exponent, fit.error)),
            None => "Too few sizes took long enough for a fit",
        }
        @if let Some(fit) = curve.good.as_ref().and_then(|good| good.fit) {
            (format!(", and {:.2} with the good compiler", fit.exponent))
        }
        "."
    };
    plots::card(&printable(&name(&curve.name)), &chart, note)
}

fn profile(folder: &str, profile: &CompilerProfile) -> Markup {
    let colouring =
        if profile.time.good.is_some() { Colouring::Difference } else { Colouring::Own };
    let (frames, hidden) = flame::embedded(profile, colouring, FLAME_ROOM);
    let hot = profile.functions.iter().take(MAX_HOT).filter(|function| function.own.seconds > 0.0);
    let row = |function: &CompilerFunction| {
        let share = function.own.seconds / profile.time.seconds;
        html! { tr {
            td.wraps { (room::name(&function.name)) }
            td.figure { (time(function.own)) }
            td.figure { (figures::share(share)) " " (bar(Tone::Bad, share)) }
            td.figure { (time(function.total)) }
        } }
    };
    let rows = Vec::from_iter(hot.map(row)).into_iter();
    html! {
        h3 { @if profile.starts_at_pass { (room::plain(&profile.pass)) } @else { "The whole compile" } }
        p {
            (time(profile.time)) @if let Some(size) = profile.size { " at size " (size) }
            ", in " (profile.samples) " samples by " (profile.sampler) "."
            @if let Some(call) = compile_time::costly_call(profile) {
                " The costly call: " strong { (room::sentence(&call)) } "."
            }
        }
        .scrolls.flame { (frames) }
        p.note { "Callers are above. Choose a frame to widen it, and the top one to go back. " (colouring.meaning()) }
        (room::left_out(hidden, "narrow frame", &format!("{folder}/stacks.folded")))
        (room::rows(&["Hottest function", "#Own time", "#Share", "#With its calls"], rows, CURVES_ROOM / 2, "result.json"))
    }
}
