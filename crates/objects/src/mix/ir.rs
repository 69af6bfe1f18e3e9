//! Reads from textual LLVM IR what an object does not show: how the optimiser changed the way
//! statics are called and stored.
//!
//! Signatures are reduced to what matters to a caller, in a form that LLVM releases agree on.

use std::collections::{HashMap, HashSet};

/// The attributes that change where or how a value is passed.
const PASSING: [&str; 6] = ["zeroext", "signext", "inreg", "byval", "sret", "nest"];

pub(super) struct Module<'a> {
    signatures: HashMap<&'a [u8], Signature<'a>>,
    booleans: HashSet<&'a [u8]>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Signature<'a> {
    /// `None` for the C convention.
    convention: Option<&'a str>,
    result: Value<'a>,
    /// Each with its name, which shows which ones were dropped or replaced by what they point to.
    parameters: Vec<(Value<'a>, &'a str)>,
}

#[derive(Debug, PartialEq, Eq)]
struct Value<'a> {
    kind: String,
    passing: Vec<&'a str>,
}

impl<'a> Module<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut module = Self { signatures: HashMap::new(), booleans: HashSet::new() };
        for line in text.lines() {
            if let Some(rest) = line.strip_prefix("define ") {
                module.signatures.extend(Signature::parse(rest));
            } else if let Some((name, rest)) =
                line.strip_prefix('@').and_then(|l| l.split_once(" = "))
                && rest.contains(" global i1 ")
            {
                module.booleans.insert(name.trim_matches('"').as_bytes());
            }
        }
        module
    }

    pub fn signature(&self, function: &[u8]) -> Option<&Signature<'a>> {
        self.signatures.get(function)
    }

    /// Whether a variable that takes two values now stores only which of them it has.
    pub fn is_shrunk(&self, variable: &[u8]) -> bool {
        self.booleans.contains(variable)
    }
}

impl<'a> Signature<'a> {
    /// Parses `internal fastcc i32 @f(ptr noundef %p) #0 {` into a name and a signature.
    fn parse(line: &'a str) -> Option<(&'a [u8], Self)> {
        let words = split(line, ' ');
        let at = words.iter().position(|word| word.starts_with('@'))?;
        let (name, parameters) = words[at][1..].strip_suffix(')')?.split_once('(')?;
        let parameter = |text| {
            let words = split(text, ' ');
            Some((Value::new(words.first()?, &words), *words.last()?))
        };
        let signature = Self {
            convention: words[..at]
                .iter()
                .copied()
                .find(|word| word.ends_with("cc") || word.starts_with("cc")),
            result: Value::new(words[..at].last()?, &words[..at]),
            parameters: split(parameters, ',').into_iter().map(parameter).collect::<Option<_>>()?,
        };
        Some((name.trim_matches('"').as_bytes(), signature))
    }

    /// LLVM gives a function its own convention once it knows every caller.
    pub fn has_c_convention(&self) -> bool {
        self.convention.is_none()
    }

    /// Whether a caller compiled for one can call the other.
    pub fn matches(&self, other: &Self) -> bool {
        // With names discarded, two functions that lost different parameters look alike.
        let is_named =
            |name: &str| name.bytes().any(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        self == other
            && (self.parameters.is_empty()
                || self.parameters.iter().any(|(_, name)| is_named(name)))
    }
}

impl<'a> Value<'a> {
    fn new(kind: &str, words: &[&'a str]) -> Self {
        let attributes = words.iter().filter_map(|word| word.split('(').next());
        // A typed pointer to a function is two words, of which only the second ends in a star.
        let is_pointer = words.iter().any(|word| word.ends_with('*'));
        Self {
            kind: if is_pointer { "ptr".into() } else { with_opaque_pointers(kind) },
            passing: attributes.filter(|attribute| PASSING.contains(attribute)).collect(),
        }
    }
}

/// Spells the pointers in a structure as LLVM 15 and later do.
fn with_opaque_pointers(kind: &str) -> String {
    let Some(fields) = kind.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) else {
        return kind.into();
    };
    let opaque = |field: &str| if field.ends_with('*') { "ptr".into() } else { field.to_owned() };
    format!("{{{}}}", split(fields, ',').into_iter().map(opaque).collect::<Vec<_>>().join(","))
}

/// Splits at each separator that is outside all brackets and quotes, and drops empty pieces.
fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0usize, false);
    let is_boundary = |character| {
        match character {
            '"' => is_quoted = !is_quoted,
            '(' | '[' | '{' | '<' if !is_quoted => depth += 1,
            ')' | ']' | '}' | '>' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == separator && depth == 0 && !is_quoted
    };
    text.split(is_boundary).map(str::trim).filter(|piece| !piece.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(a: &str, b: &str) -> bool {
        let [a, b] = [a, b].map(|text| Signature::parse(text).unwrap().1);
        a.matches(&b)
    }

    #[test]
    fn releases_spell_one_signature_differently() {
        assert!(matches(
            "internal fastcc { i8*, i64 } @f(%struct.s* nocapture %s, i32 (i8*, i32)* %g) #0 {",
            "internal fastcc { ptr, i64 } @f(ptr captures(address, read_provenance) %s, ptr %g) {",
        ));
        assert!(matches(
            r#"internal fastcc i32 @"a$b"(%"class.x<a, b>"* %this, <2 x float> %v) {"#,
            r#"internal fastcc range(i32 0, 9) i32 @"a$b"(ptr align 8 %this, <2 x float> %v) {"#,
        ));
    }

    #[test]
    fn any_change_to_the_call_is_a_mismatch() {
        let base = "internal fastcc i32 @f(ptr %p, i8 zeroext %a) {";
        for (from, to) in [
            ("fastcc", "coldcc"),
            ("i32", "void"),
            ("ptr %p", "ptr %p.0.val"),
            ("ptr %p", "ptr byval(%struct.s) %p"),
            ("ptr %p, ", ""),
            ("%a", "%b"),
            ("zeroext", "signext"),
        ] {
            assert!(!matches(base, &base.replace(from, to)), "{to}");
        }
        let unnamed = "internal fastcc i32 @f(ptr %0) {";
        assert!(!matches(unnamed, unnamed));
    }
}
