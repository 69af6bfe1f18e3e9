//! The order of the program's levels, and how their findings nest in a report.
//!
//! No level calls another. Each returns what it found, and this module hands that to the next, so
//! this is where a new level is registered.

use perfsect_model::{
    Side,
    finding::{Culprit, Detail, Findings, Stopped},
    spec::Level,
};

use super::{
    bench::{Bench, Scope},
    flag,
    function::{self, FoundFunction},
    hotspots::{self, Profiles},
    object::FoundObjects,
    pass,
};
use crate::{farm::timing::Slowdown, shared::findings};

/// Takes the objects behind `whole` through the other levels. If `is_only_layout`, their code is no
/// slower, and there is nothing to look for inside them.
pub async fn from_objects(
    bench: &Bench<'_>,
    whole: Slowdown,
    found: FoundObjects,
    profiles: &Profiles,
    is_only_layout: bool,
) -> Findings {
    let FoundObjects { branches, stopped, spread } = found;
    let (flags_first, mut parts) = (flag::heads_report(bench), Vec::new());
    for (scope, mut objects) in branches {
        for object in objects.iter_mut().filter(|_| is_only_layout) {
            (object.layout, object.stopped) = (true, Some(Stopped::OnlyLayout));
        }
        let flags = match flags_first {
            true => flags_behind(bench, &scope, &mut objects).await,
            false => Vec::new(),
        };
        for (scope, flags, mut objects) in flag::divide(bench, scope, flags, objects) {
            if bench.reaches(Level::Function) && !is_only_layout {
                if !objects.is_empty() {
                    inside_objects(bench, &scope, profiles, &mut objects).await;
                } else if spread {
                    for helper in function::shared_helpers(bench, &scope, profiles).await {
                        objects.push(inside_function(helper).await);
                    }
                }
            }
            parts.push((scope, flags, objects));
        }
    }
    let mut culprits = Vec::new();
    for (scope, mut flags, mut objects) in parts {
        // As a detail of an object, flags must not use up the budget that its functions need.
        if !flags_first {
            let found = flags_behind(bench, &scope, &mut objects).await;
            flags.extend(found.into_iter().map(|flag| flag.culprit));
        }
        flag::attach(bench, flags, objects, &mut culprits);
    }
    flag::credit_only_difference(bench, whole, &mut culprits);
    findings::rank(&mut culprits);
    let layout =
        if culprits.is_empty() { is_only_layout } else { culprits.iter().all(|c| c.layout) };
    Findings { culprits, stopped, spread, layout, uniform: None }
}

/// The flags behind a scope's slowdown. Its objects get the lowest `-O` level that shows it.
async fn flags_behind(
    bench: &Bench<'_>,
    scope: &Scope,
    objects: &mut [Culprit],
) -> Vec<flag::Flag> {
    let (flags, lowest) = flag::search(bench, scope, objects).await;
    objects.iter_mut().for_each(|object| object.lowest_optimisation.clone_from(&lowest));
    flags
}

/// Runs the levels below the object, and gives each culprit to the object that holds it.
async fn inside_objects(
    bench: &Bench<'_>,
    scope: &Scope,
    profiles: &Profiles,
    objects: &mut [Culprit],
) {
    let (functions, stopped) = function::search(bench, scope, profiles).await;
    for function in functions {
        let source = &bench.linker.unit(function.unit, Side::Bad).name;
        let holds = |object: &Culprit| object.name == *source || object.group.contains(source);
        let holder = objects.iter().position(holds).unwrap_or(0);
        objects[holder].culprits.push(inside_function(function).await);
    }
    for object in objects {
        findings::rank(&mut object.culprits);
        object.stopped.clone_from(&stopped);
        object.layout = stopped.is_none()
            && !object.culprits.is_empty()
            && object.culprits.iter().all(|function| function.layout);
    }
}

/// Runs the levels below the function.
async fn inside_function(found: FoundFunction<'_>) -> Culprit {
    let (FoundFunction { mut culprit, places, suspect, .. }, mut evidence) = (found, None);
    if let Some(suspect) = suspect {
        let passes;
        (passes, evidence) = Box::pin(pass::descend(&suspect, &culprit)).await;
        culprit.set_below(passes);
    }
    let places = places.get().await;
    if let Detail::Function(function) = &mut culprit.detail {
        (function.lines, function.inlined) = (hotspots::lines(&places), hotspots::inlined(&places));
        function.evidence = evidence;
    }
    culprit
}
