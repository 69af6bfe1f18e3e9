//! What becomes of a proven slowdown: it is put down to known commits, or else investigated.

use perfsect_model::{
    Sides,
    finding::Verdict,
    history::CommitId,
    watch::{Investigated, Shift, Standing, Topic, Track},
};

use super::{Lookout, Site};

/// With more known commits than this in a shift, a bisection is the cheaper way.
const MAX_EXPLANATIONS: usize = 4;

impl<S: Site> Lookout<'_, S> {
    /// Settles each new slowdown. `known` are the shifts of all benchmarks.
    pub async fn settle(&mut self, known: &[Shift]) -> Result<(), S::Error> {
        while let Some(index) = self.track.shifts.iter().position(|s| s.standing == Standing::New) {
            let mut shift = self.track.shifts[index].clone();
            let culprits = self.explain(&shift, known).await?;
            let has_found_them =
                |other: &&Shift| other.culprits().iter().any(|c| culprits.contains(c));
            // It would fare no better for this benchmark, and a whole suite often shifts at once.
            let has_tried_in_vain = |other: &&Shift| {
                let is_same = (&other.good, &other.bad) == (&shift.good, &shift.bad);
                is_same
                    && other.investigation.as_ref().is_some_and(|tried| tried.verdict.is_some())
                    && other.culprits().is_empty()
            };
            let earlier =
                known.iter().rfind(has_found_them).or_else(|| known.iter().find(has_tried_in_vain));
            let earlier = earlier.and_then(|other| other.investigation.clone());
            shift.investigation = match earlier {
                Some(earlier) => Some(Investigated { culprits: culprits.clone(), ..earlier }),
                None if culprits.is_empty() => self.investigate(&shift).await?,
                None => None,
            };
            let culprits = if culprits.is_empty() { shift.culprits() } else { &culprits };
            let is_accepted =
                !culprits.is_empty() && culprits.iter().all(|c| self.track.accepted.contains(c));
            shift.standing = if is_accepted { Standing::Accepted } else { Standing::Open };
            self.track.shifts[index] = shift;
            self.site.store(self.track).await?;
        }
        Ok(())
    }

    async fn investigate(&mut self, shift: &Shift) -> Result<Option<Investigated>, S::Error> {
        let investigated = self.site.investigate(shift).await?;
        self.track.announce(match &investigated {
            Ok(investigated) => Topic::Investigation(investigated.id.clone()),
            Err(why) => Topic::Failure(why.clone()),
        });
        Ok(investigated.ok())
    }

    /// The known or accepted commits that are proven to slow this benchmark, if the stretches around
    /// them are proven not to. Otherwise none.
    async fn explain(&mut self, shift: &Shift, known: &[Shift]) -> Result<Vec<CommitId>, S::Error> {
        let commits = known.iter().flat_map(Shift::culprits).chain(&self.track.accepted);
        let commits = Vec::from_iter(commits.map(String::as_str));
        let jumps = self.site.within(&commits, Sides { good: &shift.good, bad: &shift.bad });
        let (mut culprits, mut stretches, mut from) = (Vec::new(), Vec::new(), &*shift.good);
        for Sides { good: parent, bad: commit } in
            jumps.iter().filter(|_| jumps.len() <= MAX_EXPLANATIONS)
        {
            let is_the_whole = (parent, commit) == (&shift.good, &shift.bad);
            if is_the_whole
                || self.prove(Sides { good: parent, bad: commit }).await?.verdict()
                    == Verdict::Found
            {
                culprits.push(commit.clone());
                stretches
                    .push(Sides { good: std::mem::replace(&mut from, commit), bad: &**parent });
            }
        }
        stretches.push(Sides { good: from, bad: &shift.bad });
        for stretch in stretches.into_iter().filter(Sides::differ) {
            if culprits.is_empty() || !self.prove(stretch).await?.is_no_worse() {
                return Ok(Vec::new());
            }
        }
        Ok(culprits)
    }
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
