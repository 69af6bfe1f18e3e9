//! Keeps a page bounded. Room is counted in bytes of markup, since escaping can multiply a text.

use maud::{Markup, PreEscaped, html};

use crate::{
    html::{code, prose, table, text},
    text::{self, clip},
};

const LONGEST_SENTENCE: usize = 1000;
const LONGEST_LABEL: usize = 28;

pub fn name(name: &str) -> Markup {
    code(&text::name(name))
}

pub fn plain(name: &str) -> Markup {
    text(&text::name(name))
}

pub fn short(label: &str) -> Markup {
    text(&clip(label, LONGEST_LABEL))
}

pub fn sentence(sentence: &str) -> Markup {
    prose(&clip(sentence, LONGEST_SENTENCE))
}

/// The first items, for as long as they fit, and how many those are.
pub fn fit(items: impl IntoIterator<Item = Markup>, room: usize) -> (Markup, usize) {
    let (mut all, mut count) = (String::new(), 0);
    for item in items {
        if all.len() + item.0.len() > room {
            break;
        }
        all += &item.0;
        count += 1;
    }
    (PreEscaped(all), count)
}

/// Says what is left out, and which file under `--out` has it. `noun` is singular.
pub fn left_out(more: usize, noun: &str, whole: &str) -> Markup {
    html! { @if more > 0 {
        p.note.cut {
            "Left out: " (text::counted(more as u64, &format!("more {noun}"))) ". See " (name(whole)) "."
        }
    } }
}

/// A list, as far as it fits. `whole` is as for [`left_out`].
pub fn list(items: &[String], room: usize, whole: &str) -> Markup {
    let (shown, count) = fit(items.iter().map(|item| html! { li { (sentence(item)) } }), room);
    html! { @if count > 0 { ul.remarks { (shown) } } (left_out(items.len() - count, "note", whole)) }
}

/// A table, as far as it fits.
pub fn rows(
    headings: &[&str],
    rows: impl ExactSizeIterator<Item = Markup>,
    room: usize,
    whole: &str,
) -> Markup {
    let all = rows.len();
    let (shown, count) = fit(rows, room);
    html! { @if count > 0 { (table(headings, shown)) } (left_out(all - count, "row", whole)) }
}

/// The largest equal share of `room`, where each leaves to the others what it does not want.
pub fn fair_share(wants: impl IntoIterator<Item = usize>, mut room: usize) -> usize {
    let mut wants = Vec::from_iter(wants);
    wants.sort_unstable();
    for (served, want) in wants.iter().enumerate() {
        let share = room / (wants.len() - served);
        if *want > share || served + 1 == wants.len() {
            return share;
        }
        room -= want;
    }
    room
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_small_leave_their_share_to_the_large() {
        assert_eq!(fair_share([500, 10, 500, 20], 100), 35);
        assert!(fair_share([10, 20], 100) >= 20);
    }
}
