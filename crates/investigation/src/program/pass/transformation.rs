//! The transformation level. A change is one tick of a debug counter within the culprit's
//! executions.

use std::ops::Range;

use perfsect_model::{
    Side,
    finding::{Culprit, Stopped, TransformationDetail},
    pass::{Alteration, Counter, Spelling, Ticks},
    spec::Level,
    task::{Changer, ListCounters},
};
use perfsect_search::Care;

use super::{
    before_link::is_before_link, describe, disabled::distinct, evidence::Changes,
    minimise::minimise, search::ProvenCandidate, subject::PassSubject,
};
use crate::program::screener::CodeVariant;

/// More ticks than this say no more than the name of their pass does.
const MAX_TICKS: usize = 32;

/// The ticks behind a finding, or why there are none to name. `share` is the function's.
pub async fn descend(
    subject: &PassSubject<'_>,
    finding: &ProvenCandidate,
    share: f64,
    changes: &Changes,
) -> Result<Culprit, Stopped> {
    let (lab, disabled) = (subject.bench.lab, &finding.candidate.disabled);
    let controlled = subject.site.controlled[disabled.side].clone();
    if !controlled.support.counters {
        return Err(Stopped::CountersDoNothing(disabled.side));
    }
    if disabled.skips.iter().all(is_before_link) {
        return Err(Stopped::TicksBeforeLink);
    }
    lab.enter(Level::Transformation);
    let counters = lab
        .run(ListCounters { controlled, function: subject.site.function[disabled.side].clone() })
        .await;
    let counters = counters.map_err(|trouble| subject.bench.timing.why_no_reply(trouble))?;
    let own = |counter: Counter| {
        let spans =
            counter.spans.iter().filter(|span| disabled.skips.iter().any(|s| s.covers(&span.id)));
        let ticks: Vec<u32> = spans.flat_map(|span| span.ticks.clone()).collect();
        let passes = distinct(counter.spans.iter().map(|span| &span.id.pass)).len();
        (!ticks.is_empty()).then_some(((passes, counter.total), counter.name, ticks))
    };
    let mut counters: Vec<_> = counters.into_iter().filter_map(own).collect();
    // A counter that many passes share, or that ticks all over the file, guards a utility. Refusing
    // that may stop this pass too, but says less than the pass's own counter does.
    counters.sort_by_key(|(spread, ..)| *spread);
    let counters = Vec::from_iter(counters.into_iter().map(|(_, name, ticks)| (name, ticks)));
    if counters.is_empty() {
        return Err(Stopped::PassHasNoCounter);
    }
    subject.steer(async || among(subject, finding, &counters, share, changes).await).await
}

/// Tries each counter, with its ticks in the finding's executions.
async fn among(
    subject: &PassSubject<'_>,
    finding: &ProvenCandidate,
    counters: &[(String, Vec<u32>)],
    share: f64,
    changes: &Changes,
) -> Result<Culprit, Stopped> {
    let mut why = Stopped::NoTickExplains(counters.iter().map(|(name, _)| name.clone()).collect());
    // A pass that is refused one transformation may try another in its place, whose tick the plain
    // compile does not have. So later ticks are suppressed too, where it takes that.
    for (counter, ticks) in counters {
        for with_later in [false, true] {
            let later = with_later.then(|| ticks[ticks.len() - 1] + 1..u32::MAX);
            let search = TickSearch { subject, finding, counter, later };
            if search.sufficient(ticks).await.is_none() {
                continue;
            }
            let holds = async |ticks: Vec<u32>| search.sufficient(&ticks).await.is_some();
            let ticks = minimise(ticks, holds).await;
            if ticks.len() > MAX_TICKS {
                why = Stopped::ManyTicks(counter.clone());
            } else if let Some(culprit) = search.confirm(&ticks, share, changes).await {
                return Ok(culprit);
            }
            break;
        }
    }
    Err(subject.bench.timing.why_halted().unwrap_or(why))
}

struct TickSearch<'s> {
    subject: &'s PassSubject<'s>,
    finding: &'s ProvenCandidate,
    counter: &'s str,
    /// Suppressed in every variant.
    later: Option<Range<u32>>,
}

impl TickSearch<'_> {
    fn side(&self) -> Side {
        self.finding.candidate.disabled.side
    }

    fn setting(&self, ticks: &[u32]) -> Ticks {
        let skip = stretches(ticks).into_iter().chain(self.later.clone()).collect();
        Ticks { counter: self.counter.to_owned(), skip }
    }

    fn spelling(&self, setting: &Ticks) -> Spelling {
        self.subject.site.controlled[self.side()].tick_syntax.spell(setting)
    }

    async fn without(&self, ticks: &[u32]) -> Option<CodeVariant> {
        let setting = self.setting(ticks);
        let what = format!("with {}", self.spelling(&setting).options);
        self.subject.variant(self.side(), Alteration::Ticks(setting), what).await
    }

    async fn sufficient(&self, ticks: &[u32]) -> Option<CodeVariant> {
        let variant = self.without(ticks).await?;
        self.subject.does_as_much(&self.finding.candidate, &variant).await.then_some(variant)
    }

    async fn confirm(&self, ticks: &[u32], share: f64, changes: &Changes) -> Option<Culprit> {
        let Self { subject, finding, .. } = self;
        let variant = self.sufficient(ticks).await?;
        // The later ticks must not be the culprits themselves.
        if self.later.is_some() {
            let control = self.without(&[]).await?;
            let (pair, whole) = (subject.against_end(self.side(), &control), &finding.candidate);
            let half = whole.movement.min(1.0) / 2.0;
            if control.code == variant.code
                || subject.screener().exceeds(pair, half, Care::Thorough).await?
            {
                return None;
            }
        }
        let proof = subject.prove(subject.against_end(self.side(), &variant)).await?;
        let setting = self.setting(ticks);
        let own = Ticks { skip: stretches(ticks), ..setting.clone() };
        let (kind, switch) = (describe::kind(self.side()), self.spelling(&setting).options);
        let by = Changer::Tick { setting, tick: ticks[0] };
        let change = changes.show(subject, self.side(), by, "transformation").await;
        let detail = TransformationDetail { kind, switch, change };
        let culprit = describe::proven(detail, self.spelling(&own).ticks, &proof, share);
        subject.bench.lab.confirmed(Level::Transformation, &culprit.name);
        Some(culprit)
    }
}

/// Ascending ticks as ranges.
fn stretches(ticks: &[u32]) -> Vec<Range<u32>> {
    let chunks = ticks.chunk_by(|a, b| a + 1 == *b);
    chunks.map(|chunk| chunk[0]..chunk[chunk.len() - 1] + 1).collect()
}
