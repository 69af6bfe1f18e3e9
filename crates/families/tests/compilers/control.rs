//! Listing executions, turning them off, crossing stages and suppressing ticks.

use std::collections::BTreeSet;
use std::fs;

use perfsect_model::pass::{
    Alteration, PassEffect, PassUnit, PipelinePart, PipelinePoint, Skip, Spelling, Support, Ticks,
};
use perfsect_passes::{CompileOutcome, Error};

use crate::{CLANGS, GCCS, Subject, code, fixture, kernel};

fn skip_ticks(counter: &str, skip: std::ops::Range<u32>) -> Alteration {
    Alteration::Ticks(Ticks { counter: counter.into(), skip: vec![skip] })
}

#[test]
fn a_pass_goes_off_for_one_function_only() {
    let clang_passes = ["loop-rotate", "loop-reduce", "block-placement"].as_slice();
    let drivers = CLANGS.map(|driver| (driver, clang_passes)).into_iter();
    for (driver, passes) in drivers.chain(GCCS.map(|driver| (driver, ["tree-ivopts"].as_slice()))) {
        let subject = Subject::new(driver, &kernel("kernel.c"));
        assert_eq!(subject.support.gate, driver.starts_with("clang"), "{driver}");
        let (listing, plain) = (subject.list("first"), subject.plain());
        assert!(
            listing
                .executions
                .iter()
                .any(|execution| execution.id.unit == PassUnit::Function("weigh".into()))
        );
        assert!(
            !listing
                .executions
                .iter()
                .any(|execution| execution.id.unit == PassUnit::Function("second".into()))
        );
        for pass in passes {
            assert!(
                listing.candidates().contains(pass),
                "{driver} {pass}: {:?}",
                listing.candidates()
            );
            let object = subject.build(&Alteration::Skip(listing.skips(pass)));
            assert_ne!(code(&object, "first"), code(&plain, "first"), "{driver} {pass}");
            assert_eq!(code(&object, "second"), code(&plain, "second"), "{driver} {pass}");
        }
        assert!(matches!(subject.compiler().list("absent", &[]), Err(Error::NoSuchFunction(_))));
    }
}

#[test]
fn the_gate_and_native_intervals_agree_on_single_runs() {
    let gated = Subject::new("clang-22", &kernel("kernel.c"));
    assert!(gated.support.intervals && gated.support.opt_disable);
    let native = Subject {
        support: Support { gate: false, ..gated.support },
        ..Subject::new("clang-22", &kernel("kernel.c"))
    };
    let listing = gated.list("first");
    let changing = |pass| {
        listing
            .executions_of(pass)
            .filter(|execution| execution.effect == PassEffect::Changed)
            .map(|execution| Skip::Execution(execution.id.clone()))
    };
    let skips: Vec<_> = changing("loop-rotate")
        .chain(changing("loop-unroll"))
        .chain(changing("instcombine").take(1))
        .collect();
    let [a, b] = [&gated, &native]
        .map(|subject| fs::read(subject.build(&Alteration::Skip(skips.clone()))).unwrap());
    assert!(a == b && a != fs::read(gated.plain()).unwrap());
    let left = gated.compiler().list("first", &skips).unwrap();
    assert!(
        !left
            .executions
            .iter()
            .any(|execution| skips.contains(&Skip::Execution(execution.id.clone())))
    );
}

#[test]
fn canonical_names_are_those_that_newer_releases_print() {
    let names = |driver| -> BTreeSet<String> {
        let listing = Subject::new(driver, &kernel("kernel.c")).list("first");
        listing
            .executions
            .into_iter()
            .filter(|execution| execution.optional)
            .map(|execution| execution.canonical)
            .collect()
    };
    let new = names("clang-22");
    // These passes are gone from the pipeline, or are no longer optional.
    let gone = ["tlshoist"];
    let unmatched: Vec<_> = names("clang-19")
        .into_iter()
        .filter(|name| !new.contains(name) && !gone.contains(&&**name))
        .collect();
    assert_eq!(unmatched, [""; 0]);
    let old = names("clang-14");
    assert!(
        ["licm", "loop-idiom", "x86-cmov-conversion", "branch-folder"]
            .iter()
            .all(|&name| old.contains(name) && new.contains(name))
    );
}

#[test]
fn crashes_and_refusals_are_outcomes() {
    let gcc = Subject::new("gcc-12", &kernel("kernel.c"));
    let everywhere =
        |pass: &str| gcc.outcome(&Alteration::Skip(vec![Skip::Everywhere { pass: pass.into() }]));
    assert!(matches!(everywhere("rtl-ira"), CompileOutcome::Crashed(_)));
    assert!(matches!(everywhere("tree-nonsense"), CompileOutcome::Rejected(_)));
    assert!(matches!(
        gcc.outcome(&Alteration::StopAt(PipelinePoint::End)),
        CompileOutcome::Unsupported(_)
    ));
    let clang = Subject::new("clang-19", &kernel("kernel.c"));
    assert!(matches!(
        clang.outcome(&skip_ticks("dagcombine", 0..9)),
        CompileOutcome::Unsupported(_)
    ));
}

#[test]
fn stopping_and_resuming_reproduces_the_plain_compile() {
    for driver in ["clang-14", "clang-22"] {
        let subject = Subject::new(driver, &kernel("kernel.c"));
        let id = subject.list("second").executions_of("loop-vectorize").next().unwrap().id.clone();
        let plain = code(&subject.plain(), "second");
        for point in [
            PipelinePoint::Start,
            PipelinePoint::Before(id.clone()),
            PipelinePoint::After(id.clone()),
            PipelinePoint::End,
        ] {
            let ir = subject.build(&Alteration::StopAt(point.clone()));
            assert_eq!(
                code(&subject.resume(&ir, point.clone()), "second"),
                plain,
                "{driver} {point:?}"
            );
        }
        let ir = subject.build(&Alteration::StopAt(PipelinePoint::Before(id.clone())));
        assert_ne!(code(&subject.resume(&ir, PipelinePoint::After(id)), "second"), plain);
    }
}

#[test]
fn ticks_are_placed_and_suppressed() {
    for (driver, name) in [("clang-22", "slp-vectorized"), ("gcc-12", "vect_slp")] {
        let subject = Subject::new(driver, &kernel("kernel.c"));
        let counters = subject.compiler().counters("other_pair").unwrap();
        let counter = counters.iter().find(|counter| counter.name == name).unwrap();
        let span = counter.spans.first().unwrap_or_else(|| panic!("{counter:?}"));
        let (plain, object) =
            (subject.plain(), subject.build(&skip_ticks(name, span.ticks.clone())));
        assert_ne!(code(&object, "other_pair"), code(&plain, "other_pair"), "{driver}");
        assert_eq!(code(&object, "pair"), code(&plain, "pair"), "{driver}");
        assert_ne!(
            code(&subject.build(&skip_ticks(name, 0..u32::MAX)), "pair"),
            code(&plain, "pair")
        );
        assert_eq!(
            subject.outcome(&skip_ticks(name, counter.total..u32::MAX)),
            CompileOutcome::NoEffect
        );
        assert!(
            matches!(subject.outcome(&skip_ticks("nonsense", 0..1)), CompileOutcome::Rejected(_)),
            "{driver}"
        );

        let setting = Ticks { counter: name.into(), skip: vec![span.ticks.clone()] };
        let (id, change) =
            subject.compiler().tick_change("other_pair", &setting, span.ticks.start).unwrap();
        assert_eq!(id, span.id);
        assert!(
            !change.lines.is_empty() && change.lines.iter().all(|at| (22..=25).contains(&at.line)),
            "{change:?}"
        );
    }
}

#[test]
fn gcc_11_counts_too() {
    let subject = Subject::new("gcc-11", &kernel("kernel.c"));
    let counters = subject.compiler().counters("second").unwrap();
    let span = &counters.iter().find(|counter| counter.name == "ivopts_loop").unwrap().spans[0];
    assert_ne!(
        code(&subject.build(&skip_ticks("ivopts_loop", span.ticks.clone())), "second"),
        code(&subject.plain(), "second")
    );
}

#[test]
fn gcc_places_the_ticks_of_one_function_among_more_than_one_compile_can_mark() {
    let function = |n: usize| {
        let body =
            String::from_iter((0..40).map(|k| format!("x = (x + {n} + {k} + 1) ^ (x >> 3);")));
        format!("unsigned f{n}(unsigned x) {{ {body} return x; }}\n")
    };
    let directory = tempfile::tempdir().unwrap();
    let counters = |functions: std::ops::Range<usize>| {
        let source = directory.path().join("many.c");
        std::fs::write(&source, String::from_iter(functions.map(function))).unwrap();
        Subject::new("gcc-12", &source).compiler().counters("f50").unwrap()
    };
    let own = |counters: &[perfsect_model::pass::Counter]| {
        let spans = counters.iter().flat_map(|c| c.spans.iter().map(move |span| (&c.name, span)));
        let spans = spans.map(|(name, span)| (name.clone(), span.id.to_string(), span.ticks.len()));
        std::collections::BTreeSet::from_iter(spans)
    };
    let (alone, among) = (counters(50..51), counters(30..60));
    assert!(among.iter().any(|counter| counter.total > 2000), "{among:?}");
    assert!(!own(&alone).is_empty());
    assert_eq!(own(&among), own(&alone));
}

#[test]
fn a_tick_of_lagged_ring_is_found() {
    let subject = Subject::new("clang-22", &fixture("cases/lagged-ring/table.c"));
    let counters = subject.compiler().counters("lag_next").unwrap();
    let ticks = counters.iter().find(|counter| counter.name == "slp-vectorized").unwrap().spans[0]
        .ticks
        .clone();
    assert_ne!(
        code(&subject.build(&skip_ticks("slp-vectorized", ticks)), "lag_next"),
        code(&subject.plain(), "lag_next")
    );
}

#[test]
fn rustc_takes_part() {
    let subject = Subject::new("rustc", &kernel("kernel.rs"));
    let (listing, plain) = (subject.list("first"), subject.plain());
    assert!(listing.executions.iter().any(|execution| execution.stage == PipelinePart::Back
        && execution.effect == PassEffect::Changed));
    let object = subject.build(&Alteration::Skip(listing.skips("loop-vectorize")));
    assert_ne!(code(&object, "first"), code(&plain, "first"));
    assert_eq!(code(&object, "second"), code(&plain, "second"));
    let id = &listing.executions_of("loop-vectorize").next().unwrap().id;
    assert!(subject.compiler().execution_change("first", id).unwrap().diff.contains("x i32>"));
    assert!(
        subject
            .compiler()
            .counters("first")
            .unwrap()
            .iter()
            .any(|counter| !counter.spans.is_empty())
    );
    let candidates = subject.compiler().workarounds("first", "loop-vectorize", &[]).unwrap();
    assert!(
        candidates.iter().any(|candidate| candidate.text == "-Cllvm-args=-vectorize-loops=false")
    );
}

/// LLVM names only ten functions of a cycle.
#[test]
fn the_inliner_is_found_and_skipped_anywhere_in_a_large_cycle() {
    const SIZE: usize = 14;
    let ring = (0..SIZE).map(|i| {
        let next = (i + 1) % SIZE;
        format!(
            "int f{next}(int); static int h{i}(int n) {{ return n / 7; }}\n\
             __attribute__((noinline)) int f{i}(int n) {{ return n ? f{next}(h{i}(n)) * n : 1; }}\n"
        )
    });
    let directory = tempfile::tempdir().unwrap();
    let source = directory.path().join("ring.c");
    std::fs::write(&source, String::from_iter(ring)).unwrap();
    for driver in ["clang-16", "clang-22"] {
        let subject = Subject::new(driver, &source);
        // One of the two is among those left out, from whichever end LLVM counts.
        for function in ["f2", "f11"] {
            let listing = subject.list(function);
            assert!(listing.candidates().contains(&"inline"), "{driver} {function}");
            let skipped = subject.build(&Alteration::Skip(listing.skips("inline")));
            assert_ne!(code(&skipped, function), code(&subject.plain(), function));
        }
    }
}

#[test]
fn each_compiler_counts_ticks_in_its_own_way() {
    let ticks = Ticks { counter: "c".into(), skip: vec![1..3, 6..7] };
    let spelt = |driver| {
        let syntax = Subject::new(driver, &kernel("kernel.c")).compiler().tick_syntax();
        let Spelling { ticks, options } = syntax.spell(&ticks);
        [ticks, options]
    };
    assert_eq!(spelt("gcc-12"), ["c:2-3:7", "-fdbg-cnt=c:1-1:4-6:8-2147483647"]);
    assert_eq!(spelt("clang-22"), ["c:1-2:6", "-mllvm -debug-counter=c=0:3-5:7-2147483646"]);
}
