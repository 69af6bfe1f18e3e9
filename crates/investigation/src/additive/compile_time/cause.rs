//! A pass can hand its cost to those after it, by leaving them more code. Where the passes that
//! spend a function's time do not account for it, this looks for such a pass by turning each off.

use futures::{StreamExt, future, stream};
use perfsect_model::{
    Activity,
    evidence::Kind,
    finding::{Culprit, Note, PassDetail},
    spec::Level,
    task::{Compile, ListPasses, TakeControl, TimeSkipping},
};

use super::{CompileTime, remedy};
use crate::{
    additive::{self, CompileEnds, FilePair, GrownPart},
    farm::lab::Done,
};

/// Turning a pass off must win back this much of what the function adds.
const CURE: f64 = 0.6;

/// Candidates that may fail to be proven.
const MAX_TRIED: usize = 3;

pub async fn trace_back(
    ends: &CompileEnds<'_, CompileTime>,
    file: FilePair<'_>,
    function: &mut Culprit,
) -> Option<()> {
    let workarounds = function.culprits.iter().filter_map(Culprit::workaround);
    if workarounds.map(|one| one.remedy.recovers).sum::<f64>() >= CURE * function.share {
        return None;
    }
    let (lab, symbol, added) =
        (ends.timing.lab, function.function()?.symbol.clone()?, function.amount?.added);
    let list = async |compile: Option<&Compile>| {
        let controlled = *lab.run(TakeControl { compile: compile?.clone() }).await.ok()?;
        let (function, skips) = (symbol.clone(), Vec::new());
        let task = ListPasses { controlled: controlled.clone(), function, skips };
        Some((controlled, lab.run(task).await.ok()?))
    };
    let (good, bad) = future::join(list(file.good), list(file.bad)).await;
    let (controlled, listing) = bad?;
    // An earlier pass cures as well if it only clears the way for the one that does the harm.
    let mut candidates = listing.candidates();
    candidates.reverse();
    // Likeliest of all is one that leaves the function alone in the good compiler.
    if let Some((_, good)) = &good {
        let usual = good.candidates();
        candidates.sort_by_key(|pass| usual.contains(pass));
    }
    lab.report(Activity::Narrowing, Some(candidates.len()));

    let look = async |pass: &str, coin: u64| {
        let task =
            TimeSkipping { controlled: controlled.clone(), skips: listing.skips(pass), coin };
        let Done { reply, worker, seconds } = lab.run_timed(task).await?;
        Ok(Done { reply: vec![reply], worker, seconds })
    };
    let suspect = [GrownPart::plain(CURE * added)];
    // What a pass costs the good compiler too is no part of the slowdown.
    let usual_cost = async |pass: &str, coin: u64| {
        let skips = good.as_ref().map(|(_, listing)| listing.skips(pass)).unwrap_or_default();
        let Some((controlled, _)) = good.as_ref().filter(|_| !skips.is_empty()) else {
            return Some(0.0);
        };
        let task = TimeSkipping { controlled: controlled.clone(), skips, coin };
        Some(suspect[0].added(lab.run(task).await.ok()?).max(0.0))
    };
    let screen = async |(coin, pass)| {
        let spare = suspect[0].added(look(pass, coin).await.ok()?.reply[0]) - suspect[0].threshold;
        (spare >= 0.0 && spare >= usual_cost(pass, coin).await?).then_some(pass)
    };
    let screening = stream::iter((0..).zip(candidates)).map(screen).buffered(lab.capacity());
    let mut cures = Box::pin(screening.filter_map(async |cure| cure).take(MAX_TRIED));
    let (pass, proof) = loop {
        let pass = cures.next().await?;
        let proofs = additive::prove(&ends.timing, &suspect, async |coin| look(pass, coin).await);
        if let Some(proof) = proofs.await.ok().and_then(|proofs| proofs[0]) {
            break (pass, proof);
        }
    };
    drop(cures);

    let name = listing.executions_of(pass).next()?.id.pass.clone();
    let is_it =
        |spender: &Culprit| spender.pass().and_then(|pass| pass.canonical.as_deref()) == Some(pass);
    if function.culprits.iter().any(is_it) {
        return None;
    }
    let workaround = remedy::find(ends, &[file], (Some(&symbol), pass), function.share).await;
    match function.culprits.first_mut().and_then(Culprit::pass_mut) {
        Some(spender) => {
            spender.trigger = Some(name);
            spender.workaround = workaround.or(spender.workaround.take());
        }
        None => {
            lab.confirmed(Level::Pass, &name);
            let (kind, canonical) = (Some(Kind::Harmful), Some(pass.to_owned()));
            let detail = PassDetail { kind, canonical, workaround, ..PassDetail::default() };
            let mut cause = ends.whole().culprit(detail, name, &proof);
            cause.share = function.share * (proof.added.estimate / added).min(1.0);
            cause.notes.push(Note::SlowsLaterPasses);
            function.set_below(vec![cause]);
        }
    }
    Some(())
}
