//! A simulated farm that drives the shipped searches. Each core replays a noise trace in order,
//! results arrive as they finish, and a bias sticks to each binary.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use perfsect_search::{
    Answer, Block, Broken, Comparison, Conclusion, Layouts, Noise, Outcome, Request, RequestId,
    Search, Settings, Subset, SubsetSearch,
};

pub static CALM: LazyLock<Vec<f64>> =
    LazyLock::new(|| trace(include_str!("../../../../tests/fixtures/noise/calm.csv")));
pub static NOISY: LazyLock<Vec<f64>> =
    LazyLock::new(|| trace(include_str!("../../../../tests/fixtures/noise/noisy.csv")));

/// The log of each wall time over the median.
fn trace(csv: &str) -> Vec<f64> {
    let wall = |line: &str| line.split(',').next().unwrap().parse::<f64>().unwrap().ln();
    let logs: Vec<f64> = csv.lines().skip(1).map(wall).collect();
    let mut sorted = logs.clone();
    sorted.sort_by(f64::total_cmp);
    logs.iter().map(|log| log - sorted[sorted.len() / 2]).collect()
}

/// A number in [0, 1) that depends on `key` alone.
pub fn uniform(key: impl Hash) -> f64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    (hasher.finish() >> 11) as f64 / (1u64 << 53) as f64
}

/// For a variant and a layout: the log of its run time, or for pass and fail its failure rate.
/// `None` is a broken variant.
pub trait Program: Fn(&Subset, u64) -> Option<f64> {}
impl<F: Fn(&Subset, u64) -> Option<f64>> Program for F {}

/// A program in which each listed change multiplies the run time by its ratio.
pub fn slowed_by(ratios: &[(usize, f64)]) -> impl Program + use<> {
    let ratios = ratios.to_vec();
    move |variant: &Subset, _| {
        Some(ratios.iter().filter(|(change, _)| variant.contains(*change)).map(|r| r.1.ln()).sum())
    }
}

#[derive(Clone)]
pub struct Farm {
    pub settings: Settings,
    pub trace: &'static [f64],
    /// One core for each entry, which scales that core's noise.
    pub cores: Vec<f64>,
    /// The standard deviation of the bias of a binary.
    pub bias: f64,
    pub run_seconds: f64,
    pub link_seconds: f64,
    /// A search is abandoned after this many runs.
    pub budget: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// Cancelled runs count in full.
    pub runs: u64,
    pub links: u64,
    pub seconds: f64,
}

#[derive(Debug)]
pub struct Investigation {
    pub answer: Answer,
    /// Present if the ends answered that the bad one is worse.
    pub conclusion: Option<Conclusion>,
    pub ends: Cost,
    pub search: Cost,
}

impl Investigation {
    /// The changes of each culprit, in ascending order.
    pub fn named(&self) -> Vec<Vec<usize>> {
        let culprits = self.conclusion.iter().flat_map(|conclusion| &conclusion.culprits);
        let mut named: Vec<_> = culprits.map(|culprit| culprit.changes.clone()).collect();
        named.sort();
        named
    }

    pub fn runs(&self) -> u64 {
        self.ends.runs + self.search.runs
    }
}

struct Job {
    id: RequestId,
    outcome: Outcome,
    ends_at: f64,
}

impl Farm {
    /// One core, 100 ms runs and 30 ms links.
    pub fn new(trace: &'static [f64], seed: u64) -> Self {
        let (noise, layouts) = (Noise::Continuous, Layouts::Varied);
        Self {
            settings: Settings { min_effect: 0.01, alpha: 0.005, noise, layouts, seed },
            trace,
            cores: vec![1.0],
            bias: 0.0,
            run_seconds: 0.1,
            link_seconds: 0.03,
            budget: 20_000,
        }
    }

    /// Compares none of the program's `changes` with all of them.
    pub fn compare(&self, changes: usize, program: &impl Program) -> (Comparison, Cost) {
        let ends = [Subset::none(), Subset::all(changes)];
        let mut comparison = Comparison::new(self.settings);
        let program = |variant: &Subset, layout| program(&ends[variant.len()], layout);
        let cost = self.drive(&mut comparison, &program, "ends");
        (comparison, cost)
    }

    /// Compares the ends, then searches if the bad one is worse.
    pub fn investigate(&self, prior: Vec<f64>, program: &impl Program) -> Investigation {
        let (comparison, ends) = self.compare(prior.len(), program);
        let answer = comparison.answer();
        let Some(whole) = comparison.interval().filter(|_| answer == Answer::Worse) else {
            return Investigation { answer, conclusion: None, ends, search: Cost::default() };
        };
        let mut subsets = SubsetSearch::new(self.settings, prior, whole);
        let search = self.drive(&mut subsets, program, "search");
        Investigation { answer, conclusion: Some(subsets.conclusion()), ends, search }
    }

    /// Keeps every core busy until the search ends or the budget does. `stage` picks where in the
    /// trace the cores start.
    pub fn drive(&self, search: &mut impl Search, program: &impl Program, stage: &str) -> Cost {
        let start = |core| uniform((self.settings.seed, stage, core)) * self.trace.len() as f64;
        let mut cursors: Vec<usize> = (0..self.cores.len()).map(|c| start(c) as usize).collect();
        let mut jobs: Vec<Option<Job>> = self.cores.iter().map(|_| None).collect();
        let mut linked = HashSet::new();
        let mut cost = Cost::default();
        while !search.is_finished() && cost.runs < self.budget {
            for (core, job) in jobs.iter_mut().enumerate() {
                if job.as_ref().is_some_and(|job| search.wants(job.id)) {
                    continue;
                }
                *job = search.request().map(|request| {
                    assert_ne!(request.baseline, request.candidate);
                    let links = [&request.baseline, &request.candidate]
                        .map(|variant| uniform((variant, request.layout)).to_bits())
                        .into_iter()
                        .filter(|&binary| linked.insert(binary))
                        .count();
                    cost.links += links as u64;
                    cost.runs += 2 * u64::from(request.pairs);
                    let build_seconds = links as f64 * self.link_seconds;
                    let (outcome, run_seconds) =
                        self.measure(&request, program, core, &mut cursors[core], build_seconds);
                    let ends_at = cost.seconds + build_seconds + run_seconds;
                    Job { id: request.id, outcome, ends_at }
                });
            }
            let ends_at = |job: &Option<Job>| job.as_ref().map_or(f64::MAX, |job| job.ends_at);
            let first = jobs.iter_mut().min_by(|a, b| ends_at(a).total_cmp(&ends_at(b)));
            let job = first.and_then(Option::take).expect("an unfinished search wants something");
            cost.seconds = job.ends_at;
            search.record(job.id, job.outcome);
        }
        cost
    }

    fn measure(
        &self,
        request: &Request,
        program: &impl Program,
        core: usize,
        cursor: &mut usize,
        build_seconds: f64,
    ) -> (Outcome, f64) {
        let seed = self.settings.seed;
        let truth = |variant: &Subset| {
            let draws = [0, 1, 2].map(|draw| uniform((seed, variant, request.layout, draw)));
            let bias = 2.0 * (draws.iter().sum::<f64>() - 1.5) * self.bias;
            Some(program(variant, request.layout)? + bias)
        };
        let truths = match (truth(&request.baseline), truth(&request.candidate)) {
            (Some(baseline), Some(candidate)) => [baseline, candidate],
            (None, Some(_)) => return (Outcome::Broken(Broken::Baseline), 0.0),
            (Some(_), None) => return (Outcome::Broken(Broken::Candidate), 0.0),
            (None, None) => return (Outcome::Broken(Broken::Both), 0.0),
        };
        let (mut log_ratios, mut run_seconds) = (Vec::new(), 0.0);
        for pair in 0..request.pairs {
            let coin = |toss: usize| uniform((seed, request.id, request.layout, pair, toss));
            let mut logs = [0.0; 2];
            for side in if coin(2) < 0.5 { [0, 1] } else { [1, 0] } {
                *cursor += 1;
                let noise = self.trace[*cursor % self.trace.len()] * self.cores[core];
                logs[side] = match self.settings.noise {
                    Noise::Exact => truths[side],
                    Noise::Continuous => truths[side] + noise,
                    Noise::PassFail => f64::from(1 + u8::from(coin(side) < truths[side])).ln(),
                };
                run_seconds += self.run_seconds * (truths[side] + noise).exp();
            }
            log_ratios.push(logs[1] - logs[0]);
        }
        let block = Block { worker: core as u64, log_ratios, build_seconds, run_seconds };
        (Outcome::Timed(block), run_seconds)
    }
}
