//! Chooses a function where code of the two sides cannot be in one program, as with two releases of
//! rustc. Profiles of the ends are matched by demangled names. Only a pass can then prove the choice.

use std::collections::BTreeSet;

use perfsect_model::{
    Side, Sides,
    finding::{Basis, Culprit, FunctionDetail, Note, Proof},
    is_short_for,
    pass::origin,
    spec::Start,
    task::{Emit, Locate, Profiled, Profiler},
};

use super::{FoundFunction, naming};
use crate::{
    farm::linking::{UnitId, Variant},
    program::{
        bench::{Bench, Scope},
        hotspots::{self, PlaceProfiles, Wanted},
        pass::SlowFunction,
    },
};

/// A small slowdown is sampled for longer, but at most this many times as long as a doubling.
const MAX_LONGER: f64 = 30.0;

/// The function that has most of the extra time.
pub struct ProfiledFunction {
    pub name: String,
    /// Of the whole slowdown.
    pub share: f64,
    /// Where the good side spends that time: in its namesake, or in a caller that inlines it.
    twin: String,
}

impl ProfiledFunction {
    /// `ratio` is the slowdown of the ends.
    pub async fn find(bench: &Bench<'_>, ratio: f64, start: Option<&Start>) -> Option<Self> {
        let wanted = |profiler| {
            let usual = Wanted::detailed(&[], profiler);
            Wanted {
                enough: usual.enough.mul_f64((ratio - 1.0).recip().clamp(1.0, MAX_LONGER)),
                ..usual
            }
        };
        let ends = Sides::from_fn(Variant::end);
        let given = match start {
            Some(Start::Function(name)) => Some(name.as_str()),
            Some(Start::Object(_)) | None => None,
        };
        let pick = |profiles: &Sides<Profiled>, ratio| Self::in_profiles(profiles, ratio, given);
        naming::from_profiles(bench, (&ends, ratio), wanted, pick).await
    }

    fn in_profiles(profiles: &Sides<Profiled>, ratio: f64, given: Option<&str>) -> Option<Self> {
        let names = BTreeSet::from_iter(profiles.bad.functions.keys().map(String::as_str));
        let totals = profiles.as_ref().map(|profile| profile.functions.values().sum::<f64>());
        // In units of the good side's whole time.
        let time = |side, name: &str| {
            let scale = if side == Side::Bad { ratio } else { 1.0 };
            scale * profiles[side].functions.get(name).unwrap_or(&0.0) / totals[side]
        };
        let extra = |name: &str| time(Side::Bad, name) - time(Side::Good, name);
        let name = match given {
            Some(given) => {
                let meant =
                    names.into_iter().filter(|name| is_short_for(given, name) && extra(name) > 0.0);
                meant.max_by(|a, b| extra(a).total_cmp(&extra(b)))?
            }
            None => naming::slowest(profiles, ratio, &names)?,
        };
        let lost_most = profiles.good.functions.keys().min_by(|a, b| extra(a).total_cmp(&extra(b)));
        let twin = if time(Side::Good, name) > 0.0 { name } else { lost_most? };
        let share = (extra(name) / (ratio - 1.0)).min(1.0);
        Some(Self { name: name.to_owned(), share, twin: twin.to_owned() })
    }

    pub fn is_of_standard_library(&self, bench: &Bench) -> bool {
        let starts = &bench.linker.ends.bad.build.conventions.standard_library;
        starts.iter().any(|start| self.name.trim_start_matches(['<', '&']).starts_with(start))
    }

    pub fn culprit(&self, ratio: f64, symbol: Option<String>) -> Culprit {
        let own = 1.0 + self.share * (ratio - 1.0);
        let proof = Proof::Estimated { effect: own, removed: own, basis: Basis::Profiles };
        let detail = FunctionDetail { symbol, ..FunctionDetail::default() };
        Culprit {
            notes: vec![Note::SidesDoNotMix],
            ..Culprit::new(detail, self.name.clone(), self.share, proof)
        }
    }

    /// The unit that holds it, and its symbol on each side. The good side may have none in that unit,
    /// and then has the bad side's.
    pub async fn locate(&self, bench: &Bench<'_>) -> Option<(UnitId, Sides<String>)> {
        let units = Vec::from_iter(bench.linker.units());
        let (unit, bad) = hottest(bench, Side::Bad, &units, &self.name).await?;
        let good = hottest(bench, Side::Good, &[unit], &self.twin).await;
        Some((unit, Sides { good: good.map_or(bad.clone(), |(_, symbol)| symbol), bad }))
    }

    /// `scope` has the unit that [`Self::locate`] gave.
    pub fn found<'a>(
        &self,
        bench: &'a Bench<'a>,
        scope: &'a Scope,
        symbol: Sides<String>,
    ) -> FoundFunction<'a> {
        let mut culprit = self.culprit(scope.slowdown.estimate.exp(), Some(symbol.bad.clone()));
        culprit.notes.extend(self.is_of_standard_library(bench).then_some(Note::OfStandardLibrary));
        let (unit, symbols) = (scope.units[0], vec![symbol.bad.clone(), symbol.good.clone()]);
        let places = PlaceProfiles::new(bench, scope, symbols.clone());
        let suspect = SlowFunction {
            bench,
            background: scope.background.clone(),
            places: vec![(unit, None)],
            symbol: symbol.map(|symbol| origin(&symbol).to_owned()),
            roots: Vec::new(),
            symbols,
            compilers: scope.compilers.clone(),
            // How a crate is divided into codegen units decides much of what is inlined.
            emit: Emit::Object,
            profiles: places.clone(),
        };
        let is_wanted = bench.reaches(perfsect_model::spec::Level::Pass);
        FoundFunction { culprit, unit, places, suspect: is_wanted.then_some(suspect) }
    }
}

/// The instances of a generic function, and the closures of any, share a name.
async fn hottest(
    bench: &Bench<'_>,
    side: Side,
    units: &[UnitId],
    name: &str,
) -> Option<(UnitId, String)> {
    let objects = units.iter().map(|id| bench.linker.unit(*id, side).object.blob).collect();
    let mut found = bench.lab.run(Locate { objects, names: vec![name.into()] }).await.ok()?;
    found.retain(|(_, function)| function.name == name);
    if found.len() > 1 {
        let symbols = Vec::from_iter(found.iter().map(|(_, function)| function.symbol.clone()));
        let wanted = Wanted::detailed(&symbols, Profiler::Sampling);
        let samples = hotspots::profile(bench, &Variant::end(side), wanted).await.ok()?.samples;
        found.sort_by_key(|(_, one)| samples.get(&one.symbol).map(|at| at.values().sum::<u64>()));
    }
    found.pop().map(|(index, function)| (units[index], function.symbol))
}
