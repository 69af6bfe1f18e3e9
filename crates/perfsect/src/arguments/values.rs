//! The values of options: times, sizes, percentages and names.

use std::time::Duration;

use perfsect_model::spec::{Metric, Reported};

pub fn metric(text: &str) -> Result<Metric, String> {
    let metric = text.parse()?;
    if let Metric::Output(Reported::Pattern(pattern)) = &metric {
        regex::bytes::Regex::new(pattern).map_err(refusal)?;
    }
    Ok(metric)
}

pub fn regex(text: &str) -> Result<String, String> {
    regex::Regex::new(text).map(|_| text.into()).map_err(refusal)
}

fn refusal(error: regex::Error) -> String {
    error.to_string().replace("\nerror: ", "\n")
}

pub fn glob(text: &str) -> Result<String, String> {
    if text.starts_with('/') || text.split('/').any(|part| part == "..") {
        return Err("expected a path from the top of the tree, such as 'bench/*.lua'".into());
    }
    globset::Glob::new(text).map(|_| text.into()).map_err(|error| error.kind().to_string())
}

pub fn name(text: &str) -> Result<String, &'static str> {
    perfsect_model::watch::check_name(text).map(|()| text.to_owned())
}

pub fn variable(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

pub fn variable_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && !text.contains('=');
    is_name.then(|| text.into()).ok_or("expected the name of a variable, without its value")
}

/// A bare number could be a fraction or a percentage, so the sign is required.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number.map(|number| number / 100.0).ok_or("expected a percentage with its sign, such as 2%")
}

/// No confidence is below 50%, so here a bare number can mean only one thing.
pub fn confidence(text: &str) -> Result<f64, &'static str> {
    match text.parse::<f64>() {
        Ok(number) => Ok(if number <= 1.0 { number } else { number / 100.0 }),
        Err(_) => percentage(text),
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
    let duration = humantime::parse_duration(text).ok().filter(|duration| *duration <= LONGEST);
    duration.ok_or("expected a time of up to a year with its unit, such as 500ms, 90s, 30m or 2h")
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<bytesize::ByteSize>();
    size.map(|size| size.0).map_err(|_| "expected a size such as 500MB or 20GiB")
}

#[cfg(test)]
mod tests {
    use perfsect_testing::{damaged, seeded};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn numbers_keep_their_value_with_or_without_a_space(n in 51..1000u32, gap in " ?") {
            let (whole, fraction) = (u64::from(n), f64::from(n) / 100.0);
            prop_assert_eq!(duration(&format!("{n}{gap}m")), Ok(Duration::from_secs(60 * whole)));
            prop_assert_eq!(size(&format!("{n}{gap}MiB")), Ok(whole << 20));
            prop_assert_eq!(percentage(&format!("{n}{gap}%")), Ok(fraction));
            prop_assert_eq!(confidence(&n.to_string()), Ok(fraction));
        }

        #[test]
        fn a_decimal_comma_or_a_minus_is_refused(number in "[1-9],[0-9]{1,3}|-[1-9]") {
            let with = |unit| format!("{number}{unit}");
            prop_assert!(duration(&with("s")).is_err() && size(&with("GB")).is_err());
            prop_assert!(!percentage(&with("%")).is_ok_and(|fraction| fraction > 0.0));
        }

        #[test]
        fn a_damaged_value_is_refused_or_reads_back(
            time in damaged("1h 30m 1.5s"),
            measured in prop_oneof![damaged(r"output:cost (\d+)"), damaged("google-benchmark:BM/8")],
        ) {
            if let Ok(time) = duration(&time) {
                prop_assert_eq!(duration(&humantime::format_duration(time).to_string()), Ok(time));
            }
            if let Ok(read) = metric(&measured) {
                prop_assert_eq!(metric(&read.to_string()), Ok(read));
            }
        }
    }
}
