//! The function level. A change is a function, or a group that must move together.

use std::{cmp::Ordering, collections::BTreeMap};

use futures::future;
use perfsect_model::{
    Side, Sides,
    build::{Family, Form},
    finding::Culprit,
    spec::{Level, Start},
    task::{Emit, Function, FunctionGroup, Grain, ListFunctions, Mix},
};
use perfsect_search::{Bond, Conclusion, Rest, Subset};

use crate::{
    bench::{Bench, Scope},
    findings,
    hotspots::{self, Profiles},
    lab::{Trouble, on_both},
    linking::{UnitId, Variant},
    pass,
    timing::{Compared, Stake},
};

const NO_INLINING: &str = "-fno-inline";

const ONLY_PADDING: &str = "Its instructions are the same on both sides, and only their alignment \
    differs. This is unlucky layout, not worse code.";

const VANISHES: &str = "The slowdown vanishes under the options that keep functions apart \
    (-ffunction-sections -fdata-sections, and for GCC -fno-ipa-ra -fno-ipa-stack-alignment), so it \
    comes from where functions lie or from what they assume about each other.";

const NAMED_BLINDLY: &str = "Only its group is proven, and no profile says which member is to \
    blame.";

const PARTLY_VANISHES: &str = "Part of its slowdown does not show when functions are mixed. That \
    part lies in its data, in where functions lie or in what they assume about each other.";

/// Functions that together give less than this of their objects' slowdown leave a rest to mention.
const MOST: f64 = 0.7;

/// Whether the functions are as the build has them, or with their helpers out of line.
#[derive(Clone, Copy, PartialEq)]
enum Inlining {
    AsBuilt,
    Off,
}

impl Inlining {
    fn flags(self) -> &'static [&'static str] {
        if self == Self::Off { &[NO_INLINING] } else { &[] }
    }
}

/// The functions of a scope, ready to be mixed.
struct Functions<'a> {
    bench: &'a Bench<'a>,
    scope: &'a Scope,
    units: Vec<Mixable>,
    /// For each change, its unit and group in every unit that has it. The copies of an inline
    /// function, of a header's helper or of a static that each caller brings along move as one.
    changes: Vec<Vec<(usize, usize)>>,
}

struct Mixable {
    id: UnitId,
    sides: ListFunctions,
    groups: Vec<FunctionGroup>,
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
    let mut searched = match search(bench, scope, profiles, inlining).await {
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
        let holder = objects.iter().position(|object| object.name == *source).unwrap_or(0);
        objects[holder].culprits.push(function);
    }
    let name = |change| searched.functions.lead(change, profiles).name.clone();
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
    async fn list(
        bench: &'a Bench<'a>,
        scope: &'a Scope,
        profiles: &Profiles,
        inlining: Inlining,
        grain: Grain,
    ) -> Result<Self, Trouble> {
        let prepare = async |id: UnitId| {
            let compiled = on_both(async |side| {
                let end = &bench.linker.ends[side];
                let compiler = scope.compilers[side].with(inlining.flags());
                let compile = async |emit| bench.compile((id, side), &compiler, emit).await;
                match (bench.linker.unit(id, side).form, end.build.family) {
                    (Form::Compiled, Family::Clang) => {
                        let both =
                            future::try_join(compile(Emit::Mixable), compile(Emit::MixableIr));
                        both.await.map(|(object, ir)| (object, Some(ir)))
                    }
                    (Form::Compiled, Family::Gcc) => Ok((compile(Emit::Mixable).await?, None)),
                    // rustc and lld give each function a section of its own anyway.
                    _ => Ok((compile(Emit::Object).await?, None)),
                }
            });
            let compiled = compiled.await?;
            let (objects, ir) = (compiled.map(|side| side.0), compiled.map(|side| side.1));
            let sides = ListFunctions { objects, ir, grain };
            Ok(Mixable { id, groups: bench.lab.run(sides.clone()).await?, sides })
        };
        let units = future::try_join_all(scope.units.iter().copied().map(prepare)).await?;
        let mut changes: BTreeMap<&str, Vec<(usize, usize)>> = BTreeMap::new();
        for (unit, Mixable { groups, .. }) in units.iter().enumerate() {
            for (index, group) in groups.iter().enumerate() {
                let lead = lead(group.functions.iter().chain(&group.private), profiles);
                changes.entry(&lead.symbol).or_default().push((unit, index));
            }
        }
        let changes = changes.into_values().collect();
        Ok(Self { bench, scope, units, changes })
    }

    fn groups(&self, change: usize) -> impl Iterator<Item = &FunctionGroup> {
        self.changes[change].iter().map(|(unit, group)| &self.units[*unit].groups[*group])
    }

    fn members(&self, change: usize) -> impl Iterator<Item = &Function> {
        self.groups(change).flat_map(|group| group.functions.iter().chain(&group.private))
    }

    fn lead(&self, change: usize, profiles: &Profiles) -> &Function {
        lead(self.members(change), profiles)
    }

    async fn variant(&self, subset: &Subset) -> Result<Variant, Trouble> {
        let mut from_bad = vec![Vec::new(); self.units.len()];
        for (unit, group) in subset.iter().flat_map(|change| &self.changes[change]) {
            from_bad[*unit].push(*group);
        }
        let mix = async |(unit, from_bad): (&Mixable, Vec<usize>)| {
            let mixed = self.bench.lab.run(Mix { functions: unit.sides.clone(), from_bad }).await?;
            Ok((unit.id, mixed.blob))
        };
        let objects = future::try_join_all(self.units.iter().zip(from_bad).map(mix)).await?;
        Ok(self.scope.background.with(objects))
    }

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
        let conclusion = if let Some(Start::Function(name)) = &bench.bisect.from {
            let is_named = |change: &usize| self.members(*change).any(|f| f.answers_to(name));
            let named: Vec<usize> = (0..count).filter(is_named).collect();
            if named.is_empty() {
                return Err(Obstacle::Other(format!(
                    "The code of {name} is the same on both sides."
                )));
            }
            bench.confirm((named, count), whole, &variant).await.map_err(Obstacle::Other)?
        } else {
            let weight = |change| self.members(change).map(|f| suspicion(profiles, f)).sum();
            bench.narrow((0..count).map(weight).collect(), whole, &variant).await
        };
        Ok(Searched {
            share: scope.share * whole.part_of(scope.slowdown),
            functions: self,
            conclusion,
        })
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

    /// The changes that these are slow only together with.
    fn partners(&self, changes: &[usize]) -> Subset {
        let groups = self.conclusion.culprits.iter().filter(|c| c.bond == Bond::SlowOnlyTogether);
        let own = groups.filter(|group| group.changes.contains(&changes[0]));
        own.flat_map(|group| &group.changes).copied().filter(|c| !changes.contains(c)).collect()
    }

    /// The culprits, each with a unit that holds it.
    async fn culprits(&self, profiles: &Profiles, inlining: Inlining) -> Vec<(UnitId, Culprit)> {
        let Self { functions, conclusion, share } = self;
        let Functions { bench, scope, .. } = functions;
        let lead = |change| functions.lead(change, profiles);
        let variant = async |subset: &Subset| functions.variant(subset).await;
        let mut named = Vec::new();
        for proven in &conclusion.culprits {
            let experiments = bench.experiments(proven, functions.changes.len(), &variant).await;
            let members =
                findings::culprits(Level::Function, proven, *share, |c| lead(c).name.clone());
            named.extend(members.into_iter().map(|(changes, culprit)| {
                (changes, Culprit { experiments: experiments.clone(), ..culprit })
            }));
        }
        let mut found = Vec::new();
        for (changes, mut culprit) in named {
            bench.lab.confirmed(Level::Function, &culprit.name);
            let members = || changes.iter().flat_map(|change| functions.members(*change));
            culprit.symbol = Some(lead(changes[0]).symbol.clone());
            culprit.group =
                members().map(|f| f.name.clone()).filter(|n| *n != culprit.name).collect();
            culprit.group.sort();
            culprit.group.dedup();
            if members().any(|f| !f.is_unchanged && f.name != culprit.name)
                && suspicion(profiles, lead(changes[0])) == 0.0
            {
                culprit.notes.push(NAMED_BLINDLY.into());
            }
            let mut groups = changes.iter().flat_map(|change| functions.groups(*change));
            let symbols: Vec<String> = members().map(|f| f.symbol.clone()).collect();
            let mut sampled = Sides::default();
            if groups.all(|group| group.only_padding_differs) {
                (culprit.layout, culprit.stopped) = (true, Some(ONLY_PADDING.into()));
            } else if inlining == Inlining::Off {
                culprit.notes.push(format!(
                    "The build inlines it into many callers. It was proven with {NO_INLINING} on \
                     both sides."
                ));
            } else {
                sampled = hotspots::annotate(bench, scope, &symbols, &mut culprit).await;
            }
            let partners = self.partners(&changes);
            if bench.reaches(Level::Pass)
                && !culprit.layout
                && let Ok(background) = functions.variant(&partners).await
            {
                let switched = changes.iter().copied().chain(partners.iter());
                let roots = switched.flat_map(|c| functions.groups(c)).flat_map(|g| &g.functions);
                let mut units: Vec<usize> =
                    functions.changes[changes[0]].iter().map(|at| at.0).collect();
                units.dedup();
                let place =
                    |unit: usize| (functions.units[unit].id, functions.units[unit].sides.clone());
                let suspect = pass::Suspect {
                    bench,
                    background,
                    places: units.into_iter().map(place).collect(),
                    lead: lead(changes[0]).symbol.clone(),
                    roots: roots.map(|function| function.symbol.clone()).collect(),
                    symbols,
                    compilers: scope.compilers.as_ref().map(|c| c.with(inlining.flags())),
                    profiles: sampled,
                };
                pass::descend(&suspect, &mut culprit).await;
            }
            found.push((functions.units[functions.changes[changes[0]][0].0].id, culprit));
        }
        found
    }
}

/// The member that a group is named after: of those whose own code differs, the one that slowed
/// down most, or else the first.
fn lead<'f>(members: impl Iterator<Item = &'f Function>, profiles: &Profiles) -> &'f Function {
    let innocence = |function: &Function| (function.is_unchanged, -profiles.extra(&function.name));
    let lead =
        members.min_by(|a, b| innocence(a).partial_cmp(&innocence(b)).unwrap_or(Ordering::Equal));
    lead.expect("no group is empty")
}

fn suspicion(profiles: &Profiles, function: &Function) -> f64 {
    profiles.suspicion(|profile| profile.functions.get(&function.name).copied())
}
