//! Units whose machine code is generated during a link.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use perfsect_model::{Digest, Entry, ROOT, Tree, build::Form, shown};
use perfsect_objects::LinkerFileKind;

use super::{BuildGraph, file_name};
use crate::{
    Recipe, Slot,
    capture::{files::EMPTY_ARCHIVE, lto},
};

impl BuildGraph<'_> {
    /// Turns a link of bitcode into a link of the native objects that it gave.
    pub(super) fn replace_bitcode(
        &mut self,
        recipe: &mut Recipe,
        natives: Vec<lto::Native>,
    ) -> Result<()> {
        let mut inputs: Tree = self.store.get_value(recipe.inputs)?;
        // The sources of each name, with the paths of their bitcode.
        let mut sources: HashMap<String, Vec<(String, String)>> = HashMap::new();
        for slot in std::mem::take(&mut recipe.slots) {
            if perfsect_objects::kind(&self.store.get(slot.blob)?) != Some(LinkerFileKind::Bitcode)
            {
                recipe.slots.push(slot);
                continue;
            }
            if let Some((source, _)) = self.compile_of(&slot, &HashSet::new()) {
                let namesakes = sources.entry(file_name(source).to_owned()).or_default();
                namesakes.push((source.clone(), slot.path.clone()));
            }
            inputs.insert(slot.path, Entry::File(self.store.put(EMPTY_ARCHIVE)?));
        }
        let mut modules = Vec::new();
        for native in natives {
            // lld writes a module's object beside its bitcode, which tells two util.c apart.
            let directory = |path: &str| path.strip_suffix(file_name(path)).map(str::to_owned);
            let named = sources.get(&native.file_name).into_iter().flatten();
            let source = named.max_by_key(|(_, path)| directory(path) == directory(&native.path));
            let merged = || format!("(all LTO code of {})", shown(&recipe.output));
            modules.push((
                source.map_or_else(merged, |(source, _)| source.clone()),
                self.store.get(native.blob)?,
            ));
        }
        lto::rename_promoted_symbols(&mut modules)?;
        for (name, bytes) in modules {
            let (blob, id) = (self.store.put(&bytes)?, Digest::of_value(&(&recipe.output, &name)));
            let mut path = format!("tmp/{id:?}.o");
            while inputs.contains_key(&path) {
                path.insert(path.len() - 2, '+');
            }
            recipe.arguments.push(format!("{ROOT}/{path}"));
            inputs.insert(path.clone(), Entry::File(blob));
            self.adopt_unit(name, path.clone(), blob, Form::LinkTime, None)?;
            recipe.slots.push(Slot { path, member: None, blob, part_of: None });
        }
        recipe.inputs = self.store.put_value(&inputs)?;
        Ok(())
    }
}
