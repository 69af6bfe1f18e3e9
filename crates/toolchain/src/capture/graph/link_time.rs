//! Units whose machine code is generated during a link.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use perfsect_model::{
    Digest, Entry, ROOT, Tree,
    build::{Form, LinkInput, Unit},
    shown,
};
use perfsect_objects::{IntermediateCode, is_intermediate};

use super::BuildGraph;
use crate::{
    Recipe, Slot,
    capture::files::EMPTY_ARCHIVE,
    link_time::{self, LinkTimeCompile},
};

/// The intermediate code among the inputs of a link, by slot.
#[derive(Default)]
struct Sources {
    code: BTreeMap<usize, IntermediateCode>,
    /// The same on both sides, and for no two slots.
    keys: HashMap<usize, String>,
    /// These two lack the code that the build did not compile.
    units: BTreeMap<usize, usize>,
    recipes: BTreeMap<usize, Recipe>,
}

/// The intermediate code that a link's recipe no longer reads.
#[derive(Default)]
pub(super) struct Replaced {
    /// By their former slots.
    pub units: BTreeMap<usize, usize>,
    pub others: Vec<LinkInput>,
}

impl BuildGraph<'_> {
    /// Turns a link of intermediate code into a link of the objects that it gave, unless those are of a
    /// kind that cannot be joined.
    pub(super) fn replace_intermediate(
        &mut self,
        (recorded, link): (usize, &mut Recipe),
        natives: BTreeMap<String, Digest>,
    ) -> Result<Replaced> {
        let sources = self.adopt_sources(link)?;
        let natives = natives.into_iter().map(|(path, blob)| Ok((path, self.store.get(blob)?)));
        let Ok(natives) = link_time::sort_natives(natives.collect::<Result<_>>()?, &sources.code)
        else {
            return Ok(Replaced::default());
        };
        let others = sources.code.keys().filter(|slot| !sources.units.contains_key(slot));
        let others = others
            .map(|slot| self.input(&link.slots[*slot], recorded, link.family, &HashSet::new()));
        let others = others.collect::<Result<_>>()?;
        for (slot, key) in &sources.keys {
            let is_thin = sources.code[slot].thin_source.is_some();
            link.slots[*slot].promotion_number = is_thin.then(|| link_time::promotion_number(key));
        }
        let original = self.keep_recipe(link)?;

        let merged = Unit::name_of_whole_link(shown(&link.output));
        let key =
            |module: Option<usize>| module.map_or(&merged, |slot| &sources.keys[&slot]).clone();
        let (modules, mut objects): (Vec<_>, Vec<_>) =
            natives.into_iter().map(|(module, bytes)| (module, (key(module), bytes))).unzip();
        link_time::rename_promoted_symbols(&mut objects)?;

        let mut inputs: Tree = self.store.get_value(link.inputs)?;
        let empty = Entry::File(self.store.put(EMPTY_ARCHIVE)?);
        for (index, slot) in std::mem::take(&mut link.slots).into_iter().enumerate() {
            match sources.code.contains_key(&index) {
                true => _ = inputs.insert(slot.path, empty.clone()),
                false => link.slots.push(slot),
            }
        }
        let mut paths = Vec::new();
        for (module, (key, bytes)) in modules.into_iter().zip(objects) {
            let blob = self.store.put(&bytes)?;
            let path = format!("tmp/{:?}.o", Digest::of_value(&(&link.output, &key)));
            let own = module.and_then(|slot| sources.recipes.get(&slot));
            let recipe = own.or(sources.recipes.values().next()).map(|source| Recipe {
                link_time: Some(LinkTimeCompile { link: original, module }),
                ..source.clone()
            });
            let unit = module.and_then(|slot| sources.units.get(&slot));
            let name = unit.map_or(key, |unit| self.assembled.units[*unit].name.clone());
            self.adopt_unit(name, path.clone(), blob, Form::LinkTime, recipe)?;
            paths.push(format!("{ROOT}/{path}"));
            inputs.insert(path.clone(), Entry::File(blob));
            link.slots.push(Slot::new(path, None, blob));
        }
        // GNU ld takes from a library only what the objects before it need.
        link.arguments.splice(..0, paths);
        link.inputs = self.store.put_value(&inputs)?;
        Ok(Replaced { units: sources.units, others })
    }

    fn adopt_sources(&mut self, link: &Recipe) -> Result<Sources> {
        let (mut sources, mut taken, mut keys) =
            (Sources::default(), HashSet::new(), HashSet::new());
        for (index, slot) in link.slots.iter().enumerate() {
            let bytes = self.store.get(slot.blob)?;
            if !is_intermediate(&bytes) {
                continue;
            }
            sources.code.insert(index, IntermediateCode::read(&bytes).unwrap_or_default());
            let mut key = slot.name().to_owned();
            if let Some((name, recipe)) = self.compile_of(slot, &taken).cloned() {
                key.clone_from(&name);
                sources.recipes.insert(index, recipe.clone());
                let (output, form) = (recipe.output.clone(), Form::Intermediate);
                if let LinkInput::Unit(unit) =
                    self.adopt_unit(name, output, slot.blob, form, Some(recipe))?
                {
                    taken.insert(unit);
                    sources.units.insert(index, unit);
                }
            }
            while !keys.insert(key.clone()) {
                key.push('+');
            }
            sources.keys.insert(index, key);
        }
        Ok(sources)
    }
}
