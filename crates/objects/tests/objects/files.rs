//! Kinds, sizes, identities and archives.

use std::fs;

use perfsect_objects::{
    LinkerFileKind, Member, archive_members, code_identity, is_gcc_lto, kind, loaded_size,
    write_archive,
};

use crate::tools::{Scratch, command, fixture, succeed};

const MAIN: &str = "int f(void); int main(void) { return f() - 7; }";
const SEVEN: &str = "int f(void) { return 7; }";

fn compile(compiler: &str, text: &str) -> Vec<u8> {
    let scratch = Scratch::new();
    scratch.compile(compiler, &scratch.write("unit.c", text))
}

fn link(linker: &str, inputs: &[&[u8]]) -> Vec<u8> {
    fs::read(Scratch::new().link(linker, inputs, "program").unwrap()).unwrap()
}

#[test]
fn kinds() {
    let object = compile("gcc-12 -fPIC", SEVEN);
    let lto = compile("gcc-12 -flto", SEVEN);
    assert_eq!(kind(&object[..64]), Some(LinkerFileKind::Relocatable));
    assert_eq!(kind(&link("gcc-12 -shared", &[&object])[..64]), Some(LinkerFileKind::Linked));
    assert_eq!(kind(&compile("clang-22 -flto", SEVEN)[..64]), Some(LinkerFileKind::Bitcode));
    assert_eq!(kind(&write_archive(&[]).unwrap()), Some(LinkerFileKind::Archive));
    assert_eq!(kind(b"GROUP ( libc.so.6 )"), None);
    assert!(is_gcc_lto(&lto) && !is_gcc_lto(&object));
}

#[test]
fn loaded_size_agrees_with_binutils() {
    let scratch = Scratch::new();
    let [nasty, main] = ["mixing/nasty.c", "mixing/nasty_main.c"]
        .map(|c| scratch.compile("gcc-12 -g", &fixture(c)));
    for file in [link("gcc-12", &[&nasty, &main]), nasty] {
        let table = succeed(command("size").arg(scratch.write("file", &file)));
        let table = String::from_utf8(table).unwrap();
        let text_and_data = table.lines().nth(1).unwrap().split_whitespace().take(2);
        assert_eq!(loaded_size(&file), Ok(text_and_data.map(|n| n.parse::<u64>().unwrap()).sum()));
    }
}

#[test]
fn identity_ignores_what_does_not_run() {
    let scratch = Scratch::new();
    let identity = |compiler| code_identity(&scratch.compile(compiler, &fixture("mixing/nasty.c")));
    assert_eq!(identity("gcc-12 -O2"), identity("gcc-12 -O2 -g3 -fno-ident"));
    assert_eq!(identity("clang-22 -O2"), identity("clang-22 -O2 -g -fno-addrsig"));

    let labelled = |n: u32, globals: &str| {
        let text = format!(
            ".globl {globals}\na: lea .LC{n}(%rip), %rax\nb: lea n.{n}(%rip), %rax\n\
             .section .rodata.str1.1,\"aMS\",@progbits,1\n.LC{n}: .string \"x\"\n\
             .section .data.n.{n}\nn.{n}: .long 1\n"
        );
        code_identity(&compile("gcc-12 -x assembler", &text))
    };
    assert_eq!(labelled(1, "a, b"), labelled(2, "b, a"));
}

#[test]
fn identity_sees_every_change_to_the_program() {
    let base = r#"int g(void), h(void); static int table[] = {1, 2}, other[] = {1, 2};
        int *both[] = {table, other};
        __attribute__((constructor(200))) static void start(void) { g(); }
        __attribute__((aligned(16))) int f(int i) { return table[i] + "abc"[i] + g() + 3; }
        int (*keep[])(void) = {g, h};"#;
    for compiler in ["clang-22 -O2", "gcc-12 -O2 -flto -frandom-seed=1"] {
        let original = code_identity(&compile(compiler, base));
        for (from, to) in [
            ("+ 3", "+ 4"),
            ("+ g()", "+ h()"),
            ("table[i]", "other[i]"),
            ("abc", "abd"),
            ("{1, 2},", "{1, 3},"),
            ("aligned(16)", "aligned(32)"),
            ("aligned(16)", "aligned(16), weak"),
            ("(200)", "(300)"),
            ("int f(", "int e("),
        ] {
            assert_ne!(
                code_identity(&compile(compiler, &base.replace(from, to))),
                original,
                "{to}"
            );
        }
    }
}

#[test]
fn a_linked_identity_is_what_gets_loaded() {
    let main = compile("gcc-12", MAIN);
    let identity = |compiler, text: &str| {
        code_identity(&link("gcc-12 -Wl,--build-id", &[&main, &compile(compiler, text)])).unwrap()
    };
    assert_eq!(identity("gcc-12", SEVEN), identity("gcc-12 -g", SEVEN));
    assert_ne!(identity("gcc-12", SEVEN), identity("gcc-12", &SEVEN.replace('7', "8")));
}

#[test]
fn archives_round_trip_and_link() {
    let main = compile("gcc-12", MAIN);
    let unused = compile("gcc-12", "int unused;");
    for (compiler, linker) in [
        ("gcc-12", "gcc-12"),
        ("gcc-12 -flto", "gcc-12 -flto"),
        ("clang-22 -flto=thin", "clang-22 -fuse-ld=lld"),
    ] {
        let name = "a_name_longer_than_the_header_holds.o";
        let members =
            [unused.clone(), compile(compiler, SEVEN)].map(|bytes| (name.to_owned(), bytes));
        let archive = write_archive(&members).unwrap();
        let expected = members.map(|(name, bytes)| Member { name, bytes: Some(bytes) });
        assert_eq!(archive_members(&archive).unwrap(), expected);
        let scratch = Scratch::new();
        let program = scratch.link(linker, &[&main, &archive], "program").unwrap();
        succeed(&mut std::process::Command::new(program));
    }
}

#[test]
fn a_thin_archive_gives_paths() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("sub")).unwrap();
    scratch.write("sub/f.o", compile("gcc-12", SEVEN));
    succeed(command("ar rcT thin.a sub/f.o").current_dir(scratch.path("")));
    let archive = fs::read(scratch.path("thin.a")).unwrap();
    assert_eq!(archive_members(&archive), Ok(vec![Member { name: "sub/f.o".into(), bytes: None }]));
    assert!(code_identity(&archive).is_err());
}
