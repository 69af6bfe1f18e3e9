//! Prices a build against the runs that would make surer of it.

/// One builder's chance of building in the wrong span is kept between these. Beyond them, one
/// cost grows fast while the other hardly falls.
const MIN_RISK: f64 = 0.02;
const MAX_RISK: f64 = 0.075;

/// About this many nats of evidence are gathered for each build.
const NATS_PER_BUILD: f64 = 6.0;

#[derive(Default)]
pub(super) struct Prices {
    builds: f64,
    build_seconds: f64,
    pairs: f64,
    timing_seconds: f64,
}

impl Prices {
    pub(super) fn built(&mut self, seconds: f64) {
        self.builds += 1.0;
        self.build_seconds += usable(seconds);
    }

    pub(super) fn timed(&mut self, pairs: usize, seconds: f64) {
        self.pairs += pairs as f64;
        self.timing_seconds += usable(seconds);
    }

    /// The chance of a wrong span at which to stop measuring and build. A nat divides it by e and
    /// a wrong span wastes a build on each of the `builders`, so it is the price of a nat in those.
    pub(super) fn risk(&self, builders: usize) -> f64 {
        let nat = self.timing_seconds / NATS_PER_BUILD / self.build_seconds.max(f64::MIN_POSITIVE);
        nat.clamp(MIN_RISK, MAX_RISK) / builders as f64
    }

    pub(super) fn pairs_per_build(&self) -> f64 {
        (self.pairs + 4.0) / (self.builds + 1.0)
    }
}

fn usable(seconds: f64) -> f64 {
    if seconds.is_finite() { seconds.max(0.0) } else { 0.0 }
}
