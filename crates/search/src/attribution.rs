//! Proves that one suspect has nearly all of a slowdown, in the same runs that measure the slowdown.
//!
//! Each block times both ends and a variant between them. By turns, that is the good end with the
//! suspect and the bad end without it. So three runs give a sample of the whole, one of the suspect
//! and one of the rest. A suspect that shows only one way leaves all of the whole as a rest in the
//! other.

use std::collections::HashMap;

use perfsect_stats::{Series, centre, fewest_samples};

use crate::planner::{Planner, SampleUnit};
use crate::subset_search::NEGLIGIBLE_SHARE;
use crate::{
    Answer, Block, Comparison, Interval, Outcome, Phase, Progress, Request, RequestId, Search,
    Settings, Subset,
};

/// A rest of this part of the whole is searched, even if noise may have made it so large.
const LARGE_SHARE: f64 = 0.25;

/// Each way must show this part of the suspect's effect.
const LEAST_WAY: f64 = 0.4;

/// Refuting a culprit costs only runs, so it takes just this level of proof.
const REFUTATION_ALPHA: f64 = 0.1;

/// The ends are not taken to be equal on fewer samples.
const SAMPLES_TO_DOUBT: usize = 8;

/// The change that the subsets of its requests hold for the suspect, and the one for all others.
pub const SUSPECT: usize = 0;
pub const OTHERS: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attributed {
    Proven(Suspect),
    /// It is innocent, needs a partner, leaves a large rest or breaks the program.
    Refuted,
    /// The ends do not seem to differ after all.
    Moot,
}

/// What a suspect adds to the good end and takes from the bad one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suspect {
    pub effect: Interval,
    pub share: f64,
    /// The lowest and highest log ratio of any one layout, timing noise included.
    pub layout_range: (f64, f64),
}

#[derive(Clone, Copy)]
enum Way {
    Added,
    Removed,
}

/// For a continuous metric and varied layouts.
pub struct Attribution<'c> {
    planner: Planner,
    /// It gets every block too.
    ends: &'c mut Comparison,
    own: Series,
    /// The samples of `own`, by [`Way`].
    ways: [Series; 2],
    layout_range: (f64, f64),
    rest: Series,
    outstanding: HashMap<RequestId, Way>,
    /// How many samples it took to prove that the suspect has an effect.
    proven_at: Option<usize>,
    answer: Option<Attributed>,
}

impl<'c> Attribution<'c> {
    pub fn new(settings: Settings, ends: &'c mut Comparison) -> Self {
        Self {
            planner: Planner::new(settings, 0),
            ends,
            own: Series::new(settings.noise),
            ways: [0, 1].map(|_| Series::new(settings.noise)),
            layout_range: (f64::MAX, f64::MIN),
            rest: Series::new(settings.noise),
            outstanding: HashMap::new(),
            proven_at: None,
            answer: None,
        }
    }

    /// It holds only if the ends are proven to differ, which may take a few more pairs.
    pub fn answer(&self) -> Option<Attributed> {
        self.answer
    }

    fn add(&mut self, way: Way, block: &Block) {
        self.planner.accept(block);
        let runs = block.log_ratios.iter().zip(&block.between);
        let parts = runs.map(|(whole, between)| [*between, whole - between]);
        let parts = parts.filter(|parts| parts.iter().all(|part| part.is_finite()));
        let (below, above): (Vec<_>, Vec<_>) = parts.map(<(f64, f64)>::from).unzip();
        let noise = self.planner.settings.noise;
        let Some((below, above)) = centre(noise, &below).zip(centre(noise, &above)) else { return };
        let (own, rest) = match way {
            Way::Added => (below, above),
            Way::Removed => (above, below),
        };
        self.own.push(block.worker, own);
        self.ways[way as usize].push(block.worker, own);
        self.layout_range = (self.layout_range.0.min(own), self.layout_range.1.max(own));
        self.rest.push(block.worker, rest);
    }

    fn judge(&mut self) -> Option<Attributed> {
        let (own, rest, whole) = (self.own.estimate()?, self.rest.estimate()?, self.ends.effect());
        let (samples, margin) = (self.own.len(), self.planner.settings.margin());
        let seem_equal = samples >= SAMPLES_TO_DOUBT && whole < margin / 2.0;
        if self.ends.answer() != Answer::Worse && (self.ends.is_finished() || seem_equal) {
            return Some(Attributed::Moot);
        }
        let negligible = (NEGLIGIBLE_SHARE * whole).max(margin / 2.0);
        let is_absent = |way: &Series| way.is_below(LEAST_WAY * whole, REFUTATION_ALPHA);
        if self.rest.is_above(negligible, REFUTATION_ALPHA) || self.ways.iter().any(is_absent) {
            return Some(Attributed::Refuted);
        }
        let alpha = self.planner.settings.alpha;
        let effect = self.own.is_above(0.0, alpha).then(|| self.own.interval(alpha))??;
        let shows =
            |way: &Series| way.estimate().is_some_and(|way| way.value > LEAST_WAY * own.value);
        let shows_both_ways = self.ways.iter().all(shows);
        // The rest is only estimated, and gets at most as many samples again as the proof took.
        let is_enough = samples >= 2 * *self.proven_at.get_or_insert(samples);
        let is_alone = shows_both_ways
            && (rest.value < negligible && rest.value + 1.5 * rest.error < 1.5 * negligible
                || is_enough && rest.value < LARGE_SHARE * whole);
        if !is_alone {
            return is_enough.then_some(Attributed::Refuted);
        }
        Some(Attributed::Proven(Suspect {
            effect,
            share: own.value / (own.value + rest.value.max(0.0)),
            layout_range: self.layout_range,
        }))
    }
}

impl Search for Attribution<'_> {
    fn request(&mut self) -> Option<Request> {
        let (taken, fewest) = (self.own.len(), fewest_samples(self.planner.settings.alpha));
        let asked = taken + self.outstanding.len();
        // The samples on their way may well be the last.
        if self.answer.is_some() || taken < fewest && asked == fewest {
            return None;
        }
        let (way, between) = match asked % 2 {
            0 => (Way::Added, SUSPECT),
            _ => (Way::Removed, OTHERS),
        };
        let request =
            self.planner.request(Subset::none(), Subset::all(2), SampleUnit::Block, taken);
        self.outstanding.insert(request.id, way);
        Some(Request { between: Some(Subset::from_iter([between])), ..request })
    }

    fn record(&mut self, id: RequestId, outcome: Outcome) {
        let Some(way) = self.outstanding.remove(&id).filter(|_| self.answer.is_none()) else {
            return;
        };
        self.answer = match outcome {
            Outcome::Timed(block) => {
                self.ends.adopt(&block);
                self.add(way, &block);
                self.judge()
            }
            Outcome::Broken(_) => Some(Attributed::Refuted),
        };
    }

    fn wants(&self, id: RequestId) -> bool {
        self.answer.is_none() && self.outstanding.contains_key(&id)
    }

    fn withdraws_requests(&self) -> bool {
        false
    }

    fn is_finished(&self) -> bool {
        self.answer.is_some()
    }

    fn progress(&self) -> Progress {
        let fewest = fewest_samples(self.planner.settings.alpha).saturating_sub(self.own.len());
        let pairs = self.ends.progress().pairs_needed.unwrap_or(0).max(fewest as u64);
        // A third run makes a pair half as long again.
        Progress { candidates_left: 1, phase: Phase::Confirming, pairs_needed: Some(pairs * 3 / 2) }
    }
}
