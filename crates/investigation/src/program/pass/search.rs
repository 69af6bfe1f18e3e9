//! The order in which cuts are tried, from the likeliest and cheapest on, until one is proven.

use futures::future;
use perfsect_model::{
    Side, Sides,
    pass::{Execution, Listing, Stage},
};
use perfsect_search::Noise;

use super::{
    crossing::Parting,
    cut::{self, Cut, distinct, is_active},
    minimise::minimise,
    subject::{Proof, Subject},
    sweep::{FULL, Lead, sweep},
};

/// Leads that may fail their proof before a wave is given up.
const MOST_PROOFS: usize = 2;
const MOST_SINGLE_RUNS: usize = 60;
/// Each costs a listing, which is as dear as many compiles.
const MOST_STAND_IN_SEARCHES: usize = 12;
const MOST_STAND_INS: usize = 3;
const MOST_TESTS_OF_RUNS: usize = 24;
const SAMPLES_OF_AGREEMENT: usize = 12;
/// The part of the gap that may be left when a pass is off in both compilers.
const MOST_LEFT: f64 = 0.6;
/// Fewer executions will do if they move this part of what the whole pass moves.
pub const NEARLY_ALL: f64 = 0.7;

/// A cut that fresh pairs have confirmed.
pub struct Finding {
    pub lead: Lead,
    pub proof: Proof,
}

/// The passes of each side from some point of the pipeline on.
pub struct Zone<'s> {
    subject: &'s Subject<'s>,
    executions: Sides<Vec<&'s Execution>>,
}

impl<'s> Zone<'s> {
    pub fn whole(subject: &'s Subject<'s>) -> Self {
        Self::new(subject, |_, listing| listing.executions.iter().collect())
    }

    /// Just the executions at which the compilers part.
    pub fn at(subject: &'s Subject<'s>, parting: &Parting) -> Self {
        Self::new(subject, |side, listing| {
            listing
                .executions
                .iter()
                .filter(|execution| parting.executions[side].contains(execution))
                .collect()
        })
    }

    /// Before they part the compilers are as good as each other, so earlier passes can only
    /// prepare the ground.
    pub fn from(subject: &'s Subject<'s>, parting: &Parting) -> Self {
        Self::new(subject, |side, listing| {
            let is_first = |execution: &Execution| match &parting.start[side] {
                _ if parting.front_end => true,
                Some(id) => execution.id == *id,
                None => execution.stage == Stage::Back,
            };
            let start = listing.executions.iter().position(is_first).unwrap_or(0);
            listing.executions[start..].iter().collect()
        })
    }

    fn new(
        subject: &'s Subject<'s>,
        executions: impl Fn(Side, &'s Listing) -> Vec<&'s Execution>,
    ) -> Self {
        let executions = Sides::from_fn(|side| {
            // A good side that is made to fail says nothing about why the bad one fails.
            let is_searched = subject.site.controlled[side].support.can_skip()
                && (side == Side::Bad || subject.bench.timing.noise != Noise::PassFail);
            let mut executions = executions(side, &subject.listings[side]);
            let active = cut::active_passes(&subject.listings[side]);
            executions.retain(|execution| {
                is_searched && execution.optional && active.contains(&*execution.canonical)
            });
            executions
        });
        Self { subject, executions }
    }

    fn passes(&self, side: Side) -> Vec<&'s str> {
        distinct(self.executions[side].iter().map(|execution| &*execution.canonical))
    }

    /// Each pass alone and with its kin, of those that do, or do not, differ between the sides.
    fn whole_passes(&self, side: Side, differing: bool) -> Vec<Cut> {
        let listings = &self.subject.listings;
        let differ = cut::differing(listings);
        let passes =
            self.passes(side).into_iter().filter(|pass| differ.contains(pass) == differing);
        let sets = passes.flat_map(|pass| [Some(vec![pass]), cut::kin(&listings[side], pass)]);
        distinct(sets.flatten().map(|set| Cut::of(side, &listings[side], &set)))
    }

    /// For a pass that is needed in one place and harmful in another.
    fn single_runs(&self, side: Side) -> Vec<Cut> {
        let listings = &self.subject.listings;
        let differ = cut::differing(listings);
        let has_siblings = |execution: &&&Execution| {
            is_active(execution)
                && differ.contains(&*execution.canonical)
                && listings[side]
                    .executions_of(&execution.canonical)
                    .filter(|id| is_active(id))
                    .count()
                    > 1
        };
        let executions = self.executions[side].iter().filter(has_siblings).take(MOST_SINGLE_RUNS);
        executions.map(|execution| Cut::of_runs(side, [*execution])).collect()
    }

    /// Passes whose loss another makes up for, each together with those others.
    async fn with_stand_ins(&self, side: Side) -> Vec<Cut> {
        let subject = self.subject;
        let (listing, differ) = (&subject.listings[side], cut::differing(&subject.listings));
        let is_covered = async |cut: &Cut| {
            subject.without(cut).await.is_some_and(|t| t.code == subject.ends[side].code)
        };
        let mut covered = Vec::new();
        for pass in self.passes(side).into_iter().filter(|pass| differ.contains(pass)) {
            covered.extend(is_covered(&Cut::of(side, listing, &[pass])).await.then_some(pass));
        }
        let grow = async |pass: &str| {
            let mut cut = Cut::of(side, listing, &[pass]);
            for _ in 0..MOST_STAND_INS {
                let without = subject.site.list(side, cut.skips.clone()).await.ok()?;
                let more = Cut::of(side, listing, &cut::stand_ins(listing, &without)).skips;
                cut.skips.extend(Some(more).filter(|more| !more.is_empty())?);
                if !is_covered(&cut).await {
                    return Some(cut);
                }
            }
            None
        };
        let grown =
            future::join_all(covered.into_iter().take(MOST_STAND_IN_SEARCHES).map(grow)).await;
        distinct(grown.into_iter().flatten())
    }

    /// The two passes that came closest on their own, together.
    async fn best_two(&self, side: Side) -> Option<Cut> {
        let (subject, mut moved) = (self.subject, Vec::new());
        for pass in self.passes(side) {
            let trial = subject.without(&Cut::of(side, &subject.listings[side], &[pass])).await;
            let reading = trial.and_then(|t| subject.triage.reading(subject.against_end(side, &t)));
            let part = reading.map(|(ratio, _)| ratio / subject.triage.gap);
            moved.extend(part.filter(|part| (0.2..FULL).contains(part)).map(|part| (part, pass)));
        }
        moved.sort_by(|a, b| b.0.total_cmp(&a.0));
        let [(_, first), (_, second), ..] = moved[..] else { return None };
        Some(Cut::of(side, &subject.listings[side], &[first, second]))
    }

    /// Another pass, later than that of `earlier` and on its side, that closes the gap as well and
    /// does nothing in the other compiler.
    pub async fn one_sided(&self, earlier: &Lead) -> Option<Finding> {
        let listings = &self.subject.listings;
        let mut cuts = self.whole_passes(earlier.cut.side, true);
        cuts.retain(|cut| {
            cut.executions(listings).iter().all(|execution| !earlier.cut.covers(execution))
        });
        let mut leads = sweep(self.subject, cuts).await;
        leads.retain(|lead| lead.idle_on_other_side && lead.movement >= FULL);
        confirm(self.subject, leads).await
    }

    /// Looks for cuts that cure the bad side, which [`Subject::leads`] then has.
    pub async fn gather_cures(&self) {
        sweep(self.subject, self.whole_passes(Side::Bad, true)).await;
    }

    /// Whole passes that differ between the sides.
    pub async fn likely(&self) -> Option<Finding> {
        self.wave(async |side| self.whole_passes(side, true)).await
    }

    pub async fn less_likely(&self) -> Option<Finding> {
        let cuts = async |side| {
            let two = self.best_two(side).await;
            [self.whole_passes(side, false), self.single_runs(side), Vec::from_iter(two)].concat()
        };
        match self.wave(cuts).await {
            None => self.wave(async |side| self.with_stand_ins(side).await).await,
            found => found,
        }
    }

    /// The bad side comes first, because a cure is better evidence than a new way to be slow.
    async fn wave(&self, cuts: impl AsyncFn(Side) -> Vec<Cut>) -> Option<Finding> {
        for side in [Side::Bad, Side::Good] {
            let leads = sweep(self.subject, cuts(side).await).await;
            if let Some(finding) = confirm(self.subject, leads).await {
                return Some(finding);
            }
        }
        None
    }

    /// The later pass that a harmful one keeps from doing its job, if there is one: the good side
    /// is slow without it, and so is the bad side once that is cured.
    pub async fn lost_to(&self, harmful: &Lead) -> Option<Finding> {
        let (subject, listings) = (self.subject, &self.subject.listings);
        let mut cuts = self.whole_passes(Side::Good, true);
        cuts.retain(|cut| {
            let mirrored = cut.mirrored(listings);
            let executions = mirrored.executions(listings);
            let later = &listings.bad.executions[harmful.cut.position(listings)..];
            !executions.is_empty()
                && executions.iter().all(|s| later.contains(s) && !harmful.cut.covers(s))
        });
        let mut blocked = Vec::new();
        for lead in sweep(subject, cuts).await {
            let skips = [harmful.cut.skips.clone(), lead.cut.mirrored(listings).skips].concat();
            let Some(neither) = subject.without(&Cut { side: Side::Bad, skips }).await else {
                continue;
            };
            let relapse = Sides { good: &harmful.trial, bad: &neither };
            if subject.triage.exceeds(relapse, subject.triage.gap / 2.0).await == Some(true) {
                blocked.push(lead);
            }
        }
        confirm(subject, blocked).await
    }
}

async fn confirm(subject: &Subject<'_>, leads: Vec<Lead>) -> Option<Finding> {
    for lead in leads.into_iter().take(MOST_PROOFS) {
        if !still_agree(subject, &lead).await {
            continue;
        }
        let lead = fewest_runs(subject, &lead).await.unwrap_or(lead);
        if let Some(proof) = subject.prove(subject.against_end(lead.cut.side, &lead.trial)).await {
            return Some(Finding { lead, proof });
        }
    }
    None
}

/// Whether the compilers agree without the pass on fresh samples too. Of many passes that harm
/// both, one can pass the sweep's quick test by luck.
async fn still_agree(subject: &Subject<'_>, lead: &Lead) -> bool {
    let Some(mirror) = &lead.mirror else { return true };
    let both = Sides::from_fn(|side| if side == lead.cut.side { &lead.trial } else { mirror });
    let left = subject.triage.estimate_afresh(both, SAMPLES_OF_AGREEMENT).await;
    left.is_some_and(|left| left < MOST_LEFT * subject.triage.gap)
}

/// Narrows a lead from whole passes to the executions that matter. None if no list of executions
/// has its effect.
async fn fewest_runs(subject: &Subject<'_>, lead: &Lead) -> Option<Lead> {
    let side = lead.cut.side;
    let sufficient = async |executions: Vec<&Execution>| {
        let trial = subject.without(&Cut::of_runs(side, executions)).await?;
        let is_enough = trial.code == lead.trial.code
            || subject.moves(side, &trial, NEARLY_ALL * lead.movement.min(1.0)).await?;
        is_enough.then_some(trial)
    };
    let holds = async |executions: Vec<&Execution>| sufficient(executions).await.is_some();
    // Idle executions matter only if they take over when the others are off.
    let all = lead.cut.executions(&subject.listings);
    let active: Vec<&Execution> =
        all.iter().copied().filter(|execution| is_active(execution)).collect();
    let start = if holds(active.clone()).await { active } else { all };
    let executions = minimise(&start, MOST_TESTS_OF_RUNS, holds).await;
    let trial = sufficient(executions.clone()).await?;
    Some(lead.narrowed(Cut::of_runs(side, executions), trial))
}
