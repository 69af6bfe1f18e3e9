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
struct Record {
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
        let record: Record =
            serde_saphyr::from_str(body).map_err(|error| Error::Record(error.to_string()))?;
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
