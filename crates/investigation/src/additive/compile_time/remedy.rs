//! Finds options that win a pass's time back, and measures them on the whole build.

use futures::{StreamExt, stream};
use perfsect_model::{
    Activity, Sides,
    evidence::{Place, Remedy},
    finding::ProvenWorkaround,
    pass::{Alteration, Reach, Skip},
    task::{Compile, CompilePair, Controlled, ListWorkarounds, TakeControl, TimeCompiles},
};

use super::CompileTime;
use crate::{
    additive::{CompileEnds, FilePair},
    shared::{findings, workaround},
};

/// A candidate is measured at once if it seems to win back this much of what the pass adds. If none
/// does, the best is, provided it wins back the second part.
const GOOD_ENOUGH: f64 = 0.7;
const WORTH_MENTIONING: f64 = 0.3;

/// The options to paste, and what they do. `share` is the pass's part of the whole slowdown.
pub async fn find(
    ends: &CompileEnds<'_, CompileTime>,
    files: &[FilePair<'_>],
    (function, canonical): (Option<&str>, &str),
    share: f64,
) -> Option<ProvenWorkaround> {
    let (lab, compile) = (ends.timing.lab, files[0].bad?);
    let controlled = *lab.run(TakeControl { compile: compile.clone() }).await.ok()?;
    let candidates = candidates(ends, &controlled, function, canonical).await;
    lab.report(Activity::Narrowing, Some(candidates.len()));

    // A sample of files stands for all of them, and has its own part of what the pass adds.
    let place = if files.len() > 1 { Place::Build } else { Place::File };
    let (whole, Sides { good, bad }) = (ends.whole(), ends.amounts_of(files[0]));
    let expected = share * if place == Place::File { whole.added() } else { bad - good };
    let screen = async |(coin, (text, flags)): (u64, (String, Vec<String>))| {
        let compiles = Sides { good: Some(compile.with(&flags)), bad: Some(compile.clone()) };
        let (mut part, timeout) = (f64::INFINITY, Some(controlled.patience));
        // Refuting a candidate that was only lucky takes far more pairs than a second look.
        for coin in [coin, coin + 1] {
            let pair = CompilePair { compiles: compiles.clone(), coin, timeout };
            let seconds = lab.run(TimeCompiles { pair }).await.ok()?;
            part = part.min((seconds.bad - seconds.good) / expected);
            if part < WORTH_MENTIONING {
                return None;
            }
        }
        Some((part, (text, flags)))
    };
    let prove = async |part: f64, (_, flags): &(String, Vec<String>)| {
        let changed = |other: &Compile| {
            (place == Place::Build || other == compile).then(|| other.with(flags))
        };
        ends.gain(changed, share * part.min(1.0)).await
    };
    let screening = stream::iter((0..).zip(candidates)).map(screen).buffered(lab.capacity());
    let ((text, flags), gain) = workaround::first_proven(screening, GOOD_ENOUGH, prove).await?;
    let Sides { good, bad } = whole.0;
    let fixed = bad / gain.estimate.exp();
    let (recovers, left) = ((bad - fixed) / (bad - good), fixed / good);
    let remedy =
        Remedy { place, recovers, gain: findings::effect(gain), left, alternatives: Vec::new() };
    Some(ProvenWorkaround { text, remedy, flags })
}

/// Each as text and as options. An edit of the source is left out: it would be timed preprocessed.
async fn candidates(
    ends: &CompileEnds<'_, CompileTime>,
    controlled: &Controlled,
    function: Option<&str>,
    canonical: &str,
) -> Vec<(String, Vec<String>)> {
    let skips_by_name = !controlled.support.disables_instances;
    let task = ListWorkarounds {
        controlled: controlled.clone(),
        function: function.unwrap_or_default().to_owned(),
        canonical: canonical.to_owned(),
        // GCC's switch wants the number of each instance, which only an expensive listing would give.
        skips: Vec::from_iter(
            skips_by_name.then(|| Skip::Everywhere { pass: canonical.to_owned() }),
        ),
    };
    let mut all = ends.timing.lab.run(task).await.unwrap_or_default();
    // Options for a whole pass are the ones that are documented, and that outlive a release.
    all.sort_by_key(|one| (one.reach != Reach::Pass, one.reach));
    let options = all.into_iter().filter_map(|one| match one.alteration {
        Alteration::Flags(flags) => Some((one.text, flags)),
        _ => None,
    });
    options.collect()
}
