//! `bisect --metric debuglocs`: how many losses a build has that the good end lacks.
//!
//! A total would not do, since one fix anywhere would hide a new loss. Nor is a loss new if it only
//! moved from one pass to another, as it does when a harmless pass is put after an unchecked one.

use std::{cmp::Reverse, collections::BTreeMap};

use futures::future;
use perfsect_model::{
    Side, Sides,
    breakdown::{Breakdown, Part, PartKind},
    build::{Form, Unit},
    debuglocs::{Example, Kind, Lines, Lost, Rigour, for_checking},
    finding::{Culprit, Report, Verdict},
    task::{Breakage, Capture, CheckLosses, Compile, ExplainLosses, Reported},
};
use perfsect_passes::debuglocs::canonical;

use super::{
    lines,
    survey::{self, File},
};
use crate::{
    compiling::{CompileMetric, Ends, MOST_NAMED, Pair},
    lab::{Done, Lab, Trouble, on_both},
};

pub struct Debuglocs;

/// Joins the names of passes, one of which is to blame.
const UNDECIDED: &str = " or ";

/// How often each function loses each thing, by whichever pass.
type Counts<'r> = BTreeMap<(&'r str, &'r Lost), u64>;

impl CompileMetric for Debuglocs {
    const IS_EXACT: bool = true;
    const FLOOR: f64 = 1.0;

    fn covers(unit: &Unit) -> bool {
        unit.form != Form::Assembled
    }

    async fn totals(lab: &Lab, pair: Pair<'_>, coin: u64) -> Result<Done<Sides<f64>>, Trouble> {
        Self::totals_between(lab, pair, pair, coin).await
    }

    /// Only the losses that the bad end has gained count, so a state's value is its own whatever it
    /// is paired with, and a file that has gained none is never checked again.
    async fn totals_between(
        lab: &Lab,
        pair: Pair<'_>,
        ends: Pair<'_>,
        _: u64,
    ) -> Result<Done<Sides<f64>>, Trouble> {
        let ends = reported(lab, ends).await?.reply;
        let (good, gained) = (counts(&ends.good), gained(&ends));
        if gained.is_empty() {
            return Ok(Done { reply: Sides::default(), worker: 0, seconds: 0.0 });
        }
        let Done { reply, worker, seconds } = reported(lab, pair).await?;
        let total = |reported: &Vec<Reported>| {
            let own = excess(counts(reported), &good);
            own.iter().filter_map(|(key, count)| Some(*count.min(gained.get(key)?))).sum::<u64>()
        };
        Ok(Done { reply: reply.as_ref().map(|reported| total(reported) as f64), worker, seconds })
    }

    async fn breakdowns(
        lab: &Lab,
        pair: Pair<'_>,
        named: Option<&str>,
        _: u64,
    ) -> Result<Done<Sides<Breakdown>>, Trouble> {
        let Done { reply: reported, worker, seconds } = reported(lab, pair).await?;
        let mut by_function: BTreeMap<&str, u64> = BTreeMap::new();
        for ((function, _), count) in gained(&reported) {
            *by_function.entry(function).or_default() += count;
        }
        let mut functions = Vec::from_iter(by_function);
        functions.sort_by_key(|(_, count)| Reverse(*count));
        let symbols = worst_symbols(&reported);
        let part = |(name, _): (&str, u64)| Part {
            kind: PartKind::Function,
            name: name.into(),
            symbol: symbols.get(name).map(|symbol| symbol.to_string()),
            amounts: BTreeMap::new(),
        };
        let parts = functions.into_iter().map(part);
        let parts = parts.filter(|part| named.is_none_or(|name| part.answers_to(name)));
        let mut bad = Breakdown { parts: parts.take(MOST_NAMED).collect(), ..Breakdown::default() };
        let blamed = bad.parts.iter().map(|part| blame(lab, pair, &reported, &part.name));
        let blamed = future::try_join_all(blamed).await?;
        for (part, blamed) in bad.parts.iter_mut().zip(blamed) {
            for (pass, count) in blamed {
                let canonical = canonical(&pass);
                *part.amounts.entry(canonical.clone()).or_default() += count as f64;
                bad.passes.insert(canonical, pass);
            }
        }
        Ok(Done { reply: Sides { good: Breakdown::default(), bad }, worker, seconds })
    }

    async fn elaborate(
        ends: &Ends<'_, Self>,
        files: &[Pair<'_>],
        function: Option<&str>,
        pass: &mut Culprit,
    ) {
        if pass.name.contains(UNDECIDED) {
            pass.notes
                .push("The check covers these together, and the IR does not tell which.".into());
        }
        let (lab, Some((pair, symbol))) = (ends.timing.lab, files.first().zip(function)) else {
            return;
        };
        let Ok(Done { reply: reported, .. }) = reported(lab, *pair).await else { return };
        let Some(own) = reported.bad.iter().find(|r| r.symbol.as_deref() == Some(symbol)) else {
            return;
        };
        let Some((file, compile)) = ends.files(Side::Bad).find(|(_, c)| Some(*c) == pair.bad)
        else {
            return;
        };
        let is_its = |r: &&Reported| r.pass == pass.name || r.unchecked_passes.contains(&pass.name);
        let (suspects, others): (Vec<_>, Vec<_>) =
            changed(&reported, &own.function).bad.into_iter().partition(is_its);
        let may_be_copy = |own: &&Reported| {
            own.kind == Kind::NotGenerated
                && others
                    .iter()
                    .any(|r| r.lost == own.lost && r.checks.first() < own.checks.first())
        };
        if !suspects.is_empty() && suspects.iter().all(may_be_copy) {
            pass.notes.push(
                "It may only copy an instruction whose location an earlier pass lost.".into(),
            );
        }
        for task in explanations(compile, &suspects) {
            let causes = lab.run(task.clone()).await.unwrap_or_default();
            let shown = causes.into_iter().filter(|c| c.pass == pass.name && c.shown.is_some());
            if let Some(cause) = shown.max_by_key(|cause| cause.count)
                && let Some((reported, (excerpt, files))) =
                    task.reported.get(cause.reported).zip(cause.shown)
            {
                let site = reported.site(file);
                pass.example =
                    Some(Box::new(Example { site, caused_by: cause.pass, excerpt, files }));
                return;
            }
        }
    }

    async fn conclude(ends: &Ends<'_, Self>, report: &mut Report) {
        let lab = ends.timing.lab;
        let Ok(files) = on_both(async |side| checked_files(ends, side).await).await else { return };
        super::warn_of_cpp(lab, &files.bad);
        let Sides { good, bad: mut survey } = files.map(|files| survey::of(&files, Vec::new()));
        if good.tracking != survey.tracking {
            lab.warn(
                "Only one of the ends leaves out deliberate drops. Build both with the same \
                 LLVM_ENABLE_DEBUGLOC_COVERAGE_TRACKING."
                    .into(),
            );
        }
        if good.rigour.min(survey.rigour) < Rigour::Thorough {
            lab.warn(super::NOT_THOROUGH.into());
        }
        survey::allow_as_in(&mut survey, &good);
        let Sides { good, bad } =
            on_both(async |side| Ok::<_, ()>(unlined(ends, side).await)).await.unwrap_or_default();
        (survey.good_lines, survey.lines) = (Some(good), bad);
        if report.verdict == Verdict::NoChange && !survey.fixed.is_empty() {
            report.verdict = Verdict::Improved;
        }
        report.debuglocs = Some(Box::new(survey));
    }
}

fn checking(compile: &Compile) -> Compile {
    let mut compile = compile.clone();
    compile.tools.compiler = for_checking(&compile.tools.compiler);
    compile
}

async fn reported(lab: &Lab, pair: Pair<'_>) -> Result<Done<Sides<Vec<Reported>>>, Trouble> {
    let check = async |side: Side| {
        let Some(compile) = pair[side] else { return Ok((Vec::new(), 0.0)) };
        match lab
            .run_timed(CheckLosses { compile: checking(compile), rigour: Rigour::Thorough })
            .await
        {
            Ok(done) => Ok((done.reply.reported, done.seconds)),
            Err(Trouble::Broken(broken)) => {
                Err(Trouble::Broken(Breakage { side: Some(side), ..broken }))
            }
            Err(halted) => Err(halted),
        }
    };
    let both = on_both(check).await?;
    let seconds = both.good.1 + both.bad.1;
    Ok(Done { reply: both.map(|(reported, _)| reported), worker: 0, seconds })
}

fn tally<'r, K: Ord>(
    reported: impl IntoIterator<Item = &'r Reported>,
    key: impl Fn(&'r Reported) -> K,
) -> BTreeMap<K, u64> {
    let mut counts = BTreeMap::new();
    for reported in reported {
        *counts.entry(key(reported)).or_default() += reported.checks.len() as u64;
    }
    counts
}

fn counts(reported: &[Reported]) -> Counts<'_> {
    tally(reported, |reported| (reported.function.as_str(), &reported.lost))
}

/// By how much each count exceeds its like in `base`, if it does.
fn excess<K: Ord>(mut counts: BTreeMap<K, u64>, base: &BTreeMap<K, u64>) -> BTreeMap<K, u64> {
    counts.retain(|key, count| {
        *count = count.saturating_sub(base.get(key).copied().unwrap_or_default());
        *count > 0
    });
    counts
}

fn gained(reported: &Sides<Vec<Reported>>) -> Counts<'_> {
    excess(counts(&reported.bad), &counts(&reported.good))
}

/// The reports about what a function loses more often, but for those that both sides make alike.
fn changed<'r>(reported: &'r Sides<Vec<Reported>>, function: &str) -> Sides<Vec<&'r Reported>> {
    let gained = gained(reported);
    let is_gained =
        |r: &&Reported| r.function == function && gained.contains_key(&(&*r.function, &r.lost));
    let own = reported.as_ref().map(|all| all.iter().filter(is_gained).collect::<Vec<_>>());
    let key = |reported: &'r Reported| (&reported.lost, &reported.pass);
    let by_pass = own.as_ref().map(|own| tally(own.iter().copied(), key));
    let differs = |r: &&'r Reported| by_pass.as_ref().map(|counts| counts.get(&key(r))).differ();
    own.map(|own| own.into_iter().filter(differs).collect())
}

/// Of the overloads and clones that share a function's name, the one that gains the most losses.
fn worst_symbols(reported: &Sides<Vec<Reported>>) -> BTreeMap<&str, &str> {
    let Sides { good, bad } = reported
        .as_ref()
        .map(|all| tally(all, |one| (one.function.as_str(), one.symbol.as_deref(), &one.lost)));
    let mut by_symbol: BTreeMap<(&str, &str), u64> = BTreeMap::new();
    for ((function, symbol, _), count) in excess(bad, &good) {
        if let Some(symbol) = symbol {
            *by_symbol.entry((function, symbol)).or_default() += count;
        }
    }
    let mut ascending = Vec::from_iter(by_symbol);
    ascending.sort_by_key(|(_, count)| *count);
    let mut worst = BTreeMap::new();
    worst.extend(ascending.into_iter().map(|(names, _)| names));
    worst
}

/// A task for each symbol, since overloads and clones share their function's name.
fn explanations(compile: &Compile, reported: &[&Reported]) -> Vec<ExplainLosses> {
    let mut by_symbol: BTreeMap<&String, Vec<Reported>> = BTreeMap::new();
    for (symbol, one) in reported.iter().filter_map(|one| Some((one.symbol.as_ref()?, *one))) {
        by_symbol.entry(symbol).or_default().push(one.clone());
    }
    let task = |(symbol, reported): (&String, _)| ExplainLosses {
        compile: checking(compile),
        symbol: symbol.clone(),
        reported,
    };
    by_symbol.into_iter().map(task).collect()
}

/// How many of a function's new losses each pass causes.
async fn blame(
    lab: &Lab,
    pair: Pair<'_>,
    reported: &Sides<Vec<Reported>>,
    function: &str,
) -> Result<Vec<(String, u64)>, Trouble> {
    let changed = changed(reported, function);
    let Sides { good, bad } =
        on_both(async |side| causes(lab, pair[side], &changed[side]).await).await?;
    let mut risen = Vec::from_iter(excess(bad, &good));
    risen.sort_by_key(|(_, count)| Reverse(*count));
    let mut left: BTreeMap<&Lost, u64> = gained(reported)
        .into_iter()
        .filter_map(|((own, lost), count)| (own == function).then_some((lost, count)))
        .collect();
    let share = |((lost, pass), count): ((Lost, String), u64)| {
        let left = left.get_mut(&lost).filter(|left| **left > 0)?;
        let taken = count.min(*left);
        *left -= taken;
        Some((pass, taken))
    };
    Ok(risen.into_iter().filter_map(share).collect())
}

/// The check's word is taken only where it covers a single pass.
async fn causes(
    lab: &Lab,
    compile: Option<&Compile>,
    reported: &[&Reported],
) -> Result<BTreeMap<(Lost, String), u64>, Trouble> {
    let key = |reported: &Reported| {
        let passes = reported.unchecked_passes.iter().chain([&reported.pass]);
        (reported.lost.clone(), Vec::from_iter(passes.map(String::as_str)).join(UNDECIDED))
    };
    let mut causes = tally(reported.iter().copied(), key);
    let doubted: Vec<_> =
        reported.iter().copied().filter(|r| !r.unchecked_passes.is_empty()).collect();
    for task in compile.into_iter().flat_map(|compile| explanations(compile, &doubted)) {
        let found = match lab.run(task.clone()).await {
            Err(Trouble::Broken(_)) => Vec::new(),
            found => found?,
        };
        for cause in found {
            let Some(reported) = task.reported.get(cause.reported) else { continue };
            causes.entry(key(reported)).and_modify(|left| *left = left.saturating_sub(cause.count));
            *causes.entry((reported.lost.clone(), cause.pass)).or_default() += cause.count;
        }
    }
    Ok(causes)
}

async fn checked_files(ends: &Ends<'_, Debuglocs>, side: Side) -> Result<Vec<File>, Trouble> {
    let file = async |(name, compile): (&str, &Compile)| {
        let compile = checking(compile);
        let checked = ends
            .timing
            .lab
            .run(CheckLosses { compile: compile.clone(), rigour: Rigour::Thorough })
            .await?;
        Ok(File { name: name.into(), compile, checked })
    };
    future::try_join_all(ends.files(side).map(file)).await
}

/// The ends were built with the user's own flags, so this takes another build.
async fn unlined(ends: &Ends<'_, Debuglocs>, side: Side) -> Lines {
    let (lab, capture) = (ends.timing.lab, ends.builds[side].capture.clone());
    let compiler = lines::marking(&for_checking(&capture.compiler));
    match lab.run(Capture { compiler, ..capture }).await {
        Ok(build) => lines::of(lab, ends.timing.spec, &build, ends.bisect.run.as_deref()).await,
        Err(trouble) => {
            let why = super::why(lab, trouble);
            lab.warn(format!("The share of code without a line is unknown: with -O2 -g, {why}."));
            Lines::default()
        }
    }
}
