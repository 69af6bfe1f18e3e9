//! A build as a set of compiles.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use perfsect_model::{
    Sides,
    build::{Build, Form, Input, Unit},
    spec::Start,
    task::{Compile, Emit},
};

use super::CompileMetric;
use crate::{
    Stop,
    farm::{ends::End, lab::Lab},
    program::object::meant_by,
    shared::findings::listed,
};

/// Names a compile in every build of a program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub name: String,
    /// Tells apart the compiles of one source.
    pub place: usize,
}

pub struct Files(BTreeMap<Key, Compile>);

impl Files {
    /// All compiles of a build, or those that `--from` names.
    pub fn of<M: CompileMetric>(end: &End, from: Option<&Start>) -> Self {
        let all = end.build.units.iter().map(|unit| &*unit.name);
        let is_meant = match from {
            Some(Start::Object(name)) => Some(meant_by(name, all)),
            _ => None,
        };
        let is_wanted = |unit: &&Unit| is_meant.as_ref().is_none_or(|meant| meant(&unit.name));
        let mut units: Vec<&Unit> =
            end.build.units.iter().filter(is_wanted).filter(|unit| M::covers(unit)).collect();
        // A parallel build finishes its compiles in any order.
        units.sort_by_key(|unit| (&unit.name, &unit.output));
        let namesakes = units.chunk_by(|a, b| a.name == b.name);
        let compile = |(place, unit): (usize, &&Unit)| {
            let task =
                Compile { recipe: unit.recipe?, tools: end.tools.clone(), emit: Emit::Object };
            Some((Key { name: unit.name.clone(), place }, task))
        };
        Self(namesakes.flat_map(|units| units.iter().enumerate()).filter_map(compile).collect())
    }

    pub fn get(&self, key: &Key) -> Option<&Compile> {
        self.0.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Compile)> {
        self.0.iter()
    }

    /// The same files, with the compiles that `change` replaces.
    pub fn changed(&self, change: impl Fn(&Compile) -> Option<Compile>) -> Self {
        let one = |(key, own): (&Key, &Compile)| (key.clone(), change(own).unwrap_or(own.clone()));
        Self(self.0.iter().map(one).collect())
    }
}

/// Refuses ends that have no compile to look at, and says what is left out.
pub fn check(
    lab: &Lab,
    builds: &Sides<End>,
    files: &Sides<Rc<Files>>,
    from: Option<&Start>,
) -> Result<(), Stop> {
    let units = || builds.good.build.units.iter().chain(&builds.bad.build.units);
    if units().any(|unit| unit.form == Form::LinkTime) {
        return Err(Stop::Failed(
            "the build generates its code while it links, which cannot be divided among its \
             files; build without -flto, or give -fno-lto with both compilers"
                .into(),
        ));
    }
    if units().any(|unit| unit.form == Form::Intermediate) {
        lab.warn(
            "The build uses link-time optimisation, and what its links do is left out.".into(),
        );
        lab.doubt("the links optimise too, and are left out. Give -fno-lto on both sides.".into());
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
        _ => Ok(()),
    }
}

/// Names the objects that these builds link and that no compile of theirs makes.
pub fn warn_of_unmade(lab: &Lab, builds: &[&Build]) {
    let inputs = builds.iter().flat_map(|build| &build.links).flat_map(|link| &link.inputs);
    let unmade = inputs.filter_map(|input| match input {
        Input::Prebuilt(name) | Input::Foreign { name, .. } => Some(name),
        Input::Unit(_) | Input::Link(_) | Input::Fixed => None,
    });
    let unmade = Vec::from_iter(BTreeSet::from_iter(unmade));
    if !unmade.is_empty() {
        lab.warn(format!(
            "The build links {} without making it by $CC or $CXX, so how it is made is left out.",
            listed(&unmade)
        ));
    }
}
