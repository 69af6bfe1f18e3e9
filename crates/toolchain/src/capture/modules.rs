//! C++20 modules with clang. The file that holds a module's interface refers to its sources, and may be
//! compiled to an object in a second step.

use std::{collections::HashMap, io};

use perfsect_families::command_line::bare_options;
use perfsect_model::{Digest, Entry, ROOT, TREE, Tree, shown};
use perfsect_store::Store;

use crate::Recipe;

const PRECOMPILE: &str = "--precompile";

/// By the contents of the interface's file.
#[derive(Default)]
pub struct Modules(HashMap<Digest, Module>);

struct Module {
    /// Absolute, in its stored form.
    source: String,
    recipe: Recipe,
}

impl Modules {
    pub fn is_made_by(recipe: &Recipe) -> bool {
        recipe.arguments.iter().any(|word| word == PRECOMPILE)
    }

    /// For a step that only writes an interface.
    pub fn add(
        &mut self,
        store: &Store,
        source: String,
        mut recipe: Recipe,
        product: Digest,
    ) -> io::Result<()> {
        self.add_sources(store, &mut recipe)?;
        self.0.insert(product, Module { source, recipe });
        Ok(())
    }

    /// Makes a compile of an interface's file one of its source, so that the front end is part of the
    /// unit, and returns the unit's name. Any compile gets the sources of what it imports.
    pub fn adapt(
        &mut self,
        store: &Store,
        source: String,
        recipe: &mut Recipe,
    ) -> io::Result<String> {
        let inputs = self.add_sources(store, recipe)?;
        let path = format!("{TREE}/{source}");
        let interfaces = recipe.byproducts.iter().filter(|(path, _)| path.ends_with(".pcm"));
        for product in interfaces.filter_map(|(_, entry)| entry.digest()) {
            let (source, recipe) = (format!("{ROOT}/{path}"), recipe.clone());
            self.0.insert(product, Module { source, recipe });
        }
        let Some(module) = inputs.get(&path).and_then(|entry| self.of(entry)) else {
            return Ok(source);
        };
        // `__FILE__` is the path as the first step gave it.
        let here = module.source.strip_prefix(&format!("{}/", recipe.directory));
        let own = here.filter(|path| module.recipe.arguments.iter().any(|word| word == path));
        let mut arguments =
            [&module.recipe, &*recipe].map(|step| bare_options(&step.arguments)).concat();
        arguments.retain(|word| word != PRECOMPILE);
        let output = format!("{ROOT}/{}", recipe.output);
        let files = ["-x", "c++-module", own.unwrap_or(&module.source), "-c", "-o", &output];
        arguments.extend(files.map(str::to_owned));
        let inputs = Tree::from_iter(inputs.into_iter().filter(|(input, _)| *input != path));
        (recipe.arguments, recipe.inputs) = (arguments, store.put_value(&inputs)?);
        recipe.step_source = Some(source);
        Ok(module
            .source
            .strip_prefix(&format!("{ROOT}/"))
            .map_or(&*module.source, shown)
            .to_owned())
    }

    fn of(&self, entry: &Entry) -> Option<&Module> {
        self.0.get(&entry.digest()?)
    }

    /// Clang opens them only when it needs a line, as under other options it may. Returns all inputs,
    /// unless the build has no modules.
    fn add_sources(&self, store: &Store, recipe: &mut Recipe) -> io::Result<Tree> {
        if self.0.is_empty() {
            return Ok(Tree::new());
        }
        let (own, mut inputs): (Tree, _) = (store.get_value(recipe.inputs)?, Tree::new());
        for module in own.values().filter_map(|entry| self.of(entry)) {
            inputs.extend(store.get_value::<Tree>(module.recipe.inputs)?);
        }
        inputs.extend(own);
        recipe.inputs = store.put_value(&inputs)?;
        Ok(inputs)
    }
}
