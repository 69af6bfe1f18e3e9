//! Reads the compressed JSON of GCC's `-fsave-optimization-record`.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use flate2::read::GzDecoder;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Error, Remark, RemarkKind, SourceLine, symbol};

#[derive(Deserialize)]
struct Pass {
    id: String,
    name: String,
    #[serde(default)]
    children: Vec<Pass>,
}

#[derive(Deserialize)]
struct JsonRecord {
    kind: String,
    pass: Option<String>,
    function: Option<String>,
    location: Option<SourceLine>,
    message: Vec<MessagePart>,
    #[serde(default)]
    children: Vec<JsonRecord>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum MessagePart {
    Text(String),
    Item {
        #[serde(alias = "stmt", alias = "symtab_node")]
        expr: String,
    },
}

/// Notes are left out: the vectoriser writes thousands for one loop.
pub(super) fn read(path: &Path, scope: &BTreeSet<String>) -> Result<Vec<Remark>, Error> {
    let json = BufReader::new(GzDecoder::new(File::open(path)?));
    let (_, mut passes, mut records): (IgnoredAny, Vec<Pass>, Vec<JsonRecord>) =
        serde_json::from_reader(json).map_err(|error| Error::Record(error.to_string()))?;
    let mut names = HashMap::new();
    while let Some(pass) = passes.pop() {
        names.insert(pass.id, pass.name);
        passes.extend(pass.children);
    }
    let mut remarks = Vec::new();
    while let Some(record) = records.pop() {
        records.extend(record.children);
        let kind = match &*record.kind {
            "success" => RemarkKind::Passed,
            "failure" => RemarkKind::Missed,
            _ => continue,
        };
        if record.function.is_some_and(|function| scope.contains(symbol::origin(&function))) {
            let message: String = record
                .message
                .into_iter()
                .map(|(MessagePart::Text(text) | MessagePart::Item { expr: text })| text)
                .collect();
            let pass = record.pass.and_then(|id| names.get(&id).cloned()).unwrap_or_default();
            remarks.push(Remark {
                at: record.location,
                kind,
                pass,
                message: message.trim().to_owned(),
            });
        }
    }
    Ok(remarks)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use perfsect_testing::file;

    const RECORD: &str = r#"[{}, [{"id": "1", "name": "loop", "children": [{"id": "2", "name": "vect"}]}],
        [{"kind": "failure", "pass": "2", "function": "f.part.0",
          "message": ["cannot vectorize ", {"stmt": "x = 1;\n"}]}]]"#;

    fn compressed(json: &str) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        std::io::Write::write_all(&mut encoder, json.as_bytes()).unwrap();
        encoder.finish().unwrap()
    }

    fn remarks(record: &[u8]) -> Result<Vec<Remark>, Error> {
        read(file(record).path(), &BTreeSet::from(["f".into()]))
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn a_record_that_is_cut_short_is_an_error(end: prop::sample::Index) {
            let whole = compressed(RECORD);
            prop_assert_eq!(&remarks(&whole).unwrap()[0].message, "cannot vectorize x = 1;");
            prop_assert!(matches!(remarks(&whole[..end.index(whole.len())]), Err(Error::Record(_))));
        }
    }
}
