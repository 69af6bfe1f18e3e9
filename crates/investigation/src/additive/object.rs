//! The object level: the files that stand out, and the passes behind what all the others add.

use futures::future;
use perfsect_model::{
    Sides,
    finding::{Culprit, Detail, Findings, Note, RestCause, Stopped, UnfaithfulReplay, Warning},
    spec::Level,
};

use super::{
    CompileEnds, CompileMetric, FilePair, FoundFiles,
    files::CompileKey,
    fresh_coin, gathered,
    inside::Within,
    proof,
    suspects::{self, GrownPart},
};
use crate::{
    farm::lab::{Trouble, on_both},
    shared::{findings, rest},
};

/// The passes behind a slowdown of every file are looked for in this many of them.
const SAMPLED_FILES: usize = 3;

pub async fn search<'e, M: CompileMetric>(
    ends: &'e CompileEnds<'e, M>,
) -> Result<FoundFiles<'e>, Trouble> {
    let whole = ends.whole();
    let (keys, amounts): (Vec<_>, Vec<_>) = ends.weights.iter().map(|(k, a)| (k, *a)).unzip();
    let suspects = suspects::among(&amounts, whole.added(), M::IS_EXACT);
    let found = prove(ends, &keys, &suspects).await?;
    let mut rest: Vec<usize> =
        (0..keys.len()).filter(|index| found.iter().all(|(i, _)| i != index)).collect();

    let (mut files, mut compiles) = (Findings::default(), Vec::new());
    for (index, mut file) in found {
        let pair = ends.pair(keys[index]);
        if let Some(why) = why_replay_misleads(ends, pair).await {
            ends.timing.lab.warn(Warning::FiguresOfReplay(why.clone()));
            file.stopped = Some(Stopped::ReplayDiffers(why));
        } else if ends.reaches(Level::Function) && !ends.has_parts(&file.name) {
            file.stopped = Some(Stopped::NoPassesInAssembly);
        } else if ends.reaches(Level::Function) {
            file.set_below(Within::new(ends, vec![pair]).parts(file.share).await);
        }
        files.culprits.push(file);
        compiles.push(vec![pair]);
    }
    if !M::IS_EXACT {
        let amounts: Vec<Sides<f64>> = rest.iter().map(|index| amounts[*index]).collect();
        let least = 1.0 + ends.timing.spec.min_effect;
        files.uniform = suspects::uniform(&amounts).filter(|ratio| *ratio > least);
    }
    let added = |index: &usize| amounts[*index].bad - amounts[*index].good;
    let unproven = suspects.iter().map(|suspect| suspect.index).filter(|i| rest.contains(i));
    let unproven = unproven.map(|i| (keys[i].name.clone(), added(&i) / whole.added()));
    let Some(mut left) = rest::of_sum(Level::Object, 1.0, &files.culprits, unproven.collect())
    else {
        return Ok((files, compiles));
    };
    if left.cause == RestCause::Spread && rest.iter().filter(|i| added(i) > 0.0).count() < 2 {
        left.cause = RestCause::Unseen;
    }
    files.spread = left.cause == RestCause::Spread;
    if files.spread {
        rest.sort_by(|a, b| added(b).total_cmp(&added(a)));
        let sample = rest.iter().map(|index| keys[*index]).filter(|key| ends.has_parts(&key.name));
        let sample: Vec<&CompileKey> = sample.take(SAMPLED_FILES).collect();
        match passes_everywhere(ends, &sample, 1.0 - findings::explained(&files.culprits)).await {
            Ok(passes) => files.culprits.extend(passes),
            Err(trouble) => left.obstacle = Some(Box::new(ends.timing.why_no_reply(trouble))),
        }
        compiles.resize(files.culprits.len(), sample.iter().map(|key| ends.pair(key)).collect());
    }
    files.stopped = Some(Stopped::Rest(left));
    Ok((files, compiles))
}

/// Why a file's compiles, run on their own, are not those of the builds, if that is so.
async fn why_replay_misleads<M: CompileMetric>(
    ends: &CompileEnds<'_, M>,
    pair: FilePair<'_>,
) -> Option<UnfaithfulReplay> {
    let why = on_both(async |side| {
        let (end, recipe) = (&ends.builds[side], pair[side].map(|compile| compile.recipe));
        let unit = end.build.units.iter().find(|unit| recipe.is_some() && unit.recipe == recipe);
        let Some(unit) = unit else { return Ok(None) };
        end.check_replay(ends.timing.lab, unit).await
    });
    // After a halt the file stays a culprit, and the level below says why it stops.
    let Sides { good, bad } = why.await.ok()?;
    bad.or(good)
}

/// The suspects that hold up, each by its place among `keys`.
async fn prove<M: CompileMetric>(
    ends: &CompileEnds<'_, M>,
    keys: &[&CompileKey],
    suspects: &[GrownPart],
) -> Result<Vec<(usize, Culprit)>, Trouble> {
    let lab = ends.timing.lab;
    let look = async |coin: u64| {
        let one = async |&GrownPart { index, .. }: &GrownPart| match ends.spare.take(keys[index]) {
            Some(spare) => Ok(spare),
            None => M::totals(lab, ends.pair(keys[index]), fresh_coin(coin, index)).await,
        };
        future::try_join_all(suspects.iter().map(one)).await.map(gathered)
    };
    let proofs = proof::prove(&ends.timing, suspects, look).await?;
    let mut found = Vec::new();
    for (&GrownPart { index, .. }, proof) in suspects.iter().zip(proofs) {
        let Some(proof) = proof else { continue };
        let name = keys[index].name.clone();
        lab.confirmed(Level::Object, &name);
        found.push((index, ends.whole().culprit(Detail::Object, name, &proof)));
    }
    Ok(found)
}

/// The passes behind `share` of the slowdown, which lies in many files like those of `sample`.
async fn passes_everywhere<'e, M: CompileMetric>(
    ends: &'e CompileEnds<'e, M>,
    sample: &[&CompileKey],
    share: f64,
) -> Result<Vec<Culprit>, Trouble> {
    if !ends.reaches(Level::Pass) || sample.is_empty() {
        return Ok(Vec::new());
    }
    let pairs = Vec::from_iter(sample.iter().map(|key| ends.pair(key)));
    let note = Note::ProvenInSample(sample.iter().map(|key| key.name.clone()).collect());
    let mut passes = Within::new(ends, pairs).passes_everywhere(share).await?;
    passes.iter_mut().for_each(|pass| pass.notes.push(note.clone()));
    Ok(passes)
}
