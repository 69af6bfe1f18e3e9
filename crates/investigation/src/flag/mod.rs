//! The flag level. A change is an option that the sides give differently, or that their `-O`
//! levels or releases imply.
//!
//! It stands above the object level in a report, but runs after it: a variant then costs the
//! compile of one file and not a whole build.

mod choices;
mod lowest;

use choices::Choice;
use perfsect_model::{
    Side, Sides,
    build::Family,
    finding::Culprit,
    spec::{Compiler, Level},
    task::{Compile, Emit, Layout, ListOptions},
};
use perfsect_search::{Layouts, Subset};

use crate::{
    bench::{Bench, Compared, Scope, Slowdown},
    findings,
    lab::{Trouble, on_both},
    linking::Variant,
};

/// Finds the flags behind a scope's slowdown, and notes its lowest `-O` level on the objects.
pub async fn descend(bench: &Bench<'_>, scope: &Scope, objects: &mut [Culprit]) -> Vec<Culprit> {
    let is_only_layout = bench.layouts == Layouts::AsBuilt && objects.iter().any(|o| o.layout);
    // Between two releases, flags are a detail of the object, like the levels below it.
    if !heads_report(bench) && (!bench.reaches(Level::Function) || is_only_layout) {
        return Vec::new();
    }
    bench.lab.enter(Level::Flag);
    let compilers = &bench.bisect.compilers;
    let given = choices::given(&compilers.good.flags, &compilers.bad.flags);
    let same_program = compilers.good.program == compilers.bad.program;
    let flags = |subset: &Subset| choices::apply_given(&compilers.bad.flags, &given, subset);
    let mut found = match &given[..] {
        [] => Vec::new(),
        [_] if same_program => {
            // The object level has already measured this very change.
            let whole = Slowdown { interval: scope.slowdown, layout_range: None };
            narrow(bench, scope, &given, whole, &flags).await
        }
        _ => search(bench, scope, &given, &flags).await,
    };
    let level = found.iter().position(|(changes, _)| changes.iter().all(|c| given[*c].is_level()));
    let implier = match level {
        _ if is_only_layout => None,
        Some(level) => Some((found[level].1.name.clone(), found[level].1.share)),
        None if found.is_empty() && !same_program => Some((compilers.bad.to_string(), scope.share)),
        None => None,
    };
    if let Some((implier, share)) = implier {
        let implied = implied(bench, &Scope { share, ..scope.clone() }, &given).await;
        let explained: f64 = implied.iter().map(|(_, culprit)| culprit.share).sum();
        // An -O level also does things that no flag does. Where those weigh more, it is the answer.
        if level.is_none() || explained > share / 2.0 {
            level.map(|level| found.remove(level));
            found.extend(implied.into_iter().map(|(changes, mut culprit)| {
                culprit.implied_by = Some(implier.clone());
                (changes, culprit)
            }));
        }
    }
    let mut found: Vec<Culprit> = found.into_iter().map(|(_, culprit)| culprit).collect();
    found.iter().for_each(|flag| bench.lab.confirmed(Level::Flag, &flag.name));
    if !is_only_layout {
        let lowest = lowest::find(bench, scope).await;
        let holders = if heads_report(bench) { &mut found[..] } else { &mut [] };
        holders.iter_mut().chain(objects).for_each(|c| c.lowest_optimisation.clone_from(&lowest));
    }
    findings::rank(&mut found);
    found
}

/// Whether flags stand above objects in the report, rather than beside them.
fn heads_report(bench: &Bench) -> bool {
    bench.bisect.until <= Level::Flag || bench.bisect.compilers.as_ref().map(|c| &c.flags).differ()
}

/// Adds one scope's flags and objects to a report's culprits.
pub fn attach(
    bench: &Bench,
    flags: Vec<Culprit>,
    mut objects: Vec<Culprit>,
    to: &mut Vec<Culprit>,
) {
    if flags.is_empty() || !heads_report(bench) && !objects.is_empty() {
        objects.iter_mut().for_each(|object| object.flags.clone_from(&flags));
        return to.extend(objects);
    }
    let total: f64 = objects.iter().map(|object| object.share).sum();
    for mut flag in flags {
        flag.layout = !objects.is_empty() && objects.iter().all(|object| object.layout);
        if bench.reaches(Level::Object) {
            flag.culprits.clone_from(&objects);
            findings::scale(&mut flag.culprits, (flag.share / total).min(1.0));
        }
        match to.iter_mut().find(|known| known.level == Level::Flag && known.name == flag.name) {
            Some(known) => merge(known, flag),
            None => to.push(flag),
        }
    }
}

/// Adds what a flag does to one more object. Each was timed against the same good program, so the
/// extra times add up.
fn merge(known: &mut Culprit, more: Culprit) {
    for (sum, part) in [(&mut known.effect, more.effect), (&mut known.removed, more.removed)] {
        sum.ratio += part.ratio - 1.0;
        sum.low += part.low - 1.0;
        sum.high += part.high - 1.0;
    }
    known.share += more.share;
    known.layout &= more.layout;
    known.layout_range = None;
    known.culprits.extend(more.culprits);
    findings::rank(&mut known.culprits);
}

type Found = Vec<(Vec<usize>, Culprit)>;

/// The bad compiler with other flags, on a scope's units and, if that is part of it, its link.
async fn variant(bench: &Bench<'_>, scope: &Scope, flags: Vec<String>) -> Result<Variant, Trouble> {
    let compiler = Compiler { flags, ..bench.bisect.compilers.bad.clone() };
    let mut variant = bench.recompiled(scope, Side::Bad, &compiler).await?;
    variant.linker = (variant.link == Side::Bad).then_some(compiler);
    Ok(variant)
}

async fn search(
    bench: &Bench<'_>,
    scope: &Scope,
    choices: &[Choice],
    flags: &impl Fn(&Subset) -> Vec<String>,
) -> Found {
    let variant = async |subset: &Subset| variant(bench, scope, flags(subset)).await;
    match bench.compare_extremes(choices.len(), scope.slowdown, &variant).await {
        Compared::Worse(whole) => narrow(bench, scope, choices, whole, flags).await,
        Compared::NotWorse | Compared::Broken(_) | Compared::Halted => Vec::new(),
    }
}

async fn narrow(
    bench: &Bench<'_>,
    scope: &Scope,
    choices: &[Choice],
    whole: Slowdown,
    flags: &impl Fn(&Subset) -> Vec<String>,
) -> Found {
    let variant = async |subset: &Subset| variant(bench, scope, flags(subset)).await;
    let conclusion = bench.narrow(vec![1.0; choices.len()], whole, &variant).await;
    let share = scope.share * whole.part_of(scope.slowdown);
    let named = |proven| findings::culprits(Level::Flag, proven, share, |c| choices[c].name());
    conclusion.culprits.iter().flat_map(named).collect()
}

/// Searches the options that are in force on one side only, and that nobody spelt out.
async fn implied(bench: &Bench<'_>, scope: &Scope, given: &[Choice]) -> Found {
    let Ok(mut choices) = implied_choices(bench, scope).await else { return Vec::new() };
    choices.retain(|choice| {
        given.iter().all(|spelt| spelt.bad != choice.bad && spelt.good != choice.good)
    });
    let bad = &bench.bisect.compilers.bad.flags;
    let flags = |choices: &[Choice], subset: &Subset| {
        [&bad[..], &choices::undo_implied(choices, subset)].concat()
    };
    let code = async |choices: &[Choice]| {
        let variant = variant(bench, scope, flags(choices, &Subset::none())).await.ok()?;
        Some(bench.linker.link(&variant, Layout::AS_BUILT).await.ok()?.code)
    };
    // Most of them leave this code alone, and finding that out needs no timing: drop ever smaller
    // runs of them, for as long as undoing the rest gives the same code as undoing all.
    let Some(target) = code(&choices).await else { return Vec::new() };
    let mut run = choices.len();
    while run > 0 {
        let mut start = 0;
        while start < choices.len() {
            let fewer = [&choices[..start], &choices[(start + run).min(choices.len())..]].concat();
            match code(&fewer).await == Some(target) {
                true => choices = fewer,
                false => start += run,
            }
        }
        run /= 2;
    }
    if choices.is_empty() {
        return Vec::new();
    }
    search(bench, scope, &choices, &|subset| flags(&choices, subset)).await
}

async fn implied_choices(bench: &Bench<'_>, scope: &Scope) -> Result<Vec<Choice>, Trouble> {
    let families = bench.linker.ends.as_ref().map(|end| end.build.family);
    let Some(&unit) =
        scope.units.first().filter(|_| !families.differ() && families.bad != Family::Rust)
    else {
        return Ok(Vec::new());
    };
    let Sides { good, bad } = on_both(async |side| {
        let Some(recipe) = bench.linker.unit(unit, side).recipe else {
            return Ok(Default::default());
        };
        let tools = bench.linker.ends[side].tools.clone();
        bench.lab.run(ListOptions { compile: Compile { recipe, tools, emit: Emit::Object } }).await
    })
    .await?;
    Ok(choices::implied(&good, &bad))
}
