//! The result for a terminal. It fits one screen; the JSON has whatever is left out.

use perfsect_model::{
    finding::{Culprit, Report},
    spec::Metric,
};

use crate::{compile_time, figures, pass, text::printable, words};

const WIDTH: usize = 100;
const MOST_SIBLINGS: usize = 4;

/// Culprits after this many lines get only the line with their name.
const LINES_WITH_DETAIL: usize = 24;

pub fn terminal(report: &Report) -> String {
    let mut screen = Screen::default();
    screen.paragraph(0, &words::headline(report));
    if let Some(study) = &report.compile_time {
        screen.lines.push(String::new());
        screen.lines.extend(compile_time::tables(study).iter().map(|line| printable(line)));
    }
    if let Some(typical) = report.typical.filter(|_| report.debuglocs.is_none()) {
        let values = typical.map(|value| figures::value(&report.metric, value));
        screen.paragraph(0, &format!("{}: {} → {}", report.metric, values.good, values.bad));
    }
    if !report.culprits.is_empty() {
        screen.lines.push(String::new());
        screen.culprits(0, &report.metric, &report.culprits);
    }
    match &report.debuglocs {
        Some(survey) => screen.debuglocs(report, survey),
        None => screen.lines.push(String::new()),
    }
    words::remarks(report).iter().for_each(|remark| screen.paragraph(0, remark));
    screen.lines.push(words::cost(report));
    screen.lines.join("\n") + "\n"
}

#[derive(Default)]
pub(crate) struct Screen {
    pub lines: Vec<String>,
}

impl Screen {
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
            let name = words::title(culprit);
            let (share, effect) = (figures::share(culprit.share), figures::effect(culprit.effect));
            let effect = words::amounts(metric, culprit).unwrap_or(effect);
            self.paragraph(indent, &format!("{level} {name}: {share} of it, {effect}"));
            if self.lines.len() < LINES_WITH_DETAIL {
                words::details(culprit)
                    .iter()
                    .for_each(|detail| self.paragraph(indent + 4, detail));
            }
            if let Some((text, remedy)) = pass::workaround(culprit) {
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

#[cfg(test)]
mod tests {
    use perfsect_model::{
        Sides,
        finding::{Effect, Verdict},
        spec::Level,
    };

    use super::*;

    const EFFECT: Effect = Effect { ratio: 1.5, low: 1.4, high: 1.6 };

    fn culprit(level: Level, name: &str, culprits: Vec<Culprit>) -> Culprit {
        let removed = Effect { ratio: 1.45, ..EFFECT };
        Culprit { culprits, ..Culprit::new(level, name.into(), 0.9, EFFECT, removed) }
    }

    fn shown(culprits: Vec<Culprit>) -> String {
        terminal(&Report {
            replays: None,
            experiment: None,
            schema: 1,
            id: String::new(),
            verdict: Verdict::Found,
            metric: Metric::Wall,
            effect: Some(EFFECT),
            estimate: None,
            culprits,
            unexplained: 0.1,
            spread: false,
            uniform: None,
            layout: false,
            stopped: None,
            resumable: false,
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
            command: None,
            trace: Default::default(),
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
        assert_eq!(shown(vec![culprit(Level::Object, "é.c", vec![function])]), expected);
    }

    #[test]
    fn many_culprits_still_fit_a_screen() {
        let functions = vec![culprit(Level::Function, "f", vec![]); 9];
        assert!(shown(vec![culprit(Level::Object, "a.c", functions); 9]).lines().count() <= 44);
    }
}
