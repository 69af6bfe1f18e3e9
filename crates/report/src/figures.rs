//! Numbers as a report words them.

use perfsect_model::{finding::Effect, spec::Metric};

/// A ratio with its interval, with enough digits to tell them from 1.
pub fn effect(effect: Effect) -> String {
    let Effect { ratio, low, high } = effect;
    let digits = if (ratio - 1.0).abs() < 0.05 { 3 } else { 2 };
    match high - low < 1e-9 {
        true => format!("{ratio:.digits$}×"),
        false => format!("{ratio:.digits$}× ({low:.digits$}–{high:.digits$})"),
    }
}

pub fn share(fraction: f64) -> String {
    format!("{:.0}%", fraction * 100.0)
}

/// A percentage that the user chose, as they wrote it.
pub fn setting(fraction: f64) -> String {
    format!("{}%", (fraction * 1e8).round() / 1e6)
}

/// A number to four digits, with a letter for its thousands.
pub fn brief(number: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e4, "k")];
    let (number, unit) = match units.into_iter().find(|(least, _)| number.abs() >= *least) {
        Some((_, "k")) => (number / 1e3, "k"),
        Some((size, unit)) => (number / size, unit),
        None => (number, ""),
    };
    let rounded: f64 = format!("{number:.3e}").parse().unwrap_or(number);
    format!("{rounded}{unit}")
}

/// What one run gave, briefly enough for an axis.
pub fn run(metric: &Metric, value: f64) -> String {
    match metric {
        Metric::Wall | Metric::Cpu | Metric::CompileTime if value < 1.0 => {
            brief(value * 1e3) + " ms"
        }
        Metric::Wall | Metric::Cpu | Metric::CompileTime => brief(value) + " s",
        Metric::Rss => brief(value / f64::from(1 << 20)) + " MiB",
        Metric::PassFail => if value < 1.5 { "pass" } else { "fail" }.into(),
        _ => brief(value),
    }
}

/// A value of a metric, with its unit.
pub fn value(metric: &Metric, value: f64) -> String {
    match metric {
        Metric::Wall | Metric::Cpu | Metric::CompileTime if value < 1.0 => {
            format!("{:.1} ms", value * 1e3)
        }
        Metric::Wall | Metric::Cpu | Metric::CompileTime => format!("{value:.2} s"),
        Metric::Rss => format!("{:.1} MiB", value / f64::from(1 << 20)),
        Metric::Size => format!("{value:.0} bytes"),
        Metric::Instructions => format!("{value:.0}"),
        Metric::Debuglocs => format!("{value:.0} new"),
        Metric::Output(_) => value.to_string(),
        Metric::PassFail => format!("{} failing", share(value)),
    }
}
