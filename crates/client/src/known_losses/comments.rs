//! Edits to the TOML of the known losses that leave a user's comments where they are.
//!
//! A comment goes only with the entry or place that it is about: the one on its line, or right
//! below it.

use std::mem;

use perfsect_model::debuglocs::Site;
use toml_edit::{
    Array, ArrayOfTables, Decor, DocumentMut, InlineTable, Item, RawString, Table, Value, value,
};

/// Comments whose table is gone, on their way to the next one.
#[derive(Default)]
pub struct Orphans(String);

impl Orphans {
    /// Comments that a blank line separates from a removed table are not about it alone, and so stay.
    pub fn take_from(&mut self, removed: &Table) {
        let parted = above(removed.decor()).rsplit_once("\n\n");
        if let Some((comments, _)) = parted.filter(|(comments, _)| comments.contains('#')) {
            self.0.insert_str(0, &format!("{comments}\n"));
        }
    }

    pub fn give_to(&mut self, table: &mut Table) {
        if !self.0.is_empty() {
            let own = above(table.decor());
            let gap = if own.starts_with('\n') { "" } else { "\n" };
            let prefix = format!("{}{gap}{own}", mem::take(&mut self.0));
            table.decor_mut().set_prefix(prefix);
        }
    }

    pub fn end(self, document: &mut DocumentMut) {
        let trailing = self.0 + text(Some(document.trailing()));
        document.set_trailing(trailing);
    }
}

/// Takes the entries out as tables, however they were written, with the comments for the first.
pub fn take_entries(document: &mut DocumentMut) -> (Vec<Table>, Orphans) {
    let first = document.key("loss").map(|key| comments(above(key.leaf_decor())));
    let mut loose = first.unwrap_or_default();
    let tables = match document.remove("loss") {
        Some(Item::ArrayOfTables(tables)) => return (Vec::from_iter(tables), Orphans::default()),
        Some(Item::Value(Value::Array(list))) => {
            let table = |entry: &Value| {
                let mut table = entry.as_inline_table()?.clone().into_table();
                let prefix = mem::take(&mut loose) + &comments(above(entry.decor()));
                *table.decor_mut() = Decor::new(prefix, "");
                loose = comments(text(entry.decor().suffix()));
                Some(table)
            };
            let tables = Vec::from_iter(list.iter().filter_map(table));
            loose.extend([Some(list.trailing()), list.decor().suffix()].map(text).map(comments));
            tables
        }
        _ => Vec::new(),
    };
    loose += text(Some(document.trailing()));
    if !tables.is_empty() {
        document.set_trailing(loose);
        return (tables, Orphans::default());
    }
    // In a file with no entry, all comments count as its end. They belong above the new entries.
    document.set_trailing("");
    (tables, Orphans(if loose.contains('#') { format!("{}\n", loose.trim_end()) } else { loose }))
}

/// The places of one entry, in the form that they were written in.
pub enum Places<'a> {
    List(&'a mut Array),
    Tables(&'a mut ArrayOfTables),
}

impl<'a> Places<'a> {
    pub fn of(item: &'a mut Item) -> Option<Self> {
        match item {
            Item::Value(Value::Array(list)) => Some(Self::List(list)),
            Item::ArrayOfTables(tables) => Some(Self::Tables(tables)),
            _ => None,
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::List(list) => list.is_empty(),
            Self::Tables(tables) => tables.is_empty(),
        }
    }

    /// For each place, its new count if that changes. A place goes when it has none left.
    pub fn set_counts(&mut self, counts: &[Option<u64>], orphans: &mut Orphans) {
        match self {
            Self::List(list) => set_in_list(list, counts),
            Self::Tables(tables) => set_in_tables(tables, counts, orphans),
        }
    }

    /// In a list it gets a line of its own, so that a diff shows one loss on each.
    pub fn append(&mut self, site: &Site, count: u64) {
        let mut place =
            InlineTable::from_iter([("file", &site.file), ("function", &site.function)]);
        place.extend(site.lost.variable().map(|variable| ("variable", variable)));
        place.extend((count > 1).then_some(("count", count as i64)));
        match self {
            Self::List(list) => {
                // Without a comma after the last place, what follows it is its own.
                let mut comments = String::new();
                if let Some(last) = list.len().checked_sub(1).and_then(|last| list.get_mut(last)) {
                    comments += text(last.decor().suffix());
                    last.decor_mut().set_suffix("");
                }
                comments += text(Some(list.trailing()));
                let prefix = format!("{}\n  ", comments.trim_end());
                list.push_formatted(Value::from(place).decorated(prefix, ""));
                list.set_trailing("\n");
                list.set_trailing_comma(true);
            }
            Self::Tables(tables) => tables.push(place.into_table()),
        }
    }
}

/// From the last place to the first, since comments move down to the next one that stays.
fn set_in_list(list: &mut Array, counts: &[Option<u64>]) {
    let mut kept: Vec<Value> = Vec::new();
    for (index, count) in counts.iter().enumerate().rev() {
        let mut place = list.remove(index);
        match (count, place.as_inline_table_mut()) {
            (Some(0), _) => {
                pass_comments_on(&place, kept.last_mut(), list);
                continue;
            }
            (Some(count), Some(place)) => {
                place.insert("count", Value::from(*count as i64));
                place.fmt();
            }
            _ => {}
        }
        kept.push(place);
    }
    kept.into_iter().rev().for_each(|place| list.push_formatted(place));
}

fn set_in_tables(tables: &mut ArrayOfTables, counts: &[Option<u64>], orphans: &mut Orphans) {
    let mut kept: Vec<Table> = Vec::new();
    for (mut place, count) in Vec::from_iter(mem::take(tables)).into_iter().zip(counts).rev() {
        match count {
            Some(0) => {
                let mut left = Orphans::default();
                left.take_from(&place);
                match kept.last_mut() {
                    Some(next) => left.give_to(next),
                    None => orphans.0.insert_str(0, &left.0),
                }
                continue;
            }
            Some(count) => {
                let mut count = Value::from(*count as i64);
                if let Some(old) = place.get("count").and_then(Item::as_value) {
                    *count.decor_mut() = old.decor().clone();
                }
                place["count"] = value(count);
            }
            None => {}
        }
        kept.push(place);
    }
    tables.extend(kept.into_iter().rev());
}

/// A comment at the end of a place's line is stored in front of the next, so it must move there.
fn pass_comments_on(removed: &Value, next: Option<&mut Value>, list: &mut Array) {
    let Some((earlier, below)) = above(removed.decor()).split_once('\n') else { return };
    let parted = below.rsplit_once("\n\n").filter(|(comments, _)| comments.contains('#'));
    let parted = parted.map(|(comments, _)| format!("{comments}\n\n")).unwrap_or_default();
    let joined = |text: &str| {
        format!("{earlier}\n{parted}{}", text.split_once('\n').map_or(text, |(_, rest)| rest))
    };
    match next {
        Some(next) => {
            let prefix = joined(above(next.decor()));
            next.decor_mut().set_prefix(prefix);
        }
        None => list.set_trailing(joined(text(Some(list.trailing())))),
    }
}

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

fn above(decor: &Decor) -> &str {
    text(decor.prefix())
}

/// Each comment in this space, on a line of its own.
fn comments(space: &str) -> String {
    let lines = space.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.flat_map(|line| [line, "\n"]).collect()
}
