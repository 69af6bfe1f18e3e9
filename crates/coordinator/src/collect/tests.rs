use std::fs::File;

use perfsect_model::{Entry, Event, Tree};

use super::*;
use crate::farm::simulation::{plain_spec, storage};

/// Dates every blob long ago.
fn age(store: &Store) {
    for (blob, _) in store.list().unwrap() {
        let hex = blob.to_string();
        let file = File::open(store.directory().join(&hex[..2]).join(&hex[2..])).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
}

/// An investigation of a tree with one file, whose blob is returned.
fn begin((journal, store): (&Journal, &Store), text: &str, state: State) -> Digest {
    let (file, mut spec) = (store.put(text.as_bytes()).unwrap(), plain_spec());
    spec.source.tree = store.put_value(&Tree::from([("a".into(), Entry::File(file))])).unwrap();
    journal.set_state(&journal.begin(&spec, None).unwrap(), state, None).unwrap();
    file
}

fn collect(both: (&Journal, &Store), limit: SizeLimit) {
    // The clock of files lags, and what was submitted after a hold began is spared.
    std::thread::sleep(Duration::from_millis(20));
    CollectionPlan::make(both, limit, None).unwrap().map(|plan| plan.carry_out(both).unwrap());
}

#[test]
fn a_users_json_is_not_searched_for_references() {
    let (_directory, journal, store) = storage();
    let named = store.put(b"garbage").unwrap();
    let file = begin((&journal, &store), &format!(r#"{{"a":"{named}"}}"#), State::Finished);
    age(&store);
    collect((&journal, &store), SizeLimit::Asked(1 << 20));
    assert_eq!([file, named].map(|blob| store.contains(blob)), [true, false]);
}

#[test]
fn a_standing_limit_spares_results_the_latest_work_and_what_can_be_resumed() {
    let (_directory, journal, store) = storage();
    let (both, states) = ((&journal, &store), [State::Stopped, State::Finished, State::Finished]);
    let mut names = ["a", "b", "c"].into_iter();
    let files = states.map(|state| begin(both, names.next().unwrap(), state));
    let evidence = store.put(b"evidence").unwrap();
    let ending = Event::Failed(evidence.to_string());
    journal.set_state(&journal.summaries().unwrap()[1].id, State::Finished, Some(&ending)).unwrap();
    age(&store);
    collect(both, SizeLimit::Automatic(1 << 30));
    assert_eq!(files.map(|blob| store.contains(blob)), [true; 3]);
    collect(both, SizeLimit::Automatic(1));
    assert_eq!(files.map(|blob| store.contains(blob)), [true, false, true]);
    collect(both, SizeLimit::Asked(1));
    assert_eq!(files.map(|blob| store.contains(blob)), [false; 3]);
    assert!(store.contains(evidence));
}

#[test]
fn what_is_named_or_renewed_after_the_plan_is_made_stays() {
    let (_directory, journal, store) = storage();
    let both = (&journal, &store);
    let blobs = ["named", "renewed", "garbage"].map(|text| store.put(text.as_bytes()).unwrap());
    age(&store);
    let plan = CollectionPlan::make(both, SizeLimit::Asked(0), None).unwrap().unwrap();
    begin(both, "named", State::Running);
    age(&store);
    store.renew(blobs[1]);
    plan.carry_out(both).unwrap();
    assert_eq!(blobs.map(|blob| store.contains(blob)), [true, true, false]);
}
