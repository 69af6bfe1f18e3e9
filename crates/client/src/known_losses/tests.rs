use perfsect_model::debuglocs::{Lost, Site};
use perfsect_testing::{damaged, resaved, seeded};
use proptest::prelude::*;

use super::{
    edit::{SiteCounts, edited},
    *,
};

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
fn the_entries_are_the_same_however_the_file_is_saved() {
    let plain = WRITTEN.replace("\"Hoisted.\"", "'''\nTwo\nlines.'''");
    let expected = parse(&plain).unwrap();
    assert_eq!(expected[1].reason, "Two\nlines.");
    let reordered = plain
        .replace("lost = \"location\"\n", "")
        .replace("reason = \"Gone", "\nlost = 'location'\n\nreason = \"Gone")
        .replace("# warm\n]", "\n\n]\nlost = 'location'")
        .replace(r#"file = "a.c", function = "g""#, r#"function = "g", count = 1, file = "a.c""#);
    for text in resaved(&plain).into_iter().chain([reordered]) {
        assert_eq!(
            read(perfsect_testing::file(&text).path(), false).unwrap(),
            expected,
            "{text:?}"
        );
    }
}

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
    let site = site.prop_map(|(file, function, pass, lost)| Site { file, function, pass, lost });
    prop::collection::btree_map(site, 1..4u64, 0..12)
}

/// By how much each count of `a` exceeds that of `b`.
fn excess<'a>(a: &'a BTreeMap<Site, u64>, b: &BTreeMap<Site, u64>) -> SiteCounts<'a> {
    let more = a.iter().map(|(site, n)| (site, n.saturating_sub(*b.get(site).unwrap_or(&0))));
    more.filter(|(_, count)| *count > 0).collect()
}

proptest! {
    #![proptest_config(seeded(128))]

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
    fn a_comment_goes_only_with_its_own_place(stays: [bool; 5], are_tables: bool) {
        let place = |n| match are_tables {
            true => format!("\n# above {n}\n[[loss.places]]\nfile = 'a.c'\nfunction = '{n}' # on {n}\n"),
            false => format!("  # above {n}\n  {{ file = 'a.c', function = '{n}' }}, # on {n}\n"),
        };
        let file = |places: String| {
            let places = if are_tables { places } else { format!("places = [\n{places}]\n") };
            format!("[[loss]]\nlost = 'location'\npass = 'GVNPass'\ninstruction = 'add'\nreason = 'R'\n{places}")
        };
        prop_assume!(stays.contains(&true));
        let gone = Vec::from_iter((0..5).filter(|n| !stays[*n]).map(|n| site(&n.to_string())));
        let fixed = gone.iter().map(|site| (site, 1)).collect();
        let text = edited(&file((0..5).map(place).collect()), SiteCounts::new(), fixed, "R").unwrap();
        prop_assert_eq!(text, file((0..5).filter(|n| stays[*n]).map(place).collect()));
    }

    #[test]
    fn a_damaged_file_is_refused_or_else_can_be_updated(text in damaged(WRITTEN)) {
        if parse(&text).is_ok() {
            let (new, mut expected) = (site("new"), counts(&text));
            let updated = edited(&text, [(&new, 1)].into(), SiteCounts::new(), "Hoisted.").unwrap();
            expected.insert(new, 1);
            prop_assert_eq!(counts(&updated), expected);
        }
    }
}
