//! Finds code that was compiled from the tree's own sources, but not by this build with the side's
//! compiler. It is the same on both sides, and so could hide a slowdown.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use perfsect_model::{
    Digest, TREE,
    build::{Form, Unbuilt},
    shown,
};
use perfsect_objects::LinkerFileKind;
use perfsect_store::Root;

use super::{BuildGraph, file_name};
use crate::products::{self, is_source, source_names};

impl BuildGraph<'_> {
    pub(super) fn find_unbuilt(&mut self, root: &Root) -> Result<()> {
        let sources = self.before.iter().filter(|(path, _)| is_source(path));
        let sources: HashMap<&str, (&String, Digest)> = sources
            .filter_map(|(path, entry)| Some((file_name(path), (path, entry.digest()?))))
            .collect();
        let units = &self.assembled.units;
        let compiled: HashSet<&str> = units.iter().map(|unit| file_name(&unit.name)).collect();
        let is_unchanged = |path: &str| {
            self.before.get(path).is_some_and(|entry| self.after.get(path) == Some(entry))
        };
        let mut unbuilt = Vec::new();
        let mut examine = |name: &str, path: &str, blob: Digest| -> Result<()> {
            let names = source_names(&self.store.get(blob)?);
            // A tool like `ld -r` may have made it from this build's own objects.
            let mut names =
                names.iter().filter(|n| is_unchanged(path) || !compiled.contains(&***n));
            if let Some((source, text)) = names.find_map(|name| sources.get(&**name)) {
                let (name, path, source) = (name.into(), path.into(), source.to_string());
                unbuilt.push(Unbuilt { name, path, source, text: *text });
            }
            Ok(())
        };
        for (name, slot) in &self.strangers {
            examine(name, &slot.path, slot.blob)?;
        }
        for unit in units.iter().filter(|unit| unit.form == Form::Assembled) {
            let path = format!("{TREE}/{}", unit.name);
            if is_unchanged(&path) && products::is_product(&root.join(&path)) {
                examine(&unit.name, &path, unit.object.blob)?;
            }
        }
        // A build may copy an old program to where the benchmark looks for it.
        let old: HashSet<Digest> = self.before.values().filter_map(|e| e.digest()).collect();
        for (path, entry) in self.after {
            if let Some(blob) = entry.digest()
                && old.contains(&blob)
                && !self.products.contains_key(&blob)
                && products::kind(&root.join(path)) == Some(LinkerFileKind::Linked)
            {
                examine(shown(path), path, blob)?;
                self.assembled.inherited.insert(path.clone());
            }
        }
        self.assembled.unbuilt = unbuilt;
        Ok(())
    }
}
