//! A limit on how often something may happen.

use std::time::{Duration, Instant};

/// Allows a burst, and then so many a second.
pub struct Rate {
    interval: Duration,
    burst: u32,
    /// When the steady rate catches up with all that has been allowed so far.
    even_at: Instant,
}

impl Rate {
    pub fn new(each_second: u32, burst: u32, now: Instant) -> Self {
        Self { interval: Duration::from_secs(1) / each_second, burst, even_at: now }
    }

    pub fn allows(&mut self, now: Instant) -> bool {
        let even_at = self.even_at.max(now) + self.interval;
        let is_allowed = even_at <= now + self.interval * self.burst;
        if is_allowed {
            self.even_at = even_at;
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_allowed_and_then_earned_back_but_never_more() {
        let start = Instant::now();
        let mut rate = Rate::new(10, 30, start);
        let mut allowed =
            |at| (0..100).filter(|_| rate.allows(start + Duration::from_secs(at))).count();
        assert_eq!([allowed(0), allowed(0), allowed(1), allowed(60)], [30, 0, 10, 30]);
    }
}
