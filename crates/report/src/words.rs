//! The sentences that every form of a report shares. They are plain text, and may hold anything
//! that a user's names do.

use perfsect_model::{
    finding::{Culprit, Hotspot, NamedBy, Report, Verdict},
    spec::{Level, Metric},
};

use crate::{compile_time, debuglocs, figures, pass, text::name};

const MOST_NAMES: usize = 3;

/// The answer in a sentence or two. Names are in backticks.
pub fn headline(report: &Report) -> String {
    if let Some(study) = &report.compile_time {
        return compile_time::headline(report, study);
    }
    if let Some(survey) = &report.debuglocs {
        return debuglocs::headline(report, survey);
    }
    let (good, bad) = (name(&report.good), name(&report.bad));
    let (worse, better) = match report.metric {
        Metric::Wall | Metric::Cpu => ("slower", "faster"),
        Metric::CompileTime => ("slower to compile", "faster to compile"),
        Metric::Rss | Metric::Size => ("larger", "smaller"),
        _ => ("worse", "better"),
    };
    let effect = report.effect.map(|e| format!(": {}", figures::effect(e))).unwrap_or_default();
    match report.verdict {
        Verdict::Found if report.layout => format!(
            "Found. `{bad}` is {worse} than `{good}`{effect}. That is only layout: the code is no \
             worse, but lies less well in memory."
        ),
        Verdict::Found => format!("Found. `{bad}` is {worse} than `{good}`{effect}."),
        Verdict::Improved => format!("Improved. `{bad}` is {better} than `{good}`{effect}."),
        Verdict::NoChange => {
            let margin = figures::setting(report.min_effect);
            format!("No change. `{bad}` is within {margin} of `{good}`{effect}.")
        }
        Verdict::Inconclusive if report.is_regression() => {
            format!(
                "Inconclusive. `{bad}` is {worse} than `{good}`{effect}, but no culprit is proven."
            )
        }
        Verdict::Inconclusive => format!("Inconclusive. `{bad}` against `{good}`{effect}."),
    }
}

/// What qualifies the answer.
pub fn remarks(report: &Report) -> Vec<String> {
    let mut remarks = Vec::new();
    if !report.culprits.is_empty() && report.unexplained >= 0.005 {
        remarks.push(format!("Unexplained: {}.", figures::share(report.unexplained)));
    }
    if let Some(past) = &report.replays {
        let kept = "Shares, profiles, workarounds and evidence are from there";
        remarks.push(format!("This measured the findings of {past} again. {kept}."));
    }
    remarks.extend(report.uniform.map(|ratio| uniform(ratio, &report.culprits)));
    remarks.extend(report.stopped.clone());
    if report.resumable {
        remarks.push(format!("`perfsect resume {}` carries on where it stopped.", report.id));
    }
    remarks.extend(report.warnings.iter().map(|warning| format!("Warning: {warning}")));
    let is_timing = matches!(report.metric, Metric::Wall | Metric::Cpu | Metric::CompileTime);
    let unwell = report.hosts.iter().find_map(|host| Some((&host.worker, host.unwell.as_ref()?)));
    if let Some((worker, why)) = unwell.filter(|_| is_timing) {
        let (worker, why) = (name(worker), name(why));
        let note =
            format!("On {worker}, {why}. That costs runs, not confidence; see `perfsect doctor`.");
        remarks.push(note);
    }
    remarks
}

pub fn cost(report: &Report) -> String {
    let cost = report.cost;
    match report.compile_time.is_some() || report.metric == Metric::Debuglocs {
        true => format!("{} compiles in {:.1} s.", cost.compiles, cost.seconds),
        false => format!(
            "{} runs, {} compiles and {} links in {:.1} s; {} confidence; seed {}.",
            cost.runs,
            cost.compiles,
            cost.links,
            cost.seconds,
            figures::setting(report.confidence),
            report.seed
        ),
    }
}

/// A culprit's name, which says so if it stands for a group.
pub fn title(culprit: &Culprit) -> String {
    match culprit.named_by {
        Some(NamedBy::Profile) => {
            format!("{} (group of {})", name(&culprit.name), culprit.group.len() + 1)
        }
        Some(NamedBy::Nothing) | None => name(&culprit.name),
    }
}

/// The words that lead up to the members of a culprit's group.
pub fn group_label(culprit: &Culprit) -> &'static str {
    match culprit.named_by {
        Some(NamedBy::Profile) => "only the group is proven; a profile chose this name over",
        Some(NamedBy::Nothing) => "only the group as a whole is proven:",
        None => "moves as one with",
    }
}

/// What is shown in place of an effect with its interval. For a metric of the compile, a culprit's
/// own figures say more than its effect on the build.
pub fn amounts(metric: &Metric, culprit: &Culprit) -> Option<String> {
    if culprit.estimated {
        return Some(format!("about {} (a sum over its objects)", figures::effect(culprit.effect)));
    }
    if *metric == Metric::Debuglocs {
        let files = || culprit.culprits.iter().filter_map(|file| file.added).reduce(|a, b| a + b);
        return culprit.added.or_else(files).map(|added| figures::value(metric, added));
    }
    let amounts = culprit.amounts?.map(|amount| figures::value(metric, amount));
    let added = figures::value(metric, culprit.added?);
    Some(format!("adds {added} ({} → {})", amounts.good, amounts.bad))
}

fn uniform(ratio: f64, culprits: &[Culprit]) -> String {
    let has_files = culprits.iter().any(|culprit| culprit.level == Level::Object);
    let which = if has_files { "The other files" } else { "The files" };
    format!("{which} are uniformly worse, by about {ratio:.2}×.")
}

/// What is known of a culprit beyond its name, its figures and its workaround.
pub fn details(culprit: &Culprit) -> Vec<String> {
    let mut proof = Vec::new();
    if let Some(kind) = culprit.kind.filter(|_| culprit.level == Level::Pass) {
        proof.push(format!("{kind}: {}", pass::meaning(kind)));
    }
    proof.extend(culprit.trigger.iter().map(|trigger| format!("set off by {trigger}")));
    proof.extend(pass::changed_lines(culprit, MOST_NAMES).map(|at| format!("changes {at}")));
    if culprit.removed != culprit.effect && culprit.added.is_none() && !culprit.estimated {
        proof.push(format!("reverting it gains {}", figures::effect(culprit.removed)));
    }
    let layout_range = culprit.layout_range.filter(|_| culprit.kind.is_none());
    if let Some([low, high]) = layout_range.filter(|[low, high]| low < high) {
        proof.push(format!("single layouts give {low:.2}–{high:.2}×"));
    }
    proof.extend(culprit.implied_by.iter().map(|implier| format!("implied by {implier}")));
    proof.extend(culprit.lowest_optimisation.iter().map(|level| format!("shows from {level}")));
    let hotspots = |hotspots: &[Hotspot]| -> Vec<String> {
        hotspots
            .iter()
            .map(|h| format!("{} ({})", name(&h.name), figures::share(h.share)))
            .collect()
    };
    let files = culprit.commit.iter().flat_map(|commit| commit.files.clone()).collect();
    let flag = |flag: &Culprit| {
        let options = match flag.named_by {
            Some(NamedBy::Nothing) => flag.group.join(" with "),
            _ => flag.name.clone(),
        };
        match &flag.implied_by {
            Some(implier) => format!("{options} (implied by {implier})"),
            None => options,
        }
    };
    let lists = [
        ("changes", files),
        ("slow only together with", culprit.with.clone()),
        (group_label(culprit), culprit.group.clone()),
        ("behind it:", culprit.flags.iter().map(flag).collect()),
        ("the extra time is in inlined", hotspots(&culprit.inlined)),
        ("at", hotspots(&culprit.lines)),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let mut details: Vec<String> =
        (!proof.is_empty()).then(|| proof.join("; ")).into_iter().collect();
    details.extend(culprit.commit.iter().map(|commit| {
        let touch = match commit.touches_pass {
            Some(true) => "; it touches the culprit pass",
            Some(false) => "; it does not touch the culprit pass's own files",
            None => "",
        };
        format!("\"{}\" by {}{touch}", name(&commit.subject), name(&commit.author))
    }));
    details.extend(lists.map(|(label, names)| format!("{label} {}", few(&names))));
    let costly_call = culprit.profile.as_deref().and_then(compile_time::costly_call);
    details.extend(costly_call.map(|call| format!("in the compiler, {call}")));
    details.extend(culprit.uniform.map(|ratio| uniform(ratio, &culprit.culprits)));
    details.extend(culprit.notes.iter().chain(&culprit.stopped).cloned());
    details
}

/// As in `1 file` and `2 files`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn few(names: &[String]) -> String {
    perfsect_model::first_few(names.iter().map(|text| name(text)), MOST_NAMES)
}
