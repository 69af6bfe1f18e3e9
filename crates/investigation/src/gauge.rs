//! Compares the ends and looks for no culprit, as a watch does for each commit.
//!
//! The build's own layout gets no look of its own here: over many commits, luck of layout would
//! raise one alarm after another.

use perfsect_model::{
    Side, Sides,
    finding::{Estimate, Report, Verdict},
    spec::Gauge,
    task::Layout,
};
use perfsect_search::{Answer, Comparison, Layouts, Subset};

use crate::{
    Stop, compare,
    lab::Trouble,
    timing::{Measurable, Seen, Stake, Timing},
};

pub async fn run<V: Measurable>(
    gauge: Gauge,
    (timing, layouts): (&Timing<'_>, Layouts),
    names: &Sides<String>,
    end: impl AsyncFn(Side, Layout) -> Result<V, Trouble>,
    report: &mut Report,
) -> Result<(), Stop> {
    let build = async |subset: &Subset, layout| {
        end(if subset.is_empty() { Side::Good } else { Side::Bad }, layout).await
    };
    let mut comparison = Comparison::new(timing.settings(layouts, Stake::Claim));
    let enough =
        |_: &Comparison, seen: &Seen| matches!(gauge, Gauge::Glance(most) if seen.blocks >= most);
    let mut seen = Seen::default();
    timing.drive(&mut comparison, &mut seen, &build, enough).await;
    report.estimate =
        comparison.estimate().map(|seen| Estimate { value: seen.value, error: seen.error });
    if compare::judge(timing, &comparison, seen, names, report)? == Answer::Worse {
        report.verdict = Verdict::Found;
    }
    Ok(())
}
