//! The commit level. A change is a commit or a release, and only prefixes can be built.
//!
//! Each culprit and its parent then become the bad and the good side for the levels below.

mod graph;
mod heights;
mod line;
mod states;
mod steps;

use line::Builder;
use perfsect_model::{
    Sides,
    finding::{Culprit, Report},
    history::History,
    spec::{Bisect, Level, Spec},
};
use states::{State, States};
use steps::{Found, Steps};

use crate::{
    Stop,
    farm::{
        advice,
        ends::Setting,
        lab::{Lab, on_both},
        timing::Slowdown,
    },
    questions::bisect::Levels,
    shared::findings,
};

/// The ends, and the bisection between them without its history, if it has one.
pub async fn outset(
    lab: &Lab,
    spec: &Spec,
    bisect: &Bisect,
) -> Result<(Sides<Setting>, Bisect), Stop> {
    let Some(history) = &bisect.history else {
        let setting = |side| {
            let compiler = bisect.compilers[side].clone();
            let name = format!("the {side} compiler ({compiler})");
            Setting { name, source: spec.source, compiler }
        };
        return Ok((Sides::from_fn(setting), bisect.clone()));
    };
    let states = States { lab, spec, bisect, history };
    let line = states.line();
    let Some((&good, &bad)) = line.first().zip(line.last()) else {
        return Err(Stop::Failed("no line of commits leads from --good to --bad".into()));
    };
    sides(&states, Sides { good, bad }).await
}

/// Finds the commits behind the slowdown between the ends, and goes on below each of them.
pub async fn run(
    ends: &impl Levels,
    bisect: &Bisect,
    history: &History,
    whole: Slowdown,
    report: &mut Report,
) {
    let timing = ends.timing();
    let states = States { lab: timing.lab, spec: timing.spec, bisect, history };
    timing.lab.enter(Level::Commit);
    let builder = Builder::new(&states, ends);
    let mut steps = Steps { states: &states, builder, timing, report };
    let found = steps.of(Found::whole(states.line(), whole), &[]).await;
    let builder = steps.builder;
    // All are described before any is taken further, so that the budget cannot cost a description.
    for step in &found {
        let mut culprit = culprit(&states, step, report.layout).await;
        culprit.experiments.extend(builder.experiment(step.span()).await);
        report.culprits.push(culprit);
    }
    if bisect.until > Level::Commit {
        for (step, culprit) in found.iter().zip(&mut report.culprits) {
            descend(&states, ends, step, report.layout, culprit).await;
        }
    }
    findings::rank(&mut report.culprits);
    report.unexplained = (1.0 - found.iter().map(|step| step.share).sum::<f64>()).max(0.0);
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
    let until = if states.can_blame_passes() { *until } else { Level::Function.min(*until) };
    let compilers = settings.as_ref().map(|setting| setting.compiler.clone());
    let (build, run, from) = (build.clone(), run.clone(), from.clone());
    Ok((settings, Bisect { compilers, history: None, build, run, from, until, gauge: None }))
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
    culprit.layout_range = step.slowdown.layout_range.map(findings::ratios);
    (culprit.layout, culprit.notes) = (is_layout, step.notes.clone());
    culprit.between = Some(span.map(|state| states.short(state)));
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
    ends: &impl Levels,
    step: &Found<'_>,
    is_layout: bool,
    culprit: &mut Culprit,
) {
    let States { lab, spec, .. } = states;
    let mut below = findings::blank(String::new(), spec);
    below.layout = is_layout;
    let searched = async {
        let (settings, between) = sides(states, step.span()).await?;
        ends.between(&between, settings, step.slowdown, &mut below).await
    };
    culprit.stopped = match searched.await {
        Ok(()) => below.stopped,
        Err(Stop::Failed(why)) => Some(why),
        Err(Stop::Halted) => lab.halt().map(|halt| format!("{halt}.")),
    };
    findings::scale(&mut below.culprits, step.share);
    (culprit.culprits, culprit.layout) = (below.culprits, below.layout);
    culprit.uniform = below.uniform;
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
                if !states.can_blame_passes() && states.bisect.until > Level::Function =>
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
