//! `bisect --metric compile-time`.

use std::time::Duration;

use perfsect_model::{
    Digest, Side, Sides,
    breakdown::{Breakdown, Part, PartKind},
    build::FamilyName,
    evidence::{Kind, Place},
    finding::{Basis, PassDetail, Proof, Report, RestCause, Stopped, Verdict, Warning},
    history::{History, Release},
    pass::{
        Execution, ExecutionId, Listing, PassEffect, PassUnit, PipelinePart, Reach, Support,
        Workaround,
    },
    spec::{Compiler, Level, Metric, Question},
    task::{Compile, Controlled, Fault, Job, Reply},
};

use crate::farm::{
    Outcome, bisection, broken, build, chains, compiler, digest, investigate, side_of,
};

/// The seconds that one pass spends on one function.
#[derive(Clone, Copy)]
struct Charge {
    file: &'static str,
    function: &'static str,
    pass: &'static str,
    seconds: Sides<f64>,
    /// The pass without which this work would not be there.
    needs: Option<&'static str>,
}

/// `place` is a file, a function and a pass. The function `-` is the file as a whole.
fn charge(place: &'static str, good: f64, bad: f64) -> Charge {
    let [file, function, pass] = Vec::from_iter(place.split(' '))[..] else { panic!("{place}") };
    Charge { file, function, pass, seconds: Sides { good, bad }, needs: None }
}

fn handed_on(by: &'static str, charge: Charge) -> Charge {
    Charge { needs: Some(by), ..charge }
}

/// Two compilers, where `-fno-PASS` turns a pass off if its name starts with `tree-`.
#[derive(Default)]
struct World {
    charges: Vec<Charge>,
    /// Seconds that a place takes more on the bad side in its first three timings, which are the
    /// survey's. With a function, that is in breakdowns; without, in the file's total.
    fluke: Option<(&'static str, Option<&'static str>, f64)>,
    flukes: u32,
    timings: u32,
}

impl World {
    fn of(charges: &[Charge]) -> Self {
        Self { charges: charges.to_vec(), ..Self::default() }
    }

    fn bisect(mut self, from: Option<&str>) -> Report {
        investigate(bisection(Metric::CompileTime, from), |job| self.answer(job)).unwrap()
    }

    fn divide(&mut self, compile: Option<&Compile>, skipped: &[&str]) -> Breakdown {
        let Some(compile) = compile else { return Breakdown::default() };
        let flags = &compile.tools.compiler.flags;
        let is_on =
            |pass: &str| !skipped.contains(&pass) && !flags.contains(&format!("-fno-{pass}"));
        self.timings += 1;
        let noise = 1.0 + Digest::of_value(&self.timings).seed() as f64 / u64::MAX as f64 / 100.0;
        let part = |charge: &Charge| Part {
            kind: if charge.function == "-" { PartKind::File } else { PartKind::Function },
            name: charge.function.into(),
            symbol: Some(charge.function.into()),
            amounts: [(charge.pass.into(), charge.seconds[side_of(compile)] * noise)].into(),
        };
        let own = self.charges.iter().filter(|charge| digest(charge.file) == compile.recipe);
        let done = own.filter(|charge| is_on(charge.pass) && charge.needs.is_none_or(is_on));
        Breakdown { parts: done.map(part).collect(), ..Breakdown::default() }
    }

    fn fluke(&mut self, compile: Option<&Compile>, function: Option<&str>) -> f64 {
        let Some(((file, own, seconds), compile)) = self.fluke.zip(compile) else { return 0.0 };
        let is_here = digest(file) == compile.recipe && own == function;
        self.flukes += u32::from(is_here);
        if is_here && self.flukes <= 3 { seconds } else { 0.0 }
    }

    fn listing(&self, side: Side, function: String) -> Listing {
        let own = self.charges.iter().filter(|c| c.function == function && c.seconds[side] > 0.0);
        let execution = |charge: &Charge| Execution {
            id: ExecutionId {
                before_link: None,
                pass: charge.pass.into(),
                unit: PassUnit::Function(function.clone()),
                occurrence: 1,
            },
            canonical: charge.pass.into(),
            stage: PipelinePart::Middle,
            optional: charge.pass.starts_with("tree-"),
            on_loop: false,
            effect: PassEffect::Changed,
            shape: None,
        };
        Listing { scope: Default::default(), executions: own.map(execution).collect(), function }
    }

    fn answer(&mut self, job: Job) -> Outcome {
        Ok(match job {
            Job::Capture(_) => Reply::Capture(build(self.charges.iter().map(|c| c.file))),
            Job::CheckReplay(_) => Reply::CheckReplay(None),
            Job::TimeCompiles(task) => {
                let compiles = task.pair.compiles.as_ref().map(Option::as_ref);
                let [good, bad] = Side::BOTH.map(|side| self.divide(compiles[side], &[]).total());
                Reply::TimeCompiles(Sides { good, bad: bad + self.fluke(compiles.bad, None) })
            }
            Job::DivideCompiles(task) => {
                let compiles = task.pair.compiles.as_ref().map(Option::as_ref);
                if compiles.bad.is_some_and(|compile| compile.recipe == digest("x.s")) {
                    return broken(Fault::Build, "the assembler has no trace");
                }
                let [good, mut bad] = Side::BOTH.map(|side| self.divide(compiles[side], &[]));
                for part in &mut bad.parts {
                    let more = self.fluke(compiles.bad, Some(&part.name));
                    part.amounts.values_mut().for_each(|seconds| *seconds += more);
                }
                Reply::DivideCompiles(Sides { good, bad })
            }
            Job::TimeSkipping(task) => {
                let skipped = Vec::from_iter(task.skips.iter().map(|skip| skip.pattern().0));
                let mut time = |off| self.divide(Some(&task.controlled.compile), off).total();
                Reply::TimeSkipping(Sides { good: time(&skipped), bad: time(&[]) })
            }
            Job::TakeControl(task) => Reply::TakeControl(Box::new(Controlled {
                compile: task.compile,
                support: Support {
                    disables_instances: true,
                    ..Support::none(FamilyName::new("gcc"))
                },
                tick_syntax: Default::default(),
                gate: None,
                plain: None,
                version: String::new(),
                patience: Duration::from_secs(60),
            })),
            Job::ListPasses(task) => {
                Reply::ListPasses(self.listing(side_of(&task.controlled.compile), task.function))
            }
            Job::ListWorkarounds(task) => {
                let flags = vec![format!("-fno-{}", task.canonical)];
                let exists = task.canonical.starts_with("tree-");
                let workaround = exists.then(|| Workaround::flags(Reach::Pass, flags));
                Reply::ListWorkarounds(Vec::from_iter(workaround))
            }
            Job::SampleCompiler(_) => return broken(Fault::Build, "there is no sampler"),
            other => panic!("{other:?}"),
        })
    }
}

fn first_pass(report: &Report) -> &PassDetail {
    report.findings.culprits[0].culprits[0].culprits[0].pass().unwrap()
}

/// What is left unexplained: at which level, why, and who was suspected.
fn rest(stopped: &Option<Stopped>) -> (Level, RestCause, String) {
    let Some(Stopped::Rest(rest)) = stopped else { panic!("{stopped:?}") };
    (rest.level, rest.cause, rest.suspects.join(" "))
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 0.1, "{value} is not {expected}");
}

#[test]
fn a_pass_that_hands_on_its_cost_is_the_trigger_of_the_one_that_spends_it() {
    let report = World::of(&[
        charge("a.c f tree-sra", 0.1, 0.1),
        charge("a.c f tree-vect", 0.0, 0.01),
        charge("a.c f tree-dce", 0.1, 0.1),
        charge("a.c f rtl-reload", 0.3, 0.3),
        handed_on("tree-vect", charge("a.c f rtl-reload", 0.0, 3.0)),
        charge("b.c g rtl-reload", 1.0, 1.0),
    ])
    .bisect(None);
    assert_eq!(chains(&report.findings.culprits), ["a.c > f > rtl-reload"]);
    let pass = first_pass(&report);
    assert_eq!((pass.trigger.as_deref(), pass.kind), (Some("tree-vect"), None));
    assert_eq!(pass.workaround.as_ref().unwrap().text, "-fno-tree-vect");
    assert_near(pass.workaround.as_ref().unwrap().remedy.recovers, 1.0);
}

/// The bad side's f is four times as slow in each of twelve passes, by what `tree-unroll` leaves.
fn unrolled(good_pays_too: bool) -> Report {
    let places = "a b c d e f g h i j k l".split(' ').map(|pass| format!("a.c f rtl-{pass}"));
    let mut charges = vec![charge("a.c f tree-unroll", 0.01, 0.01)];
    for place in places.map(|place| &*place.leak()) {
        let (own, handed) = if good_pays_too { (0.35, 0.3) } else { (0.1, 0.0) };
        charges.push(charge(place, 0.1, own));
        charges.push(handed_on("tree-unroll", charge(place, handed, 0.3)));
    }
    World::of(&charges).bisect(None)
}

#[test]
fn it_is_the_culprit_where_no_later_pass_stands_out() {
    let report = unrolled(false);
    assert_eq!(chains(&report.findings.culprits), ["a.c > f > tree-unroll"]);
    let pass = first_pass(&report);
    assert_eq!((pass.trigger.as_deref(), pass.kind), (None, Some(Kind::Harmful)));
    assert_eq!(pass.workaround.as_ref().unwrap().text, "-fno-tree-unroll");
}

#[test]
fn what_a_pass_costs_the_good_compiler_too_is_not_blamed_on_it() {
    let report = unrolled(true);
    assert_eq!(chains(&report.findings.culprits), ["a.c > f"]);
    let stopped = &report.findings.culprits[0].culprits[0].stopped;
    assert_eq!(rest(stopped), (Level::Pass, RestCause::Spread, String::new()));
}

/// Every file is twice as slow, by one pass. The assembly adds most.
fn uniform() -> World {
    let mut charges = vec![charge("x.s x as", 1.5, 3.0)];
    for [slow, steady] in [
        ["a.c f tree-pre", "a.c f rtl-ira"],
        ["b.c g tree-pre", "b.c g rtl-ira"],
        ["c.c h tree-pre", "c.c h rtl-ira"],
        ["d.c i tree-pre", "d.c i rtl-ira"],
    ] {
        charges.extend([charge(slow, 0.2, 1.2), charge(steady, 0.8, 0.8)]);
    }
    World::of(&charges)
}

#[test]
fn a_uniform_slowdown_blames_no_file_and_names_its_pass() {
    let report = uniform().bisect(None);
    assert_eq!(chains(&report.findings.culprits), ["tree-pre"]);
    assert!(report.verdict == Verdict::Found && report.findings.spread);
    assert_near(report.findings.uniform.unwrap(), 2.0);
    let pass = &report.findings.culprits[0];
    assert!(matches!(pass.proof, Proof::Estimated { basis: Basis::SampleOfFiles, .. }));
    let remedy = &pass.workaround().unwrap().remedy;
    assert_eq!(remedy.place, Place::Build);
}

#[test]
fn a_uniform_slowdown_has_no_culprit_above_the_pass_level() {
    let (mut spec, mut world) = (bisection(Metric::CompileTime, None), uniform());
    let Question::Bisect(bisect) = &mut spec.question else { unreachable!() };
    bisect.until = Level::Function;
    let report = investigate(spec, |job| world.answer(job)).unwrap();
    assert!(report.verdict == Verdict::Found && report.findings.spread);
    assert!(report.findings.culprits.is_empty(), "{report:#?}");
    assert_near(report.findings.uniform.unwrap(), 2.0);
}

#[test]
fn slow_assembly_stops_at_its_file() {
    let report = World::of(&[charge("x.s x as", 1.0, 5.0), charge("a.c f tree-pre", 1.0, 1.0)]);
    let report = report.bisect(None);
    assert_eq!(chains(&report.findings.culprits), ["x.s"]);
    assert_eq!(report.findings.culprits[0].stopped, Some(Stopped::NoPassesInAssembly));
}

#[test]
fn a_file_or_function_that_misses_its_proof_is_not_named_nor_called_spread() {
    let charges = [charge("a.c f rtl-ira", 1.0, 1.0), charge("b.c g rtl-ira", 1.0, 2.0)];
    let report = World { fluke: Some(("a.c", None, 100.0)), ..World::of(&charges) }.bisect(None);
    assert!(report.verdict == Verdict::Inconclusive && !report.findings.spread, "{report:#?}");
    assert_eq!(rest(&report.findings.stopped), (Level::Object, RestCause::Unproven, "a.c".into()));

    let charges = [charge("a.c f rtl-ira", 1.0, 1.0), charge("a.c g rtl-ira", 1.0, 2.0)];
    let report =
        World { fluke: Some(("a.c", Some("f"), 100.0)), ..World::of(&charges) }.bisect(None);
    assert_eq!(chains(&report.findings.culprits), ["a.c"]);
    assert_eq!(
        rest(&report.findings.culprits[0].stopped),
        (Level::Function, RestCause::Unproven, "f".into())
    );
}

#[test]
fn a_slowdown_that_the_survey_missed_is_not_called_spread() {
    let world = World::of(&[charge("a.c f rtl-ira", 1.0, 2.0)]);
    let report = World { fluke: Some(("a.c", None, -1.0)), ..world }.bisect(None);
    assert!(report.verdict == Verdict::Inconclusive && !report.findings.spread, "{report:#?}");
    assert_eq!(rest(&report.findings.stopped).1, RestCause::Unseen);
}

#[test]
fn a_pass_over_the_whole_file_must_add_as_much_as_a_function_must() {
    let world = World::of(&[
        charge("a.c f rtl-ira", 1.0, 9.0),
        charge("a.c steady rtl-ira", 5.0, 5.0),
        charge("a.c - parsing", 0.1, 1.4),
        charge("a.c - ipa-visibility", 0.1, 0.4),
        charge("a.c - ipa-steady", 1.0, 1.0),
    ]);
    assert_eq!(
        chains(&world.bisect(None).findings.culprits),
        ["a.c > f > rtl-ira", "a.c > parsing"]
    );
}

/// Neither `small` nor its file would stand out.
fn lopsided() -> World {
    World::of(&[
        charge("a.c large rtl-ira", 1.0, 9.0),
        charge("b.c steady rtl-ira", 1.0, 1.0),
        charge("b.c small rtl-ira", 0.1, 0.1),
        charge("b.c small rtl-cse", 0.1, 0.3),
        charge("b.c quicker rtl-ira", 1.0, 0.5),
        charge("x.s x as", 0.1, 0.1),
        charge("libz.o - -", 0.0, 0.0),
    ])
}

#[test]
fn a_named_function_is_proven_or_refuted_wherever_it_is() {
    assert_eq!(chains(&lopsided().bisect(None).findings.culprits), ["a.c > large > rtl-ira"]);
    let report = lopsided().bisect(Some("function:small"));
    assert_eq!(chains(&report.findings.culprits), ["b.c > small > rtl-cse"]);
    assert_near(report.findings.culprits[0].share, 0.2 / 7.7);
    assert_near(report.findings.culprits[0].culprits[0].amount.unwrap().added, 0.2);
    assert!(matches!(
        report.findings.culprits[0].proof,
        Proof::Implied { by: Level::Function, .. }
    ));

    for (name, why) in [
        ("steady", Stopped::NamedNotWorse("steady".into())),
        ("quicker", Stopped::NamedNotWorse("quicker".into())),
        ("smal", Stopped::NamedNotFound("smal".into())),
    ] {
        let report = lopsided().bisect(Some(&format!("function:{name}")));
        assert!(
            report.verdict == Verdict::Inconclusive && report.findings.culprits.is_empty(),
            "{name}"
        );
        assert_eq!(report.findings.stopped, Some(why));
    }
}

#[test]
fn of_several_releases_the_first_slow_one_is_named() {
    let release = |(name, side): (&str, Side)| {
        let compiler = Compiler { flags: vec![name.into()], ..compiler(side) };
        Release { name: name.into(), compiler }
    };
    let releases = [("1", Side::Good), ("2", Side::Good), ("3", Side::Bad), ("4", Side::Bad)];
    let (mut spec, mut world) = (bisection(Metric::CompileTime, None), lopsided());
    let Question::Bisect(bisect) = &mut spec.question else { unreachable!() };
    bisect.history = Some(History::Releases(releases.map(release).into()));
    let report = investigate(spec, |job| world.answer(job)).unwrap();
    assert_eq!(chains(&report.findings.culprits), ["3 > a.c > large > rtl-ira"]);
}

#[test]
fn a_named_file_is_timed_alone() {
    assert_eq!(lopsided().bisect(Some("object:b.c")).verdict, Verdict::Improved);
    let (spec, mut world) = (bisection(Metric::CompileTime, Some("object:c.c")), lopsided());
    let why = investigate(spec, |job| world.answer(job)).unwrap_err();
    assert!(why.contains("object:c.c is not among the build's files: a.c, b.c, x.s"), "{why}");
}

#[test]
fn an_object_that_no_compile_makes_is_a_warning() {
    let warnings = lopsided().bisect(None).warnings;
    assert_eq!(warnings, [Warning::ObjectsLeftOut(vec!["libz.o".into()])]);
    assert!(uniform().bisect(None).warnings.is_empty());
}
