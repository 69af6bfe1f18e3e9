//! Records what a search has proven, and resumes from such a record.

use perfsect_model::Digest;
use perfsect_search::Interval;

use super::Timing;
use crate::shared::checkpoint::{Checkpoint, Proven};

impl Timing<'_> {
    /// Records the end of a search, unless a halt is what ended it.
    pub fn checkpoint(&self, about: Digest, whole: Interval, proven: Proven) {
        if self.lab.halt().is_none() {
            let (whole, claims) = (whole.into(), self.lab.claims());
            self.lab.record(Checkpoint { about, whole, claims, proven });
        }
    }

    /// What an earlier release proved about the same changes and slowdown, if `adopt` accepts it.
    pub async fn resume<T>(
        &self,
        about: Digest,
        whole: Interval,
        adopt: impl AsyncFnOnce(Proven) -> Option<T>,
    ) -> Option<T> {
        let Checkpoint { whole: then, claims, proven, .. } = self.lab.recorded(about)?;
        let (then, slack) = (Interval::from(then), self.spec.min_effect.ln_1p());
        if then.low > whole.high + slack || whole.low > then.high + slack {
            return None;
        }
        adopt(proven).await.inspect(|_| self.lab.skip_claims(claims))
    }
}
