//! Splits preprocessed C into one function with what may be inlined into it, and all the rest.
//!
//! The two files link to the same program, and the first compiles in a fraction of the time. Nothing
//! here parses the language, so the caller checks that they compile and still show the slowdown.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use crate::items::{Item, items};
use crate::tokens::Tokens;

/// Splitting must leave out this many tokens of other functions, which take some seconds to compile,
/// and more than it keeps.
const WORTH_LEAVING_OUT: usize = 100_000;

/// A body of more tokens is not inlined into one of several callers.
const LARGEST_INLINED: usize = 200;

const SHARED: &str = "__attribute__((visibility(\"hidden\")))";
/// The compiler may inline such a function, and never emits it.
const ONLY_FOR_INLINING: &str = "extern __inline__ __attribute__((__gnu_inline__)) ";

/// The two files.
pub struct Isolation {
    pub alone: Vec<u8>,
    pub rest: Vec<u8>,
}

/// `emitted` are the functions that the whole file's object defines. The others were inlined wherever
/// they are called, so both files keep them as they are. None if there is little to gain.
pub fn isolate(source: &[u8], function: &str, emitted: &BTreeSet<String>) -> Option<Isolation> {
    let tokens = Tokens::of(source);
    let items = items(&tokens);
    let name = |item: &Item| item.name.map(|name| tokens.text(name));
    let is_function = |item: &Item| name(item) == Some(function.as_bytes());
    let is_emitted = |item: &Item| {
        name(item).is_some_and(|name| str::from_utf8(name).is_ok_and(|name| emitted.contains(name)))
    };
    let definitions = || items.iter().filter_map(|item| Some((item, item.body?)));
    let inlined: HashSet<_> =
        definitions().filter(|(item, _)| !is_emitted(item)).map(|(item, _)| name(item)).collect();
    let (mut alone, mut rest) = (Vec::new(), Vec::new());
    let (mut left_out, mut kept) = (0, None);
    for item in items.iter().filter(|item| !inlined.contains(&name(item))) {
        let mut edits = Vec::new();
        for at in item.start..item.name.unwrap_or(item.head_end) {
            match tokens.text(at) {
                b"static" => edits.push((tokens.span(at), SHARED)),
                b"inline" | b"__inline" | b"__inline__" if is_emitted(item) => {
                    edits.push((tokens.span(at), ""));
                }
                _ => {}
            }
        }
        rest.extend_from_slice(&edits);
        let Some(body) = item.body else {
            alone.extend(edits);
            continue;
        };
        let (size, text) =
            (item.end - body, tokens.span(body).start..tokens.span(item.end - 1).end);
        // Two copies of a function would each have their own static variables.
        let has_statics = || (body..item.end).any(|at| tokens.text(at) == b"static");
        if is_function(item) {
            kept = Some(size);
            rest.push((text, ";"));
        } else if size > LARGEST_INLINED || has_statics() {
            left_out += size;
            edits.push((text, ";"));
        } else {
            left_out += size;
            let start = tokens.span(item.start).start;
            edits.insert(0, (start..start, ONLY_FOR_INLINING));
            let is_extern = |at: &usize| tokens.text(*at) == b"extern";
            edits.extend((item.start..body).find(is_extern).map(|at| (tokens.span(at), "")));
        }
        alone.extend(edits);
    }
    (left_out >= WORTH_LEAVING_OUT.max(kept?))
        .then(|| Isolation { alone: edited(source, alone), rest: edited(source, rest) })
}

/// What is replaced keeps its line breaks and line markers, so that locations stay right.
fn edited(source: &[u8], mut edits: Vec<(Range<usize>, &str)>) -> Vec<u8> {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut text, mut copied) = (Vec::with_capacity(source.len()), 0);
    for (range, replacement) in edits {
        text.extend([&source[copied..range.start], replacement.as_bytes()].concat());
        for line in source[range.clone()].split(|byte| *byte == b'\n').skip(1) {
            text.push(b'\n');
            text.extend(if line.starts_with(b"# ") { line } else { b"" });
        }
        copied = range.end;
    }
    text.extend(&source[copied..]);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(source: &str) -> Option<[String; 2]> {
        let emitted = ["f", "small", "counts", "large"].map(String::from).into();
        let Isolation { alone, rest } = isolate(source.as_bytes(), "f", &emitted)?;
        Some([alone, rest].map(|text| String::from_utf8(text).unwrap().replace(SHARED, "SHARED")))
    }

    #[test]
    fn the_function_keeps_what_may_be_inlined_and_shares_the_variables() {
        let filler = "n++; ".repeat(WORTH_LEAVING_OUT / 4);
        let source = format!(
            "static int n = 1; static int once(void);
static inline int small(void) {{ return n; }}
int counts(void) {{ static int m; return m++; }}
static void large(void) {{\n# 9 \"a.c\"\n{filler}\n}}
static int once(void) {{ large(); return small(); }}
static int f(void) {{ return once(); }}"
        );
        let [alone, rest] = split(&source).unwrap();
        let expected = format!(
            "SHARED int n = 1; static int once(void);
{ONLY_FOR_INLINING}SHARED  int small(void) {{ return n; }}
int counts(void) ;
SHARED void large(void) ;\n# 9 \"a.c\"\n\n
static int once(void) {{ large(); return small(); }}
SHARED int f(void) {{ return once(); }}"
        );
        assert_eq!(alone, expected);
        assert!(rest.ends_with("SHARED int f(void) ;") && rest.contains(&filler));
        assert!(rest.contains("\nSHARED  int small(void) { return n; }\n"));
        assert_eq!(split(&source.replace(&filler, "")), None);
        assert_eq!(split(&source.replace("f(void)", "g(void)")), None);
    }
}
