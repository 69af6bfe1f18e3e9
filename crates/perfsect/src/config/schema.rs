//! The JSON Schema of perfsect.toml, from the options that its keys stand for.

use clap::{Arg, ArgAction, Command};
use serde_json::{Map, Value, json};

use super::{
    BENCHMARKS, NAME,
    options::{configured, is_shared, is_variables, keys},
};

pub fn schema(cli: &Command) -> Value {
    let (mut all, mut own) = (Map::new(), Map::new());
    // Where two commands describe an option differently, the first one wins.
    for option in Vec::from_iter(configured(cli)).into_iter().rev().flat_map(keys) {
        let names = option.get_long_and_visible_aliases().unwrap_or_default();
        let spellings =
            names.into_iter().flat_map(|name| [name.to_owned(), name.replace('-', "_")]);
        let properties = Vec::from_iter(spellings.map(|key| (key, property(option))));
        own.extend(properties.iter().filter(|_| !is_shared(option)).cloned());
        all.extend(properties);
    }
    let benchmarks = json!({
        "description": "Each benchmark's own options, by its name",
        "type": "object",
        "additionalProperties": {"type": "object", "properties": own, "additionalProperties": false},
    });
    all.insert(BENCHMARKS.into(), benchmarks);
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": NAME,
        "type": "object",
        "properties": all,
        "additionalProperties": false,
    })
}

fn property(option: &Arg) -> Value {
    let one = json!({"type": ["string", "number"]});
    let mut property = match option.get_action() {
        ArgAction::SetTrue => json!({"type": "boolean"}),
        ArgAction::Append if is_variables(option) => {
            json!({"type": ["string", "array", "object"], "items": one, "additionalProperties": one})
        }
        ArgAction::Append => json!({"type": ["string", "number", "array"], "items": one}),
        _ => one,
    };
    property["description"] = option.get_help().map(ToString::to_string).unwrap_or_default().into();
    if let [default] = option.get_default_values() {
        property["default"] = default.to_string_lossy().into();
    }
    property
}
