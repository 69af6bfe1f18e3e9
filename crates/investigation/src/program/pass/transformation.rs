//! The transformation level. A change is one tick of a debug counter within the culprit's runs.

use std::ops::Range;

use perfsect_model::{
    Side,
    finding::{Culprit, Stopped, TransformationDetail},
    pass::{Alteration, Counter, Spelling, Ticks},
    spec::Level,
    task::{Changer, ListCounters},
};

use super::{
    cut::distinct,
    describe,
    evidence::Changes,
    minimise::minimise,
    search::{Finding, NEARLY_ALL},
    subject::Subject,
    triage::Trial,
};

const MAX_TESTS: usize = 64;
/// More ticks than this say no more than the name of their pass does.
const MAX_TICKS: usize = 32;

/// The ticks behind a finding, or why there are none to name. `share` is the function's.
pub async fn descend(
    subject: &Subject<'_>,
    finding: &Finding,
    share: f64,
    changes: &Changes,
) -> Result<Culprit, Stopped> {
    let (lab, cut) = (subject.bench.lab, &finding.lead.cut);
    let controlled = subject.site.controlled[cut.side].clone();
    if !controlled.support.counters {
        return Err(Stopped::CountersDoNothing(cut.side));
    }
    lab.enter(Level::Transformation);
    let counters =
        lab.run(ListCounters { controlled, function: subject.site.function.clone() }).await;
    let counters = counters.map_err(|trouble| subject.bench.timing.why_no_reply(trouble))?;
    let own = |counter: Counter| {
        let spans =
            counter.spans.iter().filter(|span| cut.skips.iter().any(|s| s.covers(&span.id)));
        let ticks: Vec<u32> = spans.flat_map(|span| span.ticks.clone()).collect();
        let passes = distinct(counter.spans.iter().map(|span| &span.id.pass)).len();
        (!ticks.is_empty()).then_some(((passes, counter.total), counter.name, ticks))
    };
    let mut counters: Vec<_> = counters.into_iter().filter_map(own).collect();
    // A counter that many passes share, or that ticks all over the file, guards a utility. Refusing
    // that may stop this pass too, but says less than the pass's own counter does.
    counters.sort_by_key(|(spread, ..)| *spread);
    let mut why = match counters.iter().map(|(_, name, _)| name.clone()).collect::<Vec<_>>() {
        names if names.is_empty() => Stopped::PassHasNoCounter,
        names => Stopped::NoTickExplains(names),
    };
    // A pass that is refused one transformation may try another in its place, whose tick the plain
    // compile does not have. So later ticks are suppressed too, where it takes that.
    for (_, counter, ticks) in &counters {
        for with_later in [false, true] {
            let later = with_later.then(|| ticks[ticks.len() - 1] + 1..u32::MAX);
            let search = Search { subject, finding, counter, later };
            if search.sufficient(ticks).await.is_none() {
                continue;
            }
            let holds = async |ticks: Vec<u32>| search.sufficient(&ticks).await.is_some();
            let ticks = minimise(ticks, MAX_TESTS, holds).await;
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

struct Search<'s> {
    subject: &'s Subject<'s>,
    finding: &'s Finding,
    counter: &'s str,
    /// Suppressed in every variant.
    later: Option<Range<u32>>,
}

impl Search<'_> {
    fn side(&self) -> Side {
        self.finding.lead.cut.side
    }

    fn setting(&self, ticks: &[u32]) -> Ticks {
        let skip = stretches(ticks).into_iter().chain(self.later.clone()).collect();
        Ticks { counter: self.counter.to_owned(), skip }
    }

    fn spelling(&self, setting: &Ticks) -> Spelling {
        self.subject.site.controlled[self.side()].tick_syntax.spell(setting)
    }

    async fn without(&self, ticks: &[u32]) -> Option<Trial> {
        let setting = self.setting(ticks);
        let what = format!("with {}", self.spelling(&setting).options);
        self.subject.trial(self.side(), Alteration::Ticks(setting), what).await
    }

    async fn sufficient(&self, ticks: &[u32]) -> Option<Trial> {
        let (trial, lead) = (self.without(ticks).await?, &self.finding.lead);
        let is_enough = trial.code == lead.trial.code
            || self.subject.moves(self.side(), &trial, NEARLY_ALL * lead.movement.min(1.0)).await?;
        is_enough.then_some(trial)
    }

    async fn confirm(&self, ticks: &[u32], share: f64, changes: &Changes) -> Option<Culprit> {
        let Self { subject, finding, .. } = self;
        let trial = self.sufficient(ticks).await?;
        // The later ticks must not be the culprits themselves.
        if self.later.is_some() {
            let (control, half) = (self.without(&[]).await?, finding.lead.movement.min(1.0) / 2.0);
            if control.code == trial.code || subject.moves(self.side(), &control, half).await? {
                return None;
            }
        }
        let proof = match trial.code == finding.lead.trial.code {
            true => finding.proof.clone(),
            false => subject.prove(subject.against_end(self.side(), &trial)).await?,
        };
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
    let ids = ticks.chunk_by(|a, b| a + 1 == *b);
    ids.map(|id| id[0]..id[id.len() - 1] + 1).collect()
}
