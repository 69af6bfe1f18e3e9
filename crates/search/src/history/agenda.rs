//! Turns the candidates of a profile into things to do: build, confirm, or measure more.

use super::Span;
use super::positions::Positions;
use super::profile::{CandidateSpan, Node, Profile};

/// A span that cannot be cut is confirmed at this probability. No build is at stake.
const WORTH_CONFIRMING: f64 = 0.8;

/// Candidates are left alone once fewer large jumps than this are expected of them.
const WORTH_FOLLOWING: f64 = 0.25;

/// Below this interest in every node, no sample would change a candidate.
const SETTLED: f64 = 2e-5;

/// After a culprit, no stretch over this part of the history goes unexamined.
const LONGEST_UNSEEN: f64 = 1.0 / 3.0;

/// Such a stretch is left alone once this many of its positions have proved broken.
const MAX_BROKEN: usize = 3;

#[derive(Default)]
pub(super) struct Agenda {
    /// Every candidate, latest first.
    pub(super) candidates: Vec<CandidateSpan>,
    /// Spans to build in, latest first, since what they show may undo an earlier rise.
    pub(super) cut: Vec<Span>,
    pub(super) confirm: Option<Span>,
    /// Positions to time, each with its interest.
    pub(super) time: Vec<(usize, f64)>,
    /// A stretch in which one position is to be built, in case the slowdown went away there.
    pub(super) examine: Option<Span>,
}

impl Agenda {
    /// `risk` is the chance of a wrong span at which a build is worth making, and `culprit` the
    /// bad position of the latest confirmed regression.
    pub(super) fn new(
        profile: &mut Profile,
        positions: &Positions,
        risk: f64,
        culprit: Option<usize>,
    ) -> Self {
        let mut agenda = Self { candidates: profile.update(positions), ..Self::default() };
        let mut doubtful = Vec::new();
        for candidate in agenda.candidates.clone() {
            let is_sealed = positions.is_sealed(candidate.span);
            let enough = if is_sealed { WORTH_CONFIRMING } else { 1.0 - risk };
            if candidate.likely >= enough && candidate.large >= WORTH_FOLLOWING {
                agenda.follow(&candidate, positions);
            } else if candidate.rises || !is_sealed {
                doubtful.push(candidate);
            }
        }
        let large: f64 = doubtful.iter().map(|candidate| candidate.large).sum();
        let grave: f64 = doubtful.iter().map(|candidate| candidate.grave).sum();
        // Grave doubts can wait for what the other work shows.
        let is_open = large >= WORTH_FOLLOWING || agenda.is_empty() && grave >= profile.oversight;
        let focus = doubtful.iter().max_by(|a, b| a.large.total_cmp(&b.large));
        if let Some(focus) = focus.filter(|_| is_open) {
            let interest = |node: &Node| (node.position, node.interest(focus.middle));
            agenda.time = profile.nodes()[1..].iter().map(interest).collect();
            agenda.time.retain(|&(_, interest)| interest > SETTLED);
            if agenda.time.is_empty() && large >= WORTH_FOLLOWING {
                agenda.follow(focus, positions);
            }
        }
        if let Some(culprit) = culprit.filter(|_| agenda.is_empty()) {
            agenda.look_beyond(culprit, profile, positions);
        }
        agenda
    }

    pub(super) fn is_empty(&self) -> bool {
        self.cut.is_empty()
            && self.confirm.is_none()
            && self.time.is_empty()
            && self.examine.is_none()
    }

    fn follow(&mut self, candidate: &CandidateSpan, positions: &Positions) {
        if !positions.is_sealed(candidate.span) {
            self.cut.push(candidate.span);
        } else if candidate.rises {
            self.confirm.get_or_insert(candidate.span);
        }
    }

    /// Bisection never revisits the half that it left. If the slowdown went away there and came
    /// back, the culprit that counts is the later one.
    fn look_beyond(&mut self, culprit: usize, profile: &Profile, positions: &Positions) {
        let last = positions.last();
        let later = || profile.nodes().iter().filter(|node| node.position > culprit);
        let seen = later().filter(|node| !node.is_presumed_slow()).map(|node| node.position);
        let seen: Vec<usize> = [culprit].into_iter().chain(seen).chain([last]).collect();
        let unseen =
            seen.windows(2).map(|ends| Span { good: ends[0], bad: ends[1] }).rfind(|&span| {
                is_too_long(span, positions) && positions.broken_in(span).count() < MAX_BROKEN
            });
        let Some(span) = unseen else { return };
        let inside = later().map(|node| node.position).filter(|&p| span.good < p && p < span.bad);
        match inside.min_by_key(|position| position.abs_diff(span.good.midpoint(span.bad))) {
            Some(position) => self.time.push((position, 1.0)),
            None => self.examine = Some(span).filter(|&span| !positions.is_sealed(span)),
        }
    }
}

/// Whether the slowdown could have gone away for too long in a stretch with no position timed.
pub(super) fn is_too_long(span: Span, positions: &Positions) -> bool {
    span.bad - span.good > (LONGEST_UNSEEN * positions.last() as f64) as usize + 1
}
