//! The file of known losses. An update keeps its comments, its reasons and its order.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use perfsect_model::debuglocs::{Class, Entry, Site, Survey};
use serde::Deserialize;
use toml::Spanned;
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, value};

use super::comments::{self, Places};
use crate::config::read_text;

/// About half a million places.
const MOST_BYTES: u64 = 32 << 20;

const HEADER: &str = "\
# Losses of debug information that `perfsect debuglocs --known` accepts.
# `--update-known` adds and removes places, and keeps the reasons and the comments.
";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    loss: Vec<Spanned<Entry>>,
}

/// A file that `will_be_written` may be missing so far.
pub fn read(file: &Path, will_be_written: bool) -> Result<Vec<Entry>> {
    if will_be_written {
        draft_beside(&target(file)).context("its directory cannot be written to")?;
    } else if !file.exists() {
        bail!("there is no such file; add --update-known to create it");
    }
    parse(&text_of(file)?)
}

pub fn update(file: &Path, survey: &Survey, reason: &str) -> Result<()> {
    let (mut new, mut fixed) = (BTreeMap::new(), BTreeMap::new());
    for loss in survey.losses.iter().filter(|loss| loss.new > 0) {
        *new.entry(&loss.site).or_default() += loss.new;
    }
    fixed.extend(survey.fixed.iter().map(|fixed| (&fixed.site, fixed.count)));
    if new.is_empty() && fixed.is_empty() && file.exists() {
        return Ok(());
    }
    let text = edited(&text_of(file)?, new, fixed, reason)?;
    // By a rename, so that nothing can leave half of the reasons.
    let target = target(file);
    let mut draft = draft_beside(&target)?;
    draft.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(&target) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    Ok(())
}

fn text_of(file: &Path) -> Result<String> {
    if file.exists() { read_text(file, MOST_BYTES) } else { Ok(HEADER.into()) }
}

/// What a symlink points at, so that the link stays.
fn target(file: &Path) -> PathBuf {
    file.canonicalize().unwrap_or_else(|_| Path::new(".").join(file))
}

fn draft_beside(file: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    let directory = file.parent().unwrap_or(Path::new("."));
    tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(directory)
}

fn parse(text: &str) -> Result<Vec<Entry>> {
    // A string of several lines must not depend on how the file was saved.
    let text = &text.replace("\r\n", "\n");
    let checked = |entry: Spanned<Entry>| {
        let start = entry.span().start;
        let entry = entry.into_inner();
        check(&entry).map_err(|why| {
            anyhow!("the loss at line {}: {why}", text[..start].matches('\n').count() + 1)
        })?;
        Ok(entry)
    };
    toml::from_str::<File>(text)?.loss.into_iter().map(checked).collect()
}

fn check(entry: &Entry) -> Result<()> {
    ensure!(!entry.reason.trim().is_empty(), "its `reason` is empty; say why it is accepted");
    ensure!(!entry.pass.is_empty(), "its `pass` is empty");
    ensure!(
        entry.instruction.is_none() || entry.lost == Class::Location,
        "only a lost location has an `instruction`"
    );
    for place in entry.places.iter().flatten() {
        entry.site(place).map_err(anyhow::Error::msg)?;
        ensure!(place.count > 0, "a `count` is 0; remove that place");
    }
    Ok(())
}

type Counts<'a> = BTreeMap<&'a Site, u64>;

/// A new loss never takes on the reason of an old one, unless that is `reason` too.
fn edited(text: &str, mut new: Counts, mut fixed: Counts, reason: &str) -> Result<String> {
    let entries = parse(text)?;
    let mut document: DocumentMut = text.replace("\r\n", "\n").parse()?;
    let (tables, mut orphans) = comments::take_entries(&mut document);
    let mut kept = Vec::new();
    for (entry, mut table) in entries.iter().zip(tables) {
        orphans.give_to(&mut table);
        let Some(places) = &entry.places else {
            kept.push(table);
            continue;
        };
        let mut written = Places::of(&mut table["places"]).context("`places` is not a list")?;
        let takes_new = entry.reason == reason;
        for (index, place) in places.iter().enumerate().rev() {
            let site = entry.site(place).map_err(anyhow::Error::msg)?;
            let before = u64::from(place.count);
            let gone = fixed.get_mut(&site).map_or(0, |left| take(left, before));
            let more = if takes_new { new.remove(&site).unwrap_or_default() } else { 0 };
            match before - gone + more {
                0 => written.remove(index, &mut orphans),
                count if count != before => written.set_count(index, count),
                _ => {}
            }
        }
        let key = (entry.lost, entry.pass.as_str(), entry.instruction.as_deref());
        for (site, count) in new.extract_if(.., |site, _| takes_new && key_of(site) == key) {
            written.append(site, count);
        }
        match written.is_empty() && !places.is_empty() {
            true => orphans.take_from(&table),
            false => kept.push(table),
        }
    }
    let mut groups: BTreeMap<_, Array> = BTreeMap::new();
    for (site, count) in new {
        Places::List(groups.entry(key_of(site)).or_default()).append(site, count);
    }
    for ((lost, pass, instruction), places) in groups {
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

fn take(left: &mut u64, most: u64) -> u64 {
    let taken = most.min(*left);
    *left -= taken;
    taken
}

#[cfg(test)]
mod tests {
    use perfsect_model::debuglocs::Lost;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn site(function: &str) -> Site {
        let lost = Lost::Location { instruction: "add".into() };
        Site { file: "a.c".into(), function: function.into(), pass: "GVNPass".into(), lost }
    }

    fn counts(text: &str) -> BTreeMap<Site, u64> {
        let mut counts = BTreeMap::new();
        for entry in parse(text).unwrap() {
            for place in entry.places.iter().flatten() {
                *counts.entry(entry.site(place).unwrap()).or_default() += u64::from(place.count);
            }
        }
        counts
    }

    const WRITTEN: &str = r#"# Ours.

# About br.
[[loss]]
lost = "location"
pass = "GVNPass"
instruction = "br"
reason = "Gone soon."
places = [{ file = "a.c", function = "f" }]

[[loss]]
lost = "location"
pass = "GVNPass"   # not NewGVN
instruction = "add"
reason = "Hoisted."
places = [
  { file = "a.c", function = "f", count = 3 }, # hot
  { file = "a.c", function = "g" }, # cold
  { file = "a.c", function = "h" }, # warm
]

[[loss]]
lost = "variable"
pass = "SROAPass"
reason = "Everywhere."
"#;

    const UPDATED: &str = r#"# Ours.

[[loss]]
lost = "location"
pass = "GVNPass"   # not NewGVN
instruction = "add"
reason = "Hoisted."
places = [
  { file = "a.c", function = "f", count = 2 }, # hot
  { file = "a.c", function = "h" }, # warm
]

[[loss]]
lost = "variable"
pass = "SROAPass"
reason = "Everywhere."

[[loss]]
lost = "location"
pass = "GVNPass"
instruction = "add"
reason = "New."
places = [
  { file = "a.c", function = "h", count = 4 },
]
"#;

    #[test]
    fn an_update_keeps_comments_reasons_and_line_endings() {
        let (f, g, h) = (site("f"), site("g"), site("h"));
        let br = Site { lost: Lost::Location { instruction: "br".into() }, ..f.clone() };
        for ending in ["\n", "\r\n"] {
            let (new, fixed) = ([(&h, 4)].into(), [(&f, 1), (&g, 1), (&br, 1)].into());
            let text = edited(&WRITTEN.replace('\n', ending), new, fixed, "New.").unwrap();
            assert_eq!(text, UPDATED.replace('\n', ending));
        }
    }

    #[test]
    fn places_may_be_tables_and_losses_may_be_a_list() {
        let entry = "lost = 'location'\npass = 'GVNPass'\ninstruction = 'add'\nreason = 'R'";
        let place = "file = 'a.c'\nfunction = 'f'\ncount = 2";
        let inline = |text: &str| text.replace('\n', ", ");
        let (f, g) = (site("f"), site("g"));
        for text in [
            format!("[[loss]]\n{entry}\n[[loss.places]]\n{place}\n"),
            format!("loss = [{{ {}, places = [{{ {} }}] }}]", inline(entry), inline(place)),
        ] {
            let text = edited(&text, [(&g, 1)].into(), [(&f, 1)].into(), "R").unwrap();
            assert_eq!(counts(&text), [(f.clone(), 1), (g.clone(), 1)].into(), "{text}");
        }
    }

    /// Updates a file of losses of `add`, where f has one fewer, g none and i one, for reason R.
    #[track_caller]
    fn check_update(written: &str, expected: &str) {
        let entry = "lost = 'location'\npass = 'GVNPass'\ninstruction = 'add'\nreason = 'R'";
        let whole =
            |text: &str| text.replace("ENTRY", entry).replace("INLINE", &entry.replace('\n', ", "));
        let (f, g, i) = (site("f"), site("g"), site("i"));
        let text = edited(&whole(written), [(&i, 1)].into(), [(&f, 1), (&g, 1)].into(), "R");
        assert_eq!(text.unwrap(), whole(expected));
    }

    #[test]
    fn places_that_are_tables_stay_so_and_keep_their_comments() {
        let g = "# Cold.\n[[loss.places]]\nfile = 'a.c'\nfunction = 'g' # gone with it\n\n";
        let written = format!(
            "[[loss]]\nENTRY\n\n# Hot.\n[[loss.places]] # first\nfile = 'a.c' # moved\n\
             function = 'f'\n# Was 9.\ncount = 3 # and falling\n\n# The others.\n\n{g}\
             [[loss.places]]\nfile = 'a.c'\nfunction = 'h'\n\n\
             # Next.\n[[loss]]\nlost = 'variable'\npass = 'P'\nreason = 'R'\n# The end.\n"
        );
        let added = "[[loss.places]]\nfile = \"a.c\"\nfunction = \"i\"\n\n# Next.";
        let expected = written.replace(g, "").replace("= 3", "= 2").replace("# Next.", added);
        check_update(&written, &expected);
    }

    #[test]
    fn losses_that_are_a_list_keep_their_comments() {
        let written = "# Ours.\nloss = [ # all\n  # Hot.\n  { INLINE, places = [\n    \
            { file = 'a.c', function = 'f', count = 3 }, # f\n  ] }, # one\n  # Last.\n] # End.\n";
        let expected = "# Ours.\n# all\n# Hot.\n[[loss]]\nENTRY\nplaces = [\n    \
            { file = 'a.c', function = 'f', count = 2 }, # f\n  \
            { file = \"a.c\", function = \"i\" },\n]\n# one\n# Last.\n# End.\n";
        check_update(written, expected);
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (right, wrong, phrases) in [
            ("\"Hoisted.\"", "\" \"", ["line 11", "`reason` is empty"]),
            ("reason = \"Hoisted.\"", "", ["line 11", "missing field `reason`"]),
            ("count = 3", "cuont = 3", ["line 17", "unknown field `cuont`"]),
            ("count = 3", "count = 0", ["line 11", "`count` is 0"]),
            ("count = 3", "count = -3", ["line 17", "-3"]),
            ("instruction = \"add\"", "", ["line 11", "give its `instruction`"]),
            ("\"variable\"", "\"variables\"", ["line 23", "expected one of `location`"]),
        ] {
            let error = format!("{:#}", parse(&WRITTEN.replace(right, wrong)).unwrap_err());
            assert!(phrases.iter().all(|phrase| error.contains(phrase)), "{error}");
        }
    }

    fn sites() -> impl Strategy<Value = BTreeMap<Site, u64>> {
        let text = || "f|g|[\"'\\\\#\n\r\t é<>\\[\\]{}=,\u{7f}]{1,4}";
        let lost = prop_oneof![
            "add|br".prop_map(|instruction| Lost::Location { instruction }),
            text().prop_map(|variable| Lost::Variable { variable }),
            Just(Lost::Subprogram),
        ];
        let site = ("a|b", text(), "P|Q", lost);
        let site =
            site.prop_map(|(file, function, pass, lost)| Site { file, function, pass, lost });
        prop::collection::btree_map(site, 1..4u64, 0..12)
    }

    /// By how much each count of `a` exceeds that of `b`.
    fn excess<'a>(a: &'a BTreeMap<Site, u64>, b: &BTreeMap<Site, u64>) -> Counts<'a> {
        let more = a.iter().map(|(site, n)| (site, n.saturating_sub(*b.get(site).unwrap_or(&0))));
        more.filter(|(_, count)| *count > 0).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn after_each_update_the_file_holds_exactly_what_was_found(
            nights in prop::collection::vec((sites(), "A|B|\"\n#", any::<bool>()), 1..5),
        ) {
            let (mut text, mut known) = (HEADER.to_owned(), BTreeMap::new());
            for (found, reason, is_crlf) in nights {
                if is_crlf && !text.contains('\r') {
                    text = text.replace('\n', "\r\n");
                }
                text = edited(&text, excess(&found, &known), excess(&known, &found), &reason).unwrap();
                known = counts(&text);
                prop_assert_eq!(&known, &found, "{}", text);
                prop_assert!(text.replace("\r\n", "\n").starts_with(HEADER), "{}", text);
            }
        }

        #[test]
        fn a_damaged_file_is_refused_or_else_can_be_updated(
            from: prop::sample::Index,
            length in 0..12usize,
            insert in "[\\[\\]{}\"=,#\n0é]{0,2}",
        ) {
            let start = from.index(WRITTEN.len());
            let text = [&WRITTEN[..start], &insert, &WRITTEN[WRITTEN.len().min(start + length)..]].concat();
            if parse(&text).is_ok() {
                let (new, mut expected) = (site("new"), counts(&text));
                let updated = edited(&text, [(&new, 1)].into(), Counts::new(), "Hoisted.").unwrap();
                expected.insert(new, 1);
                prop_assert_eq!(counts(&updated), expected);
            }
        }
    }
}
