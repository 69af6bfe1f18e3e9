//! Whole investigations on the shipped levels, searches, scheduler and journal, in virtual time.
//! Only the workers are simulated. `--nocapture` prints the figures.

mod pool;
mod upgrades;
mod watchers;
mod world;

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use perfsect_model::{
    Digest, Sides,
    history::{Commits, CompilerRecipe, Content, History, PREFIX},
    spec::{Level, Spec},
    status::State,
};
use perfsect_store::Store;
use pool::Pool;
use tokio::sync::oneshot;
use world::{World, spec};

use super::Message;
use crate::{
    journal::{Journal, News},
    scheduler::MAX_LOSSES,
};

const CANDIDATES: usize = 1024;
const TRIALS: u64 = 5;

/// One whose only blob is the empty one.
pub fn plain_spec() -> Spec {
    spec(["0", "1"], None, Level::Object, 1)
}

/// An empty journal and store, which last as long as the directory.
pub fn storage() -> (tempfile::TempDir, Journal, Store) {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let database = sled::Config::new().temporary(true).flush_every_ms(None).open().unwrap();
    (directory, Journal::new(database, store.clone()).unwrap(), store)
}

fn simulate(spec: Spec, world: World, workers: usize) -> Pool {
    let (_directory, journal, store) = storage();
    let mut pool = Pool::new(spec, world, workers, journal, store);
    while pool.report.is_none() {
        pool.advance();
    }
    pool
}

#[track_caller]
fn assert_names(pool: &Pool, expected: &str) {
    let culprits = &pool.report.as_ref().unwrap().findings.culprits;
    assert_eq!(culprits.iter().map(|culprit| &culprit.name).collect::<Vec<_>>(), [expected]);
}

#[test]
fn faults_lose_no_result_and_count_none_twice() {
    survive_faults(100);
}

#[test]
#[ignore = "takes a minute"]
fn a_thousand_fault_schedules() {
    survive_faults(1000);
}

fn survive_faults(schedules: u64) {
    let mut named = 0;
    for seed in 0..schedules {
        let (_directory, journal, store) = storage();
        let world = World::new(3, 1.0, (1, 1), seed);
        let mut pool =
            Pool::new(spec(["0", "1"], None, Level::Object, seed), world, 3, journal, store);
        // Results that have been sent once, or were held up, and may turn up at any time.
        let mut strays = Vec::new();
        // Three losses of one task are reason to give it up, so a schedule has at most two.
        let mut losses = 0..2;
        for turn in (0..).map(|turn| Digest::of_value(&(seed, turn)).seed() as usize) {
            match turn % 150 {
                _ if pool.report.is_some() => break,
                0 => pool.restart(),
                1..=2 if losses.next().is_some() => strays.extend(pool.replace_worker()),
                3..=20 if !strays.is_empty() => {
                    let (worker, done) = strays.swap_remove(turn / 150 % strays.len());
                    pool.send(Message::Done(worker, done));
                }
                21..=23 => pool.send(Message::Tick),
                _ => strays.push(pool.advance()),
            }
        }
        let mut tickets = HashSet::new();
        for entry in pool.journal.entries(&pool.id).unwrap() {
            match entry.unwrap().news {
                News::Completed { ticket, .. } => assert!(tickets.insert(ticket), "seed {seed}"),
                News::SetAside(_) => {
                    panic!("with seed {seed} a restart could not follow its journal")
                }
                _ => {}
            }
        }
        let report = pool.report.unwrap();
        assert_eq!(report.cost.runs, pool.tally.runs, "seed {seed}");
        assert!(
            report.findings.culprits.iter().all(|culprit| culprit.name == "1.c"),
            "seed {seed}"
        );
        named += report.findings.culprits.len() as u64;
    }
    assert!(named >= schedules * 99 / 100, "{named}");
}

#[test]
fn a_search_goes_around_a_task_that_kills_its_workers() {
    let (_directory, journal, store) = storage();
    let mut pool = Pool::new(plain_spec(), World::new(8, 1.0, (1, 5), 1), 1, journal, store);
    while pool.tally.search_began.is_none() || !pool.is_measuring() {
        pool.advance();
    }
    (0..MAX_LOSSES).for_each(|_| _ = pool.replace_worker());
    while pool.report.is_none() {
        pool.advance();
    }
    assert_names(&pool, "5.c");
    let warnings = pool.report.unwrap().warnings;
    assert!(
        warnings
            .iter()
            .any(|warning| perfsect_report::reasons::warning(warning).contains("set aside")),
        "{warnings:?}"
    );
}

#[test]
fn an_investigation_whose_tasks_keep_killing_workers_is_stopped() {
    let (_directory, journal, store) = storage();
    let mut pool = Pool::new(plain_spec(), World::new(8, 1.0, (1, 5), 1), 1, journal, store);
    let mut killed = 0;
    while pool.report.is_none() && pool.failure.is_none() {
        match pool.tally.search_began.is_some() && pool.is_measuring() {
            true => killed += pool.replace_worker().iter().len(),
            false => _ = pool.advance(),
        }
    }
    assert_eq!(killed, 9);
    assert!(pool.failure.unwrap().contains("keep losing their workers"));
    assert_eq!(pool.journal.summary(&pool.id).unwrap().unwrap().state, State::Stopped);
}

#[test]
fn the_programs_of_a_block_that_is_too_late_for_the_journal_are_kept_for_a_resume() {
    for (budget, is_kept) in [(Duration::from_secs(3600), false), (Duration::ZERO, true)] {
        let (_directory, journal, store) = storage();
        let mut pool = Pool::new(plain_spec(), World::new(8, 1.0, (1, 5), 1), 1, journal, store);
        while !pool.is_measuring() {
            pool.advance();
        }
        let just_too_late = budget + Duration::from_millis(1);
        pool.send(Message::Resume(pool.id.clone(), Some(just_too_late), oneshot::channel().0));
        pool.advance();
        pool.send(Message::Shutdown);
        assert_eq!(pool.tally.forgotten == 0, is_kept);
    }
}

/// The mean of each figure over seeded trials, all of which must name their culprit.
fn mean(trial: impl Fn(u64, usize) -> (Pool, String)) -> [f64; 4] {
    let mut sums = [0.0; 4];
    for seed in 0..TRIALS {
        let (pool, expected) = trial(seed, Digest::of_value(&seed).seed() as usize % CANDIDATES);
        assert_names(&pool, &expected);
        let tally = pool.tally;
        let times = [pool.now, pool.now - tally.search_began.unwrap()];
        let minutes = times.map(|time| time.as_secs_f64() / 60.0);
        let figures = [minutes[0], minutes[1], tally.builds as f64, tally.rounds as f64];
        sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += figure / TRIALS as f64);
    }
    sums
}

/// Over a line of commits of a compiler, which are named by their positions.
fn over_commits(seed: u64) -> Spec {
    let commits = Commits {
        other_compiler: None,
        repository: Default::default(),
        ends: Sides { good: "0".into(), bad: CANDIDATES.to_string() },
        base: "0".into(),
        parents: (1..=CANDIDATES).map(|n| (n.to_string(), vec![(n - 1).to_string()])).collect(),
        likely: None,
        reverts: Default::default(),
        content: Content::Compiler(CompilerRecipe {
            command: "make".into(),
            environment: BTreeMap::new(),
            scripts: BTreeMap::new(),
        }),
    };
    spec([PREFIX; 2], Some(History::Git(Box::new(commits))), Level::Commit, seed)
}

#[test]
fn more_workers_need_fewer_rounds_of_compiler_builds() {
    let on = |workers| {
        let [minutes, _, builds, rounds] = mean(|seed, culprit| {
            let spec = over_commits(seed);
            let pool = simulate(spec, World::new(1, 1.0, (culprit + 1, 0), seed), workers);
            (pool, (culprit + 1).to_string())
        });
        println!(
            "commits, {workers} workers: {rounds:.1} rounds, {builds:.1} builds, {minutes:.0} min"
        );
        rounds
    };
    assert!(on(1) <= 11.0);
    assert!(on(4) <= 6.0);
    assert!(on(32) <= 3.01);
}

#[test]
fn more_workers_finish_a_search_over_objects_sooner() {
    let on = |workers| {
        let [minutes, searching, ..] = mean(|seed, culprit| {
            let world = World::new(CANDIDATES, 300.0, (1, culprit), seed);
            let pool = simulate(spec(["0", "1"], None, Level::Object, seed), world, workers);
            (pool, format!("{culprit}.c"))
        });
        println!("objects, {workers} workers: {minutes:.0} min, of which {searching:.0} searching");
        searching
    };
    assert!(on(1) / on(32) >= 12.0);
}
