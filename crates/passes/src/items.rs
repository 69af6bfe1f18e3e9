//! Cuts preprocessed C or C++ into its declarations and definitions, without parsing them.

use std::ops::Range;

use crate::tokens::Tokens;

/// One that lies outside all functions and classes, by the places of its tokens.
pub(crate) struct Item {
    pub start: usize,
    /// Its first brace or `=`, or else its last token.
    pub head_end: usize,
    pub end: usize,
    /// Of the function that it declares or defines.
    pub name: Option<usize>,
    /// The opening brace of a function's definition.
    pub body: Option<usize>,
    /// The initial value of a variable.
    pub value: Option<Range<usize>>,
    /// The text that opens each namespace or linkage around it.
    pub scopes: Vec<Vec<u8>>,
}

pub(crate) fn items(tokens: &Tokens) -> Vec<Item> {
    let (mut items, mut scopes) = (Vec::new(), Vec::new());
    let (mut start, mut at, mut head_end, mut value) = (0, 0, None, None);
    while at < tokens.len() {
        let head = || (start..=at).map(|at| tokens.text(at));
        let opens_scope = || {
            head().take(2).any(|word| word == b"namespace")
                || at == start + 2 && tokens.text(start) == b"extern"
        };
        let (mut last, mut body) = (at, None);
        match tokens.text(at) {
            b"=" => (head_end, value) = (head_end.or(Some(at)), value.or(Some(at))),
            b"(" => last = tokens.closing(at, b'(').unwrap_or(at),
            b"}" if scopes.pop().is_some() => (start, head_end, value) = (at + 1, None, None),
            b"{" if opens_scope() => {
                scopes.push(head().flat_map(|word| [word, b" "].concat()).collect());
                (start, head_end, value) = (at + 1, None, None);
            }
            b"{" => {
                last = tokens.closing(at, b'{').unwrap_or(at);
                body = (value.is_none() && declared(tokens, start, at).is_some()).then_some(at);
                head_end = head_end.or(Some(at));
            }
            _ => {}
        }
        if body.is_some() || tokens.text(at) == b";" {
            let head_end = head_end.take().unwrap_or(at);
            items.push(Item {
                start,
                head_end,
                end: last + 1,
                name: declared(tokens, start, body.unwrap_or(head_end)),
                body,
                value: value.take().map(|first| first..last),
                scopes: scopes.clone(),
            });
            start = last + 1;
        }
        at = last + 1;
    }
    items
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
