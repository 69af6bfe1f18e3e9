//! Names as people read and type them.

/// The first `max` of them, and how many more there are.
pub fn first_few(names: impl ExactSizeIterator<Item = String>, max: usize) -> String {
    let more = names.len().saturating_sub(max);
    let shown = Vec::from_iter(names.take(max)).join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

/// Whether a user could mean a function by `name`, which may leave out outer scopes, the return
/// type, template arguments and parameters.
pub fn is_short_for(name: &str, demangled: &str) -> bool {
    let whole = demangled.replace("(anonymous namespace)::", "");
    let mut opening = whole.match_indices('(').map(|(at, _)| &whole[..at]);
    let is_call_operator = |before: &str| before.rsplit([':', ' ']).next() == Some("operator");
    let bare = opening.find(|before| !is_call_operator(before)).unwrap_or(&whole);
    let mut depth = 0;
    let mut plain = bare.to_owned();
    plain.retain(|letter| {
        depth += i32::from(letter == '<') - i32::from(letter == '>');
        depth == 0 && letter != '>'
    });
    let ends_with_name = |text: &str| {
        text.strip_suffix(name).is_some_and(|s| s.is_empty() || s.ends_with([':', ' ']))
    };
    [demangled, &whole, bare, &plain].into_iter().any(ends_with_name)
}
