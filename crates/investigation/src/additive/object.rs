//! The object level: the files that stand out, and the passes behind what all the others add.

use futures::future;
use perfsect_model::{
    Sides,
    finding::{Culprit, Report},
    spec::Level,
};

use super::{
    Case, CompileMetric, Ends, Pair,
    files::Key,
    fresh_coin, gathered,
    inside::Within,
    proof,
    remainder::Remainder,
    suspects::{self, Suspect},
};
use crate::{
    farm::lab::{Trouble, on_both},
    program::bench::recompile,
    shared::findings::listed,
};

/// The passes behind a slowdown of every file are looked for in this many of them.
const SAMPLED_FILES: usize = 3;

pub async fn cases<'e, M: CompileMetric>(
    ends: &'e Ends<'e, M>,
    report: &mut Report,
) -> Result<Vec<Case<'e>>, Trouble> {
    let whole = ends.whole();
    let (keys, amounts): (Vec<_>, Vec<_>) = ends.weights.iter().map(|(k, a)| (k, *a)).unzip();
    let suspects = suspects::among(&amounts, whole.added(), M::IS_EXACT);
    let found = prove(ends, &keys, &suspects).await?;
    let mut rest: Vec<usize> =
        (0..keys.len()).filter(|index| found.iter().all(|(i, _)| i != index)).collect();
    let explained: f64 = found.iter().map(|(_, file)| file.share).sum();

    let mut cases = Vec::new();
    for (index, mut file) in found {
        let pair = ends.pair(keys[index]);
        if let Some(why) = why_replay_misleads(ends, pair).await {
            ends.timing.lab.warn(format!("{why} Its figures are those of that compile."));
            file.stopped = Some(why);
        } else if ends.reaches(Level::Function) && !ends.has_parts(&file.name) {
            file.stopped = Some("It is assembly, on which no pass runs.".into());
        } else if ends.reaches(Level::Function) {
            Within::new(ends, vec![pair]).parts(&mut file).await;
        }
        cases.push((vec![pair], file));
    }
    if !M::IS_EXACT {
        let amounts: Vec<Sides<f64>> = rest.iter().map(|index| amounts[*index]).collect();
        let least = 1.0 + ends.timing.spec.min_effect;
        report.uniform = suspects::uniform(&amounts).filter(|ratio| *ratio > least);
    }
    let added = |index: &usize| amounts[*index].bad - amounts[*index].good;
    let unproven = suspects.iter().map(|suspect| suspect.index).filter(|i| rest.contains(i));
    let unproven = unproven.map(|i| (keys[i].name.clone(), added(&i) / whole.added()));
    let remainder = match Remainder::of(1.0, explained, unproven.collect()) {
        Some(Remainder::Spread) if rest.iter().filter(|i| added(i) > 0.0).count() < 2 => {
            Some(Remainder::Unseen)
        }
        remainder => remainder,
    };
    let what = if cases.is_empty() { "The slowdown" } else { "The rest" };
    report.stopped = remainder.as_ref().map(|remainder| remainder.words(what, "files"));
    if matches!(remainder, Some(Remainder::Spread)) {
        report.spread = true;
        rest.sort_by(|a, b| added(b).total_cmp(&added(a)));
        let sample = rest.iter().map(|index| keys[*index]).filter(|key| ends.has_parts(&key.name));
        let sample: Vec<&Key> = sample.take(SAMPLED_FILES).collect();
        match passes_everywhere(ends, &sample, 1.0 - explained).await {
            Ok(passes) => cases.extend(passes),
            Err(trouble) => {
                let why = ends.timing.why_no_reply(trouble);
                report.stopped.iter_mut().for_each(|stopped| stopped.extend([" ", &why]));
            }
        }
    }
    Ok(cases)
}

/// Why a file's compiles, run on their own, are not those of the builds, if that is so.
async fn why_replay_misleads<M: CompileMetric>(
    ends: &Ends<'_, M>,
    pair: Pair<'_>,
) -> Option<String> {
    let why = on_both(async |side| {
        let (end, recipe) = (&ends.builds[side], pair[side].map(|compile| compile.recipe));
        let unit = end.build.units.iter().find(|unit| recipe.is_some() && unit.recipe == recipe);
        let Some(unit) = unit else { return Ok(None) };
        let difference = recompile::difference(ends.timing.lab, end, unit).await?;
        Ok::<_, Trouble>(difference.map(|difference| recompile::explain(&unit.name, &difference)))
    });
    // After a halt the file stays a culprit, and the level below says why it stops.
    let Sides { good, bad } = why.await.ok()?;
    bad.or(good)
}

/// The suspects that hold up, each by its place among `keys`.
async fn prove<M: CompileMetric>(
    ends: &Ends<'_, M>,
    keys: &[&Key],
    suspects: &[Suspect],
) -> Result<Vec<(usize, Culprit)>, Trouble> {
    let lab = ends.timing.lab;
    let look = async |coin: u64| {
        let one = async |&Suspect { index, .. }: &Suspect| match ends.spare.take(keys[index]) {
            Some(spare) => Ok(spare),
            None => M::totals(lab, ends.pair(keys[index]), fresh_coin(coin, index)).await,
        };
        future::try_join_all(suspects.iter().map(one)).await.map(gathered)
    };
    let proofs = proof::prove(&ends.timing, suspects, look).await?;
    let mut found = Vec::new();
    for (&Suspect { index, .. }, proof) in suspects.iter().zip(proofs) {
        let Some(proof) = proof else { continue };
        let name = keys[index].name.clone();
        lab.confirmed(Level::Object, &name);
        found.push((index, ends.whole().culprit(Level::Object, name, &proof)));
    }
    Ok(found)
}

/// The passes behind `share` of the slowdown, which lies in many files like those of `sample`.
async fn passes_everywhere<'e, M: CompileMetric>(
    ends: &'e Ends<'e, M>,
    sample: &[&Key],
    share: f64,
) -> Result<Vec<Case<'e>>, Trouble> {
    if !ends.reaches(Level::Pass) || sample.is_empty() {
        return Ok(Vec::new());
    }
    let pairs = Vec::from_iter(sample.iter().map(|key| ends.pair(key)));
    let names = listed(&Vec::from_iter(sample.iter().map(|key| &key.name)));
    let passes = Within::new(ends, pairs.clone()).passes_everywhere(share).await?;
    let case = |mut pass: Culprit| {
        pass.notes.push(format!(
            "It is proven in {names}, and taken to be the same part of the other files' slowdown."
        ));
        (pairs.clone(), pass)
    };
    Ok(passes.into_iter().map(case).collect())
}
