//! The file that `-fverify-debuginfo-preserve-export` writes: see `writeJSON`, and the functions
//! that call it, in LLVM's `Debugify.cpp`.

use std::path::Path;

use perfsect_model::debuglocs::{LossKind, Lost, Origin};
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::compile::read_text;

#[derive(Debug, PartialEq)]
pub(super) struct ExportedLoss {
    /// A symbol, but for a variable the function's name in the source.
    pub function: String,
    pub lost: Lost,
    pub kind: LossKind,
    pub origin: Option<Origin>,
}

#[derive(Deserialize)]
#[serde(tag = "metadata", rename_all_fields = "kebab-case")]
enum Bug {
    #[serde(rename = "DILocation")]
    Location { action: ExportedAction, fn_name: String, instr: String, origin: Option<String> },
    #[serde(rename = "dbg-var-intrinsic")]
    Variable { action: ExportedAction, fn_name: String, name: String },
    #[serde(rename = "DISubprogram")]
    Subprogram { action: ExportedAction, name: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ExportedAction {
    Drop,
    NotGenerate,
}

/// Each line's pass and findings. What cannot be understood is an error, never a clean result.
pub(super) fn read(path: &Path) -> Result<Vec<(String, Vec<ExportedLoss>)>, Error> {
    let unreadable = |why| Error::Unsupported(format!("the check's export cannot be read: {why}"));
    read_text(path)?.lines().map(|line| parse(line).map_err(unreadable)).collect()
}

/// LLVM escapes neither the file's name nor the pass's, so only the bugs are read as JSON.
fn parse(line: &str) -> Result<(String, Vec<ExportedLoss>), String> {
    let parts = || {
        let (_, rest) = line.split_once(r#"", "pass":""#)?;
        rest.strip_suffix('}')?.split_once(r#"", "bugs": "#)
    };
    let (pass, bugs) = parts().ok_or("a line is cut short, or lacks its pass")?;
    let bugs: Vec<Value> = serde_json::from_str(bugs).map_err(|error| error.to_string())?;
    // Whether the list is wrapped in another depends on the compiler that built LLVM.
    let bugs = bugs.into_iter().flat_map(|bug| match bug {
        Value::Array(inner) => inner,
        bug => vec![bug],
    });
    let findings = bugs.map(|bug| serde_json::from_value(bug).map(finding));
    Ok((pass.to_owned(), findings.collect::<Result<_, _>>().map_err(|error| error.to_string())?))
}

fn finding(bug: Bug) -> ExportedLoss {
    let (action, function, lost, origin) = match bug {
        Bug::Location { action, fn_name, instr, origin } => {
            (action, fn_name, Lost::Location { instruction: instr }, origin)
        }
        Bug::Variable { action, fn_name, name } => {
            (action, fn_name, Lost::Variable { variable: name }, None)
        }
        Bug::Subprogram { action, name } => (action, name, Lost::Subprogram, None),
    };
    let kind = match action {
        ExportedAction::Drop => LossKind::Dropped,
        ExportedAction::NotGenerate => LossKind::NotGenerated,
    };
    ExportedLoss { function, lost, kind, origin: origin.as_deref().and_then(stacks) }
}

/// Frames are `#NUMBER ADDRESS FUNCTION PLACE`, and a rule of `=` parts the stacks. The address
/// differs in each process, so it is left out.
fn stacks(text: &str) -> Option<Origin> {
    let frame = |line: &&str| {
        let (_, rest) = line.trim().strip_prefix('#')?.split_once(' ')?;
        Some(rest.split_once(' ').map_or("??", |(_, named)| named).to_owned())
    };
    let lines: Vec<&str> = text.lines().collect();
    let stacks = lines.split(|line| line.starts_with("===="));
    let mut origin: Origin = stacks.map(|stack| stack.iter().filter_map(frame).collect()).collect();
    origin.retain(|stack| !stack.is_empty());
    (!origin.is_empty()).then_some(origin)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn line(file: &str, bugs: Value) -> String {
        format!(r#"{{"file":"{file}", "pass":"GVNPass", "bugs": {bugs}}}"#)
    }

    #[test]
    fn all_three_classes_are_read_from_either_form_of_the_list() {
        let bugs = json!([
            {"action": "not-generate", "bb-name": "no-name", "fn-name": "_Z1fv", "instr": "zext",
             "metadata": "DILocation"},
            {"action": "drop", "fn-name": "f", "metadata": "dbg-var-intrinsic", "name": "i"},
            {"action": "drop", "metadata": "DISubprogram", "name": "g"},
        ]);
        let found = |function: &str, lost, kind| ExportedLoss {
            function: function.into(),
            lost,
            kind,
            origin: None,
        };
        let expected = vec![
            found("_Z1fv", Lost::Location { instruction: "zext".into() }, LossKind::NotGenerated),
            found("f", Lost::Variable { variable: "i".into() }, LossKind::Dropped),
            found("g", Lost::Subprogram, LossKind::Dropped),
        ];
        let expected = Ok(("GVNPass".to_owned(), expected));
        assert_eq!(parse(&line(r#"a"\q.c"#, json!([bugs]))), expected);
        assert_eq!(parse(&line("a.c", bugs)), expected);
    }

    /// As `symbolizeStackTrace` joins what `collectAddressSymbols` gives for each address.
    #[test]
    fn stacks_lose_their_numbers_and_addresses() {
        let origin = " #0 0x000055d0c0de0001 llvm::DbgLocOrigin::DbgLocOrigin(bool) /l/DebugLoc.cpp:22:9\n \
             #1 0x000055d0c0de0002 hoist(llvm::Loop*, int) (/l/clang+0x1234)\n\
             #10 0x000055d0c0de0003\n\
             ========================================\n\
             #0 0x000055d0c0de0004 (/l/clang+0x99)\n";
        let bug = json!({"action": "drop", "bb-name": "b", "fn-name": "f", "instr": "br",
            "metadata": "DILocation", "origin": origin});
        let expected = [
            vec![
                "llvm::DbgLocOrigin::DbgLocOrigin(bool) /l/DebugLoc.cpp:22:9",
                "hoist(llvm::Loop*, int) (/l/clang+0x1234)",
                "??",
            ],
            vec!["(/l/clang+0x99)"],
        ];
        let (_, findings) = parse(&line("a.c", json!([[bug]]))).unwrap();
        assert_eq!(findings[0].origin.as_ref().unwrap(), &expected);
        assert_eq!(stacks(""), None);
    }

    #[test]
    fn an_unknown_bug_is_an_error() {
        let bug = json!([[{"action": "drop", "metadata": "DILabel", "name": "g"}]]);
        assert!(parse(&line("a.c", bug)).unwrap_err().contains("DILabel"));
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn a_line_that_is_cut_short_is_an_error(name in "\\PC{0,8}", cut: prop::sample::Index) {
            let bug = json!([[{"action": "drop", "metadata": "DISubprogram", "name": name}]]);
            let whole = line("a.c", bug);
            prop_assert_eq!(&parse(&whole).unwrap().1[0].function, &name);
            prop_assert!(parse(&whole[..whole.floor_char_boundary(cut.index(whole.len()))]).is_err());
        }
    }
}
