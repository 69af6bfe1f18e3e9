//! What a question returns.

use perfsect_model::finding::{Appendix, ComparedEnds, Doubt, Findings, Stopped, Verdict};

/// The part of a report that depends on what was measured. The fields are described there.
pub struct Answered {
    pub verdict: Verdict,
    pub ends: ComparedEnds,
    pub findings: Findings,
    pub unexplained: f64,
    pub appendix: Option<Appendix>,
}

impl Answered {
    pub fn inconclusive(stopped: Option<Stopped>) -> Self {
        Self {
            verdict: Verdict::Inconclusive,
            ends: ComparedEnds::default(),
            findings: Findings { stopped, ..Findings::default() },
            unexplained: 0.0,
            appendix: None,
        }
    }

    /// The ends measure the same. That is the verdict, unless there is a doubt about what ran.
    pub fn no_change(ends: ComparedEnds, doubt: Option<Doubt>) -> Self {
        let verdict = if doubt.is_some() { Verdict::Inconclusive } else { Verdict::NoChange };
        Self { verdict, ends, ..Self::inconclusive(doubt.map(Stopped::Doubt)) }
    }

    /// For a question that looks for no culprit, to which a proven slowdown is the whole answer.
    pub fn without_search(self) -> Self {
        if self.unexplained > 0.0 { Self { verdict: Verdict::Found, ..self } } else { self }
    }
}
