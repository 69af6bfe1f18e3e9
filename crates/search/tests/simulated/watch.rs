//! Watches of simulated branches. `--nocapture` prints the figures.

use std::{convert::Infallible, time::SystemTime};

use futures::executor::block_on;
use perfsect_model::{
    Sides,
    finding::{Effect, Verdict},
    spec::{ComparisonLength, Metric},
    watch::{Investigated, Reading, Shape, Shift, Standing, Track},
};
use perfsect_search::{
    Answer, Comparison, Noise, Settings, Subset,
    watch::{self, CommitComparison, Lookout, Policy, Site},
};
use perfsect_testing::noise::{CALM, NOISY, uniform};

use crate::farm::Farm;

const QUICK_CHECK: usize = 10;

/// A benchmark on a branch whose commits are numbers.
struct Branch {
    farm: Farm,
    /// Each commit that changes it, and by what ratio.
    changes: Vec<(usize, f64)>,
    /// From this commit on it prints something else.
    new_output: usize,
    runs: u64,
    investigations: usize,
}

impl Branch {
    fn new(farm: Farm, changes: Vec<(usize, f64)>) -> Self {
        Self { farm, changes, new_output: usize::MAX, runs: 0, investigations: 0 }
    }

    fn exact(changes: &[(usize, f64)]) -> Self {
        let mut farm = Farm::new(&CALM, 1);
        farm.settings.noise = Noise::Exact;
        Self::new(farm, changes.to_vec())
    }

    fn between(&self, ends: Sides<&str>) -> impl Iterator<Item = (usize, f64)> {
        let Sides { good, bad } = ends.map(|commit| commit.parse::<usize>().unwrap());
        self.changes.iter().copied().filter(move |(commit, _)| (good + 1..=bad).contains(commit))
    }
}

impl Site for Branch {
    type Error = Infallible;

    async fn compare(
        &mut self,
        ends: Sides<&str>,
        extent: ComparisonLength,
        alpha: f64,
    ) -> Result<CommitComparison, Infallible> {
        if ends.map(|commit| commit.parse::<usize>().unwrap() >= self.new_output).differ() {
            return Ok(CommitComparison::Broken("other output".into()));
        }
        let truth: f64 = self.between(ends).map(|(_, ratio)| ratio.ln()).sum();
        let seed = uniform((self.farm.settings.seed, self.runs)).to_bits();
        // An investigation's first claim gets half of its error.
        let settings = Settings { alpha: alpha / 2.0, seed, ..self.farm.settings };
        let budget = match extent {
            ComparisonLength::QuickCheck(layouts) => 2 * layouts as u64,
            ComparisonLength::UntilProven => 20_000,
        };
        let mut comparison = Comparison::new(settings);
        let program = |variant: &Subset, _| Some(if variant.is_empty() { 0.0 } else { truth });
        let farm = Farm { settings, budget, ..self.farm.clone() };
        self.runs += farm.drive(&mut comparison, &program, "comparison").runs;
        let verdict = match comparison.answer() {
            Answer::Worse => Verdict::Found,
            Answer::Better => Verdict::Improved,
            Answer::Same => Verdict::NoChange,
            _ => Verdict::Inconclusive,
        };
        let effect = comparison.interval().map(|interval| Effect {
            ratio: interval.estimate.exp(),
            low: interval.low.exp(),
            high: interval.high.exp(),
        });
        let estimate = comparison.estimate().unwrap();
        Ok(CommitComparison::Measured { verdict, effect, estimate })
    }

    fn within(&self, commits: &[&str], ends: Sides<&str>) -> Vec<Sides<String>> {
        let Sides { good, bad } = ends.map(|commit| commit.parse::<usize>().unwrap());
        let jumps = (good..bad)
            .map(|parent| Sides { good: parent, bad: parent + 1 }.map(|n| n.to_string()));
        jumps.filter(|jump| commits.contains(&&*jump.bad)).collect()
    }

    async fn investigate(
        &mut self,
        shift: &Shift,
    ) -> Result<Result<Investigated, String>, Infallible> {
        self.investigations += 1;
        let within = self.between(Sides { good: &shift.good, bad: &shift.bad });
        let culprits = within.filter(|(_, ratio)| *ratio > 1.01).map(|(c, _)| c.to_string());
        let (id, verdict) = (shift.bad.clone(), Some(Verdict::Found));
        Ok(Ok(Investigated {
            id,
            verdict,
            culprits: culprits.collect(),
            details: Default::default(),
        }))
    }

    async fn store(&mut self, _: &mut Track) -> Result<(), Infallible> {
        Ok(())
    }

    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }
}

fn track() -> Track {
    Track::new("main".into(), "b".into(), Metric::Wall, ("0".into(), String::new()))
}

fn follow(
    branches: &mut [Branch],
    mut tracks: Vec<Track>,
    commits: impl Iterator<Item = usize>,
) -> Vec<Track> {
    let policy = Policy {
        min_effect: 0.01,
        alpha: 0.01 / tracks.len() as f64,
        quick_check_layouts: QUICK_CHECK,
    };
    for commit in commits {
        for (index, site) in branches.iter_mut().enumerate() {
            let known = Vec::from_iter(tracks.iter().flat_map(|track| track.shifts.clone()));
            let mut lookout = Lookout { site, policy, track: &mut tracks[index] };
            block_on(lookout.observe(commit.to_string(), String::new())).unwrap();
            block_on(lookout.settle(&known)).unwrap();
        }
    }
    tracks
}

fn standings(track: &Track) -> Vec<(&str, Standing)> {
    track.shifts.iter().map(|shift| (&*shift.bad, shift.standing)).collect()
}

/// Twenty benchmarks over 500 commits. Every other one gets 3% slower at two commits of its own.
fn suite(trace: &'static [f64], seed: u64) {
    let branch = |number: u64| {
        let jump =
            |half: usize| (1 + 240 * half + (uniform((seed, number, half)) * 220.0) as usize, 1.03);
        let jumps = if number.is_multiple_of(2) { vec![jump(0), jump(1)] } else { Vec::new() };
        Branch::new(Farm { bias: 0.005, ..Farm::new(trace, 100 * seed + number) }, jumps)
    };
    let mut branches: Vec<Branch> = (0..20).map(branch).collect();
    let tracks = follow(&mut branches, vec![track(); 20], 1..=500);
    let (mut false_alarms, mut delays) = (0, Vec::new());
    for (branch, track) in branches.iter().zip(&tracks) {
        let mut found = Vec::new();
        for shift in &track.shifts {
            let jumps = branch.between(Sides { good: &shift.good, bad: &shift.bad });
            let jumps: Vec<usize> = jumps.map(|(commit, _)| commit).collect();
            false_alarms += usize::from(jumps.is_empty());
            delays.extend(jumps.iter().map(|jump| shift.point as usize - jump));
            found.extend(jumps.into_iter().filter(|_| shift.is_open()));
        }
        assert_eq!(found, Vec::from_iter(branch.changes.iter().map(|(commit, _)| *commit)));
    }
    let total = |count: fn(&Branch) -> usize| branches.iter().map(count).sum::<usize>();
    delays.sort_unstable();
    println!(
        "seed {seed}: {} jumps found, {} commits late at the median and {} at most; {false_alarms} \
         false alarms; {} investigations; {} runs for each commit and benchmark",
        delays.len(),
        delays[delays.len() / 2],
        delays[delays.len() - 1],
        total(|branch| branch.investigations),
        total(|branch| branch.runs as usize) / 10_000,
    );
    assert!(false_alarms <= 1);
    assert!(total(|branch| branch.investigations) <= delays.len() + false_alarms);
}

#[test]
fn each_jump_of_a_suite_is_found_once_and_little_else() {
    suite(&CALM, 0);
    suite(&NOISY, 0);
}

#[test]
#[ignore = "takes a minute"]
fn twenty_suites() {
    for (name, trace) in [("calm", &CALM), ("noisy", &NOISY)] {
        println!("{name}");
        (1..=10).for_each(|seed| suite(trace, seed));
    }
}

#[test]
fn creep_that_no_one_commit_shows_is_found() {
    for seed in 0..10 {
        let changes = (50..200).map(|commit| (commit, 1.0003)).collect();
        let tracks =
            follow(&mut [Branch::new(Farm::new(&CALM, seed), changes)], vec![track()], 1..=220);
        let found: f64 = tracks[0].open_shifts().map(|shift| shift.effect.ratio).product();
        assert!((1.025..1.065).contains(&found), "seed {seed}: {found}");
    }
    let changes = Vec::from_iter((5..9).map(|commit| (commit, 1.003)).chain([(12, 1.05)]));
    let tracks = follow(&mut [Branch::exact(&changes)], vec![track()], 1..=14);
    let shapes = Vec::from_iter(tracks[0].shifts.iter().map(|shift| shift.shape.clone()));
    assert_eq!(shapes, [Shape::Creep("5".into()), Shape::Step("12".into())]);
}

#[test]
fn a_commit_that_slows_several_benchmarks_is_investigated_once_and_hides_no_other() {
    // Only commit 9 is measured, so all shifts have the same ends.
    let cases: [(&[_], usize, &[&str]); 7] = [
        (&[(3, 1.2), (5, 1.1)], 1, &["3", "5"]),
        (&[(3, 1.05)], 0, &["3"]),
        (&[(3, 1.05), (5, 1.3)], 0, &["3", "5"]),
        (&[(3, 1.2), (4, 1.02)], 1, &["3", "4"]),
        (&[(7, 1.1)], 1, &["7"]),
        (&[(1, 1.008), (2, 1.008)], 1, &[]),
        (&[(1, 1.009), (8, 1.009)], 0, &[]),
    ];
    let mut branches = cases.map(|(changes, ..)| Branch::exact(changes));
    let tracks = follow(&mut branches, vec![track(); cases.len()], 9..=9);
    for ((branch, track), (changes, investigations, culprits)) in
        branches.iter().zip(tracks).zip(cases)
    {
        assert_eq!(branch.investigations, investigations, "{changes:?}");
        assert_eq!(track.shifts[0].culprits(), culprits);
        assert_eq!(track.notices.len(), investigations);
    }
}

#[test]
fn a_failing_commit_never_becomes_the_measure_of_what_is_right() {
    let mut branches = [Branch::exact(&[(2, 2.0), (5, 0.5), (7, 2.0)])];
    let failing = Track { metric: Metric::PassFail, ..track() };
    let mut track = follow(&mut branches, vec![failing], 1..=9).remove(0);
    assert_eq!(standings(&track), [("2", Standing::Recovered), ("7", Standing::Open)]);
    assert_eq!((&*track.anchor.commit, branches[0].investigations), ("5", 2));
    watch::accept(&mut track, "7".into());
    assert_eq!(follow(&mut branches, vec![track], 10..=10)[0].anchor.commit, "7");
}

#[test]
fn a_slowdown_is_open_until_it_is_accepted_or_won_back() {
    let changes = [(2, 1.1), (4, 1.2), (5, 1.5), (6, 1.0 / 1.2), (8, 1.3)];
    let (mut branches, mut first) = ([Branch::exact(&changes)], track());
    assert_eq!(watch::accept(&mut first, "2".into()), 0);
    let mut track = follow(&mut branches, vec![first], 1..=9).remove(0);
    assert_eq!(branches[0].investigations, 3);
    assert_eq!(watch::accept(&mut track, "8".into()), 1);
    use Standing::*;
    let expected =
        [("2", Accepted), ("4", Recovered), ("5", Open), ("6", Improvement), ("8", Accepted)];
    assert_eq!(standings(&track), expected);
}

#[test]
fn a_track_goes_on_when_its_anchor_can_no_longer_be_compared_and_owns_up_to_the_gap() {
    let branch = Branch { new_output: 3, ..Branch::exact(&[(4, 1.1)]) };
    let mut track = follow(&mut [branch], vec![track()], 1..=8).remove(0);
    let broken = track.points.iter().filter(|point| matches!(point.reading, Reading::Broken(_)));
    assert_eq!(Vec::from_iter(broken.map(|point| point.number)), [3, 4]);
    assert_eq!(track.shifts[0].culprits(), ["4"]);
    assert_eq!([&track.gaps[0].before, &track.gaps[0].after], ["2", "3"]);
    assert!(track.is_in_doubt() && track.notices.len() == 2);
    watch::accept(&mut track, "3".into());
    assert!(!track.is_in_doubt());
}
