//! Which benchmarks of a suite are slower, and what are the few causes?
//!
//! `roster` builds the ends and finds the benchmarks. `survey` compares their ends in rounds that look for
//! ever smaller differences. After each round, `explain` searches the largest slowdown that is left, and
//! `trial` tries what it found on all others. Then `workarounds` measures the causes' options on the whole
//! suite, and `result` puts the answer together. `docs/internals/triage.md` has the reasons.

mod case;
mod causes;
mod explain;
mod result;
mod roster;
mod survey;
mod trial;
mod workarounds;

use std::time::Duration;

use case::Case;
use explain::Explaining;
use perfsect_model::{
    spec::{Metric, Spec},
    suite::Triage,
};
use roster::{Roster, Store};
use survey::Depth;
use workarounds::Tried;

use crate::{
    additive::{CompileEnds, compile_time::CompileTime, debuglocs::Debuglocs},
    farm::{Stop, lab::Lab},
    levels::SuiteLevels,
    program::ProgramEnds,
    shared::answer::Answered,
};

/// The verdicts of the benchmarks get this part of the error that `--confidence` allows, and the causes
/// the rest.
const FOR_VERDICTS: f64 = 0.5;

/// A round that has another after it may take this part of the time that is left.
const ROUND: f64 = 0.4;

/// The last workarounds may take this part of it, so that a complete answer is not cut off.
const LAST: f64 = 0.9;

/// The trials and searches after a round begin within this part of the time that is left.
const EXPLAINING: f64 = 0.5;

/// Once something is slower, the search for the smallest slowdowns gets this part of the time so far, or
/// so many seconds if that is more.
const LAST_ROUND: (f64, f64) = (0.15, 20.0);

pub async fn run(lab: &Lab, spec: &Spec, triage: &Triage) -> Result<Answered, Stop> {
    let store = Store::default();
    let roster = Roster::new(lab, spec, triage, &store).await?;
    match triage.sections[0].benchmark.metric {
        Metric::CompileTime => Box::pin(answer::<CompileEnds<CompileTime>>(roster, triage)).await,
        Metric::Debuglocs => Box::pin(answer::<CompileEnds<Debuglocs>>(roster, triage)).await,
        _ => Box::pin(answer::<ProgramEnds>(roster, triage)).await,
    }
}

async fn answer<'a, L: SuiteLevels<'a>>(
    mut roster: Roster<'a>,
    triage: &'a Triage,
) -> Result<Answered, Stop> {
    let (lab, cases) = (roster.lab, roster.open::<L>().await?);
    let mut suite = Explaining::new(lab, roster.store, triage.history.as_ref(), cases);
    let has_slowdown = |cases: &[Case<'a, L>]| cases.iter().any(|case| case.slowdown().is_some());
    let mut tried = Tried::default();
    for depth in [Depth::Large, Depth::Moderate, Depth::Smallest] {
        let mut length = lab.time_left().mul_f64(ROUND);
        if depth == Depth::Smallest && has_slowdown(&suite.cases) {
            let seconds = (LAST_ROUND.0 * lab.cost().seconds).max(LAST_ROUND.1);
            length = length.min(Duration::from_secs_f64(seconds));
        }
        survey::ends(lab, suite.benchmarks_mut(), depth, length, |_| false).await;
        suite.explain(lab.time_left().mul_f64(EXPLAINING)).await;
        // What cures the larger slowdowns matters more than the smallest ones do.
        if depth == Depth::Moderate {
            workarounds::measure(&suite, &mut tried, lab.time_left().mul_f64(1.0 - ROUND)).await;
        }
    }
    // Until something is slower, the verdict of the suite depends on every benchmark.
    if !has_slowdown(&suite.cases) {
        survey::ends(lab, suite.benchmarks_mut(), Depth::Proof, lab.time_left(), has_slowdown)
            .await;
        suite.explain(lab.time_left().mul_f64(EXPLAINING)).await;
    }
    if triage.settle {
        let length = lab.time_left().mul_f64(1.0 - ROUND);
        survey::ends(lab, suite.benchmarks_mut(), Depth::Proof, length, |_| false).await;
        suite.explain(lab.time_left().mul_f64(EXPLAINING)).await;
    }
    survey::narrow(lab, suite.benchmarks_mut()).await;
    workarounds::measure(&suite, &mut tried, lab.time_left().mul_f64(LAST)).await;
    while suite.go_on().await {}
    workarounds::measure(&suite, &mut tried, lab.time_left().mul_f64(LAST)).await;
    if triage.settle {
        survey::ends(lab, suite.benchmarks_mut(), Depth::Proof, lab.time_left(), |_| false).await;
    }
    Ok(result::answer(&roster, suite, tried))
}
