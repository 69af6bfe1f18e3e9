//! Makes several renamed copies of the user's own code in preprocessed C or C++.
//!
//! Neither way parses the language, so the caller checks that the result compiles.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::items::{Item, items};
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
    let items = items(&tokens);
    // A member would have to be declared in its class.
    let is_free = |name: &usize| *name == 0 || tokens.text(name - 1) != b"::";
    let functions = Vec::from_iter(
        items
            .iter()
            .filter_map(|item| Some((item, tokens.text(item.name.filter(is_free)?), item.body?))),
    );
    let names: HashSet<&[u8]> = functions.iter().map(|(_, name, _)| *name).collect();
    let values = items.iter().filter_map(|item| item.value.clone());
    let in_tables: HashSet<&[u8]> = values.flatten().map(|at| tokens.text(at)).collect();
    let is_renamed = |at: usize| {
        let before = |back: usize| at.checked_sub(back).map_or(&b""[..], |at| tokens.text(at));
        let is_member = before(1) == b"." || before(1) == b">" && before(2) == b"-";
        let is_tag = matches!(before(1), b"struct" | b"union" | b"enum");
        names.contains(tokens.text(at)) && !is_member && !is_tag
    };
    let mut copies = source.to_vec();
    for copy in 1..count {
        let write = |copies: &mut Vec<u8>, function: &Item, name, end: usize, close: &str| {
            copies.extend(function.scopes.iter().flatten());
            // A table of the original's may be all that keeps a static function alive.
            if in_tables.contains(name) {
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
        functions.iter().for_each(|(item, name, body)| write(&mut copies, item, name, *body, ";"));
        functions.iter().for_each(|(item, name, _)| write(&mut copies, item, name, item.end, ""));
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
