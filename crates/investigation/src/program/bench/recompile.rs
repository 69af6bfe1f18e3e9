//! Compiles units again with other flags, and makes sure that nothing else changes with them.
//!
//! A replay stands for the build only if, unchanged, it gives the build's code. That is checked once
//! for a unit, when a level is about to use other code from it. If it does not, the unit is named
//! and its objects come from whole builds.

use futures::future;
use perfsect_model::{
    Digest, Side,
    build::{Form, Object, Unit},
    finding::{UnfaithfulReplay, Warning},
    options::{asks_for_native, choose_other_compile_inputs},
    spec::Compiler,
    task::{AddInputs, Breakage, Capture, Compile, Emit, ReplaceIntermediate, Tools},
};

use crate::{
    farm::{
        ends::{self, End},
        lab::{Lab, Trouble},
        linking::UnitId,
    },
    program::bench::Bench,
    shared::units,
};

/// Each unit whose code a link generates takes a link of all modules. One build gives all such units.
const MAX_LINKS: usize = 8;

/// How a unit is compiled with some compiler, and the captured compile that this starts from.
pub struct Recompile<'a> {
    pub compile: Compile,
    /// For code that a link generates, what it does so from.
    pub sources: Vec<Intermediate>,
    end: &'a End,
    unit: &'a Unit,
}

/// An input of a link's optimiser.
#[derive(Clone)]
pub struct Intermediate {
    pub slot: usize,
    pub name: String,
    pub compile: Compile,
    pub object: Digest,
}

impl Recompile<'_> {
    pub async fn difference(&self, lab: &Lab) -> Result<Option<UnfaithfulReplay>, Trouble> {
        self.end.check_replay(lab, self.unit).await
    }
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
        let links = units.iter().filter(|id| self.linker.unit(**id, side).form == Form::LinkTime);
        let is_build_quicker = emit != Emit::MixableIr && links.count() > MAX_LINKS;
        let nearest = self.nearest_end(side, compiler).unwrap_or(side);
        let is_as_built =
            emit == Emit::Object && *compiler == self.linker.ends[nearest].tools.compiler;
        let replayed = units.iter().map(async |id| {
            if is_as_built {
                Ok(Some(self.linker.unit(*id, nearest).object.blob))
            } else if is_build_quicker {
                Ok(None)
            } else {
                self.replayed(*id, side, compiler, emit).await
            }
        });
        let replayed = future::try_join_all(replayed).await?;
        let (mut rebuilt, mut twins) = (Vec::new(), Vec::new());
        if replayed.contains(&None) {
            let end = &self.linker.ends[side];
            let mixing = &end.build.conventions.mixing_flags[..];
            let compiler = compiler.with(if emit == Emit::Object { &[] } else { mixing });
            let capture = Capture { compiler, ..end.capture.clone() };
            rebuilt = ends::capture(self.lab, capture).await?.reply.units;
            twins = units::twins(&Vec::from_iter(&end.build.units), &Vec::from_iter(&rebuilt));
        }
        let object = |(id, replayed): (&UnitId, Option<Digest>)| {
            let unit = self.linker.unit(*id, side);
            let twin = || Some(rebuilt[twins[self.linker.position(*id, side)]?].object.blob);
            replayed.or_else(twin).ok_or_else(|| {
                let what = format!("with {compiler} the build has no object for {}", unit.name);
                Trouble::Broken(Breakage::unbuildable(what))
            })
        };
        units.iter().zip(replayed).map(object).collect()
    }

    /// None if no recipe can stand for the build with this compiler.
    pub async fn replay(
        &self,
        (id, side): (UnitId, Side),
        compiler: &Compiler,
        emit: Emit,
    ) -> Result<Option<Recompile<'_>>, Trouble> {
        let Some(side) = self.nearest_end(side, compiler) else { return Ok(None) };
        let (end, unit) = (&self.linker.ends[side], self.linker.unit(id, side));
        let Some(recipe) = unit.recipe else { return Ok(None) };
        let mut compile = self.adapted(end, recipe, compiler, emit).await?;
        let conventions = &end.build.conventions;
        let is_mixable = conventions.mixes_before_link && emit != Emit::Object;
        let is_as_built = !is_mixable && *compiler == end.tools.compiler;
        let source = async |(slot, unit): (usize, &Unit), recipe| {
            let emit = if is_mixable { Emit::Mixable } else { Emit::Object };
            let compile = self.adapted(end, recipe, compiler, emit).await?;
            let object =
                if is_as_built { unit.object } else { self.run_replay(end, &compile).await? };
            Ok(Intermediate { slot, name: unit.name.clone(), compile, object: object.blob })
        };
        let sources = end.build.sources_of(self.linker.position(id, side));
        let sources = sources.filter_map(|one| Some(source(one, one.1.recipe?)));
        let sources = future::try_join_all(sources).await?;
        if !sources.is_empty() && !is_as_built {
            let objects = sources.iter().map(|source| (source.slot, source.object)).collect();
            compile.recipe =
                self.lab.run(ReplaceIntermediate { recipe: compile.recipe, objects }).await?;
        }
        Ok(Some(Recompile { compile, sources, end, unit }))
    }

    /// One of an end's compiles, with another compiler.
    async fn adapted(
        &self,
        end: &End,
        mut recipe: Digest,
        compiler: &Compiler,
        emit: Emit,
    ) -> Result<Compile, Trouble> {
        if choose_other_compile_inputs(&end.tools.compiler.flags, &compiler.flags) {
            recipe = self.lab.run(AddInputs { recipe, tree: end.build.tree }).await?;
        }
        let tools = Tools { compiler: compiler.clone(), toolchain: end.tools.toolchain };
        Ok(Compile { recipe, tools, emit })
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
        let Some(replay) = self.replay((id, side), compiler, emit).await? else { return Ok(None) };
        let (object, difference) = match emit {
            // It only describes an object, which has been checked.
            Emit::MixableIr => (self.run_replay(replay.end, &replay.compile).await, None),
            Emit::Mixable => {
                let both = future::join(
                    self.run_replay(replay.end, &replay.compile),
                    replay.difference(self.lab),
                );
                let (object, difference) = both.await;
                (object, difference?)
            }
            Emit::Object => match self.run_replay(replay.end, &replay.compile).await {
                Ok(same) if same.code == replay.unit.object.code => (Ok(same), None),
                other => (other, replay.difference(self.lab).await?),
            },
        };
        let Some(difference) = difference else { return Ok(Some(object?.blob)) };
        self.lab.warn(Warning::WholeBuildsForUnit(difference));
        Ok(None)
    }

    async fn run_replay(&self, end: &End, compile: &Compile) -> Result<Object, Trouble> {
        let lacks_a_file =
            |log: &str| ["No such file", "not found"].iter().any(|words| log.contains(words));
        match self.lab.run(compile.clone()).await {
            // Any flag may define a macro, under which the source includes another header.
            Err(Trouble::Broken(breakage)) if lacks_a_file(&breakage.log) => {
                let all = AddInputs { recipe: compile.recipe, tree: end.build.tree };
                let recipe = self.lab.run(all).await?;
                self.lab.run(Compile { recipe, ..compile.clone() }).await
            }
            outcome => outcome,
        }
    }
}
