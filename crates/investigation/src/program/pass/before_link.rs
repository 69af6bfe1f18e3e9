//! The passes of a function whose code a link generates. Some run in the compiles of its sources, and
//! the others in the link. This makes them one pipeline to list and to alter.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use futures::future;
use perfsect_model::{
    Digest, Side, Sides,
    finding::Note,
    pass::{Alteration, Execution, ExecutionId, Listing, PassEffect, PipelinePoint, Skip, origin},
    task::{
        Alter, Compile, Controlled, Function, ListPasses, Locate, Profiled, ReplaceIntermediate,
        TakeControl,
    },
};
use perfsect_passes::Crossing;

use super::disabled::distinct;
use crate::{
    farm::lab::{Lab, Trouble, on_both},
    program::bench::recompile::Intermediate,
};

/// Of the functions that a link inlines into the culprit, the hottest are followed through their
/// compiles too. Each costs a listing.
const MAX_FUNCTIONS: usize = 16;
const MAX_COPIES: usize = 2;

/// The compiles that define a function and what either side's link inlines into it, in the order of their
/// names. There are none unless a link generates its code.
#[derive(Default)]
pub struct BeforeLink {
    sources: Vec<SourceCompile>,
    /// No source of an inlined function was left out.
    is_complete: bool,
}

struct SourceCompile {
    slot: usize,
    name: String,
    controlled: Controlled,
    functions: Vec<String>,
    /// It defines the function that has the slowdown, or else the hottest.
    is_main: bool,
    /// As the build has them, and without the name of the source.
    executions: Vec<Execution>,
}

impl BeforeLink {
    /// `unit` names the code that the link generates, `listings` are the links', and `profiles` have the
    /// places inside the function.
    pub async fn find(
        lab: &Lab,
        (unit, sources): (&str, Sides<&[Intermediate]>),
        listings: &Sides<Listing>,
        profiles: &Sides<Profiled>,
    ) -> Result<Sides<Self>, Trouble> {
        let scope = listings.good.scope.union(&listings.bad.scope);
        let names = distinct(scope.map(|symbol| origin(symbol).to_owned()));
        let heat = |function: &Function| {
            let places = profiles.good.places.iter().chain(&profiles.bad.places);
            let own =
                places.filter(|at| at.frames.iter().any(|f| function.answers_to(&f.function)));
            let is_culprit = origin(&function.symbol) == origin(&listings.bad.function);
            if is_culprit { f64::INFINITY } else { own.map(|place| place.seconds).sum() }
        };
        on_both(async |side| {
            let objects = sources[side].iter().map(|source| source.object).collect();
            let mut defined = lab.run(Locate { objects, names: names.clone() }).await?;
            defined
                .retain(|(_, function)| names.iter().any(|name| name == origin(&function.symbol)));
            // Statics of several files may share a name, and an inline function has many copies. Of those,
            // the link keeps the first.
            let rank = |(index, function): &(usize, Function)| {
                let Intermediate { name, slot, .. } = &sources[side][*index];
                let frames = profiles[side].places.iter().flat_map(|place| &place.frames);
                let mut lines = frames
                    .filter(|frame| function.answers_to(&frame.function))
                    .flat_map(|frame| &frame.line);
                let is_seen =
                    lines.any(|line| line.rsplit_once(':').is_some_and(|(file, _)| file == name));
                (function.symbol.clone(), name != unit, !is_seen, *slot)
            };
            defined.sort_by_cached_key(rank);
            let copies = defined.chunk_by(|(_, a), (_, b)| a.symbol == b.symbol);
            let mut defined =
                Vec::from_iter(copies.flat_map(|copies| copies.iter().take(MAX_COPIES)).cloned());
            defined.sort_by(|(_, a), (_, b)| heat(b).total_cmp(&heat(a)));
            let left_out = defined.split_off(MAX_FUNCTIONS.min(defined.len()));
            let prepare = async |index: usize| {
                let Intermediate { slot, name, compile, .. } = sources[side][index].clone();
                let controlled = *lab.run(TakeControl { compile }).await?;
                let own = defined.iter().filter(|(source, _)| *source == index);
                let functions = own.map(|(_, function)| function.symbol.clone()).collect();
                let (is_main, executions) = (defined[0].0 == index, Vec::new());
                let source =
                    SourceCompile { slot, name, controlled, functions, is_main, executions };
                Ok(SourceCompile { executions: source.list(lab, Vec::new()).await?, ..source })
            };
            let mut holders = distinct(defined.iter().map(|(index, _)| *index));
            holders.sort_by_key(|index| &sources[side][*index].name);
            let is_complete = left_out.iter().all(|(index, _)| holders.contains(index));
            Ok(Self {
                sources: future::try_join_all(holders.into_iter().map(prepare)).await?,
                is_complete,
            })
        })
        .await
    }

    /// Whether one side's compiles can finish what the other's have begun. What a source that was left
    /// out does would pass for the link's doing.
    pub fn can_hand_over(sides: Sides<&Self>) -> bool {
        !sides.map(|own| Vec::from_iter(own.sources.iter().map(|source| &source.name))).differ()
            && sides.map(|own| own.is_complete).both()
            && sides.bad.sources.first().is_some_and(|source| source.controlled.support.resumes)
    }

    /// The task for this side's link, where the `other` side has compiled the sources up to a crossing.
    pub async fn take_over(
        &self,
        lab: &Lab,
        link: &Controlled,
        other: &Self,
        crossing: &Crossing,
    ) -> Result<Alter, Trouble> {
        let alter = async |source: &SourceCompile, alteration| {
            Ok(lab.run(Alter { controlled: source.controlled.clone(), alteration }).await?.blob)
        };
        let objects = self.sources.iter().zip(&other.sources).map(async |(own, theirs)| {
            let object = match theirs.point(&crossing.stop) {
                PipelinePoint::End => alter(theirs, Alteration::Skip(Vec::new())).await?,
                stop => {
                    let ir = alter(theirs, Alteration::StopAt(stop)).await?;
                    alter(own, Alteration::Resume { ir, from: own.point(&crossing.resume) }).await?
                }
            };
            Ok((own.slot, object))
        });
        let objects = future::try_join_all(objects).await?.into_iter().collect();
        let controlled = with_inputs(lab, link, objects).await?;
        Ok(Alter { controlled, alteration: Alteration::Skip(Vec::new()) })
    }

    /// The compile in which an execution happens, and its name there. None if that is the link.
    pub fn holder(&self, id: &ExecutionId) -> Option<(&Controlled, ExecutionId)> {
        let source =
            self.sources.iter().find(|source| Some(&source.name) == id.before_link.as_ref())?;
        Some((&source.controlled, ExecutionId { before_link: None, ..id.clone() }))
    }

    /// Carries out the sources' part of an alteration, and returns the task for what remains.
    pub async fn alter(
        &self,
        lab: &Lab,
        link: &Controlled,
        alteration: Alteration,
    ) -> Result<Alter, Trouble> {
        let Some(own) = self.sources.iter().find(|source| source.is_main) else {
            return Ok(Alter { controlled: link.clone(), alteration });
        };
        let (sources, alteration): (Vec<_>, _) = match alteration {
            Alteration::Preprocess => {
                return Ok(Alter { controlled: own.controlled.clone(), alteration });
            }
            Alteration::Skip(skips) => {
                let parts = self.sources.iter().map(|source| (source, source.part_of(&skips)));
                let parts = parts.filter(|(_, skips)| !skips.is_empty());
                let parts =
                    parts.map(|(source, skips)| (source, Alteration::Skip(skips))).collect();
                (parts, Alteration::Skip(in_link(skips)))
            }
            Alteration::Flags(_) => (
                self.sources.iter().map(|source| (source, alteration.clone())).collect(),
                alteration,
            ),
            Alteration::Files(_) => {
                let parts = self.sources.iter().map(|source| (source, alteration.clone()));
                (parts.collect(), Alteration::Skip(Vec::new()))
            }
            Alteration::Edit { .. } | Alteration::Source(_) => {
                (vec![(own, alteration)], Alteration::Skip(Vec::new()))
            }
            Alteration::Ticks(_) | Alteration::StopAt(_) | Alteration::Resume { .. } => {
                (Vec::new(), alteration)
            }
        };
        let altered = sources.into_iter().map(async |(source, alteration)| {
            let altered =
                lab.run(Alter { controlled: source.controlled.clone(), alteration }).await?;
            let is_changed = Some(altered.blob) != source.controlled.plain;
            Ok(is_changed.then_some((source.slot, altered.blob)))
        });
        let objects = future::try_join_all(altered).await?.into_iter().flatten().collect();
        Ok(Alter { controlled: with_inputs(lab, link, objects).await?, alteration })
    }

    /// The executions of the sources, and then those of the link.
    pub async fn list(&self, lab: &Lab, mut task: ListPasses) -> Result<Listing, Trouble> {
        let of_sources = self.sources.iter().map(async |source| {
            let mut executions = source.list(lab, source.part_of(&task.skips)).await?;
            executions.iter_mut().for_each(|one| one.id.before_link = Some(source.name.clone()));
            Ok(executions)
        });
        let earlier = future::try_join_all(of_sources).await?.concat();
        let skipping = Alteration::Skip(task.skips.clone());
        task.controlled = self.alter(lab, &task.controlled, skipping).await?.controlled;
        let mut listing = lab.run(ListPasses { skips: in_link(task.skips), ..task }).await?;
        listing.executions.splice(..0, earlier);
        Ok(listing)
    }
}

impl SourceCompile {
    async fn list(&self, lab: &Lab, skips: Vec<Skip>) -> Result<Vec<Execution>, Trouble> {
        let list = async |function: &String| {
            let (controlled, function) = (self.controlled.clone(), function.clone());
            match lab.run(ListPasses { controlled, function, skips: skips.clone() }).await {
                Ok(listing) => Ok(listing.executions),
                // GCC's inline functions are gone by the first pass that could be listed.
                Err(Trouble::Broken(_)) => Ok(Vec::new()),
                Err(halted) => Err(halted),
            }
        };
        let listings = future::try_join_all(self.functions.iter().map(list)).await?;
        Ok(listings.into_iter().fold(Vec::new(), interleave))
    }

    /// How far this compile has come at a point of the whole pipeline.
    fn point(&self, point: &PipelinePoint) -> PipelinePoint {
        let (PipelinePoint::Before(id) | PipelinePoint::After(id)) = point else {
            return point.clone();
        };
        let own = ExecutionId { before_link: None, ..id.clone() };
        match (id.before_link.as_ref().cmp(&Some(&self.name)), point) {
            (Ordering::Less, _) => PipelinePoint::Start,
            (Ordering::Equal, PipelinePoint::Before(_)) => PipelinePoint::Before(own),
            (Ordering::Equal, _) => PipelinePoint::After(own),
            (Ordering::Greater, _) => PipelinePoint::End,
        }
    }

    /// The skips that concern this compile, as it knows them.
    fn part_of(&self, skips: &[Skip]) -> Vec<Skip> {
        let own = |skip: &Skip| match skip {
            Skip::Execution(id) => (id.before_link.as_ref() == Some(&self.name))
                .then(|| Skip::Execution(ExecutionId { before_link: None, ..id.clone() })),
            _ => self.executions.iter().any(|one| skip.covers(&one.id)).then(|| skip.clone()),
        };
        skips.iter().filter_map(own).collect()
    }
}

/// Joins two listings of one compile. The executions that both have, as on the module, keep the order.
fn interleave(mut all: Vec<Execution>, more: Vec<Execution>) -> Vec<Execution> {
    let mut new = Vec::new();
    for execution in more {
        match all.iter().position(|known| known.id == execution.id) {
            Some(at) => {
                if execution.effect != PassEffect::Unchanged {
                    all[at].effect = execution.effect;
                }
                all.splice(at..at, new.drain(..));
            }
            None => new.push(execution),
        }
    }
    [all, new].concat()
}

pub fn is_before_link(skip: &Skip) -> bool {
    matches!(skip, Skip::Execution(id) if id.before_link.is_some())
}

fn in_link(mut skips: Vec<Skip>) -> Vec<Skip> {
    skips.retain(|skip| !is_before_link(skip));
    skips
}

async fn with_inputs(
    lab: &Lab,
    link: &Controlled,
    objects: BTreeMap<usize, Digest>,
) -> Result<Controlled, Trouble> {
    if objects.is_empty() {
        return Ok(link.clone());
    }
    let recipe = lab.run(ReplaceIntermediate { recipe: link.compile.recipe, objects }).await?;
    Ok(Controlled {
        compile: Compile { recipe, ..link.compile.clone() },
        plain: None,
        ..link.clone()
    })
}

/// Says where a culprit's executions lie, and what only one side's link inlines.
pub fn notes(culprit: &[&Execution], listings: &Sides<Listing>) -> Vec<Note> {
    let sources = distinct(culprit.iter().filter_map(|one| one.id.before_link.clone()));
    let mut notes = Vec::from_iter((!sources.is_empty()).then_some(Note::RunsBeforeLink(sources)));
    let in_link = culprit.iter().filter(|one| one.id.before_link.is_none());
    notes.extend(distinct(in_link.map(|one| match one.canonical.contains("inline") {
        true => Note::InlinesInLink,
        false => Note::RunsInLink,
    })));
    let scopes =
        listings.as_ref().map(|own| BTreeSet::from_iter(own.scope.iter().map(|f| origin(f))));
    for side in Side::BOTH.into_iter().filter(|_| !scopes.good.is_empty()) {
        let only = scopes[side].difference(&scopes[side.other()]);
        let functions = Vec::from_iter(only.map(|symbol| perfsect_passes::readable(symbol)));
        notes.extend((!functions.is_empty()).then_some(Note::LinkInlinesOnly { side, functions }));
    }
    notes
}
