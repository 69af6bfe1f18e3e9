//! Makes several renamed copies of the user's own code in preprocessed C or C++.
//!
//! Neither way parses the language, so the caller checks that the result compiles.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::tokens::Tokens;

/// From a source and a count. None if there is nothing to copy.
pub(super) type CopyMethod = fn(&[u8], u32) -> Option<Vec<u8>>;

/// Puts each copy in a namespace, after the system's headers. That copies classes and templates too.
pub(super) fn in_namespaces(source: &[u8], count: u32) -> Option<Vec<u8>> {
    let (mut copies, mut own) = (Vec::new(), Vec::new());
    for (is_system, text) in stretches(source) {
        if is_system { &mut copies } else { &mut own }.extend_from_slice(text);
    }
    own.contains(&b'{').then_some(())?;
    for copy in 0..count {
        copies.extend([format!("\nnamespace copy{copy} {{\n").as_bytes(), &own, b"\n}\n"].concat());
    }
    Some(copies)
}

/// Repeats each function after the end of the file, with its calls going to the same copy.
pub(super) fn of_functions(source: &[u8], count: u32) -> Option<Vec<u8>> {
    let mut own = Vec::new();
    stretches(source).filter(|(is_system, _)| !is_system).for_each(|(_, text)| own.extend(text));
    let tokens = Tokens::of(&own);
    let items = Items::of(&tokens);
    let names: HashSet<&[u8]> = items.functions.iter().map(|f| tokens.text(f.name)).collect();
    let is_renamed = |at: usize| {
        let before = |back: usize| at.checked_sub(back).map_or(&b""[..], |at| tokens.text(at));
        let is_member = before(1) == b"." || before(1) == b">" && before(2) == b"-";
        let is_tag = matches!(before(1), b"struct" | b"union" | b"enum");
        names.contains(tokens.text(at)) && !is_member && !is_tag
    };
    let mut copies = source.to_vec();
    for copy in 1..count {
        let write = |copies: &mut Vec<u8>, function: &Definition, end: usize, close: &str| {
            copies.extend(function.scopes.iter().flatten());
            // A table of the original's may be all that keeps a static function alive.
            if items.in_tables.contains(tokens.text(function.name)) {
                copies.extend(b"__attribute__((used)) ");
            }
            let mut written = tokens.span(function.start).start;
            for token in
                (function.start..end).filter(|at| is_renamed(*at)).map(|at| tokens.span(at))
            {
                copies
                    .extend([&own[written..token.end], format!("_copy{copy}").as_bytes()].concat());
                written = token.end;
            }
            copies.extend(&own[written..tokens.span(end - 1).end]);
            copies.extend(format!("{close}{}\n", "}".repeat(function.scopes.len())).bytes());
        };
        items
            .functions
            .iter()
            .for_each(|function| write(&mut copies, function, function.body, ";"));
        items.functions.iter().for_each(|function| write(&mut copies, function, function.end, ""));
    }
    (!names.is_empty()).then_some(copies)
}

/// The text between line markers, and whether a system header holds it. A marker's own flag will not
/// do, since it is also set where a system's macro is expanded.
fn stretches(source: &[u8]) -> impl Iterator<Item = (bool, &[u8])> {
    static MARKER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?m-u)^# \d+ "(.*)"([ \d]*)$"#).unwrap());
    let (mut system, mut starts) = (HashSet::new(), vec![(false, 0)]);
    for marker in MARKER.captures_iter(source) {
        let [whole, file] = [0, 1].map(|group| marker.get(group).expect("both always match"));
        if marker[2].starts_with(b" 1 3") {
            system.insert(file.as_bytes());
        }
        starts.push((system.contains(file.as_bytes()), whole.start()));
    }
    let ends: Vec<usize> =
        starts[1..].iter().map(|(_, start)| *start).chain([source.len()]).collect();
    starts.into_iter().zip(ends).map(|((is_system, start), end)| (is_system, &source[start..end]))
}

/// A definition, by the places of its tokens.
struct Definition {
    start: usize,
    name: usize,
    body: usize,
    end: usize,
    /// The text that opens each namespace or linkage around it.
    scopes: Vec<Vec<u8>>,
}

#[derive(Default)]
struct Items<'t> {
    functions: Vec<Definition>,
    /// The words in the initial values of variables.
    in_tables: HashSet<&'t [u8]>,
}

impl<'t> Items<'t> {
    fn of(tokens: &'t Tokens<'t>) -> Self {
        let (mut items, mut scopes) = (Self::default(), Vec::new());
        let (mut start, mut at, mut has_value) = (0, 0, false);
        while at < tokens.len() {
            let head = || (start..=at).map(|at| tokens.text(at));
            let opens_scope = || {
                head().take(2).any(|word| word == b"namespace")
                    || at == start + 2 && tokens.text(start) == b"extern"
            };
            let (mut last, mut ends_item) = (at, false);
            match tokens.text(at) {
                b";" => ends_item = true,
                b"=" => has_value = true,
                b"(" => last = tokens.closing(at, b'(').unwrap_or(at),
                b"}" => ends_item = scopes.pop().is_some(),
                b"{" if opens_scope() => {
                    scopes.push(head().flat_map(|word| [word, b" "].concat()).collect());
                    ends_item = true;
                }
                b"{" => {
                    last = tokens.closing(at, b'{').unwrap_or(at);
                    if let Some(name) = declared(tokens, start, at).filter(|_| !has_value) {
                        ends_item = true;
                        // A member would have to be declared in its class.
                        if name == 0 || tokens.text(name - 1) != b"::" {
                            let scopes = scopes.clone();
                            items.functions.push(Definition {
                                start,
                                name,
                                body: at,
                                end: last + 1,
                                scopes,
                            });
                        }
                    }
                }
                _ => {}
            }
            if has_value {
                items.in_tables.extend((at..=last).map(|at| tokens.text(at)));
            }
            at = last + 1;
            if ends_item {
                (start, has_value) = (at, false);
            }
        }
        items
    }
}

/// The name of the function that these tokens declare, if they do.
fn declared(tokens: &Tokens, start: usize, end: usize) -> Option<usize> {
    const NO_NAMES: &str = "__attribute__ __attribute __typeof__ typeof decltype alignas _Alignas \
        _Atomic void char short int long float double unsigned signed";
    let is_word =
        |at: usize| tokens.text(at).first().is_some_and(|c| c.is_ascii_alphabetic() || *c == b'_');
    let mut at = start;
    while at < end {
        // Libraries write `int (name)(void)` to keep a macro of that name away.
        let is_wrapped = |at: usize| {
            (tokens.text(at), tokens.text(at + 2), tokens.text(at + 3)) == (b"(", b")", b"(")
        };
        if is_wrapped(at) && is_word(at + 1) {
            return Some(at + 1);
        }
        if is_word(at) && tokens.text(at + 1) == b"(" && !is_wrapped(at + 1) {
            if !NO_NAMES.split(' ').any(|word| word.as_bytes() == tokens.text(at)) {
                return Some(at);
            }
            at = tokens.closing(at + 1, b'(').filter(|_| tokens.text(at + 2) != b"*").unwrap_or(at);
        }
        at += 1;
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use perfsect_testing::damaged;

    const SOURCE: &str = "# 1 \"/s.h\" 1 3 4\nint s(void);\n# 2 \"a.c\" 2\n\
        extern \"C\" { int (g)(void) { return s(); } } namespace n { int (*t[])() = { g }; int f() {} }";

    const SYSTEM: &str = "# 1 \"/s.h\" 1 3 4\nint s(void) { return 0; }\n# 2 \"a.c\" 2\n";

    fn added(way: CopyMethod, own: &str) -> String {
        let source = format!("{SYSTEM}{own}\n");
        let copies = String::from_utf8(way(source.as_bytes(), 2).unwrap()).unwrap();
        copies.strip_prefix(&source).unwrap_or(&copies).to_owned()
    }

    #[test]
    fn functions_are_copied_and_types_variables_and_members_are_not() {
        let own = "struct __attribute__((packed)) t { int f; } v = { 1 };\n\
            static int f(struct t *p) { return p->f + s(); }\n\
            int (*table[])(struct t *) = { f };\n\
            int (g)(void) { return f(&v); }";
        let expected = "__attribute__((used)) static int f_copy1(struct t *p);\nint (g_copy1)(void);\n\
            __attribute__((used)) static int f_copy1(struct t *p) { return p->f + s(); }\n\
            int (g_copy1)(void) { return f_copy1(&v); }\n";
        assert_eq!(added(of_functions, own), expected);
        assert_eq!(of_functions(SYSTEM.as_bytes(), 2), None);
    }

    #[test]
    fn a_copy_stays_in_its_namespace_and_system_headers_stay_outside() {
        let own = "namespace n { int A::m() { return 1; } int f() { return 2; } }";
        let expected =
            "namespace n { int f_copy1();}\nnamespace n { int f_copy1() { return 2; }}\n";
        assert_eq!(added(of_functions, own), expected);
        let wrapped = added(in_namespaces, own);
        assert_eq!((wrapped.matches("int s(").count(), wrapped.matches("A::m").count()), (1, 2));
        assert!(wrapped.find("int s(") < wrapped.find("namespace copy0"));
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn damaged_source_stays_in_front_of_its_copies(source in damaged(SOURCE)) {
            if let Some(copies) = of_functions(source.as_bytes(), 2) {
                prop_assert!(copies.starts_with(source.as_bytes()) && copies.len() > source.len());
            }
            prop_assert!(in_namespaces(source.as_bytes(), 2).is_none_or(|all| all.len() > source.len()));
        }
    }
}
