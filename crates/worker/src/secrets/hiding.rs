//! Takes values that may be secrets out of what commands print, and writes `${NAME}` instead.

use std::{cell::RefCell, cmp::Reverse, collections::BTreeSet};

use perfsect_model::spec::environment::{is_distinct, is_public};

thread_local! {
    /// Each text to hide, the longest first, and what it becomes. A task has a thread of its own, so
    /// these are from the variables that its commands were given.
    static HIDDEN: RefCell<BTreeSet<(Reverse<usize>, String, String)>> = RefCell::default();
}

pub(super) fn note(name: &str, value: &str) {
    if is_public(name, value) {
        return;
    }
    let shown = format!("${{{name}}}");
    let parts = [value].into_iter().chain(value.lines()).chain(credentials(value));
    let parts = parts.filter(|part| is_distinct(name, part));
    let bare = parts.map(|part| (part.to_owned(), shown.clone()));
    let assigned = (format!("{name}={value}"), format!("{name}={shown}"));
    let entries = bare.chain([assigned]).map(|(text, shown)| (Reverse(text.len()), text, shown));
    HIDDEN.with_borrow_mut(|hidden| hidden.extend(entries));
}

/// The password of each URL in a value, or the user where that is all.
fn credentials(value: &str) -> impl Iterator<Item = &str> {
    let users = value.split("://").skip(1).filter_map(|rest| Some(rest.rsplit_once('@')?.0));
    users.map(|user| user.split_once(':').map_or(user, |(_, password)| password))
}

pub fn hide(text: &str) -> String {
    HIDDEN.with_borrow(|hidden| {
        hidden.iter().fold(text.to_owned(), |text, (_, secret, shown)| text.replace(secret, shown))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_hidden_whole_or_in_part_and_ordinary_words_stay() {
        note("URL", "postgres://app:hunter2@db/app");
        note("PEM", "first line\nsecond line");
        note("PIN", "4711");
        note("CI_COMMIT_BRANCH", "release");
        note("CFLAGS", "-O2 -march=native");
        assert_eq!(hide("postgres://app:hunter2@db/app, hunter2"), "${URL}, ${URL}");
        assert_eq!(hide("> second line; PIN=4711"), "> ${PEM}; PIN=${PIN}");
        let ordinary = "cc -O2 -march=native release/a.c:4711";
        assert_eq!(hide(ordinary), ordinary);
    }
}
