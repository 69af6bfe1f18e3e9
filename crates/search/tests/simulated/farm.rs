//! A simulated farm that drives the shipped searches. Each core replays a noise trace in order,
//! results arrive as they finish, and a bias sticks to each binary.

use std::collections::HashSet;

use perfsect_search::{
    Answer, Block, Broken, Comparison, Conclusion, HistoryConclusion, HistorySearch, Interval,
    Layouts, Noise, Outcome, Request, RequestId, Search, Settings, Subset, SubsetSearch,
};
use perfsect_testing::noise::{normal, uniform};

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
    /// The mean time to build a position of a history. Each is up to a fifth off.
    pub build_seconds: f64,
    /// A search is abandoned after this many runs.
    pub budget: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// Cancelled runs count in full.
    pub runs: u64,
    pub links: u64,
    /// Positions of a history, the ends and cancelled builds included.
    pub builds: u64,
    /// The longest chain of builds in which each started after the one before had ended.
    pub rounds: u64,
    pub seconds: f64,
}

#[derive(Debug)]
pub struct Investigation<C = Conclusion> {
    pub answer: Answer,
    /// Present if the ends answered that the bad one is worse.
    pub conclusion: Option<C>,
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
}

pub type Bisection = Investigation<HistoryConclusion>;

impl Bisection {
    /// The good and bad position of each culprit, in ascending order.
    pub fn named(&self) -> Vec<(usize, usize)> {
        let culprits = self.conclusion.iter().flat_map(|conclusion| &conclusion.culprits);
        let mut named: Vec<_> =
            culprits.map(|regression| (regression.span.good, regression.span.bad)).collect();
        named.sort_unstable();
        named
    }
}

impl<C> Investigation<C> {
    pub fn runs(&self) -> u64 {
        self.ends.runs + self.search.runs
    }

    pub fn builds(&self) -> u64 {
        self.ends.builds + self.search.builds
    }

    pub fn seconds(&self) -> f64 {
        self.ends.seconds + self.search.seconds
    }
}

struct Job {
    id: RequestId,
    outcome: Outcome,
    /// The position that it builds, and the round in which it does.
    builds: Option<(usize, u64)>,
    ends_at: f64,
}

fn variants(request: &Request) -> impl Iterator<Item = &Subset> {
    [&request.baseline, &request.candidate].into_iter().chain(&request.between)
}

impl Farm {
    /// One core, 100 ms runs, 30 ms links and 20-minute builds.
    pub fn new(trace: &'static [f64], seed: u64) -> Self {
        let (noise, layouts) = (Noise::Continuous, Layouts::Varied);
        Self {
            settings: Settings { min_effect: 0.01, alpha: 0.005, noise, layouts, seed },
            trace,
            cores: vec![1.0],
            bias: 0.0,
            run_seconds: 0.1,
            link_seconds: 0.03,
            build_seconds: 1200.0,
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

    /// Compares the ends, then searches the subsets if the bad one is worse.
    pub fn investigate(&self, prior: Vec<f64>, program: &impl Program) -> Investigation {
        self.after_the_ends(prior.len(), program, |whole| {
            let mut subsets = SubsetSearch::new(self.settings, prior, whole);
            let cost = self.drive(&mut subsets, program, "search");
            (subsets.conclusion(), cost)
        })
    }

    /// Builds and compares the ends, then searches the history if the bad one is worse.
    pub fn bisect(&self, prior: &[f64], program: &impl Program) -> Bisection {
        let mut result = self.after_the_ends(prior.len(), program, |whole| {
            let mut history = HistorySearch::with_prior(self.settings, prior, whole);
            history.set_capacity(self.cores.len());
            let cost = self.run(&mut history, program, "search", Some(prior.len()));
            (history.conclusion(), cost)
        });
        result.ends.builds = 2;
        result.ends.rounds = 2u64.div_ceil(self.cores.len() as u64);
        result.ends.seconds += result.ends.rounds as f64 * self.build_seconds;
        result
    }

    fn after_the_ends<C>(
        &self,
        changes: usize,
        program: &impl Program,
        search: impl FnOnce(Interval) -> (C, Cost),
    ) -> Investigation<C> {
        let (comparison, ends) = self.compare(changes, program);
        let answer = comparison.answer();
        let searched = comparison.interval().filter(|_| answer == Answer::Worse).map(search);
        let (conclusion, search) = searched.unzip();
        Investigation { answer, conclusion, ends, search: search.unwrap_or_default() }
    }

    /// Keeps every core busy until the search ends or the budget does. `stage` picks where in the
    /// trace the cores start.
    pub fn drive(&self, search: &mut impl Search, program: &impl Program, stage: &str) -> Cost {
        self.run(search, program, stage, None)
    }

    /// With the length of a `history`, each position but its ends must be built before it is timed.
    fn run(
        &self,
        search: &mut impl Search,
        program: &impl Program,
        stage: &str,
        history: Option<usize>,
    ) -> Cost {
        let start = |core| uniform((self.settings.seed, stage, core)) * self.trace.len() as f64;
        let mut cursors: Vec<usize> = (0..self.cores.len()).map(|c| start(c) as usize).collect();
        let mut jobs: Vec<Option<Job>> = self.cores.iter().map(|_| None).collect();
        let mut built: HashSet<usize> = history.iter().flat_map(|&last| [0, last]).collect();
        let (mut linked, mut cost) = (HashSet::new(), Cost::default());
        while !search.is_finished() && cost.runs < self.budget {
            jobs.iter_mut().for_each(|job| drop(job.take_if(|job| !search.wants(job.id))));
            for core in 0..jobs.len() {
                if jobs[core].is_some() {
                    continue;
                }
                let Some(request) = search.request() else { break };
                assert_ne!(request.baseline, request.candidate);
                let links = variants(&request)
                    .map(|variant| uniform((variant, request.layout)).to_bits())
                    .filter(|&binary| linked.insert(binary))
                    .count();
                cost.links += links as u64;
                cost.runs += variants(&request).count() as u64 * u64::from(request.pairs);
                let mut build_seconds = links as f64 * self.link_seconds;

                let (baseline, candidate) = request.positions();
                let is_new = history.is_some() && !built.contains(&candidate);
                if is_new {
                    let mut others = jobs.iter().flatten().filter_map(|job| job.builds);
                    assert!(built.contains(&baseline) && others.all(|b| b.0 != candidate));
                    let luck = 0.8 + 0.4 * uniform((self.settings.seed, "build", candidate));
                    build_seconds += luck * self.build_seconds;
                    cost.builds += 1;
                }
                let (outcome, run_seconds) =
                    self.measure(&request, program, core, &mut cursors[core], build_seconds);
                let builds = is_new.then_some((candidate, cost.rounds + 1));
                let ends_at = cost.seconds + build_seconds + run_seconds;
                jobs[core] = Some(Job { id: request.id, outcome, builds, ends_at });
            }
            let ends_at = |job: &Option<Job>| job.as_ref().map_or(f64::MAX, |job| job.ends_at);
            let first = jobs.iter_mut().min_by(|a, b| ends_at(a).total_cmp(&ends_at(b)));
            let job = first.and_then(Option::take).expect("an unfinished search wants something");
            cost.seconds = job.ends_at;
            cost.rounds = cost.rounds.max(job.builds.map_or(0, |(_, round)| round));
            built.extend(job.builds.map(|(position, _)| position));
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
            let bias = normal((seed, variant, request.layout)) * self.bias;
            Some(program(variant, request.layout)? + bias)
        };
        let truths = match Vec::from_iter(variants(request).map(truth))[..] {
            [None, Some(_), ..] => return (Outcome::Broken(Broken::Baseline), 0.0),
            [Some(_), None, ..] => return (Outcome::Broken(Broken::Candidate), 0.0),
            ref all if all.contains(&None) => return (Outcome::Broken(Broken::Both), 0.0),
            ref all => Vec::from_iter(all.iter().flatten().copied()),
        };
        let (mut log_ratios, mut between, mut run_seconds) = (Vec::new(), Vec::new(), 0.0);
        for pair in 0..request.pairs {
            let coin = |toss: usize| uniform((seed, request.id, request.layout, pair, toss));
            let mut logs = vec![0.0; truths.len()];
            let mut order = if coin(2) < 0.5 { vec![0, 1] } else { vec![1, 0] };
            if request.between.is_some() {
                order.insert((3.0 * coin(3)) as usize, 2);
            }
            for side in order {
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
            between.extend(logs.get(2).map(|log| log - logs[0]));
        }
        let block = Block { worker: core as u64, log_ratios, between, build_seconds, run_seconds };
        (Outcome::Timed(block), run_seconds)
    }
}
