//! Names in a sentence.

/// The first `most` of them, and how many more there are.
pub fn first_few(names: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let shown = Vec::from_iter(names.take(most)).join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}
