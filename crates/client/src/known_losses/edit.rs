//! The text of the known losses after an update, with its comments, its reasons and its order.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use perfsect_model::debuglocs::{Class, Site};
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, value};

use super::{
    comments::{self, Places},
    parse,
};

pub type SiteCounts<'a> = BTreeMap<&'a Site, u64>;

/// A new loss never takes on the reason of an old one, unless that is `reason` too.
pub fn edited(text: &str, new: SiteCounts, mut fixed: SiteCounts, reason: &str) -> Result<String> {
    let entries = parse(text)?;
    let mut document: DocumentMut = text.replace("\r\n", "\n").parse()?;
    let (tables, mut orphans) = comments::take_entries(&mut document);
    let (mut kept, mut unplaced) = (Vec::new(), BTreeMap::<_, SiteCounts>::new());
    for (site, count) in new {
        unplaced.entry(key_of(site)).or_default().insert(site, count);
    }
    for (entry, mut table) in entries.iter().zip(tables) {
        orphans.give_to(&mut table);
        let Some(places) = &entry.places else {
            kept.push(table);
            continue;
        };
        let mut written = Places::of(&mut table["places"]).context("`places` is not a list")?;
        let key = (entry.lost, entry.pass.as_str(), entry.instruction.as_deref());
        let new = (entry.reason == reason).then(|| unplaced.remove(&key)).flatten();
        let (mut new, mut counts) = (new.unwrap_or_default(), vec![None; places.len()]);
        for (place, count) in places.iter().zip(&mut counts).rev() {
            let site = entry.site(place).map_err(anyhow::Error::msg)?;
            let before = u64::from(place.count);
            let gone = fixed.get_mut(&site).map_or(0, |left| take(left, before));
            let after = before - gone + new.remove(&site).unwrap_or_default();
            *count = (after != before).then_some(after);
        }
        written.set_counts(&counts, &mut orphans);
        new.into_iter().for_each(|(site, count)| written.append(site, count));
        match written.is_empty() && !places.is_empty() {
            true => orphans.take_from(&table),
            false => kept.push(table),
        }
    }
    for ((lost, pass, instruction), new) in unplaced {
        let mut places = Array::new();
        new.into_iter().for_each(|(site, count)| Places::List(&mut places).append(site, count));
        let mut table = Table::new();
        table.decor_mut().set_prefix("\n");
        table["lost"] = value(lost.to_string());
        table["pass"] = value(pass);
        table.extend(instruction.map(|instruction| ("instruction", instruction)));
        table["reason"] = value(reason);
        table["places"] = value(places);
        orphans.give_to(&mut table);
        kept.push(table);
    }
    orphans.end(&mut document);
    document.insert("loss", Item::ArrayOfTables(ArrayOfTables::from_iter(kept)));
    let edited = document.to_string();
    parse(&edited).context("the result would not be valid, so the file is left as it was")?;
    Ok(if text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited })
}

fn key_of(site: &Site) -> (Class, &str, Option<&str>) {
    (site.lost.class(), &site.pass, site.lost.instruction())
}

fn take(left: &mut u64, max: u64) -> u64 {
    let taken = max.min(*left);
    *left -= taken;
    taken
}
