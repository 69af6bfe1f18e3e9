//! The regressions in `tests/fixtures/cases`, judged by machine code.

use perfsect_model::pass::{Alteration, PassEffect, Reach};
use perfsect_passes::crossings;

use crate::{Subject, code, disassembly, fixture};

/// Turning `passes` off must change the function, and the case's workaround, given as options, must
/// have a candidate that gives the same code.
fn check(driver: &str, source: &str, function: &str, passes: &[&str], workaround: &str) {
    let subject = Subject::new(driver, &fixture(&format!("cases/{source}")));
    let listing = subject.list(function);
    assert!(listing.candidates().contains(&passes[0]), "{:?}", listing.candidates());
    let skips: Vec<_> = passes.iter().flat_map(|pass| listing.skips(pass)).collect();
    let without = subject.build(&Alteration::Skip(skips.clone()));
    assert_ne!(code(&without, function), code(&subject.plain(), function));
    if workaround.is_empty() {
        return;
    }
    let known =
        subject.build(&Alteration::Flags(workaround.split(' ').map(String::from).collect()));
    let candidates = subject.compiler().workarounds(function, passes[0], &skips).unwrap();
    let texts: Vec<_> = candidates.iter().map(|candidate| &candidate.text).collect();
    assert!(candidates.is_sorted_by_key(|candidate| candidate.reach));
    // Compiling every candidate would take most of the time of the suite.
    let mut likely = candidates.iter().filter(|candidate| workaround.contains(&candidate.text));
    assert!(
        likely.any(|candidate| code(&subject.build(&candidate.alteration), function)
            == code(&known, function)),
        "{texts:?}"
    );
    if let Some(narrow) = candidates.first().filter(|candidate| candidate.reach == Reach::Function)
    {
        assert_eq!(
            code(&subject.build(&narrow.alteration), function),
            code(&known, function),
            "{}",
            narrow.text
        );
    }
    assert_eq!(
        code(&without, function),
        code(&known, function),
        "the skips differ from {workaround}"
    );
}

#[test]
fn bit_sieve() {
    check(
        "g++-11",
        "bit-sieve/codec.cpp",
        "flag_primes",
        &["tree-vrp", "tree-evrp"],
        "-fno-tree-vrp",
    );
}

#[test]
fn frame_checksum() {
    check(
        "clang-22",
        "frame-checksum/model.c",
        "frame_check",
        &["loop-idiom"],
        "-mllvm -disable-loop-idiom-hashrecognize",
    );
}

#[test]
fn hinted_search() {
    check(
        "clang-16",
        "hinted-search/table.c",
        "locate_hinted",
        &["x86-cmov-conversion"],
        "-mllvm -x86-cmov-converter=false",
    );
}

#[test]
fn lagged_ring() {
    check("clang-16", "lagged-ring/table.c", "lag_next", &["slp-vectorizer"], "-fno-slp-vectorize");
}

#[test]
fn mixed_batch() {
    check(
        "gcc-12",
        "mixed-batch/model.c",
        "exchange_sort",
        &["tree-slp"],
        "-fno-tree-slp-vectorize",
    );
    check("gcc-12", "mixed-batch/table.c", "peak_index", &["rtl-ce"], "");
}

#[test]
fn neighbour_sort() {
    check("gcc-12", "neighbour-sort/stream.c", "exchange_sort", &["tree-slp"], "");
}

#[test]
fn peak_position() {
    check("clang-19", "peak-position/codec.c", "peak_index", &["x86-cmov-conversion"], "");
    check("clang-22", "peak-position/codec.c", "peak_index", &["loop-unroll"], "-fno-unroll-loops");
}

#[test]
fn peak_position_gcc() {
    check("gcc-12", "peak-position-gcc/table.c", "peak_index", &["rtl-ce"], "-fno-if-conversion");
}

#[test]
fn short_tokens() {
    check(
        "clang-22",
        "short-tokens/stream.c",
        "token_lengths",
        &["loop-idiom"],
        "-mllvm -disable-loop-idiom-strlen",
    );
}

#[test]
fn threaded_vm() {
    check("clang-16", "threaded-vm/stream.c", "run_script", &["early-tailduplication"], "");
    let subject = Subject::new("clang-19", &fixture("cases/threaded-vm/stream.c"));
    let candidates =
        subject.compiler().workarounds("run_script", "early-tailduplication", &[]).unwrap();
    let one = candidates
        .iter()
        .find(|candidate| candidate.text == "-mllvm -tail-dup-pred-size=1000")
        .unwrap();
    let both = ["-mllvm", "-tail-dup-pred-size=1000", "-mllvm", "-tail-dup-succ-size=1000"];
    let both = subject.build(&Alteration::Flags(both.map(String::from).into()));
    assert_eq!(code(&subject.build(&one.alteration), "run_script"), code(&both, "run_script"));
}

#[test]
fn level_clamp() {
    const FUNCTION: &str = "clamp_levels";
    let [old, new] = ["clang++-16", "clang++-19"]
        .map(|driver| Subject::new(driver, &fixture("cases/level-clamp/codec.cpp")));
    let (old_listing, new_listing) = (old.list(FUNCTION), new.list(FUNCTION));
    let crossings = crossings(&old_listing, &new_listing);
    let is_fast = |object: &std::path::Path| {
        let text = disassembly(object, FUNCTION);
        text.contains("minps") && text.contains("maxps")
    };
    assert!(is_fast(&old.plain()) && !is_fast(&new.plain()));
    let crossed = |at: usize| {
        let ir = old.build(&Alteration::StopAt(crossings[at].stop.clone()));
        is_fast(&new.resume(&ir, crossings[at].resume.clone()))
    };
    let first_fast = Vec::from_iter(0..crossings.len()).partition_point(|&at| !crossed(at));
    let culprits = crossings[first_fast]
        .newer
        .iter()
        .filter(|execution| execution.effect == PassEffect::Changed);
    assert_eq!(
        culprits.map(|execution| &*execution.canonical).collect::<Vec<_>>(),
        ["instcombine"]
    );
}
