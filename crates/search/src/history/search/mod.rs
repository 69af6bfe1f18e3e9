//! The state machine: hands out what the agenda calls for, and takes the outcomes.

mod builds;

use std::collections::BTreeMap;

pub use builds::Build;
use perfsect_stats::centre;

use super::agenda::Agenda;
use super::confirmation::{Confirmation, SpanVerdict};
use super::positions::Positions;
use super::prices::Prices;
use super::profile::{CandidateSpan, Profile};
use super::{HistoryConclusion, Span, SpanRegression};
use crate::planner::{Planner, SampleUnit};
use crate::{
    Block, Broken, Interval, Noise, Outcome, Phase, Progress, Request, RequestId, Rest, Search,
    Settings, Subset,
};

/// The search gives up after this many confirmations that came to nothing.
const MAX_DISMISSALS: usize = 6;

/// A position that has worked is broken once it has failed this much more often.
const MAX_BREAKS: isize = 3;

/// Once some span is certain, builds in spans less likely than this are cancelled.
const WORTH_BUILDING: f64 = 0.1;

/// A rest over this share of the whole, with no regression left in it, is spread.
const SPREAD_SHARE: f64 = 0.25;

/// Finds the commits behind a slowdown. The [module](super) gives the contract.
pub struct HistorySearch {
    planner: Planner,
    whole: Interval,
    capacity: usize,
    positions: Positions,
    profile: Profile,
    prices: Prices,
    agenda: Agenda,
    /// Positions chosen for building and not yet handed out.
    planned: Vec<usize>,
    /// The position that each request times against position 0.
    outstanding: BTreeMap<RequestId, usize>,
    /// How much more often each position has failed than worked, lately.
    breaks: BTreeMap<usize, isize>,
    confirmation: Option<Confirmation>,
    regressions: Vec<SpanRegression>,
    dismissals: usize,
    /// Why the search ended before its agenda did.
    given_up: Option<Rest>,
}

impl HistorySearch {
    /// `whole` comes from a [`Comparison`](crate::Comparison) that found position `changes` worse
    /// than position 0. The capacity starts at one.
    pub fn new(settings: Settings, changes: usize, whole: Interval) -> Self {
        Self::with_prior(settings, &vec![1.0; changes], whole)
    }

    /// `prior` has a weight for each change, such as one where it passes a path filter and zero
    /// elsewhere. It may be wrong: no change is ruled out.
    pub fn with_prior(settings: Settings, prior: &[f64], whole: Interval) -> Self {
        let mut search = Self {
            planner: Planner::new(settings, !(prior.len() as u64)),
            whole,
            capacity: 1,
            positions: Positions::new(prior),
            profile: Profile::new(settings.noise, prior.len(), whole, settings.margin()),
            prices: Prices::default(),
            agenda: Agenda::default(),
            planned: Vec::new(),
            outstanding: BTreeMap::new(),
            breaks: BTreeMap::new(),
            confirmation: None,
            regressions: Vec::new(),
            dismissals: 0,
            given_up: None,
        };
        search.review();
        search
    }

    /// How many positions can be built at once. With k, a span is cut k + 1 ways. It may change
    /// at any time, and more requests than this may be outstanding if there are cores to time on.
    pub fn set_capacity(&mut self, capacity: usize) {
        self.capacity = capacity.max(1);
    }

    /// What is proven so far.
    pub fn conclusion(&self) -> HistoryConclusion {
        let (undone, mut culprits): (Vec<SpanRegression>, Vec<SpanRegression>) = self
            .regressions
            .iter()
            .cloned()
            .partition(|regression| self.profile.is_undone(regression.span));
        let named: f64 = culprits.iter().map(|regression| regression.effect.estimate).sum();
        let believed = self.profile.effect(Span { good: 0, bad: self.positions.last() });
        // The difference of two noisy estimates would show a rest where there is none.
        let left = match self.planner.settings.noise {
            Noise::Exact => self.whole.estimate - named,
            _ => {
                believed
                    - culprits
                        .iter()
                        .map(|regression| self.profile.effect(regression.span))
                        .sum::<f64>()
            }
        };
        for regression in &mut culprits {
            regression.share = regression.effect.estimate / (named + left.max(0.0));
        }
        culprits.sort_by(|a, b| b.share.total_cmp(&a.share));
        let unexplained =
            (1.0 - culprits.iter().map(|regression| regression.share).sum::<f64>()).max(0.0);
        let is_false_alarm = culprits.is_empty() && believed < self.whole.estimate / 3.0;
        let rest = match self.given_up {
            Some(rest) => rest,
            None if !self.is_finished() || is_false_alarm => Rest::Unfinished,
            None if unexplained > SPREAD_SHARE => Rest::Spread,
            None => Rest::Negligible,
        };
        let suspect =
            self.leader().filter(|candidate| candidate.large > 0.5).map(|candidate| candidate.span);
        HistoryConclusion { whole: self.whole, culprits, undone, unexplained, rest, suspect }
    }

    fn leader(&self) -> Option<&CandidateSpan> {
        let rises = self.agenda.candidates.iter().filter(|candidate| candidate.rises);
        rises.max_by(|a, b| a.large.total_cmp(&b.large))
    }

    /// The built position most worth timing, given the requests already out for each.
    fn most_interesting(&self) -> Option<usize> {
        let exact = self.planner.settings.noise == Noise::Exact;
        let worth = self.agenda.time.iter().filter_map(|&(position, interest)| {
            let load = self.outstanding.values().filter(|&&other| other == position).count();
            (!exact || load == 0).then_some((position, interest / (1 + load) as f64))
        });
        Some(worth.max_by(|a, b| a.1.total_cmp(&b.1))?.0)
    }

    fn observe(&mut self, position: usize, mut block: Block) {
        if self.profile.node(position).is_none() {
            // The planner must learn the price of a layout, and not that of a position.
            self.prices.built(std::mem::take(&mut block.build_seconds));
            self.profile.add(position);
        }
        self.prices.timed(block.log_ratios.len(), block.build_seconds + block.run_seconds);
        let (settings, mut values) = (self.planner.settings, self.planner.accept(&block));
        if SampleUnit::of(&settings) == SampleUnit::Block {
            values = centre(settings.noise, &values).into_iter().collect();
        }
        values.into_iter().for_each(|value| self.profile.observe(position, block.worker, value));
    }

    /// Counts an outcome for or against the two positions. A machine may stall into a time-out,
    /// so one that has worked is not given up at once.
    fn tally(&mut self, span: Span, outcome: &Outcome) {
        for (position, side) in [(span.good, Broken::Baseline), (span.bad, Broken::Candidate)] {
            let breaks = self.breaks.entry(position).or_default();
            match outcome {
                Outcome::Timed(_) => *breaks = (*breaks - 1).max(-MAX_BREAKS),
                Outcome::Broken(broken) if [side, Broken::Both].contains(broken) => {
                    *breaks += 1;
                    if *breaks >= MAX_BREAKS || self.profile.node(position).is_none() {
                        self.discard(position);
                    }
                }
                Outcome::Broken(_) => {}
            }
        }
    }

    fn discard(&mut self, position: usize) {
        let touches = |span: Span| position == span.good || position == span.bad;
        let ends = Span { good: 0, bad: self.positions.last() };
        if touches(ends) || self.regressions.iter().any(|regression| touches(regression.span)) {
            self.given_up = Some(Rest::Unbuildable);
            return;
        }
        self.positions.broken.insert(position);
        self.profile.remove(position);
        self.planned.retain(|&other| other != position);
        self.outstanding.retain(|_, other| *other != position);
        if self.confirmation.take_if(|confirmation| touches(confirmation.span)).is_some() {
            self.dismissals += 1;
        }
    }

    fn judge(&mut self) {
        let Some(verdict) = self.confirmation.as_ref().and_then(Confirmation::verdict) else {
            return;
        };
        match (verdict, self.confirmation.take()) {
            (SpanVerdict::Confirmed(regression, estimate), _) => {
                self.profile.confirm(regression.span, estimate);
                self.regressions.push(regression);
            }
            (SpanVerdict::Dismissed, dismissed) => {
                dismissed.into_iter().for_each(|dismissed| self.profile.dismiss(dismissed.span));
                self.dismissals += 1;
            }
        }
    }

    /// Draws up a new agenda, and drops the work that is not on it.
    fn review(&mut self) {
        let culprit = self.regressions.iter().map(|regression| regression.span.bad).max();
        let risk = self.prices.risk(self.capacity);
        self.agenda = Agenda::new(&mut self.profile, &self.positions, risk, culprit);
        if culprit.is_none()
            && self.given_up.is_none()
            && self.is_finished()
            && let Some(profile) = self.profile.rescaled(self.planner.settings.margin())
        {
            self.profile = profile;
            return self.review();
        }
        if let Some(span) = self.agenda.confirm.filter(|_| self.confirmation.is_none()) {
            let (expected, least) = (self.profile.effect(span), self.profile.least());
            let settings = &self.planner.settings;
            self.confirmation =
                Some(Confirmation::new(settings, span, self.dismissals, expected, least));
        }
        if self.dismissals >= MAX_DISMISSALS && !self.agenda.is_empty() {
            self.given_up = Some(Rest::Unfinished);
        }
        self.cancel();
    }
}

impl Search for HistorySearch {
    fn request(&mut self) -> Option<Request> {
        if self.is_finished() {
            return None;
        }
        if self.planned.is_empty() {
            self.plan();
        }
        let position = match (self.planned.pop(), &mut self.confirmation) {
            (Some(position), _) => position,
            (None, Some(confirmation)) => return confirmation.contrast.request(&mut self.planner),
            (None, None) => self.most_interesting()?,
        };
        let samples = self.profile.node(position).map_or(0, |node| node.samples);
        let unit = SampleUnit::of(&self.planner.settings);
        let request = self.planner.request(Subset::none(), Subset::all(position), unit, samples);
        self.outstanding.insert(request.id, position);
        Some(request)
    }

    fn record(&mut self, id: RequestId, outcome: Outcome) {
        if !self.wants(id) {
            return;
        }
        if let Some(position) = self.outstanding.remove(&id) {
            self.tally(Span { good: 0, bad: position }, &outcome);
            if let Outcome::Timed(block) = outcome {
                self.observe(position, block);
            }
        } else if let Some(confirmation) = &mut self.confirmation {
            let span = confirmation.span;
            confirmation.contrast.claim(id);
            if let Outcome::Timed(block) = &outcome {
                confirmation.contrast.add(&mut self.planner, block);
            }
            self.tally(span, &outcome);
            self.judge();
        }
        self.review();
    }

    fn wants(&self, id: RequestId) -> bool {
        !self.is_finished()
            && (self.outstanding.contains_key(&id)
                || self.confirmation.as_ref().is_some_and(|c| c.contrast.wants(id)))
    }

    fn is_finished(&self) -> bool {
        self.given_up.is_some() || self.confirmation.is_none() && self.agenda.is_empty()
    }

    fn progress(&self) -> Progress {
        let changes = |span: Span| span.bad - span.good;
        let (candidates_left, phase, pairs) = match &self.confirmation {
            _ if self.is_finished() => (0, Phase::Confirming, 0),
            Some(confirmation) => (
                changes(confirmation.span),
                Phase::Confirming,
                confirmation.forecast(&self.planner),
            ),
            None => {
                let likely = self
                    .agenda
                    .candidates
                    .iter()
                    .filter(|candidate| candidate.large >= WORTH_BUILDING);
                let left = likely.map(|candidate| changes(candidate.span)).sum::<usize>().max(1);
                // Confirming costs about as much as three halvings.
                let pairs = ((left as f64).log2() + 3.0) * self.prices.pairs_per_build();
                (left, Phase::Narrowing, pairs as u64)
            }
        };
        Progress { candidates_left, phase, pairs_needed: Some(pairs) }
    }
}
