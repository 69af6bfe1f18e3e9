//! The object level. A change is a source file whose code differs, or the link itself.

use std::collections::BTreeMap;

use perfsect_model::{
    Digest, Side, Sides,
    finding::{Culprit, Detail, Note, Proof, Stopped},
    spec::{Level, Start},
    task::{Layout, Locate},
};
use perfsect_search::{Bond, Conclusion, Interval, Rest, Subset, attribution::Suspect};

use super::level::{Changes, Narrowed};
use crate::{
    farm::{
        Stop, advice,
        lab::{Trouble, on_both},
        linking::{UnitId, Variant},
        timing::{Compared, Slowdown, Stake},
    },
    program::{
        bench::{Bench, Scope},
        guess::{Guess, Guessing},
        hotspots::{self, Profiles},
    },
    shared::{findings::listed, rest, units::meant_by},
};

/// The name of the change that stands for the linker, its options and the runtime libraries.
const LINK: &str = "(link)";

pub struct DifferingObjects {
    /// A source that is compiled more than once has several units.
    sources: Vec<(String, Vec<UnitId>)>,
    /// If so, the link is the change after the last source.
    link_differs: bool,
}

/// What the object level found, with what the levels below it need.
pub struct FoundObjects {
    /// Sets of culprits that are each slow without the others. A set is empty where no object could
    /// be named for its scope.
    pub branches: Vec<(Scope, Vec<Culprit>)>,
    pub stopped: Option<Stopped>,
    pub spread: bool,
}

struct ObjectChanges<'a> {
    bench: &'a Bench<'a>,
    objects: &'a DifferingObjects,
    profiles: &'a Profiles,
    named: Option<Vec<usize>>,
    guess: Option<Guess>,
}

impl Changes for ObjectChanges<'_> {
    fn detail(&self) -> Detail {
        Detail::Object
    }

    fn count(&self) -> usize {
        self.objects.len()
    }

    fn name(&self, change: usize) -> String {
        self.objects.name(change)
    }

    async fn variant(&self, subset: &Subset) -> Result<Variant, Trouble> {
        Ok(self.objects.variant(self.bench, subset))
    }

    fn prior(&self) -> Vec<f64> {
        self.objects.seconds(self.profiles).into_iter().map(hotspots::suspicion).collect()
    }

    fn named_by_user(&self) -> Result<Option<Vec<usize>>, Stopped> {
        Ok(self.named.clone())
    }

    fn guessed(&self) -> Option<(usize, Suspect)> {
        self.guess.map(|guess| (guess.object, guess.suspect))
    }
}

impl DifferingObjects {
    pub async fn list(bench: &Bench<'_>) -> Result<Self, Trouble> {
        let linker = &bench.linker;
        let mut sources: BTreeMap<String, Vec<UnitId>> = BTreeMap::new();
        for id in linker.units() {
            if Sides::from_fn(|side| linker.unit(id, side).object.code).differ() {
                sources.entry(linker.unit(id, Side::Good).name.clone()).or_default().push(id);
            }
        }
        let mut objects = Self { sources: sources.into_iter().collect(), link_differs: true };
        let code = async |variant: Variant| Ok(linker.link(&variant, Layout::AS_BUILT).await?.code);
        if !on_both(async |side| code(Variant::end(side)).await).await?.differ() {
            return Ok(Self { sources: Vec::new(), link_differs: false });
        }
        if linker.why_unmixable().is_none() {
            let link_alone = objects.variant(bench, &[objects.sources.len()].into_iter().collect());
            objects.link_differs = match code(link_alone).await {
                Err(Trouble::Broken(_)) => true,
                other => other? != code(Variant::end(Side::Good)).await?,
            };
        }
        Ok(objects)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn link_differs(&self) -> bool {
        self.link_differs
    }

    pub fn len(&self) -> usize {
        self.sources.len() + usize::from(self.link_differs)
    }

    fn name(&self, change: usize) -> String {
        self.sources.get(change).map_or(LINK, |(name, _)| name).to_owned()
    }

    fn units(&self, change: usize) -> &[UnitId] {
        self.sources.get(change).map_or(&[], |(_, units)| units)
    }

    fn variant(&self, bench: &Bench, subset: &Subset) -> Variant {
        let side = |change| if subset.contains(change) { Side::Bad } else { Side::Good };
        let link = side(self.sources.len());
        let swapped = (0..self.sources.len()).filter(|change| side(*change) != link);
        let units = swapped.flat_map(|change| self.units(change));
        Variant::end(link)
            .with(units.map(|id| (*id, bench.linker.unit(*id, link.other()).object.blob)))
    }

    /// The good end with one change, and the bad end without it.
    pub fn both_ways(&self, bench: &Bench, change: usize) -> [Variant; 2] {
        let alone = Subset::from_iter([change]);
        [self.variant(bench, &alone), self.variant(bench, &Subset::all(self.len()).without(&alone))]
    }

    /// The objects of all changes, in their order, for a profile to total.
    pub fn blobs(&self, bench: &Bench) -> Sides<Vec<Digest>> {
        let units = self.sources.iter().flat_map(|(_, units)| units);
        Sides::from_fn(|side| {
            units.clone().map(|id| bench.linker.unit(*id, side).object.blob).collect()
        })
    }

    /// What such a profile gives each change.
    pub fn seconds(&self, profiles: &Profiles) -> Vec<Sides<f64>> {
        let mut next = 0;
        let seconds = |change| {
            let own = next..next + self.units(change).len();
            next = own.end;
            profiles
                .seconds(|profile| profile.objects.get(own.clone()).map_or(0.0, |s| s.iter().sum()))
        };
        (0..self.len()).map(seconds).collect()
    }

    /// The changes that `--from` points at.
    pub async fn named_by_user(&self, bench: &Bench<'_>) -> Result<Option<Vec<usize>>, Stop> {
        let Some(start) = &bench.bisect.from else { return Ok(None) };
        let sources = 0..self.sources.len();
        let mut named: Vec<usize> = match start {
            Start::Object(name) => {
                let all = self.sources.iter().map(|source| &*source.0);
                let is_meant = meant_by(name, all);
                let found = Vec::from_iter(sources.filter(|c| is_meant(&self.sources[*c].0)));
                if found.len() > 1 {
                    let names: Vec<String> =
                        found.iter().map(|change| self.name(*change)).collect();
                    let names = listed(&names);
                    return Err(Stop::Failed(format!(
                        "--from {start} could mean {names}; pick one"
                    )));
                }
                found
            }
            Start::Function(function) => {
                let places = sources.flat_map(|change| Side::BOTH.map(|side| (change, side)));
                let places: Vec<_> = places.collect();
                let blob = |(change, side): &(usize, Side)| {
                    bench.linker.unit(self.units(*change)[0], *side).object.blob
                };
                let task = Locate {
                    objects: places.iter().map(blob).collect(),
                    names: vec![function.clone()],
                };
                let found = bench.lab.run(task).await.map_err(|t| advice::explain("--from", t))?;
                found.into_iter().map(|(index, _)| places[index].0).collect()
            }
        };
        named.dedup();
        if named.is_empty() {
            let names: Vec<&String> = self.sources.iter().map(|(name, _)| name).collect();
            return Err(Stop::Failed(format!(
                "--from {start} is not among the code that differs between the sides, which is in \
                 {}. Check the name, or search without --from; an inlined function has no code of \
                 its own.",
                listed(&names)
            )));
        }
        Ok(Some(named))
    }

    /// Finds the objects behind `whole`, among those that are `named` if any are.
    pub async fn search(
        &self,
        bench: &Bench<'_>,
        whole: Slowdown,
        named: Option<Vec<usize>>,
        Guessing { profiles, proven: guess, .. }: &Guessing,
    ) -> FoundObjects {
        let everything =
            self.scope(bench, &(0..self.len()).collect::<Vec<_>>(), whole.interval, 1.0);
        let changes = ObjectChanges { bench, objects: self, profiles, named, guess: *guess };
        let searched = match bench.linker.why_unmixable() {
            Some(why) => Err(why),
            None => bench.search(&changes, whole, 1.0).await,
        };
        let mut branches = Vec::new();
        let (stopped, spread) = match searched {
            Err(why) => (Some(why), false),
            Ok(Narrowed { conclusion, groups, stopped, .. }) => {
                for (proven, members) in conclusion.culprits.iter().zip(groups) {
                    branches.extend(self.branches(bench, proven, members));
                }
                let rest = self.spread_rest(bench, &conclusion, whole).await;
                branches.extend(rest.map(|scope| (scope, Vec::new())));
                (stopped, conclusion.rest == Rest::Spread)
            }
        };
        if let Some(guess) = guess.filter(|guess| guess.function.is_some())
            && let [(scope, culprits)] = &mut branches[..]
        {
            scope.guess = Some(guess);
            for culprit in culprits {
                let intervals = culprit.proof.flattened();
                culprit.proof = Proof::Implied { by: Level::Function, intervals };
            }
        }
        if branches.is_empty() {
            branches.push((everything, Vec::new()));
        }
        FoundObjects { branches, stopped, spread }
    }

    /// The objects that are no culprits, if between them they hold much of the slowdown. A flag or
    /// a helper may still explain that.
    async fn spread_rest(
        &self,
        bench: &Bench<'_>,
        conclusion: &Conclusion,
        whole: Slowdown,
    ) -> Option<Scope> {
        let Conclusion { culprits, unexplained, rest, .. } = conclusion;
        let is_worth_it = *rest == Rest::Spread && *unexplained >= rest::MUCH;
        if !is_worth_it || culprits.is_empty() || bench.bisect.from.is_some() {
            return None;
        }
        let is_innocent = |change: &usize| culprits.iter().all(|c| !c.changes.contains(change));
        let others: Vec<usize> = (0..self.len()).filter(is_innocent).collect();
        let slow = self.variant(bench, &others.iter().copied().collect());
        let expected =
            Interval { estimate: unexplained * whole.interval.estimate, ..whole.interval };
        match bench.compare(&Variant::end(Side::Good), &slow, expected, Stake::Claim).await {
            Compared::Worse(rest) => Some(self.scope(bench, &others, rest.interval, *unexplained)),
            _ => None,
        }
    }

    fn scope(&self, bench: &Bench, changes: &[usize], slowdown: Interval, share: f64) -> Scope {
        let link = changes.iter().copied().filter(|change| *change == self.sources.len());
        let units = changes.iter().flat_map(|change| self.units(*change)).copied().collect();
        let compilers = bench.linker.ends.as_ref().map(|end| end.tools.compiler.clone());
        Scope {
            units,
            background: self.variant(bench, &link.collect()),
            compilers,
            slowdown,
            share,
            guess: None,
        }
    }

    /// For a change that is only thought to slow the program by `ratio`.
    pub fn scope_of(&self, bench: &Bench, change: usize, ratio: f64) -> Scope {
        let estimate = ratio.ln();
        self.scope(bench, &[change], Interval { estimate, low: estimate, high: estimate }, 1.0)
    }

    /// The culprits for one proven group of changes, in sets that are slow without the others.
    fn branches(
        &self,
        bench: &Bench<'_>,
        proven: &perfsect_search::Culprit,
        mut members: Vec<(Vec<usize>, Culprit)>,
    ) -> Vec<(Scope, Vec<Culprit>)> {
        for (changes, culprit) in &mut members {
            bench.lab.confirmed(Level::Object, &culprit.name);
            changes.iter().for_each(|change| culprit.notes.extend(self.notes(bench, *change)));
        }
        if proven.bond == Bond::Redundant {
            let alone = |(changes, culprit): (Vec<usize>, Culprit)| {
                (self.scope(bench, &changes, proven.added, culprit.share), vec![culprit])
            };
            return members.into_iter().map(alone).collect();
        }
        let scope = self.scope(bench, &proven.changes, proven.added, proven.share);
        vec![(scope, members.into_iter().map(|(_, culprit)| culprit).collect())]
    }

    /// What differs about a change, other than the compiler.
    fn notes(&self, bench: &Bench, change: usize) -> Vec<Note> {
        let Some(&id) = self.units(change).first() else {
            return [&[Note::IsTheLink], &bench.linker.fixed_differences[..]].concat();
        };
        let Sides { good, bad } = Sides::from_fn(|side| &bench.linker.unit(id, side).generated);
        let differing = bad.iter().filter(|(path, blob)| good.get(*path) != Some(blob));
        let differing = Vec::from_iter(differing.map(|(path, _)| path.clone()));
        Vec::from_iter((!differing.is_empty()).then_some(Note::ReadsGenerated(differing)))
    }
}
