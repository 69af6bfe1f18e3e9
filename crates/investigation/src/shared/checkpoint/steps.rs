//! Checkpoints of the commit level.

use perfsect_model::{Digest, spec::Level};
use perfsect_search::{HistoryConclusion, Interval, Span};

use super::{Proven, Searched, Step};
use crate::farm::timing::Timing;

/// The conclusion of `search` along a line of states, unless it is on record.
pub async fn steps(
    timing: &Timing<'_>,
    (line, whole): (&[&str], Interval),
    search: impl Future<Output = HistoryConclusion>,
) -> HistoryConclusion {
    let about = Digest::of_value(&(Level::Commit, line));
    let adopt = async |proven| {
        let Proven::Steps { lasting: Searched { culprits, unexplained, rest }, undone } = proven
        else {
            return None;
        };
        let [culprits, undone] = [culprits, undone]
            .map(|steps| steps.into_iter().map(|step| placed(line, step)).collect::<Option<_>>());
        let (culprits, undone) = (culprits?, undone?);
        Some(HistoryConclusion { whole, culprits, undone, unexplained, rest, suspect: None })
    };
    if let Some(conclusion) = timing.resume(about, whole, adopt).await {
        return conclusion;
    }
    let conclusion = search.await;
    let HistoryConclusion { unexplained, rest, .. } = conclusion;
    let [culprits, undone] = [&conclusion.culprits, &conclusion.undone]
        .map(|steps| Vec::from_iter(steps.iter().map(|step| named(line, step))));
    if !culprits.is_empty() {
        let lasting = Searched { culprits, unexplained, rest };
        timing.checkpoint(about, whole, Proven::Steps { lasting, undone });
    }
    conclusion
}

fn named(line: &[&str], step: &perfsect_search::Step) -> Step {
    let perfsect_search::Step { span, effect, share, layout_range } = *step;
    let states = [span.good, span.bad].map(|position| line[position].to_owned());
    Step { states, effect: effect.into(), share, layout_range }
}

fn placed(line: &[&str], step: Step) -> Option<perfsect_search::Step> {
    let Step { states, effect, share, layout_range } = step;
    let [good, bad] = states.map(|name| line.iter().position(|state| *state == name));
    let span = Span { good: good?, bad: bad? };
    Some(perfsect_search::Step { span, effect: effect.into(), share, layout_range })
}
