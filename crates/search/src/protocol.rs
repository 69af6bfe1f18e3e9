//! What passes between a search and whoever builds and times its variants.

use crate::{Noise, Subset};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The smallest difference that counts, such as 0.01 for 1%.
    pub min_effect: f64,
    /// All the error that one search may spend, retries included.
    pub alpha: f64,
    pub noise: Noise,
    pub layouts: Layouts,
    pub seed: u64,
}

impl Settings {
    /// `min_effect` as a log ratio.
    pub(crate) fn margin(&self) -> f64 {
        self.min_effect.ln_1p()
    }
}

/// What a layout seed does. [`Noise::Exact`] always uses layout 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layouts {
    /// Each seed is non-zero and costs a relink of both variants. A block is one sample.
    Varied,
    /// The seed is always 0. A pair is one sample.
    AsBuilt,
    /// Seeds vary, but cost nothing and leave no bias. A pair is one sample.
    Free,
}

/// Names a request within one search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RequestId(pub(crate) u64);

/// One block: link both variants with the layout seed, then time `pairs` pairs on one core, each
/// in an order chosen by a coin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub id: RequestId,
    pub baseline: Subset,
    pub candidate: Subset,
    /// A third variant to run with each pair. The three then run in a random order.
    pub between: Option<Subset>,
    pub layout: u64,
    pub pairs: u32,
}

impl Request {
    /// The baseline's and the candidate's position in a history: how many changes each has.
    pub fn positions(&self) -> (usize, usize) {
        (self.baseline.len(), self.candidate.len())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Timed(Block),
    Broken(Broken),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub worker: u64,
    /// ln(candidate / baseline) for each pair: above zero, the candidate is worse.
    pub log_ratios: Vec<f64>,
    /// ln(between / baseline) for each pair, if the request had a third variant.
    pub between: Vec<f64>,
    /// Spent building for this block; zero when both variants were cached.
    pub build_seconds: f64,
    pub run_seconds: f64,
}

/// The variant that did not link, crashed, gave wrong output or timed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broken {
    Baseline,
    Candidate,
    /// Or the third one.
    Both,
}

pub trait Search {
    /// Work for a free core. `None` means to wait for results, and is never returned by an
    /// unfinished search that has no wanted request outstanding.
    fn request(&mut self) -> Option<Request>;

    /// Takes outcomes in any order. Those no longer wanted are ignored.
    fn record(&mut self, id: RequestId, outcome: Outcome);

    /// False once a request is answered or no longer matters, so that it can be cancelled.
    fn wants(&self, id: RequestId) -> bool;

    /// Whether one outcome can make other requests unwanted before the search is finished. If not,
    /// its driver need not ask about each of a large pool's requests after each result.
    fn withdraws_requests(&self) -> bool {
        true
    }

    fn is_finished(&self) -> bool;

    fn progress(&self) -> Progress;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub candidates_left: usize,
    pub phase: Phase,
    /// A rough forecast of the further pairs to the next answer.
    pub pairs_needed: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Comparing,
    Narrowing,
    Confirming,
}
