//! The compile that holds the culprit function, and a program for any way of altering it.
//!
//! Each altered compile gives up that one function, which is mixed into the good object. So any two
//! variants differ in this function alone, whatever else the alteration did to the file.

use futures::future;
use perfsect_model::{
    Digest, Side, Sides,
    finding::Stopped,
    pass::{Alteration, Listing, PassUnit, PipelinePart, Skip, origin},
    task::{
        Alter, Altered, Compile, Controlled, Emit, Function, ListFunctions, ListPasses, Mix,
        TakeControl,
    },
};

use super::SlowFunction;
use crate::{
    farm::{
        lab::{Trouble, on_both},
        linking::UnitId,
    },
    program::{screener::CodeVariant, turns::Turns},
};

/// The compile that holds the function.
pub struct CompileSite<'a> {
    pub suspect: &'a SlowFunction<'a>,
    pub unit: UnitId,
    pub controlled: Sides<Controlled>,
    /// The symbol whose passes are listed.
    pub function: String,
    mixing: &'a ListFunctions,
}

impl<'a> CompileSite<'a> {
    pub async fn new(suspect: &'a SlowFunction<'a>, place: usize) -> Result<Self, Stopped> {
        let unit = suspect.places[place].0;
        let compiles = on_both(async |side| Self::compile(suspect, unit, side).await).await?;
        Self::of_compiles(suspect, place, compiles).await
    }

    pub async fn of_compiles(
        suspect: &'a SlowFunction<'a>,
        place: usize,
        compiles: Sides<Compile>,
    ) -> Result<Self, Stopped> {
        let (SlowFunction { bench, .. }, (unit, mixing)) = (suspect, &suspect.places[place]);
        let prepared = on_both(async |side| {
            let compile = compiles[side].clone();
            let controlled = *bench.lab.run(TakeControl { compile }).await?;
            let plain =
                Alter { controlled: controlled.clone(), alteration: Alteration::Skip(vec![]) };
            Ok((controlled, bench.lab.run(plain).await?))
        });
        let prepared = prepared.await.map_err(|trouble| bench.timing.why_no_reply(trouble))?;
        // A helper that one side inlines is part of its caller there.
        let has_symbol =
            |side| prepared[side].1.functions.iter().any(|f| origin(f) == origin(&suspect.symbol));
        let function = if Side::BOTH.into_iter().all(has_symbol) {
            &suspect.symbol
        } else {
            &suspect.roots[0]
        };
        let controlled = prepared.map(|(controlled, _)| controlled);
        Ok(Self { suspect, unit: *unit, controlled, function: function.clone(), mixing })
    }

    /// The compile of a unit, if its replays give the function as the build has it.
    pub async fn compile(
        suspect: &SlowFunction<'_>,
        unit: UnitId,
        side: Side,
    ) -> Result<Compile, Stopped> {
        let SlowFunction { bench, compilers, symbols, .. } = suspect;
        let explain = |trouble| bench.timing.why_no_reply(trouble);
        let replay = bench.replay((unit, side), &compilers[side], Emit::Mixable).await;
        let replay =
            replay.map_err(explain)?.ok_or(match bench.linker.unit(unit, side).recipe {
                Some(_) => Stopped::NoCompileForProcessor,
                None => Stopped::PassesRunInLink,
            })?;
        let is_member = |function: &Function| symbols.contains(&function.symbol);
        match replay.difference(bench.lab).await.map_err(explain)? {
            Some(replay)
                if replay.difference.functions.as_ref().is_none_or(|f| f.iter().any(is_member)) =>
            {
                Err(Stopped::ReplayDiffers(replay))
            }
            _ => Ok(replay.compile),
        }
    }

    /// None if calls reach the function's group by more than one symbol.
    pub fn turns(&self) -> Option<Turns<'a>> {
        let SlowFunction { bench, roots, symbols, .. } = self.suspect;
        let [entry] = &roots[..] else { return None };
        Some(Turns { bench, unit: self.unit, entry, helpers: symbols })
    }

    pub async fn alter(&self, side: Side, alteration: Alteration) -> Result<Altered, Trouble> {
        let controlled = self.controlled[side].clone();
        self.suspect.bench.lab.run(Alter { controlled, alteration }).await
    }

    pub async fn list(&self, side: Side, skips: Vec<Skip>) -> Result<Listing, Trouble> {
        let (controlled, function) = (self.controlled[side].clone(), self.function.clone());
        let mut listing =
            self.suspect.bench.lab.run(ListPasses { controlled, function, skips }).await?;
        // Inlining is over by then, so the back end's executions on a helper concern only its own
        // copy.
        listing.executions.retain(|execution| match (execution.stage, &execution.id.unit) {
            (PipelinePart::Back, PassUnit::Function(unit)) => {
                origin(unit) == origin(&self.function)
            }
            _ => true,
        });
        Ok(listing)
    }

    /// None if the compile fails, or leaves no function to take.
    pub async fn variant(&self, side: Side, alteration: Alteration) -> Option<CodeVariant> {
        let roots = &self.suspect.roots;
        let (altered, plain) = future::try_join(
            self.alter(side, alteration),
            self.alter(side, Alteration::Skip(Vec::new())),
        )
        .await
        .ok()?;
        if roots
            .iter()
            .any(|root| plain.functions.contains(root) && !altered.functions.contains(root))
        {
            return None;
        }
        self.with_function_of(side, altered.blob).await
    }

    /// The good side, with the function as one side's compile has it in `object`.
    async fn with_function_of(&self, side: Side, object: Digest) -> Option<CodeVariant> {
        let SlowFunction { bench, roots, background, .. } = self.suspect;
        let ListFunctions { objects, ir, grain } = *self.mixing;
        let functions = ListFunctions {
            objects: Sides { good: objects.good, bad: object },
            // It only vouches for how statics are called. Where that is wrong, the check fails.
            ir: Sides { good: ir.good, bad: ir[side] },
            grain,
        };
        let groups = bench.lab.run(functions.clone()).await.ok()?;
        let from_bad = (0..groups.len()).filter(|index| {
            let mut members = groups[*index].functions.iter().chain(&groups[*index].private);
            members.any(|member| roots.contains(&member.symbol))
        });
        let mix = match from_bad.collect::<Vec<_>>() {
            // One form for every compile that leaves the function as the good side has it.
            none if none.is_empty() => Mix { functions: self.mixing.clone(), from_bad: none },
            from_bad => Mix { functions, from_bad },
        };
        let mixed = bench.lab.run(mix).await.ok()?;
        Some(CodeVariant { program: background.with([(self.unit, mixed.blob)]), code: mixed.code })
    }

    /// Whether the function level's proof compared these very variants. It did not if the function
    /// has copies in other files, or is compiled apart.
    pub async fn are_as_proven(&self, ends: &Sides<CodeVariant>) -> bool {
        let proven = on_both(async |side| {
            Ok::<_, ()>(
                self.with_function_of(side, self.mixing.objects[side]).await.ok_or(())?.code,
            )
        });
        self.suspect.places.len() == 1
            && self.suspect.background.rest.is_none()
            && proven.await == Ok(ends.as_ref().map(|end| end.code))
    }

    /// Whether an alteration of the bad compile leaves all other functions of the file as they are.
    pub async fn changes_only_function(&self, alteration: &Alteration) -> Option<bool> {
        let plain = self.alter(Side::Bad, Alteration::Skip(Vec::new())).await.ok()?;
        let altered = self.alter(Side::Bad, alteration.clone()).await.ok()?;
        let ListFunctions { ir, grain, .. } = *self.mixing;
        let objects = Sides { good: plain.blob, bad: altered.blob };
        let task = ListFunctions { objects, ir: Sides::from_fn(|_| ir.bad), grain };
        let groups = self.suspect.bench.lab.run(task).await.ok()?;
        let is_own = |function: &Function| self.suspect.symbols.contains(&function.symbol);
        Some(groups.iter().all(|group| group.functions.iter().chain(&group.private).any(is_own)))
    }
}
