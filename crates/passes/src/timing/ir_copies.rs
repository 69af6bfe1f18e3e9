//! Makes one module of several renamed copies of another, as LLVM prints it.
//!
//! Each copy has its own functions, variables and metadata, so it is optimised as the first is.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Strings, comments and other words are matched only so that nothing inside them is.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([@$])(?:"([^"]*)"|([-\w$.]+))|!(\d+)|"[^"]*"|;.*|[%\w.][-\w$.]*"#).unwrap()
});

/// Constructors and the like, which only keep a copy's functions alive if they list them.
static LIST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(@llvm\.[\w.]+ = appending global \[)(\d+)( x .*?\] \[)(.*)(\].*)$").unwrap()
});

/// None if the module defines no function.
pub(super) fn make(module: &str, count: u32) -> Option<String> {
    let (mut copied, mut shared) = (Vec::new(), Vec::new());
    let (mut defined, mut nodes, mut in_body) = (HashSet::new(), 0, false);
    for line in module.lines() {
        let first = TOKEN.captures_iter(line).find(|token| token.get(1).or(token.get(4)).is_some());
        let is_declaration = || {
            let linkage = line.split_once(" = ").map_or("", |(_, rest)| rest);
            linkage.starts_with("external ") || linkage.starts_with("extern_weak ")
        };
        let defines = line.starts_with("define ")
            || line.starts_with(['@', '$']) && !line.starts_with("@llvm.") && !is_declaration();
        let node = first.as_ref().and_then(|token| token.get(4)).filter(|n| n.start() == 1);
        if defines {
            defined.extend(first.as_ref().and_then(name));
        } else if let Some(number) = node.and_then(|node| node.as_str().parse::<u32>().ok()) {
            nodes = nodes.max(u64::from(number) + 1);
        } else if !in_body {
            // A summary or an order of uses describes the original alone.
            let is_stale = line.starts_with('^') || line.starts_with("uselistorder");
            shared.extend((!is_stale).then_some(line));
            continue;
        }
        in_body = line.starts_with("define ") || in_body && line != "}";
        copied.extend((!line.starts_with("  uselistorder")).then_some(line));
    }
    copied.iter().find(|line| line.starts_with("define "))?;

    let renamed = |text: &str, copy: u32| {
        let rename = |token: &Captures| match (name(token), token.get(4)) {
            (Some(name), _) if defined.contains(name) => {
                format!("{}\"{name}.copy{copy}\"", &token[1])
            }
            (_, Some(node)) if let Ok(number) = node.as_str().parse::<u32>() => {
                format!("!{}", u64::from(number) + u64::from(copy) * nodes)
            }
            _ => token[0].to_owned(),
        };
        if copy == 0 { text.to_owned() } else { TOKEN.replace_all(text, rename).into_owned() }
    };
    let all = |text: &str, between: &str| {
        (0..count).map(|copy| renamed(text, copy)).collect::<Vec<_>>().join(between)
    };
    let extended = |line: &&str| {
        if let Some(units) = line.strip_prefix("!llvm.dbg.cu = !{") {
            format!("!llvm.dbg.cu = !{{{}}}", all(units.trim_end_matches('}'), ", "))
        } else if let Some(list) = LIST.captures(line) {
            let length = list[2].parse::<u32>().map_or(0, u64::from) * u64::from(count);
            format!("{}{length}{}{}{}", &list[1], &list[3], all(&list[4], ", "), &list[5])
        } else {
            (*line).to_owned()
        }
    };
    let shared: Vec<String> = shared.iter().map(extended).collect();
    Some(format!("{}\n{}\n", shared.join("\n"), all(&copied.join("\n"), "\n")))
}

/// Of a global or a comdat.
fn name<'t>(token: &Captures<'t>) -> Option<&'t str> {
    token.get(2).or(token.get(3)).map(|name| name.as_str())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use perfsect_testing::damaged;

    const MODULE: &str = r#"@s = private constant [3 x i8] c"@f;"
@e = external global i32
@llvm.used = appending global [1 x ptr] [ptr @f], section "llvm.metadata"
define void @f() !dbg !1 {
  call void @g(ptr @s, ptr @e, ptr %a$f) ; @f
}
declare void @g(ptr)
!llvm.dbg.cu = !{!0}
!1 = !{!0}"#;

    #[test]
    fn definitions_are_renamed_and_declarations_and_text_are_not() {
        let copies = make(MODULE, 2).unwrap();
        for expected in [
            r#"[2 x ptr] [ptr @f, ptr @"f.copy1"], section"#,
            "!llvm.dbg.cu = !{!0, !2}",
            r#"@"s.copy1" = private constant [3 x i8] c"@f;""#,
            r#"define void @"f.copy1"() !dbg !3 {"#,
            r#"call void @g(ptr @"s.copy1", ptr @e, ptr %a$f) ; @f"#,
            "!3 = !{!2}",
        ] {
            assert!(copies.contains(expected), "no `{expected}` in\n{copies}");
        }
        assert_eq!(copies.matches("declare").count(), 1);
        assert_eq!(make("declare void @g()", 2), None);
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn every_function_of_a_damaged_module_is_copied(module in damaged(MODULE)) {
            let functions = |text: &str| text.lines().filter(|line| line.starts_with("define ")).count();
            prop_assert_eq!(functions(&make(&module, 3).unwrap_or_default()), 3 * functions(&module));
        }
    }
}
