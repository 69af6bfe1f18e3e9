//! Compiles units again with other flags, and makes sure that nothing else changes with them.
//!
//! A replay stands for the build only if, unchanged, it gives the build's code. That is checked once
//! for a unit, when a level is about to use other code from it. If it does not, the unit is named
//! and its objects come from whole builds.

use std::collections::BTreeMap;

use futures::future;
use perfsect_model::{
    Digest, Side,
    build::{Object, Unit},
    options::{asks_for_native, choose_other_compile_inputs},
    spec::Compiler,
    task::{AddInputs, Breakage, Capture, CheckReplay, Compile, Emit, ReplayDifference, Tools},
};

use crate::{
    farm::{
        ends::{self, End},
        lab::{Lab, Trouble},
        linking::UnitId,
    },
    program::bench::Bench,
};

/// How a unit is compiled with some compiler, and the captured compile that this starts from.
pub struct Replay<'a> {
    pub compile: Compile,
    end: &'a End,
    unit: &'a Unit,
}

impl Replay<'_> {
    pub async fn difference(&self, lab: &Lab) -> Result<Option<ReplayDifference>, Trouble> {
        difference(lab, self.end, self.unit).await
    }
}

/// How an unchanged replay of a unit differs from what the build gave, if it does.
pub async fn difference(
    lab: &Lab,
    end: &End,
    unit: &Unit,
) -> Result<Option<ReplayDifference>, Trouble> {
    let Some(recipe) = unit.recipe else { return Ok(None) };
    lab.run(CheckReplay { recipe, tools: end.tools.clone(), built: unit.object }).await
}

/// A sentence that names the unit and the reason.
pub fn explain(name: &str, difference: &ReplayDifference) -> String {
    format!("Compiled again on its own, {name} {difference}.")
}

impl Bench<'_> {
    /// Compiles a unit by one side's recipe with some compiler.
    pub async fn compile(
        &self,
        (unit, side): (UnitId, Side),
        compiler: &Compiler,
        emit: Emit,
    ) -> Result<Digest, Trouble> {
        Ok(self.compile_all(&[unit], side, compiler, emit).await?[0])
    }

    /// The same for several units, in their order.
    pub async fn compile_all(
        &self,
        units: &[UnitId],
        side: Side,
        compiler: &Compiler,
        emit: Emit,
    ) -> Result<Vec<Digest>, Trouble> {
        let replayed = units.iter().map(|id| self.replayed(*id, side, compiler, emit));
        let replayed = future::try_join_all(replayed).await?;
        let mut rebuilt = Vec::new();
        if replayed.contains(&None) {
            let end = &self.linker.ends[side];
            let mixing = perfsect_objects::mixing_flags(end.build.family);
            let compiler = compiler.with(if emit == Emit::Object { &[] } else { mixing });
            let capture = Capture { compiler, ..end.capture.clone() };
            rebuilt = ends::capture(self.lab, capture).await?.reply.units;
        }
        let by_name = BTreeMap::from_iter(rebuilt.iter().map(|new| (&new.name, new)));
        let by_output =
            BTreeMap::from_iter(rebuilt.iter().map(|new| ((&new.name, &new.output), new)));
        let object = |(id, replayed): (&UnitId, Option<Digest>)| {
            let unit = self.linker.unit(*id, side);
            let twin = by_output.get(&(&unit.name, &unit.output)).or(by_name.get(&unit.name));
            replayed.or(twin.map(|twin| twin.object.blob)).ok_or_else(|| {
                let what = format!("with {compiler} the build has no object for {}", unit.name);
                Trouble::Broken(Breakage::unbuildable(what))
            })
        };
        units.iter().zip(replayed).map(object).collect()
    }

    /// None if no recipe can stand for the build with this compiler, as for code that is generated
    /// during a link.
    pub async fn replay(
        &self,
        (id, side): (UnitId, Side),
        compiler: &Compiler,
        emit: Emit,
    ) -> Result<Option<Replay<'_>>, Trouble> {
        let Some(side) = self.nearest_end(side, compiler) else { return Ok(None) };
        let (end, unit) = (&self.linker.ends[side], self.linker.unit(id, side));
        let Some(mut recipe) = unit.recipe else { return Ok(None) };
        if choose_other_compile_inputs(&end.tools.compiler.flags, &compiler.flags) {
            recipe = self.lab.run(AddInputs { recipe, tree: end.build.tree }).await?;
        }
        let tools = Tools { compiler: compiler.clone(), toolchain: end.tools.toolchain };
        Ok(Some(Replay { compile: Compile { recipe, tools, emit }, end, unit }))
    }

    /// The end whose recipes and fingerprint best cover what `compiler` will read: that of `side`,
    /// unless only the other one has the same search paths and macros, or knows the processor.
    fn nearest_end(&self, side: Side, compiler: &Compiler) -> Option<Side> {
        let ends = &self.linker.ends;
        let flags = |side: &Side| &ends[*side].tools.compiler.flags;
        let differ_only_in_flags = ends.good.capture.source.tree == ends.bad.capture.source.tree
            && ends.good.tools.compiler.has_same_drivers(&ends.bad.tools.compiler);
        [Some(side), differ_only_in_flags.then(|| side.other())]
            .into_iter()
            .flatten()
            .filter(|side| asks_for_native(flags(side)) || !asks_for_native(&compiler.flags))
            .min_by_key(|side| choose_other_compile_inputs(flags(side), &compiler.flags))
    }

    /// None if it takes a whole build.
    async fn replayed(
        &self,
        id: UnitId,
        side: Side,
        compiler: &Compiler,
        emit: Emit,
    ) -> Result<Option<Digest>, Trouble> {
        let nearest = self.nearest_end(side, compiler).unwrap_or(side);
        if emit == Emit::Object && *compiler == self.linker.ends[nearest].tools.compiler {
            return Ok(Some(self.linker.unit(id, nearest).object.blob));
        }
        let Some(replay) = self.replay((id, side), compiler, emit).await? else { return Ok(None) };
        let (object, difference) = match emit {
            // It only describes an object, which has been checked.
            Emit::MixableIr => (self.run_replay(&replay).await, None),
            Emit::Mixable => {
                let both = future::join(self.run_replay(&replay), replay.difference(self.lab));
                let (object, difference) = both.await;
                (object, difference?)
            }
            Emit::Object => match self.run_replay(&replay).await {
                Ok(same) if same.code == replay.unit.object.code => (Ok(same), None),
                other => (other, replay.difference(self.lab).await?),
            },
        };
        let Some(difference) = difference else { return Ok(Some(object?.blob)) };
        let why = explain(&replay.unit.name, &difference);
        self.lab
            .warn(format!("{why} Each way of compiling it takes a whole build, which is slow."));
        Ok(None)
    }

    async fn run_replay(&self, replay: &Replay<'_>) -> Result<Object, Trouble> {
        let lacks_a_file =
            |log: &str| ["No such file", "not found"].iter().any(|words| log.contains(words));
        match self.lab.run(replay.compile.clone()).await {
            // Any flag may define a macro, under which the source includes another header.
            Err(Trouble::Broken(breakage)) if lacks_a_file(&breakage.log) => {
                let all = AddInputs { recipe: replay.compile.recipe, tree: replay.end.build.tree };
                let recipe = self.lab.run(all).await?;
                self.lab.run(Compile { recipe, ..replay.compile.clone() }).await
            }
            outcome => outcome,
        }
    }
}
