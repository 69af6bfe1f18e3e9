//! Follows benchmarks along a branch: which commits to compare, for how long, and what that means.
//!
//! Each commit gets a glance against the anchor. Glances only raise a suspicion, alone or together.
//! Fresh pairs then prove or dismiss it, and all those proofs share one allowance of error, however
//! many benchmarks and commits there are. A proven shift moves the anchor, so it is never seen twice.
//!
//! All that it knows is in the [`Track`], which is stored after each decision. So a watch that is
//! killed at any moment carries on from there.

mod reading;

use std::time::SystemTime;

use perfsect_model::{
    Sides,
    finding::{Effect, Estimate, Verdict},
    history::CommitId,
    spec::Gauge,
    status::watch::{Anchor, Investigated, MOST_POINTS, Point, Reading, Shift, Standing, Track},
};

/// A commit that looks different, but not enough for a proof, gets up to this many glances.
const MOST_GLANCES: usize = 3;

/// After this many commits in a row that cannot be compared with the anchor, it may be the anchor
/// that no longer fits: the program prints something else now, or builds in another way.
const BROKEN_BEFORE_DOUBT: usize = 3;

/// Of the known culprits in a shift, the latest this many are tried as its explanation.
const MOST_EXPLANATIONS: usize = 4;

#[derive(Clone, Copy)]
pub struct Policy {
    pub min_effect: f64,
    /// The chance that this track ever raises a false alarm.
    pub alpha: f64,
    /// How many layouts a glance takes.
    pub glance: usize,
}

/// How two commits compare.
pub enum Gauged {
    Measured { verdict: Verdict, effect: Option<Effect>, estimate: Estimate },
    Broken(String),
}

/// One benchmark's way to a repository and a farm.
// Nothing here is sent to another thread.
#[allow(async_fn_in_trait)]
pub trait Site {
    type Error;

    async fn gauge(
        &mut self,
        ends: Sides<&str>,
        gauge: Gauge,
        alpha: f64,
    ) -> Result<Gauged, Self::Error>;

    /// The first parent of `commit`, if that lies after the good end and up to the bad one.
    fn parent_within(&self, commit: &str, ends: Sides<&str>) -> Option<CommitId>;

    /// Finds the culprits, and tells whoever wants to know. Asked again about the same shift, it
    /// must give the same investigation.
    async fn investigate(&mut self, shift: &Shift) -> Result<Investigated, Self::Error>;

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
        let reading = self.glance(&commit).await?;
        let points = &mut self.track.points;
        let number = points.last().map_or(0, |last| last.number + 1);
        points.push(Point { number, commit: commit.clone(), subject, reading });
        points.drain(..points.len().saturating_sub(MOST_POINTS));
        self.leave_broken_anchor().await?;
        if reading::is_suspicious(self.track, self.policy.min_effect) {
            self.examine(commit, number).await?;
        }
        self.site.store(self.track).await
    }

    /// Explains or investigates each new slowdown. `known` are the culprits of all benchmarks, each
    /// with the investigation that found it.
    pub async fn settle(&mut self, known: &[(CommitId, Investigated)]) -> Result<(), S::Error> {
        while let Some(index) = self.track.shifts.iter().position(|s| s.standing == Standing::New) {
            let mut shift = self.track.shifts[index].clone();
            if !self.explain(&mut shift, known).await? {
                shift.investigation = Some(self.site.investigate(&shift).await?);
                let culprits = shift.culprits();
                let is_accepted = !culprits.is_empty()
                    && culprits.iter().all(|c| self.track.accepted.contains(c));
                shift.standing = if is_accepted { Standing::Accepted } else { Standing::Open };
            }
            self.track.shifts[index] = shift;
            self.site.store(self.track).await?;
        }
        Ok(())
    }

    async fn glance(&mut self, commit: &str) -> Result<Reading, S::Error> {
        let Anchor { commit: anchor, level, .. } = &self.track.anchor;
        let (ends, gauge) =
            (Sides { good: &**anchor, bad: commit }, Gauge::Glance(self.policy.glance));
        let mut glances = Vec::new();
        loop {
            match self.site.gauge(ends, gauge, self.policy.alpha).await? {
                Gauged::Measured { estimate, .. } => glances.push(estimate),
                Gauged::Broken(why) => return Ok(Reading::Broken(why)),
            }
            let seen = reading::mean(&glances);
            if glances.len() == MOST_GLANCES || !reading::is_doubtful(seen, self.policy.min_effect)
            {
                return Ok(Reading::Glanced(Estimate { value: level + seen.value, ..seen }));
            }
        }
    }

    /// If the last two commits can be compared with each other, the track goes on from them.
    async fn leave_broken_anchor(&mut self) -> Result<(), S::Error> {
        let Track { points, anchor, .. } = &mut *self.track;
        let broken = points.iter().rev().take_while(|point| point.reading.estimate().is_none());
        let is_stuck =
            broken.filter(|point| point.number >= anchor.since).count() >= BROKEN_BEFORE_DOUBT;
        let level = points.iter().rev().find_map(|point| point.reading.estimate());
        let ([.., before, last], true) = (&mut points[..], is_stuck) else { return Ok(()) };
        let ends = Sides { good: &*before.commit, bad: &*last.commit };
        let gauge = Gauge::Glance(self.policy.glance);
        if let Gauged::Measured { estimate, .. } =
            self.site.gauge(ends, gauge, self.policy.alpha).await?
        {
            let level = level.map_or(anchor.level, |level| level.value);
            *anchor = Anchor { commit: before.commit.clone(), level, since: last.number };
            last.reading = Reading::Glanced(Estimate { value: level + estimate.value, ..estimate });
        }
        Ok(())
    }

    async fn examine(&mut self, commit: CommitId, number: u64) -> Result<(), S::Error> {
        let anchor = self.track.anchor.clone();
        let proven = self.prove(Sides { good: &anchor.commit, bad: &commit }).await?;
        let Gauged::Measured { verdict, effect, estimate } = proven else { return Ok(()) };
        let level = anchor.level + estimate.value;
        if let Some(last) = self.track.points.last_mut() {
            last.reading = Reading::Examined(Estimate { value: level, ..estimate });
        }
        let (effect, standing) = match (effect, verdict) {
            (Some(effect), Verdict::Found) => (effect, Standing::New),
            (Some(effect), Verdict::Improved) => (effect, Standing::Improvement),
            _ => return Ok(()),
        };
        if standing == Standing::Improvement {
            recover(&mut self.track.shifts, effect);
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
        self.track.anchor = Anchor { commit, level, since: number + 1 };
        Ok(())
    }

    /// The kth proof may err with probability α / k(k+1), and those add up to α.
    async fn prove(&mut self, ends: Sides<&str>) -> Result<Gauged, S::Error> {
        self.track.proofs += 1;
        let count = f64::from(self.track.proofs);
        self.site.gauge(ends, Gauge::UntilProven, self.policy.alpha / (count * (count + 1.0))).await
    }

    /// Whether a commit that is known or accepted is proven to slow this benchmark too, and is not
    /// proven to fall short of the shift.
    async fn explain(
        &mut self,
        shift: &mut Shift,
        known: &[(CommitId, Investigated)],
    ) -> Result<bool, S::Error> {
        let found_by = |commit: &CommitId| known.iter().find(|(culprit, _)| culprit == commit);
        let mut candidates = Vec::new();
        for commit in self.track.accepted.iter().rev().chain(known.iter().rev().map(|(c, _)| c)) {
            let parent =
                self.site.parent_within(commit, Sides { good: &shift.good, bad: &shift.bad });
            let candidate = parent.map(|parent| (parent, commit.clone()));
            candidates.extend(candidate.filter(|candidate| !candidates.contains(candidate)));
        }
        for (parent, commit) in candidates.into_iter().take(MOST_EXPLANATIONS) {
            let proven = self.prove(Sides { good: &parent, bad: &commit }).await?;
            if let Gauged::Measured { verdict: Verdict::Found, effect: Some(effect), .. } = proven
                && effect.high * (1.0 + self.policy.min_effect) >= shift.effect.low
            {
                let is_accepted = self.track.accepted.contains(&commit);
                shift.standing = if is_accepted { Standing::Accepted } else { Standing::Open };
                shift.investigation = found_by(&commit).map(|(_, investigated)| Investigated {
                    culprits: vec![commit.clone()],
                    ..investigated.clone()
                });
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Closes the open slowdowns that an improvement can have won back, the latest first.
fn recover(shifts: &mut [Shift], improvement: Effect) {
    let mut gain = 1.0 / improvement.low;
    for shift in shifts.iter_mut().rev().filter(|shift| shift.standing == Standing::Open) {
        // Exact figures differ in their last digit when one is the other's inverse.
        if gain * (1.0 + 1e-9) >= shift.effect.low {
            (shift.standing, gain) = (Standing::Recovered, gain / shift.effect.ratio);
        }
    }
}

/// The culprits of all these tracks, for [`Lookout::settle`].
pub fn known(tracks: &[Track]) -> Vec<(CommitId, Investigated)> {
    let investigations =
        tracks.iter().flat_map(|track| &track.shifts).flat_map(|s| &s.investigation);
    investigations
        .flat_map(|found| found.culprits.iter().map(|commit| (commit.clone(), found.clone())))
        .collect()
}

/// Accepts a commit's slowdown, whether that has been found or is still to come. A shift is named
/// by its culprits, all of which must be accepted, or by its bad end. Returns how many it closed.
pub fn accept(track: &mut Track, commit: CommitId) -> usize {
    if !track.accepted.contains(&commit) {
        track.accepted.push(commit);
    }
    let is_accepted = |commit: &CommitId| track.accepted.contains(commit);
    let is_meant = |shift: &&mut Shift| match shift.culprits() {
        [] => shift.standing == Standing::Open && is_accepted(&shift.bad),
        culprits => shift.is_open() && culprits.iter().all(is_accepted),
    };
    track
        .shifts
        .iter_mut()
        .filter(is_meant)
        .map(|shift| shift.standing = Standing::Accepted)
        .count()
}
