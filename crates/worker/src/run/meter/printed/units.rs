//! How the units that benchmarks print relate to each other.

const SECOND: &str = "second";
const BYTE: &str = "byte";

/// `Ki` comes before `K`, which it starts with.
const LARGE: &[(&[&str], f64)] = &[
    (&["Ki", "ki", "kibi"], (1u64 << 10) as f64),
    (&["Mi", "mebi"], (1u64 << 20) as f64),
    (&["Gi", "gibi"], (1u64 << 30) as f64),
    (&["Ti", "tebi"], (1u64 << 40) as f64),
    (&["k", "K", "kilo", "thousand"], 1e3),
    (&["M", "mega", "million"], 1e6),
    (&["G", "giga", "billion"], 1e9),
    (&["T", "tera", "trillion"], 1e12),
];

/// Unicode has both a micro sign and the Greek letter.
const SMALL: &[(&[&str], f64)] = &[
    (&["m", "milli"], 1e-3),
    (&["u", "\u{b5}", "\u{3bc}", "micro"], 1e-6),
    (&["n", "nano"], 1e-9),
    (&["p", "pico"], 1e-12),
];

/// How many of `other` one `unit` is. Units that are not known still relate by their prefixes, as
/// `kops/s` and `Mops/s` do.
pub fn ratio(unit: &str, other: &str) -> Option<f64> {
    let parts = |unit: &str| {
        let unit = unit.replace(" per ", "/").replace(' ', "");
        Vec::from_iter(unit.split('/').map(str::to_owned))
    };
    let (ours, theirs) = (parts(unit), parts(other));
    (ours.len() == theirs.len()).then_some(())?;
    let mut ratios = ours.iter().zip(&theirs).map(|(ours, theirs)| {
        let theirs = meanings(theirs);
        meanings(ours).into_iter().find_map(|(scale, base)| {
            theirs.iter().find(|(_, other)| *other == base).map(|(other, _)| scale / other)
        })
    });
    let above = ratios.next()??;
    ratios.try_fold(above, |ratio, below| Some(ratio / below?))
}

/// The length of a unit of time.
pub fn seconds(word: &str) -> Option<f64> {
    let word = word.to_lowercase();
    let is_second = |word: &str| ["s", "sec", "secs", "second", "seconds"].contains(&word);
    match word.as_str() {
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60.0),
        "h" | "hr" | "hrs" | "hour" | "hours" => Some(3600.0),
        "d" | "day" | "days" => Some(86400.0),
        "millis" => Some(1e-3),
        "micros" => Some(1e-6),
        "nanos" => Some(1e-9),
        word if is_second(word) => Some(1.0),
        word => prefixed(word, SMALL).find(|(_, rest)| is_second(rest)).map(|(scale, _)| scale),
    }
}

/// Whether a word that stands by itself, away from any number, is a unit all the same.
pub fn is_unmistakable(word: &str) -> bool {
    let is_size = word.len() > 1 && meanings(word).iter().any(|(_, base)| base == BYTE);
    is_size || seconds(word).is_some_and(|length| length <= 1.0)
}

/// Such as the `M` of `1.5M ops`.
pub fn is_multiplier(word: &str) -> bool {
    LARGE.iter().any(|(names, _)| names.contains(&word))
}

/// Each as so many of some base.
fn meanings(word: &str) -> Vec<(f64, String)> {
    let mut meanings = vec![(1.0, base(word))];
    // `M` is a million and `m` a minute, but `MS` is a millisecond.
    match seconds(word).filter(|_| !is_multiplier(word)) {
        Some(length) => meanings.push((length, SECOND.into())),
        None if ["kb", "mb", "gb", "tb", "kib", "mib", "gib", "tib"].contains(&word) => {
            let (first, rest) = word.split_at(1);
            meanings = self::meanings(&(first.to_uppercase() + &rest.replace('b', "B")));
        }
        None => {
            // The `m` of `mops` is more likely a million than a thousandth.
            let small = prefixed(word, SMALL).filter(|(_, rest)| ["J", "W"].contains(rest));
            let all = prefixed(word, LARGE).chain(small);
            meanings.extend(all.map(|(scale, rest)| (scale, base(rest))));
        }
    }
    meanings
}

fn prefixed<'w>(
    word: &'w str,
    prefixes: &'static [(&[&str], f64)],
) -> impl Iterator<Item = (f64, &'w str)> {
    prefixes.iter().flat_map(move |(names, scale)| {
        names.iter().filter_map(move |name| Some((*scale, word.strip_prefix(name)?)))
    })
}

/// One spelling for the singular and the plural.
fn base(word: &str) -> String {
    match word {
        "B" => BYTE.into(),
        _ if word.len() > 2 => word.to_lowercase().trim_end_matches('s').into(),
        _ => word.into(),
    }
}
