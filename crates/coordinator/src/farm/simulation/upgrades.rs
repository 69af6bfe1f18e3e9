//! Journals that cannot be followed, because another release wrote them or they are damaged.

use super::*;
use crate::journal::{Entry, Outcome};

fn entries(pool: &Pool) -> Vec<Entry> {
    pool.journal.entries(&pool.id).unwrap().map(Result::unwrap).collect()
}

/// Restarts as a release would whose tasks all differ.
fn upgrade(pool: &mut Pool) {
    for (position, mut entry) in (0..).zip(entries(pool)) {
        if let News::Completed { job, .. } = &mut entry.news {
            *job += 1;
            pool.journal.append(&pool.id, position, &entry).unwrap();
        }
    }
    pool.journal.flush().unwrap();
    pool.journal.forget_unless(|_| false).unwrap();
    pool.restart();
}

/// Runs it to its end, and returns its warnings.
fn finish(pool: &mut Pool) -> String {
    while pool.report.is_none() {
        pool.advance();
    }
    pool.report.as_ref().unwrap().warnings.join("\n")
}

fn start(spec: Spec, world: World) -> (tempfile::TempDir, Pool) {
    let (directory, journal, store) = storage();
    (directory, Pool::new(spec, world, 2, journal, store))
}

#[test]
fn a_user_is_told_of_results_that_another_release_cannot_use() {
    let (_directory, mut pool) = start(plain_spec(), World::new(8, 1.0, (1, 5), 1));
    (0..20).for_each(|_| _ = pool.advance());
    upgrade(&mut pool);
    let warnings = finish(&mut pool);
    assert!(warnings.contains("Another release") && warnings.contains("20 of its"), "{warnings}");
    assert_names(&pool, "5.c");
}

#[test]
fn a_user_is_told_of_a_damaged_record() {
    let (_directory, mut pool) = start(plain_spec(), World::new(8, 1.0, (1, 5), 1));
    (0..20).for_each(|_| _ = pool.advance());
    let cached = entries(&pool).into_iter().filter_map(|entry| match entry.news {
        News::Completed { outcome: Outcome::Cached(blob), .. } => Some(blob),
        _ => None,
    });
    cached.skip(1).take(1).for_each(|blob| pool.store.remove(blob));
    pool.restart();
    let warnings = finish(&mut pool);
    assert!(warnings.contains("is damaged (cannot open blob"), "{warnings}");
    assert_names(&pool, "5.c");
}
