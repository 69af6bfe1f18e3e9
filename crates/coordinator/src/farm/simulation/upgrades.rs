//! Journals that cannot be followed, because another release wrote them or they are damaged.

use perfsect_model::spec::Question;

use super::*;
use crate::journal::{JournalEntry, StoredOutcome};

fn entries(pool: &Pool) -> Vec<JournalEntry> {
    pool.journal.entries(&pool.id).unwrap().map(Result::unwrap).collect()
}

/// The blobs of the replies that the journal names.
fn cached(pool: &Pool) -> Vec<Digest> {
    let blob = |entry: JournalEntry| match entry.news {
        News::Completed { outcome: StoredOutcome::Cached(blob), .. } => Some(blob),
        _ => None,
    };
    entries(pool).into_iter().filter_map(blob).collect()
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
    let warnings = pool.report.iter().flat_map(|report| &report.warnings);
    warnings.map(perfsect_report::reasons::warning).collect()
}

/// Has a finished investigation be one that was still running, as if it had more levels to go.
fn unfinish(pool: &mut Pool) {
    pool.journal.set_state(&pool.id, State::Running, None).unwrap();
    (pool.report, pool.tally) = Default::default();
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
    pool.store.remove(cached(&pool)[1]);
    pool.restart();
    let warnings = finish(&mut pool);
    assert!(warnings.contains("is damaged (cannot open blob"), "{warnings}");
    assert_names(&pool, "5.c");
}

#[test]
fn later_releases_resume_below_a_proven_commit_and_object() {
    let mut spec = over_commits(1);
    let Question::Bisect(bisect) = &mut spec.question else { unreachable!() };
    bisect.until = Level::Object;
    let (_directory, mut pool) = start(spec, World::new(64, 1.0, (700, 5), 1));
    finish(&mut pool);
    let (first, runs) = (pool.report.clone().unwrap(), pool.tally.runs);
    for _ in 0..2 {
        unfinish(&mut pool);
        upgrade(&mut pool);
        assert!(finish(&mut pool).contains("except for the levels that were proven"));
        assert_names(&pool, "700");
        let [before, after] = [&first, pool.report.as_ref().unwrap()].map(|report| {
            let (commit, object) =
                (&report.findings.culprits[0], &report.findings.culprits[0].culprits[0]);
            (commit.proof, object.name.clone(), object.proof)
        });
        assert_eq!(before, after);
        assert!(pool.tally.builds == 2 && pool.tally.runs < runs / 3, "{}", pool.tally.runs);
    }
}

#[test]
fn a_checkpoint_does_not_hold_for_other_objects() {
    let (_directory, mut pool) = start(plain_spec(), World::new(8, 1.0, (1, 5), 1));
    finish(&mut pool);
    unfinish(&mut pool);
    pool.world.move_culprit(2);
    upgrade(&mut pool);
    finish(&mut pool);
    assert_names(&pool, "2.c");
}

#[test]
fn a_record_that_cannot_be_read_just_now_is_not_set_aside() {
    let (_directory, mut pool) = start(plain_spec(), World::new(8, 1.0, (1, 5), 1));
    (0..20).for_each(|_| _ = pool.advance());
    let blob = cached(&pool)[0].to_string();
    let path = pool.store.directory().join(&blob[..2]).join(&blob[2..]);
    let aside = path.with_extension("aside");
    std::fs::rename(&path, &aside).and_then(|()| std::fs::create_dir(&path)).unwrap();
    pool.restart();
    assert!(pool.failure.take().unwrap().contains("try again"));
    std::fs::remove_dir(&path).and_then(|()| std::fs::rename(&aside, &path)).unwrap();
    pool.send(Message::Resume(pool.id.clone(), None, oneshot::channel().0));
    pool.restart();
    assert!(!finish(&mut pool).contains("set aside"));
    assert_names(&pool, "5.c");
}
