//! Sets of runs to turn off, and which of them are worth trying, from the two listings alone.

use std::collections::{BTreeMap, BTreeSet};

use perfsect_model::{
    Side, Sides,
    pass::{Effect, Listing, Skip, Step, Unit},
};

/// Words that say when or on what a pass runs, and not what it does.
const QUALIFIERS: [&str; 7] = ["tree", "rtl", "ipa", "early", "late", "post", "machine"];
/// These only put loops into the form that LLVM's loop passes require.
const FORMS: [&str; 2] = ["lcssa", "loop-simplify"];
/// The names of kin differ by at most this many letters, as `vrp` and `evrp` do.
const KIN_LETTERS: usize = 4;

/// Runs to turn off in one side's compiler.
#[derive(Clone, Debug, PartialEq)]
pub struct Cut {
    pub side: Side,
    pub skips: Vec<Skip>,
}

impl Cut {
    /// Every run of these passes.
    pub fn of(side: Side, listing: &Listing, passes: &[&str]) -> Self {
        Self { side, skips: passes.iter().flat_map(|pass| listing.skips(pass)).collect() }
    }

    pub fn of_runs<'s>(side: Side, steps: impl IntoIterator<Item = &'s Step>) -> Self {
        Self { side, skips: steps.into_iter().map(|step| Skip::Run(step.run.clone())).collect() }
    }

    pub fn covers(&self, step: &Step) -> bool {
        step.optional && self.skips.iter().any(|skip| skip.covers(&step.run))
    }

    pub fn steps<'l>(&self, listings: &'l Sides<Listing>) -> Vec<&'l Step> {
        listings[self.side].steps.iter().filter(|step| self.covers(step)).collect()
    }

    /// Canonical names, in the order of the pipeline.
    pub fn passes<'l>(&self, listings: &'l Sides<Listing>) -> Vec<&'l str> {
        distinct(self.steps(listings).into_iter().map(|step| &*step.canonical))
    }

    /// Where in the pipeline it first changes the function.
    pub fn position(&self, listings: &Sides<Listing>) -> usize {
        let steps = &listings[self.side].steps;
        steps.iter().position(|step| self.covers(step) && is_active(step)).unwrap_or(0)
    }

    /// The same cut in the other compiler: whole passes by their canonical names, and single runs
    /// by their rank among the runs of their pass.
    pub fn mirrored(&self, listings: &Sides<Listing>) -> Self {
        let (own, side) = (&listings[self.side], self.side.other());
        if !self.skips.iter().any(|skip| matches!(skip, Skip::Run(_))) {
            return Self::of(side, &listings[side], &self.passes(listings));
        }
        let twins = self.passes(listings).into_iter().flat_map(|pass| {
            own.runs(pass).zip(listings[side].runs(pass)).filter(|(own, _)| self.covers(own))
        });
        Self::of_runs(side, twins.map(|(_, twin)| twin))
    }

    pub fn describe(&self, listings: &Sides<Listing>) -> String {
        let names = match &self.skips[..] {
            [Skip::Run(_), ..] => self.steps(listings).iter().map(|s| s.run.to_string()).collect(),
            _ => self.passes(listings).into_iter().map(str::to_owned).collect::<Vec<_>>(),
        };
        format!("without {}", names.join(", "))
    }
}

pub fn is_active(step: &Step) -> bool {
    step.effect != Effect::Unchanged && !FORMS.contains(&&*step.canonical)
}

/// The passes that change the function in any of their runs. Their idle runs are suspects too,
/// because they take over when the others are off.
pub fn active_passes(listing: &Listing) -> BTreeSet<&str> {
    listing.steps.iter().filter(|step| is_active(step)).map(|step| &*step.canonical).collect()
}

pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut found = Vec::new();
    for item in items {
        if !found.contains(&item) {
            found.push(item);
        }
    }
    found
}

/// The passes that add or remove other operations on one side than on the other, or may do.
pub fn differing(listings: &Sides<Listing>) -> BTreeSet<&str> {
    let Sides { good, bad } = listings.as_ref().map(work_by_pass);
    let differs = |pass: &&str| {
        let [good, bad] = [&good, &bad].map(|work| work.get(pass).copied().unwrap_or(Some(0)));
        good.is_none() || good != bad
    };
    good.keys().chain(bad.keys()).copied().filter(differs).collect()
}

/// A shape is a sum over operations, so the differences of shapes add up to a hash of all that a
/// pass did. None where a shape is unknown.
fn work_by_pass(listing: &Listing) -> BTreeMap<&str, Option<u64>> {
    let mut shapes: BTreeMap<&Unit, Option<u64>> = BTreeMap::new();
    let mut work = BTreeMap::new();
    for step in &listing.steps {
        let before = shapes.insert(&step.run.unit, step.shape).flatten();
        // Of the passes on a whole GCC file, only inlining often matters to one function.
        let is_opaque = step.effect == Effect::Unknown
            && step.run.unit == Unit::Module
            && !step.canonical.contains("inline");
        if step.effect != Effect::Unchanged && !is_opaque {
            let sum = work.entry(&*step.canonical).or_insert(Some(0u64));
            *sum = (|| Some(sum.as_ref()?.wrapping_add(step.shape?.wrapping_sub(before?))))();
        }
    }
    work
}

/// A pass with those whose names say that they do the same job, if there are any.
pub fn kin<'l>(listing: &'l Listing, pass: &str) -> Option<Vec<&'l str>> {
    let stem =
        |name: &str| name.split('-').filter(|word| !QUALIFIERS.contains(word)).collect::<String>();
    let own = stem(pass);
    let is_kin = |other: &&str| {
        let other = stem(other);
        let (short, long) = if own.len() < other.len() { (&own, &other) } else { (&other, &own) };
        short.len() >= 3 && long.len() - short.len() <= KIN_LETTERS && long.contains(&**short)
    };
    let optional = listing.steps.iter().filter(|s| s.optional && !FORMS.contains(&&*s.canonical));
    Some(distinct(optional.map(|step| &*step.canonical).filter(is_kin))).filter(|kin| kin.len() > 1)
}

/// The passes that take over the work of some that are off: the one after which the function is as
/// it was in the plain compile, or else those that were idle and now are not.
pub fn stand_ins<'l>(plain: &Listing, without: &'l Listing) -> Vec<&'l str> {
    let before: BTreeMap<_, _> = plain.steps.iter().map(|step| (&step.run, step)).collect();
    let (mut apart, mut woken) = (BTreeSet::new(), Vec::new());
    for step in without.steps.iter().filter(|step| step.optional) {
        let Some(before) = before.get(&step.run) else { continue };
        if step.shape.is_some() && step.shape == before.shape {
            if apart.remove(&step.run.unit) && is_active(step) {
                return vec![&step.canonical];
            }
        } else if step.shape.is_some() && before.shape.is_some() {
            apart.insert(&step.run.unit);
        }
        woken.extend((is_active(step) && !is_active(before)).then_some(&*step.canonical));
    }
    distinct(woken)
}

#[cfg(test)]
mod tests {
    use perfsect_model::pass::{Run, Stage};

    use super::*;

    /// Each step is a pass and the shape that it leaves.
    fn listing(steps: &[(&str, u64)]) -> Listing {
        let mut last = None;
        let step = |&(pass, shape): &(&str, u64)| Step {
            run: Run { pass: pass.into(), unit: Unit::Function("f".into()), occurrence: 1 },
            canonical: pass.into(),
            stage: Stage::Middle,
            optional: true,
            on_loop: false,
            effect: if last.replace(shape) == Some(shape) {
                Effect::Unchanged
            } else {
                Effect::Changed
            },
            shape: Some(shape),
        };
        Listing { function: "f".into(), steps: steps.iter().map(step).collect() }
    }

    #[test]
    fn a_pass_that_does_the_same_to_other_code_does_not_differ() {
        let good = listing(&[("start", 10), ("a", 13), ("b", 20)]);
        let bad = listing(&[("start", 10), ("a", 10), ("b", 17)]);
        assert_eq!(Vec::from_iter(differing(&Sides { good, bad })), ["a", "start"]);
    }

    #[test]
    fn kin_go_by_their_names() {
        let all =
            listing(&[("tree-evrp", 0), ("tree-fre", 0), ("tree-vrp", 0), ("ipa-free-data", 0)]);
        assert_eq!(kin(&all, "tree-vrp").unwrap(), ["tree-evrp", "tree-vrp"]);
        assert_eq!(kin(&all, "tree-fre"), None);
    }

    #[test]
    fn the_stand_in_is_the_pass_that_catches_up() {
        let plain = listing(&[("start", 1), ("off", 2), ("b", 3), ("c", 4), ("d", 5)]);
        let without = listing(&[("start", 1), ("b", 9), ("c", 4), ("d", 5)]);
        assert_eq!(stand_ins(&plain, &without), ["c"]);
    }
}
