//! One culprit function as Markdown, fit to paste into a compiler's bug tracker.

use std::collections::{HashMap, HashSet};

use perfsect_model::{
    Side, Sides,
    evidence::Evidence,
    finding::{Culprit, FunctionDetail, PassDetail, ProvenWorkaround, Report},
    shell_line,
    spec::{Level, Metric},
};

use crate::{
    evidence_folder::evidence_folder,
    figures,
    markdown::{code, code_block},
    pass, reasons, words,
};

const MAX_STRETCHES: usize = 8;
const MAX_EXECUTIONS: usize = 6;

/// The files that the evidence may hold, with what each shows.
const FILES: [(&str, &str); 12] = [
    ("transformation.diff", "what the transformation changes; `.before` and `.after` are whole"),
    ("pass.diff", "what the pass changes; `.before` and `.after` are whole"),
    ("pass-in-good.diff", "what the same pass changes in the good compiler"),
    ("good.passes.diff", "what each pass of the good compiler changes"),
    ("bad.passes.diff", "what each pass of the bad compiler changes"),
    ("good.s", "the good assembly, with source lines and samples"),
    ("bad.s", "the bad assembly, with source lines and samples"),
    ("remarks.diff", "the optimisation remarks that only one compiler makes"),
    ("forks.txt", "where the two compilers stop producing the same operations"),
    ("variants.tsv", "every variant that was tried, and what came of it"),
    ("reproduce/", "the preprocessed source"),
    (SCRIPT, "builds both programs and compares them"),
];
const SCRIPT: &str = "reproduce/reproduce.sh";

/// A function that has evidence.
pub struct Case<'r> {
    /// In a suite, that of its cause.
    pub(crate) report: &'r Report,
    /// None for a helper that many files share.
    object: Option<&'r str>,
    /// In a history, the two states around the culprit, which need not be its ends.
    pub(crate) compilers: Sides<&'r str>,
    pub function: &'r Culprit,
    pub(crate) detail: &'r FunctionDetail,
    pub evidence: &'r Evidence,
    /// Where `--out` keeps that.
    pub folder: String,
}

pub fn cases(report: &Report) -> Vec<Case<'_>> {
    let (mut found, mut seen, mut uses) = (Vec::new(), HashSet::new(), HashMap::new());
    let top =
        report.parts().flat_map(|part| part.findings.culprits.iter().map(move |own| (part, own)));
    let mut pending = Vec::from_iter(top.map(|(part, culprit)| (part, ends(part), None, culprit)));
    pending.reverse();
    while let Some((report, compilers, object, culprit)) = pending.pop() {
        // Each flag behind an object lists that object's functions again.
        if let Some(detail @ FunctionDetail { evidence: Some(evidence), .. }) = culprit.function()
            && seen.insert(evidence.files)
        {
            let plain = evidence_folder(&[&culprit.name]);
            let folder = match *uses.entry(plain.clone()).and_modify(|n| *n += 1).or_insert(1) {
                1 => plain,
                number => evidence_folder(&[&culprit.name, &number.to_string()]),
            };
            found.push(Case {
                report,
                object,
                compilers,
                function: culprit,
                detail,
                evidence,
                folder,
            });
        }
        let object = if culprit.level() == Level::Object { Some(&*culprit.name) } else { object };
        let compilers = match culprit.commit().map(|commit| &commit.between) {
            Some(Some(states)) => states.as_ref().map(String::as_str),
            // A stored result may have only the name of the commit.
            Some(None) => Sides { good: "the state before it", bad: &*culprit.name },
            None => compilers,
        };
        pending
            .extend(culprit.culprits.iter().rev().map(|inner| (report, compilers, object, inner)));
    }
    found
}

fn ends(report: &Report) -> Sides<&str> {
    Sides { good: &report.asked.good, bad: &report.asked.bad }
}

impl Case<'_> {
    /// `files` are the paths in the evidence.
    pub fn summary(&self, files: &[&str]) -> String {
        let mut blocks = self.opening();
        for culprit in &self.function.culprits {
            blocks.extend(cause(culprit));
        }
        if let Some(why) = &self.function.stopped {
            blocks
                .extend(["## No pass is named".to_owned(), code_block("", &reasons::stopped(why))]);
        }
        if let Some(fork) = &self.evidence.first_fork {
            blocks.push(format!(
                "The operations of the two compilers first differ for good in {}. That alone \
                 proves nothing.",
                code(fork)
            ));
        }
        blocks.push("## To reproduce".into());
        blocks.extend(self.reproducer(files).map(|lines| code_block("sh", &lines)));
        let present =
            FILES.iter().filter(|(name, _)| files.iter().any(|file| file.starts_with(name)));
        let rows: String =
            present.map(|(name, shows)| format!("\n| `{name}` | {shows} |")).collect();
        blocks.push(format!("| file | shows |\n|---|---|{rows}"));
        blocks.push(format!(
            "Found by perfsect. Ratios come from pairs of runs in random order, with intervals at \
             {} confidence; seed {}.",
            figures::setting(self.report.asked.confidence),
            self.report.asked.seed
        ));
        blocks.join("\n\n") + "\n"
    }

    /// The commands that show it without perfsect, if the evidence has any.
    pub(crate) fn reproducer(&self, files: &[&str]) -> Option<String> {
        let compile = |side: Side| {
            let start = format!("reproduce/{side}.");
            let source = files.iter().find(|name| name.starts_with(&start))?;
            let words = &self.evidence.commands.as_ref()?[side];
            Some(format!("{words} -c {} -o {side}.o", shell_line(&[source])))
        };
        let mut lines = Vec::from_iter(Side::BOTH.into_iter().filter_map(compile));
        lines.extend(files.contains(&SCRIPT).then(|| SCRIPT.to_owned()));
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    fn opening(&self) -> Vec<String> {
        let Self { report, function, evidence, .. } = self;
        let (name, Sides { good, bad }) = (code(&words::title(function)), self.compilers.map(code));
        // Only the ends have a typical value.
        let typical = report.ends.typical.filter(|_| self.compilers == ends(report));
        let worse = match report.asked.metric {
            Metric::Wall | Metric::Cpu | Metric::CompileTime => "slower",
            Metric::Rss | Metric::Size => "larger",
            Metric::PassFail => "wrong",
            Metric::Instructions | Metric::Output(_) | Metric::Debuglocs => "worse",
        };
        let blamed =
            function.culprits.first().map(|pass| format!(", through {}", code(&pass.name)));
        let file = self.object.map(|object| format!(" in {}", code(object))).unwrap_or_default();
        let mut table = "| | compiler | version | whole program |\n|---|---|---|---|".to_owned();
        for (side, compiler) in [(Side::Good, &good), (Side::Bad, &bad)] {
            let value = typical.map(|typical| figures::value(&report.asked.metric, typical[side]));
            let cells =
                [compiler.clone(), code(&evidence.versions[side]), value.unwrap_or_default()];
            table += &format!(
                "\n| {side} | {} |",
                cells.map(|cell| cell.replace('|', "\\|")).join(" | ")
            );
        }
        let hot: Vec<String> = self.detail.lines.iter().map(|line| code(&line.name)).collect();
        let hot = if hot.is_empty() {
            String::new()
        } else {
            format!(" The extra time is at {}.", hot.join(", "))
        };
        let mut blocks = vec![
            format!(
                "# {name} is {worse} with {bad} than with {good}{}",
                blamed.unwrap_or_default()
            ),
            table,
            format!(
                "With only {name}{file} from the bad compiler, the whole program's {} is {} that \
                 of the good one. This is {} of the difference.{hot}",
                code(&report.asked.metric.to_string()),
                words::effect(&report.asked.metric, function),
                figures::share(function.share),
            ),
        ];
        if !function.group.is_empty() {
            let members = code(&words::few(&function.group));
            blocks.push(format!("{name}: {} {members}.", words::group_label(function)));
        }
        blocks.extend(function.notes.iter().map(|note| code_block("", &reasons::note(note))));
        blocks
    }
}

/// A pass or a transformation, and all below it.
fn cause(culprit: &Culprit) -> Vec<String> {
    let names: Vec<String> =
        [&culprit.name].into_iter().chain(&culprit.group).map(|n| code(n)).collect();
    let level = if culprit.level() == Level::Pass { "Pass" } else { "Transformation" };
    let mut facts = Vec::new();
    facts.extend(culprit.kind().map(|kind| {
        format!(
            "Kind: {kind}; {}, by {}.",
            pass::meaning(kind),
            figures::effect(culprit.proof.flattened().effect)
        )
    }));
    if let Some(PassDetail { executions, trigger, .. }) = culprit.pass() {
        let shown = Vec::from_iter(executions.iter().take(MAX_EXECUTIONS).map(|one| code(one)));
        let more = if executions.len() > MAX_EXECUTIONS { " and more" } else { "" };
        facts.extend((!shown.is_empty()).then(|| format!("It takes {}{more}.", shown.join(", "))));
        let earlier = |name| format!("An earlier difference sets it off, in {}.", code(name));
        facts.extend(trigger.as_deref().map(earlier));
    }
    facts.extend(culprit.switch().map(|switch| format!("{} suppresses it.", code(switch))));
    facts.extend(
        pass::changed_lines(culprit.change(), MAX_STRETCHES)
            .map(|at| format!("It changes {}.", code(&at))),
    );
    if let Some(ProvenWorkaround { text, remedy, .. }) = culprit.workaround() {
        facts.push(format!("Workaround: {}; {}.", code(text), pass::remedy(remedy)));
        facts.extend(
            remedy.alternatives.iter().map(|other| format!("{} gives the same code.", code(other))),
        );
    }
    let facts: Vec<String> = facts.iter().map(|fact| format!("- {fact}")).collect();
    let mut blocks = vec![format!("## {level} {}", names.join(" with ")), facts.join("\n")];
    // A transformation's diff is the part of its pass's that matters.
    let is_refined = culprit.culprits.iter().any(|inner| inner.change().is_some());
    if let Some(change) = culprit.change().filter(|c| !c.excerpt.is_empty() && !is_refined) {
        blocks.push(format!("The start of what it does in the {} compiler:", change.side));
        blocks.push(code_block("diff", &change.excerpt));
    }
    blocks.extend(culprit.culprits.iter().flat_map(cause));
    blocks
}
