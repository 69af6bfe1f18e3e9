//! Follows benchmarks along a branch: which commits to compare, for how long, and what that means.
//!
//! Each commit gets a quick check against the anchor. Quick checks only raise a suspicion, alone or
//! together. Fresh pairs then prove or dismiss it, and all those proofs share one allowance of
//! error, however many benchmarks and commits there are. A proven shift moves the anchor, so it is
//! never seen twice.
//!
//! All that it knows is in the [`Track`], which is stored after each decision. So a watch that is
//! killed at any moment carries on from there.

mod reading;
mod settling;

use std::time::SystemTime;

use perfsect_model::{
    Sides,
    finding::{Effect, Estimate, Verdict},
    history::CommitId,
    spec::{ComparisonLength, Metric},
    watch::{Anchor, Gap, Investigated, MAX_POINTS, Point, Reading, Shift, Standing, Topic, Track},
};
pub use settling::accept;

/// A commit that looks different, but not enough for a proof, gets up to this many quick checks.
const MAX_QUICK_CHECKS: usize = 3;

/// After this many commits in a row that cannot be compared with the anchor, it may be the anchor
/// that no longer fits: the program prints something else now, or builds in another way.
const BROKEN_BEFORE_DOUBT: usize = 3;

/// An improvement is held against this many of the latest open slowdowns.
const MAX_RECOVERIES: usize = 4;

#[derive(Clone, Copy)]
pub struct Policy {
    pub min_effect: f64,
    /// The chance that this track ever raises a false alarm.
    pub alpha: f64,
    /// How many layouts a quick check takes.
    pub quick_check_layouts: usize,
}

/// How two commits compare.
pub enum CommitComparison {
    Measured { verdict: Verdict, effect: Option<Effect>, estimate: Estimate },
    Broken(String),
}

impl CommitComparison {
    fn verdict(&self) -> Verdict {
        match self {
            Self::Measured { verdict, .. } => *verdict,
            Self::Broken(_) => Verdict::Inconclusive,
        }
    }

    fn is_no_worse(&self) -> bool {
        matches!(self.verdict(), Verdict::NoChange | Verdict::Improved)
    }
}

/// One benchmark's way to a repository and a farm.
// Nothing here is sent to another thread.
#[allow(async_fn_in_trait)]
pub trait Site {
    type Error;

    async fn compare(
        &mut self,
        ends: Sides<&str>,
        extent: ComparisonLength,
        alpha: f64,
    ) -> Result<CommitComparison, Self::Error>;

    /// Those of these commits that lie between the ends, oldest first, each after its first parent.
    fn within(&self, commits: &[&str], ends: Sides<&str>) -> Vec<Sides<CommitId>>;

    /// Finds the culprits, or says why it cannot start. Asked again about the same shift, it must
    /// give the same investigation.
    async fn investigate(
        &mut self,
        shift: &Shift,
    ) -> Result<Result<Investigated, String>, Self::Error>;

    async fn store(&mut self, track: &mut Track) -> Result<(), Self::Error>;

    fn now(&self) -> SystemTime;
}

pub struct Lookout<'a, S> {
    pub site: &'a mut S,
    pub policy: Policy,
    pub track: &'a mut Track,
}

impl<S: Site> Lookout<'_, S> {
    /// Adds a point for the next commit, and a shift if one is proven there.
    pub async fn observe(&mut self, commit: CommitId, subject: String) -> Result<(), S::Error> {
        let failure = self.lasting_failure();
        let reading = self.quick_check(&commit).await?;
        let points = &mut self.track.points;
        let number = points.last().map_or(0, |last| last.number + 1);
        points.push(Point { number, commit: commit.clone(), subject, reading });
        points.drain(..points.len().saturating_sub(MAX_POINTS));
        self.leave_broken_anchor().await?;
        match failure {
            Some(failure) => self.look_for_fix(failure, commit, number).await?,
            None if reading::is_suspicious(self.track, self.policy.min_effect) => {
                self.examine(commit, number).await?;
            }
            None => {}
        }
        self.site.store(self.track).await
    }

    async fn quick_check(&mut self, commit: &str) -> Result<Reading, S::Error> {
        let Anchor { commit: anchor, level, .. } = &self.track.anchor;
        let (ends, extent) = (
            Sides { good: &**anchor, bad: commit },
            ComparisonLength::QuickCheck(self.policy.quick_check_layouts),
        );
        let mut checks = Vec::new();
        loop {
            match self.site.compare(ends, extent, self.policy.alpha).await? {
                CommitComparison::Measured { estimate, .. } => checks.push(estimate),
                CommitComparison::Broken(why) => return Ok(Reading::Broken(why)),
            }
            let seen = reading::mean(&checks);
            if checks.len() == MAX_QUICK_CHECKS
                || !reading::is_doubtful(seen, self.policy.min_effect)
            {
                return Ok(Reading::QuickCheck(Estimate { value: level + seen.value, ..seen }));
            }
        }
    }

    /// If the last few commits can be compared with each other, the track goes on from the first of
    /// them that can, and leaves a gap.
    async fn leave_broken_anchor(&mut self) -> Result<(), S::Error> {
        let Track { points, anchor, .. } = &*self.track;
        let latest = &points[points.len().saturating_sub(BROKEN_BEFORE_DOUBT)..];
        let is_broken =
            |point: &Point| point.number >= anchor.since && point.reading.estimate().is_none();
        let [earlier @ .., last] = latest else { return Ok(()) };
        if latest.len() < BROKEN_BEFORE_DOUBT || !latest.iter().all(is_broken) {
            return Ok(());
        }
        let measured = points
            .iter()
            .rev()
            .find_map(|point| Some((&point.commit, point.reading.estimate()?.value)));
        let (before, level) = measured.unwrap_or((&anchor.commit, anchor.level));
        for Point { commit, reading, .. } in earlier {
            let (ends, extent) = (
                Sides { good: &**commit, bad: &*last.commit },
                ComparisonLength::QuickCheck(self.policy.quick_check_layouts),
            );
            let compared = self.site.compare(ends, extent, self.policy.alpha).await?;
            let (CommitComparison::Measured { estimate, .. }, Reading::Broken(why)) =
                (compared, reading)
            else {
                continue;
            };
            let gap = Gap { before: before.clone(), after: commit.clone(), why: why.clone() };
            self.track.anchor = Anchor { commit: commit.clone(), level, since: last.number };
            self.track.announce(Topic::Gap(gap.clone()));
            self.track.gaps.push(gap);
            self.revise(Reading::QuickCheck(Estimate {
                value: level + estimate.value,
                ..estimate
            }));
            break;
        }
        Ok(())
    }

    fn revise(&mut self, reading: Reading) {
        self.track.points.last_mut().expect("a point has just been added").reading = reading;
    }

    async fn examine(&mut self, commit: CommitId, number: u64) -> Result<(), S::Error> {
        let anchor = self.track.anchor.clone();
        let proven = self.prove(Sides { good: &anchor.commit, bad: &commit }).await?;
        let checked = self.track.points.last().and_then(|last| last.reading.estimate());
        let (verdict, effect, seen) = match proven {
            CommitComparison::Measured { verdict, effect, estimate } => {
                (verdict, effect, Estimate { value: anchor.level + estimate.value, ..estimate })
            }
            CommitComparison::Broken(_) => {
                (Verdict::Inconclusive, None, checked.expect("it is suspicious"))
            }
        };
        self.revise(if verdict == Verdict::Inconclusive {
            Reading::Unsettled(seen)
        } else {
            Reading::Examined(seen)
        });
        let (effect, standing) = match (effect, verdict) {
            (Some(effect), Verdict::Found) => (effect, Standing::New),
            (Some(effect), Verdict::Improved) => (effect, Standing::Improvement),
            _ => return Ok(()),
        };
        if standing == Standing::Improvement {
            self.recover(effect, &commit).await?;
        }
        self.track.shifts.push(Shift {
            good: anchor.commit,
            bad: commit.clone(),
            point: number,
            effect,
            shape: reading::shape(self.track),
            standing,
            found: self.site.now(),
            investigation: None,
        });
        // What the anchor does counts as right, so a commit that fails must not become one.
        if self.track.metric != Metric::PassFail || standing == Standing::Improvement {
            self.track.anchor = Anchor { commit, level: seen.value, since: number + 1 };
        }
        Ok(())
    }

    /// Closes the open slowdowns that an improvement has won back, the latest first.
    async fn recover(&mut self, improvement: Effect, commit: &str) -> Result<(), S::Error> {
        let shifts = self.track.shifts.iter().enumerate().rev();
        let open =
            shifts.filter(|(_, shift)| shift.standing == Standing::Open).take(MAX_RECOVERIES);
        let mut gain = 1.0 / improvement.ratio;
        for (index, shift) in open.map(|(index, shift)| (index, shift.clone())).collect::<Vec<_>>()
        {
            let seems_to = gain * (1.0 + self.policy.min_effect) >= shift.effect.ratio;
            let may = gain * improvement.ratio / improvement.low >= shift.effect.low;
            if seems_to
                || may && self.prove(Sides { good: &shift.good, bad: commit }).await?.is_no_worse()
            {
                (self.track.shifts[index].standing, gain) =
                    (Standing::Recovered, gain / shift.effect.ratio);
            }
        }
        Ok(())
    }

    /// For `pass-fail`, the shift that has left the anchor behind. Once the user has accepted it,
    /// what its bad end does is right.
    fn lasting_failure(&mut self) -> Option<usize> {
        let Track { shifts, anchor, points, metric, .. } = &mut *self.track;
        let shift = shifts
            .last()
            .filter(|shift| *metric == Metric::PassFail && shift.good == anchor.commit)?;
        if shift.standing == Standing::Accepted {
            let since = points.last().map_or(0, |last| last.number + 1);
            *anchor = Anchor { commit: shift.bad.clone(), level: anchor.level, since };
        }
        shift.is_open().then_some(shifts.len() - 1)
    }

    async fn look_for_fix(
        &mut self,
        failure: usize,
        commit: CommitId,
        number: u64,
    ) -> Result<(), S::Error> {
        let Anchor { commit: anchor, level, .. } = self.track.anchor.clone();
        let halfway = level + self.track.shifts[failure].effect.ratio.ln() / 2.0;
        let seen = self.track.points.last().and_then(|last| last.reading.estimate());
        if seen.is_some_and(|seen| seen.value < halfway)
            && self.prove(Sides { good: &anchor, bad: &commit }).await?.is_no_worse()
        {
            self.track.shifts[failure].standing = Standing::Recovered;
            self.track.anchor = Anchor { commit, level, since: number + 1 };
        }
        Ok(())
    }

    /// The kth proof may err with probability α / k(k+1), and those add up to α.
    async fn prove(&mut self, ends: Sides<&str>) -> Result<CommitComparison, S::Error> {
        self.track.proofs += 1;
        let count = f64::from(self.track.proofs);
        self.site
            .compare(
                ends,
                ComparisonLength::UntilProven,
                self.policy.alpha / (count * (count + 1.0)),
            )
            .await
    }
}
