//! Laid-out objects still work, and their functions land where the seed says.

use std::collections::BTreeMap;
use std::fs;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use perfsect_objects::{lay_out, loaded_size};

use crate::tools::{Scratch, command, fixture, runner, succeed};

fn address(file: &[u8], symbol: &str) -> u64 {
    ElfFile64::<LittleEndian>::parse(file).unwrap().symbol_by_name(symbol).unwrap().address()
}

/// Runs a self-checking fixture under two seeds and each linker.
fn check_runs(compiler: &str, sources: [&str; 2], linkers: &[&str]) {
    let scratch = Scratch::new();
    let objects = sources.map(|name| scratch.compile(compiler, &fixture("mixing").join(name)));
    for linker in linkers {
        for seed in 0..2 {
            let [a, b] = [0, 1].map(|i| lay_out(&objects[i], sources[i], seed).unwrap());
            assert!(loaded_size(&a).unwrap() > loaded_size(&objects[0]).unwrap());
            let program = scratch.link(linker, &[&a, &b], "program").unwrap();
            succeed(&mut runner(linker, &program));
        }
    }
}

const C: [&str; 2] = ["nasty.c", "nasty_main.c"];
const CXX: [&str; 2] = ["nastyxx.cpp", "nastyxx_main.cpp"];

#[test]
fn jump_tables_and_static_data_survive() {
    let linkers = ["gcc-12", "gcc-12 -fuse-ld=gold", "clang-22 -fuse-ld=lld -Wl,--icf=safe"];
    check_runs("gcc-12 -O2 -g", C, &linkers);
    check_runs("clang-22 -O2 -g -gz -ffunction-sections", C, &linkers);
    check_runs("clang-14 -O2 -fno-pic", C, &["gcc-12 -no-pie"]);
}

#[test]
fn exceptions_survive() {
    let linkers = ["g++-12", "clang++-22 -fuse-ld=lld -Wl,--gc-sections"];
    check_runs("g++-12 -O2 -g -ffunction-sections", CXX, &linkers);
    check_runs("clang++-22 -O2", CXX, &linkers);
}

#[test]
fn aarch64_survives() {
    check_runs("aarch64-linux-gnu-gcc -O2 -g", C, &["aarch64-linux-gnu-gcc"]);
    check_runs("aarch64-linux-gnu-g++ -O2 -ffunction-sections", CXX, &["aarch64-linux-gnu-g++"]);
}

#[test]
fn debug_information_follows_the_code() {
    let scratch = Scratch::new();
    let source =
        scratch.write("lines.c", "int f(int x) { return x; }\n\nint main(void) { return 0; }");
    for compiler in ["gcc-12 -O1 -g", "clang-22 -O1 -gdwarf-4 -ffunction-sections"] {
        let object = lay_out(&scratch.compile(compiler, &source), "lines.c", 3).unwrap();
        let program = scratch.link("gcc-12", &[&object], "program").unwrap();
        let main = address(&fs::read(&program).unwrap(), "main");
        let line = succeed(command(&format!("addr2line -s {main:#x} -e")).arg(program));
        assert_eq!(String::from_utf8(line).unwrap(), "lines.c:3\n");
    }
}

#[test]
fn a_function_keeps_its_offset_whatever_precedes_it() {
    let scratch = Scratch::new();
    let main = "int main(void) { return 0; }";
    let short = scratch.write("short.c", main);
    let long = scratch.write("long.c", format!("int f(int x) {{ return x / 7; }} {main}"));
    // GCC puts `main` in `.text.startup.main`, and clang in `.text.main`.
    let short = scratch.compile("gcc-12 -O2 -ffunction-sections", &short);
    let long = scratch.compile("clang-22 -O2 -ffunction-sections", &long);
    for seed in 0..4 {
        let offset = |object: &[u8], linker| {
            let object = lay_out(object, "main.c", seed).unwrap();
            let program = scratch.link(linker, &[&object], "program").unwrap();
            address(&fs::read(program).unwrap(), "main") % 64
        };
        assert_eq!(offset(&short, "gcc-12"), offset(&long, "clang-22 -fuse-ld=lld"));
    }
}

#[test]
fn every_allowed_offset_is_equally_likely() {
    let scratch = Scratch::new();
    let source = scratch.write("f.c", "int f(int x) { return x / 7; }");
    let object = scratch.compile("clang-22 -O2 -ffunction-sections", &source);
    let addresses: Vec<_> =
        (0..2000).map(|seed| address(&lay_out(&object, "f.c", seed).unwrap(), "f")).collect();
    let mut counts = BTreeMap::new();
    for address in &addresses {
        *counts.entry(address % 64).or_insert(0) += 1;
    }
    assert_eq!(counts.keys().copied().collect::<Vec<_>>(), [0, 16, 32, 48]);
    assert!(counts.values().all(|count| (430..570).contains(count)), "{counts:?}");
    assert!(addresses.iter().any(|&address| address >= 128));
    assert!(addresses.iter().sum::<u64>() / 2000 < 80);
}

#[test]
fn only_code_and_plain_data_move() {
    let scratch = Scratch::new();
    let source = scratch.write(
        "data.c",
        r#"int plain = 1, zero; const int fixed = 2; _Thread_local int local = 3;
        __attribute__((section("table"))) int entry = 4;
        __attribute__((section(".data.table"))) int other_entry = 5;
        const char *text(void) { return "merged"; }"#,
    );
    let object = scratch.compile("gcc-12 -O2", &source);
    let laid_out = lay_out(&object, "data.c", 1).unwrap();
    let [before, after] =
        [&object, &laid_out].map(|f| ElfFile64::<LittleEndian>::parse(&**f).unwrap());
    let moved: Vec<_> = (before.sections())
        .filter(|s| {
            s.elf_section_header().sh_flags.get(LittleEndian).0 & object::elf::SHF_ALLOC.0 != 0
        })
        .map(|section| (section.name().unwrap(), section.size()))
        .filter(|&(name, size)| after.section_by_name(name).unwrap().size() != size)
        .map(|(name, _)| name)
        .collect();
    assert_eq!(moved, [".text", ".data", ".bss", ".rodata"]);
}

#[test]
fn other_targets_come_back_unchanged() {
    let scratch = Scratch::new();
    let source = scratch.write("f.c", "int g(void); int f(void) { return g() + 1; }");
    for target in
        ["i686-linux-gnu", "x86_64-linux-gnux32", "riscv64-linux-gnu", "aarch64_be-linux-gnu"]
    {
        let object = scratch.compile(&format!("clang-22 -O2 --target={target}"), &source);
        assert_eq!(lay_out(&object, "f.c", 1).unwrap(), object, "{target}");
    }
}

#[test]
fn more_sections_than_a_header_can_count() {
    let scratch = Scratch::new();
    let filler: String = (0..66_000).map(|i| format!(".section .filler.{i}\n")).collect();
    let main = ".section .text.main,\"ax\"\n.globl main\nmain: xor %eax, %eax\nret\n";
    let object = scratch.compile("clang-22", &scratch.write("many.s", filler + main));
    let object = lay_out(&object, "many.s", 1).unwrap();
    let file = ElfFile64::<LittleEndian>::parse(&*object).unwrap();
    let main = file.symbol_by_name("main").unwrap();
    let section = file.section_by_index(main.section_index().unwrap()).unwrap();
    assert_eq!(section.data().unwrap()[main.address() as usize..], [0x31, 0xc0, 0xc3]);
}
