//! Tries cuts, and ranks those that explain the slowdown.
//!
//! Moving the metric is not enough, since many passes are useful or harmful in both compilers. A
//! cut must also close the gap when it is made on both sides. A cut that slows the good side must
//! moreover make its code more like the bad side's, because there are many ways to be slow.

use std::collections::BTreeMap;

use futures::future;
use perfsect_model::{Activity, Side, Sides, pass::Alteration};
use perfsect_search::Noise;

use super::{
    cut::Cut,
    likeness::Likeness,
    subject::{HALFWAY, Subject},
    triage::Trial,
};

/// What a cut changes in the good side's code must point at least this much towards the bad side's.
const LEAST_AIM: f64 = 0.35;
/// Without a missed pass, the two compilers' code must be at most this part as far apart as with it.
const MOST_APART: f64 = 0.8;
/// A pass that the other compiler also needs tends only to prepare the ground for the real
/// culprit. That counts as this much distance between the two compilers' code.
const HANDICAP: f64 = 0.3;
/// A good side that gets slower than this many gaps has lost something that the bad side still has.
const MOST_OVERSHOOT: f64 = 2.5;
/// How far off one sample may be, in gaps.
const DOUBT: f64 = 1.0;
const SECOND_LOOKS: usize = 5;
/// Moving this part of the gap counts as moving all of it.
pub const FULL: f64 = 0.75;

/// A cut that explains the slowdown, as far as quick timing shows.
#[derive(Clone)]
pub struct Lead {
    pub cut: Cut,
    pub trial: Trial,
    /// The part of the gap by which it moves.
    pub movement: f64,
    /// The same cut leaves the other side's code as it is.
    pub idle_on_other_side: bool,
    /// The other side with the same cut, where that changes its code.
    pub mirror: Option<Trial>,
    /// Low for a small cut after which the two compilers give much the same code.
    pub cost: f64,
}

impl Lead {
    pub fn narrowed(&self, cut: Cut, trial: Trial) -> Self {
        Self { cut, trial, ..self.clone() }
    }
}

impl Subject<'_> {
    pub async fn without(&self, cut: &Cut) -> Option<Trial> {
        self.trial(cut.side, Alteration::Skip(cut.skips.clone()), cut.describe(&self.listings))
            .await
    }
}

/// The leads among these cuts, best first.
pub async fn sweep(subject: &Subject<'_>, cuts: Vec<Cut>) -> Vec<Lead> {
    let lab = subject.bench.lab;
    lab.report(Activity::Building, Some(cuts.len()));
    let trials = future::join_all(cuts.iter().map(|cut| subject.without(cut))).await;
    let mut alike: BTreeMap<_, Alike> = BTreeMap::new();
    for (cut, trial) in cuts.into_iter().zip(trials) {
        let side = cut.side;
        if let Some(trial) = trial.filter(|trial| trial.code != subject.ends[side].code) {
            let entry = alike.entry((side == Side::Bad, trial.code));
            entry.or_insert(Alike { side, trial, cuts: Vec::new() }).cuts.push(cut);
        }
    }
    lab.report(Activity::Narrowing, Some(alike.len()));
    let alike = Vec::from_iter(alike.into_values());
    let mut leads = examine_all(subject, alike.iter().collect()).await;
    if leads.is_empty() {
        leads = examine_all(subject, reopen_near_misses(subject, &alike)).await;
    }
    // Among equals, a later pass wins: earlier ones only prepare the ground for it.
    let key = |lead: &Lead| {
        let passes = lead.cut.passes(&subject.listings).len();
        let late = usize::MAX - lead.cut.position(&subject.listings);
        (lead.movement < FULL, lead.cost, passes, late)
    };
    leads.sort_by(|a, b| key(a).partial_cmp(&key(b)).expect("distances are numbers"));
    subject.leads.borrow_mut().extend(leads.iter().cloned());
    leads
}

/// Cuts that all give the same code.
struct Alike {
    side: Side,
    trial: Trial,
    cuts: Vec<Cut>,
}

/// Forgets the quick verdict on the cures that were turned down on the least evidence. A spell of
/// noise can hide the slowdown for a few pairs, and the search would go on to a worse answer.
fn reopen_near_misses<'a>(subject: &Subject<'_>, alike: &'a [Alike]) -> Vec<&'a Alike> {
    let hope = |one: &'a Alike| {
        let (ratio, samples) = subject.triage.reading(subject.against_end(one.side, &one.trial))?;
        let moved = ratio / subject.triage.gap;
        let hope = moved + DOUBT / (samples as f64).sqrt();
        (one.side == Side::Bad && moved < HALFWAY && hope > HALFWAY).then_some((hope, one))
    };
    let is_noisy = subject.bench.timing.noise != Noise::Exact;
    let mut hopeful = Vec::from_iter(alike.iter().filter(|_| is_noisy).filter_map(hope));
    hopeful.sort_by(|a, b| b.0.total_cmp(&a.0));
    let reopened = Vec::from_iter(hopeful.into_iter().take(SECOND_LOOKS).map(|(_, one)| one));
    reopened
        .iter()
        .for_each(|one| subject.triage.forget(subject.against_end(one.side, &one.trial)));
    reopened
}

async fn examine_all(subject: &Subject<'_>, alike: Vec<&Alike>) -> Vec<Lead> {
    let examined = future::join_all(alike.into_iter().map(|one| examine(subject, one))).await;
    examined.into_iter().flatten().flatten().collect()
}

async fn examine(subject: &Subject<'_>, alike: &Alike) -> Option<Vec<Lead>> {
    let (side, trial, cuts) = (alike.side, alike.trial.clone(), alike.cuts.clone());
    let other_end = &subject.ends[side.other()];
    let looks = if side == Side::Good {
        Likeness::of(subject, side, &trial, other_end).await
    } else {
        None
    };
    let aim = looks.and_then(Likeness::aim);
    if aim.is_some_and(|aim| aim < LEAST_AIM) || !subject.moves(side, &trial, HALFWAY).await? {
        return None;
    }
    let movement = subject.movement(side, &trial).await?;
    if movement < HALFWAY || side == Side::Good && movement > MOST_OVERSHOOT {
        return None;
    }
    let mut leads = Vec::new();
    for cut in cuts {
        let mirrored = cut.mirrored(&subject.listings);
        let other = match mirrored.skips.is_empty() {
            true => Some(other_end.clone()),
            false => subject.without(&mirrored).await,
        };
        let idle_on_other_side = other.as_ref().is_some_and(|other| other.code == other_end.code);
        let likeness =
            Likeness::of(subject, side, &trial, other.as_ref().unwrap_or(other_end)).await;
        let is_alike = likeness.is_some_and(|likeness| likeness.to_other <= MOST_APART);
        let explains = match &other {
            Some(_) if idle_on_other_side => true,
            Some(other) => {
                let both = Sides::from_fn(|which| if which == side { &trial } else { other });
                (side == Side::Bad || is_alike)
                    && subject.triage.exceeds(both, HALFWAY * subject.triage.gap).await
                        == Some(false)
            }
            // The other compiler cannot do without the pass, so only the code can speak for it.
            None => is_alike,
        };
        if explains {
            let handicap = if idle_on_other_side { 0.0 } else { HANDICAP };
            let cost = likeness.map_or(0.0, Likeness::cost) + handicap;
            let (trial, mirror) = (trial.clone(), other.filter(|_| !idle_on_other_side));
            leads.push(Lead { cut, trial, movement, idle_on_other_side, mirror, cost });
        }
    }
    Some(leads)
}
