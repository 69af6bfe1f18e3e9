//! The function level's changes, and the variant for any subset of them.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use futures::future;
use perfsect_model::{
    Digest, Sides,
    finding::{Detail, FunctionDetail, Stopped},
    spec::Start,
    task::{Emit, Function, FunctionGroup, Grain, ListFunctions, Mix},
};
use perfsect_search::{Subset, attribution::Suspect};

use super::Inlining;
use crate::{
    farm::{
        lab::{Trouble, on_both},
        linking::{UnitId, Variant},
    },
    program::{
        bench::{Bench, Scope},
        guess::Guess,
        hotspots::{self, Profiles},
        level::Changes,
    },
};

/// The functions of a scope, ready to be mixed.
pub struct Functions<'a> {
    pub bench: &'a Bench<'a>,
    pub scope: &'a Scope,
    pub profiles: &'a Profiles,
    pub units: Vec<Mixable>,
    /// For each change, its unit and group in every unit that has it. The copies of an inline
    /// function, of a header's helper or of a static that each caller brings along move as one.
    pub changes: Vec<Vec<(usize, usize)>>,
}

pub struct Mixable {
    pub id: UnitId,
    pub sides: ListFunctions,
    pub groups: Vec<FunctionGroup>,
}

impl<'a> Functions<'a> {
    pub(super) async fn list(
        bench: &'a Bench<'a>,
        scope: &'a Scope,
        profiles: &'a Profiles,
        inlining: Inlining,
        grain: Grain,
    ) -> Result<Self, Trouble> {
        let compiled = on_both(async |side| {
            let compiler = scope.compilers[side].with(inlining.flags());
            let gives_ir = !bench.linker.ends[side].build.conventions.ir_flags.is_empty();
            // rustc gives each function a section of its own anyway.
            let (to_split, as_built): (Vec<UnitId>, Vec<UnitId>) =
                scope.units.iter().partition(|id| {
                    bench.linker.unit(**id, side).has_passes()
                        && inlining != Inlining::WithinCodegenUnits
                });
            let with_ir = if gives_ir { &to_split[..] } else { &[] };
            let compile = async |units: &[UnitId], emit| {
                let blobs = bench.compile_all(units, side, &compiler, emit).await?;
                Ok::<_, Trouble>(BTreeMap::from_iter(units.iter().copied().zip(blobs)))
            };
            let (mut objects, others, ir) = future::try_join3(
                compile(&to_split, Emit::Mixable),
                compile(&as_built, Emit::Object),
                compile(with_ir, Emit::MixableIr),
            )
            .await?;
            objects.extend(others);
            Ok((objects, ir))
        });
        let compiled = compiled.await?;
        let list = async |id: UnitId| {
            let objects = compiled.as_ref().map(|(objects, _)| objects[&id]);
            let ir = compiled.as_ref().map(|(_, ir)| ir.get(&id).copied());
            let sides = ListFunctions { objects, ir, grain };
            Ok(Mixable { id, groups: bench.lab.run(sides.clone()).await?, sides })
        };
        let units = future::try_join_all(scope.units.iter().copied().map(list)).await?;
        let mut changes: BTreeMap<&str, Vec<(usize, usize)>> = BTreeMap::new();
        for (unit, Mixable { groups, .. }) in units.iter().enumerate() {
            for (index, group) in groups.iter().enumerate() {
                let member = likeliest(group.functions.iter().chain(&group.private), profiles);
                changes.entry(&member.symbol).or_default().push((unit, index));
            }
        }
        let changes = changes.into_values().collect();
        Ok(Self { bench, scope, profiles, units, changes })
    }

    pub fn groups(&self, change: usize) -> impl Iterator<Item = &FunctionGroup> {
        self.changes[change].iter().map(|(unit, group)| &self.units[*unit].groups[*group])
    }

    /// The units that have a change.
    pub fn holders(&self, change: usize) -> Vec<&Mixable> {
        let by_unit = self.changes[change].chunk_by(|a, b| a.0 == b.0);
        by_unit.map(|groups| &self.units[groups[0].0]).collect()
    }

    pub fn members(&self, change: usize) -> impl Iterator<Item = &Function> {
        self.groups(change).flat_map(|group| group.functions.iter().chain(&group.private))
    }

    /// What the profiles give each change.
    pub fn seconds(&self) -> impl Iterator<Item = Sides<f64>> {
        let names = |change| self.members(change).map(|member| &*member.name).collect();
        (0..self.count()).map(move |change| self.profiles.of_functions(&names(change)))
    }

    /// The same only for the same functions in the same objects.
    pub fn identity(&self, change: usize) -> Digest {
        let objects = Vec::from_iter(self.holders(change).into_iter().map(|unit| &unit.sides));
        Digest::of_value(&(objects, self.key(change)))
    }

    pub fn likeliest(&self, change: usize) -> &Function {
        likeliest(self.members(change), self.profiles)
    }
}

impl Changes for Functions<'_> {
    fn detail(&self) -> Detail {
        FunctionDetail::default().into()
    }

    fn count(&self) -> usize {
        self.changes.len()
    }

    /// A culprit gets a better name once it is proven.
    fn name(&self, change: usize) -> String {
        let name = &self.likeliest(change).name;
        match self.members(change).any(|member| !member.is_unchanged && member.name != *name) {
            true => format!("the group that holds {name}"),
            false => name.clone(),
        }
    }

    /// No profile and no demangler affects the symbols.
    fn key(&self, change: usize) -> String {
        let symbols = BTreeSet::from_iter(self.members(change).map(|function| &*function.symbol));
        Vec::from_iter(symbols).join(" ")
    }

    fn prior(&self) -> Vec<f64> {
        self.seconds().map(hotspots::suspicion).collect()
    }

    fn guessed(&self) -> Option<(usize, Suspect)> {
        let Guess { function, suspect, .. } = self.scope.guess?;
        let change = (0..self.count()).find(|change| Some(self.identity(*change)) == function)?;
        // Its object has the same proof, and so the same share.
        Some((change, Suspect { share: 1.0, ..suspect }))
    }

    fn named_by_user(&self) -> Result<Option<Vec<usize>>, Stopped> {
        let Some(Start::Function(name)) = &self.bench.bisect.from else { return Ok(None) };
        let is_named = |change: &usize| self.members(*change).any(|f| f.answers_to(name));
        let named = Vec::from_iter((0..self.count()).filter(is_named));
        if named.is_empty() {
            Err(Stopped::NamedIsUnchanged(name.clone()))
        } else {
            Ok(Some(named))
        }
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
}

/// The likeliest member of a group: of those whose own code differs, the one that slowed down most,
/// or else the first. That is a guess, which may steer a search but names no culprit.
fn likeliest<'f>(members: impl Iterator<Item = &'f Function>, profiles: &Profiles) -> &'f Function {
    let innocence = |function: &Function| (function.is_unchanged, -profiles.extra(&function.name));
    let member =
        members.min_by(|a, b| innocence(a).partial_cmp(&innocence(b)).unwrap_or(Ordering::Equal));
    member.expect("no group is empty")
}
