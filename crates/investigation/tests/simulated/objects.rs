//! The object level, in builds of many files.

use std::time::Duration;

use perfsect_model::{
    Digest, Side, Sides,
    build::{Build, Form, Object},
    finding::Report,
    spec::{Compiler, Level, Metric, Question},
    task::{Expected, Job, Opened, Probed, Reply},
};

use crate::farm::{bisection, build, chains, compiler, digest, investigate};

const PROGRAM: &str = "tree/bench";

/// Every file differs between the compilers, and makes the program slower by its `cost`.
struct World {
    builds: Sides<Build>,
    cost: fn(usize) -> f64,
    runs: u32,
    captures: u32,
}

/// A program's digests are its log ratio over the good one, and the sum of its bad files' numbers.
fn program(cost: fn(usize) -> f64, bad: impl Iterator<Item = usize>) -> Object {
    let (slowdown, sum) = bad.fold((0.0, 0), |(x, sum), file| (x + cost(file), sum + file + 1));
    let mut code = Digest([0; 32]);
    code.0[..8].copy_from_slice(&slowdown.to_bits().to_le_bytes());
    code.0[8..16].copy_from_slice(&(sum as u64).to_le_bytes());
    Object { blob: code, code }
}

fn side(of: &Compiler) -> Side {
    if of.program == compiler(Side::Good).program { Side::Good } else { Side::Bad }
}

impl World {
    fn new(files: usize, cost: fn(usize) -> f64) -> Self {
        let names = Vec::from_iter((0..files).map(|file| format!("{file}.c")));
        let builds = Sides::from_fn(|side| {
            let mut build = build(names.iter().map(String::as_str));
            for unit in &mut build.units {
                let code = digest(&format!("{side} {}", unit.name));
                unit.object = Object { blob: code, code };
            }
            build.tree = digest(&side.to_string());
            build.links[0].paths = vec![PROGRAM.into()];
            build.links[0].product = program(cost, (0..files).filter(|_| side == Side::Bad));
            build
        });
        Self { builds, cost, runs: 0, captures: 0 }
    }

    fn bisect(&mut self, until: Level, bad_flags: &[&str]) -> Report {
        let mut spec = bisection(Metric::Wall, None);
        let Question::Bisect(bisect) = &mut spec.question else { unreachable!() };
        (bisect.run, bisect.until) = (Some("./bench".into()), until);
        bisect.compilers.bad = bisect.compilers.bad.with(bad_flags);
        investigate(spec, |job| Ok(self.answer(job))).unwrap()
    }

    /// The code of the program in one of the two built trees.
    fn code_in(&self, tree: Digest) -> Digest {
        let side = if tree == self.builds.good.tree { Side::Good } else { Side::Bad };
        self.builds[side].links[0].product.code
    }

    fn answer(&mut self, job: Job) -> Reply {
        match job {
            Job::Capture(task) => {
                self.captures += 1;
                Reply::Capture(self.builds[side(&task.compiler)].clone())
            }
            Job::Probe(task) => Reply::Probe(Box::new(Probed {
                usage: Default::default(),
                failures: Vec::new(),
                behaviour: Expected {
                    status: 0,
                    output: Some(digest("")),
                    excerpt: String::new(),
                    printed: None,
                },
                duration: Duration::from_millis(50),
                exact: false,
                opened: Some(
                    [(PROGRAM.into(), Opened::Code(self.code_in(task.program.tree)))].into(),
                ),
                shadowed: Default::default(),
            })),
            Job::Relink(task) => {
                let (own, bad) = (&self.builds[side(&task.tools.compiler)], &self.builds.bad.units);
                let object = |file| *task.swaps.get(&file).unwrap_or(&own.units[file].object.blob);
                let files = (0..bad.len()).filter(|file| object(*file) == bad[*file].object.blob);
                Reply::Relink(program(self.cost, files))
            }
            Job::Measure(task) => {
                let pair = |_| {
                    Sides::from_fn(|side| {
                        self.runs += 1;
                        let noise = Digest::of_value(&self.runs).seed() as f64 / u64::MAX as f64;
                        let slowdown = f64::from_bits(task.programs[side].products[PROGRAM].seed());
                        (slowdown + noise / 50.0).exp()
                    })
                };
                Reply::Measure((0..task.pairs).map(pair).collect())
            }
            Job::CheckReplay(_) => Reply::CheckReplay(None),
            Job::Profile(_) => Reply::Profile(None),
            Job::ListOptions(_) => Reply::ListOptions(Default::default()),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn ten_times_the_files_take_few_more_runs() {
    let [few, many] = [100, 1000].map(|files| {
        let mut world = World::new(files, |file| if file == 70 { 0.3 } else { 0.0 });
        assert_eq!(chains(&world.bisect(Level::Object, &[]).findings.culprits), ["70.c"]);
        world.runs
    });
    assert!(2 * many < 3 * few, "{few} and {many}");
}

#[test]
fn code_that_a_link_generates_is_made_again_by_one_build_for_all_files() {
    let mut world = World::new(100, |_| 0.003);
    for unit in world.builds.good.units.iter_mut().chain(&mut world.builds.bad.units) {
        (unit.form, unit.recipe) = (Form::LinkTime, None);
    }
    let report = world.bisect(Level::Object, &["-fharmless"]);
    assert!(report.findings.spread && report.findings.culprits.is_empty(), "{report:#?}");
    assert_eq!(world.captures, 3);
}

#[test]
fn both_sides_are_built_for_one_processor_whichever_hosts_take_them() {
    let mut world = World::new(3, |file| if file == 1 { 0.5 } else { 0.0 });
    let mut spec = bisection(Metric::Wall, None);
    let Question::Bisect(bisect) = &mut spec.question else { unreachable!() };
    (bisect.run, bisect.until) = (Some("./bench".into()), Level::Object);
    let mut built_for = Sides::default();
    let report = investigate(spec, |job| {
        if let Job::Capture(task) = &job {
            let side = side(&task.compiler);
            // Left to itself, each side lands on a host of its own.
            let processor = job.needs().toolchain.unwrap_or(digest(&side.to_string()));
            world.builds[side].origins.processor = Some(processor);
            built_for[side] = Some(processor);
        }
        Ok(world.answer(job))
    });
    assert_eq!(chains(&report.unwrap().findings.culprits), ["1.c"]);
    assert!(built_for.good.is_some() && !built_for.differ());
}
