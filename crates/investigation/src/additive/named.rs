//! `--from function:NAME`: that function is proven or refuted, whether or not it stands out in its
//! file, or its file in the build.

use futures::future;
use perfsect_model::{
    Activity, Side, Sides,
    finding::{Detail, Effect, Findings, Proof, Stopped},
    spec::Level,
};
use perfsect_search::Interval;

use super::{
    CompileEnds, CompileMetric, FilePair, FoundFiles, MAX_NAMED, files::CompileKey, fresh_coin,
    inside::Within, proof::Added,
};
use crate::{farm::lab::Trouble, shared::findings};

pub async fn search<'e, M: CompileMetric>(
    ends: &'e CompileEnds<'e, M>,
    name: &str,
) -> Result<FoundFiles<'e>, Trouble> {
    let (homes, whole) = (homes(ends, name).await?, ends.whole());
    ends.timing.lab.enter(Level::Function);
    let (mut found, mut compiles) = (Findings::default(), Vec::new());
    for &(key, pair) in &homes {
        let parts = match Within::new(ends, vec![pair]).find_parts().await {
            Ok((parts, _)) if parts.is_empty() => continue,
            Ok((parts, _)) => parts,
            Err(trouble) => {
                found.stopped = Some(ends.timing.why_no_reply(trouble));
                continue;
            }
        };
        // The file is only where the function is, so it has the function's figures.
        let sum = |of: fn(Effect) -> f64| {
            let effects = parts.iter().map(|part| part.proof.flattened().effect);
            effects.map(|effect| (of(effect) - 1.0) * whole.0.good).sum()
        };
        let added =
            Interval { estimate: sum(|e| e.ratio), low: sum(|e| e.low), high: sum(|e| e.high) };
        let added = Added { added, amounts: ends.amounts_of(pair) };
        let mut file = whole.culprit(Detail::Object, key.name.clone(), &added);
        file.proof = Proof::Implied { by: Level::Function, intervals: file.proof.flattened() };
        if ends.reaches(Level::Function) {
            file.culprits = parts;
            findings::rank(&mut file.culprits);
        }
        found.culprits.push(file);
        compiles.push(vec![pair]);
    }
    if found.culprits.is_empty() {
        found.stopped.get_or_insert(match homes.is_empty() {
            true => Stopped::NamedNotFound(name.into()),
            false => Stopped::NamedNotWorse(name.into()),
        });
    }
    Ok((found, compiles))
}

/// The files whose bad side has the function, by what it adds there. The objects would not tell,
/// since a function costs its compile something even where it ends up inlined.
async fn homes<'e, M: CompileMetric>(
    ends: &'e CompileEnds<'e, M>,
    name: &str,
) -> Result<Vec<(&'e CompileKey, FilePair<'e>)>, Trouble> {
    let timing = &ends.timing;
    timing.lab.report(Activity::Profiling, None);
    let look = async |(index, (key, _)): (usize, (&'e CompileKey, _))| {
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
    Ok(homes.into_iter().take(MAX_NAMED).map(|(_, key, pair)| (key, pair)).collect())
}
