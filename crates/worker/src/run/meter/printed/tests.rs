use proptest::prelude::*;
use regex::bytes::RegexBuilder;

use super::*;

fn find(pattern: &str, text: &[u8]) -> Result<Printed, UnreadableValue> {
    let pattern = RegexBuilder::new(pattern).multi_line(true).build().unwrap();
    last(&pattern, text).unwrap_or_else(|| panic!("`{pattern}` does not match"))
}

/// The second line's value over the first's.
fn ratio(pattern: &str, good: &str, bad: &str) -> Result<f64, UnreadableValue> {
    let (good, bad) = (find(pattern, good.as_bytes())?, find(pattern, bad.as_bytes())?);
    Ok(value(&bad, &good)? / value(&good, &good)?)
}

#[track_caller]
fn assert_doubles(pattern: &str, good: &str, bad: &str) {
    for (good, bad, expected) in [(good, bad, 2.0), (bad, good, 0.5)] {
        let ratio = ratio(pattern, good, bad);
        let is_right = ratio.as_ref().is_ok_and(|ratio| (ratio - expected).abs() < 1e-9);
        assert!(is_right, "`{pattern}` on `{good}` and `{bad}`: {ratio:?}");
    }
}

#[test]
fn a_number_is_read_whole_and_with_its_unit_whichever_part_the_regex_takes() {
    for (good, bad) in [
        ("900 ns", "1.80 us"),
        ("900ns", "1.8µs"),
        ("900 μs", "1.8 ms"),
        ("900 MS", "1.8 SEC"),
        ("500 milliseconds", "1 second"),
        ("900 ns/iter (+/- 3)", "1,800 ns/iter (+/- 5)"),
        ("900 ± 3 ns", "1.8 ± 0.1 us"),
        ("900 [ms]", "1.8 [s]"),
        ("900\x1b[0m ms", "1.8\x1b[0m s"),
        ("900", "1,800"),
        ("617,283.5", "1,234,567"),
        ("6,17,283", "12,34,566"),
        ("900", "1'800"),
        ("900", "1_800"),
        ("900 ms", "1\u{202f}800 ms"),
        ("0,900 s", "1,800 s"),
        ("12,5 ms", "25 ms"),
        ("617.283,5 ms", "1.234.567 ms"),
        ("9e-05", "0.00018"),
        ("900000", "1.8E+6"),
        (".75", "1.5."),
        ("45s", "1m30s"),
        ("0m45.125s", "1m30.250s"),
        ("45 s", "1 min 30 s"),
        ("45 s", "1.5 min"),
        ("600ms", "1s 200ms"),
        ("0:45.25elapsed", "1:30.50elapsed"),
        ("45:00", "1:30:00"),
        ("900 ops/s", "1.8k ops/s"),
        ("900k/s", "1.8M/s"),
        ("900 MFLOPS", "1.8 GFLOPS"),
        ("900 thousand rows per second", "1.8 million rows per second"),
        ("900 ops/s", "1.8 ops/ms"),
        ("768 KiB", "1.5 MiB"),
        ("900 bytes", "1.8 kB"),
        ("900 kb", "1.8 mb"),
        ("900 mJ", "1.8 J"),
        ("1 cycle", "2 cycles"),
        ("900 seed=5", "1800 host=a"),
        ("900 gcc-12", "1800 clang19"),
    ] {
        for pattern in [r"t: ([\d.]+)", r"t: \.?(\d)", r"t: (\S+)"] {
            assert_doubles(pattern, &format!("t: {good}\n"), &format!("x\nt: {bad}\r\ny"));
        }
    }
}

#[test]
fn the_regex_may_take_the_unit_or_only_the_end_of_the_number() {
    for (pattern, good, bad) in [
        (r"t: ([\d.]+ \w+)", "t: 900 ns", "t: 1.80 us"),
        (r"t: ([\d.]+) (\w+)", "t: 900 ns", "t: 1.80 us"),
        (r"t: .*", "t: 900 ns", "t: 1.80 us"),
        (r"(\d+) ms", "0.75 ms", "1.5 ms"),
        (r"t.*(\d+) ms", "t 900 ms", "t 1,800 ms"),
        (r"t.*?(\d+) ms", "t 900 ms", "t 1,800 ms"),
        (r"(\d+)$", "t 9e-05", "t 1.8e-04"),
        (r"m([\d.]+)s", "real\t0m45.000s", "real\t1m30.000s"),
        (r"([\d ]+) ms", "900 ms", "1 800 ms"),
        (r": ([\d.]+)", "time (ms): 900", "time (s): 1.8"),
        (r"value.:([\d.]+)", r#"{"value":900,"unit":"ms"}"#, r#"{"value":1.8,"unit":"s"}"#),
        (r"(?<unit>\w+)=([\d.]+)", "kops=900", "Mops=1.8"),
        (r"t (\d+)(?<unit>)", "t 900 fast", "t 1800 slow"),
    ] {
        assert_doubles(pattern, good, bad);
    }
}

#[test]
fn a_column_is_not_joined_to_the_next() {
    for (pattern, good, bad) in [
        (r"sort,(\d+)", "sort,100,250", "sort,200,999"),
        (r"(\d+)$", "sort,100,250", "sort,100,500"),
        (r",(\d+)$", "100,250", "100,500"),
        (r"^(\d+)", "100,250,ok", "200,250,ok"),
        (r"(\d+)$", "1.5,2.5,100", "1.5,2.5,200"),
        (r"t (\d+)", "t 100 250", "t 200 250"),
        (r"4 (\d+) ns", "threads 4 250 ns", "threads 4 500 ns"),
        (r"1:(\d+)", "thread 1:25", "thread 1:50"),
        (r"(\d+)$", "run-100", "run-200"),
        (r"(\d+)$", "run....100", "run....200"),
        (r"t (\d+)", "t 5 ms 900 us", "t 10 ms 900 us"),
        (r"\[\S+ \S+ (\S+)", "[890 ns 900 ns 1.1 us]", "[990 ns 1.8 us 1.9 us]"),
    ] {
        assert_doubles(pattern, good, bad);
    }
}

#[test]
fn what_can_be_read_in_two_ways_is_refused_with_both_texts() {
    for (pattern, good, bad, phrase) in [
        (
            r"[\d.]+",
            "900 ticks",
            "1.8 jiffies",
            "`1.8 jiffies` where the good side printed `900 ticks`",
        ),
        (r"[\d.]+", "900", "1.8 s", "no known factor"),
        (r"[\d.]+", "900k ops", "1.8m ops", "no known factor"),
        (r"[\d.]+", "2 it/s", "1.5 s/it", "no known factor"),
        (r"[\d.]+", "900 ms", "1.800 ms", "thousands or for a fraction"),
        (r"[\d,]+", "2 s", "1,875 s", "thousands or for a fraction"),
        (r"[\d.,]+", "1.5 s", "1,5 s", "decimal comma"),
        (r"(\d+) ms", "900 ms", "1 800 ms", "`800` in `1 800`, which may be one number or several"),
        (r"(\d+)$", "64,250", "64,500", "one number or several"),
        (r"\[(\d+)", "[100,250]", "[200,250]", "one number or several"),
        (r"t.*", "t 5 of 7", "t 6 of 7", "more than one number"),
    ] {
        let UnreadableValue { fault, what } = ratio(pattern, good, bad).unwrap_err();
        assert!(fault == Fault::Ambiguous && what.contains(phrase), "{what}");
    }
}

proptest! {
    #![proptest_config(perfsect_testing::seeded(256))]

    #[test]
    fn the_last_printed_number_counts_or_is_refused_by_name(
        noise: Vec<u8>,
        number in 1e-9..1e9f64,
        odd in "-1|0|inf|NaN|1e999|1\\.2\\.3|é|",
    ) {
        let last = |number: &str| {
            let lines = format!("took 7 s\r\ntook {number} s\r\n");
            let printed = find(r"took (\S*) s", &[&noise, lines.as_bytes(), &noise].concat())?;
            value(&printed, &printed)
        };
        prop_assert_eq!(last(&number.to_string()), Ok(number));
        prop_assert_eq!(last(&format!("{number:e}")), Ok(number));
        let named = format!("matched `{odd}`");
        prop_assert!(last(&odd).unwrap_err().what.contains(&named));
    }

    #[test]
    fn any_line_gives_a_value_above_zero_or_a_reason(
        line in "([0-9]{1,3}|[.,:_ eE±é(-]|m|s|k|/|\u{202f}){0,9}7",
        pattern in prop::sample::select(&[r"\d", r"(\d+).*", r".*", r"(\S+) ?\w*$"]),
    ) {
        if let Ok(printed) = find(pattern, line.as_bytes()) {
            prop_assert!(value(&printed, &printed).is_ok_and(|v| v > 0.0 && v.is_finite()));
        }
    }
}

#[test]
fn a_unit_is_not_lost_to_a_colon_to_another_line_or_to_the_regex() {
    let find = |pattern: &str, text: &str| {
        last(&regex::bytes::Regex::new(pattern).unwrap(), text.as_bytes()).unwrap()
    };
    for (pattern, good, bad) in [
        (r"took ([\d.]+)", "took 900 ms: ok", "took 1.8 s: ok"),
        (r"took ([\d.]+)", "took 900 ns_per_op", "took 1.8 us_per_op"),
        (
            r"real: ([\d.]+)",
            "real: 900,\ncpu: 1,\ntime_unit: ns",
            "real: 1.8,\ncpu: 1,\ntime_unit: us",
        ),
    ] {
        let [good, bad] = [good, bad].map(|text| find(pattern, text).unwrap());
        assert!((value(&bad, &good).unwrap() - 1800.0).abs() < 1e-6, "{bad} beside {good}");
    }
    let text = "setup 5 ms\ntotal 1.8 s";
    assert_eq!(find(r"([\d.]+) ms", text).unwrap_err().fault, Fault::Ambiguous);
    assert_eq!(find(r"setup ([\d.]+) ms", text).unwrap().number, "5");
}
