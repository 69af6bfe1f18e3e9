//! `--from function:NAME`: that function is proven or refuted, whether or not it stands out in its
//! file, or its file in the build.

use futures::future;
use perfsect_model::{
    Activity, Side, Sides,
    finding::{Culprit, Report},
    spec::Level,
};
use perfsect_search::Interval;

use super::{
    Case, CompileMetric, Ends, MOST_NAMED, Pair, files::Key, fresh_coin, inside::Within,
    proof::Proof,
};
use crate::{farm::lab::Trouble, shared::findings};

pub async fn cases<'e, M: CompileMetric>(
    ends: &'e Ends<'e, M>,
    name: &str,
    report: &mut Report,
) -> Result<Vec<Case<'e>>, Trouble> {
    let (homes, whole) = (homes(ends, name).await?, ends.whole());
    ends.timing.lab.enter(Level::Function);
    let mut cases = Vec::new();
    for &(key, pair) in &homes {
        let parts = match Within::new(ends, vec![pair]).find_parts().await {
            Ok((parts, _)) if parts.is_empty() => continue,
            Ok((parts, _)) => parts,
            Err(trouble) => {
                report.stopped = Some(ends.timing.why_no_reply(trouble));
                continue;
            }
        };
        // The file is only where the function is, so it has the function's figures.
        let sum = |of: &dyn Fn(&Culprit) -> f64| parts.iter().map(of).sum::<f64>();
        let added = |ratio: f64| (ratio - 1.0) * whole.0.good;
        let added = Interval {
            estimate: sum(&|part| added(part.effect.ratio)),
            low: sum(&|part| added(part.effect.low)),
            high: sum(&|part| added(part.effect.high)),
        };
        let proof = Proof { added, amounts: ends.amounts_of(pair) };
        let mut file = whole.culprit(Level::Object, key.name.clone(), &proof);
        if ends.reaches(Level::Function) {
            file.culprits = parts;
            findings::rank(&mut file.culprits);
        }
        cases.push((vec![pair], file));
    }
    if cases.is_empty() && report.stopped.is_none() {
        report.stopped = Some(match homes.is_empty() {
            true => format!(
                "Nothing was measured for a function `{name}`. Check the name, or search without \
                 --from."
            ),
            false => format!("No function `{name}` is proven worse. Search without --from."),
        });
    }
    Ok(cases)
}

/// The files whose bad side has the function, by what it adds there. The objects would not tell,
/// since a function costs its compile something even where it ends up inlined.
async fn homes<'e, M: CompileMetric>(
    ends: &'e Ends<'e, M>,
    name: &str,
) -> Result<Vec<(&'e Key, Pair<'e>)>, Trouble> {
    let timing = &ends.timing;
    timing.lab.report(Activity::Profiling, None);
    let look = async |(index, (key, _)): (usize, (&'e Key, _))| {
        let pair = ends.pair(key);
        let coin = fresh_coin(timing.spec.seed, ("home", index));
        let seen = M::breakdowns(timing.lab, pair, Some(name), coin).await?.reply;
        let own = |side: Side| seen[side].parts.iter().filter(|part| part.answers_to(name));
        let Sides { good, bad } =
            Sides::from_fn(|side| own(side).map(|part| part.total()).sum::<f64>());
        Ok::<_, Trouble>(own(Side::Bad).next().map(|_| (bad - good, key, pair)))
    };
    let files = ends.files.bad.iter().filter(|(key, _)| ends.has_parts(&key.name));
    let homes = future::try_join_all(files.enumerate().map(look)).await?;
    let mut homes = Vec::from_iter(homes.into_iter().flatten());
    homes.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(homes.into_iter().take(MOST_NAMED).map(|(_, key, pair)| (key, pair)).collect())
}
