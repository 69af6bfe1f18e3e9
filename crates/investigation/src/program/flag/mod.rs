//! The flag level. A change is an option that the sides give differently, or that their `-O`
//! levels or releases imply.
//!
//! It stands above the object level in a report, but runs after it: a variant then costs the
//! compile of one file and not a whole build.

mod choices;
mod lowest;
mod nesting;

use choices::FlagChoice;
use futures::future;
pub use nesting::{attach, credit_only_difference, divide};
use perfsect_model::{
    Side, Sides,
    finding::{Culprit, Detail, FlagDetail, Stopped, Warning},
    options::choose_other_link_inputs,
    spec::{Compiler, Level},
    task::{Compile, Emit, Layout, ListOptions},
};
use perfsect_search::{Bond, Layouts, Subset};

use crate::{
    farm::{
        lab::{Trouble, on_both},
        linking::Variant,
        timing::Slowdown,
    },
    program::{
        bench::{Bench, Scope},
        level::{Changes, Narrowed},
    },
};

pub struct Flag {
    pub culprit: Culprit,
    choices: Vec<usize>,
    /// Its own part of the slowdown, if it needs no other flag and no other compiler.
    alone: Option<Scope>,
}

/// Finds the flags behind the slowdown of a scope with these objects, and the lowest `-O` level at
/// which it shows.
pub async fn search(
    bench: &Bench<'_>,
    scope: &Scope,
    objects: &[Culprit],
) -> (Vec<Flag>, Option<String>) {
    let is_only_layout = bench.layouts == Layouts::AsBuilt && objects.iter().any(|o| o.layout);
    // Between two releases, flags are a detail of the object, like the levels below it.
    if !heads_report(bench) && (!bench.reaches(Level::Function) || is_only_layout) {
        return (Vec::new(), None);
    }
    bench.lab.enter(Level::Flag);
    let compilers = &bench.bisect.compilers;
    let given = choices::given(&compilers.good.flags, &compilers.bad.flags);
    let is_one_compiler = compilers.good.has_same_drivers(&compilers.bad);
    let flags = |subset: &Subset| choices::apply_given(&compilers.bad.flags, &given, subset);
    let changes = FlagChanges { bench, scope, choices: &given, flags: &flags };
    let mut found = match &given[..] {
        [] => Vec::new(),
        [_] if is_one_compiler => {
            // The object level has already measured this very change.
            let whole = Slowdown { interval: scope.slowdown, layout_range: None };
            changes.found(bench.search(&changes, whole, scope.share).await)
        }
        _ => changes.found(bench.explain(&changes, scope).await),
    };
    let level = found.iter().position(|flag| flag.choices.iter().all(|c| given[*c].is_level()));
    let implier = match level {
        _ if is_only_layout => None,
        Some(level) => Some((found[level].culprit.name.clone(), found[level].culprit.share)),
        None if found.is_empty() && !is_one_compiler => {
            Some((compilers.bad.to_string(), scope.share))
        }
        None => None,
    };
    if let Some((implier, share)) = implier {
        let implied = implied(bench, &Scope { share, ..scope.clone() }, &given).await;
        let explained: f64 = implied.iter().map(|flag| flag.culprit.share).sum();
        // An -O level also does things that no flag does. Where those weigh more, it is the answer.
        if level.is_none() || explained > share / 2.0 {
            level.map(|level| found.remove(level));
            found.extend(implied.into_iter().map(|mut flag| {
                flag.culprit.detail = FlagDetail { implied_by: Some(implier.clone()) }.into();
                flag
            }));
        }
    }
    found.iter().for_each(|flag| bench.lab.confirmed(Level::Flag, &flag.culprit.name));
    let lowest = if is_only_layout { None } else { lowest::find(bench, scope).await };
    for flag in found.iter_mut().filter(|_| heads_report(bench)) {
        flag.culprit.lowest_optimisation.clone_from(&lowest);
    }
    found.sort_by(|a, b| b.culprit.share.total_cmp(&a.culprit.share));
    (found, lowest)
}

/// Whether flags stand above objects in the report, rather than beside them.
pub fn heads_report(bench: &Bench) -> bool {
    bench.bisect.until <= Level::Flag || bench.bisect.compilers.as_ref().map(|c| &c.flags).differ()
}

/// The bad compiler with other flags, on a scope's units and, if that is part of it, its link.
async fn variant(bench: &Bench<'_>, scope: &Scope, flags: Vec<String>) -> Result<Variant, Trouble> {
    let compiler = Compiler { flags, ..bench.bisect.compilers.bad.clone() };
    if needs_whole_builds(bench, scope) {
        return Ok(Variant {
            linker: Some(compiler),
            is_whole_build: true,
            ..Variant::end(Side::Bad)
        });
    }
    let mut variant = bench.recompiled(scope, Side::Bad, &compiler).await?;
    variant.linker = (variant.link == Side::Bad).then_some(compiler);
    Ok(variant)
}

/// A flag such as `-flto` means nothing for one object, and a link's recipe has only the libraries
/// that its own flags chose. A whole build stands for a scope that holds most of the slowdown.
fn needs_whole_builds(bench: &Bench, scope: &Scope) -> bool {
    let Sides { good, bad } = bench.bisect.compilers.as_ref().map(|compiler| &compiler.flags);
    let has_link = scope.background.link == Side::Bad;
    (bench.linker.differ_in_lto() || has_link && choose_other_link_inputs(good, bad))
        && scope.share > 0.5
}

struct FlagChanges<'a> {
    bench: &'a Bench<'a>,
    scope: &'a Scope,
    choices: &'a [FlagChoice],
    /// All the bad compiler's flags, with only a subset of the choices made its way.
    flags: &'a dyn Fn(&Subset) -> Vec<String>,
}

impl Changes for FlagChanges<'_> {
    fn detail(&self) -> Detail {
        FlagDetail::default().into()
    }

    fn count(&self) -> usize {
        self.choices.len()
    }

    fn name(&self, change: usize) -> String {
        self.choices[change].name()
    }

    async fn variant(&self, subset: &Subset) -> Result<Variant, Trouble> {
        variant(self.bench, self.scope, (self.flags)(subset)).await
    }
}

impl FlagChanges<'_> {
    /// The flags that a search proved. They are an aside, so only a broken variant is worth a word.
    fn found(&self, searched: Result<Narrowed, Stopped>) -> Vec<Flag> {
        let Self { bench, scope, flags, .. } = *self;
        if let Err(why @ Stopped::BrokenVariant(_)) = &searched {
            bench.lab.warn(Warning::FlagsNotToldApart(why.clone()));
        }
        let Ok(Narrowed { conclusion, groups, .. }) = searched else { return Vec::new() };
        let compilers = &bench.bisect.compilers;
        let compiler = |subset: &Subset| Compiler { flags: flags(subset), ..compilers.bad.clone() };
        let mut found = Vec::new();
        for (proven, members) in conclusion.culprits.iter().zip(groups) {
            let is_alone = compilers.good.has_same_drivers(&compilers.bad)
                && !needs_whole_builds(bench, scope)
                && proven.bond != Bond::SlowOnlyTogether;
            found.extend(members.into_iter().map(|(choices, culprit)| {
                let (good, bad) = (Subset::none(), choices.iter().copied().collect());
                let alone = is_alone.then(|| Scope {
                    compilers: Sides { good: compiler(&good), bad: compiler(&bad) },
                    slowdown: proven.added,
                    share: culprit.share,
                    ..scope.clone()
                });
                Flag { culprit, choices, alone }
            }));
        }
        found
    }
}

/// Searches the options that are in force on one side only, and that nobody spelt out.
async fn implied(bench: &Bench<'_>, scope: &Scope, given: &[FlagChoice]) -> Vec<Flag> {
    let mut choices = implied_choices(bench, scope).await.unwrap_or_else(|trouble| {
        if matches!(trouble, Trouble::Broken(_)) {
            bench.lab.warn(Warning::FlagsNotListed(bench.timing.why_no_reply(trouble)));
        }
        Vec::new()
    });
    if choices.is_empty() {
        return Vec::new();
    }
    choices.retain(|choice| {
        given.iter().all(|spelt| spelt.bad != choice.bad && spelt.good != choice.good)
    });
    let bad = &bench.bisect.compilers.bad.flags;
    let flags = |choices: &[FlagChoice], subset: &Subset| {
        [&bad[..], &choices::undo_implied(choices, subset)].concat()
    };
    let code = async |choices: &[FlagChoice]| {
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
    let misreported = future::join_all(choices.iter().map(|c| is_misreported(bench, scope, c)));
    let mut misreported = misreported.await.into_iter();
    choices.retain(|_| misreported.next() != Some(true));
    if choices.is_empty() {
        return Vec::new();
    }
    let changes =
        FlagChanges { bench, scope, choices: &choices, flags: &|subset| flags(&choices, subset) };
    changes.found(bench.explain(&changes, scope).await)
}

/// Whether the good compiler acts as the bad one does, whatever it says. GCC lists an option that
/// it decides on later as enabled, and turning that on may win time back by mere luck.
async fn is_misreported(bench: &Bench<'_>, scope: &Scope, choice: &FlagChoice) -> bool {
    let code = async |flags: &[String]| {
        let compiler = bench.bisect.compilers.good.with(flags);
        let variant = bench.recompiled(scope, Side::Good, &compiler).await.ok()?;
        Some(bench.linker.link(&variant, Layout::AS_BUILT).await.ok()?.code)
    };
    let (Some(plain), Some(as_listed)) = future::join(code(&[]), code(&choice.good)).await else {
        return false;
    };
    as_listed != plain && code(&choice.bad).await == Some(plain)
}

async fn implied_choices(bench: &Bench<'_>, scope: &Scope) -> Result<Vec<FlagChoice>, Trouble> {
    let families = bench.linker.ends.as_ref().map(|end| end.build.family);
    let Some(&unit) = scope.units.first().filter(|_| !families.differ()) else {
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
