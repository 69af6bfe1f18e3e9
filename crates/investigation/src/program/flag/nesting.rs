//! Puts objects and functions under the flags that slow them down.

use perfsect_model::{
    Sides,
    finding::{Basis, Culprit, Proof},
    spec::Level,
};

use super::{Flag, choices, heads_report};
use crate::{
    farm::{linking::Variant, timing::Slowdown},
    program::bench::{Bench, Scope},
    shared::findings,
};

/// A flag with less than this of its objects' slowdown may have left some of their functions alone.
const NEARLY_ALL: f64 = 0.8;

/// What to search for functions, each with the flags and objects that they will stand under.
pub fn divide(
    bench: &Bench,
    scope: Scope,
    flags: Vec<Flag>,
    objects: Vec<Culprit>,
) -> Vec<(Scope, Vec<Culprit>, Vec<Culprit>)> {
    let (mut parts, mut together) = (Vec::new(), Vec::new());
    for Flag { culprit, alone, .. } in flags {
        match alone.filter(|_| heads_report(bench) && culprit.share < NEARLY_ALL * scope.share) {
            Some(alone) => {
                let mut objects = objects.clone();
                findings::scale(&mut objects, alone.share / scope.share);
                for object in &mut objects {
                    // The flag's pairs differed in these very objects.
                    object.proof = culprit.proof;
                    object.experiments.clone_from(&culprit.experiments);
                }
                parts.push((alone, vec![culprit], objects));
            }
            None => together.push(culprit),
        }
    }
    if parts.is_empty() || !together.is_empty() {
        parts.push((scope, together, objects));
    }
    parts
}

/// Adds one scope's flags and objects to a report's culprits.
pub fn attach(
    bench: &Bench,
    flags: Vec<Culprit>,
    mut objects: Vec<Culprit>,
    to: &mut Vec<Culprit>,
) {
    let (total, goes_on) = (findings::explained(&objects), bench.bisect.until > Level::Flag);
    // Where the compiler does more harm than its flags, the functions are not the flags' doing.
    let is_minor = findings::explained(&flags) < total / 2.0;
    let is_detail = !heads_report(bench) || is_minor && goes_on;
    if flags.is_empty() || is_detail && !objects.is_empty() {
        objects.iter_mut().for_each(|object| object.flags.clone_from(&flags));
        return to.extend(objects);
    }
    for mut flag in flags {
        flag.layout = !objects.is_empty() && objects.iter().all(|object| object.layout);
        if goes_on {
            flag.culprits.clone_from(&objects);
            findings::scale(&mut flag.culprits, (flag.share / total).min(1.0));
        }
        let is_same = |known: &Culprit| {
            (known.level(), &known.name, &known.group) == (Level::Flag, &flag.name, &flag.group)
        };
        match to.iter_mut().find(|known| is_same(known)) {
            Some(known) => merge(known, flag),
            None => to.push(flag),
        }
    }
}

/// Adds what a flag does to one more object. Each was timed against the same good program, so the
/// extra times should add up. No pair has timed that sum, so it has no interval.
fn merge(known: &mut Culprit, more: Culprit) {
    let (sums, parts) = (known.proof.ratios(), more.proof.ratios());
    let [effect, removed] = [0, 1].map(|way| sums[way] + (parts[way] - 1.0));
    known.proof = Proof::Estimated { effect, removed, basis: Basis::SumOfObjects };
    known.experiments.extend(more.experiments);
    known.share = (known.share + more.share).min(1.0);
    known.layout &= more.layout;

    known.culprits.extend(more.culprits);
    findings::rank(&mut known.culprits);
}

/// A flag that is all that differs between the sides explains all of the slowdown, even the part
/// that no object was named for.
pub fn credit_only_difference(bench: &Bench, whole: Slowdown, culprits: &mut [Culprit]) {
    let compilers = &bench.bisect.compilers;
    if let [flag] = culprits
        && let [only] = &choices::given(&compilers.good.flags, &compilers.bad.flags)[..]
        && compilers.good.has_same_drivers(&compilers.bad)
        && flag.name == only.name()
    {
        (flag.share, flag.proof) = (1.0, whole.proof());
        flag.experiments = vec![bench.experiment_on(Sides::from_fn(Variant::end).as_ref())];
    }
}
