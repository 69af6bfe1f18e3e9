//! A build as a set of compiles.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use perfsect_model::{
    Sides, TREE,
    build::{Build, Form, Link, LinkInput, Unit},
    finding::{Doubt, Warning},
    spec::{Bisect, Start},
    task::{Compile, Emit},
};

use super::CompileMetric;
use crate::{
    farm::{Stop, ends::End, lab::Lab, linking::links_behind},
    shared::{
        findings::listed,
        units::{self, meant_by},
    },
};

/// Names a compile in every build of a program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CompileKey {
    pub name: String,
    /// Tells apart the compiles of one source.
    pub place: usize,
}

pub struct BuildCompiles(BTreeMap<CompileKey, Compile>);

impl BuildCompiles {
    /// All compiles of a build, or those that `--from` names. Each has the key of its twin in the
    /// `good` end.
    pub fn of<M: CompileMetric>(end: &End, good: &End, from: Option<&Start>) -> Self {
        let all = end.build.units.iter().map(|unit| &*unit.name);
        let is_meant = match from {
            Some(Start::Object(name)) => Some(meant_by(name, all)),
            _ => None,
        };
        let is_wanted = |unit: &Unit| {
            M::covers(unit) && is_meant.as_ref().is_none_or(|meant| meant(&unit.name))
        };
        let (own, good) = (units::in_order(&end.build.units), units::in_order(&good.build.units));
        let mut files = BTreeMap::new();
        for (unit, twin) in own.iter().zip(units::twins(&own, &good)) {
            let Some(recipe) = unit.own_compile().filter(|_| is_wanted(unit)) else { continue };
            let mut key = CompileKey { name: unit.name.clone(), place: twin.unwrap_or(good.len()) };
            while files.contains_key(&key) {
                key.place += 1;
            }
            files.insert(key, Compile { recipe, tools: end.tools.clone(), emit: Emit::Object });
        }
        Self(files)
    }

    pub fn get(&self, key: &CompileKey) -> Option<&Compile> {
        self.0.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&CompileKey, &Compile)> {
        self.0.iter()
    }

    /// The same files, with the compiles that `change` replaces.
    pub fn changed(&self, change: impl Fn(&Compile) -> Option<Compile>) -> Self {
        let one =
            |(key, own): (&CompileKey, &Compile)| (key.clone(), change(own).unwrap_or(own.clone()));
        Self(self.0.iter().map(one).collect())
    }
}

/// An end with only the units of the bisection's subject, if it has one: that source file, or all that go
/// into that program.
pub fn confined(end: End, bisect: &Bisect) -> End {
    let Some(subject) = &bisect.subject else { return end };
    let (whole, path) = (&*end.build, format!("{TREE}/{subject}"));
    let links = links_behind(whole, |own| *own == path).into_iter().map(|link| &whole.links[link]);
    let mut linked = BTreeSet::<usize>::new();
    for Link { inputs, intermediate, .. } in links {
        let units = inputs.iter().filter_map(|input| match input {
            LinkInput::Unit(unit) => Some(unit),
            _ => None,
        });
        linked.extend(units.chain(intermediate.values()));
    }
    let is_meant = |(index, unit): &(usize, &Unit)| {
        unit.form != Form::LinkTime && (linked.contains(index) || unit.name == *subject)
    };
    let units = whole.units.iter().enumerate().filter(is_meant).map(|(_, unit)| unit.clone());
    let (conventions, origins) = (whole.conventions.clone(), Box::default());
    let build = Build { units: units.collect(), links: Vec::new(), conventions, origins, ..*whole };
    End { build: Rc::new(build), ..end }
}

/// Refuses ends that have no compile to look at, and says what is left out. If that may hide a
/// slowdown, it is the doubt.
pub fn check(
    lab: &Lab,
    builds: &Sides<End>,
    files: &Sides<Rc<BuildCompiles>>,
    from: Option<&Start>,
) -> Result<Option<Doubt>, Stop> {
    let units = || builds.good.build.units.iter().chain(&builds.bad.build.units);
    let has_no_compiles = |end: &End| {
        let mut units = end.build.units.iter().enumerate();
        units.any(|(at, unit)| {
            unit.form == Form::LinkTime && end.build.sources_of(at).next().is_none()
        })
    };
    if has_no_compiles(&builds.good) || has_no_compiles(&builds.bad) {
        return Err(Stop::Failed(
            "the build generates its code while it links, which cannot be divided among its \
             files; build without link-time optimisation"
                .into(),
        ));
    }
    let links_optimise = units().any(|unit| unit.form == Form::Intermediate);
    if links_optimise {
        lab.warn(Warning::LinksLeftOut);
    }
    warn_of_unmade(lab, &[&builds.good.build, &builds.bad.build]);
    match from {
        Some(start @ Start::Object(_)) if files.bad.0.is_empty() => {
            let names: Vec<&String> = builds.bad.build.units.iter().map(|u| &u.name).collect();
            let names = listed(&names);
            Err(Stop::Failed(format!("--from {start} is not among the build's files: {names}")))
        }
        None | Some(Start::Function(_)) if files.bad.0.is_empty() => Err(Stop::Failed(
            "the build compiles only assembly, so there is nothing to look at".into(),
        )),
        _ => Ok(links_optimise.then_some(Doubt::LinksOptimise)),
    }
}

/// Names the objects that these builds link and that no compile of theirs makes.
pub fn warn_of_unmade(lab: &Lab, builds: &[&Build]) {
    let inputs = builds.iter().flat_map(|build| &build.links).flat_map(Link::all_inputs);
    let unmade = inputs.filter_map(|input| match input {
        LinkInput::Prebuilt(name) | LinkInput::Foreign { name, .. } => Some(name),
        LinkInput::Unit(_) | LinkInput::Link(_) | LinkInput::Fixed => None,
    });
    let unmade = Vec::from_iter(BTreeSet::from_iter(unmade.cloned()));
    if !unmade.is_empty() {
        lab.warn(Warning::ObjectsLeftOut(unmade));
    }
}
