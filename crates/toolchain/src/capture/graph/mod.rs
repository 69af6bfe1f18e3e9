//! Joins the records of a build's steps into a [`Build`]'s units and links.

mod benches;
mod crates;
mod installed;
mod link_time;
mod unbuilt;

use perfsect_model::build::CargoBench;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs,
    path::PathBuf,
};

use anyhow::Result;
use perfsect_families::{Family, classify, language::FileKind};
use perfsect_model::{
    Digest, Entry, TREE, Tree,
    build::{Form, Link, LinkInput, Object, Unbuilt, Unit},
    shown,
};
use perfsect_objects::LinkerFileKind;
use perfsect_store::{Root, Store};

use super::{BuildStep, RECORDS, StepRecord, modules::Modules, precompiled::Precompiled};
use crate::{Recipe, Slot, describe};

#[derive(Default)]
pub struct Assembled {
    /// No probe of `configure` is among them.
    pub units: Vec<Unit>,
    pub links: Vec<Link>,
    /// What the fingerprint must cover.
    pub host_files: BTreeSet<PathBuf>,
    /// Whether it must also cover the processor.
    pub is_native: bool,
    /// Every blob that a replay can need.
    pub blobs: HashSet<Digest>,
    /// How many compiles there were, used or not.
    pub compiles: usize,
    /// An output that went outside the sandbox.
    pub outside: Option<PathBuf>,
    /// The programs and libraries that the build left as they came with the tree.
    pub inherited: BTreeSet<String>,
    pub unbuilt: Vec<Unbuilt>,
    pub benches: Vec<CargoBench>,
    /// The files of the tree that its compiles read.
    pub sources: BTreeSet<String>,
}

/// `before` and `after` are the user's tree on either side of the build.
pub fn assemble(root: &Root, store: &Store, before: &Tree, after: &Tree) -> Result<Assembled> {
    let mut graph = BuildGraph {
        store,
        before,
        after,
        compiles: HashMap::new(),
        crates: HashMap::new(),
        precompiled: Precompiled::default(),
        modules: Modules::default(),
        products: HashMap::new(),
        links: Vec::new(),
        adopted: HashMap::new(),
        strangers: Vec::new(),
        assembled: Assembled::default(),
    };
    let mut records: Vec<_> =
        fs::read_dir(root.join(RECORDS))?.flatten().map(|e| e.path()).collect();
    records.sort();
    let mut host_written = BTreeSet::new();
    for path in records {
        let record: StepRecord = serde_json::from_slice(&fs::read(path)?)?;
        graph.assembled.host_files.extend(record.host_read);
        graph.assembled.is_native |= record.is_native;
        host_written.extend(record.host_written);
        if let Some(step) = record.step {
            graph.add(step)?;
        }
    }
    // A wrapper's own log or counter is no part of the toolchain.
    graph.assembled.host_files.retain(|path| !host_written.contains(path));

    let mut places: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for (path, entry) in after {
        if let Some(link) = entry.digest().and_then(|blob| graph.products.get(&blob)) {
            places.entry(*link).or_default().push(path.clone());
        }
    }
    for (link, paths) in places {
        let index = graph.adopt_link(link)?;
        graph.assembled.links[index].paths = paths;
    }
    graph.adopt_installed(root)?;
    // A product that the build went on to rewrite is in no place, but its units count.
    for link in 0..graph.links.len() {
        let output = graph.links[link].as_ref().map(|link| &link.recipe.output);
        if output.is_some_and(|path| after.contains_key(path) || !is_probe(path)) {
            graph.adopt_link(link)?;
        }
    }
    graph.adopt_benches();
    graph.adopt_loose_units()?;
    graph.adopt_loose_crates()?;
    graph.find_unbuilt(root)?;
    Ok(graph.assembled)
}

/// How autoconf, CMake and Meson name the programs that they build to learn about a compiler.
fn is_probe(output: &str) -> bool {
    ["/conftest", "/a.out", "/CMakeFiles/", "/meson-private/"]
        .iter()
        .any(|name| output.contains(name))
        || output.starts_with("tmp/")
}

struct BuildGraph<'a> {
    store: &'a Store,
    before: &'a Tree,
    after: &'a Tree,
    /// By their object. Two empty sources can give the same one.
    compiles: HashMap<Digest, Vec<(String, Recipe)>>,
    /// By their stem.
    crates: HashMap<String, (String, Recipe)>,
    precompiled: Precompiled,
    modules: Modules,
    /// The last link that gave each product.
    products: HashMap<Digest, usize>,
    /// None once adopted.
    links: Vec<Option<RecordedLink>>,
    adopted: HashMap<Adoption, usize>,
    /// The inputs of links that no compile made, each with its name.
    strangers: Vec<(String, Slot)>,
    assembled: Assembled,
}

#[derive(PartialEq, Eq, Hash)]
enum Adoption {
    Unit { output: String, object: Digest },
    Link(usize),
}

struct RecordedLink {
    recipe: Recipe,
    product: Digest,
    natives: BTreeMap<String, Digest>,
}

impl BuildGraph<'_> {
    fn add(&mut self, step: BuildStep) -> Result<()> {
        match step {
            BuildStep::Precompile { header, recipe, product } if Modules::is_made_by(&recipe) => {
                self.modules.add(self.store, header, recipe, product)?;
            }
            BuildStep::Precompile { header, recipe, product } => {
                self.precompiled.add(self.store, header, recipe, product)?;
            }
            BuildStep::Compile { source, mut recipe, object } => {
                self.precompiled.remove_from(self.store, &mut recipe)?;
                let source = self.modules.adapt(self.store, source, &mut recipe)?;
                self.assembled.compiles += 1;
                self.compiles.entry(object).or_default().push((source, recipe));
            }
            BuildStep::Crate { name, stem, recipe } => {
                self.assembled.compiles += 1;
                self.crates.insert(stem, (name, recipe));
            }
            BuildStep::Link { recipe, product, natives } => {
                self.products.insert(product, self.links.len());
                self.links.push(Some(RecordedLink { recipe, product, natives }));
            }
            // Hand-written configure scripts often probe in /tmp, and remove what they made.
            BuildStep::Outside(path) if path.exists() => self.assembled.outside = Some(path),
            BuildStep::Outside(_) => {}
        }
        Ok(())
    }

    /// Adds a link after everything that it reads, and returns its index.
    fn adopt_link(&mut self, recorded: usize) -> Result<usize> {
        let Some(RecordedLink { mut recipe, product, natives }) = self.links[recorded].take()
        else {
            return Ok(self.adopted[&Adoption::Link(recorded)]);
        };
        let (mut inputs, mut replaced) = (Vec::new(), link_time::Replaced::default());
        if !natives.is_empty() {
            replaced = self.replace_intermediate((recorded, &mut recipe), natives)?;
        }
        let mut of_crates = self.adopt_crates(&mut recipe)?;
        let mut taken = HashSet::new();
        for (index, slot) in recipe.slots.iter().enumerate() {
            let input = match of_crates.remove(&index) {
                Some(input) => input,
                None => self.input(slot, recorded, recipe.family, &taken)?,
            };
            if let LinkInput::Unit(unit) = input {
                taken.insert(unit);
            }
            inputs.push(input);
        }
        let recipe = self.keep_recipe(&recipe)?;
        let product = describe(self.store, product)?;
        self.assembled.blobs.insert(product.blob);
        self.adopted.insert(Adoption::Link(recorded), self.assembled.links.len());
        self.assembled.links.push(Link {
            paths: Vec::new(),
            product,
            recipe,
            inputs,
            intermediate: replaced.units,
            other_intermediate: replaced.others,
        });
        Ok(self.assembled.links.len() - 1)
    }

    /// Adds the objects that no link read. They may reach the program through another tool, such
    /// as `ld`, and can then be swapped by running the whole build.
    fn adopt_loose_units(&mut self) -> Result<()> {
        let compiles = std::mem::take(&mut self.compiles);
        let mut loose: Vec<_> = compiles
            .into_iter()
            .flat_map(|(blob, compiles)| compiles.into_iter().map(move |compile| (blob, compile)))
            .collect();
        loose.sort_by(|(_, a), (_, b)| (&a.0, &a.1.output).cmp(&(&b.0, &b.1.output)));
        for (blob, (name, recipe)) in loose {
            let output = recipe.output.clone();
            // A probe removes its source, or lies where the known ones do.
            let is_kept =
                name.starts_with('/') || self.after.contains_key(&format!("{TREE}/{name}"));
            if is_kept
                && (self.after.contains_key(&output) || !is_probe(&output))
                && !self
                    .adopted
                    .contains_key(&Adoption::Unit { output: output.clone(), object: blob })
                && is_object(&output, &self.store.get(blob)?)
            {
                let form = form_of(&name);
                self.adopt_unit(name, output, blob, form, Some(recipe))?;
            }
        }
        Ok(())
    }

    /// `taken` has the units in the link's slots before this one.
    fn input(
        &mut self,
        slot: &Slot,
        link: usize,
        family: &dyn Family,
        taken: &HashSet<usize>,
    ) -> Result<LinkInput> {
        let native = Adoption::Unit { output: slot.path.clone(), object: slot.blob };
        if let Some(unit) = self.adopted.get(&native) {
            return Ok(LinkInput::Unit(*unit));
        }
        if let Some((name, recipe)) = self.compile_of(slot, taken).cloned() {
            let form = form_of(&name);
            return self.adopt_unit(name, recipe.output.clone(), slot.blob, form, Some(recipe));
        }
        if let Some(&maker) = self.products.get(&slot.blob).filter(|maker| **maker < link) {
            return Ok(LinkInput::Link(self.adopt_link(maker)?));
        }
        let name = match &slot.member {
            Some(member) => format!("{}({member})", shown(&slot.path)),
            None => shown(&slot.path).to_owned(),
        };
        self.strangers.push((name.clone(), slot.clone()));
        Ok(match self.before.get(&slot.path) {
            // Metadata, and the glue that a crate's compiler generates for each link.
            _ if family.crates().is_some() => LinkInput::Fixed,
            Some(old) if self.after.get(&slot.path) == Some(old) => LinkInput::Prebuilt(name),
            _ if perfsect_objects::is_intermediate(&self.store.get(slot.blob)?) => {
                LinkInput::Foreign { name, code: slot.blob }
            }
            _ => LinkInput::Foreign { name, code: describe(self.store, slot.blob)?.code },
        })
    }

    /// Where several compiles gave the same bytes, each still gets a slot of its own, because on
    /// the other side they may differ.
    fn compile_of(&self, slot: &Slot, taken: &HashSet<usize>) -> Option<&(String, Recipe)> {
        let name = slot.name();
        let likeness = |output: &str| {
            let unit =
                self.adopted.get(&Adoption::Unit { output: output.into(), object: slot.blob });
            let is_free = unit.is_none_or(|unit| !taken.contains(unit));
            let nearness = output.split('/').zip(slot.path.split('/')).take_while(|(a, b)| a == b);
            (output == slot.path, file_name(output) == name, is_free, nearness.count())
        };
        self.compiles.get(&slot.blob)?.iter().max_by_key(|(_, recipe)| likeness(&recipe.output))
    }

    fn adopt_unit(
        &mut self,
        name: String,
        output: String,
        blob: Digest,
        form: Form,
        recipe: Option<Recipe>,
    ) -> Result<LinkInput> {
        let origin = Adoption::Unit { output: output.clone(), object: blob };
        if let Some(unit) = self.adopted.get(&origin) {
            return Ok(LinkInput::Unit(*unit));
        }
        let (form, object) = match perfsect_objects::is_intermediate(&self.store.get(blob)?) {
            true => (Form::Intermediate, Object { blob, code: blob }),
            false => (form, describe(self.store, blob)?),
        };
        let unit = Unit {
            name,
            output,
            object,
            form,
            optimisation: recipe.as_ref().and_then(|r| r.family.optimisation_level(&r.arguments)),
            generated: recipe.as_ref().map(|r| self.generated(r)).transpose()?.unwrap_or_default(),
            recipe: recipe.map(|recipe| self.keep_recipe(&recipe)).transpose()?,
        };
        self.adopted.insert(origin, self.assembled.units.len());
        self.assembled.units.push(unit);
        Ok(LinkInput::Unit(self.assembled.units.len() - 1))
    }

    fn generated(&self, recipe: &Recipe) -> Result<BTreeMap<String, Digest>> {
        let inputs = match recipe.family.crates() {
            // A crate's recipe has the whole built tree, and not only what it read.
            Some(_) => Tree::new(),
            None => self.store.get_value(recipe.inputs)?,
        };
        let generated = inputs.iter().filter(|(path, entry)| self.before.get(*path) != Some(entry));
        Ok(generated
            .filter_map(|(path, entry)| Some((shown(path).to_owned(), entry.digest()?)))
            .collect())
    }

    fn keep_recipe(&mut self, recipe: &Recipe) -> Result<Digest> {
        if self.assembled.blobs.insert(recipe.inputs) {
            let inputs: Tree = self.store.get_value(recipe.inputs)?;
            self.assembled.blobs.extend(inputs.values().filter_map(Entry::digest));
            if recipe.slots.is_empty() {
                self.assembled.sources.extend(inputs.into_keys());
            }
        }
        let digest = self.store.put_value(recipe)?;
        self.assembled.blobs.extend(recipe.byproducts.values().filter_map(Entry::digest));
        self.assembled.blobs.extend(recipe.slots.iter().map(|slot| slot.blob).chain([digest]));
        Ok(digest)
    }
}

/// One in another format than ELF is known by its name. Only its compile can be looked into.
fn is_object(path: &str, bytes: &[u8]) -> bool {
    match perfsect_objects::kind(bytes) {
        Some(kind) => kind == LinkerFileKind::Relocatable,
        None => path.ends_with(".o") || path.ends_with(".obj"),
    }
}

fn form_of(source: &str) -> Form {
    match classify(source) {
        Some((_, FileKind::Assembly)) => Form::Assembled,
        _ => Form::Compiled,
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
