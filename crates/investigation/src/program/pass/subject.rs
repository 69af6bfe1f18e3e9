//! The culprit function under control: its passes on both sides, and the means to screen and to prove
//! its variants.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
};

use futures::future;
use perfsect_model::{
    Digest, Side, Sides,
    experiment::Experiment,
    finding::{Estimate, Intervals, Stopped},
    pass::{Alteration, Listing},
};
use perfsect_search::{Care, Interval, Screened};

use super::{site::CompileSite, sweep::Candidate};
use crate::{
    farm::{
        lab::on_both,
        timing::{Compared, Slowdown, Stake, VANISHED},
    },
    program::{
        bench::Bench,
        screener::{CodeVariant, Pair, Screener, codes},
    },
};

/// A variant counts as having changed sides once it has crossed this part of the gap.
pub const HALFWAY: f64 = 0.5;
/// Moving this part of the gap counts as moving all of it.
pub const NEARLY_ALL: f64 = 0.7;
/// Fresh pairs must show at least this part of the gap.
const MIN_PROVEN: f64 = 0.4;

pub struct PassSubject<'a> {
    pub bench: &'a Bench<'a>,
    pub site: &'a CompileSite<'a>,
    /// The same function compiled apart from a large file, where variants are cheaper.
    pub isolated: Option<&'a PassSubject<'a>>,
    pub listings: Sides<Listing>,
    pub ends: Sides<CodeVariant>,
    pub whole_runs: Screener<'a>,
    by_turns: Option<Screener<'a>>,
    /// Whole runs have refuted what turns showed.
    turns_misled: Cell<bool>,
    /// Every variant that was asked for, for the evidence.
    pub attempts: RefCell<Vec<Attempt>>,
    /// All disabled passes that seemed to close the gap.
    pub candidates: RefCell<Vec<Candidate>>,
    /// By the code of their two variants. One proof serves all that give the same code.
    proofs: RefCell<BTreeMap<[Digest; 2], (Slowdown, f64)>>,
}

#[derive(Clone)]
pub struct Attempt {
    pub side: Side,
    pub what: String,
    pub variant: Option<CodeVariant>,
}

/// Fresh pairs showed too little of the gap, or a broken variant.
struct Refuted;

/// What fresh pairs showed of a variant.
#[derive(Clone)]
pub struct PassProof {
    pub experiment: Experiment,
    pub slowdown: Slowdown,
    /// The part of the function's slowdown that this is.
    pub part: f64,
}

impl<'a> PassSubject<'a> {
    /// `proven` is what the function level proved.
    pub async fn new(
        site: &'a CompileSite<'a>,
        proven: &Intervals,
        isolated: Option<&'a Self>,
    ) -> Result<Self, Stopped> {
        let supports = site.controlled.as_ref().map(|controlled| controlled.support);
        let is_one_family = !supports.map(|support| support.family).differ();
        if !supports.bad.can_skip() {
            return Err(Stopped::CannotDisablePasses);
        }
        let plain = async |side| site.variant(side, Alteration::Skip(Vec::new())).await.ok_or(());
        let ends = on_both(plain).await.map_err(|()| Stopped::VanishesWhenRecompiled)?;

        let (bench, slowdown) = (site.suspect.bench, Slowdown::of(proven));
        let value = proven.effect.ratio.ln().midpoint(proven.removed.ratio.ln());
        let whole_runs = Screener::new(bench, Estimate { value, ..slowdown.interval.rough() });
        let are_as_proven = site.are_as_proven(&ends).await;
        let calibrate = async {
            let by_turns = async { Screener::by_turns(site.turns()?, ends.as_ref(), value).await };
            let by_turns = by_turns.await;
            if let Some(by_turns) = &by_turns {
                by_turns.calibrate(ends.as_ref()).await;
            }
            if !are_as_proven {
                whole_runs.size(ends.as_ref()).await;
            }
            if !are_as_proven || by_turns.is_none() {
                whole_runs.calibrate(ends.as_ref()).await;
            }
            let shows = are_as_proven
                || whole_runs.exceeds(ends.as_ref(), VANISHED, Care::Thorough).await == Some(true);
            shows.then_some(by_turns).ok_or(Stopped::VanishesWhenRecompiled)
        };
        let list_side = async |side| match side {
            Side::Good if !is_one_family => Ok(Listing::default()),
            Side::Good if !bench.linker.sides_mix() => {
                Ok(site.list(side, Vec::new()).await.unwrap_or_default())
            }
            _ => site.list(side, Vec::new()).await,
        };
        let list = async {
            match isolated {
                Some(isolated) => Ok(isolated.listings.clone()),
                None => on_both(list_side).await,
            }
            .map_err(|trouble| bench.timing.why_no_reply(trouble))
        };
        let (by_turns, listings) = future::try_join(calibrate, list).await?;
        let proof = are_as_proven.then(|| (codes(ends.as_ref()), (slowdown, 1.0)));
        Ok(Self {
            bench,
            site,
            isolated,
            listings,
            ends,
            whole_runs,
            by_turns,
            turns_misled: Cell::new(false),
            attempts: RefCell::default(),
            candidates: RefCell::default(),
            proofs: RefCell::new(BTreeMap::from_iter(proof)),
        })
    }

    /// Whether the good side has passes to set beside the bad side's. It has none if it is of another
    /// family, or has the function in another unit.
    pub fn are_comparable(&self) -> bool {
        !self.listings.good.executions.is_empty()
    }

    /// Where variants are cheapest.
    pub fn searched(&self) -> &Self {
        self.isolated.unwrap_or(self)
    }

    /// For variants of the function.
    pub fn screener(&self) -> &Screener<'a> {
        self.by_turns.as_ref().filter(|_| !self.turns_misled.get()).unwrap_or(&self.whole_runs)
    }

    /// What `search` gives. If it was steered by turns and they may have misled it, it is repeated with
    /// whole runs.
    pub async fn steer<T, E>(&self, search: impl AsyncFn() -> Result<T, E>) -> Result<T, E> {
        let (by_turns, found) = (self.screener().takes_turns(), search().await);
        let missed_any = by_turns && found.is_ok() && self.turns_missed_any().await;
        let is_in_doubt = by_turns && (found.is_err() || self.turns_misled.get());
        let is_halted = || self.bench.lab.halt().is_some();
        if !missed_any && (!is_in_doubt || is_halted()) {
            return found;
        }
        self.turns_misled.set(true);
        self.candidates.borrow_mut().clear();
        self.whole_runs.calibrate(self.ends.as_ref()).await;
        match search().await {
            Err(_) if is_halted() && !missed_any => found,
            again => again,
        }
    }

    /// The screener that has timed a pair, or else the present one.
    pub fn screener_of(&self, pair: Pair<'_>) -> &Screener<'a> {
        let all = [self.screener(), &self.whole_runs].into_iter().chain(&self.by_turns);
        let mut timed = all.filter(|screener| screener.estimate(pair).is_some());
        timed.next().unwrap_or(self.screener())
    }

    /// Whether a variant that could not take turns changes sides in whole runs.
    async fn turns_missed_any(&self) -> bool {
        let attempts = self.attempts.borrow().clone();
        let pairs = attempts
            .iter()
            .filter_map(|one| Some(self.against_end(one.side, one.variant.as_ref()?)));
        let broken =
            Vec::from_iter(pairs.filter(|pair| self.screener().seen(*pair) == Screened::Broken));
        self.whole_runs.each_exceeds(&broken, HALFWAY, Care::Quick).await.contains(&Some(true))
    }

    pub async fn variant(
        &self,
        side: Side,
        alteration: Alteration,
        what: String,
    ) -> Option<CodeVariant> {
        self.attempt(side, what, self.site.variant(side, alteration).await)
    }

    /// Notes a variant for the evidence, and passes it on.
    pub fn attempt(
        &self,
        side: Side,
        what: String,
        variant: Option<CodeVariant>,
    ) -> Option<CodeVariant> {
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
        self.screener().exceeds(self.against_end(side, variant), HALFWAY, Care::Thorough).await
    }

    /// Whether a variant with less turned off than a candidate has nearly all of its effect.
    pub async fn does_as_much(&self, candidate: &Candidate, variant: &CodeVariant) -> bool {
        let pair = self.against_end(candidate.disabled.side, variant);
        let part = NEARLY_ALL * candidate.movement.min(1.0);
        variant.code == candidate.variant.code
            || self.screener().exceeds(pair, part, Care::Quick).await == Some(true)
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
        self.test(pair).await.unwrap_or_else(|Refuted| self.refuted())
    }

    /// The same for a pair that screening did not choose, and which may well fail.
    pub async fn prove_aside(&self, pair: Pair<'_>) -> Option<PassProof> {
        self.test(pair).await.ok()?
    }

    async fn test(&self, pair: Pair<'_>) -> Result<Option<PassProof>, Refuted> {
        // After a halt, the search that chose this pair may be unfinished.
        if self.bench.lab.halt().is_some() {
            return Ok(None);
        }
        if let Some(proof) = self.proof(pair) {
            return Ok(Some(proof));
        }
        let (gap, screener) = (self.whole_runs.gap(), self.screener());
        let expected = Interval { estimate: gap, low: gap, high: gap };
        let rest = async |screener: &Screener| {
            let below = Sides { good: &self.ends.good, bad: pair.good };
            let above = Sides { good: pair.bad, bad: &self.ends.bad };
            let sizes = future::join_all([below, above].map(|pair| screener.size(pair))).await;
            sizes.into_iter().sum::<Option<f64>>()
        };
        let proving =
            self.bench.compare(&pair.good.program, &pair.bad.program, expected, Stake::Claim);
        let (slowdown, mut left) = match future::join(proving, rest(screener)).await {
            (Compared::Worse(slowdown), left) => (slowdown, left),
            (Compared::NotWorse | Compared::Broken(_), _) => return Err(Refuted),
            _ => return Ok(None),
        };
        let effect = slowdown.interval.estimate;
        // Turns have the last word on the rest only where whole runs leave little room for one.
        if effect < NEARLY_ALL * gap {
            left = rest(&self.whole_runs).await;
        }
        // A rest that could not be timed is not a rest of nothing.
        let part = effect / (effect + left.map_or(gap - effect, |left| left * gap).max(0.0));
        let is_enough = effect >= MIN_PROVEN * gap || part >= HALFWAY;
        if is_enough { Ok(self.remember(pair, slowdown, part)) } else { Err(Refuted) }
    }

    /// The same for disabled passes. That the compilers agree without them is no part of the proof, so
    /// whole runs must confirm what turns said of that.
    pub async fn prove_candidate(&self, candidate: &Candidate) -> Option<PassProof> {
        let Candidate { disabled, variant, .. } = candidate;
        if self.screener().takes_turns()
            && !candidate.idle_on_other_side
            && let Some(other) = self.mirror(disabled).await
        {
            let both = Sides::from_fn(|side| if side == disabled.side { variant } else { &other });
            if self.whole_runs.exceeds(both, HALFWAY, Care::Decisive).await != Some(false) {
                return self.refuted();
            }
        }
        self.prove(self.against_end(disabled.side, variant)).await
    }

    fn refuted(&self) -> Option<PassProof> {
        self.turns_misled.set(self.by_turns.is_some());
        None
    }

    /// The object that a variant's program holds in place of the culprit's.
    pub fn object(&self, variant: &CodeVariant) -> Digest {
        variant.program.objects[&self.site.unit]
    }
}
