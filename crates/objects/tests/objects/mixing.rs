//! Mixes link, run correctly and hold the code that was asked for.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, SectionKind};
use perfsect_model::task::Grain;
use perfsect_objects::{Error, Mixer, Promoted, lay_out, merge, write_archive};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::audit::Linked;
use crate::subject::{Compiled, Subject, Unit, linkers, mixer, output};
use crate::tools::{Scratch, command, fixture, own_source, succeed};

/// The file to mix, and the one with `main`.
type Sources = [PathBuf; 2];

fn c() -> Sources {
    ["nasty.c", "nasty_main.c"].map(|name| fixture("mixing").join(name))
}

fn cxx() -> Sources {
    ["nastyxx.cpp", "nastyxx_main.cpp"].map(|name| fixture("mixing").join(name))
}

fn hazards(extension: &str) -> Sources {
    ["hazards", "hazards_main"].map(|name| own_source(name).with_extension(extension))
}

fn check_with(
    compilers: [&str; 2],
    [source, main]: &Sources,
    grain: Grain,
    linkers: &[String],
    mixes: u64,
) {
    let [good, bad] = compilers.map(|compiler| Compiled::new(compiler, source));
    let main = Scratch::new().compile(compilers[0], main);
    let subject = Subject {
        units: vec![Unit::new([&good, &bad], grain)],
        expected: output(&linkers[0], &[&good.object, &main], &[]),
        fixed: vec![main],
        linkers,
        arguments: &[],
    };
    assert!(subject.units[0].mixer.groups().len() > 3, "{compilers:?} leave little to mix");
    for seed in 0..mixes {
        subject.check(seed).unwrap_or_else(|why| panic!("{compilers:?}, seed {seed}: {why}"));
    }
}

fn check(compilers: [&str; 2], sources: &Sources, link_options: &str) {
    check_with(compilers, sources, Grain::Fine, &linkers(link_options), 6);
}

const PAIRS: [[&str; 2]; 3] = [
    ["clang-14 -O2", "clang-22 -O2"],
    ["gcc-11 -O2", "gcc-12 -O2"],
    ["gcc-12 -O2", "clang-22 -O2"],
];

#[test]
fn c_between_compilers() {
    PAIRS.into_iter().for_each(|pair| check(pair, &c(), ""));
}

#[test]
fn cxx_between_compilers() {
    PAIRS.into_iter().for_each(|pair| check(pair, &cxx(), "-lstdc++"));
}

/// The optimiser shrinks, splits, aligns and initialises statics, and changes their signatures.
#[test]
fn between_optimisation_levels() {
    check(["clang-19 -O0", "clang-19 -O2"], &c(), "");
    check(["clang-19 -O1", "clang-19 -O2"], &c(), "");
    check(["gcc-12 -O3", "gcc-12 -O0"], &c(), "");
    check(["clang-19 -O2", "gcc-12 -O0"], &cxx(), "-lstdc++");
}

#[test]
fn constructors_aliases_and_custom_sections() {
    for pair in [["clang-22 -O0", "clang-22 -O2"], ["clang-22 -O2", "gcc-12 -Os -fcommon"]] {
        check_with(pair, &hazards("c"), Grain::Fine, &linkers(""), 12);
    }
}

#[test]
fn inheritance_closures_and_nested_exceptions() {
    for pair in [["clang-14 -O1", "clang-22 -O2"], ["gcc-12 -O2", "clang-22 -O2"]] {
        check(pair, &hazards("cpp"), "-lstdc++");
    }
}

#[test]
fn coarse_grain() {
    check_with(["clang-14 -O1", "clang-22 -O2"], &c(), Grain::Coarse, &linkers(""), 6);
}

#[test]
fn debug_information_and_garbage_collection() {
    check(["gcc-12 -O2 -g3", "clang-22 -O2 -g"], &cxx(), "-lstdc++ -Wl,--gc-sections");
}

/// Such code reaches thread-local data through calls, in sequences that linkers rewrite.
#[test]
fn position_independent_code() {
    check(["gcc-12 -O2 -fPIC", "clang-22 -O2 -fPIC"], &c(), "");
    check(["clang-22 -O2 -mcmodel=large", "gcc-12 -O2 -fPIC -mtls-dialect=gnu2"], &c(), "");
}

#[test]
fn position_dependent_code() {
    check(["clang-22 -O2 -fno-pic", "gcc-12 -O2 -fno-pic"], &c(), "-no-pie");
}

#[test]
fn aarch64() {
    let linkers = ["bfd", "gold"].map(|ld| format!("aarch64-linux-gnu-g++ -fuse-ld={ld}"));
    let linkers =
        [&linkers[..], &["clang++-22 --target=aarch64-linux-gnu -fuse-ld=lld".into()]].concat();
    let (gcc, clang) = ("aarch64-linux-gnu-gcc -O2", "clang-22 --target=aarch64-linux-gnu -O3");
    check_with([gcc, "aarch64-linux-gnu-gcc -O1"], &c(), Grain::Fine, &linkers, 3);
    check_with([clang, gcc], &c(), Grain::Fine, &linkers, 3);
    check_with([gcc, clang], &cxx(), Grain::Fine, &linkers, 3);
}

fn every_other(unit: &Unit, first: usize) -> Vec<usize> {
    (first..unit.mixer.groups().len()).step_by(2).collect()
}

#[test]
fn shared_libraries_and_archives() {
    // Without interposition, code reaches its own exports through local aliases.
    let compilers =
        ["gcc-12", "clang-22"].map(|c| format!("{c} -O2 -fPIC -fno-semantic-interposition"));
    for [source, main] in [c(), cxx()] {
        let scratch = Scratch::new();
        let [good, bad] = compilers.each_ref().map(|compiler| Compiled::new(compiler, &source));
        let unit = Unit::new([&good, &bad], Grain::Fine);
        let main = scratch.compile("gcc-12 -O2", &main);
        for (i, linker) in linkers("-lstdc++").iter().enumerate() {
            let from_bad = every_other(&unit, i % 2);
            let mix = unit.mixer.mix(&from_bad).unwrap();
            let library = scratch
                .link(&format!("{linker} -shared -Wl,-z,text"), &[&mix], "libmix.so")
                .unwrap();
            assert_eq!(
                unit.audit(&Linked::new(&fs::read(&library).unwrap()), &from_bad),
                Ok(vec![])
            );
            output(&format!("{linker} {}", library.display()), &[&main], &[]);
            output(linker, &[&main, &write_archive(&[("mix.o".into(), mix)]).unwrap()], &[]);
        }
    }
}

/// Inline functions stay weak, or two mixes could not meet in one link.
#[test]
fn two_mixes_share_their_inline_functions() {
    let mixes = cxx().map(|source| {
        let [good, bad] = ["gcc-12 -O2", "clang-22 -O0"].map(|c| Compiled::new(c, &source));
        let unit = Unit::new([&good, &bad], Grain::Fine);
        assert!(unit.mixer.groups().iter().any(|group| group.functions[0].name == "ticket()"));
        [0, 1].map(|first| unit.mixer.mix(&every_other(&unit, first)).unwrap())
    });
    for (i, linker) in linkers("-lstdc++").iter().enumerate() {
        output(linker, &[&mixes[1][i / 2], &mixes[0][i % 2]], &[]);
    }
}

#[test]
fn the_audit_catches_the_wrong_side() {
    let [source, main] = c();
    let [good, bad] =
        ["gcc-12 -O1", "clang-22 -O2"].map(|compiler| Compiled::new(compiler, &source));
    let unit = Unit::new([&good, &bad], Grain::Fine);
    let scratch = Scratch::new();
    let objects = [&*unit.mixer.mix(&[]).unwrap(), &scratch.compile("gcc-12", &main)];
    let program = fs::read(scratch.link("gcc-12", &objects, "program").unwrap()).unwrap();
    let program = Linked::new(&program);
    assert_eq!(unit.audit(&program, &[]), Ok(vec![]));
    for name in ["sig_a", "dispatch", "threaded"] {
        let group = unit.mixer.groups().iter().position(|group| group.functions[0].name == name);
        assert!(unit.audit(&program, &[group.unwrap()]).is_err(), "{name}");
    }
}

fn code_size(object: &[u8]) -> u64 {
    let file = ElfFile64::<LittleEndian>::parse(object).unwrap();
    file.sections().filter(|section| section.kind() == SectionKind::Text).map(|s| s.size()).sum()
}

#[test]
fn losing_code_is_left_out() {
    let [good, bad] =
        ["clang-22 -Os", "clang-22 -O3"].map(|compiler| Compiled::new(compiler, &c()[0]));
    let mixer = mixer([&good, &bad], Grain::Fine).unwrap();
    let count = mixer.groups().len();
    for (from_bad, original) in [(vec![], good), ((0..count).collect(), bad)] {
        assert_eq!(code_size(&mixer.mix(&from_bad).unwrap()), code_size(&original.object));
    }
    assert_eq!(mixer.mix(&[count]), Err(Error::NoSuchGroup(count)));
}

/// Needs no link, and so can try many more subsets than the tests that run their mixes.
#[test]
fn a_mix_reads_back_as_differing_in_just_the_groups_that_were_asked_for() {
    let [good, bad] = ["gcc-12 -O1", "gcc-12 -O2"].map(|compiler| Compiled::new(compiler, &c()[0]));
    // A mix does not say which compiler made it, and so has no evidence for the fine grain.
    let unit = Unit::new([&good, &bad], Grain::Coarse);
    let mix = |from_bad: &[usize]| Compiled { object: unit.mixer.mix(from_bad).unwrap(), ir: None };
    let symbols = |mixer: &Mixer, groups: &[usize]| -> BTreeSet<String> {
        let functions = groups.iter().flat_map(|&group| &mixer.groups()[group].functions);
        functions.map(|function| function.symbol.clone()).collect()
    };
    let unmixed = mix(&[]);
    for seed in 0..100 {
        let from_bad = unit.draw(&mut ChaCha8Rng::seed_from_u64(seed));
        let mixed = mix(&from_bad);
        let again = mixer([&unmixed, &mixed], Grain::Coarse).unwrap();
        let all = Vec::from_iter(0..again.groups().len());
        assert_eq!(symbols(&again, &all), symbols(&unit.mixer, &from_bad), "seed {seed}");

        let laid_out = Compiled { object: lay_out(&mixed.object, "mix", seed).unwrap(), ir: None };
        let shifted = mixer([&mixed, &laid_out], Grain::Coarse).unwrap();
        assert!(!shifted.groups().is_empty(), "seed {seed}");
    }
}

/// Each side exports the statics of `a.c`, and imports them into `b.c`, under its own module hash.
#[test]
fn thin_lto_modules() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "static int calls; __attribute__((noinline)) static int step(int x) { return x / 7 + ++calls; }
        int imported(int x) { return step(x) + calls; }
        __attribute__((noinline)) int stays(int x) { return step(x % 5) * calls; }",
    );
    scratch.write(
        "b.c",
        r#"int imported(int), stays(int), printf(const char *, ...);
        int main(int n, char **v) { int a = imported(n * 70); printf("%d %d", a, stays(n % 9)); }"#,
    );
    let [good, bad] = ["-O2", "-Oz"].map(|level| {
        let run = |words: String| succeed(command(&words).current_dir(scratch.path("")));
        let clang = format!("clang-22 {level} -flto=thin -ffunction-sections -fdata-sections");
        run(format!("{clang} -c a.c b.c"));
        run(format!("{clang} -O2 -fuse-ld=lld -Wl,--save-temps a.o b.o -o whole"));
        let native = |name| fs::read(scratch.path(&format!("whole.lto.{name}.o"))).unwrap();
        ["a", "b"].map(|name| Compiled { object: native(name), ir: None })
    });
    let mixers = [0, 1].map(|i| mixer([&good[i], &bad[i]], Grain::Fine).unwrap());
    let functions = || mixers.iter().flat_map(Mixer::groups).flat_map(|group| &group.functions);
    assert!(functions().any(|f| f.name == "step" && f.symbol.starts_with("step.llvm.")));
    assert!(functions().any(|f| f.name == "main"));
    for (i, mixer) in mixers.iter().enumerate() {
        for group in 0..mixer.groups().len() {
            let objects = [&*mixer.mix(&[group]).unwrap(), &good[1 - i].object];
            assert_eq!(output("clang-22 -fuse-ld=lld", &objects, &[]), b"12 4");
        }
    }
}

#[test]
fn rust_crates() {
    let scratch = Scratch::new();
    let source = scratch.write(
        "demo.rs",
        r#"#![no_std]
        use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
        static CALLS: AtomicU32 = AtomicU32::new(0);
        #[inline(never)]
        fn sum(values: &[u32]) -> u32 {
            values.iter().fold(CALLS.fetch_add(1, Relaxed), |sum, &v| sum.wrapping_add(v / 3))
        }
        #[unsafe(no_mangle)]
        extern "C" fn once(values: *const u32, n: usize) -> u32 {
            sum(unsafe { core::slice::from_raw_parts(values, n) }).wrapping_add(CALLS.load(Relaxed))
        }"#,
    );
    let [good, bad] = ["s", "3"].map(|level| {
        let rustc = "rustc --edition=2024 --crate-type=lib --emit=obj,llvm-ir -Cpanic=abort -Ccodegen-units=1";
        succeed(command(&format!("{rustc} -Copt-level={level} --out-dir")).args([&scratch.path(""), &source]));
        let ir = fs::read_to_string(scratch.path("demo.ll")).unwrap();
        Compiled { object: fs::read(scratch.path("demo.o")).unwrap(), ir: Some(ir) }
    });
    let main = "unsigned once(unsigned *, long), v[40] = {3, [39] = 9};
        int main(void) { once(v, 1); return once(v, 40) != 7; }";
    let subject = Subject {
        units: vec![Unit::new([&good, &bad], Grain::Fine)],
        fixed: vec![scratch.compile("gcc-12", &scratch.write("main.c", main))],
        linkers: &linkers(""),
        arguments: &[],
        expected: Vec::new(),
    };
    assert!(
        subject.units[0].mixer.groups().iter().any(|group| group.functions[0].name == "demo::sum")
    );
    (0..6).for_each(|seed| subject.check(seed).unwrap());
}

/// A panic unwinds through both sides' frames, and runs each destructor once.
#[test]
fn rust_programs_that_unwind() {
    let scratch = Scratch::new();
    let source = own_source("unwinding.rs");
    let rustc = |options: &str| {
        let mut rustc = command(&format!("rustc --edition=2024 -Ccodegen-units=1 {options}"));
        succeed(rustc.arg("--out-dir").args([&scratch.path(""), &source]))
    };
    let [good, bad] = ["1", "3"].map(|level| {
        rustc(&format!("--emit=obj,llvm-ir -Cprefer-dynamic -Copt-level={level}"));
        let ir = fs::read_to_string(scratch.path("unwinding.ll")).unwrap();
        Compiled { object: fs::read(scratch.path("unwinding.o")).unwrap(), ir: Some(ir) }
    });
    let libraries = String::from_utf8(rustc("--print=target-libdir")).unwrap();
    let libraries = libraries.trim();
    let standard = (fs::read_dir(libraries).unwrap())
        .map(|entry| entry.unwrap().path())
        .find(|file| file.extension().is_some_and(|extension| extension == "so"))
        .unwrap();
    let subject = Subject {
        units: vec![Unit::new([&good, &bad], Grain::Fine)],
        fixed: Vec::new(),
        linkers: &linkers(&format!("{} -Wl,-rpath,{libraries}", standard.display())),
        arguments: &[],
        expected: b"[Some(12), None, Some(30)] 3 3\n".to_vec(),
    };
    assert!(subject.units[0].mixer.groups().len() > 1);
    (0..6).for_each(|seed| subject.check(seed).unwrap());
}

#[test]
fn the_codegen_units_of_a_crate_are_joined_and_mixed() {
    let scratch = Scratch::new();
    let [good, bad] = ["1", "3"].map(|level| {
        let rustc = "rustc --edition=2024 -g -Cprefer-dynamic -Ccodegen-units=8 -Csave-temps";
        let mut rustc = command(&format!("{rustc} -Clinker=true -Copt-level={level} --out-dir"));
        succeed(rustc.args([&scratch.path(level), &own_source("unwinding.rs")]));
        let files = fs::read_dir(scratch.path(level)).unwrap().map(|entry| entry.unwrap().path());
        let is_unit = |name: &str| name.contains("-cgu.") && name.ends_with(".rcgu.o");
        let units = BTreeSet::from_iter(files.filter(|file| is_unit(file.to_str().unwrap())));
        let units = Vec::from_iter(units.iter().map(|unit| fs::read(unit).unwrap()));
        assert!(units.len() > 1);
        Compiled { object: merge(&units, Promoted::AmongThese).unwrap(), ir: None }
    });
    let libraries =
        String::from_utf8(succeed(&mut command("rustc --print=target-libdir"))).unwrap();
    let libraries = libraries.trim();
    let standard = (fs::read_dir(libraries).unwrap())
        .map(|entry| entry.unwrap().path())
        .find(|file| file.extension().is_some_and(|extension| extension == "so"))
        .unwrap();
    let linkers = linkers(&format!("{} -Wl,-rpath,{libraries}", standard.display()));
    let expected = b"[Some(12), None, Some(30)] 3 3\n".to_vec();
    for linker in &linkers {
        let program = scratch.link(linker, &[&bad.object], "joined").unwrap();
        assert_eq!(succeed(&mut std::process::Command::new(program)), expected, "{linker}");
    }
    let units = vec![Unit::new([&good, &bad], Grain::Fine)];
    let subject = Subject { units, fixed: Vec::new(), linkers: &linkers, arguments: &[], expected };
    (0..2).for_each(|seed| subject.check(seed).unwrap());
}
