//! Watches of simulated branches. `--nocapture` prints the figures.

use std::{convert::Infallible, time::SystemTime};

use futures::executor::block_on;
use perfsect_model::{
    Sides,
    finding::{Effect, Estimate, Verdict},
    spec::{Gauge, Metric},
    status::watch::{Investigated, Reading, Shape, Shift, Standing, Track},
};
use perfsect_search::{
    Answer, Comparison, Noise, Settings, Subset,
    watch::{self, Gauged, Lookout, Policy, Site},
};

use crate::farm::{CALM, Farm, NOISY, uniform};

const GLANCE: usize = 10;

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

    async fn gauge(
        &mut self,
        ends: Sides<&str>,
        gauge: Gauge,
        alpha: f64,
    ) -> Result<Gauged, Infallible> {
        if ends.map(|commit| commit.parse::<usize>().unwrap() >= self.new_output).differ() {
            return Ok(Gauged::Broken("other output".into()));
        }
        let truth: f64 = self.between(ends).map(|(_, ratio)| ratio.ln()).sum();
        let seed = uniform((self.farm.settings.seed, self.runs)).to_bits();
        // An investigation's first claim gets half of its error.
        let settings = Settings { alpha: alpha / 2.0, seed, ..self.farm.settings };
        let budget = match gauge {
            Gauge::Glance(layouts) => 2 * layouts as u64,
            Gauge::UntilProven => 20_000,
        };
        let mut comparison = Comparison::new(settings);
        let program = |variant: &Subset, _| Some(if variant.is_empty() { 0.0 } else { truth });
        let farm = Farm { settings, budget, ..self.farm.clone() };
        self.runs += farm.drive(&mut comparison, &program, "gauge").runs;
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
        let seen = comparison.estimate().unwrap();
        Ok(Gauged::Measured {
            verdict,
            effect,
            estimate: Estimate { value: seen.value, error: seen.error },
        })
    }

    fn parent_within(&self, commit: &str, ends: Sides<&str>) -> Option<String> {
        let [commit, good, bad] =
            [commit, ends.good, ends.bad].map(|c| c.parse::<usize>().unwrap());
        (good < commit && commit <= bad).then(|| (commit - 1).to_string())
    }

    async fn investigate(&mut self, shift: &Shift) -> Result<Investigated, Infallible> {
        self.investigations += 1;
        let within = self.between(Sides { good: &shift.good, bad: &shift.bad });
        let culprits = within.filter(|(_, ratio)| *ratio > 1.01).map(|(c, _)| c.to_string());
        Ok(Investigated { id: shift.bad.clone(), verdict: None, culprits: culprits.collect() })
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

fn follow(branches: &mut [Branch], mut tracks: Vec<Track>, commits: usize) -> Vec<Track> {
    let policy = Policy { min_effect: 0.01, alpha: 0.01 / tracks.len() as f64, glance: GLANCE };
    for commit in 1..=commits {
        for (index, site) in branches.iter_mut().enumerate() {
            let known = watch::known(&tracks);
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
        let step =
            |half: usize| (1 + 240 * half + (uniform((seed, number, half)) * 220.0) as usize, 1.03);
        let steps = if number.is_multiple_of(2) { vec![step(0), step(1)] } else { Vec::new() };
        Branch::new(Farm { bias: 0.005, ..Farm::new(trace, 100 * seed + number) }, steps)
    };
    let mut branches: Vec<Branch> = (0..20).map(branch).collect();
    let tracks = follow(&mut branches, vec![track(); 20], 500);
    let (mut false_alarms, mut delays) = (0, Vec::new());
    for (branch, track) in branches.iter().zip(&tracks) {
        let mut found = Vec::new();
        for shift in &track.shifts {
            let steps = branch.between(Sides { good: &shift.good, bad: &shift.bad });
            let steps: Vec<usize> = steps.map(|(commit, _)| commit).collect();
            false_alarms += usize::from(steps.is_empty());
            delays.extend(steps.iter().map(|step| shift.point as usize - step));
            found.extend(steps.into_iter().filter(|_| shift.is_open()));
        }
        assert_eq!(found, Vec::from_iter(branch.changes.iter().map(|(commit, _)| *commit)));
    }
    let total = |count: fn(&Branch) -> usize| branches.iter().map(count).sum::<usize>();
    delays.sort_unstable();
    println!(
        "seed {seed}: {} steps found, {} commits late at the median and {} at most; {false_alarms} \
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
fn each_step_of_a_suite_is_found_once_and_little_else() {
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
            follow(&mut [Branch::new(Farm::new(&CALM, seed), changes)], vec![track()], 220);
        let found: f64 = tracks[0].open_shifts().map(|shift| shift.effect.ratio).product();
        assert!((1.025..1.065).contains(&found), "seed {seed}: {found}");
    }
    let changes = Vec::from_iter((5..9).map(|commit| (commit, 1.003)).chain([(12, 1.05)]));
    let tracks = follow(&mut [Branch::exact(&changes)], vec![track()], 14);
    let shapes = Vec::from_iter(tracks[0].shifts.iter().map(|shift| shift.shape.clone()));
    assert_eq!(shapes, [Shape::Creep("5".into()), Shape::Step("12".into())]);
}

#[test]
fn a_commit_that_slows_several_benchmarks_is_investigated_once() {
    // In the last, the known commit is innocent; in the one before, it is not all.
    let changes: [&[_]; 4] =
        [&[(3, 1.2)], &[(3, 1.05)], &[(2, 1.008), (3, 1.008)], &[(3, 1.0), (4, 1.1)]];
    let mut branches = changes.map(Branch::exact);
    let tracks = follow(&mut branches, vec![track(); 4], 5);
    assert_eq!(branches.map(|branch| branch.investigations), [1, 0, 1, 1]);
    assert_eq!(tracks[1].shifts[0].culprits(), ["3"]);
    assert_eq!(tracks[3].shifts[0].culprits(), ["4"]);
}

#[test]
fn a_slowdown_is_open_until_it_is_accepted_or_won_back() {
    let changes = [(2, 1.1), (4, 1.2), (5, 1.5), (6, 1.0 / 1.2), (8, 1.3)];
    let (mut branches, mut first) = ([Branch::exact(&changes)], track());
    assert_eq!(watch::accept(&mut first, "2".into()), 0);
    let mut track = follow(&mut branches, vec![first], 9).remove(0);
    assert_eq!(branches[0].investigations, 3);
    assert_eq!(watch::accept(&mut track, "8".into()), 1);
    use Standing::*;
    let expected =
        [("2", Accepted), ("4", Recovered), ("5", Open), ("6", Improvement), ("8", Accepted)];
    assert_eq!(standings(&track), expected);
}

#[test]
fn a_track_goes_on_when_its_anchor_can_no_longer_be_compared() {
    let branch = Branch { new_output: 3, ..Branch::exact(&[(7, 1.1)]) };
    let track = follow(&mut [branch], vec![track()], 8).remove(0);
    let broken = track.points.iter().filter(|point| matches!(point.reading, Reading::Broken(_)));
    assert_eq!(Vec::from_iter(broken.map(|point| point.number)), [3, 4]);
    assert_eq!(standings(&track), [("7", Standing::Open)]);
    assert_eq!(track.shifts[0].good, "4");
}
