//! Reads as much of textual IR and machine IR as comparing functions needs.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use regex::bytes::{self, Captures};

use crate::SourceLine;
use crate::code::{Code, OperationHash};

/// The function whose text starts on this line.
pub(crate) fn defined(line: &str) -> Option<String> {
    if let Some(rest) = line.strip_prefix("# Machine code for function ") {
        return Some(
            rest.rsplit_once(": ").map_or(rest.trim_end_matches(':'), |(name, _)| name).to_owned(),
        );
    }
    let (_, name) = line.strip_prefix("define ")?.split_once(" @")?;
    let Some(quoted) = name.strip_prefix('"') else {
        return Some(name.split_once('(')?.0.to_owned());
    };
    static ESCAPE: LazyLock<bytes::Regex> =
        LazyLock::new(|| bytes::Regex::new(r"\\(\\|[[:xdigit:]]{2})").unwrap());
    let name = ESCAPE.replace_all(quoted.split_once('"')?.0.as_bytes(), |escape: &Captures| {
        [u8::from_str_radix(&String::from_utf8_lossy(&escape[1]), 16).unwrap_or(b'\\')]
    });
    Some(String::from_utf8_lossy(&name).into_owned())
}

pub(crate) fn ends_function(line: &[u8]) -> bool {
    line == b"}" || line.starts_with(b"# End machine code")
}

/// Adds the operation on one line of a function, unless it is one whose use differs between
/// releases without a difference in the code: pointer casts, addressing, markers and copies.
pub(super) fn add_operation(shape: &mut OperationHash, line: &str, machine: bool) {
    const NOISE: [&str; 9] = [
        "bitcast",
        "getelementptr",
        "#dbg",
        "llvm.dbg",
        "llvm.lifetime",
        "llvm.experimental",
        "DBG_",
        "LIFETIME",
        "COPY",
    ];
    if !line.contains("  ") || !line.starts_with([' ', '\t']) && !machine {
        return;
    }
    let text = line.split_once(" = ").map_or(line, |(_, value)| value);
    let mut words = text.split_whitespace();
    let operation = if machine {
        words.find(|word| word.starts_with(|c: char| c.is_ascii_uppercase()))
    } else if let Some((_, intrinsic)) = text.split_once(" @llvm.") {
        // The suffixes spell pointer types.
        let start = text.len() - intrinsic.len() - "llvm.".len();
        intrinsic.find(['.', '(']).map(|end| &text[start..start + "llvm.".len() + end])
    } else {
        words.find(|word| !word.ends_with("tail"))
    };
    if let Some(operation) =
        operation.filter(|operation| !NOISE.iter().any(|noise| operation.starts_with(noise)))
    {
        static VECTOR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<\d+ x ").unwrap());
        shape.add(operation);
        if let Some(lanes) = VECTOR.find(text) {
            shape.add(lanes.as_str());
        }
    }
}

/// The numbered nodes of a module, by names such as `!7`.
#[derive(Default)]
pub(crate) struct Metadata<'a>(HashMap<&'a str, &'a str>);

impl<'a> Metadata<'a> {
    pub fn of(module: &'a str) -> Self {
        let nodes = module.lines().filter(|line| line.starts_with('!'));
        Self(nodes.filter_map(|line| line.split_once(" = ")).collect())
    }

    /// The value that follows `prefix` in a node. For a string, `prefix` includes the first quote.
    pub fn field(&self, node: &str, prefix: &str) -> Option<&'a str> {
        let (_, value) = self.0.get(node)?.split_once(prefix)?;
        value.split(if prefix.ends_with('"') { &['"'][..] } else { &[',', ')'] }).next()
    }
}

/// The lines of one function, without the one that ends it.
pub(crate) fn lines_of<'a>(module: &'a str, symbol: &str) -> impl Iterator<Item = &'a str> {
    let lines = module.lines().skip_while(move |line| defined(line).as_deref() != Some(symbol));
    lines.take_while(|line| !ends_function(line.as_bytes()))
}

/// One function of a module, with its locations resolved. Empty if the module does not define it.
pub(super) fn function(module: &str, symbol: &str) -> Code {
    let mut lines: Vec<_> = lines_of(module, symbol).collect();
    lines.extend((!lines.is_empty()).then_some("}"));
    located(&lines, &Metadata::of(module))
}

/// IR refers to `metadata`; machine IR has each location in a comment.
pub(super) fn located(lines: &[&str], metadata: &Metadata) -> Code {
    static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r",? (?:!dbg|debug-location) (!\d+)|; ([^ ;]+?):(\d+)(?::\d+)?(?: @\[.*)?$")
            .unwrap()
    });
    let field = |node: &str, prefix| metadata.field(node, prefix);
    let resolve = |node: &str| {
        let file = field(field(field(node, "scope: ")?, "file: ")?, "filename: \"")?;
        SourceLine::new(file, field(node, "line: ")?)
    };
    let locate = |line: &&str| {
        let source = LOCATION.captures_iter(line).find_map(|found| match found.get(1) {
            Some(node) => resolve(node.as_str()),
            None => SourceLine::new(&found[2], &found[3]),
        });
        (LOCATION.replace_all(line, "").into_owned(), source)
    };
    Code(lines.iter().map(locate).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use perfsect_testing::damaged;

    const MODULE: &str = r#"define %"{closure@a.rs}" @f() !dbg !1 {
  ret void, !dbg !3
}
!1 = distinct !DISubprogram(name: "f", file: !2)
!2 = !DIFile(filename: "a, b.c")
!3 = !DILocation(line: 7, scope: !1)"#;

    #[test]
    fn a_location_leaves_its_line() {
        let line = ("  ret void".to_owned(), SourceLine::new("a, b.c", "7"));
        assert_eq!(function(MODULE, "f").0[1], line);
    }

    fn shape(lines: &[&str]) -> u64 {
        let mut shape = OperationHash::default();
        lines.iter().for_each(|line| add_operation(&mut shape, line, false));
        shape.0
    }

    #[test]
    fn shapes_ignore_syntax_but_not_operations() {
        let old = [
            "  %2 = bitcast i8* %0 to i32*",
            "  %3 = load i32, i32* %2",
            "  call void @llvm.memset.p0i8.i64(i8* %0)",
        ];
        let new =
            ["  %7 = load i32, ptr %0, align 4", "  tail call void @llvm.memset.p0.i64(ptr %0)"];
        assert_eq!(shape(&old), shape(&new));
        assert_ne!(shape(&new), shape(&["  %7 = load <2 x i32>, ptr %0", new[1]]));
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn quoted_names_round_trip(name in r#"\PC{1,12}|[\\"41]{1,6}"#) {
            let escape = |byte: u8| match byte {
                b'\\' => r"\\".to_owned(),
                b' '..=b'~' if byte != b'"' => char::from(byte).to_string(),
                _ => format!("\\{byte:02X}"),
            };
            let quoted: String = name.bytes().map(escape).collect();
            prop_assert_eq!(defined(&format!("define void @\"{quoted}\"(ptr %0) {{")), Some(name));
        }

        #[test]
        fn a_damaged_module_invents_no_line(module in damaged(MODULE)) {
            let Code(lines) = function(&module, "f");
            prop_assert!(lines.iter().flat_map(|(_, at)| at).all(|at| module.contains(&at.line.to_string())));
        }
    }
}
