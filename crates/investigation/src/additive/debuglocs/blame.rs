//! Which passes cause a function's new losses.

use std::{cmp::Reverse, collections::BTreeMap};

use perfsect_model::{
    Sides,
    debuglocs::Lost,
    task::{Compile, ExplainLosses, ReportedLoss},
};

use super::{
    checking,
    gains::{Gains, excess, tally},
};
use crate::{
    additive::FilePair,
    farm::lab::{Lab, Trouble, on_both},
};

/// Joins the names of passes, one of which is to blame.
pub const UNDECIDED: &str = " or ";

/// A task for each symbol, since overloads and clones share their function's name.
pub fn explanations(compile: &Compile, reported: &[&ReportedLoss]) -> Vec<ExplainLosses> {
    let mut by_symbol: BTreeMap<&String, Vec<ReportedLoss>> = BTreeMap::new();
    for (symbol, one) in reported.iter().filter_map(|one| Some((one.symbol.as_ref()?, *one))) {
        by_symbol.entry(symbol).or_default().push(one.clone());
    }
    let task = |(symbol, reported): (&String, _)| ExplainLosses {
        compile: checking(compile),
        symbol: symbol.clone(),
        reported,
    };
    by_symbol.into_iter().map(task).collect()
}

/// How many of a function's new losses each pass causes.
pub async fn passes(
    lab: &Lab,
    pair: FilePair<'_>,
    gains: &Gains<'_>,
    function: &str,
) -> Result<Vec<(String, u64)>, Trouble> {
    let changed = gains.changed(function);
    let Sides { good, bad } =
        on_both(async |side| causes(lab, pair[side], &changed[side]).await).await?;
    let mut risen = Vec::from_iter(excess(bad, &good));
    risen.sort_by_key(|(_, count)| Reverse(*count));
    let mut left = gains.of(function);
    let share = |((lost, pass), count): ((Lost, String), u64)| {
        let left = left.get_mut(&lost).filter(|left| **left > 0)?;
        let taken = count.min(*left);
        *left -= taken;
        Some((pass, taken))
    };
    Ok(risen.into_iter().filter_map(share).collect())
}

/// The check's word is taken only where it covers a single pass.
async fn causes(
    lab: &Lab,
    compile: Option<&Compile>,
    reported: &[&ReportedLoss],
) -> Result<BTreeMap<(Lost, String), u64>, Trouble> {
    let key = |reported: &ReportedLoss| {
        let passes = reported.unchecked_passes.iter().chain([&reported.pass]);
        (reported.lost.clone(), Vec::from_iter(passes.map(String::as_str)).join(UNDECIDED))
    };
    let mut causes = tally(reported.iter().copied(), key);
    let doubted: Vec<_> =
        reported.iter().copied().filter(|r| !r.unchecked_passes.is_empty()).collect();
    for task in compile.into_iter().flat_map(|compile| explanations(compile, &doubted)) {
        let found = match lab.run(task.clone()).await {
            Err(Trouble::Broken(_)) => Vec::new(),
            found => found?,
        };
        for cause in found {
            let Some(reported) = task.reported.get(cause.reported) else { continue };
            causes.entry(key(reported)).and_modify(|left| *left = left.saturating_sub(cause.count));
            *causes.entry((reported.lost.clone(), cause.pass)).or_default() += cause.count;
        }
    }
    Ok(causes)
}
