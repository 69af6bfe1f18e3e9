//! Reads the number that a benchmark prints, whole and with its unit.
//!
//! The user's regex only points at it. `([\d.]+)` takes 1 from `1,800 ns` and 1.8 from `1.8 us`,
//! and both are twice `900 ns`. Each run is read beside what the good end printed first, and its
//! value is in that unit.

mod locate;
mod notation;
mod units;

pub use locate::last;
use notation::DecimalMark;
use perfsect_model::task::{Fault, Printed};

/// Reading `1.900` the usual way makes it 500 times less than `950`. If the other way puts two
/// numbers within this factor of each other, that may well be what they mean.
const CLOSE: f64 = 8.0;

/// Why a run has no value, as a clause.
#[derive(Debug, PartialEq)]
pub struct UnreadableValue {
    pub fault: Fault,
    pub what: String,
}

impl UnreadableValue {
    fn no_number(what: String) -> Self {
        Self { fault: Fault::NoValue, what }
    }

    fn ambiguous(what: String) -> Self {
        Self { fault: Fault::Ambiguous, what }
    }
}

/// In the unit of `first`.
pub fn value(printed: &Printed, first: &Printed) -> Result<f64, UnreadableValue> {
    let unclear = |why: &str| {
        UnreadableValue::ambiguous(format!(
            "the benchmark printed `{printed}` where the good side printed `{first}`, and {why}"
        ))
    };
    let scale = units::ratio(&printed.unit, &first.unit)
        .ok_or_else(|| unclear("no known factor turns one unit into the other"))?;
    let both = |mark| Some((read(printed, mark)? * scale, read(first, mark)?));
    match (both(DecimalMark::Point), both(DecimalMark::Comma)) {
        (Some(usual), Some(other)) if is_close(other) && !is_close(usual) => {
            Err(unclear("the mark in one of them may stand for thousands or for a fraction"))
        }
        (Some((value, _)), _) => Ok(value),
        // Runs that leave the mark in doubt are read the usual way, and all must be on one scale.
        (None, Some((value, own))) => {
            Ok(value * (read(first, DecimalMark::Point).unwrap_or(own) / own))
        }
        (None, None) => Err(unclear("one has a decimal point and the other a decimal comma")),
    }
}

fn read(printed: &Printed, mark: DecimalMark) -> Option<f64> {
    notation::parse(&printed.number, mark)
}

fn is_close((a, b): (f64, f64)) -> bool {
    a.max(b) < CLOSE * a.min(b)
}

#[cfg(test)]
mod tests;
