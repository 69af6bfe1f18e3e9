//! The study of one compile, and the compiler's profile, as text and as files.

pub mod flame;
mod graphs;

pub use flame::Colouring;
pub use graphs::{profile_files, profiles};
use perfsect_model::{
    breakdown::PartKind,
    compile_time::{
        CompilerProfile, Curve, Enlargement, Growth, PartShare, PassShare, Series, Study, Time,
    },
    finding::{Report, Verdict},
    spec::Metric,
};

use crate::{
    figures,
    text::{clip, name},
};

const MAX_PASSES: usize = 8;
const MAX_PARTS: usize = 2;
const MAX_CURVES: usize = 5;
const MAX_HOT: usize = 5;
const LONGEST_CELL: usize = 44;

/// The tree of calls leaves out those with less of the pass's time than this.
const SHOWN_CALL: f64 = 0.15;
const MAX_CALLS: usize = 14;

pub fn headline(report: &Report, study: &Study) -> String {
    let size = study.size.map(|size| format!(" at size {size}")).unwrap_or_default();
    let good = study
        .good
        .map(|good| format!(", and {} with `{}`", seconds(good), name(&report.asked.good)));
    let time = format!(
        "`{}` takes {}{size}{}.",
        name(&report.asked.bad),
        seconds(study.seconds),
        good.unwrap_or_default()
    );
    let worst =
        study.growth.iter().flat_map(|growth| &growth.passes).find(|curve| curve.superlinear);
    match (report.verdict, worst.and_then(|curve| Some((curve, curve.series.fit?)))) {
        (_, Some((curve, fit))) => {
            format!("{} grows as size^{:.1}. {time}", name(&curve.name), fit.exponent)
        }
        (Verdict::Inconclusive, _) => format!("{time} Its growth is not known."),
        _ => format!("No pass grows faster than the input. {time}"),
    }
}

/// Lines that must not be wrapped.
pub fn tables(study: &Study) -> Vec<String> {
    let part = |part: &PartShare| format!("{} ({})", cell(&part.name), figures::share(part.share));
    let row = |pass: &PassShare| {
        let parts = Vec::from_iter(named_parts(pass).take(MAX_PARTS).map(part));
        let time = time(Time { seconds: pass.seconds, good: pass.good });
        vec![cell(&pass.name), time, figures::share(pass.share), parts.join(", ")]
    };
    let mut rows = vec![["pass", "time", "share", "most of it in"].map(String::from).to_vec()];
    rows.extend(study.passes.iter().take(MAX_PASSES).map(row));
    let mut lines = aligned(&rows);
    lines.extend(study.growth.iter().flat_map(growth));
    lines.extend(study.profile.iter().flat_map(profile));
    lines
}

/// The functions and loops in which a pass spends enough to be named.
pub fn named_parts(pass: &PassShare) -> impl Iterator<Item = &PartShare> {
    let is_named = |part: &&PartShare| !matches!(part.kind, PartKind::File | PartKind::Rest);
    pass.parts.iter().filter(is_named).filter(|part| part.share >= 0.005)
}

/// What the sizes count.
pub fn unit(growth: &Growth) -> &'static str {
    match growth.by {
        Enlargement::IrCopies => "copies of the IR",
        Enlargement::SourceCopies => "copies of the source",
        Enlargement::Generator => "size",
    }
}

fn growth(growth: &Growth) -> Vec<String> {
    let exponent =
        |series: &Series| series.fit.map_or("-".into(), |fit| format!("{:.2}", fit.exponent));
    let row = |label: &str, series: &Series, exponent: String, remark: &str| {
        let times = series.seconds.iter().map(|time| seconds(*time));
        [cell(label)].into_iter().chain(times).chain([exponent, remark.into()]).collect()
    };
    let curve = |curve: &Curve| {
        let good = curve.good.as_ref().map(|good| format!("{} → ", exponent(good)));
        let remark = if curve.superlinear { "worse than linear" } else { "" };
        row(&curve.name, &curve.series, good.unwrap_or_default() + &exponent(&curve.series), remark)
    };
    let sizes = growth.sizes.iter().map(u32::to_string);
    let mut rows = vec![
        [unit(growth).into()]
            .into_iter()
            .chain(sizes)
            .chain(["exponent".into(), String::new()])
            .collect(),
    ];
    rows.extend(growth.passes.iter().take(MAX_CURVES).map(curve));
    rows.push(row("all", &growth.total, exponent(&growth.total), ""));
    [vec![String::new()], aligned(&rows)].concat()
}

fn profile(profile: &CompilerProfile) -> Vec<String> {
    let size = profile.size.map(|size| format!(" at size {size}")).unwrap_or_default();
    let what = match profile.starts_at_pass {
        true => name(&profile.pass),
        false => format!("The whole compile (no frame is named after {})", name(&profile.pass)),
    };
    let CompilerProfile { samples, sampler, .. } = profile;
    let mut lines = vec![
        String::new(),
        format!("{what}{size}: {}, in {samples} samples by {sampler}.", time(profile.time)),
    ];
    lines.extend(costly_call(profile).map(|call| format!("The costly call: {call}.")));
    let mut calls = Vec::new();
    tree(profile, &mut Vec::new(), &mut calls);
    // The way down matters less than where it starts and ends.
    if let Some(hidden @ 1..) = calls.len().checked_sub(MAX_CALLS) {
        let gap = MAX_CALLS / 2..MAX_CALLS / 2 + hidden + 1;
        calls.splice(gap, [format!("      … {} more, which the call graph has", hidden + 1)]);
    }
    lines.extend(calls);
    lines.push("Hottest by their own time:".into());
    lines.extend(profile.functions.iter().take(MAX_HOT).filter(|f| f.own.seconds > 0.0).map(
        |function| {
            format!(
                "{:>5} {}{}",
                share(profile, function.own),
                name(&function.name),
                change(function.own)
            )
        },
    ));
    lines
}

/// As `f calls g (80% of the pass)`.
pub fn costly_call(profile: &CompilerProfile) -> Option<String> {
    let call = profile.calls.get(profile.costly_call?)?;
    let [caller, callee] = [call.caller, call.callee].map(|at| name(&profile.functions[at].name));
    Some(format!("{caller} calls {callee} ({} of the pass)", share(profile, call.time)))
}

/// The heavy calls below `path`, a line each.
fn tree(profile: &CompilerProfile, path: &mut Vec<usize>, lines: &mut Vec<String>) {
    let mut callees = std::collections::BTreeMap::<usize, Time>::new();
    for stack in &profile.stacks {
        if let Some([callee, ..]) = stack.functions.strip_prefix(&path[..]) {
            let sum = callees.entry(*callee).or_default();
            sum.seconds += stack.time.seconds;
            sum.good = stack.time.good.map(|good| good + sum.good.unwrap_or(0.0));
        }
    }
    let mut callees = Vec::from_iter(callees);
    callees.retain(|(_, time)| time.seconds > SHOWN_CALL * profile.time.seconds);
    callees.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
    for (callee, time) in callees {
        let (indent, function) =
            (" ".repeat(path.len().min(20)), name(&profile.functions[callee].name));
        lines.push(format!("{:>5} {indent}{function}{}", share(profile, time), change(time)));
        path.push(callee);
        tree(profile, path, lines);
        path.pop();
    }
}

fn share(profile: &CompilerProfile, time: Time) -> String {
    figures::share(time.seconds / profile.time.seconds)
}

fn seconds(seconds: f64) -> String {
    figures::value(&Metric::CompileTime, seconds)
}

/// With the good compiler's before it, if there is one.
pub fn time(time: Time) -> String {
    time.good.map(|good| format!("{} → ", seconds(good))).unwrap_or_default()
        + &seconds(time.seconds)
}

fn change(both: Time) -> String {
    both.good.map(|_| format!(" ({})", time(both))).unwrap_or_default()
}

fn cell(text: &str) -> String {
    clip(&name(text), LONGEST_CELL).into_owned()
}

/// The first and the last column hold words, and the others figures.
fn aligned(rows: &[Vec<String>]) -> Vec<String> {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, text)| match (column, width(column)) {
            (0, width) => format!("{text:width$}"),
            _ if column + 1 == row.len() => text.clone(),
            (_, width) => format!("{text:>width$}"),
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
