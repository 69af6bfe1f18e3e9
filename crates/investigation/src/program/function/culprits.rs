//! From the changes that a search proved to the functions of a report, and on to their passes.

use std::collections::BTreeSet;

use futures::future;
use perfsect_model::{
    Side, Sides,
    finding::{Culprit, NamedBy},
    spec::Level,
    task::{Function, Profiled},
};
use perfsect_search::{Bond, Subset};

use super::{
    Inlining, NEEDS_CODEGEN_UNITS, NO_INLINING, Searched,
    changes::{Functions, Mixable},
    naming::Group,
};
use crate::{
    farm::linking::UnitId,
    program::{
        hotspots::{self, Profiles},
        pass,
    },
    shared::findings,
};

const ONLY_PADDING: &str = "Its instructions are the same on both sides, and only their alignment \
    differs. This is unlucky layout, not worse code.";

impl Searched<'_> {
    /// The changes that these are slow only together with.
    fn partners(&self, changes: &[usize]) -> Subset {
        let groups = self.conclusion.culprits.iter().filter(|c| c.bond == Bond::SlowOnlyTogether);
        let own = groups.filter(|group| group.changes.contains(&changes[0]));
        own.flat_map(|group| &group.changes).copied().filter(|c| !changes.contains(c)).collect()
    }

    /// The culprits, each with a unit that holds it.
    pub(super) async fn culprits(
        &self,
        profiles: &Profiles,
        inlining: Inlining,
    ) -> Vec<(UnitId, Culprit)> {
        let Self { functions, conclusion, share } = self;
        let Functions { bench, scope, .. } = functions;
        let label = |change| functions.label(change, profiles);
        let variant = async |subset: &Subset| functions.variant(subset).await;
        let mut named = Vec::new();
        for proven in &conclusion.culprits {
            let experiments = bench.experiments(proven, functions.changes.len(), &variant).await;
            let members = findings::culprits(Level::Function, proven, *share, label);
            named.extend(members.into_iter().map(|(changes, culprit)| {
                (changes, Culprit { experiments: experiments.clone(), ..culprit })
            }));
        }
        let mut found = Vec::new();
        for (changes, mut culprit) in named {
            let lead = self.name(&changes, profiles, &mut culprit).await;
            bench.lab.confirmed(Level::Function, &culprit.name);
            let holders = functions.holders(changes[0]);
            if holders.len() > 1 {
                let name = |unit: &&Mixable| &bench.linker.unit(unit.id, Side::Bad).name;
                let names = findings::listed(&Vec::from_iter(holders.iter().map(name)));
                culprit.notes.push(format!("The functions of this name in {names} move as one."));
            }
            let mut groups = changes.iter().flat_map(|change| functions.groups(*change));
            let mut sampled = Sides::default();
            if groups.all(|group| group.only_padding_differs) {
                (culprit.layout, culprit.stopped) = (true, Some(ONLY_PADDING.into()));
            } else if inlining == Inlining::Off {
                culprit.notes.push(format!(
                    "The build inlines it into many callers. It was proven with {NO_INLINING} on \
                     both sides."
                ));
            } else {
                sampled =
                    hotspots::annotate(bench, scope, &self.symbols(&changes), &mut culprit).await;
            }
            if inlining == Inlining::WithinCodegenUnits && bench.reaches(Level::Pass) {
                culprit.stopped.get_or_insert(NEEDS_CODEGEN_UNITS.into());
            } else if bench.reaches(Level::Pass)
                && !culprit.layout
                && let Some(suspect) = self.suspect(&changes, lead, inlining, sampled).await
            {
                if culprit.named_by == Some(NamedBy::Nothing) {
                    culprit.notes.push(format!(
                        "The passes, the workaround and the evidence are those of its member {}.",
                        lead.name
                    ));
                }
                pass::descend(&suspect, &mut culprit).await;
            }
            found.push((holders[0].id, culprit));
        }
        found
    }

    /// Names a culprit after its only member that differs, after the one that a profile blames, or
    /// not at all. Returns the member to look into.
    async fn name(
        &self,
        changes: &[usize],
        profiles: &Profiles,
        culprit: &mut Culprit,
    ) -> &Function {
        let functions = &self.functions;
        let members = || changes.iter().flat_map(|change| functions.members(*change));
        let mut all = BTreeSet::from_iter(members().map(|member| &*member.name));
        let changed = BTreeSet::from_iter(members().filter(|m| !m.is_unchanged).map(|m| &*m.name));
        let (name, named_by) =
            match Vec::from_iter(if changed.is_empty() { &all } else { &changed })[..] {
                [only] => (Some(*only), None),
                _ => (self.slowest(changes, &changed, culprit).await, Some(NamedBy::Profile)),
            };
        let named = members().filter(|member| Some(&*member.name) == name);
        let Some(member) = named.min_by_key(|member| member.is_unchanged) else {
            let mut names = Vec::from_iter(all);
            names.sort_by_key(|name| !changed.contains(name));
            culprit.leave_unnamed(names.into_iter().map(str::to_owned).collect());
            return functions.lead(changes[0], profiles);
        };
        all.remove(&*member.name);
        (culprit.name, culprit.symbol) = (member.name.clone(), Some(member.symbol.clone()));
        (culprit.group, culprit.named_by) =
            (all.into_iter().map(str::to_owned).collect(), named_by);
        member
    }

    async fn slowest<'n>(
        &self,
        changes: &[usize],
        changed: &BTreeSet<&'n str>,
        culprit: &Culprit,
    ) -> Option<&'n str> {
        let (functions, without) = (&self.functions, self.partners(changes));
        let with = changes.iter().copied().chain(without.iter()).collect();
        let variants = future::try_join(functions.variant(&without), functions.variant(&with));
        let (good, bad) = variants.await.ok()?;
        let (variants, symbols) = (Sides { good, bad }, &self.symbols(changes));
        let group = Group { variants, ratio: culprit.effect.ratio, symbols, changed };
        group.slowest_member(functions.bench).await
    }

    /// What the pass level needs to know of a culprit's changes.
    async fn suspect(
        &self,
        changes: &[usize],
        lead: &Function,
        inlining: Inlining,
        sampled: Sides<Profiled>,
    ) -> Option<pass::Suspect<'_>> {
        let (functions, partners) = (&self.functions, self.partners(changes));
        let switched = changes.iter().copied().chain(partners.iter());
        let roots = switched.flat_map(|c| functions.groups(c)).flat_map(|group| &group.functions);
        let place = |unit: &Mixable| (unit.id, unit.sides.clone());
        Some(pass::Suspect {
            bench: functions.bench,
            background: functions
                .bench
                .lab
                .for_evidence(functions.variant(&partners))
                .await
                .ok()?,
            places: functions.holders(changes[0]).into_iter().map(place).collect(),
            lead: lead.symbol.clone(),
            roots: roots.map(|function| function.symbol.clone()).collect(),
            symbols: self.symbols(changes),
            compilers: functions.scope.compilers.as_ref().map(|c| c.with(inlining.flags())),
            profiles: sampled,
        })
    }

    fn symbols(&self, changes: &[usize]) -> Vec<String> {
        let members = changes.iter().flat_map(|change| self.functions.members(*change));
        members.map(|function| function.symbol.clone()).collect()
    }
}
