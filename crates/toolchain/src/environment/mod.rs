//! Keeps withheld values out of recipes, and finds which of them a build refers to.

mod references;

use std::{cmp::Reverse, collections::BTreeSet, path::PathBuf};

use perfsect_model::{
    Digest,
    spec::{
        Environment,
        environment::{Withheld, is_distinct, is_public, is_read_by_tools},
    },
};
use perfsect_store::Root;
pub use references::{Names, Used};
use serde::{Deserialize, Serialize};

/// What a shim needs to recognise the values that were withheld from its build's spec. It is written
/// to the sandbox, so it has only their digests.
#[derive(Default, Serialize, Deserialize)]
pub struct Inherited(Vec<Variable>);

#[derive(Serialize, Deserialize)]
struct Variable {
    name: String,
    /// Of the value's stored form.
    length: usize,
    digest: Digest,
    is_distinct: bool,
    withheld: String,
}

impl Inherited {
    /// From a build's variables as its spec has them, and as it gets them.
    pub fn new(stored: &Environment, local: &Environment, root: &Root) -> Self {
        let withheld = stored.iter().filter(|(_, text)| Withheld::within(text).is_some());
        let mut variables = Vec::from_iter(withheld.filter_map(|(name, withheld)| {
            let value = root.to_stored(local.get(name)?);
            Some(Variable {
                name: name.clone(),
                length: value.len(),
                digest: salted(root, &value),
                is_distinct: is_distinct(name, &value),
                withheld: withheld.clone(),
            })
        }));
        variables.sort_by_key(|variable| Reverse(variable.length));
        Self(variables)
    }

    /// Takes the values out of a step's variables again, also where the build has made them part of
    /// others. Those that one of the step's files refers to are needed to replay it. What the build
    /// has set itself may be a secret too, and stays only if it is needed.
    pub fn withhold(
        &self,
        environment: &mut Environment,
        root: &Root,
        files: impl Iterator<Item = (PathBuf, Used)>,
    ) {
        let mut of_build = BTreeSet::new();
        for (name, value) in environment.iter_mut() {
            let is_own = |one: &&Variable| one.name == *name && one.digest == salted(root, value);
            match self.0.iter().find(is_own) {
                Some(own) => value.clone_from(&own.withheld),
                None if is_public(name, value) => {}
                None => {
                    *value = self.without_values(value, root);
                    of_build.extend((!is_read_by_tools(name)).then(|| name.clone()));
                }
            }
        }
        let is_withheld = |text: &str| Withheld::within(text).is_some();
        let doubtful =
            environment.iter().filter(|(n, text)| is_withheld(text) || of_build.contains(*n));
        let names = Names::new(doubtful.map(|(name, _)| name.as_str()));
        let needed = files.flat_map(|(path, how)| names.in_file(&path, how));
        let needed: BTreeSet<String> = needed.map(str::to_owned).collect();
        environment.retain(|name, _| needed.contains(name) || !of_build.contains(name));
        for (_, text) in
            environment.iter_mut().filter(|(n, t)| needed.contains(*n) && is_withheld(t))
        {
            *text = Withheld::needed(text);
        }
    }

    fn without_values(&self, mut text: &str, root: &Root) -> String {
        let mut kept = String::new();
        while let Some(letter) = text.chars().next() {
            let is_here = |one: &&Variable| {
                let start = text.get(..one.length).filter(|_| one.is_distinct);
                start.is_some_and(|start| salted(root, start) == one.digest)
            };
            let (stored, length) = match self.0.iter().find(is_here) {
                Some(one) => (&*one.withheld, one.length),
                None => (&text[..letter.len_utf8()], letter.len_utf8()),
            };
            kept += stored;
            text = &text[length..];
        }
        kept
    }
}

/// A sandbox has a random name.
fn salted(root: &Root, value: &str) -> Digest {
    Digest::of(&[root.path().as_os_str().as_encoded_bytes(), value.as_bytes()].concat())
}
