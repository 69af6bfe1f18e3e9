//! The function level's changes, and the variant for any subset of them.

use std::{cmp::Ordering, collections::BTreeMap};

use futures::future;
use perfsect_model::{
    build::{Family, Form},
    task::{Emit, Function, FunctionGroup, Grain, ListFunctions, Mix},
};
use perfsect_search::Subset;

use super::Inlining;
use crate::{
    farm::{
        lab::{Trouble, on_both},
        linking::{UnitId, Variant},
    },
    program::{
        bench::{Bench, Scope},
        hotspots::Profiles,
    },
};

/// The functions of a scope, ready to be mixed.
pub struct Functions<'a> {
    pub bench: &'a Bench<'a>,
    pub scope: &'a Scope,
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
        profiles: &Profiles,
        inlining: Inlining,
        grain: Grain,
    ) -> Result<Self, Trouble> {
        let compiled = on_both(async |side| {
            let compiler = scope.compilers[side].with(inlining.flags());
            let family = bench.linker.ends[side].build.family;
            // lld gives each function a section of its own anyway.
            let (to_split, as_built): (Vec<UnitId>, Vec<UnitId>) =
                scope.units.iter().partition(|id| {
                    bench.linker.unit(**id, side).form == Form::Compiled
                        && inlining != Inlining::WithinCodegenUnits
                });
            let with_ir = if family == Family::Clang { &to_split[..] } else { &[] };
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
                let lead = lead(group.functions.iter().chain(&group.private), profiles);
                changes.entry(&lead.symbol).or_default().push((unit, index));
            }
        }
        let changes = changes.into_values().collect();
        Ok(Self { bench, scope, units, changes })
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

    pub fn lead(&self, change: usize, profiles: &Profiles) -> &Function {
        lead(self.members(change), profiles)
    }

    /// What a sentence calls a change that has no culprit of its own.
    pub fn label(&self, change: usize, profiles: &Profiles) -> String {
        let lead = &self.lead(change, profiles).name;
        match self.members(change).any(|member| !member.is_unchanged && member.name != *lead) {
            true => format!("the group that holds {lead}"),
            false => lead.clone(),
        }
    }

    pub async fn variant(&self, subset: &Subset) -> Result<Variant, Trouble> {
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
fn lead<'f>(members: impl Iterator<Item = &'f Function>, profiles: &Profiles) -> &'f Function {
    let innocence = |function: &Function| (function.is_unchanged, -profiles.extra(&function.name));
    let lead =
        members.min_by(|a, b| innocence(a).partial_cmp(&innocence(b)).unwrap_or(Ordering::Equal));
    lead.expect("no group is empty")
}

pub fn suspicion(profiles: &Profiles, function: &Function) -> f64 {
    profiles.suspicion(|profile| profile.functions.get(&function.name).copied())
}
