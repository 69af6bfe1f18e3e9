//! Guesses the object and the function from profiles of the ends, and proves the guess directly.
//!
//! The proof runs in the same blocks as the comparison of the ends, and stands for the object too.
//! If there is no guess, or it is wrong or leaves a large rest, the levels search as usual.

use perfsect_model::{Digest, Side, spec::Level, task::Layout};
use perfsect_search::{
    Layouts, Subset,
    attribution::{Attributed, Attribution, OTHERS, SUSPECT, Suspect},
};

use super::{
    bench::Bench,
    function,
    hotspots::{Leader, Profiles},
    object::DifferingObjects,
};
use crate::farm::{
    linking::Variant,
    timing::{Comparing, Seen, Stake},
};

/// A guess that fresh pairs have proven.
#[derive(Clone, Copy)]
pub struct Guess {
    /// Among the [`DifferingObjects`].
    pub object: usize,
    /// Which function of it, in which objects. None if only the object was guessed.
    pub function: Option<Digest>,
    pub suspect: Suspect,
}

/// What is known before any level searches.
#[derive(Default)]
pub struct Guessing {
    pub profiles: Profiles,
    pub proven: Option<Guess>,
    is_refuted: bool,
}

impl Guessing {
    /// One binary has one layout, and an exact metric needs only a few pairs anyway. A user who
    /// names a culprit has made the guess.
    pub fn is_possible(bench: &Bench, objects: &DifferingObjects) -> bool {
        bench.layouts == Layouts::Varied
            && bench.bisect.from.is_none()
            && bench.linker.why_unmixable().is_none()
            && (objects.len() > 1 || bench.reaches(Level::Function))
    }

    /// Profiles the ends, and tests the guess if there is one. `ratio` is their slowdown as far as
    /// it is known. They may be tried again once that is known better.
    pub async fn attempt(
        &mut self,
        bench: &Bench<'_>,
        objects: &DifferingObjects,
        ends: &mut Comparing,
        ratio: f64,
    ) {
        if self.profiles.runs() == 0 {
            self.profiles.sample_more(bench, objects.blobs(bench)).await;
        }
        self.profiles.calibrate(bench, ratio);
        if self.proven.is_some() || self.is_refuted || !Self::is_possible(bench, objects) {
            return;
        }
        let Some(object) = self.leading_object(bench, objects, ends, ratio).await else { return };
        let scope = objects.scope_of(bench, object, ratio);
        let inside = match bench.reaches(Level::Function) {
            true => function::guess(bench, &scope, &self.profiles).await,
            false => None,
        };
        let (function, [added, removed]) = match inside {
            Some((function, variants)) => (Some(function), variants),
            None if objects.len() > 1 => (None, objects.both_ways(bench, object)),
            None => return,
        };
        match prove(bench, ends, &added, &removed).await {
            Some(Attributed::Proven(suspect)) => {
                self.proven = Some(Guess { object, function, suspect });
            }
            Some(Attributed::Moot) => {}
            Some(Attributed::Refuted) | None => self.is_refuted = true,
        }
    }

    /// Samples until the profiles show a leader or show that there is none, but for no more runs than
    /// the ends have taken. A small slowdown needs many samples.
    async fn leading_object(
        &mut self,
        bench: &Bench<'_>,
        objects: &DifferingObjects,
        ends: &Comparing,
        ratio: f64,
    ) -> Option<usize> {
        loop {
            let runs = self.profiles.runs();
            match self.profiles.leader(objects.seconds(&self.profiles)) {
                Leader::Clear(object) => return Some(object),
                Leader::Unclear if (1..ends.seen.values.len()).contains(&(runs as usize)) => {
                    self.profiles.sample_more(bench, objects.blobs(bench)).await;
                    if self.profiles.runs() == runs {
                        return None;
                    }
                    self.profiles.calibrate(bench, ratio);
                }
                Leader::Unclear | Leader::Nobody => return None,
            }
        }
    }
}

/// `added` is the good end with the suspect, and `removed` the bad end without it.
async fn prove(
    bench: &Bench<'_>,
    ends: &mut Comparing,
    added: &Variant,
    removed: &Variant,
) -> Option<Attributed> {
    let (timing, [good, bad]) = (&bench.timing, Side::BOTH.map(Variant::end));
    let build = async |subset: &Subset, layout: Layout| {
        let variant = match (subset.contains(SUSPECT), subset.contains(OTHERS)) {
            (false, false) => &good,
            (true, false) => added,
            (false, true) => removed,
            (true, true) => &bad,
        };
        bench.linker.link(variant, layout).await
    };
    let settings = timing.settings(bench.layouts, Stake::Claim);
    let mut attribution = Attribution::new(settings, &mut ends.comparison);
    let (mut seen, patience) = (Seen::default(), timing.patience());
    seen.names.clone_from(&ends.seen.names);
    timing.drive(&mut attribution, &mut seen, &build, |_, seen| seen.blocks >= patience).await;
    let answer = attribution.answer();
    if matches!(answer, Some(Attributed::Proven(_))) {
        timing.lab.refund_claim(settings.seed);
    }
    ends.seen.add_timed(seen);
    answer
}
