//! Checkpoints of the commit level.

use perfsect_model::{Digest, spec::Level};
use perfsect_search::{HistoryConclusion, Interval, Span};

use crate::farm::timing::Timing;
use crate::shared::checkpoint::{Proven, ProvenCulprits, ProvenRegression};

/// The conclusion of `search` along a line of states, unless it is on record.
pub async fn regressions(
    timing: &Timing<'_>,
    (line, whole): (&[&str], Interval),
    search: impl Future<Output = HistoryConclusion>,
) -> HistoryConclusion {
    let about = Digest::of_value(&(Level::Commit, line));
    let adopt = async |proven| {
        let Proven::Regressions { lasting: ProvenCulprits { culprits, unexplained, rest }, undone } =
            proven
        else {
            return None;
        };
        let [culprits, undone] = [culprits, undone].map(|regressions| {
            regressions
                .into_iter()
                .map(|regression| placed(line, regression))
                .collect::<Option<_>>()
        });
        let (culprits, undone) = (culprits?, undone?);
        Some(HistoryConclusion { whole, culprits, undone, unexplained, rest, suspect: None })
    };
    if let Some(conclusion) = timing.resume(about, whole, adopt).await {
        return conclusion;
    }
    let conclusion = search.await;
    let HistoryConclusion { unexplained, rest, .. } = conclusion;
    let [culprits, undone] = [&conclusion.culprits, &conclusion.undone].map(|regressions| {
        Vec::from_iter(regressions.iter().map(|regression| named(line, regression)))
    });
    if !culprits.is_empty() {
        let lasting = ProvenCulprits { culprits, unexplained, rest };
        timing.checkpoint(about, whole, Proven::Regressions { lasting, undone });
    }
    conclusion
}

fn named(line: &[&str], regression: &perfsect_search::SpanRegression) -> ProvenRegression {
    let perfsect_search::SpanRegression { span, effect, share, layout_range } = *regression;
    let states = [span.good, span.bad].map(|position| line[position].to_owned());
    ProvenRegression { states, effect: effect.into(), share, layout_range }
}

fn placed(line: &[&str], regression: ProvenRegression) -> Option<perfsect_search::SpanRegression> {
    let ProvenRegression { states, effect, share, layout_range } = regression;
    let [good, bad] = states.map(|name| line.iter().position(|state| *state == name));
    let span = Span { good: good?, bad: bad? };
    Some(perfsect_search::SpanRegression { span, effect: effect.into(), share, layout_range })
}
