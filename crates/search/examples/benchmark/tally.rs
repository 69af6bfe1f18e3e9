//! The results of seeded trials.

use crate::farm::Farm;

#[derive(Default)]
pub struct Trial {
    /// It named the culprits and nothing else, or said by itself that there is no change.
    pub right: bool,
    /// It named an innocent.
    pub wrong: bool,
    pub runs: u64,
    /// The part of the runs that compared the ends.
    pub ends: u64,
    pub builds: u64,
    /// Of builds, after the ends.
    pub rounds: u64,
    pub seconds: f64,
}

pub struct Tally(Vec<Trial>);

impl Tally {
    pub fn of(trace: &'static [f64], trials: u64, trial: impl Fn(Farm) -> Trial) -> Self {
        Self((0..trials).map(|seed| trial(Farm::new(trace, seed))).collect())
    }

    pub fn mean(&self, value: impl Fn(&Trial) -> f64) -> f64 {
        self.0.iter().map(value).sum::<f64>() / self.0.len() as f64
    }

    pub fn max(&self, value: impl Fn(&Trial) -> u64) -> u64 {
        self.0.iter().map(value).max().unwrap_or(0)
    }

    pub fn percent_right(&self) -> f64 {
        100.0 * self.mean(|trial| f64::from(trial.right))
    }

    pub fn runs(&self) -> f64 {
        self.mean(|trial| trial.runs as f64)
    }

    /// Right / wrong, then mean runs.
    pub fn verdicts(&self) -> String {
        let wrong = 100.0 * self.mean(|trial| f64::from(trial.wrong));
        format!("{:.1} / {wrong:.1}%, {:.0}", self.percent_right(), self.runs())
    }
}
