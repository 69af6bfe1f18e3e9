//! Proving a guess in the runs that compare the ends.

use perfsect_search::{
    Answer, Comparison, Subset,
    attribution::{Attributed, Attribution, OTHERS, SUSPECT, Suspect},
};

use crate::{
    assert_mostly,
    farm::{Farm, Program, slowed_by},
    mean, over_seeds,
};

#[derive(Debug)]
struct Tested {
    answer: Option<Attributed>,
    ends: Answer,
    runs: u64,
}

impl Tested {
    fn suspect(&self) -> Option<Suspect> {
        if let Some(Attributed::Proven(suspect)) = self.answer { Some(suspect) } else { None }
    }
}

fn test(farm: &Farm, program: &impl Program) -> Tested {
    let mut ends = Comparison::new(farm.settings);
    let mut attribution = Attribution::new(farm.settings, &mut ends);
    let runs = farm.drive(&mut attribution, program, "guess").runs;
    Tested { answer: attribution.answer(), ends: ends.answer(), runs }
}

#[test]
fn a_right_guess_at_a_large_slowdown_takes_about_thirty_runs() {
    let results = over_seeds(300, |farm| test(&farm, &slowed_by(&[(SUSPECT, 1.8)])));
    assert_mostly(98, &results, |r| r.suspect().is_some_and(|suspect| suspect.share > 0.8));
    let covers = |Suspect { effect, .. }| (effect.low..=effect.high).contains(&1.8f64.ln());
    assert_mostly(97, &results, |r| r.suspect().is_some_and(covers));
    let runs = mean(&results, |r| r.runs as f64);
    assert!(runs < 42.0, "{runs}");
}

#[test]
fn a_right_guess_at_a_small_slowdown_is_proven_too() {
    let results = over_seeds(100, |farm| test(&farm, &slowed_by(&[(SUSPECT, 1.05)])));
    // A guess that is moot at first is tried again once the ends are proven.
    assert_mostly(85, &results, |r| r.answer != Some(Attributed::Refuted));
    assert_mostly(70, &results, |r| r.suspect().is_some());
}

#[test]
fn an_innocent_is_refuted_quickly_and_the_ends_keep_its_runs() {
    for (ratio, max_runs) in [(1.8, 24.0), (1.05, 500.0)] {
        let results = over_seeds(300, |farm| test(&farm, &slowed_by(&[(OTHERS, ratio)])));
        assert_mostly(100, &results, |r| r.suspect().is_none() && r.ends != Answer::Better);
        let runs = mean(&results, |r| r.runs as f64);
        assert!(runs < max_runs, "{ratio}: {runs}");
    }
}

#[test]
fn half_of_a_slowdown_does_not_pass_for_all_of_it() {
    let two = slowed_by(&[(SUSPECT, 1.3), (OTHERS, 1.3)]);
    assert_mostly(99, &over_seeds(300, |farm| test(&farm, &two)), |r| r.suspect().is_none());
}

#[test]
fn a_suspect_that_shows_only_one_way_is_refuted() {
    for needed in [1, 2] {
        let program = |variant: &Subset, _| Some(0.4 * f64::from(variant.len() >= needed));
        let results = over_seeds(300, |farm| test(&farm, &program));
        assert_mostly(100, &results, |r| r.answer == Some(Attributed::Refuted));
    }
}

#[test]
fn nothing_is_proven_of_equal_programs_or_of_luck_of_layout() {
    for bias in [0.0, 0.2] {
        let results = over_seeds(300, |farm| test(&Farm { bias, ..farm }, &slowed_by(&[])));
        assert_mostly(99, &results, |r| r.answer.is_some() && r.suspect().is_none());
    }
}

#[test]
fn a_mix_that_breaks_leaves_the_ends_unharmed() {
    let program = |variant: &Subset, _| (variant.len() != 1).then_some(0.0);
    let tested = test(&crate::farm(0), &program);
    assert_eq!((tested.answer, tested.ends), (Some(Attributed::Refuted), Answer::Undecided));
}
