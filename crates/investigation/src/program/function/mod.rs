//! The function level. A change is a function, or a group that must move together.

mod changes;
mod culprits;
mod naming;

use std::collections::BTreeSet;

use changes::{Functions, suspicion};
use perfsect_model::{
    Side, Sides,
    build::{Family, Form},
    finding::Culprit,
    spec::{Level, Start},
    task::Grain,
};
use perfsect_search::{Conclusion, Rest, Subset};

use crate::{
    farm::{
        linking::UnitId,
        timing::{Compared, Stake},
    },
    program::{
        bench::{Bench, Scope},
        hotspots::Profiles,
    },
    shared::findings,
};

const NO_INLINING: &str = "-fno-inline";

const VANISHES: &str = "The slowdown vanishes under the options that keep functions apart \
    (-ffunction-sections -fdata-sections, and for GCC -fno-ipa-ra -fno-ipa-stack-alignment), so it \
    comes from where functions lie or from what they assume about each other.";

const NEEDS_CODEGEN_UNITS: &str = "It is slower only while its crate is split into several codegen \
    units, which rustc optimises in parallel, so its passes cannot be followed.";

const PARTLY_VANISHES: &str = "Part of its slowdown does not show when functions are mixed. That \
    part lies in its data, in where functions lie or in what they assume about each other.";

/// Functions that together give less than this of their objects' slowdown leave a rest to mention.
const MOST: f64 = 0.7;

/// Whether the functions are as the build has them, or with their helpers out of line.
#[derive(Clone, Copy, PartialEq)]
enum Inlining {
    AsBuilt,
    Off,
    /// As built, also where a crate has several codegen units. Otherwise it is given one.
    WithinCodegenUnits,
}

impl Inlining {
    fn flags(self) -> &'static [&'static str] {
        if self == Self::Off { &[NO_INLINING] } else { &[] }
    }
}

/// What one search of the functions gave.
struct Searched<'a> {
    functions: Functions<'a>,
    conclusion: Conclusion,
    /// The part of the whole slowdown that the search set out to explain.
    share: f64,
}

/// Why there was nothing to search.
enum Obstacle {
    /// Coarser groups may do better.
    BrokenMix(String),
    Other(String),
}

/// Finds the functions behind a scope's slowdown, and hands each to the object that holds it.
pub async fn descend(
    bench: &Bench<'_>,
    scope: &Scope,
    profiles: &Profiles,
    objects: &mut [Culprit],
) {
    bench.lab.enter(Level::Function);
    let mut inlining = Inlining::AsBuilt;
    let mut searched = search(bench, scope, profiles, inlining).await;
    let share = searched.as_ref().map_or(0.0, |searched| searched.share);
    let was_joined = |id: &UnitId| bench.linker.unit(*id, Side::Bad).form == Form::Compiled;
    if bench.linker.ends.bad.build.family == Family::Rust
        && scope.units.iter().any(was_joined)
        && share < MOST * scope.share
    {
        let split = search(bench, scope, profiles, Inlining::WithinCodegenUnits).await;
        if searched.is_err() || split.as_ref().is_ok_and(|split| split.share > share) {
            (searched, inlining) = (split, Inlining::WithinCodegenUnits);
        }
    }
    let mut searched = match searched {
        Ok(searched) => searched,
        Err(why) => {
            return objects.iter_mut().for_each(|object| object.stopped = Some(why.clone()));
        }
    };
    if searched.conclusion.rest == Rest::Spread
        && let Ok(again) = search(bench, scope, profiles, Inlining::Off).await
        && again.explained() > searched.explained()
    {
        (searched, inlining) = (again, Inlining::Off);
    }
    for (unit, function) in searched.culprits(profiles, inlining).await {
        let source = &bench.linker.unit(unit, Side::Bad).name;
        let holds = |object: &Culprit| object.name == *source || object.group.contains(source);
        let holder = objects.iter().position(holds).unwrap_or(0);
        objects[holder].culprits.push(function);
    }
    let name = |change| searched.functions.label(change, profiles);
    let stopped = bench.why_unexplained(&searched.conclusion, "functions", name).or_else(|| {
        let is_partial = searched.share < MOST * scope.share && inlining == Inlining::AsBuilt;
        is_partial.then(|| PARTLY_VANISHES.into())
    });
    for object in objects {
        findings::rank(&mut object.culprits);
        object.stopped.clone_from(&stopped);
        object.layout = stopped.is_none()
            && !object.culprits.is_empty()
            && object.culprits.iter().all(|function| function.layout);
    }
}

/// For a slowdown that is spread over many objects: helpers that they all inline.
pub async fn shared_helpers(bench: &Bench<'_>, scope: &Scope, profiles: &Profiles) -> Vec<Culprit> {
    bench.lab.enter(Level::Function);
    let Ok(searched) = search(bench, scope, profiles, Inlining::Off).await else {
        return Vec::new();
    };
    let culprits = searched.culprits(profiles, Inlining::Off).await;
    culprits.into_iter().map(|(_, culprit)| culprit).collect()
}

async fn search<'a>(
    bench: &'a Bench<'a>,
    scope: &'a Scope,
    profiles: &Profiles,
    inlining: Inlining,
) -> Result<Searched<'a>, String> {
    if let Some(why) = why_impossible(bench, scope, inlining) {
        return Err(why.into());
    }
    let attempt = async |grain| {
        let functions = Functions::list(bench, scope, profiles, inlining, grain).await;
        functions
            .map_err(|trouble| Obstacle::Other(bench.timing.why_no_reply(trouble)))?
            .search(profiles)
            .await
    };
    let searched = match attempt(Grain::Fine).await {
        Err(Obstacle::BrokenMix(_)) => attempt(Grain::Coarse).await,
        Ok(fine) if fine.conclusion.rest == Rest::Unbuildable => match attempt(Grain::Coarse).await
        {
            Ok(coarse) if coarse.explained() > fine.explained() => Ok(coarse),
            _ => Ok(fine),
        },
        searched => searched,
    };
    searched.map_err(|(Obstacle::BrokenMix(why) | Obstacle::Other(why))| why)
}

fn why_impossible(bench: &Bench, scope: &Scope, inlining: Inlining) -> Option<&'static str> {
    let units =
        scope.units.iter().flat_map(|id| Side::BOTH.map(|side| bench.linker.unit(*id, side)));
    let forms: Vec<Form> = units.map(|unit| unit.form).collect();
    if forms.is_empty() {
        Some("A link has no functions of its own.")
    } else if forms.contains(&Form::Intermediate) {
        Some(
            "Its machine code is made during the link, where only lld lets it be seen. Build \
             without -flto, or with clang and -fuse-ld=lld.",
        )
    } else if forms.iter().all(|form| *form == Form::Assembled) {
        Some("It is written in assembly, whose functions cannot be moved apart.")
    } else if inlining == Inlining::Off && bench.linker.ends.bad.build.family == Family::Rust {
        Some("Stable rustc cannot turn inlining off.")
    } else {
        None
    }
}

impl<'a> Functions<'a> {
    async fn search(self, profiles: &Profiles) -> Result<Searched<'a>, Obstacle> {
        let Self { bench, scope, .. } = self;
        let (count, variant) =
            (self.changes.len(), async |subset: &Subset| self.variant(subset).await);
        let whole = match bench.compare_extremes(count, scope.slowdown, &variant).await {
            Compared::Worse(whole) => whole,
            Compared::NotWorse => return Err(Obstacle::Other(self.why_gone().await)),
            broken @ Compared::Broken(_) => {
                return Err(Obstacle::BrokenMix(bench.timing.why_not(broken)));
            }
            other => return Err(Obstacle::Other(bench.timing.why_not(other))),
        };
        let search = async {
            if let Some(Start::Function(name)) = &bench.bisect.from {
                let is_named = |change: &usize| self.members(*change).any(|f| f.answers_to(name));
                let named: Vec<usize> = (0..count).filter(is_named).collect();
                if named.is_empty() {
                    return Err(Obstacle::Other(format!(
                        "The code of {name} is the same on both sides."
                    )));
                }
                bench.confirm((named, count), whole, &variant).await.map_err(Obstacle::Other)
            } else {
                let weight = |change| self.members(change).map(|f| suspicion(profiles, f)).sum();
                Ok(bench.narrow((0..count).map(weight).collect(), whole, &variant).await)
            }
        };
        let names = (0..count).map(|change| self.symbols(change)).collect();
        let conclusion = bench.unless_proven((names, whole.interval), &variant, search).await?;
        Ok(Searched {
            share: scope.share * whole.part_of(scope.slowdown),
            functions: self,
            conclusion,
        })
    }

    /// A name for a change that no profile and no demangler affects.
    fn symbols(&self, change: usize) -> String {
        let symbols = BTreeSet::from_iter(self.members(change).map(|function| &*function.symbol));
        Vec::from_iter(symbols).join(" ")
    }

    /// Why taking every function from the bad side is not slow.
    async fn why_gone(&self) -> String {
        let Sides { good, bad } = Sides::from_fn(|side| {
            self.scope.background.with(self.units.iter().map(|u| (u.id, u.sides.objects[side])))
        });
        match self.bench.compare(&good, &bad, self.scope.slowdown, Stake::Steering).await {
            Compared::Worse(_) => "No function is slower: the difference is in its data.".into(),
            Compared::NotWorse => VANISHES.into(),
            other => self.bench.timing.why_not(other),
        }
    }
}

impl Searched<'_> {
    fn explained(&self) -> f64 {
        self.share * (1.0 - self.conclusion.unexplained)
    }
}
