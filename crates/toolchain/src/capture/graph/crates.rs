//! Makes one unit of the objects that a compiler gave for a crate.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use perfsect_families::{CrateOwner, Crates};
use perfsect_model::build::{Form, LinkInput};
use perfsect_objects::Promoted;

use super::{BuildGraph, file_name};
use crate::{Recipe, link_time};

/// One crate's objects in a link.
struct CrateObjects {
    name: String,
    /// None where the crate's own command does not give them.
    recipe: Option<Recipe>,
    slots: Vec<usize>,
    bytes: Vec<Vec<u8>>,
}

impl BuildGraph<'_> {
    /// What fills each slot of a link that holds a crate's code. The crate's unit stands in the first
    /// of its slots, and the others become parts of that one.
    pub(super) fn adopt_crates(&mut self, link: &mut Recipe) -> Result<HashMap<usize, LinkInput>> {
        let Some(naming) = link.family.crates() else { return Ok(HashMap::new()) };
        let mut crates = self.crates_in(link, naming)?;
        let is_thin_lto = crates.iter().any(|objects| objects.recipe.is_none());
        if is_thin_lto {
            self.rename_promoted_symbols(link, &mut crates)?;
        }
        let promoted = if is_thin_lto { Promoted::ToOthers } else { Promoted::AmongThese };
        let mut inputs = HashMap::new();
        for CrateObjects { name, recipe, slots, bytes } in crates {
            let Ok(joined) = perfsect_objects::merge(&bytes, promoted) else {
                // Objects of another format can only be swapped one by one.
                for index in slots {
                    let slot = &link.slots[index];
                    let output = slot.member.as_ref().unwrap_or(&slot.path).clone();
                    let unit =
                        self.adopt_unit(name.clone(), output, slot.blob, Form::LinkTime, None);
                    inputs.insert(index, unit?);
                }
                continue;
            };
            // With ThinLTO, the code of every crate is generated while the program is built.
            let mut recipe = recipe.filter(|_| !is_thin_lto);
            if let Some(recipe) = &mut recipe {
                recipe.inputs = self.store.put_value(self.after)?;
            }
            let (form, output) = match recipe {
                Some(_) => (Form::Compiled, name.clone()),
                None => (Form::LinkTime, link.slots[slots[0]].path.clone()),
            };
            let blob = self.store.put(&joined)?;
            self.assembled.blobs.insert(blob);
            inputs.insert(slots[0], self.adopt_unit(name, output, blob, form, recipe)?);
            for &part in &slots[1..] {
                link.slots[part].part_of = Some(slots[0]);
                inputs.insert(part, LinkInput::Fixed);
            }
        }
        Ok(inputs)
    }

    /// Adds the libraries of a build that links nothing with them.
    pub(super) fn adopt_loose_crates(&mut self) -> Result<()> {
        let linked =
            HashSet::<String>::from_iter(self.assembled.units.iter().map(|unit| unit.name.clone()));
        let mut loose = BTreeMap::from_iter(std::mem::take(&mut self.crates));
        loose.retain(|_, (name, _)| !linked.contains(name));
        for (path, entry) in self.after {
            let stem =
                file_name(path).strip_prefix("lib").and_then(|name| name.strip_suffix(".rlib"));
            let (Some((name, recipe)), Some(blob)) =
                (stem.and_then(|stem| loose.remove(stem)), entry.digest())
            else {
                continue;
            };
            let mut members = perfsect_objects::archive_members(&self.store.get(blob)?)?;
            members.retain(|member| {
                recipe.family.crates().is_some_and(|own| own.is_object(&member.name))
            });
            members.sort_by(|a, b| a.name.cmp(&b.name));
            let objects = Vec::from_iter(members.into_iter().filter_map(|member| member.bytes));
            // Under `lto`, a library holds only bitcode.
            let Ok(joined) = perfsect_objects::merge(&objects, Promoted::AmongThese) else {
                continue;
            };
            if !perfsect_objects::is_intermediate(&joined) {
                let blob = self.store.put(&joined)?;
                self.assembled.blobs.insert(blob);
                let recipe = Recipe { inputs: self.store.put_value(self.after)?, ..recipe };
                self.adopt_unit(name.clone(), name, blob, Form::Compiled, Some(recipe))?;
            }
        }
        Ok(())
    }

    /// Each crate's objects are in the order of their names, as a replay has them.
    fn crates_in(&self, link: &Recipe, naming: &dyn Crates) -> Result<Vec<CrateObjects>> {
        let named = link.slots.iter().enumerate();
        let named = named.map(|(at, s)| (s.name(), at));
        let mut named = Vec::from_iter(named.filter(|(name, _)| naming.is_object(name)));
        named.sort();
        let mut crates = BTreeMap::new();
        for (name, index) in named {
            let slot = &link.slots[index];
            let bytes = self.store.get(slot.blob)?;
            let Some(owner) = naming.owner(name, &bytes) else { continue };
            let (key, name, recipe) = match owner {
                CrateOwner::Own(stem) => match self.crates.get(stem) {
                    Some((name, recipe)) => (stem, name.as_str(), Some(recipe)),
                    None => continue,
                },
                CrateOwner::Dependency { name, stem } => (stem, name, None),
            };
            let archive = slot.member.as_ref().map(|_| &slot.path);
            let objects = crates.entry((archive, key)).or_insert_with(|| CrateObjects {
                name: name.to_owned(),
                recipe: recipe.cloned(),
                slots: Vec::new(),
                bytes: Vec::new(),
            });
            objects.slots.push(index);
            objects.bytes.push(bytes);
        }
        Ok(crates.into_values().collect())
    }

    fn rename_promoted_symbols(
        &self,
        link: &mut Recipe,
        crates: &mut [CrateObjects],
    ) -> Result<()> {
        let mut modules = Vec::new();
        for CrateObjects { name, bytes, .. } in crates.iter_mut() {
            let numbered = bytes.drain(..).enumerate();
            modules.extend(numbered.map(|(number, bytes)| (format!("{name}.{number}"), bytes)));
        }
        link_time::rename_promoted_symbols(&mut modules)?;
        let mut modules = modules.into_iter();
        for objects in crates {
            for (index, (_, bytes)) in objects.slots.iter().zip(modules.by_ref()) {
                link.slots[*index].blob = self.store.put(&bytes)?;
                objects.bytes.push(bytes);
            }
        }
        Ok(())
    }
}
