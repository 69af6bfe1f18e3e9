//! Which functions become candidates, and with which others.

use std::fs;

use perfsect_model::task::Grain;
use perfsect_objects::{Error, MixGroup, MixedFunction};

use crate::subject::{Compiled, mixer};
use crate::tools::{Scratch, fixture};

fn compile(compiler: &str, text: &str) -> Compiled {
    let scratch = Scratch::new();
    Compiled::new(compiler, &scratch.write("unit.c", text))
}

fn groups([good, bad]: &[Compiled; 2], grain: Grain) -> Vec<MixGroup> {
    mixer([good, bad], grain).unwrap().groups().to_vec()
}

/// Such as `["f g", "h [helper]"]`, in alphabetical order.
fn outline(sides: &[Compiled; 2], grain: Grain) -> Vec<String> {
    let names = |functions: &[MixedFunction]| {
        let mut names: Vec<_> = functions.iter().map(|function| function.name.as_str()).collect();
        names.sort_unstable();
        names.join(" ")
    };
    let describe = |group: &MixGroup| match &group.private[..] {
        [] => names(&group.functions),
        private => format!("{} [{}]", names(&group.functions), names(private)),
    };
    let mut outline: Vec<_> = groups(sides, grain).iter().map(describe).collect();
    outline.sort();
    outline
}

/// The two sides differ only in the value of `N`.
fn with_n(compiler: &str, text: &str) -> [Compiled; 2] {
    [3, 5].map(|n| compile(&format!("{compiler} -DN={n}"), text))
}

#[test]
fn each_known_culprit_is_a_group_of_its_own() {
    let mut checked = 0;
    for case in fs::read_dir(fixture("cases")).unwrap().map(|entry| entry.unwrap().path()) {
        // Lua's sources are not here: it has a test of its own.
        let Ok(makefile) = fs::read_to_string(case.join("Makefile")) else { continue };
        let truth: serde_json::Value =
            serde_json::from_slice(&fs::read(case.join("truth.json")).unwrap()).unwrap();
        let field = |name: &str| truth[name].as_str();
        let (Some("wall"), Some(function)) = (field("metric"), field("function")) else { continue };
        let options = makefile.lines().find_map(|line| line.strip_prefix("CFLAGS ?= ")).unwrap();
        let source = case.join(field("object").unwrap());
        let sides = ["good", "bad"]
            .map(|side| Compiled::new(&format!("{} {options}", field(side).unwrap()), &source));
        let is_culprit = |group: &&MixGroup| matches!(&group.functions[..], [f] if f.name.split('(').next() == Some(function));
        let groups = groups(&sides, Grain::Fine);
        let culprit =
            groups.iter().find(is_culprit).unwrap_or_else(|| panic!("{case:?}: {groups:#?}"));
        assert!(!culprit.only_padding_differs, "{case:?}");
        checked += 1;
    }
    assert!(checked >= 11);
}

#[test]
fn the_same_code_is_never_a_candidate() {
    for (compiler, source) in
        [("gcc-12", "nastyxx.cpp"), ("gcc-12", "nasty.c"), ("clang-22", "nasty.c")]
    {
        let source = fixture("mixing").join(source);
        let sides = ["-O2", "-O2 -g"]
            .map(|options| Compiled::new(&format!("{compiler} {options}"), &source));
        assert_eq!(groups(&sides, Grain::Fine), []);
    }
}

#[test]
fn constants_count_for_their_users_only() {
    let text = r#"const char *word(void) { return N == 3 ? "short" : "much longer"; }
        const char *other_word(void) { return "same"; }
        double scale(double x) { return x * (N + 0.1); }
        double other_scale(double x) { return x * 9.1; }"#;
    for compiler in ["gcc-12 -O2", "clang-22 -O2", "aarch64-linux-gnu-gcc -O2"] {
        assert_eq!(outline(&with_n(compiler, text), Grain::Fine), ["scale", "word"], "{compiler}");
    }
}

#[test]
fn a_static_switches_alone_only_on_evidence() {
    let text = "__attribute__((noinline)) static int helper(int x) { return x * N; }
        int f(int x) { return helper(x) + 1; } int g(int x) { return helper(x) + 2; }";
    let with_callers = ["f [helper]", "g [helper]"];
    for compiler in ["gcc-12 -O2", "clang-22 -O2"] {
        let sides = with_n(compiler, text);
        assert_eq!(outline(&sides, Grain::Fine), ["helper"]);
        assert_eq!(outline(&sides, Grain::Coarse), with_callers);
        let other_callers = text.replace("helper(x) + 2", "N == 3 ? helper(x) : 0");
        assert_eq!(outline(&with_n(compiler, &other_callers), Grain::Fine), with_callers);
    }
    let without_ir = with_n("clang-22 -O2", text).map(|side| Compiled { ir: None, ..side });
    assert_eq!(outline(&without_ir, Grain::Fine), with_callers);

    let other_parameter =
        "__attribute__((noinline)) static int pick(int a, int b) { return N == 3 ? a / 7 : b / 9; }
        int f(int a, int b) { return pick(a, b) + 1; }";
    assert_eq!(outline(&with_n("clang-22 -O2", other_parameter), Grain::Fine), ["f [pick]"]);
}

#[test]
fn clones_and_cold_parts_follow_their_callers() {
    let text = "void fail(int) __attribute__((cold, noreturn));
        __attribute__((noinline)) static int cloned(int k, int x) { return x / k + N; }
        int f(int x) { return cloned(7, x) + 1; } int g(int x) { return cloned(7, x) + 2; }
        int h(int x) { if (x < 0) fail(N); return x; }";
    assert_eq!(
        outline(&with_n("gcc-12 -O2", text), Grain::Fine),
        ["f [cloned.constprop.0]", "g [cloned.constprop.0]", "h [h.cold]"]
    );
}

#[test]
fn inline_functions_and_templates_are_candidates() {
    let text = "__attribute__((noinline)) inline int step(int x) { static int n; return n += x * N; }
        template <class T> __attribute__((noinline)) T scale(T x) { return x * (sizeof x == 4 ? N : 9); }
        long f(int x) { return step(x) + scale(x) + scale<long>(x); }";
    for compiler in ["gcc-12 -x c++ -O2", "clang-22 -x c++ -O2"] {
        let expected = ["int scale<int>(int)", "step(int)"];
        assert_eq!(outline(&with_n(compiler, text), Grain::Fine), expected, "{compiler}");
    }
}

#[test]
fn only_data_that_differs_binds_its_users() {
    let text = "static int same = 1, differs = N;
        int a(void) { return same += N; } int b(void) { return same -= N; }
        int c(void) { return differs++; } int d(void) { return differs--; }
        static inline int look_up(int i) { static const int table[9] = {1, 7, 2, 9}; return table[i]; }
        int e(int i) { return look_up(i) + N; } int f(int i) { return look_up(i) - N; }";
    let across = [compile("gcc-12 -O2 -DN=3", text), compile("clang-22 -O2 -DN=5", text)];
    for sides in [with_n("gcc-12 -O2", text), across] {
        assert_eq!(outline(&sides, Grain::Fine), ["a", "b", "c d", "e", "f"]);
    }
}

#[test]
fn padding_is_told_from_other_changes() {
    let text = "int g(int); int f(int *p, int n) { int s = 0;
        for (int i = 0; i < n; i++) switch (p[i]) {
          case 0: s += g(s); break; case 1: s *= 7; break; case 2: s ^= g(i); break;
          case 3: for (int j = 0; j < p[0]; j++) s += g(j); break; case 4: s -= N; break; }
        return s; }";
    for (compiler, padding) in [
        ("gcc-12 -O2", "-falign-loops=64 -falign-jumps=32"),
        ("gcc-12 -O2 -fno-pic", "-falign-labels=32"),
        ("gcc-12 -O2", "-falign-functions=64"),
        ("gcc-12 -O2", "-Wa,-mbranches-within-32B-boundaries"),
        ("clang-22 -O2", "-mllvm -align-all-blocks=5"),
        ("aarch64-linux-gnu-gcc -O2", "-falign-loops=64 -falign-jumps=32"),
    ] {
        for (n, expected) in [(3, true), (5, false)] {
            let sides = ["-DN=3".into(), format!("-DN={n} {padding}")]
                .map(|o| compile(&format!("{compiler} {o}"), text));
            let found: Vec<_> =
                groups(&sides, Grain::Fine).iter().map(|g| g.only_padding_differs).collect();
            assert_eq!(found, [expected], "{compiler} {padding}");
        }
    }
}

#[test]
fn objects_that_cannot_be_mixed_say_so() {
    let text = "int f(void) { return 1; }";
    let good = compile("gcc-12", text);
    for compiler in ["gcc-12 -flto", "clang-22 -flto", "gcc-12 -m32", "aarch64-linux-gnu-gcc"] {
        let bad = Compiled { ir: None, ..compile(compiler, text) };
        let error = mixer([&good, &bad], Grain::Fine).err();
        assert!(matches!(error, Some(Error::Unsupported(_))), "{compiler}");
    }
}
