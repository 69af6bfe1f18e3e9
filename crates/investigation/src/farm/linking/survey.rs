//! Looks over the two builds once: which links the benchmark needs, whether replaying them is
//! enough, which units are twins, and what no swap of objects carries over.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use perfsect_model::{
    Digest, Side, Sides,
    build::{Build, Form, Input, Unit},
    shown,
    task::{Layout, Opened},
};

use super::{Linker, Method};
use crate::{
    farm::{
        ends::{End, Tried},
        lab::{Lab, Trouble, on_both},
        making,
    },
    shared::findings::listed,
};

impl<'a> Linker<'a> {
    pub async fn new(
        lab: &'a Lab,
        ends: Sides<End>,
        command: String,
        tried: &Tried,
    ) -> Result<Self, Trouble> {
        let opened = Sides::from_fn(|side| tried.code_opened(side));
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

    /// Of the links that the benchmark depends on.
    pub fn inputs(&self, side: Side) -> impl Iterator<Item = &Input> {
        self.links[side].iter().flat_map(move |link| &self.ends[side].build.links[*link].inputs)
    }

    /// The name and code of each linked object that some other tool made.
    fn foreign(&self, side: Side) -> impl Iterator<Item = (&String, &Digest)> {
        self.inputs(side).filter_map(|input| match input {
            Input::Foreign { name, code } => Some((name, code)),
            _ => None,
        })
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
        let good: HashSet<_> = self.foreign(Side::Good).collect();
        if let Some((name, _)) = self.foreign(Side::Bad).find(|bad| !good.contains(bad)) {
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
        // Outputs go first, so that no unit takes the very twin of a later one.
        let mut by_order = Vec::new();
        for &good in &used.good {
            let Unit { name, output, .. } = unit(Side::Good, good);
            let namesakes = unmatched.entry(name).or_default();
            let same = namesakes.iter().position(|bad| unit(Side::Bad, *bad).output == *output);
            match same.and_then(|same| namesakes.remove(same)) {
                Some(bad) => self.twins.push(Sides { good, bad }),
                None => by_order.push((good, &**name)),
            }
        }
        let mut lone = Sides::<Vec<&str>>::default();
        for (good, name) in by_order {
            match unmatched.entry(name).or_default().pop_front() {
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
        let bad: HashSet<_> = self.foreign(Side::Bad).collect();
        let prebuilt = self.inputs(Side::Good).filter_map(|input| match input {
            Input::Prebuilt(name) => Some(name),
            Input::Foreign { name, code } if bad.contains(&(name, code)) => Some(name),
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
