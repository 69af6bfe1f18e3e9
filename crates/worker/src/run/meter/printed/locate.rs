//! Finds the whole number that a regex points at, and its unit.

use std::{ops::Range, sync::LazyLock};

use perfsect_model::task::Printed;
use regex::bytes::{Captures, Regex};

use super::{
    UnreadableValue,
    notation::{self, DecimalMark, GROUPERS},
    units,
};

/// The group of a regex that says where the unit is.
const UNIT_GROUP: &str = "unit";

/// Between digits, each of these may join two parts of a number, or keep two numbers apart.
const SEPARATORS: &[u8] = b",:'_ ";

/// Stands in for a separator that keeps two numbers apart.
const BREAK: u8 = b';';

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("valid")
}

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let groupers = String::from_iter(GROUPERS);
    regex(&format!(r"[0-9]+(?:[.,{groupers}][0-9]+)*(?:[eE][-+]?[0-9]+)?"))
});

/// After a number, perhaps behind a change of colour, an error or a bracket.
static UNIT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) ^ (?: [\ \t\u{a0}\u{202f}(\[] | \x1b\[[0-9;]*m | (?:±|\+/?-)\ *[0-9.,]+%?\)? )*
        (?<word> [\p{L}%/]+ ) (?<next> \ \p{L}[\p{L}/]* )?",
    )
});

static DECLARED: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?i)units?["']? *[:=] *["']?(?<word>\p{L}+)"#));

/// How far below a number its unit may be declared.
const LINES_TO_A_UNIT: usize = 3;

static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;]*m"));
static PER: LazyLock<Regex> = LazyLock::new(|| regex(r"^ per \p{L}+"));
static WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"(?<number>[0-9] *)?(?<word>\p{L}+)"));
static SPACED: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:^|[ \t:=])(?<digits>[1-9][0-9]{0,2}(?: [0-9]{3})+)(?:[^0-9]|$)"));

/// Of the last match, if there is one.
pub fn last(pattern: &Regex, text: &[u8]) -> Option<Result<Printed, UnreadableValue>> {
    let found = pattern.captures_iter(text).last()?;
    let (whole, group) = (found.get_match().range(), pointed(pattern, &found));
    let start = memchr::memrchr(b'\n', &text[..whole.start]).map_or(0, |at| at + 1);
    let end = memchr::memchr(b'\n', &text[whole.end..]).map_or(text.len(), |at| whole.end + at);
    let within = |range: Range<usize>| range.start - start..range.end - start;
    let line = MatchedLine {
        pattern,
        text: &text[start..end],
        whole: within(whole),
        group: within(group),
    };
    Some(line.read().and_then(|printed| {
        if let Some(later) = in_another_unit(pattern, &text[end..], &printed.unit) {
            return Err(UnreadableValue::ambiguous(format!(
                "the regex `{pattern}` matched `{printed}`, and misses the later `{later}` only \
                 for its unit"
            )));
        }
        let unit = match found.name(UNIT_GROUP) {
            Some(unit) => lossy(unit.as_bytes()).trim().into(),
            None if printed.unit.is_empty() => unit_below(&text[end..]),
            None => return Ok(printed),
        };
        Ok(Printed { unit, ..printed })
    }))
}

/// A line of `rest` that the regex would match, were it in this unit. It may be the line that is
/// meant, printed by a run that was slow enough for a larger unit.
fn in_another_unit(pattern: &Regex, rest: &[u8], unit: &str) -> Option<String> {
    let is_related =
        |word: &[u8]| units::ratio(&lossy(word), unit).is_some_and(|ratio| ratio != 1.0);
    let would_match = |line: &&[u8]| {
        let quantities = WORD.captures_iter(line).filter(|found| found.name("number").is_some());
        let mut words = quantities.filter_map(|found| found.name("word"));
        words.any(|word| {
            let (before, after) = (&line[..word.start()], &line[word.end()..]);
            is_related(word.as_bytes())
                && pattern.is_match(&[before, unit.as_bytes(), after].concat())
        })
    };
    let mut lines = rest.split(|byte| *byte == b'\n').filter(|_| !unit.is_empty());
    lines.find(would_match).map(|line| lossy(line).trim().into())
}

/// The unit that one of the next lines declares, as `"time_unit": "ns"` does in JSON.
fn unit_below(rest: &[u8]) -> String {
    let mut lines = rest.split(|byte| *byte == b'\n').take(LINES_TO_A_UNIT + 1);
    let declared = lines.find_map(|line| Some(lossy(&DECLARED.captures(line)?["word"])));
    declared.filter(|word| units::is_unmistakable(word)).unwrap_or_default()
}

/// The first group but the unit's, or else all of the match.
fn pointed(pattern: &Regex, found: &Captures) -> Range<usize> {
    let groups = found.iter().zip(pattern.capture_names()).skip(1);
    let first = groups.filter(|(_, name)| *name != Some(UNIT_GROUP)).find_map(|(group, _)| group);
    first.unwrap_or(found.get_match()).range()
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The lines that hold a match.
struct MatchedLine<'a> {
    pattern: &'a Regex,
    text: &'a [u8],
    whole: Range<usize>,
    group: Range<usize>,
}

/// Digits, and the letters that follow them.
struct Term {
    digits: Range<usize>,
    number: String,
    unit: String,
    end: usize,
}

impl MatchedLine<'_> {
    fn read(&self) -> Result<Printed, UnreadableValue> {
        let matched = format!(
            "the regex `{}` matched `{}`",
            self.pattern,
            lossy(&self.text[self.group.clone()])
        );
        let no_number =
            || UnreadableValue::no_number(format!("{matched}, which is not a number above 0"));
        let ambiguous = |why: String| UnreadableValue::ambiguous(format!("{matched}{why}"));

        let text = self.with_breaks();
        let terms = Vec::from_iter(NUMBER.find_iter(&text).map(|at| self.term(&text, at.range())));
        let quantities = terms.chunk_by(|a, b| is_clock(&text, a, b) || is_duration(&text, a, b));
        let mut meant = quantities.filter(|terms| terms.iter().any(|t| self.touches(&t.digits)));
        let terms = meant.next().ok_or_else(no_number)?;
        if meant.next().is_some() {
            return Err(ambiguous(", which holds more than one number".into()));
        }
        let start = terms[0].digits.start;
        let printed = match terms {
            [term] => {
                if let Some(around) = self.doubt(&text, term) {
                    let around = lossy(&self.text[around]);
                    return Err(ambiguous(format!(
                        " in `{around}`, which may be one number or several"
                    )));
                }
                let unit =
                    if term.unit.is_empty() { self.distant_unit() } else { term.unit.clone() };
                Printed { number: term.number.clone(), unit }
            }
            _ => {
                let seconds = total_seconds(&text, terms).ok_or_else(no_number)?;
                // Three decimals could be taken for thousands.
                Printed { number: format!("{seconds:.9}"), unit: "s".into() }
            }
        };
        let is_negative = match &text[..start] {
            [.., before, b'-'] => !before.is_ascii_alphanumeric() && *before != b'-',
            before => before == b"-" || before.ends_with("−".as_bytes()),
        };
        match notation::usual(&printed.number) {
            Some(value) if value > 0.0 && value.is_finite() && !is_negative => Ok(printed),
            _ => Err(no_number()),
        }
    }

    fn touches(&self, range: &Range<usize>) -> bool {
        range.start < self.group.end && self.group.start < range.end
    }

    /// The text, in which each separator near the group has been settled one way or the other.
    fn with_breaks(&self) -> Vec<u8> {
        let mut text = self.text.to_vec();
        COLOUR.find_iter(self.text).for_each(|colour| text[colour.range()].fill(b'\t'));
        let is_digit = |at: usize| self.text.get(at).is_some_and(u8::is_ascii_digit);
        let is_between = |at: &usize| *at > 0 && is_digit(at - 1) && is_digit(at + 1);
        for at in self.whole.clone().filter(is_between) {
            match self.text[at] {
                b' ' if self.group.contains(&at) && !is_digit(at + 4) && is_digit(at + 3) => {
                    text[at] = b'_';
                }
                byte if SEPARATORS.contains(&byte) && self.is_spelt_out(at) => text[at] = BREAK,
                _ => {}
            }
        }
        for number in NUMBER.find_iter(&text.clone()).filter(|found| self.touches(&found.range())) {
            // As in the row `sort,100,250`, or the name `sort_100_250`.
            let (before, after) = (&text[..number.start()], &text[number.end()..]);
            let is_in_a_list =
                before.last().is_some_and(|b| b.is_ascii_alphabetic() || b",_".contains(b))
                    || matches!(after, [b',' | b'_', next, ..] if !next.is_ascii_whitespace())
                    || notation::usual(&lossy(number.as_bytes())).is_none();
            for at in number.range().filter(|at| is_in_a_list && !self.group.contains(at)) {
                if SEPARATORS.contains(&text[at]) {
                    text[at] = BREAK;
                }
            }
        }
        text
    }

    /// Whether the regex asks for this very character beside the group, where a wildcard would take
    /// any.
    fn is_spelt_out(&self, at: usize) -> bool {
        let mut other = self.text.to_vec();
        other[at] = b'x';
        let again = self.pattern.captures_at(&other, self.whole.start);
        !self.group.contains(&at) && again.is_none_or(|c| pointed(self.pattern, &c) != self.group)
    }

    fn term(&self, text: &[u8], mut digits: Range<usize>) -> Term {
        let is_bare_fraction = match &text[..digits.start] {
            [.., before, b'.'] => !before.is_ascii_alphanumeric() && *before != b'.',
            before => before == b".",
        };
        digits.start -= usize::from(is_bare_fraction);
        let rest = &self.text[digits.end..];
        let mut unit = 0..0;
        if let Some(found) = UNIT.captures(rest)
            && let Some(word) = found.name("word")
        {
            let counted =
                found.name("next").filter(|_| units::is_multiplier(&lossy(word.as_bytes())));
            unit = word.start()..counted.unwrap_or(word).end();
            unit.end += PER.find(&rest[unit.end..]).map_or(0, |per| per.len());
            // As in `cost 5 size=7`. The `m` of `1m30s` is no such label.
            let is_label = |next: &u8| next.is_ascii_digit() || b"=:_-".contains(next);
            let is_unit = units::is_unmistakable(&lossy(word.as_bytes()))
                && rest.get(unit.end).is_some_and(|next| b":_-".contains(next));
            if unit.start > 0 && !is_unit && rest.get(unit.end).is_some_and(is_label) {
                unit = 0..0;
            }
        }
        let (number, end) = (lossy(&text[digits.clone()]), digits.end + unit.end);
        Term { digits, number, unit: lossy(&rest[unit]), end }
    }

    /// What lies around a group that may be part of a number, or a column beside others.
    fn doubt(&self, text: &[u8], term: &Term) -> Option<Range<usize>> {
        let leaves_out = |range: &Range<usize>, separator| {
            range.clone().any(|at| text[at] == separator && !self.group.contains(&at))
        };
        let spaced = SPACED.captures_iter(text).filter_map(|found| found.name("digits"));
        let spaced = spaced.map(|digits| digits.range()).find(|digits| {
            let has_unit = || {
                let last = NUMBER.find_at(text, digits.end - 3);
                last.is_some_and(|last| !self.term(text, last.range()).unit.is_empty())
            };
            self.touches(digits) && leaves_out(digits, b' ') && has_unit()
        });
        let before = text[..term.digits.start].trim_ascii_end();
        let has_label = !matches!(before.last(), None | Some(b'[' | b'('));
        let is_thousands = has_label && notation::parse(&term.number, DecimalMark::Point).is_some();
        let may_be_a_row = leaves_out(&term.digits, b',') && term.unit.is_empty() && !is_thousands;
        spaced.or(may_be_a_row.then(|| term.digits.clone()))
    }

    /// The units on the line that belong to no number, as in `time (ms): 5` or `5,"unit":"ms"`.
    fn distant_unit(&self) -> String {
        let free = WORD.captures_iter(self.text).filter(|found| found.name("number").is_none());
        let words = free.map(|found| lossy(&found["word"]));
        Vec::from_iter(words.filter(|word| units::is_unmistakable(word))).join(",")
    }
}

fn is_whole(term: &Term) -> bool {
    term.number.bytes().all(|byte| byte.is_ascii_digit())
}

/// As in `1:02.5`.
fn is_clock(text: &[u8], a: &Term, b: &Term) -> bool {
    is_whole(a)
        && &text[a.digits.end..b.digits.start] == b":"
        && matches!(b.number.as_bytes(), [b'0'..=b'5', b'0'..=b'9'] | [b'0'..=b'5', _, b'.', ..])
}

/// As in `1m30.5s`, `1s 200ms` or `1 min 30 s`, but not the columns `5 ms 900 us`.
fn is_duration(text: &[u8], a: &Term, b: &Term) -> bool {
    let Some((long, short)) = units::seconds(&a.unit).zip(units::seconds(&b.unit)) else {
        return false;
    };
    let is_attached = a.end == a.digits.end + a.unit.len();
    is_whole(a)
        && long > short
        && (is_attached || long > 1.0)
        && matches!(text.get(a.end..b.digits.start), Some(b"" | b" "))
}

fn total_seconds(text: &[u8], terms: &[Term]) -> Option<f64> {
    let is_clock = is_clock(text, &terms[0], &terms[1]);
    terms.iter().try_fold(0.0, |sum, term| match is_clock {
        true => Some(sum * 60.0 + notation::usual(&term.number)?),
        false => {
            let number = notation::usual(&term.number.replace(',', "."))?;
            Some(sum + number * units::seconds(&term.unit)?)
        }
    })
}
