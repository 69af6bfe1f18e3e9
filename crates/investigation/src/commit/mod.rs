//! The commit level. A change is a commit or a release, and only prefixes can be built.
//!
//! Each culprit and its parent then become the bad and the good side for the levels below.

mod graph;
mod line;
mod states;
mod steps;

use line::Builder;
use perfsect_model::{
    Sides,
    finding::{Culprit, Report, Verdict},
    history::History,
    spec::{Bisect, Level, Spec},
};
use perfsect_search::Layouts;
use states::{State, States};
use steps::{Found, Steps};

use crate::{
    Stop, advice,
    bisect::Ends,
    ends::Setting,
    findings,
    lab::{Lab, on_both},
};

pub async fn run(
    lab: &Lab,
    spec: &Spec,
    bisect: &Bisect,
    history: &History,
    report: &mut Report,
) -> Result<(), Stop> {
    let states = States { lab, spec, bisect, history };
    let line = states.line();
    let Some((&good, &bad)) = line.first().zip(line.last()) else {
        return Err(Stop::Failed("no line of commits leads from --good to --bad".into()));
    };
    let (settings, between) = sides(&states, Sides { good, bad }).await?;
    let mut ends = Ends::prepare(lab, spec, &between, settings).await?;
    let Some(whole) = ends.slowdown(report).await? else { return Ok(()) };

    lab.enter(Level::Commit);
    let builder = Builder::new(&states, &ends);
    let mut steps = Steps { states: &states, builder, bench: &ends.bench, report };
    let found = steps.of(Found::whole(line, whole), &[]).await;
    let builder = steps.builder;
    // All are described before any is taken further, so that the budget cannot cost a description.
    for step in &found {
        let mut culprit = culprit(&states, step, report.layout).await;
        culprit.experiments.extend(builder.experiment(step.span()).await);
        report.culprits.push(culprit);
    }
    if bisect.until > Level::Commit {
        for (step, culprit) in found.iter().zip(&mut report.culprits) {
            descend(&states, step, (ends.bench.layouts, report.layout), culprit).await;
        }
    }
    findings::rank(&mut report.culprits);
    report.unexplained = (1.0 - found.iter().map(|step| step.share).sum::<f64>()).max(0.0);
    if report.spread || !found.is_empty() {
        report.verdict = Verdict::Found;
    }
    Ok(())
}

/// Two states as the sides of a bisection without a history.
async fn sides(
    states: &States<'_>,
    span: Sides<State<'_>>,
) -> Result<(Sides<Setting>, Bisect), Stop> {
    let settings = on_both(async |side| {
        let name = format!("the {side} end ({})", states.short(span[side]));
        match states.setting(span[side]).await {
            Ok((setting, _)) => Ok(Setting { name, ..setting }),
            Err(trouble) => Err(advice::explain(&name, trouble)),
        }
    })
    .await?;
    let Bisect { build, run, from, until, .. } = states.bisect;
    // With one compiler on both sides, a pass would only be where changed source takes effect.
    let until = if states.is_the_programs_own() { Level::Function.min(*until) } else { *until };
    let compilers = settings.as_ref().map(|setting| setting.compiler.clone());
    let (build, run, from) = (build.clone(), run.clone(), from.clone());
    Ok((settings, Bisect { compilers, history: None, build, run, from, until }))
}

async fn culprit<'a>(states: &States<'a>, step: &Found<'a>, is_layout: bool) -> Culprit {
    let span = step.span();
    let changes =
        step.states.windows(2).map(|pair| states.change(Sides { good: pair[0], bad: pair[1] }));
    let mut range: Vec<String> = changes.map(str::to_owned).collect();
    let name =
        if range.len() == 1 { range.remove(0) } else { format!("{}..{}", span.good, span.bad) };
    states.lab.confirmed(Level::Commit, &name);
    // Adding a commit to its parent and taking it away again are one comparison.
    let effect = findings::effect(step.slowdown.interval);
    let mut culprit = Culprit::new(Level::Commit, name, step.share, effect, effect);
    culprit.layout_range = step.slowdown.layout_range.map(|(low, high)| [low.exp(), high.exp()]);
    (culprit.layout, culprit.notes) = (is_layout, step.notes.clone());
    if !range.is_empty() {
        let count = range.len();
        culprit
            .notes
            .push(format!("It is one of these {count}; all but the last fail to build or run."));
    } else if states.goes_back(span) {
        culprit
            .notes
            .push("The good end has this commit, and the bad end is slower without it.".into());
    }
    (culprit.range, culprit.commit) = (range, states.describe(span, Vec::new()).await);
    culprit
}

/// Runs the levels below between a step's two states.
async fn descend(
    states: &States<'_>,
    step: &Found<'_>,
    (layouts, is_layout): (Layouts, bool),
    culprit: &mut Culprit,
) {
    let States { lab, spec, .. } = states;
    let mut below = findings::blank(String::new(), spec);
    below.layout = is_layout;
    let searched = async {
        let (settings, between) = sides(states, step.span()).await?;
        let mut ends = Ends::prepare(lab, spec, &between, settings).await?;
        ends.bench.layouts = layouts;
        if ends.objects.is_empty() {
            return Err(Stop::Failed("Its code is the same as its parent's.".into()));
        }
        let known = ends.objects.named_by_user(&ends.bench).await?;
        ends.objects.descend(&ends.bench, step.slowdown, known, &mut below).await;
        Ok(())
    };
    culprit.stopped = match searched.await {
        Ok(()) => below.stopped,
        Err(Stop::Failed(why)) => Some(why),
        Err(Stop::Halted) => lab.halt().map(|halt| format!("{halt}.")),
    };
    findings::scale(&mut below.culprits, step.share);
    (culprit.culprits, culprit.layout) = (below.culprits, below.layout);
    let mut passes = Vec::new();
    finish(states, &mut culprit.culprits, &mut passes);
    if !passes.is_empty()
        && let Some(commit) = states.describe(step.span(), passes).await
    {
        culprit.commit = Some(commit);
    }
}

/// Collects the names of the culprit passes, and says why there are none where there can be none.
fn finish(states: &States, culprits: &mut [Culprit], passes: &mut Vec<String>) {
    for culprit in culprits {
        match culprit.level {
            Level::Pass => passes.push(culprit.name.clone()),
            Level::Function
                if states.is_the_programs_own() && states.bisect.until > Level::Function =>
            {
                let why =
                    "The commit changed the program and not its compiler, so no pass is to blame.";
                culprit.stopped.get_or_insert(why.into());
            }
            _ => {}
        }
        finish(states, &mut culprit.culprits, passes);
    }
}
