//! Finds the products that a build went on to strip or install. A variant then takes their place as it
//! was linked, with its symbols for the profiler and with the library path that the build gave them.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use perfsect_model::{Digest, build::Link};
use perfsect_objects::{LibraryPath, LinkerFileKind};
use perfsect_store::Root;

use super::BuildGraph;
use crate::{Recipe, describe, products};

impl BuildGraph<'_> {
    pub(super) fn adopt_installed(&mut self, root: &Root) -> Result<()> {
        let changed = self.after.iter().filter(|(path, entry)| {
            self.before.get(*path) != Some(entry)
                && entry.digest().is_some_and(|blob| !self.products.contains_key(&blob))
                && products::kind(&root.join(path)) == Some(LinkerFileKind::Linked)
        });
        let changed =
            Vec::from_iter(changed.filter_map(|(path, entry)| Some((path, entry.digest()?))));
        if changed.is_empty() {
            return Ok(());
        }
        let products = BTreeMap::from_iter(self.products.iter().map(|(blob, link)| (*link, *blob)));
        let mut by_key = HashMap::new();
        for (link, blob) in products {
            let key = perfsect_objects::installation_key(&self.store.get(blob)?);
            by_key.extend(key.map(|key| (key, (link, blob))));
        }
        let mut edited = HashMap::new();
        for (path, blob) in changed {
            let installed = self.store.get(blob)?;
            let key = perfsect_objects::installation_key(&installed);
            let Some(&(link, product)) = key.and_then(|key| by_key.get(&key)) else { continue };
            let linked = self.store.get(product)?;
            let Some(library_path) = perfsect_objects::installed_from(&installed, &linked) else {
                continue;
            };
            let mut index = self.adopt_link(link)?;
            if library_path != perfsect_objects::library_path(&linked) {
                let key = (index, library_path);
                if !edited.contains_key(&key) {
                    let added = self.with_library_path(index, product, &key.1)?;
                    edited.insert(key.clone(), added);
                }
                let Some(added) = edited[&key] else { continue };
                index = added;
            }
            self.assembled.links[index].paths.push(path.clone());
        }
        Ok(())
    }

    /// Adds a link that is like another, but for that path. None if its product has no room for it.
    fn with_library_path(
        &mut self,
        link: usize,
        product: Digest,
        path: &LibraryPath,
    ) -> Result<Option<usize>> {
        let (link, mut bytes) = (self.assembled.links[link].clone(), self.store.get(product)?);
        if perfsect_objects::set_library_path(&mut bytes, path).is_err() {
            return Ok(None);
        }
        let recipe =
            Recipe { library_path: Some(path.clone()), ..self.store.get_value(link.recipe)? };
        let (recipe, product) =
            (self.keep_recipe(&recipe)?, describe(self.store, self.store.put(&bytes)?)?);
        self.assembled.blobs.insert(product.blob);
        self.assembled.links.push(Link { paths: Vec::new(), product, recipe, ..link });
        Ok(Some(self.assembled.links.len() - 1))
    }
}
