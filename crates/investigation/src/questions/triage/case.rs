//! One benchmark between two sides, and what is known of it.

use std::collections::BTreeMap;

use perfsect_model::{
    Sides,
    finding::{Culprit, Estimate, Stopped},
};
use perfsect_search::{Search, Settings};

use super::roster::Member;
use crate::{
    farm::{
        Stop,
        timing::{Comparing, Slowdown, Stake},
    },
    history::Step,
    levels::SuiteLevels,
};

/// What the known causes leave of a slowdown is searched if it is more than this part of it.
const LARGE_REST: f64 = 0.25;

/// It must also be this many standard errors, or noise in the shares would set off searches.
const SURE_REST: f64 = 2.0;

pub struct Case<'a, L> {
    pub member: &'a Member,
    pub ends: L,
    pub sides: CaseSides,
    pub compared: Comparing,
    /// The error that this comparison may spend.
    alpha: f64,
    /// How often it has been started afresh.
    pub restarts: u32,
    pub is_same_code: bool,
    /// How many of the causes have been tried on it.
    pub causes_tried: usize,
    /// The log ratios that causes explain, by the positions of those.
    pub explained: BTreeMap<usize, Estimate>,
    /// The options of the causes that it has joined. Later ones are tried on top of them, or two that
    /// undo the same half of its slowdown would add up to all of it.
    pub applied: Sides<Vec<String>>,
    /// The log ratios that options alone were proven to win back.
    pub gains: BTreeMap<Vec<String>, f64>,
    pub search: OwnSearch,
}

#[derive(Default)]
pub enum OwnSearch {
    #[default]
    NotBegun,
    /// Its turn ended before it got far enough, so it is worth another if time is left.
    CutShort(Option<Stopped>),
    Ended(Option<Stopped>),
}

impl OwnSearch {
    /// Why it left something open.
    pub fn stopped(&self) -> Option<Stopped> {
        match self {
            Self::NotBegun => None,
            Self::CutShort(why) | Self::Ended(why) => why.clone(),
        }
    }
}

pub enum CaseSides {
    /// Those of the suite.
    Ends,
    /// Two neighbours in a list of releases, which are proven to give a part of the ends' slowdown.
    Releases {
        /// The position of the ends' case.
        benchmark: usize,
        step: Step,
        /// The later release, with that part as its share.
        culprit: Box<Culprit>,
    },
}

impl<'a, L: SuiteLevels<'a>> Case<'a, L> {
    pub fn of_benchmark(member: &'a Member, ends: L, alpha: f64, is_same_code: bool) -> Self {
        Self { is_same_code, ..Self::new(member, ends, CaseSides::Ends, alpha) }
    }

    pub fn new(member: &'a Member, ends: L, sides: CaseSides, alpha: f64) -> Self {
        let compared = Comparing::of_ends(settings(&ends, alpha), ends.names());
        let (restarts, causes_tried, explained, applied, gains, search) = Default::default();
        Self {
            member,
            ends,
            sides,
            compared,
            alpha,
            restarts,
            is_same_code: false,
            causes_tried,
            explained,
            applied,
            gains,
            search,
        }
    }

    /// A comparison of two of its versions, which may err with that probability.
    pub fn comparison(&self, alpha: f64) -> Comparing {
        Comparing::new(settings(&self.ends, alpha))
    }

    pub fn restart(&mut self) {
        self.compared = Comparing::of_ends(settings(&self.ends, self.alpha), self.ends.names());
        self.restarts += 1;
    }

    /// Why its timings cannot be used, if it has failed too often.
    pub fn failure(&self) -> Option<Stopped> {
        let Err(Stop::Failed(why)) = self.compared.check_working(self.ends.names()) else {
            return None;
        };
        Some(Stopped::BenchmarkFails(why))
    }

    pub fn is_open(&self) -> bool {
        !self.is_same_code && !self.compared.comparison.is_finished() && self.failure().is_none()
    }

    pub fn slowdown(&self) -> Option<Slowdown> {
        match &self.sides {
            CaseSides::Ends => self.compared.slowdown().filter(|_| self.failure().is_none()),
            CaseSides::Releases { step, .. } => Some(step.slowdown),
        }
    }

    /// The two releases, if those are its sides.
    pub fn releases(&self) -> Option<&Sides<String>> {
        if let CaseSides::Releases { step, .. } = &self.sides { Some(&step.states) } else { None }
    }

    /// The log ratio that no cause explains yet, if that is worth more runs.
    pub fn rest(&self) -> Option<f64> {
        let whole = self.slowdown()?.interval.estimate;
        let rest = whole - self.explained.values().map(|part| part.value).sum::<f64>();
        let errors = self.explained.values().copied().chain(self.compared.comparison.estimate());
        let error = errors.map(|part| part.error.powi(2)).sum::<f64>().sqrt();
        let is_large = rest > LARGE_REST * whole && rest > SURE_REST * error;
        (self.explained.is_empty() || is_large).then_some(rest)
    }
}

fn settings<'a>(ends: &impl SuiteLevels<'a>, alpha: f64) -> Settings {
    Settings { alpha, ..ends.timing().settings(ends.layouts(), Stake::Steering) }
}
