//! Whole investigations on the shipped levels, searches and scheduler, in virtual time. Only the
//! workers are simulated, with recorded noise. `--nocapture` prints the figures.

use std::time::Duration;

use perfsect_investigation::{Command, Input, Investigation};
use perfsect_model::{
    Digest, Event, Side, Sides,
    build::{self, Build, Family, Form, Link, Object, Unit},
    finding::{Commit, Report},
    history::{Commits, CompilerRecipe, Content, History, INSTALLED, PREFIX},
    spec::*,
    task::{Completion, Expected, Job, Probed, Reply},
};

use super::*;

const CANDIDATES: usize = 1024;
const SLOWDOWN: f64 = 1.2;
const TRIALS: u64 = 5;
const COMPILER_SECONDS: f64 = 20.0 * 60.0;
const NOISE: &str = include_str!("../../../../tests/fixtures/noise/calm.csv");

/// A program of `units` objects, and what each blob stands for.
struct World {
    units: usize,
    run_seconds: f64,
    /// The first slow position, and the unit that it slows down.
    culprit: (usize, usize),
    positions: HashMap<Digest, usize>,
    recipes: HashMap<Digest, Vec<Digest>>,
    slow: BTreeSet<Digest>,
    noise: Vec<f64>,
    /// Each worker's place in the noise.
    cursors: HashMap<WorkerId, usize>,
    seed: u64,
}

#[derive(Default)]
struct Tally {
    seconds: f64,
    /// When the ends were known to differ.
    search_began: f64,
    builds: usize,
    /// The longest chain of builds, between the ends, that each began after the last had ended.
    rounds: usize,
}

impl World {
    fn new(units: usize, run_seconds: f64, culprit: (usize, usize), seed: u64) -> Self {
        let noise = NOISE.lines().filter_map(|line| line.split(',').next()?.parse().ok()).collect();
        let (positions, recipes, slow, cursors) = Default::default();
        Self { units, run_seconds, culprit, positions, recipes, slow, noise, cursors, seed }
    }

    fn capture(&mut self, compiler: &Compiler) -> Build {
        let position = match compiler.program[0].strip_prefix(INSTALLED) {
            Some(tree) => self.positions[&tree.parse().unwrap()],
            None => compiler.program[0].parse().unwrap(),
        };
        let blobs: Vec<Digest> =
            (0..self.units).map(|unit| Digest::of_value(&(position, unit))).collect();
        self.slow.extend((position >= self.culprit.0).then_some(blobs[self.culprit.1]));
        let unit = |(index, blob): (usize, &Digest)| Unit {
            name: format!("{index}.c"),
            output: format!("{index}.o"),
            object: Object { blob: *blob, code: *blob },
            form: Form::Compiled,
            recipe: None,
            optimisation: None,
            generated: BTreeMap::new(),
        };
        let (recipe, inputs) =
            (Digest::of_value(&position), (0..self.units).map(build::Input::Unit).collect());
        let links =
            vec![Link { paths: vec!["b".into()], product: self.link(&blobs), recipe, inputs }];
        let units = blobs.iter().enumerate().map(unit).collect();
        self.recipes.insert(recipe, blobs);
        Build { family: Family::Clang, tree: recipe, toolchain: recipe, units, links }
    }

    fn link(&mut self, blobs: &[Digest]) -> Object {
        let blob = Digest::of(&blobs.iter().flat_map(|blob| blob.0).collect::<Vec<u8>>());
        self.slow.extend(self.slow.contains(&blobs[self.culprit.1]).then_some(blob));
        Object { blob, code: blob }
    }

    /// The reply, and how long it takes.
    fn perform(&mut self, worker: WorkerId, job: &Job) -> (Reply, f64) {
        match job {
            Job::MakeCompiler(task) => {
                let tree = Digest::of_value(&task.commit);
                self.positions.insert(tree, task.commit.parse().unwrap());
                (Reply::MakeCompiler(tree), COMPILER_SECONDS)
            }
            Job::Describe(_) => {
                let (author, date, subject, files) = Default::default();
                (Reply::Describe(Commit { author, date, subject, files, touches_pass: None }), 1.0)
            }
            Job::Capture(task) => (Reply::Capture(self.capture(&task.compiler)), 30.0),
            Job::Relink(task) => {
                let mut blobs = self.recipes[&task.recipe].clone();
                task.swaps.iter().for_each(|(slot, blob)| blobs[*slot] = *blob);
                (Reply::Relink(self.link(&blobs)), 1.0)
            }
            Job::Probe(_) => {
                let behaviour = Expected { status: 0, output: None, excerpt: String::new() };
                let duration = Duration::from_secs_f64(self.run_seconds);
                (
                    Reply::Probe(Probed {
                        behaviour,
                        duration,
                        exact: false,
                        opened: None,
                        decoys: BTreeMap::new(),
                    }),
                    2.0 * self.run_seconds,
                )
            }
            Job::Profile(_) => (Reply::Profile(None), 0.0),
            Job::Measure(task) => {
                let start = Digest::of_value(&(self.seed, worker.0)).seed() as u32 as usize;
                let cursor = self.cursors.entry(worker).or_insert(start);
                let pair = |index: u32| {
                    let good_is_first =
                        Digest::of_value(&(task.coin, index)).seed().is_multiple_of(2);
                    *cursor += 2;
                    Sides::from_fn(|side| {
                        let place = *cursor + usize::from(good_is_first == (side == Side::Bad));
                        let is_slow = self.slow.contains(&task.programs[side].products["b"]);
                        self.noise[place % self.noise.len()] * if is_slow { SLOWDOWN } else { 1.0 }
                    })
                };
                (
                    Reply::Measure((0..task.pairs).map(pair).collect()),
                    f64::from(2 * task.pairs) * self.run_seconds,
                )
            }
            other => panic!("these levels need no {other:?}"),
        }
    }
}

fn spec(compilers: [&str; 2], history: Option<History>, until: Level, seed: u64) -> Spec {
    let compiler =
        |word: &str| Compiler { program: vec![word.into()], cxx: None, flags: Vec::new() };
    let bisect = Bisect {
        compilers: Sides { good: compiler(compilers[0]), bad: compiler(compilers[1]) },
        history,
        build: BuildCommand {
            compiles: Vec::new(),
            command: "make".into(),
            environment: BTreeMap::new(),
        },
        run: Some("./b".into()),
        from: None,
        until,
    };
    let benchmark = r#"{"metric": "wall", "higher_is_better": false, "runner": [], "environment": {}, "data": [], "cores": 1}"#;
    Spec {
        question: Question::Bisect(Box::new(bisect)),
        source: Source { tree: Digest::of(b""), modified: Digest::of(b"") },
        benchmark: serde_json::from_str(benchmark).unwrap(),
        min_effect: 0.01,
        confidence: 0.99,
        budget: Duration::from_secs(30 * 24 * 3600),
        seed,
        build_on: None,
        run_on: None,
        warnings: Vec::new(),
    }
}

/// Runs an investigation on workers of one core each.
fn simulate(spec: Spec, mut world: World, workers: u64) -> (Report, Tally) {
    let (mut scheduler, owner) = (Scheduler::default(), OwnerId(1));
    (0..workers).for_each(|id| scheduler.join(WorkerId(id), tests::offer(1, "a")));
    scheduler.open(owner, Placement::default());
    let mut investigation = Investigation::new(String::new(), spec);
    let (mut tally, mut now, mut jobs) = (Tally::default(), Duration::ZERO, HashMap::new());
    let mut running: BTreeMap<(Duration, LeaseId), (WorkerId, Completion, usize)> = BTreeMap::new();
    let mut input = Input::Capacity(scheduler.capacity(owner, 1));
    loop {
        for command in investigation.step(now, input) {
            match command {
                Command::Run(ticket, job) => {
                    scheduler.submit(owner, ticket, job.needs());
                    jobs.insert(ticket, job);
                }
                Command::Cancel(ticket) => {
                    if let Some((worker, lease)) = scheduler.cancel(owner, ticket) {
                        running.retain(|(_, other), _| *other != lease);
                        scheduler.finish(worker, lease);
                    }
                }
                Command::Emit(Event::Progress(progress)) if progress.level.is_none() => {}
                Command::Emit(Event::Progress(_)) if tally.search_began == 0.0 => {
                    tally.search_began = now.as_secs_f64()
                }
                Command::Emit(Event::Finished(report)) => {
                    return (*report, Tally { seconds: now.as_secs_f64(), ..tally });
                }
                Command::Emit(Event::Failed(why)) => panic!("{why}"),
                Command::Emit(_) => {}
            }
        }
        for (id, lease) in scheduler.assign() {
            let job = &jobs[&lease.ticket];
            let (reply, seconds) = world.perform(lease.worker, job);
            let is_build = matches!(job, Job::MakeCompiler(_)) && tally.search_began > 0.0;
            let cost = perfsect_model::finding::Cost { seconds, ..Default::default() };
            let work = (
                lease.worker,
                Completion { outcome: Ok(reply), cost },
                if is_build { tally.rounds + 1 } else { 0 },
            );
            running.insert((now + Duration::from_secs_f64(seconds), id), work);
        }
        let ((end, id), (worker, completion, round)) =
            running.pop_first().expect("it waits for something");
        (now, tally.rounds) = (end, tally.rounds.max(round));
        tally.builds += usize::from(round > 0);
        let ticket = scheduler.finish(worker, id).unwrap().ticket;
        input = Input::Completed { ticket, worker: worker.0, completion };
    }
}

/// The mean of each figure over seeded trials, all of which must name their culprit.
fn mean(trial: impl Fn(u64, usize) -> (Report, Tally, String)) -> [f64; 4] {
    let mut sums = [0.0; 4];
    for seed in 0..TRIALS {
        let (report, tally, expected) =
            trial(seed, Digest::of_value(&seed).seed() as usize % CANDIDATES);
        assert_eq!(report.culprits.iter().map(|c| &c.name).collect::<Vec<_>>(), [&expected]);
        let minutes =
            [tally.seconds, tally.seconds - tally.search_began].map(|seconds| seconds / 60.0);
        let figures = [minutes[0], minutes[1], tally.builds as f64, tally.rounds as f64];
        sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += figure / TRIALS as f64);
    }
    sums
}

#[test]
fn more_workers_need_fewer_rounds_of_compiler_builds() {
    let on = |workers| {
        let [minutes, _, builds, rounds] = mean(|seed, culprit| {
            let commits = Commits {
                repository: Default::default(),
                ends: Sides { good: "0".into(), bad: CANDIDATES.to_string() },
                base: "0".into(),
                parents: (1..=CANDIDATES)
                    .map(|n| (n.to_string(), vec![(n - 1).to_string()]))
                    .collect(),
                likely: None,
                reverts: Default::default(),
                content: Content::Compiler(CompilerRecipe {
                    command: "make".into(),
                    environment: BTreeMap::new(),
                    scripts: BTreeMap::new(),
                }),
            };
            let spec =
                spec([PREFIX; 2], Some(History::Git(Box::new(commits))), Level::Commit, seed);
            let (report, tally) =
                simulate(spec, World::new(1, 1.0, (culprit + 1, 0), seed), workers);
            (report, tally, (culprit + 1).to_string())
        });
        println!(
            "commits, {workers} workers: {rounds:.1} rounds, {builds:.1} builds, {minutes:.0} min"
        );
        rounds
    };
    assert!(on(1) <= 11.0);
    assert!(on(4) <= 6.0);
    assert!(on(32) <= 3.01);
}

#[test]
fn more_workers_finish_a_search_over_objects_sooner() {
    let on = |workers| {
        let [minutes, searching, ..] = mean(|seed, culprit| {
            let world = World::new(CANDIDATES, 300.0, (1, culprit), seed);
            let (report, tally) =
                simulate(spec(["0", "1"], None, Level::Object, seed), world, workers);
            (report, tally, format!("{culprit}.c"))
        });
        println!("objects, {workers} workers: {minutes:.0} min, of which {searching:.0} searching");
        searching
    };
    assert!(on(1) / on(32) >= 12.0);
}
