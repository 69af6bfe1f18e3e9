//! Feeds a search: builds and times what it asks for, as many requests at once as the pool takes.

use std::{cell::Cell, collections::BTreeMap, ops::Bound, time::Duration};

use futures::{
    StreamExt,
    future::{self, AbortHandle},
    stream::FuturesUnordered,
};
use perfsect_model::{
    Activity, Digest, Side, Sides,
    spec::{Metric, Spec},
    task::{Breakage, Layout, Measure, Measured, Program, Setup},
};
use perfsect_search::{
    Block, Broken, Layouts, Noise, Outcome, Phase, Request, Search, Settings, Subset,
};

use crate::{
    ends::Tried,
    lab::{Done, Halt, Lab, Trouble},
    trace::{MOST_SEARCHES, Moments},
};

/// Stands in for a worker where two variants are the same, so that their lack of noise says
/// nothing about any real one.
const NO_WORKER: u64 = u64::MAX;

/// The budget is checked against the first runs of the ends, and against the first block.
const FORECASTS: u32 = 2;

/// No comparison is given up before twice this many blocks.
const LEAST_EXPERIENCE: usize = 20;

/// A variant that is ready to run.
pub struct Runnable {
    pub program: Program,
    /// Equal for two variants that need not be timed against each other.
    pub code: Digest,
    pub build_seconds: f64,
}

/// A variant of any kind: a program to run, or the compiles of a build.
pub trait Measurable: Sized {
    /// Equal for two variants that need not be measured against each other.
    fn identity(&self) -> Digest;

    fn build_seconds(&self) -> f64;

    /// The pairs that `request` asks for, each in an order that follows from `coin`.
    async fn measure(
        pair: Sides<Self>,
        timing: &Timing<'_>,
        request: &Request,
        coin: u64,
    ) -> Result<Done<Measured>, Trouble>;
}

impl Measurable for Runnable {
    fn identity(&self) -> Digest {
        self.code
    }

    fn build_seconds(&self) -> f64 {
        self.build_seconds
    }

    async fn measure(
        pair: Sides<Self>,
        timing: &Timing<'_>,
        request: &Request,
        coin: u64,
    ) -> Result<Done<Measured>, Trouble> {
        let (setup, programs) = (timing.setup.clone(), pair.map(|variant| variant.program));
        let (layout, pairs) = (Layout(request.layout), request.pairs);
        timing.lab.run_timed(Measure { setup, programs, layout, pairs, coin }).await
    }
}

pub struct Timing<'a> {
    pub lab: &'a Lab,
    pub spec: &'a Spec,
    pub setup: Setup,
    pub noise: Noise,
    /// How many comparisons' worth of pairs a whole answer takes, at the least.
    depth: f64,
    /// The number of the latest search.
    search: Cell<u64>,
    /// With its share of building, once a block has been timed.
    pair_seconds: Cell<Option<f64>>,
    pairs_needed: Cell<Option<u64>>,
    /// How many more times to check the budget.
    forecasts: Cell<u32>,
    /// The most blocks that a finished search has taken.
    experience: Cell<usize>,
}

/// What was seen on the way, beyond what the search keeps.
#[derive(Default)]
pub struct Seen {
    pub values: Vec<Sides<f64>>,
    pub blocks: usize,
    /// The latest.
    pub breakage: Option<Breakage>,
}

/// Whether a search's answer names something.
#[derive(Clone, Copy, PartialEq)]
pub enum Stake {
    /// It does, so its error comes out of what `--confidence` allows the whole investigation.
    Claim,
    /// It only decides where to look next.
    Steering,
    /// It only adds a detail to a finding, which is not worth a long wait.
    Detail,
}

impl<'a> Timing<'a> {
    pub fn new(lab: &'a Lab, spec: &'a Spec, tried: &Tried, depth: f64) -> Self {
        let setup = tried.setup.clone();
        let noise = match setup.benchmark.metric {
            Metric::PassFail => Noise::PassFail,
            _ if tried.exact => Noise::Exact,
            _ => Noise::Continuous,
        };
        let (search, pairs_needed) = Default::default();
        let pair_seconds = Cell::new(tried.pair.map(|pair| pair.as_secs_f64()));
        let forecasts = Cell::new(FORECASTS);
        let experience = Cell::new(LEAST_EXPERIENCE);
        Self {
            lab,
            spec,
            setup,
            noise,
            depth,
            search,
            pair_seconds,
            pairs_needed,
            forecasts,
            experience,
        }
    }

    /// After how many blocks to give up looking again for a slowdown that was proven before. One
    /// that shows in just half of the layouts would otherwise take all the budget.
    pub fn patience(&self, stake: Stake) -> usize {
        self.experience.get() * if stake == Stake::Detail { 2 } else { 16 }
    }

    /// Settings for one more search. The kth claim may err with probability α / k(k+1), and those
    /// add up to α however many there are.
    pub fn settings(&self, layouts: Layouts, stake: Stake) -> Settings {
        self.search.set(self.lab.count_search());
        let mut alpha = 1.0 - self.spec.confidence;
        if stake == Stake::Claim {
            let claim = self.lab.count_claim();
            alpha /= f64::from(claim * (claim + 1));
        }
        let seed = Digest::of_value(&(self.spec.seed, self.search.get())).seed();
        Settings { min_effect: self.spec.min_effect, alpha, noise: self.noise, layouts, seed }
    }

    /// Runs a search until it is finished, the lab halts, or `enough` holds. In the last case it
    /// can be driven again.
    pub async fn drive<S: Search, V: Measurable>(
        &self,
        search: &mut S,
        seen: &mut Seen,
        build: &impl AsyncFn(&Subset, Layout) -> Result<V, Trouble>,
        enough: impl Fn(&S, &Seen) -> bool,
    ) {
        let (level, mut moments) = (self.lab.level(), Moments::default());
        self.feed(search, (seen, &mut moments), build, enough).await;
        if let Some(narrowing) = level.and_then(|level| moments.finish(level)) {
            self.lab.trace(|trace| {
                trace.searches.push(narrowing);
                trace.searches.truncate(MOST_SEARCHES);
            });
        }
    }

    async fn feed<S: Search, V: Measurable>(
        &self,
        search: &mut S,
        (seen, moments): (&mut Seen, &mut Moments),
        build: &impl AsyncFn(&Subset, Layout) -> Result<V, Trouble>,
        enough: impl Fn(&S, &Seen) -> bool,
    ) {
        let mut running = FuturesUnordered::new();
        let mut wanted = BTreeMap::new();
        self.forecast(search);
        while !search.is_finished() {
            moments.note(seen.values.len() as u64, self.show(search));
            while wanted.len() < self.lab.capacity()
                && !enough(search, seen)
                && let Some(request) = search.request()
            {
                let (handle, registration) = AbortHandle::new_pair();
                wanted.insert(request.id, handle);
                let timed = async move { (request.id, self.time(&request, build).await) };
                running.push(future::Abortable::new(timed, registration));
            }
            let Some(ended) = running.next().await else { return };
            let Ok((id, timed)) = ended else { continue };
            let outcome = match timed {
                Ok((block, values)) => {
                    self.learn_cost(&block, search);
                    seen.values.extend(values);
                    seen.blocks += 1;
                    Outcome::Timed(block)
                }
                Err((_, Trouble::Halted)) => return,
                Err((which, Trouble::Broken(breakage))) => {
                    let side = if which == Broken::Candidate { Side::Bad } else { Side::Good };
                    seen.breakage = Some(Breakage { side: Some(side), ..breakage });
                    Outcome::Broken(which)
                }
            };
            search.record(id, outcome);
            let doubtful = match search.withdraws_requests() {
                true => (Bound::Unbounded, Bound::Unbounded),
                false => (Bound::Included(id), Bound::Included(id)),
            };
            let unwanted = wanted.extract_if(doubtful, |id, _| !search.wants(*id));
            unwanted.for_each(|(_, task)| task.abort());
        }
        moments.end_at(seen.values.len() as u64);
        self.experience.update(|most| most.max(seen.blocks));
    }

    async fn time<V: Measurable>(
        &self,
        request: &Request,
        build: &impl AsyncFn(&Subset, Layout) -> Result<V, Trouble>,
    ) -> Result<(Block, Vec<Sides<f64>>), (Broken, Trouble)> {
        let layout = Layout(request.layout);
        let built =
            future::join(build(&request.baseline, layout), build(&request.candidate, layout));
        let (good, bad) = match built.await {
            (Ok(good), Ok(bad)) => (good, bad),
            (Err(trouble), Ok(_)) => return Err((Broken::Baseline, trouble)),
            (Ok(_), Err(trouble)) | (_, Err(trouble @ Trouble::Halted)) => {
                return Err((Broken::Candidate, trouble));
            }
            (Err(trouble), Err(_)) => return Err((Broken::Both, trouble)),
        };
        let build_seconds = good.build_seconds() + bad.build_seconds();
        if good.identity() == bad.identity() {
            let log_ratios = vec![0.0; request.pairs as usize];
            let block = Block { worker: NO_WORKER, log_ratios, build_seconds, run_seconds: 0.0 };
            return Ok((block, Vec::new()));
        }
        let id = format!("{:?}", request.id);
        let coin = Digest::of_value(&(self.spec.seed, self.search.get(), id)).seed();
        let measured = V::measure(Sides { good, bad }, self, request, coin).await;
        let done = measured.map_err(|trouble| match &trouble {
            Trouble::Broken(Breakage { side: Some(Side::Good), .. }) => (Broken::Baseline, trouble),
            Trouble::Broken(Breakage { side: Some(Side::Bad), .. }) => (Broken::Candidate, trouble),
            _ => (Broken::Both, trouble),
        })?;
        let log_ratios = done.reply.iter().map(|pair| self.log_ratio(pair)).collect();
        let (worker, run_seconds) = (done.worker, done.seconds);
        Ok((Block { worker, log_ratios, build_seconds, run_seconds }, done.reply))
    }

    /// Above zero, the second variant is worse.
    pub fn log_ratio(&self, pair: &Sides<f64>) -> f64 {
        let sign = if self.setup.benchmark.higher_is_better { -1.0 } else { 1.0 };
        sign * (pair.bad / pair.good).ln()
    }

    /// Reports the progress, and returns how many candidates are left.
    fn show(&self, search: &impl Search) -> usize {
        let progress = search.progress();
        self.pairs_needed.set(progress.pairs_needed);
        match progress.phase {
            Phase::Comparing => self.lab.report(Activity::Comparing, None),
            Phase::Narrowing => {
                self.lab.report(Activity::Narrowing, Some(progress.candidates_left))
            }
            Phase::Confirming => {
                self.lab.report(Activity::Confirming, Some(progress.candidates_left.max(1)));
            }
        }
        progress.candidates_left.max(1)
    }

    fn learn_cost(&self, block: &Block, search: &impl Search) {
        if block.worker == NO_WORKER {
            return;
        }
        let seconds = (block.build_seconds + block.run_seconds) / block.log_ratios.len() as f64;
        self.pair_seconds.set(Some(seconds));
        self.forecast(search);
    }

    /// Warns early if the budget cannot reach an answer.
    fn forecast(&self, search: &impl Search) {
        if self.forecasts.replace(self.forecasts.get().saturating_sub(1)) > 0
            && let Some(seconds) = self.pair_seconds.get()
            && let Some(pairs) = search.progress().pairs_needed
            && let Some(needed) = self.time_for(pairs as f64 * self.depth)
            && needed > self.lab.time_left()
        {
            self.forecasts.set(0);
            self.lab.warn(format!(
                "A pair of runs takes {}, so an answer needs at least {}, and the budget has {} \
                 left. Raise --budget, shorten the benchmark, or add workers.",
                rounded(seconds),
                rounded(needed.as_secs_f64()),
                rounded(self.lab.time_left().as_secs_f64()),
            ));
        }
    }

    fn time_for(&self, pairs: f64) -> Option<Duration> {
        let seconds = pairs * self.pair_seconds.get()? / self.lab.capacity() as f64;
        Duration::try_from_secs_f64(seconds).ok()
    }

    /// Why the latest search is unfinished, if the lab halted, and what going on would cost.
    pub fn why_halted(&self) -> Option<String> {
        let halt = self.lab.halt()?;
        let more = self.pairs_needed.get().and_then(|pairs| self.time_for(pairs as f64));
        Some(match (&halt, more) {
            (Halt::OutOfTime(_), Some(more)) => format!(
                "{halt}. The next answer needs about {} more; raise --budget or --min-effect.",
                rounded(more.as_secs_f64().max(1.0))
            ),
            _ => format!("{halt}."),
        })
    }
}

/// A rough duration, in one unit.
fn rounded(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.0} h", seconds / 3600.0),
    }
}
