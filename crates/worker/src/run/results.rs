//! Reads one number from the JSON that Google Benchmark, hyperfine or LLVM's lit writes, or from what
//! criterion or libtest prints.

use std::sync::LazyLock;

use perfsect_model::spec::{Selection, Tool};
use regex::bytes::Regex;
use serde_json::Value;

/// Below this, rounding down could pass for a difference between two releases of Rust.
const FEWEST_WHOLE_NANOSECONDS: f64 = 200.0;

const MAX_LISTED: usize = 10;

/// Google Benchmark writes these for a counter, though JSON has no such words.
static NOT_A_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?mR): -?(?:NaN|Infinity)(,?)$").expect("valid"));

/// Criterion's estimate between its bounds, or libtest's median.
static PRINTED_TIME: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"([0-9][0-9,.]*) (ps|ns|us|µs|ms|s)";
    Regex::new(&format!(r"(?:time: +\[[0-9.]+ \S+ |\.\.\. bench: +){number}[ /]")).expect("valid")
});

/// The seconds in the output of criterion or libtest, which were asked for one benchmark.
pub fn printed(Selection { tool, field, name }: &Selection, output: &[u8]) -> Result<f64, String> {
    if let Some(field) = field {
        return Err(format!("{tool} gives only a time, and no `{field}`"));
    }
    let [found] = &Vec::from_iter(PRINTED_TIME.captures_iter(output))[..] else {
        return Err(format!("{tool} did not print exactly one time for `{name}`"));
    };
    let [number, unit] = [1, 2].map(|group| String::from_utf8_lossy(&found[group]));
    let per_second = match &*unit {
        "ps" => 1e12,
        "ns" => 1e9,
        "ms" => 1e3,
        "s" => 1.0,
        _ => 1e6,
    };
    let is_rounded = *tool == Tool::Libtest && !number.contains('.');
    let number = number.replace(',', "").parse::<f64>().ok().filter(|number| *number > 0.0);
    if is_rounded && number.is_none_or(|number| number < FEWEST_WHOLE_NANOSECONDS) {
        return Err(format!(
            "this release of libtest rounds to whole nanoseconds, and `{name}` is too short for that; \
             make it take {FEWEST_WHOLE_NANOSECONDS} ns"
        ));
    }
    Ok(number.ok_or(format!("the time of `{name}` is not above 0"))? / per_second)
}

/// A clause on why the tool may have written no results.
pub fn why_none(tool: Tool, name: &str) -> String {
    let advice = match tool {
        Tool::GoogleBenchmark if name.is_empty() => {
            "give it no --benchmark_out, and a filter that matches".into()
        }
        // It is asked for that one alone, and writes nothing if none has the name.
        Tool::GoogleBenchmark => format!(
            "either it has no benchmark `{name}` (--benchmark_list_tests names them), or it was \
             given a --benchmark_out"
        ),
        Tool::Hyperfine => "give hyperfine --export-json \"$PERFSECT_RESULTS\"".into(),
        _ => "give lit -o \"$PERFSECT_RESULTS\"".into(),
    };
    format!("the run wrote no results; {advice}")
}

/// Each entry of the results, with the name of its benchmark.
fn entries(tool: Tool, json: &[u8]) -> Result<Vec<(String, Value)>, String> {
    let not_json = |error| format!("the results are not {tool}'s JSON ({error})");
    let json = NOT_A_NUMBER.replace_all(json, &b": null$1"[..]);
    let mut results: Value = serde_json::from_slice(&json).map_err(not_json)?;
    let (list, key) = match tool {
        Tool::GoogleBenchmark => ("benchmarks", "run_name"),
        Tool::Hyperfine => ("results", "command"),
        _ => ("tests", "name"),
    };
    let Some(Value::Array(entries)) = results.get_mut(list).map(Value::take) else {
        return Err(format!("the results are not {tool}'s: they have no `{list}`"));
    };
    let named = |entry: Value| Some((entry[key].as_str()?.to_owned(), entry));
    Ok(entries.into_iter().filter_map(named).collect())
}

pub fn names(tool: Tool, json: &[u8]) -> Result<Vec<String>, String> {
    if json.is_empty() {
        return Err(why_none(tool, ""));
    }
    Ok(entries(tool, json)?.into_iter().map(|(name, _)| name).collect())
}

/// The number, with times in seconds, or else a clause that says why there is none.
pub fn read(selection: &Selection, json: &[u8]) -> Result<f64, String> {
    let Selection { tool, field, name } = selection;
    let named = entries(*tool, json)?;
    let chosen = choose(*tool, name, named.iter().map(|(name, _)| name.as_str()).collect())?;
    let entries: Vec<&Value> =
        named.iter().filter(|(name, _)| name == chosen).map(|(_, entry)| entry).collect();
    if let Some(why) = entries.iter().find_map(|entry| failure(*tool, entry)) {
        return Err(format!("`{chosen}` failed: {why}"));
    }
    let field = field.as_deref().unwrap_or(usual_field(*tool, chosen));
    let values = without_statistics(entries).into_iter().map(|entry| number(*tool, entry, field));
    match perfsect_stats::median(values.collect::<Result<Vec<f64>, String>>()?) {
        Some(median) if median > 0.0 => Ok(median),
        _ => Err(format!("the `{field}` of `{chosen}` is not a number above 0")),
    }
}

/// The one name that the user means.
fn choose<'n>(tool: Tool, wanted: &str, mut names: Vec<&'n str>) -> Result<&'n str, String> {
    names.sort_unstable();
    names.dedup();
    if let Some(exact) = names.iter().find(|name| **name == wanted) {
        return Ok(exact);
    }
    // lit's names are long: `test-suite :: SingleSource/Benchmarks/Misc/pi.test`.
    let ends_its_path = |name: &str| {
        let whole = [name, name.trim_end_matches(".test")];
        let mut before = whole.into_iter().filter_map(|name| name.strip_suffix(wanted));
        before.any(|before| before.ends_with(['/', ' ', ':']))
    };
    let is_meant =
        |name: &&str| wanted.is_empty() || tool == Tool::TestSuite && ends_its_path(name);
    match &names.iter().copied().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] if wanted.is_empty() => Err("the results hold no benchmark".to_owned()),
        [] if names.is_empty() => {
            Err(format!("the results hold no benchmark, not even `{wanted}`"))
        }
        [] => Err(format!("the results have no `{wanted}`, but {}", listed(&names))),
        several => Err(format!("--metric must name one of {}", listed(several))),
    }
}

fn failure(tool: Tool, entry: &Value) -> Option<String> {
    match tool {
        Tool::GoogleBenchmark => {
            let why = entry["error_message"].as_str().or(entry["skip_message"].as_str());
            why.map(str::to_owned)
        }
        Tool::Hyperfine => {
            let status = entry["exit_codes"].as_array()?.iter().find(|status| **status != 0)?;
            Some(format!("its status was {status}"))
        }
        _ => {
            let code = entry["code"].as_str().filter(|code| !["PASS", "FLAKYPASS"].contains(code));
            code.map(|code| format!("lit says {code}"))
        }
    }
}

fn usual_field(tool: Tool, name: &str) -> &'static str {
    let is_by_the_clock =
        || name.split('/').any(|part| ["real_time", "manual_time"].contains(&part));
    match tool {
        Tool::GoogleBenchmark if is_by_the_clock() => "real_time",
        Tool::GoogleBenchmark => "cpu_time",
        Tool::Hyperfine => "median",
        _ => "exec_time",
    }
}

/// Google Benchmark's repetitions, or their median where it reports only statistics.
fn without_statistics(mut entries: Vec<&Value>) -> Vec<&Value> {
    let is_run = |entry: &&Value| entry["aggregate_name"].is_null();
    match entries.iter().any(is_run) {
        true => entries.retain(is_run),
        false => entries.retain(|entry| entry["aggregate_name"] == "median"),
    }
    entries
}

fn number(tool: Tool, entry: &Value, field: &str) -> Result<f64, String> {
    let fields = if tool == Tool::TestSuite { &entry["metrics"] } else { entry };
    let value = fields[field].as_f64().ok_or_else(|| {
        let numbers = fields.as_object().into_iter().flatten().filter(|(_, v)| v.is_number());
        let names = Vec::from_iter(numbers.map(|(name, _)| name.as_str()));
        format!("the benchmark has no number `{field}`, but {}", listed(&names))
    })?;
    if tool != Tool::GoogleBenchmark || !["cpu_time", "real_time"].contains(&field) {
        return Ok(value);
    }
    match entry["time_unit"].as_str() {
        Some("ns") => Ok(value / 1e9),
        Some("us") => Ok(value / 1e6),
        Some("ms") => Ok(value / 1e3),
        Some("s") => Ok(value),
        _ => Err(format!(
            "the benchmark's `time_unit` is {}, not ns, us, ms or s",
            entry["time_unit"]
        )),
    }
}

fn listed(names: &[&str]) -> String {
    match names {
        [] => "none".to_owned(),
        _ => perfsect_model::first_few(names.iter().map(|name| format!("`{name}`")), MAX_LISTED),
    }
}

#[cfg(test)]
mod tests {
    use perfsect_model::spec::{Metric, Reported};
    use proptest::prelude::*;

    use super::*;

    fn check(metric: &str, json: &str) -> Result<f64, String> {
        let parsed: Metric = metric.parse().unwrap();
        assert_eq!(parsed.to_string(), metric);
        let Metric::Output(Reported::Results(selection)) = parsed else { panic!("{metric}") };
        read(&selection, json.as_bytes())
    }

    #[test]
    fn repetitions_give_their_median_in_seconds_and_statistics_are_no_runs() {
        let entry = |more: &str, time: u32| {
            format!(
                "{{\"run_name\": \"f<a::b>/n:2\", \"time_unit\": \"ms\", {more}\n\"rate\": NaN,\n\
                 \"cpu_time\": {time}}}"
            )
        };
        let statistics = [("mean", 9000), ("median", 2000), ("stddev", 9999)]
            .map(|(name, time)| entry(&format!("\"aggregate_name\": \"{name}\","), time));
        let runs = [24_000, 1000, 2000].map(|time| entry("", time));
        for entries in [[runs, statistics.clone()].concat(), statistics.to_vec()] {
            let json = format!("{{\"benchmarks\": [{}]}}", entries.join(","));
            assert_eq!(check("google-benchmark:f<a::b>/n:2", &json), Ok(2.0));
            assert_eq!(check("google-benchmark:", &json), Ok(2.0));
            assert!(check("google-benchmark.rate:", &json).unwrap_err().contains("but `cpu_time`"));
        }
    }

    #[test]
    fn a_test_is_named_by_the_end_of_its_path_and_must_have_passed() {
        let json = r#"{"tests": [
            {"name": "test-suite :: A/pi.test", "code": "PASS", "metrics": {"exec_time": 1, "size..text": 7}},
            {"name": "test-suite :: B/pi.test", "code": "FAIL", "metrics": {"exec_time": 2}},
            {"name": "test-suite :: B/api.test", "code": "PASS", "metrics": {"exec_time": 0}}]}"#;
        assert_eq!(check("test-suite:A/pi", json), Ok(1.0));
        assert_eq!(check("test-suite.size..text:A/pi.test", json), Ok(7.0));
        for (metric, phrase) in [
            ("test-suite:pi", "one of `test-suite :: A/pi.test`, `test-suite :: B/pi.test`"),
            ("test-suite:B/pi", "lit says FAIL"),
            ("test-suite:api", "above 0"),
            ("test-suite:i", "no `i`, but `test-suite :: A"),
            ("hyperfine:pi", "no `results`"),
        ] {
            assert!(check(metric, json).unwrap_err().contains(phrase), "{metric}");
        }
        assert!(check("test-suite:pi", &json[..50]).unwrap_err().contains("not test-suite's JSON"));
    }

    #[test]
    fn a_printed_time_is_read_in_its_unit_and_must_be_the_only_one() {
        let selection = Selection { tool: Tool::Criterion, field: None, name: "f".into() };
        let check = |output: &str| printed(&selection, output.as_bytes());
        let criterion =
            "f   time:   [990.00 ns 2.0000 µs 3.0000 µs]\n  thrpt:  [1 B/s 2 B/s 3 B/s]\n";
        assert_eq!(check(criterion), Ok(2e-6));
        assert_eq!(check("test f ... bench:   1,500.00 ns/iter (+/- 12.00)\n"), Ok(1.5e-6));
        assert!(check("test f ... bench:   0 ns/iter (+/- 0)\n").unwrap_err().contains("above 0"));
        let libtest = Selection { tool: Tool::Libtest, ..selection.clone() };
        let of_libtest =
            |time| printed(&libtest, format!("f ... bench: {time} ns/iter").as_bytes());
        assert_eq!([of_libtest("2.00"), of_libtest("2,000")], [Ok(2e-9), Ok(2e-6)]);
        assert!(of_libtest("2").unwrap_err().contains("whole nanoseconds"));
        for output in [String::new(), criterion.repeat(2)] {
            assert!(check(&output).unwrap_err().contains("exactly one time"));
        }
    }

    /// A metric and results in which its number is 2.
    const SAMPLES: [(&str, &str); 3] = [
        (
            "google-benchmark:",
            r#"{"benchmarks": [{"run_name": "f", "cpu_time": 2e+03, "time_unit": "ms"}]}"#,
        ),
        ("hyperfine:", r#"{"results": [{"command": "f", "median": 2.0, "exit_codes": [0, 0]}]}"#),
        (
            "test-suite:",
            r#"{"tests": [{"code": "PASS", "metrics": {"exec_time": 2}, "name": "f"}]}"#,
        ),
    ];

    #[test]
    fn an_unknown_unit_is_not_taken_for_seconds_and_no_results_are_called_so() {
        let (metric, json) = SAMPLES[0];
        assert_eq!(check(metric, &json.replace("ms", "s")), Ok(2000.0));
        assert!(check(metric, &json.replace("ms", "min")).unwrap_err().contains(r#"is "min""#));
        assert!(check(metric, r#"{"benchmarks": []}"#).unwrap_err().contains("no benchmark"));
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn cut_or_odd_results_give_their_number_or_a_reason(
            (metric, json) in prop::sample::select(&SAMPLES),
            at: prop::sample::Index,
            odd in "null|NaN|\\[\\]|\\{\\}|[-,:\"é\r\n]",
        ) {
            let (start, end) = json.split_at(at.index(json.len()));
            prop_assert_eq!(check(metric, json), Ok(2.0));
            prop_assert!(check(metric, start).unwrap_err().contains("JSON"));
            let odd = check(metric, &format!("{start}{odd}{end}"));
            prop_assert!(odd.is_err() || odd == Ok(2.0), "{odd:?}");
        }
    }
}
