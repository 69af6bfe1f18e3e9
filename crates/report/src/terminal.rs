//! The result for a terminal. It fits one screen; the JSON has whatever is left out.

use perfsect_model::{
    finding::{Culprit, Hotspot, Report, Verdict},
    spec::{Level, Metric},
};

use crate::{compile_time, debuglocs, figures, pass};

const WIDTH: usize = 100;
const MOST_SIBLINGS: usize = 4;
const MOST_NAMES: usize = 3;
const LONGEST_NAME: usize = 160;

/// Culprits after this many lines get only the line with their name.
const LINES_WITH_DETAIL: usize = 24;

/// Text with no character that a terminal would obey, other than ends of lines.
pub fn printable(text: &str) -> String {
    let shown = |c: char| match c {
        '\n' | '\t' => c.to_string(),
        _ if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') => {
            c.escape_unicode().to_string()
        }
        _ => c.to_string(),
    };
    text.chars().map(shown).collect()
}

pub fn terminal(report: &Report) -> String {
    let mut page = Page::default();
    match &report.compile_time {
        Some(study) => {
            page.paragraph(0, &compile_time::headline(report, study));
            page.lines.push(String::new());
            page.lines.extend(compile_time::tables(study).iter().map(|line| printable(line)));
        }
        None => page.paragraph(0, &headline(report)),
    }
    if let Some(typical) = report.typical.filter(|_| report.debuglocs.is_none()) {
        let values = typical.map(|value| figures::value(&report.metric, value));
        page.paragraph(0, &format!("{}: {} → {}", report.metric, values.good, values.bad));
    }
    if !report.culprits.is_empty() {
        page.lines.push(String::new());
        page.culprits(0, &report.metric, &report.culprits);
    }
    match &report.debuglocs {
        Some(survey) => page.debuglocs(report, survey),
        None => page.lines.push(String::new()),
    }
    if !report.culprits.is_empty() && report.unexplained >= 0.005 {
        page.paragraph(0, &format!("Unexplained: {}.", figures::share(report.unexplained)));
    }
    if let Some(past) = &report.replays {
        let kept = "Shares, profiles, workarounds and evidence are from there";
        page.paragraph(0, &format!("This measured the findings of {past} again. {kept}."));
    }
    report.uniform.iter().for_each(|ratio| page.paragraph(0, &uniform(*ratio, &report.culprits)));
    report.stopped.iter().for_each(|why| page.paragraph(0, why));
    report.warnings.iter().for_each(|warning| page.paragraph(0, &format!("Warning: {warning}")));
    let is_timing = matches!(report.metric, Metric::Wall | Metric::Cpu | Metric::CompileTime);
    let unwell = report.hosts.iter().find_map(|host| Some((&host.worker, host.unwell.as_ref()?)));
    if let Some((worker, why)) = unwell.filter(|_| is_timing) {
        let (worker, why) = (name(worker), name(why));
        let note =
            format!("On {worker}, {why}. That costs runs, not confidence; see `perfsect doctor`.");
        page.paragraph(0, &note);
    }
    let cost = report.cost;
    page.lines.push(match report.compile_time.is_some() || report.metric == Metric::Debuglocs {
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
    });
    page.lines.join("\n") + "\n"
}

fn headline(report: &Report) -> String {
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
    let is_worse = report.effect.is_some_and(|effect| effect.low > 1.0) && report.unexplained > 0.0;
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
        Verdict::Inconclusive if is_worse => {
            format!(
                "Inconclusive. `{bad}` is {worse} than `{good}`{effect}, but no culprit is proven."
            )
        }
        Verdict::Inconclusive => format!("Inconclusive. `{bad}` against `{good}`{effect}."),
    }
}

#[derive(Default)]
pub(crate) struct Page {
    pub lines: Vec<String>,
}

impl Page {
    pub fn paragraph(&mut self, indent: usize, text: &str) {
        let margin = " ".repeat(indent);
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(&margin)
            .subsequent_indent(&margin)
            // Flags and paths are for pasting.
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        self.lines.extend(textwrap::wrap(&printable(text), options).into_iter().map(String::from));
    }

    fn culprits(&mut self, indent: usize, metric: &Metric, culprits: &[Culprit]) {
        for culprit in culprits.iter().take(MOST_SIBLINGS) {
            let level = culprit.part.map_or(culprit.level.to_string(), |part| part.to_string());
            let name = name(&culprit.name);
            let (share, effect) = (figures::share(culprit.share), figures::effect(culprit.effect));
            let effect = amounts(metric, culprit).unwrap_or(effect);
            self.paragraph(indent, &format!("{level} {name}: {share} of it, {effect}"));
            if self.lines.len() < LINES_WITH_DETAIL {
                details(culprit).iter().for_each(|detail| self.paragraph(indent + 4, detail));
            }
            if let Some((text, remedy)) = culprit.workaround.as_ref().zip(culprit.remedy.as_ref()) {
                self.paragraph(
                    indent + 4,
                    &format!("workaround: {text} ({})", pass::remedy(remedy)),
                );
            }
            self.culprits(indent + 2, metric, &culprit.culprits);
        }
        if let Some(more @ 1..) = culprits.len().checked_sub(MOST_SIBLINGS) {
            self.paragraph(indent, &format!("and {more} more, which --json lists"));
        }
    }
}

/// For a metric of the compile, a culprit's own figures say more than its effect on the build.
fn amounts(metric: &Metric, culprit: &Culprit) -> Option<String> {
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

fn details(culprit: &Culprit) -> Vec<String> {
    let mut proof = Vec::new();
    if let Some(kind) = culprit.kind.filter(|_| culprit.level == Level::Pass) {
        proof.push(format!("{kind}: {}", pass::meaning(kind)));
    }
    proof.extend(culprit.trigger.iter().map(|trigger| format!("set off by {trigger}")));
    proof.extend(pass::changed_lines(culprit, MOST_NAMES).map(|at| format!("changes {at}")));
    if culprit.removed != culprit.effect && culprit.added.is_none() {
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
    let flags: Vec<String> = culprit.flags.iter().map(|flag| flag.name.clone()).collect();
    let lists = [
        ("changes", files),
        ("slow only together with", culprit.with.clone()),
        ("moves as one with", culprit.group.clone()),
        ("behind it, now on by default:", flags),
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

fn few(names: &[String]) -> String {
    let shown: Vec<String> = names.iter().take(MOST_NAMES).map(|text| name(text)).collect();
    match names.len().saturating_sub(MOST_NAMES) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A user's name for something, on one line and of a length that leaves room for the rest.
pub(crate) fn name(text: &str) -> String {
    let text = text.replace('\n', "\\n");
    match text.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use perfsect_model::{Sides, finding::Effect};

    use super::*;

    const EFFECT: Effect = Effect { ratio: 1.5, low: 1.4, high: 1.6 };

    fn culprit(level: Level, name: &str, culprits: Vec<Culprit>) -> Culprit {
        let removed = Effect { ratio: 1.45, ..EFFECT };
        Culprit { culprits, ..Culprit::new(level, name.into(), 0.9, EFFECT, removed) }
    }

    fn page(culprits: Vec<Culprit>) -> String {
        terminal(&Report {
            replays: None,
            experiment: None,
            schema: 1,
            id: String::new(),
            verdict: Verdict::Found,
            metric: Metric::Wall,
            effect: Some(EFFECT),
            culprits,
            unexplained: 0.1,
            spread: false,
            uniform: None,
            layout: false,
            stopped: None,
            warnings: Vec::new(),
            cost: Default::default(),
            good: "old".into(),
            bad: "new".into(),
            typical: Some(Sides { good: 0.02, bad: 0.03 }),
            min_effect: 0.01,
            confidence: 0.99,
            seed: 7,
            hosts: Vec::new(),
            compile_time: None,
            debuglocs: None,
        })
    }

    #[test]
    fn names_stay_text() {
        let function = culprit(Level::Function, "f\u{1b}[2J\nobject x", vec![]);
        let expected = "Found. `new` is slower than `old`: 1.50× (1.40–1.60).
wall: 20.0 ms → 30.0 ms

object é.c: 90% of it, 1.50× (1.40–1.60)
    reverting it gains 1.45× (1.40–1.60)
  function f\\u{1b}[2J\\nobject x: 90% of it, 1.50× (1.40–1.60)
      reverting it gains 1.45× (1.40–1.60)

Unexplained: 10%.
0 runs, 0 compiles and 0 links in 0.0 s; 99% confidence; seed 7.
";
        assert_eq!(page(vec![culprit(Level::Object, "é.c", vec![function])]), expected);
    }

    #[test]
    fn many_culprits_still_fit_a_screen() {
        let functions = vec![culprit(Level::Function, "f", vec![]); 9];
        assert!(page(vec![culprit(Level::Object, "a.c", functions); 9]).lines().count() <= 44);
    }
}
