//! The digits of a number, with marks for its thousands and its fraction.

/// Between groups of digits these can mean nothing else. The last three are spaces that never
/// break a line.
pub const GROUPERS: [char; 6] = ['\'', '’', '_', '\u{a0}', '\u{202f}', '\u{2009}'];

/// What starts the fraction. The other of the two may then group the digits.
#[derive(Clone, Copy)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// None if it is not written that way.
pub fn parse(text: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, grouper) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
    let groups = Vec::from_iter(whole.split(|c| c == grouper || GROUPERS.contains(&c)));
    if let [first, middle @ .., last] = &groups[..] {
        // India writes 12,34,567.
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && middle.iter().all(|group| (2..=3).contains(&group.len()))
            && last.len() == 3;
        is_grouped.then_some(())?;
    }
    format!("0{}.{}0e{exponent}", groups.concat(), fraction.replace(GROUPERS, "")).parse().ok()
}

/// With a decimal point, unless it cannot be read so.
pub fn usual(text: &str) -> Option<f64> {
    parse(text, DecimalMark::Point).or_else(|| parse(text, DecimalMark::Comma))
}
