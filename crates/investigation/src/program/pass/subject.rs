//! The culprit function under control: its passes on both sides, and a program for any way of
//! compiling it.
//!
//! Each altered compile gives up that one function, which is mixed into the good object. So any two
//! variants differ in this function alone, whatever else the alteration did to the file.

use std::{cell::RefCell, collections::BTreeMap};

use futures::future;
use perfsect_model::{
    Digest, Side, Sides,
    experiment::Experiment,
    finding::{Estimate, Intervals, Stopped},
    pass::{Alteration, Listing, PassUnit, PipelinePart, Skip, origin},
    task::{
        Alter, Altered, Compile, Controlled, Emit, Function, ListFunctions, ListPasses, Mix,
        TakeControl,
    },
};
use perfsect_search::{Care, Interval};

use super::{SlowFunction, sweep::Candidate};
use crate::program::screener::{CodeVariant, Pair, Screener, codes};
use crate::{
    farm::{
        lab::{Trouble, on_both},
        linking::UnitId,
        timing::{Compared, Slowdown, Stake, VANISHED},
    },
    program::bench::Bench,
};

/// A variant counts as having changed sides once it has crossed this part of the gap.
pub const HALFWAY: f64 = 0.5;
/// Moving this part of the gap counts as moving all of it.
pub const NEARLY_ALL: f64 = 0.7;
/// Fresh pairs must show at least this part of the gap.
const MIN_PROVEN: f64 = 0.4;

pub struct PassSubject<'a> {
    pub bench: &'a Bench<'a>,
    pub site: CompileSite<'a>,
    pub listings: Sides<Listing>,
    pub ends: Sides<CodeVariant>,
    pub screener: Screener<'a>,
    /// Every variant that was asked for, for the evidence.
    pub attempts: RefCell<Vec<Attempt>>,
    /// All disabled passes that seemed to close the gap.
    pub candidates: RefCell<Vec<Candidate>>,
    /// By the code of their two variants. One proof serves all that give the same code.
    proofs: RefCell<BTreeMap<[Digest; 2], (Slowdown, f64)>>,
}

/// The compile that holds the function.
pub struct CompileSite<'a> {
    pub suspect: &'a SlowFunction<'a>,
    pub unit: UnitId,
    pub controlled: Sides<Controlled>,
    /// The symbol whose passes are listed.
    pub function: String,
    mixing: &'a ListFunctions,
}

#[derive(Clone)]
pub struct Attempt {
    pub side: Side,
    pub what: String,
    pub variant: Option<CodeVariant>,
}

/// What fresh pairs showed of a variant.
#[derive(Clone)]
pub struct PassProof {
    pub experiment: Experiment,
    pub slowdown: Slowdown,
    /// The part of the function's slowdown that this is.
    pub part: f64,
}

impl<'a> CompileSite<'a> {
    pub async fn new(suspect: &'a SlowFunction<'a>, place: usize) -> Result<Self, Stopped> {
        let (SlowFunction { bench, .. }, (unit, mixing)) = (suspect, &suspect.places[place]);
        let compiles = on_both(async |side| Self::compile(suspect, *unit, side).await).await?;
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
    async fn compile(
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
    /// has copies in other files.
    async fn are_as_proven(&self, ends: &Sides<CodeVariant>) -> bool {
        let proven = on_both(async |side| {
            Ok::<_, ()>(
                self.with_function_of(side, self.mixing.objects[side]).await.ok_or(())?.code,
            )
        });
        self.suspect.places.len() == 1 && proven.await == Ok(ends.as_ref().map(|end| end.code))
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

impl<'a> PassSubject<'a> {
    /// `proven` is what the function level proved.
    pub async fn new(
        site: CompileSite<'a>,
        proven: &Intervals,
    ) -> Result<Self, (CompileSite<'a>, Stopped)> {
        let (bench, slowdown) = (site.suspect.bench, Slowdown::of(proven));
        let value = proven.effect.ratio.ln().midpoint(proven.removed.ratio.ln());
        let screener = Screener::new(bench, Estimate { value, ..slowdown.interval.rough() });
        let mut proofs = BTreeMap::new();
        let prepared = async {
            let supports = site.controlled.as_ref().map(|controlled| controlled.support);
            if supports.map(|support| support.family).differ() {
                return Err(Stopped::OtherFamily);
            }
            if !supports.bad.can_skip() {
                return Err(Stopped::CannotDisablePasses);
            }
            let plain =
                async |side| site.variant(side, Alteration::Skip(Vec::new())).await.ok_or(());

            let ends = on_both(plain).await.map_err(|()| Stopped::VanishesWhenRecompiled)?;
            let are_as_proven = site.are_as_proven(&ends).await;
            if !are_as_proven {
                screener.size(ends.as_ref()).await;
            }
            screener.calibrate(ends.as_ref()).await;
            if are_as_proven {
                proofs.insert(codes(ends.as_ref()), (slowdown, 1.0));
            } else if screener.exceeds(ends.as_ref(), VANISHED, Care::Thorough).await != Some(true)
            {
                return Err(Stopped::VanishesWhenRecompiled);
            }
            let listings = on_both(async |side| site.list(side, Vec::new()).await).await;
            Ok((ends, listings.map_err(|trouble| bench.timing.why_no_reply(trouble))?))
        };
        let prepared = prepared.await;
        match prepared {
            Ok((ends, listings)) => Ok(Self {
                bench,
                site,
                listings,
                ends,
                screener,
                attempts: RefCell::default(),
                candidates: RefCell::default(),
                proofs: RefCell::new(proofs),
            }),
            Err(why) => Err((site, why)),
        }
    }

    pub async fn variant(
        &self,
        side: Side,
        alteration: Alteration,
        what: String,
    ) -> Option<CodeVariant> {
        let variant = self.site.variant(side, alteration).await;
        // After a halt every compile fails, which says nothing about the variant.
        if variant.is_some() || self.bench.lab.halt().is_none() {
            self.attempts.borrow_mut().push(Attempt { side, what, variant: variant.clone() });
        }
        variant
    }

    /// A variant of one side against that side's end, in the order that makes a move towards the
    /// other side positive.
    pub fn against_end<'t>(&'t self, side: Side, variant: &'t CodeVariant) -> Pair<'t> {
        match side {
            Side::Good => Sides { good: &self.ends.good, bad: variant },
            Side::Bad => Sides { good: variant, bad: &self.ends.bad },
        }
    }

    pub fn are_ends(&self, pair: Pair) -> bool {
        codes(pair) == codes(self.ends.as_ref())
    }

    /// Whether a variant of one side is nearer to the other. None if it is broken.
    pub async fn changes_sides(&self, side: Side, variant: &CodeVariant) -> Option<bool> {
        self.screener.exceeds(self.against_end(side, variant), HALFWAY, Care::Thorough).await
    }

    /// Whether a variant with less turned off than a candidate has nearly all of its effect.
    pub async fn does_as_much(&self, candidate: &Candidate, variant: &CodeVariant) -> bool {
        let pair = self.against_end(candidate.disabled.side, variant);
        let part = NEARLY_ALL * candidate.movement.min(1.0);
        variant.code == candidate.variant.code
            || self.screener.exceeds(pair, part, Care::Quick).await == Some(true)
    }

    /// What is proven already of two variants with this code.
    pub fn proof(&self, pair: Pair<'_>) -> Option<PassProof> {
        let (slowdown, part) = *self.proofs.borrow().get(&codes(pair))?;
        let experiment = self.bench.experiment_on(pair.map(|variant| &variant.program));
        Some(PassProof { experiment, slowdown, part })
    }

    /// Keeps a proof for all variants that have the same code.
    pub fn remember(&self, pair: Pair<'_>, slowdown: Slowdown, part: f64) -> Option<PassProof> {
        self.proofs.borrow_mut().insert(codes(pair), (slowdown, part));
        self.proof(pair)
    }

    /// Times two variants on fresh pairs and layouts. The ratio drifts, so their part of the gap is
    /// weighed against the rest of it at the same time.
    pub async fn prove(&self, pair: Pair<'_>) -> Option<PassProof> {
        // After a halt, the search that chose this pair may be unfinished.
        if self.bench.lab.halt().is_some() {
            return None;
        }
        if let Some(proof) = self.proof(pair) {
            return Some(proof);
        }
        let gap = self.screener.gap();
        let expected = Interval { estimate: gap, low: gap, high: gap };
        let proving =
            self.bench.compare(&pair.good.program, &pair.bad.program, expected, Stake::Claim);
        let below = Sides { good: &self.ends.good, bad: pair.good };
        let above = Sides { good: pair.bad, bad: &self.ends.bad };
        let rest = future::join_all([below, above].map(|p| self.screener.size(p)));
        let (Compared::Worse(slowdown), rest) = future::join(proving, rest).await else {
            return None;
        };
        let effect = slowdown.interval.estimate;
        // A rest that could not be timed is not a rest of nothing.
        let rest = rest.into_iter().sum::<Option<f64>>().map_or(gap - effect, |rest| rest * gap);
        let part = effect / (effect + rest.max(0.0));
        let is_enough = effect >= MIN_PROVEN * gap || part >= HALFWAY;
        if is_enough { self.remember(pair, slowdown, part) } else { None }
    }

    /// The object that a variant's program holds in place of the culprit's.
    pub fn object(&self, variant: &CodeVariant) -> Digest {
        variant.program.objects[&self.site.unit]
    }
}
