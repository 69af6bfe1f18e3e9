//! Turns a choice of objects into a program.
//!
//! Usually that replays the links whose products the benchmark uses. Where a replay would not give
//! what the build gave, the whole build runs again with the objects served to it.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use perfsect_model::{
    Digest, Side, Sides,
    build::{Build, Family, Form, Input, Unit},
    experiment::{Blueprint, Making, PlannedLink},
    shown,
    spec::{Benchmark, Compiler},
    task::{
        Capture, Layout, Opened, Preprocessed, Program, Rebuild, ReplayedLink, Reproducer, Served,
        Tools,
    },
};

use crate::{
    ends::{End, Tried},
    findings::listed,
    lab::{Lab, Trouble, on_both},
    making,
    timing::Runnable,
};

/// A translation unit that both builds have and the benchmark depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnitId(usize);

/// One side's build, with some of its objects replaced.
#[derive(Clone, Debug)]
pub struct Variant {
    /// Whose links, runtime libraries, data and other objects it has.
    pub link: Side,
    /// Links instead of that side's own compiler.
    pub linker: Option<Compiler>,
    /// That compiler runs the whole build, and no object is replaced.
    pub is_whole_build: bool,
    pub objects: BTreeMap<UnitId, Digest>,
}

impl Variant {
    pub fn end(side: Side) -> Self {
        Self { link: side, linker: None, is_whole_build: false, objects: BTreeMap::new() }
    }

    pub fn with(&self, objects: impl IntoIterator<Item = (UnitId, Digest)>) -> Self {
        let mut variant = self.clone();
        variant.objects.extend(objects);
        variant
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Relink,
    Rebuild,
}

pub struct Linker<'a> {
    lab: &'a Lab,
    pub ends: Sides<End>,
    command: String,
    method: Method,
    /// The links that the benchmark depends on, in order.
    links: Sides<BTreeSet<usize>>,
    sized: Sides<Vec<String>>,
    /// The files that a run needs; None where that is not known.
    needed: Option<BTreeSet<String>>,
    /// Each [`UnitId`]'s place in the two builds.
    twins: Vec<Sides<usize>>,
    /// How the sides differ in ways that no swap of objects carries over, as sentences.
    pub fixed_differences: Vec<String>,
}

impl<'a> Linker<'a> {
    pub async fn new(
        lab: &'a Lab,
        ends: Sides<End>,
        command: String,
        tried: &Tried,
    ) -> Result<Self, Trouble> {
        let opened = Sides::from_fn(|side| tried.code_opened(side));
        if tried.opened.is_some() && opened.good.is_empty() {
            lab.warn(
                "The benchmark opened no program that the build made. Check that --run names it \
                 by a path inside --dir."
                    .into(),
            );
        }
        // What --prepare does with a product is not seen.
        let sees_all = !opened.good.is_empty() && tried.setup.benchmark.prepare.is_none();
        let links = Sides::from_fn(|side| {
            let is_opened = |path| opened.good.contains(path) || opened.bad.contains(path);
            links_behind(&ends[side].build, |path| !sees_all || is_opened(path))
        });
        let sized = Sides::from_fn(|side| match opened[side].is_empty() {
            true => {
                ends[side].build.links.iter().filter_map(|l| l.paths.first().cloned()).collect()
            }
            false => opened[side].clone(),
        });
        let needed =
            tried.opened.as_ref().filter(|_| sees_all && tried.setup.benchmark.check.is_none());
        let needed =
            needed.map(|files| files.good.keys().chain(files.bad.keys()).cloned().collect());
        let (twins, fixed_differences) = Default::default();
        let method = Method::Relink;
        let mut linker =
            Self { lab, ends, command, method, links, sized, needed, twins, fixed_differences };
        if let Some(why) = linker.why_relinking_misleads(tried).await? {
            lab.warn(format!("Each variant needs a whole build, which is slow, because {why}."));
            linker.method = Method::Rebuild;
            linker.fixed_differences.push(format!(
                "It also stands for all else that the build does besides compiling, because {why}."
            ));
            linker.links = linker.ends.as_ref().map(|end| (0..end.build.links.len()).collect());
        }
        linker.pair_units();
        linker.note_differences(tried);
        Ok(linker)
    }

    pub fn units(&self) -> impl Iterator<Item = UnitId> + use<> {
        (0..self.twins.len()).map(UnitId)
    }

    pub fn unit(&self, id: UnitId, side: Side) -> &Unit {
        &self.ends[side].build.units[self.twins[id.0][side]]
    }

    /// Whether just one side optimises at link time, so that their objects mean different things.
    pub fn differ_in_lto(&self) -> bool {
        let is_lto = |unit: &Unit| matches!(unit.form, Form::Intermediate | Form::LinkTime);
        self.ends.as_ref().map(|end| end.build.units.iter().any(is_lto)).differ()
    }

    /// Why no object can be replaced, if that is so.
    pub fn why_unmixable(&self) -> Option<&'static str> {
        let has =
            |form| Side::BOTH.iter().any(|s| self.units().any(|u| self.unit(u, *s).form == form));
        if has(Form::Intermediate) && self.ends.as_ref().map(|e| &e.tools.compiler.program).differ()
        {
            return Some(
                "The objects hold intermediate code for link-time optimisation, which two \
                 compilers cannot share. Build without -flto, or with clang and -fuse-ld=lld.",
            );
        }
        let cannot_serve = has(Form::LinkTime) || self.ends.good.build.family == Family::Rust;
        (self.method == Method::Rebuild && cannot_serve).then_some(
            "The build changes its program after linking it, and objects from rustc or link-time \
             optimisation can only be swapped in a link. Run the program as it was linked.",
        )
    }

    pub async fn link(&self, variant: &Variant, layout: Layout) -> Result<Runnable, Trouble> {
        let blueprint = self.blueprint(variant);
        let is_relinked = matches!(blueprint.making, Making::Relink { .. });
        let mut runnable = making::make(self.lab, blueprint, layout).await?;
        if is_relinked && !self.fixed_differences.is_empty() {
            runnable.code = Digest::of_value(&(runnable.code, variant.link));
        }
        Ok(runnable)
    }

    pub fn blueprint(&self, variant: &Variant) -> Blueprint {
        let End { build, capture, tools } = &self.ends[variant.link];
        let objects =
            variant.objects.iter().map(|(id, blob)| (self.twins[id.0][variant.link], *blob));
        let objects: HashMap<usize, Digest> = objects.collect();
        let program = Program {
            tree: build.tree,
            products: BTreeMap::new(),
            command: self.command.clone(),
            sized: self.sized[variant.link].clone(),
        };
        let compiler = variant.linker.as_ref().unwrap_or(&tools.compiler).clone();
        if self.method == Method::Relink && !variant.is_whole_build {
            let tools = Tools { compiler, toolchain: tools.toolchain };
            let links = self.plan(variant.link, &objects);
            return Blueprint { program, making: Making::Relink { tools, links } };
        }
        let serve = |(index, unit): (usize, &Unit)| {
            let object = objects.get(&index).copied().unwrap_or(unit.object.blob);
            let (name, output) = (unit.name.clone(), unit.output.clone());
            Some(Served { name, output, recipe: unit.recipe?, object })
        };
        let served = if variant.is_whole_build { &[] } else { &build.units[..] };
        let task = Rebuild {
            capture: Capture { compiler, ..capture.clone() },
            toolchain: build.toolchain,
            objects: served.iter().enumerate().filter_map(serve).collect(),
            layout: Layout::AS_BUILT,
        };
        Blueprint { program, making: Making::Rebuild(Box::new(task)) }
    }

    /// A side's links, with `objects` in place of those of its units.
    fn plan(&self, side: Side, objects: &HashMap<usize, Digest>) -> Vec<PlannedLink> {
        let order = Vec::from_iter(self.links[side].iter().copied());
        let plan = |index: &usize| {
            let link = &self.ends[side].build.links[*index];
            let (mut swapped, mut products) = (BTreeMap::new(), BTreeMap::new());
            for (slot, input) in link.inputs.iter().enumerate() {
                match input {
                    Input::Unit(unit) => swapped.extend(objects.get(unit).map(|new| (slot, *new))),
                    Input::Link(earlier) => {
                        products.extend(order.binary_search(earlier).map(|at| (slot, at)));
                    }
                    Input::Fixed | Input::Prebuilt(_) | Input::Foreign { .. } => {}
                }
            }
            let paths = link.paths.clone();
            PlannedLink { recipe: link.recipe, paths, objects: swapped, products }
        };
        order.iter().map(plan).collect()
    }

    /// What links and runs `background` with one unit compiled from either source. None where that
    /// takes the whole build.
    pub fn reproducer(
        &self,
        background: &Variant,
        unit: UnitId,
        sources: Sides<Preprocessed>,
        benchmark: &Benchmark,
    ) -> Option<Reproducer> {
        let (side, End { build, tools, .. }) = (background.link, &self.ends[background.link]);
        let replay = |index: &usize| {
            let link = &build.links[*index];
            let slots = |id: UnitId| {
                let input = Input::Unit(self.twins[id.0][side]);
                (0..link.inputs.len()).filter(move |slot| link.inputs[*slot] == input)
            };
            let others = background.objects.iter().filter(|(id, _)| **id != unit);
            let swaps =
                others.flat_map(|(id, blob)| slots(*id).map(|slot| (slot, *blob))).collect();
            ReplayedLink {
                recipe: link.recipe,
                paths: link.paths.clone(),
                culprit: slots(unit).collect(),
                swaps,
            }
        };
        (self.method == Method::Relink).then(|| Reproducer {
            sources,
            links: self.links[side].iter().map(replay).collect(),
            linker: tools.clone(),
            tree: build.tree,
            needed: self.needed.clone(),
            command: self.command.clone(),
            benchmark: benchmark.clone(),
        })
    }

    fn inputs(&self, side: Side) -> impl Iterator<Item = &Input> {
        self.links[side].iter().flat_map(move |link| &self.ends[side].build.links[*link].inputs)
    }

    /// The end of a sentence, if replaying the links would lose part of what the build did.
    async fn why_relinking_misleads(&self, tried: &Tried) -> Result<Option<String>, Trouble> {
        let is_product = |path: &String| {
            Side::BOTH
                .iter()
                .any(|s| self.ends[*s].build.links.iter().any(|l| l.paths.contains(path)))
        };
        let mut changed = opened_differences(tried);
        if let Some((path, file)) =
            changed.find(|(p, f)| !matches!(f, Opened::Data(_)) && !is_product(p))
        {
            return Ok(Some(match file {
                Opened::Code(_) => format!("the build changes {} after linking it", shown(path)),
                _ => format!("{} differs between the sides, and may hold code", shown(path)),
            }));
        }
        if self.links.good.is_empty() {
            return Ok(Some("the build changes its programs after linking them".into()));
        }
        let mut foreign =
            self.inputs(Side::Bad).filter(|input| matches!(input, Input::Foreign { .. }));
        if let Some(Input::Foreign { name, .. }) =
            foreign.find(|bad| self.inputs(Side::Good).all(|good| good != *bad))
        {
            return Ok(Some(format!("{name} is made by a tool other than the compiler")));
        }
        let is_faithful = async |side: Side| {
            let build = &self.ends[side].build;
            // Linking the native objects of LTO again puts the same code in another order.
            let reordered = build.units.iter().any(|unit| unit.form == Form::LinkTime);
            let links = self.plan(side, &HashMap::new());
            match making::relink(self.lab, &self.ends[side].tools, &links, Layout::AS_BUILT).await {
                Ok((products, _)) => {
                    let built = self.links[side].iter().map(|link| build.links[*link].product.code);
                    Ok(reordered || built.eq(products.iter().map(|new| new.code)))
                }
                Err(Trouble::Broken(_)) => Ok(false),
                Err(halted) => Err(halted),
            }
        };
        let Sides { good, bad } = on_both(is_faithful).await?;
        Ok((!good || !bad).then(|| "its links give other code when they are run alone".into()))
    }

    /// Matches units by source and output, or else by source and order.
    fn pair_units(&mut self) {
        let used = Sides::from_fn(|side| {
            let unit =
                |input: &Input| if let Input::Unit(unit) = input { Some(*unit) } else { None };
            match self.method {
                Method::Relink => self.inputs(side).filter_map(unit).collect::<BTreeSet<usize>>(),
                Method::Rebuild => (0..self.ends[side].build.units.len()).collect(),
            }
        });
        let unit = |side: Side, index: usize| &self.ends[side].build.units[index];
        let mut unmatched: BTreeMap<&str, VecDeque<usize>> = BTreeMap::new();
        for &bad in &used.bad {
            unmatched.entry(&unit(Side::Bad, bad).name).or_default().push_back(bad);
        }
        let mut lone = Sides::<Vec<&str>>::default();
        for &good in &used.good {
            let Unit { name, output, .. } = unit(Side::Good, good);
            let namesakes = unmatched.entry(name).or_default();
            let same = namesakes.iter().position(|bad| unit(Side::Bad, *bad).output == *output);
            match namesakes.remove(same.unwrap_or(0)) {
                Some(bad) => self.twins.push(Sides { good, bad }),
                None => lone.good.push(name),
            }
        }
        lone.bad
            .extend(unmatched.iter().filter(|(_, left)| !left.is_empty()).map(|(name, _)| name));
        for side in Side::BOTH.into_iter().filter(|side| !lone[*side].is_empty()) {
            let names = listed(&lone[side]);
            self.fixed_differences.push(format!("Only the {side} build has {names}."));
        }
        // A parallel build finishes its compiles in any order, and a seed must mean the same.
        let units = &self.ends.good.build.units;
        self.twins.sort_by_key(|twin| (&units[twin.good].name, &units[twin.good].output));
    }

    fn note_differences(&mut self, tried: &Tried) {
        let data = opened_differences(tried).filter(|(_, file)| !matches!(file, Opened::Code(_)));
        let data: Vec<&str> = data.map(|(path, _)| shown(path)).collect();
        if !data.is_empty() {
            let names = listed(&data);
            self.fixed_differences.push(format!("The two builds write {names} differently."));
        }
        let prebuilt = self.inputs(Side::Good).filter_map(|input| match input {
            Input::Prebuilt(name) => Some(name),
            Input::Foreign { name, .. } if self.inputs(Side::Bad).any(|bad| bad == input) => {
                Some(name)
            }
            _ => None,
        });
        let prebuilt: Vec<&String> = prebuilt.collect();
        if !prebuilt.is_empty() {
            self.lab.warn(format!(
                "The build links {} without making it by $CC or $CXX, and it is the same on both \
                 sides.",
                listed(&prebuilt)
            ));
        }
    }
}

/// The files that both ends opened and that differ between them.
fn opened_differences(tried: &Tried) -> impl Iterator<Item = (&String, &Opened)> {
    tried.opened.iter().flat_map(|Sides { good, bad }| {
        good.iter().filter(|(path, file)| bad.get(*path).is_some_and(|other| other != *file))
    })
}

/// The links whose products are wanted, and those that they read.
fn links_behind<'b>(build: &'b Build, wanted: impl Fn(&'b String) -> bool) -> BTreeSet<usize> {
    let mut links = BTreeSet::new();
    for (index, link) in build.links.iter().enumerate().rev() {
        if links.contains(&index) || link.paths.iter().any(&wanted) {
            links.insert(index);
            links.extend(link.inputs.iter().filter_map(|input| match input {
                Input::Link(earlier) => Some(*earlier),
                _ => None,
            }));
        }
    }
    links
}
