//! Looks for one suspect by timing random halves against their complements.
//!
//! Every half is drawn from all the changes still searched among. So no sample commits the hunt to
//! a branch, any number can be outstanding, and each has binaries of its own, which turns layout
//! bias into noise.

use std::collections::HashMap;

use perfsect_stats::centre;

use crate::clusters::Clusters;
use crate::planner::{Planner, SampleUnit};
use crate::posterior::Posterior;
use crate::random::Random;
use crate::{Outcome, Request, RequestId, Subset};

/// A leader is tested at this probability, or else at these odds.
const LEADING_MASS: f64 = 0.9;
const LEADING_ODDS: f64 = 50.0;

/// The hunt ends empty-handed at this probability that there is nothing to find.
const NOBODY: f64 = 0.998;

/// The most even of this many splits is timed, while a lone culprit is likely.
const DRAWS: usize = 6;

/// Samples needed after a failed test before the next.
const COOLING: usize = 4;

/// This many broken splits in a row end the hunt.
const MAX_BREAKS: usize = 200;

pub(crate) enum HuntResult {
    Suspect { changes: Subset, effect: f64 },
    Nobody,
    Unbuildable,
}

struct Split {
    half: Subset,
    /// The size of the stubborn cluster that it was drawn to cut, if any.
    aim: Option<usize>,
}

pub(crate) struct Hunt {
    /// Taken from the bad side in both variants.
    base: Subset,
    pool: Subset,
    posterior: Posterior,
    first_entropy: f64,
    outstanding: HashMap<RequestId, Split>,
    samples: usize,
    cool_at: usize,
    breaks_in_a_row: usize,
}

impl Hunt {
    pub(crate) fn new(base: Subset, pool: Subset, posterior: Posterior) -> Self {
        Self {
            base,
            pool,
            first_entropy: posterior.entropy(),
            posterior,
            outstanding: HashMap::new(),
            samples: 0,
            cool_at: 0,
            breaks_in_a_row: 0,
        }
    }

    pub(crate) fn request(&mut self, planner: &mut Planner, clusters: &mut Clusters) -> Request {
        let (leader, _) = self.leader(clusters);
        let aimed = clusters.is_stubborn(leader);
        let half = match aimed {
            true => clusters.draw_aimed(&mut planner.random, leader),
            false => self.draw(&mut planner.random, clusters),
        };
        let (baseline, candidate) =
            (self.pool.without(&half).with(&self.base), half.with(&self.base));
        let request = planner.request(baseline, candidate, SampleUnit::Block, self.samples);
        let aim = aimed.then(|| clusters.list()[leader].changes.len());
        self.outstanding.insert(request.id, Split { half, aim });
        request
    }

    /// An even split of the posterior says most about a lone culprit. But it would keep two
    /// culprits on opposite sides, where they tie, so it is used as often as one is likely.
    fn draw(&self, random: &mut Random, clusters: &Clusters) -> Subset {
        let draws = if random.chance(self.posterior.lone_culprit()) { DRAWS } else { 1 };
        let even = self.posterior.mass(self.pool.iter()) / 2.0;
        (0..draws)
            .map(|_| clusters.draw(random))
            .map(|half| ((self.posterior.mass(half.iter()) - even).abs(), half))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .expect("there is at least one draw")
            .1
    }

    pub(crate) fn wants(&self, id: RequestId) -> bool {
        self.outstanding.contains_key(&id)
    }

    pub(crate) fn record(
        &mut self,
        planner: &mut Planner,
        clusters: &mut Clusters,
        id: RequestId,
        outcome: &Outcome,
    ) {
        let Some(split) = self.outstanding.remove(&id) else { return };
        match outcome {
            Outcome::Timed(block) => {
                self.breaks_in_a_row = 0;
                clusters.worked(&split.half);
                if let Some(value) = centre(planner.settings.noise, &planner.accept(block)) {
                    self.posterior.observe(&split.half, block.worker, value);
                    self.samples += 1;
                }
            }
            Outcome::Broken(_) => {
                self.breaks_in_a_row += 1;
                clusters.broke(&split.half, split.aim);
            }
        }
    }

    /// What the hunt has found, if anything yet.
    pub(crate) fn result(&self, clusters: &Clusters) -> Option<HuntResult> {
        let (leader, mass) = self.leader(clusters);
        let cluster = &clusters.list()[leader];
        let is_ahead = mass >= LEADING_MASS || self.posterior.odds(mass) >= LEADING_ODDS;
        let ready = is_ahead && self.samples >= self.cool_at || clusters.list().len() == 1;
        // Breaking is quicker than being timed, so the cut that works is the last to come back.
        let may_yet_split =
            || self.outstanding.values().any(|split| cluster.is_cut_by(&split.half));
        if ready && cluster.is_sealed() && !may_yet_split() {
            let changes = cluster.changes.iter().copied().collect();
            Some(HuntResult::Suspect { changes, effect: self.posterior.effect(&cluster.changes) })
        } else if self.posterior.nobody() >= NOBODY {
            Some(HuntResult::Nobody)
        } else {
            (self.breaks_in_a_row >= MAX_BREAKS).then_some(HuntResult::Unbuildable)
        }
    }

    /// Goes on after a test dismissed the suspect.
    pub(crate) fn resume(&mut self, dismissed: &Subset) {
        self.outstanding.clear();
        self.posterior.doubt(dismissed);
        self.cool_at = self.samples + COOLING;
    }

    /// Up to three changes that the samples have made likely, likeliest first.
    pub(crate) fn suspects(&self) -> Vec<usize> {
        let mass = |change: usize| self.posterior.mass([change]);
        let mut likely: Vec<usize> =
            self.pool.iter().filter(|&change| self.samples > 0 && mass(change) > 0.25).collect();
        likely.sort_by(|&a, &b| mass(b).total_cmp(&mass(a)));
        likely
    }

    /// The number of equally likely changes that would leave as much doubt.
    pub(crate) fn candidates_left(&self) -> usize {
        (self.posterior.entropy().exp().round() as usize).clamp(1, self.pool.len())
    }

    /// Extrapolates the rate of learning so far to the end of the hunt and its test.
    pub(crate) fn forecast(&self, planner: &Planner) -> u64 {
        let entropy = self.posterior.entropy();
        // As if two samples had already been seen, each teaching half a nat.
        let rate = ((self.first_entropy - entropy).max(0.0) + 1.0) / (self.samples as f64 + 2.0);
        let test = 2.7 * (4.0 / planner.settings.alpha).ln();
        let pairs = f64::from(planner.pairs(SampleUnit::Block, self.samples));
        ((entropy + test) / rate.min(2f64.ln()) * pairs) as u64
    }

    /// The likeliest cluster, and its probability.
    fn leader(&self, clusters: &Clusters) -> (usize, f64) {
        let masses = clusters.list().iter().map(|c| self.posterior.mass(c.changes.iter().copied()));
        masses.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).expect("a hunt has changes")
    }
}
