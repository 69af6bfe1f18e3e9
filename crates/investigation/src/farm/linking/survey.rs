//! Looks over the two builds once: which links the benchmark needs, whether replaying them is
//! enough, which units are twins, and what no swap of objects carries over.

use std::collections::{BTreeSet, HashMap, HashSet};

use perfsect_model::{
    Digest, Side, Sides,
    build::{Build, Form, LinkInput},
    finding::{Note, RebuildCause, Warning},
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
    shared::units,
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
            lab.warn(Warning::WholeBuilds(why.clone()));
            linker.method = Method::Rebuild;
            linker.fixed_differences.push(Note::StandsForBuild(why));
            linker.links = linker.ends.as_ref().map(|end| (0..end.build.links.len()).collect());
        }
        linker.pair_units();
        linker.note_differences(tried);
        Ok(linker)
    }

    /// Of the links that the benchmark depends on.
    pub fn inputs(&self, side: Side) -> impl Iterator<Item = &LinkInput> {
        self.links[side]
            .iter()
            .flat_map(move |link| self.ends[side].build.links[*link].all_inputs())
    }

    /// The name and code of each linked object that some other tool made.
    fn foreign(&self, side: Side) -> impl Iterator<Item = (&String, &Digest)> {
        self.inputs(side).filter_map(|input| match input {
            LinkInput::Foreign { name, code } => Some((name, code)),
            _ => None,
        })
    }

    /// Why replaying the links would lose part of what the build did, if it would.
    async fn why_relinking_misleads(&self, tried: &Tried) -> Result<Option<RebuildCause>, Trouble> {
        let is_product = |path: &String| {
            let is_opened = |side: &Side| {
                tried.opened.as_ref().is_some_and(|files| files[*side].contains_key(path))
            };
            let is_linked = |side: Side| {
                self.ends[side].build.links.iter().any(|link| link.paths.contains(path))
            };
            Side::BOTH.into_iter().filter(is_opened).all(is_linked)
        };
        let mut changed = opened_differences(tried);
        if let Some((path, file)) =
            changed.find(|(p, f)| !matches!(f, Opened::Data(_)) && !is_product(p))
        {
            return Ok(Some(match file {
                Opened::Code(_) => RebuildCause::FileChanged(shown(path).into()),
                _ => RebuildCause::FileMayHoldCode(shown(path).into()),
            }));
        }
        if self.links.good.is_empty() || self.links.bad.is_empty() {
            return Ok(Some(RebuildCause::ProgramsChanged));
        }
        let good: HashSet<_> = self.foreign(Side::Good).collect();
        if let Some((name, _)) = self.foreign(Side::Bad).find(|bad| !good.contains(bad)) {
            return Ok(Some(RebuildCause::ForeignObject(name.clone())));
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
        Ok((!good || !bad).then_some(RebuildCause::LinksDiffer))
    }

    /// Matches the units that the benchmark depends on, and notes those that only one side has.
    fn pair_units(&mut self) {
        let used = Sides::from_fn(|side| {
            let unit = |input: &LinkInput| {
                if let LinkInput::Unit(unit) = input { Some(*unit) } else { None }
            };
            match self.method {
                Method::Relink => self.inputs(side).filter_map(unit).collect::<BTreeSet<usize>>(),
                // A whole build generates the code of its links again, from the sources that it is served.
                Method::Rebuild => {
                    let build = &self.ends[side].build;
                    (0..build.units.len())
                        .filter(|unit| build.sources_of(*unit).next().is_none())
                        .collect()
                }
            }
        });
        let used = used.map(Vec::from_iter);
        let units = Sides::from_fn(|side| {
            Vec::from_iter(used[side].iter().map(|index| &self.ends[side].build.units[*index]))
        });
        let mut lone = units.as_ref().map(|units| Vec::from_iter(units.iter().map(Some)));
        for (good, bad) in units::twins(&units.good, &units.bad).into_iter().enumerate() {
            let Some(bad) = bad else { continue };
            self.twins.push(Sides { good: used.good[good], bad: used.bad[bad] });
            (lone.good[good], lone.bad[bad]) = (None, None);
        }
        // The code of a whole link is named after its output, whose path may differ.
        let sources = |side: Side, at: usize| {
            let sources = self.ends[side].build.sources_of(used[side][at]);
            BTreeSet::from_iter(sources.map(|(_, unit)| &unit.name))
        };
        for good in 0..lone.good.len() {
            if !lone.good[good].is_some_and(|unit| unit.is_whole_link()) {
                continue;
            }
            let is_twin = |bad: &usize| {
                lone.bad[*bad].is_some_and(|other| other.is_whole_link())
                    && sources(Side::Bad, *bad) == sources(Side::Good, good)
            };
            let Some(bad) = (0..lone.bad.len()).find(is_twin) else { continue };
            self.twins.push(Sides { good: used.good[good], bad: used.bad[bad] });
            (lone.good[good], lone.bad[bad]) = (None, None);
        }
        for side in Side::BOTH {
            let files =
                BTreeSet::from_iter(lone[side].iter().flatten().map(|unit| unit.name.clone()));
            if !files.is_empty() {
                self.fixed_differences
                    .push(Note::OnlyOneSideHas { side, files: Vec::from_iter(files) });
            }
        }
        // A parallel build finishes its compiles in any order, and a seed must mean the same.
        let units = &self.ends.good.build.units;
        self.twins.sort_by_key(|twin| (&units[twin.good].name, &units[twin.good].output));
    }

    fn note_differences(&mut self, tried: &Tried) {
        let data = opened_differences(tried).filter(|(_, file)| !matches!(file, Opened::Code(_)));
        let data = Vec::from_iter(data.map(|(path, _)| shown(path).to_owned()));
        if !data.is_empty() {
            self.fixed_differences.push(Note::WrittenDifferently(data));
        }
        let bad: HashSet<_> = self.foreign(Side::Bad).collect();
        let prebuilt = self.inputs(Side::Good).filter_map(|input| match input {
            LinkInput::Prebuilt(name) => Some(name),
            LinkInput::Foreign { name, code } if bad.contains(&(name, code)) => Some(name),
            _ => None,
        });
        let prebuilt = Vec::from_iter(prebuilt.cloned());
        if !prebuilt.is_empty() {
            self.lab.warn(Warning::PrebuiltObjects(prebuilt));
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
pub fn links_behind<'b>(build: &'b Build, wanted: impl Fn(&'b String) -> bool) -> BTreeSet<usize> {
    let mut links = BTreeSet::new();
    for (index, link) in build.links.iter().enumerate().rev() {
        if links.contains(&index) || link.paths.iter().any(&wanted) {
            links.insert(index);
            links.extend(link.inputs.iter().filter_map(|input| match input {
                LinkInput::Link(earlier) => Some(*earlier),
                _ => None,
            }));
        }
    }
    links
}
