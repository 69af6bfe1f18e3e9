//! The function level. A change is a function, or a group that must move together.

mod changes;
mod culprits;
mod naming;
mod profiled;

use changes::Functions;
use futures::future;
use perfsect_model::{
    Digest, Side, Sides,
    build::Form,
    finding::{Culprit, Stopped},
    spec::Level,
    task::Grain,
};
use perfsect_search::{Rest, Subset};
pub use profiled::ProfiledFunction;

use crate::{
    farm::{
        linking::{UnitId, Variant},
        timing::{Compared, Stake},
    },
    program::{
        bench::{Bench, Scope},
        hotspots::{Leader, PlaceProfiles, Profiles},
        level::{Changes, Narrowed},
        pass,
    },
};

/// Functions that together give less than this of their objects' slowdown leave a rest to mention.
const ENOUGH: f64 = 0.7;

/// Whether the functions are as the build has them, or with their helpers out of line.
#[derive(Clone, Copy, PartialEq)]
enum Inlining {
    AsBuilt,
    Off,
    /// As built, also where a crate has several codegen units. Otherwise it is given one.
    WithinCodegenUnits,
}

impl Inlining {
    fn flags(self) -> &'static [&'static str] {
        if self == Self::Off { &["-fno-inline"] } else { &[] }
    }
}

/// A culprit function, with what the levels around it need.
pub struct FoundFunction<'a> {
    pub culprit: Culprit,
    /// A unit that holds it.
    pub unit: UnitId,
    /// For its lines.
    pub places: PlaceProfiles<'a>,
    /// None if its passes are not to be searched.
    pub suspect: Option<pass::SlowFunction<'a>>,
}

/// One way to divide a scope into functions, and what a search of those proved.
struct FunctionSearch<'a> {
    functions: Functions<'a>,
    inlining: Inlining,
    narrowed: Narrowed,
}

/// The functions behind a scope's slowdown, and why they do not explain all of it.
pub async fn search<'a>(
    bench: &'a Bench<'a>,
    scope: &'a Scope,
    profiles: &'a Profiles,
) -> (Vec<FoundFunction<'a>>, Option<Stopped>) {
    bench.lab.enter(Level::Function);
    let mut searched = search_with(bench, scope, profiles, Inlining::AsBuilt).await;
    let share = searched.as_ref().map_or(0.0, |searched| searched.narrowed.share);
    let was_joined = |id: &UnitId| bench.linker.unit(*id, Side::Bad).form == Form::Compiled;
    if bench.linker.ends.bad.build.conventions.compiles_crates
        && scope.units.iter().any(was_joined)
        && share < ENOUGH * scope.share
    {
        let split = search_with(bench, scope, profiles, Inlining::WithinCodegenUnits).await;
        if searched.is_err() || split.as_ref().is_ok_and(|split| split.narrowed.share > share) {
            searched = split;
        }
    }
    let mut searched = match searched {
        Ok(searched) => searched,
        Err(why) => return (Vec::new(), Some(why)),
    };
    if searched.narrowed.conclusion.rest == Rest::Spread
        && let Ok(again) = search_with(bench, scope, profiles, Inlining::Off).await
        && again.narrowed.explained() > searched.narrowed.explained()
    {
        searched = again;
    }
    let is_partial =
        searched.narrowed.share < ENOUGH * scope.share && searched.inlining == Inlining::AsBuilt;
    let stopped =
        searched.narrowed.stopped.take().or(is_partial.then_some(Stopped::PartlyVanishes));
    (searched.culprits().await, stopped)
}

/// The function that has nearly all of the profiles' extra time, if there is one. With it come the
/// good end with its bad code, and the bad end with its good code.
pub async fn guess(
    bench: &Bench<'_>,
    scope: &Scope,
    profiles: &Profiles,
) -> Option<(Digest, [Variant; 2])> {
    if why_impossible(bench, scope, Inlining::AsBuilt).is_some() {
        return None;
    }
    let functions =
        Functions::list(bench, scope, profiles, Inlining::AsBuilt, Grain::Fine).await.ok()?;
    let Leader::Clear(change) = profiles.leader(functions.seconds()) else { return None };
    let alone = Subset::from_iter([change]);
    let others = Subset::all(functions.count()).without(&alone);
    let variants = future::try_join(functions.variant(&alone), functions.variant(&others));
    let (added, removed) = variants.await.ok()?;
    Some((functions.identity(change), [added, Variant { link: Side::Bad, ..removed }]))
}

/// For a slowdown that is spread over many objects: helpers that they all inline.
pub async fn shared_helpers<'a>(
    bench: &'a Bench<'a>,
    scope: &'a Scope,
    profiles: &'a Profiles,
) -> Vec<FoundFunction<'a>> {
    bench.lab.enter(Level::Function);
    match search_with(bench, scope, profiles, Inlining::Off).await {
        Ok(searched) => searched.culprits().await,
        Err(_) => Vec::new(),
    }
}

/// Searches fine groups of functions, and coarse ones where mixing the fine ones breaks the
/// program.
async fn search_with<'a>(
    bench: &'a Bench<'a>,
    scope: &'a Scope,
    profiles: &'a Profiles,
    inlining: Inlining,
) -> Result<FunctionSearch<'a>, Stopped> {
    if let Some(why) = why_impossible(bench, scope, inlining) {
        return Err(why);
    }
    let attempt = async |grain| {
        let functions = Functions::list(bench, scope, profiles, inlining, grain).await;
        let functions = functions.map_err(|trouble| bench.timing.why_no_reply(trouble))?;
        match bench.explain(&functions, scope).await {
            Ok(narrowed) => Ok(FunctionSearch { functions, inlining, narrowed }),
            Err(Stopped::NotReproduced(_)) => Err(why_gone(&functions).await),
            Err(why) => Err(why),
        }
    };
    match attempt(Grain::Fine).await {
        Err(Stopped::BrokenVariant(_)) => attempt(Grain::Coarse).await,
        Ok(fine) if fine.narrowed.conclusion.rest == Rest::Unbuildable => {
            match attempt(Grain::Coarse).await {
                Ok(coarse) if coarse.narrowed.explained() > fine.narrowed.explained() => Ok(coarse),
                _ => Ok(fine),
            }
        }
        searched => searched,
    }
}

/// Why taking every function from the bad side is not slow.
async fn why_gone(Functions { bench, scope, units, .. }: &Functions<'_>) -> Stopped {
    let Sides { good, bad } = Sides::from_fn(|side| {
        scope.background.with(units.iter().map(|unit| (unit.id, unit.sides.objects[side])))
    });
    match bench.compare(&good, &bad, scope.slowdown, Stake::Steering).await {
        Compared::Worse(_) => Stopped::OnlyDataDiffers,
        Compared::NotWorse => Stopped::VanishesWhenSplit,
        other => bench.timing.why_not(other),
    }
}

fn why_impossible(bench: &Bench, scope: &Scope, inlining: Inlining) -> Option<Stopped> {
    let units =
        scope.units.iter().flat_map(|id| Side::BOTH.map(|side| bench.linker.unit(*id, side)));
    let forms: Vec<Form> = units.map(|unit| unit.form).collect();
    if forms.is_empty() {
        Some(Stopped::LinkHasNoFunctions)
    } else if forms.contains(&Form::Intermediate) {
        Some(Stopped::CodeMadeInLink)
    } else if forms.iter().all(|form| *form == Form::Assembled) {
        Some(Stopped::Assembly)
    } else if inlining == Inlining::Off
        && !bench.linker.ends.bad.build.conventions.can_disable_inlining
    {
        Some(Stopped::CannotDisableInlining)
    } else {
        None
    }
}
