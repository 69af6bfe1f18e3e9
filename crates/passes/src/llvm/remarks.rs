//! Reads the YAML of `-fsave-optimization-record`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Remark, RemarkKind, SourceLine};

/// Passes that report statistics on every function, which differ whenever the code does.
const STATISTICS: [&str; 5] =
    ["asm-printer", "size-info", "prologepilog", "stack-frame-layout", "annotation-remarks"];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct YamlRecord {
    pass: String,
    debug_loc: Option<Location>,
    #[serde(default)]
    args: Vec<BTreeMap<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Location {
    file: String,
    line: u32,
}

pub(super) fn parse(yaml: &str, scope: &BTreeSet<String>) -> Result<Vec<Remark>, Error> {
    if !yaml.is_empty() && !yaml.ends_with("\n...\n") {
        return Err(Error::Record("it is cut short".into()));
    }
    let mut remarks = Vec::new();
    for document in yaml.split("\n...\n") {
        let Some((tag, body)) =
            document.strip_prefix("--- !").and_then(|rest| rest.split_once('\n'))
        else {
            continue;
        };
        // Most of a C++ file's records concern other functions, and are not worth parsing.
        let function = body.lines().find_map(|line| line.strip_prefix("Function:"));
        if !function
            .is_some_and(|function| scope.contains(function.trim().trim_matches(['\'', '"'])))
        {
            continue;
        }
        // LLVM does not quote a function that is called `n` or `on`.
        let options = serde_saphyr::options! { strict_booleans: true };
        let record: YamlRecord = serde_saphyr::from_str_with_options(body, options)
            .map_err(|error| Error::Record(error.to_string()))?;
        if STATISTICS.contains(&&*record.pass) {
            continue;
        }
        let parts = record.args.iter().flatten().filter(|(key, _)| *key != "DebugLoc");
        remarks.push(Remark {
            at: record
                .debug_loc
                .filter(|at| at.line > 0)
                .map(|at| SourceLine { file: at.file, line: at.line }),
            kind: match tag {
                "Passed" => RemarkKind::Passed,
                "Missed" | "Failure" => RemarkKind::Missed,
                _ => RemarkKind::Analysis,
            },
            pass: record.pass,
            message: parts
                .map(|(_, value)| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                .collect(),
        });
    }
    Ok(remarks)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use perfsect_testing::{cut, damaged};

    const RECORD: &str = "--- !Passed
Pass:            inline
DebugLoc:        { File: 'a b.c', Line: 8, Column: 41 }
Function:        f
Args:
  - Callee:          n
    DebugLoc:        { File: a.c, Line: 1, Column: 0 }
  - String:          ' inlined with cost '
  - Cost:            '-15'
...
";

    fn remarks(yaml: &str) -> Result<Vec<Remark>, Error> {
        parse(yaml, &BTreeSet::from(["f".into()]))
    }

    #[test]
    fn a_message_is_its_arguments_as_they_are_written() {
        let [remark] = &remarks(RECORD).unwrap()[..] else { panic!() };
        assert_eq!(remark.message, "n inlined with cost -15");
        assert_eq!(remark.at, SourceLine::new("a b.c", "8"));
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn a_record_that_is_cut_short_is_an_error(yaml in cut(RECORD)) {
            prop_assert_eq!(remarks(yaml).is_err(), !yaml.is_empty());
        }

        #[test]
        fn a_damaged_record_gives_no_more_than_it_holds(yaml in damaged(RECORD)) {
            prop_assert!(remarks(&yaml).map_or(true, |remarks| remarks.len() <= 1));
        }
    }
}
