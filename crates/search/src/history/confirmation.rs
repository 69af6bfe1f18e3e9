//! Proves or dismisses a regression on fresh pairs and fresh layouts. Adding a commit to its parent
//! and removing it again are one contrast, so there is only one way to time.

use perfsect_model::finding::Estimate;

use super::{Span, SpanRegression};
use crate::contrast::Contrast;
use crate::planner::Planner;
use crate::{Settings, Subset};

/// Each dismissal leaves this much of alpha to the confirmations after it.
const RESERVE: f64 = 0.2;

pub(super) enum SpanVerdict {
    Confirmed(SpanRegression, Estimate),
    Dismissed,
}

pub(super) struct Confirmation {
    pub(super) span: Span,
    pub(super) contrast: Contrast,
    alpha: f64,
    /// The log ratio that the regression is thought to have, and the least that is worth naming.
    expected: f64,
    least: f64,
}

impl Confirmation {
    /// An innocent is tried only after those before it were dismissed, so together they spend no
    /// more than the settings' alpha.
    pub(super) fn new(
        settings: &Settings,
        span: Span,
        dismissals: usize,
        expected: f64,
        least: f64,
    ) -> Self {
        let contrast = Contrast::new(settings, Subset::all(span.good), Subset::all(span.bad));
        let alpha = settings.alpha * (1.0 - RESERVE) * RESERVE.powi(dismissals as i32);
        Self { span, contrast, alpha, expected, least }
    }

    /// `None` while the evidence is not yet enough.
    pub(super) fn verdict(&self) -> Option<SpanVerdict> {
        let (series, estimate) = (&self.contrast.series, self.contrast.rough()?);
        if estimate.value >= self.least
            && series.is_above(0.0, self.alpha)
            && self.contrast.is_polished(self.alpha)
        {
            let (effect, layout_range) =
                (series.interval(self.alpha)?, self.contrast.layout_range());
            let regression = SpanRegression { span: self.span, effect, share: 0.0, layout_range };
            return Some(SpanVerdict::Confirmed(regression, estimate));
        }
        // Dismissing a culprit costs only time, so an estimate is enough.
        let small = (0.7 * self.expected).max(1.4 * self.least);
        let is_small = estimate.value + 2.5 * estimate.error < small
            && estimate.value < self.least.max(self.expected / 4.0);
        is_small.then_some(SpanVerdict::Dismissed)
    }

    pub(super) fn forecast(&self, planner: &Planner) -> u64 {
        self.contrast.forecast(planner, self.expected.max(self.least), self.alpha)
    }
}
