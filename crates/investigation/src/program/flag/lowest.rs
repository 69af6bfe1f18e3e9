//! The lowest optimisation level at which a slowdown still shows. It is screened, not proven.

use perfsect_model::{Side, Sides};
use perfsect_search::Care;

use super::choices;
use crate::{
    farm::lab::on_both,
    program::{
        bench::{Bench, Scope},
        screener::{CodeVariant, Screener},
    },
};

/// A level shows the slowdown if it has this part of it.
const SHOWS: f64 = 0.4;

/// Goes down from the build's own level until the slowdown is gone. Where the sides' levels
/// differ, only the bad side's is lowered. None where that could not be measured.
pub async fn find(bench: &Bench<'_>, scope: &Scope) -> Option<String> {
    let (unit, compilers) = (*scope.units.first()?, &bench.bisect.compilers);
    let levels = Sides::from_fn(|side| {
        let unit = bench.linker.unit(unit, side);
        // Without a recipe, each try would take two whole builds.
        unit.recipe?;
        choices::level(&compilers[side].flags).or(unit.optimisation.clone()).or(Some("-O0".into()))
    });
    let levels = Sides { good: levels.good?, bad: levels.bad? };
    let floor = if levels.differ() { rank(&levels.good) + 1 } else { 0 };
    let mut lowest = levels.bad.clone();
    let screener = Screener::new(bench, scope.slowdown.rough());
    for rank in (floor..rank(&levels.bad)).rev() {
        let flag = format!("{}{rank}", bench.linker.ends.bad.build.conventions.level_option);
        let lowered = on_both(async |side| {
            let more = if side == Side::Good && levels.differ() { &[][..] } else { &[&flag] };
            let variant = bench.recompiled(scope, side, &compilers[side].with(more)).await;
            CodeVariant::linked(bench, variant.map_err(drop)?).await.ok_or(())
        });
        match screener.exceeds(lowered.await.ok()?.as_ref(), SHOWS, Care::Thorough).await {
            Some(true) if bench.lab.halt().is_none() => lowest = flag,
            Some(false) if bench.lab.halt().is_none() => break,
            _ => return None,
        }
    }
    Some(lowest)
}

/// Optimising for size counts as level 2, whose passes it mostly has.
fn rank(level: &str) -> u32 {
    match level.trim_start_matches("-Copt-level=").trim_start_matches("-O") {
        "0" => 0,
        "" | "1" | "g" => 1,
        "2" | "s" | "z" => 2,
        _ => 3,
    }
}
