//! Two fixed variants, timed against each other again and again on fresh layouts.

use std::collections::HashSet;
use std::f64::consts::LN_2;

use perfsect_model::finding::Estimate;
use perfsect_stats::{Series, centre};

use crate::planner::{Planner, SampleUnit};
use crate::{Block, Noise, Request, RequestId, Settings, Subset};

/// A proven effect is measured on, up to this many samples, until its interval is worth showing.
const POLISH_SAMPLES: usize = 16;

/// An interval is worth showing when each end is within this fraction of the estimate.
const POLISH_WIDTH: f64 = 0.7;

/// A standard error from fewer samples than this is not believed.
const ROUGH_SAMPLES: usize = 6;

pub(crate) struct Contrast {
    pub(crate) series: Series,
    baseline: Subset,
    candidate: Subset,
    noise: Noise,
    unit: SampleUnit,
    outstanding: HashSet<RequestId>,
    layout_range: Option<(f64, f64)>,
}

impl Contrast {
    pub(crate) fn new(settings: &Settings, baseline: Subset, candidate: Subset) -> Self {
        Self {
            series: Series::new(settings.noise),
            baseline,
            candidate,
            noise: settings.noise,
            unit: SampleUnit::of(settings),
            outstanding: HashSet::new(),
            layout_range: None,
        }
    }

    /// Samples taken and on their way.
    pub(crate) fn load(&self) -> usize {
        self.series.len() + self.outstanding.len()
    }

    pub(crate) fn can_learn_more(&self) -> bool {
        self.noise != Noise::Exact || self.load() == 0
    }

    pub(crate) fn request(&mut self, planner: &mut Planner) -> Option<Request> {
        if !self.can_learn_more() {
            return None;
        }
        let (baseline, candidate) = (self.baseline.clone(), self.candidate.clone());
        let request = planner.request(baseline, candidate, self.unit, self.series.len());
        self.outstanding.insert(request.id);
        Some(request)
    }

    pub(crate) fn wants(&self, id: RequestId) -> bool {
        self.outstanding.contains(&id)
    }

    /// Ceases to wait for a request, and says whether it was waited for.
    pub(crate) fn claim(&mut self, id: RequestId) -> bool {
        self.outstanding.remove(&id)
    }

    pub(crate) fn add(&mut self, planner: &mut Planner, block: &Block) {
        let values = planner.accept(block);
        if self.unit == SampleUnit::Pair {
            values.into_iter().for_each(|value| self.series.push(block.worker, value));
        } else if let Some(value) = centre(self.noise, &values) {
            self.series.push(block.worker, value);
            if self.noise == Noise::Continuous {
                let (low, high) = self.layout_range.unwrap_or((value, value));
                self.layout_range = Some((low.min(value), high.max(value)));
            }
        }
    }

    /// Goes on with other variants, and forgets the requests for the old ones.
    pub(crate) fn redirect(&mut self, baseline: Subset, candidate: Subset) {
        (self.baseline, self.candidate) = (baseline, candidate);
        self.outstanding.clear();
    }

    /// The point estimate, or zero before the first sample.
    pub(crate) fn effect(&self) -> f64 {
        self.series.estimate().map_or(0.0, |estimate| estimate.value)
    }

    /// The estimate, once there are enough samples for its error to mean something.
    pub(crate) fn rough(&self) -> Option<Estimate> {
        let (estimate, samples) = (self.series.estimate()?, self.series.len());
        match self.noise {
            Noise::Exact => Some(estimate),
            _ if samples < ROUGH_SAMPLES => None,
            Noise::Continuous => Some(estimate),
            // Passes alone have no variance, though the next two runs might fail.
            Noise::PassFail => Some(Estimate {
                error: estimate.error.max(2.0 * LN_2 / samples as f64),
                ..estimate
            }),
        }
    }

    pub(crate) fn layout_range(&self) -> Option<(f64, f64)> {
        self.layout_range
    }

    /// Whether the interval is finite, and either narrow or not cheaply narrowed.
    pub(crate) fn is_polished(&self, alpha: f64) -> bool {
        let effect = self.effect();
        let reach = POLISH_WIDTH * effect.abs();
        let reach = if self.series.len() < POLISH_SAMPLES { reach } else { f64::MAX };
        self.series.is_above(effect - reach, alpha) && self.series.is_below(effect + reach, alpha)
    }

    /// Roughly how many more pairs prove a threshold that is `distance` from the truth.
    pub(crate) fn forecast(&self, planner: &Planner, distance: f64, alpha: f64) -> u64 {
        let samples = self.series.len() as f64;
        if self.noise == Noise::Exact {
            return u64::from(self.series.is_empty());
        }
        // Sharing the purse among gamblers costs about a factor of four.
        let evidence = (4.0 / alpha).ln();
        let error = self.series.estimate().map(|e| e.error).filter(|error| error.is_finite());
        let by_noise = error.map_or(0.0, |e| 2.0 * evidence * samples * (e / distance).powi(2));
        let more = (by_noise.max(evidence / LN_2) - samples).max(1.0);
        let pairs = match self.unit {
            SampleUnit::Block => planner.pairs(self.unit, self.series.len()),
            SampleUnit::Pair => 1,
        };
        (more * f64::from(pairs)).min(1e12) as u64
    }
}
