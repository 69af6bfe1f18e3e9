//! Finds the narrowest thing that a user can paste to win the time back.
//!
//! Candidates come from the compiler's own options: those for the pass, or else those that are new.
//! They are screened on the culprit function, and the best is then measured on the whole program.

use futures::{StreamExt, future, stream};
use perfsect_model::{
    Activity, Side, Sides,
    build::Form,
    evidence::{Place, Remedy},
    finding::ProvenWorkaround,
    pass::{Alteration, Edit, Reach, Workaround},
    task::{Alter, Compile, Controlled, Emit, ListWorkarounds, Tools},
};
use perfsect_search::Interval;

use super::{
    cut::distinct,
    search::Zone,
    subject::{HALFWAY, Subject},
    sweep::Lead,
    switches,
    triage::{Triage, Trial},
};
use crate::{
    farm::{
        linking::Variant,
        timing::{Compared, Stake},
    },
    shared::{findings, workaround::first_proven},
};

/// A candidate that moves this part of the gap ends the search for wider ones.
const GOOD_ENOUGH: f64 = 0.9;

/// In a larger program, options are measured on the culprit's file alone.
const MOST_FILES: usize = 100;
const SAMPLES_OF_REST: usize = 16;
const MOST_OTHER_PASSES: usize = 3;
const MOST_ALTERNATIVES: usize = 2;

/// The text to paste, and what it does. `cure` is the cut that is proven to cure the bad side, and
/// `share` the function's part of the whole slowdown.
pub async fn find(
    subject: &Subject<'_>,
    passes: &[&str],
    cure: Option<&Lead>,
    share: f64,
) -> Option<ProvenWorkaround> {
    let own = candidates(subject, passes, cure).await;
    if let Some(found) = among(subject, own, cure, share).await {
        return Some(found);
    }
    let new = switches::new_and_active(subject).await;
    if let Some(found) = among(subject, new, cure, share).await {
        return Some(found);
    }
    // A pass that is not to blame may still be the one that can be told to stop.
    Zone::whole(subject).gather_cures().await;
    let leads = subject.leads.borrow().clone();
    let cures = leads.iter().filter(|lead| lead.cut.side == Side::Bad);
    let mut others = distinct(cures.flat_map(|lead| lead.cut.passes(&subject.listings)));
    others.retain(|pass| !passes.contains(pass));
    others.truncate(MOST_OTHER_PASSES);
    among(subject, candidates(subject, &others, None).await, None, share).await
}

async fn among(
    subject: &Subject<'_>,
    candidates: Vec<Workaround>,
    cure: Option<&Lead>,
    share: f64,
) -> Option<ProvenWorkaround> {
    subject.bench.lab.report(Activity::Narrowing, Some(candidates.len()));
    let screening = stream::iter(&candidates)
        .map(|workaround| screen(subject, workaround, cure.map(|lead| &lead.trial)))
        .buffered(subject.bench.lab.capacity());
    let prove = async |_, (workaround, _): &(&Workaround, Trial)| {
        on_whole_program(subject, workaround, share).await
    };
    let ((workaround, trial), mut remedy) = first_proven(screening, GOOD_ENOUGH, prove).await?;
    // Options for a whole pass are the ones that are documented, and that outlive a release.
    let wide = candidates.iter().filter(|other| other.reach == Reach::Pass && *other != workaround);
    let same_code = wide.map(async |other| {
        (build(subject, other).await?.code == trial.code).then(|| other.text.clone())
    });
    let same_code = future::join_all(same_code).await;
    remedy.alternatives = same_code.into_iter().flatten().take(MOST_ALTERNATIVES).collect();
    Some(ProvenWorkaround { text: workaround.text.clone(), remedy })
}

async fn candidates(
    subject: &Subject<'_>,
    passes: &[&str],
    cure: Option<&Lead>,
) -> Vec<Workaround> {
    let listings = &subject.listings;
    let list = async |pass: &&str| {
        let cure = cure.map(|lead| &lead.cut).filter(|cut| cut.passes(listings).contains(pass));
        let task = ListWorkarounds {
            controlled: subject.site.controlled.bad.clone(),
            function: subject.site.function.clone(),
            canonical: (*pass).to_owned(),
            skips: cure.map_or_else(|| listings.bad.skips(pass), |cut| cut.skips.clone()),
        };
        subject.bench.lab.run(task).await.unwrap_or_default()
    };
    let mut all = distinct(future::join_all(passes.iter().map(list)).await.concat());
    // Of two that are as narrow, the one that leaves the source alone is easier to take back.
    all.sort_by_key(|one| (one.reach, matches!(one.alteration, Alteration::Edit { .. })));
    all
}

async fn build(subject: &Subject<'_>, workaround: &Workaround) -> Option<Trial> {
    let what = format!("with {}", workaround.text);
    subject.trial(Side::Bad, workaround.alteration.clone(), what).await
}

/// The part of the gap that it seems to close, if that is much.
async fn screen<'w>(
    subject: &Subject<'_>,
    workaround: &'w Workaround,
    cured: Option<&Trial>,
) -> Option<(f64, (&'w Workaround, Trial))> {
    let trial = build(subject, workaround).await?;
    let movement = match cured {
        // Nothing can be expected to do better than turning the pass off.
        Some(cured) if cured.code == trial.code => 1.0,
        _ if subject.moves(Side::Bad, &trial, HALFWAY).await? => {
            subject.movement(Side::Bad, &trial).await?
        }
        _ => return None,
    };
    Some((movement, (workaround, trial)))
}

/// An option that helps this function may harm others, so it is tried on every file first.
async fn on_whole_program(
    subject: &Subject<'_>,
    workaround: &Workaround,
    share: f64,
) -> Option<Remedy> {
    let places = match &workaround.alteration {
        Alteration::Edit { edit: Edit::Attribute(_), .. } => vec![Place::Function],
        Alteration::Edit { edit: Edit::LoopPragma(_), .. } => vec![Place::Loops],
        _ if matches!(workaround.reach, Reach::Function | Reach::Debugging) => vec![Place::File],
        _ if subject.bench.linker.units().count() > MOST_FILES => vec![Place::File],
        _ => vec![Place::Build, Place::File],
    };
    let mut remedies = Vec::new();
    for place in places {
        let Some(variant) = applied(subject, workaround, place).await else { continue };
        remedies.extend(measure(subject, variant, place).await);
        if remedies.last().is_some_and(|remedy: &Remedy| remedy.recovers >= 0.8 * share) {
            break;
        }
    }
    remedies.into_iter().max_by(|a, b| a.recovers.total_cmp(&b.recovers))
}

/// The bad build, as it would be with the workaround.
async fn applied(subject: &Subject<'_>, workaround: &Workaround, place: Place) -> Option<Variant> {
    let (bench, site) = (subject.bench, &subject.site);
    let tools: &Tools = &bench.linker.ends.bad.tools;
    let objects = match &workaround.alteration {
        Alteration::Flags(flags) => {
            let compiler = tools.compiler.with(flags);
            let units = bench.linker.units().filter(|unit| match place {
                Place::Build => bench.linker.unit(*unit, Side::Bad).form == Form::Compiled,
                _ => *unit == site.unit,
            });
            let units = Vec::from_iter(units);
            let objects =
                bench.compile_all(&units, Side::Bad, &compiler, Emit::Object).await.ok()?;
            units.into_iter().zip(objects).collect()
        }
        alteration => {
            let recipe = site.controlled.bad.compile.recipe;
            let compile = Compile { recipe, tools: tools.clone(), emit: Emit::Object };
            let controlled = Controlled { compile, ..site.controlled.bad.clone() };
            let altered = bench.lab.run(Alter { controlled, alteration: alteration.clone() }).await;
            vec![(site.unit, altered.ok()?.blob)]
        }
    };
    Some(Variant::end(Side::Bad).with(objects))
}

/// Times it against both ends at once, because their ratio drifts.
async fn measure(subject: &Subject<'_>, variant: Variant, place: Place) -> Option<Remedy> {
    let (bench, gap) = (subject.bench, subject.triage.gap);
    let as_built = async |variant: Variant| {
        let linked = bench.linker.link(&variant, perfsect_model::task::Layout::AS_BUILT).await;
        Some(Trial { variant, code: linked.ok()?.code })
    };
    let (good, fixed) = (as_built(Variant::end(Side::Good)).await?, as_built(variant).await?);
    let (expected, bad) =
        (Interval { estimate: gap, low: gap, high: gap }, Variant::end(Side::Bad));
    let triage = Triage::new(bench, gap);
    let (Compared::Worse(gain), Some(left)) = future::join(
        bench.compare(&fixed.variant, &bad, expected, Stake::Claim),
        triage.estimate(Sides { good: &good, bad: &fixed }, SAMPLES_OF_REST),
    )
    .await
    else {
        return None;
    };
    Some(Remedy {
        place,
        recovers: gain.interval.estimate / (gain.interval.estimate + left.max(0.0)),
        gain: findings::effect(gain.interval),
        left: left.exp(),
        alternatives: Vec::new(),
    })
}
